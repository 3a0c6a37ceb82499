"""The PostgreSQL databases that a second load reads, and those that its target starts as a copy of."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from benchmarks.support.databases import PostgresDatabase
from benchmarks.support.routes import MIRRORED_TABLES
from benchmarks.support.workload import select_with


class Templates:
    """Each is made from the database `plain`, when it is first needed. All their tables have a key."""

    def __init__(self, postgres: PostgresDatabase, plain: str, rows: int) -> None:
        self._postgres, self._plain, self._rows = postgres, plain, rows
        self._made: set[str] = set()

    def keyed(self) -> str:
        return self._made_by("keyed", lambda: self._tables(["items"]))

    def stale(self) -> str:
        """Every row differs from the source's."""
        return self._made_by("stale", lambda: self._tables(["items"], line="line + 1"))

    def earlier(self) -> str:
        """Every key is below the source's."""
        return self._made_by("earlier", lambda: self._tables(["items"], id=f"id - {self._rows}"))

    def many(self) -> str:
        return self._made_by("many", lambda: self._tables(MIRRORED_TABLES))

    def many_stale(self) -> str:
        """One row in a hundred differs from the source's."""
        line = "line + (id % 100 = 0)::int"
        return self._made_by("many_stale", lambda: self._tables(MIRRORED_TABLES, line=line))

    def changes(self, csv: Path) -> str:
        """The rows, and beside them those of an upsert."""
        copy = rf"\copy changes FROM '{csv}' (FORMAT csv, HEADER)"
        return self._made_by(
            "changes", lambda: ["CREATE TABLE changes (LIKE plain)", copy, *self._tables(["items"])]
        )

    def _tables(self, names: list[str], **changed: str) -> list[str]:
        """The statements that deal the rows out to tables of these names."""
        share = self._rows // len(names)
        statements = ["CREATE INDEX ON plain USING brin (id)"] if len(names) > 1 else []
        for number, name in enumerate(names):
            its_share = f"id >= {number * share} AND id < {(number + 1) * share}"
            rows = f"{select_with(**changed)} FROM plain WHERE {its_share}"
            statements.append(f"CREATE TABLE {name} AS {rows}; ALTER TABLE {name} ADD PRIMARY KEY (id)")
        return statements

    def _made_by(self, kind: str, statements: Callable[[], list[str]]) -> str:
        name = f"{kind}{self._rows}"
        if name not in self._made:
            self._postgres.server.sql(f"CREATE DATABASE {name} TEMPLATE {self._plain} STRATEGY FILE_COPY")
            script = [
                "ALTER TABLE items RENAME TO plain",
                *statements(),
                "DROP TABLE plain",
                "VACUUM (FREEZE, ANALYZE)",
            ]
            subprocess.run(self._postgres.client(name, *script), check=True)
            self._made.add(name)
        return name
