"""The inputs of one size, each made when it is first needed, and the targets that contenders fill."""

import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import duckdb
import psycopg
import pymysql

from benchmarks import measure
from benchmarks.databases import TARGET, Database, MariaDatabase, PostgresDatabase
from benchmarks.routes import Route
from benchmarks.workload import COLUMNS, DUCKDB_QUERY, changes_query, rows_query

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
        if not path.exists():
            query = changes_query(self.rows) if changes else rows_query(self.rows)
            if kind != "parquet" and not changes:
                query = f"FROM '{self.file('parquet')}'"
            measure.duckdb(f"COPY ({query}) TO '{path}' (FORMAT {kind})")
        return path

    def input(self, route: Route) -> Path:
        return self.file(route.source, changes=route.upserts)

    def database(self, kind: str) -> str:
        """The name of the one that holds the rows."""
        if kind not in self._filled:
            self.servers[kind].fill(self._inputs.name, self.file("csv"))
            self._filled.add(kind)
        return self._inputs.name

    def dump(self, kind: str) -> Path:
        """The rows as the server loads them fastest."""
        if not (path := self._inputs / f"{kind}.dump").exists():
            command = self.servers[kind].client(self.database(kind), DUMPS[kind])
            with path.open("wb") as file:
                subprocess.run(command, stdout=file, check=True)
        return path

    def reset(self, route: Route) -> None:
        if route not in self._expected:
            self._expected[route] = self._expect(route)
        shutil.rmtree(self.work, ignore_errors=True)
        self.output.mkdir(parents=True)
        if route.upserts:
            self.servers[route.sink].new_target(self._keyed)
        elif route.sink != "parquet":
            self.servers[route.sink].new_target()

    def server_cpu_seconds(self, route: Route) -> float:
        used = self.servers.started.keys() & {route.source, route.sink}
        return sum(self.servers[kind].cpu_seconds() for kind in used)

    def fault(self, route: Route) -> str | None:
        """None if the target holds exactly the values that it should."""
        try:
            written, expected = self._written(route), self._expected[route]
        except (duckdb.Error, psycopg.Error, pymysql.Error) as error:
            print(error, file=sys.stderr)
            return "unreadable output"
        if written[0] != expected[0]:
            return f"wrong output: {written[0]:,} rows of {expected[0]:,}"
        # Only Parquet has a checksum for each column too.
        columns = zip(_types(route), written[2:], expected[2:], strict=False)
        names = ", ".join(name for name, found, wanted in columns if found != wanted)
        return None if written == expected else f"wrong values{names and f' in {names}'}"

    @cached_property
    def _keyed(self) -> str:
        """A database whose table has a primary key, and beside it the changes."""
        postgres, name = self.servers["postgres"], f"keyed{self.rows}"
        postgres.server.sql(f"CREATE DATABASE {name} TEMPLATE {self.database('postgres')} STRATEGY FILE_COPY")
        copy = rf"\copy changes FROM '{self.file('csv', changes=True)}' (FORMAT csv, HEADER)"
        steps = ("CREATE TABLE changes (LIKE items)", copy, "ALTER TABLE items ADD PRIMARY KEY (id)")
        subprocess.run(postgres.client(name, *steps), check=True)
        return name

    def _expect(self, route: Route) -> tuple:
        if route.upserts:
            kept = "SELECT * FROM items WHERE NOT EXISTS (SELECT FROM changes WHERE id = items.id)"
            return self.servers["postgres"].fingerprint(self._keyed, f"({kept} UNION ALL TABLE changes) t")
        if route.sink != "parquet":
            return self.servers[route.sink].fingerprint(self.database(route.sink))
        items = f"WITH items AS (FROM '{self.file('parquet')}')"
        return _fingerprint(f"({items} {DUCKDB_QUERY if route.has_query else 'FROM items'})", route)

    def _written(self, route: Route) -> tuple:
        if route.sink != "parquet":
            return self.servers[route.sink].fingerprint(TARGET)
        if (text := self.output / "dump").exists():  # a database's own client writes no Parquet
            same = subprocess.run(["cmp", "--silent", text, self.dump(route.source)]).returncode == 0
            return self._expected[route] if same else (self.rows, None)
        return _fingerprint(f"'{self.output}/**/*.parquet'", route)


def _types(route: Route) -> dict[str, str]:
    types = {name: kind for name, (_, kind, _) in COLUMNS.items()}
    return types | ({"net": "DECIMAL(15, 2)", "carrier": "VARCHAR"} if route.has_query else {})


def _fingerprint(relation: str, route: Route) -> tuple:
    """Whichever types the file was given. Decimals get more places, so that the cast rounds no error away."""
    values = [f"{name}::{kind.replace('15, 2', '18, 5')}" for name, kind in _types(route).items()]
    sums = ", ".join(f"sum(hash({hashed}))" for hashed in (", ".join(values), *values))
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        return connection.sql(f"SELECT count(*), {sums} FROM {relation}").fetchone()
