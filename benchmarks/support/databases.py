"""The two servers, durable and otherwise as they are installed, with what the benchmarks ask of each."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import psutil

from benchmarks.support.workload import TYPES, select_with
from tests.servers.mysql import MariaDb
from tests.servers.postgres import Postgres

TARGET = "target"
"""The database that contenders write to. In every database the table is `items`."""


class Database(ABC):
    server: Postgres | MariaDb
    scheme: str
    table: str
    columns: str

    def url(self, database: str, scheme: str = "") -> str:
        server = self.server
        return f"{scheme or self.scheme}://{server.user}:{server.password}@{server.host}:{server.port}/{database}"

    def jdbc_options(self, database: str, parameters: str = "") -> str:
        server = self.server
        url = f"jdbc:{self.scheme}://{server.host}:{server.port}/{database}{parameters}"
        return f'url = "{url}", user = {server.user}, password = "{server.password}"'

    def cpu_seconds(self) -> float:
        parent, total = psutil.Process(self.server.process.pid), 0.0
        try:
            for process in (parent, *parent.children()):
                total += sum(process.cpu_times()[:4])
        except psutil.NoSuchProcess:  # its time has just passed to the parent
            return self.cpu_seconds()
        return total

    @abstractmethod
    def client(self, database: str, *statements: str) -> list[str]:
        """The command with which the server's own client runs these."""

    @abstractmethod
    def fill(self, database: str, csv: Path) -> None:
        """Creates the database, with the file's rows."""

    @abstractmethod
    def new_target(self) -> None: ...

    @abstractmethod
    def fingerprint(self, database: str, types: Mapping[str, str]) -> tuple:
        """The row count and a checksum of these columns' values, whichever types the table was given."""


def _columns(**respelled: str) -> str:
    return ", ".join(f"{name} {respelled.get(kind, kind)}" for name, kind in TYPES.items())


class PostgresDatabase(Database):
    scheme, table, columns = "postgresql", "public.items", _columns(VARCHAR="TEXT")

    def __init__(self) -> None:
        self.server = Postgres(fsync=True)
        self.server.settings |= {"timezone": "UTC", "datestyle": "ISO", "autovacuum": False}
        # Or a scan starts where the last one stopped, and two dumps of one table differ.
        self.server.settings["synchronize_seqscans"] = False

    def client(self, database: str, *statements: str) -> list[str]:
        flags = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", *(f"--command={s}" for s in statements)]
        return [str(self.server.programs / "psql"), *flags, self.url(database)]

    def fill(self, database: str, csv: Path) -> None:
        self.server.sql(f"CREATE DATABASE {database}")
        create, copy = (
            f"CREATE TABLE items ({self.columns})",
            rf"\copy items FROM '{csv}' (FORMAT csv, HEADER)",
        )
        subprocess.run(self.client(database, create, copy, "VACUUM (FREEZE, ANALYZE) items"), check=True)

    def new_target(self, template: str = "template0") -> None:
        self.server.sql(f"DROP DATABASE IF EXISTS {TARGET} WITH (FORCE)")
        # Copying the files ends with a checkpoint, so that no contender pays for the one before it.
        self.server.sql(f"CREATE DATABASE {TARGET} TEMPLATE {template} STRATEGY FILE_COPY")

    def fingerprint(self, database: str, types: Mapping[str, str], rows: str = "items") -> tuple:
        row = ", ".join(f"{name}::{kind.partition('(')[0]}" for name, kind in types.items())
        return self.server.sql(
            f"SELECT count(*), sum(hash_record_extended(ROW({row}), 0)) FROM {rows}", database
        )[0]


class MariaDatabase(Database):
    scheme, table, columns = "mysql", "items", _columns(VARCHAR="VARCHAR(100)", TIMESTAMP="DATETIME(6)")

    def __init__(self) -> None:
        self.server = MariaDb(fsync=True)

    def client(self, database: str, *statements: str) -> list[str]:
        server = self.server
        return [
            *("mariadb", "--no-defaults", f"--host={server.host}", f"--port={server.port}"),
            *(f"--user={server.user}", f"--password={server.password}", "--local-infile", "--quick"),
            *("--batch", "--skip-column-names", f"--execute={';'.join(statements)}", database),
        ]

    def fill(self, database: str, csv: Path) -> None:
        self.server.sql(f"SET GLOBAL time_zone = '+00:00'; CREATE DATABASE {database} CHARACTER SET utf8mb4")
        names = ", ".join(f"@{name}" if name in ("returned", "mode") else name for name in TYPES)
        load = f"""LOAD DATA LOCAL INFILE '{csv}' INTO TABLE items
            FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' IGNORE 1 LINES ({names})
            SET returned = @returned = 'true', mode = NULLIF(@mode, '')"""
        subprocess.run(self.client(database, f"CREATE TABLE items ({self.columns})", load), check=True)

    def new_target(self, stale_copy_of: str | None = None) -> None:
        """Empty, or with a keyed table in which every row differs from that of another database."""
        self.server.sql(f"DROP DATABASE IF EXISTS {TARGET}; CREATE DATABASE {TARGET} CHARACTER SET utf8mb4")
        if stale_copy_of:
            rows = f"{select_with(line='line + 1')} FROM {stale_copy_of}.items"
            create = f"CREATE TABLE items ({self.columns}, PRIMARY KEY (id))"
            # With no checks, InnoDB fills an empty table in bulk.
            self.server.sql(
                f"{create}; SET unique_checks = 0, foreign_key_checks = 0; INSERT INTO items {rows}", TARGET
            )

    def fingerprint(self, database: str, types: Mapping[str, str]) -> tuple:
        casts = {"DECIMAL(15, 2)": "CAST({} AS DECIMAL(20, 6))", "TIMESTAMP": "CAST({} AS DATETIME(6))"}
        casts |= {"BOOLEAN": "{} + 0", "VARCHAR": "IFNULL({}, '-')"}
        row = ", ".join(casts.get(kind, "{}").format(name) for name, kind in types.items())
        return self.server.sql(f"SELECT count(*), sum(crc32(concat_ws('|', {row}))) FROM items", database)[0]
