"""The inputs of one size, each made when it is first needed, and the targets that contenders fill."""

import filecmp
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import duckdb
import psycopg
import pyarrow.parquet as pq
import pymysql

from benchmarks.support.databases import TARGET, Database, MariaDatabase, PostgresDatabase
from benchmarks.support.routes import Route
from benchmarks.support.templates import Templates
from benchmarks.support.workload import COMPUTED_TYPES, DUCKDB_QUERY, TYPES, changes_query, rows_query

DUMPS = {"postgres": "COPY items TO STDOUT (FORMAT binary)", "mariadb": "SELECT * FROM items"}


class Servers(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.started: dict[str, Database] = {}

    def __getitem__(self, kind: str) -> Database:
        if kind not in self.started:
            self.started[kind] = PostgresDatabase() if kind == "postgres" else MariaDatabase()
            self.enter_context(self.started[kind].server.running())
        return self.started[kind]


class Ground:
    def __init__(self, folder: Path, servers: Servers, rows: int) -> None:
        self.servers, self.rows = servers, rows
        self._inputs = folder / f"rows{rows}"
        self._inputs.mkdir(exist_ok=True)
        self.work = folder / "work"
        """Emptied before each run, and the contender's working folder."""
        self.output = self.work / "output"
        self._filled: set[str] = set()
        self._expected: dict[Route, tuple] = {}

    def file(self, kind: str, *, changes: bool = False) -> Path:
        path = self._inputs / f"{'changes' if changes else 'items'}.{'jsonl' if kind == 'json' else kind}"
        if not path.exists() and kind == "parquet":
            # By pyarrow, since Apache SeaTunnel cannot read DuckDB's.
            with _duckdb() as connection:
                batches = connection.sql(rows_query(self.rows)).to_arrow_reader(1 << 17)
                with pq.ParquetWriter(path, batches.schema) as writer:
                    for batch in batches:
                        writer.write_batch(batch)
        elif not path.exists():
            query = changes_query(self.rows) if changes else f"FROM '{self.file('parquet')}'"
            with _duckdb() as connection:
                connection.execute(f"COPY ({query}) TO '{path}' (FORMAT {kind})")
        return path

    def input(self, route: Route) -> Path:
        return self.file(route.source, changes=route.upserts)

    def database(self, kind: str) -> str:
        """The name of the one that holds the rows."""
        if kind not in self._filled:
            self.servers[kind].fill(self._inputs.name, self.file("csv"))
            self._filled.add(kind)
        return self._inputs.name

    def source(self, route: Route) -> str:
        """The name of the database that a path reads."""
        if route.load == "first" or route.source == "mariadb":
            return self.database(route.source)
        return self._templates.many() if route.load == "mirror" else self._templates.keyed()

    def dump(self, kind: str) -> Path:
        """The rows as the server loads them fastest."""
        if not (path := self._inputs / f"{kind}.dump").exists():
            command = self.servers[kind].client(self.database(kind), DUMPS[kind])
            with path.open("wb") as file:
                subprocess.run(command, stdout=file, check=True)
        return path

    def reset(self, route: Route) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
        self.output.mkdir(parents=True)
        if route.sink == "postgres":
            self.servers["postgres"].new_target(self._template(route))
        elif route.sink == "mariadb":
            self.servers["mariadb"].new_target(
                self.database("mariadb") if route.load == "overwrite" else None
            )

    def server_cpu_seconds(self, route: Route) -> float:
        used = self.servers.started.keys() & {route.source, route.sink}
        return sum(self.servers[kind].cpu_seconds() for kind in used)

    def fault(self, route: Route) -> str | None:
        """None if the target holds exactly the values that it should."""
        types = TYPES | (COMPUTED_TYPES if route.has_query else {})
        if (dump := self.output / "dump").exists():  # a database's own client writes no Parquet
            return None if filecmp.cmp(dump, self.dump(route.source), shallow=False) else "wrong output"
        if route not in self._expected:
            self._expected[route] = self._expect(route, types)
        try:
            written, expected = self._written(route, types), self._expected[route]
        except (duckdb.Error, psycopg.Error, pymysql.Error) as error:
            print(error, file=sys.stderr)
            return "unreadable output"
        if written == expected:
            return None
        if written[0] != expected[0]:
            return f"wrong output: {written[0]:,} rows of {expected[0]:,}"
        each = ({name: kind} for name, kind in types.items())
        wrong = [
            name for one in each if self._written(route, one) != self._expect(route, one) for name in one
        ]
        return f"wrong values in {wrong[0] if len(wrong) == 1 else f'{len(wrong)} columns'}"

    @cached_property
    def _templates(self) -> Templates:
        return Templates(self.servers["postgres"], self.database("postgres"), self.rows)

    def _template(self, route: Route) -> str:
        match route.load:
            case "overwrite":
                return self._templates.stale()
            case "append":
                return self._templates.earlier()
            case "mirror":
                return self._templates.many_stale()
            case "upsert":
                return self._templates.changes(self.input(route))
        return "template0"

    def _expect(self, route: Route, types: Mapping[str, str]) -> tuple:
        if route.upserts:
            kept = "SELECT * FROM items WHERE NOT EXISTS (SELECT FROM changes WHERE id = items.id)"
            merged = f"({kept} UNION ALL TABLE changes) t"
            return self.servers["postgres"].fingerprint(self._template(route), types, merged)
        if route.load == "append":
            parts = (
                self.servers["postgres"].fingerprint(d, types)
                for d in (self._template(route), self.source(route))
            )
            return tuple(map(sum, zip(*parts, strict=True)))
        if route.sink != "parquet":
            return self.servers[route.sink].fingerprint(self.database(route.sink), types)
        items = f"WITH items AS (FROM '{self.file('parquet')}')"
        return fingerprint(f"({items} {DUCKDB_QUERY if route.has_query else 'FROM items'})", types)

    def _written(self, route: Route, types: Mapping[str, str]) -> tuple:
        if route.load == "mirror":
            every = " UNION ALL ".join(f"TABLE {table}" for table in route.tables)
            return self.servers["postgres"].fingerprint(TARGET, types, f"({every}) t")
        if route.sink != "parquet":
            return self.servers[route.sink].fingerprint(TARGET, types)
        return fingerprint(f"'{self.output}/**/*.parquet'", types)


def _duckdb() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return connection


def fingerprint(relation: str, types: Mapping[str, str], **tables: object) -> tuple:
    """Whichever types the file was given. Decimals get more places, so that the cast rounds no error away."""
    row = ", ".join(f"{name}::{kind.replace('15, 2', '18, 5')}" for name, kind in types.items())
    with _duckdb() as connection:
        for name, table in tables.items():
            connection.register(name, table)
        return connection.sql(f"SELECT count(*), sum(hash({row})) FROM {relation}").fetchall()[0]
