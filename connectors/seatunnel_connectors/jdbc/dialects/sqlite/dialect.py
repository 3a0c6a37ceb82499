"""SQLite, through Python's own driver.

Rows are staged in a second database file. SQLite has one writer at a time, so staging in the target
would lock out its users, and a source that reads the same file, for the whole run.
"""

from __future__ import annotations

import hashlib
import sqlite3
import threading
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from seatunnel_connectors.jdbc import sql_text, values
from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.dialect import (
    EVERY_TABLE,
    INTERNAL_PREFIX,
    Dialect,
    Fetched,
    Purpose,
    StoredColumn,
    StoredTable,
)
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, Stage, StageWriter, staged_name
from seatunnel_connectors.jdbc.dialects.sqlite import types as sqlite_types
from seatunnel_core.api import (
    Column,
    ConfigError,
    Dataset,
    Json,
    Key,
    Reach,
    SeaTunnelError,
    TableId,
    Transaction,
    TransientError,
)
from seatunnel_core.kit.local_files import discard_staging, make_folders, staging_folder, sync

_STAGING = "seatunnel_staging"
_staging_lock = threading.Lock()  # SQLite's own lock is polled, so a writer could starve on it


class SqliteDialect(Dialect):
    kind = sqlglot_name = "sqlite"
    typed_columns = False
    reach = Reach.ONE_HOST  # its locks do not hold on a network filesystem
    _staging: Path | None = None

    @cached_property
    def _spelled_path(self) -> str:
        path = self.options.url[len("jdbc:sqlite:") :].partition("?")[0]
        path = unquote(path.removeprefix("file:")) if path.startswith("file:") else path
        if not path or path.startswith(":") or "mode=memory" in self.options.url:
            raise ConfigError("the url must name a file, as in jdbc:sqlite:shop.db", option="url")
        return "/" + path.lstrip("/") if path.startswith("/") else path

    @property
    def _path(self) -> Path:
        return self.job.resolve(self._spelled_path)

    @property
    def url(self) -> str:
        return f"jdbc:sqlite:{self._path.as_uri()}"

    def dataset(self, table: TableId) -> Dataset:
        file = Dataset.at_path(self.job, self._spelled_path)
        names = [] if EVERY_TABLE in table.name else [self.fold(table.name)]
        uri = "/".join([f"sqlite{file.uri.removeprefix('file')}", *(quote(name, safe="") for name in names)])
        return Dataset(
            uri, (*file.key[:-1], PurePath(file.key[-1]).stem, *names), ("sqlite",), file.relative, *names
        )

    def locate(self, connection: Connection, table: TableId) -> TableId:
        return TableId(table.name)

    def fold(self, name: str) -> str:
        return name.encode().lower().decode()

    def connect(self, purpose: Purpose) -> Connection:
        reads = purpose in ("read", "describe")
        if "${" in self._spelled_path:
            raise ConfigError("a ${...} in the url has no value. Pass it with -i.", option="url")
        if self._path.exists():
            target = f"{self._path.as_uri()}?mode=rw"
        elif reads:
            raise ConfigError(f"there is no database file {self._path}. Correct the url.", option="url")
        elif purpose == "commit":
            make_folders(self._path.parent)
            target = self._path.as_uri()
        else:
            target = ""  # a scratch database, so that looking creates nothing
        connection = _connect(
            self._path, target, self.options.timeout, "BEGIN" if reads else "BEGIN IMMEDIATE"
        )
        connection.raw.create_function("seatunnel_digest", -1, _digest, deterministic=True)
        connection.raw.create_function("seatunnel_crc", 1, lambda text: zlib.crc32(text.encode()))
        if purpose == "commit":
            connection.execute("PRAGMA synchronous = EXTRA")
        return connection

    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None:
        query = f'SELECT name, type, "notnull", pk FROM pragma_table_xinfo({self.literal(table.name)})'
        if not (rows := connection.rows(f"{query} WHERE hidden <> 1")):
            return None
        key = tuple(name for name, _, _, place in sorted(rows, key=lambda row: row[3]) if place)
        columns = tuple(StoredColumn(name, native, bool(required)) for name, native, required, _ in rows)
        return StoredTable(columns, (Key("primary_key", key),) if key else ())

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        return [TableId(name) for (name,) in connection.rows(query)]

    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        # The driver hides a result's declared types, but a view shows them. It also admits only a SELECT.
        connection.execute("DROP VIEW IF EXISTS temp.described")
        connection.execute(f"CREATE TEMP VIEW described AS {query}")
        # SQLite takes a mistyped "name" for a string, but never a `name`.
        connection.rows(f"SELECT 1 FROM {self.subquery(sql_text.with_backticks(query))} LIMIT 0")
        declared = connection.rows("SELECT name, type FROM pragma_table_info('described')")
        types = {name: sqlite_types.arrow_type(native) for name, native in declared}
        if unknown := [
            name for name, data_type in types.items() if data_type is None or pa.types.is_binary(data_type)
        ]:
            probes = ", ".join(f"group_concat(DISTINCT typeof({self.quote(name)}))" for name in unknown)
            found = connection.rows(f"SELECT {probes} FROM temp.described")[0]
            for name, classes in zip(unknown, found, strict=True):
                if (seen := set((classes or "null").split(",")) - {"null"}) or types[name] is None:
                    types[name] = sqlite_types.type_of_values(seen)
        return [Column(name, data_type) for name, data_type in types.items()]

    def share_snapshot(self, count: int, tables: Sequence[TableId]) -> list[Connection] | None:
        connections: list[Connection] = []
        with ExitStack() as on_failure, self.connect("read") as onlooker:
            version = onlooker.value("PRAGMA data_version")
            for _ in range(count):
                connections.append(connection := on_failure.enter_context(self.connect("read")))
                connection.begin()
                connection.rows("SELECT 1 FROM sqlite_master LIMIT 1")  # the snapshot starts with a read
            if count > 1 and onlooker.value("PRAGMA data_version") != version:  # a commit came in between
                while len(connections) > 1:
                    connections.pop().close()
            on_failure.pop_all()
        return connections

    def checksum(self, columns: Sequence[Column]) -> str:
        return f"sum(seatunnel_crc({self.fingerprint(columns)}))"

    def bound_literal(self, value: Any, column: Column) -> str:
        return self.literal(value) if isinstance(value, str) else repr(value).replace("inf", "9e999")

    def fingerprint(self, columns: Sequence[Column], of: str = "tmp") -> str:
        names = [f"{of}.{self.quote(column.name)}" for column in columns]
        parts = (
            ", ".join(names[start : start + 100]) for start in range(0, len(names), 100)
        )  # SQLite's limit
        return f"seatunnel_digest({', '.join(f'seatunnel_digest({part})' for part in parts)})"

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        # Unqualified, the name of a column that has gone would be taken for a string.
        names = ", ".join(f"tmp.{self.quote(column.name)}" for column in columns)
        with connection.explained(), closing(connection.raw.cursor()) as cursor:
            cursor.execute(f"SELECT {names} FROM {self.subquery(query)}")
            size = 16
            while rows := cursor.fetchmany(size):
                arrays = list(map(sqlite_types.from_stored, zip(*rows, strict=True)))
                yield arrays
                size = values.next_size(len(rows), sum(array.nbytes for array in arrays), len(arrays))

    def arrow_type(self, native: str) -> pa.DataType:
        return sqlite_types.arrow_type(native) or pa.string()

    def bare_type(self, native: str) -> str:
        return native.upper()

    def native_type(self, connection: Connection, column: Column, table: TableId, key_size: int) -> str:
        if pa.types.is_uint64(column.type):
            return sqlite_types.native_type(pa.decimal128(20, 0))
        return sqlite_types.native_type(column.type)

    def to_storable(self, array: pa.Array, column: Column, native: str) -> pa.Array:
        return sqlite_types.to_storable(array, column.name, native)

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        return super().create_table(table, shape) + [
            f"CREATE INDEX IF NOT EXISTS {self.quote(f'{table.name}_{key.name}')} "
            f"ON {self.quote_table(table)} ({self.quote_all(key.columns)})"
            for key in shape.keys
            if key.kind == "INDEX_KEY"
        ]

    def retype_column(self, table: TableId, column: StoredColumn) -> list[str]:
        """SQLite has no statement for it."""
        spare = StoredColumn(f"{INTERNAL_PREFIX}wider", column.native)
        return [
            *self.add_column(table, spare),
            f"UPDATE {self.quote_table(table)} SET {spare.name} = {self.quote(column.name)}",
            self.drop_column(table, column.name),
            self.rename_column(table, spare.name, column.name),
        ]

    def open_staging(self, transaction: Transaction) -> StageWriter:
        with _staging_lock:
            # Chosen once: another program may create the database's folder between two writers.
            if self._staging is None or not self._staging.name.endswith(transaction.name):
                self._staging = staging_folder(self._path.parent, transaction.name)
            return _SqliteStageWriter(self._staging / ".staged")

    def attach_staging(self, connection: Connection, location: Json, stages: Sequence[TableId]) -> None:
        if not Path(location).exists():
            raise SeaTunnelError(f"the staged rows in {location} have vanished, and are not in {self._path}.")
        connection.execute(f"ATTACH {self.literal(f'{Path(location).as_uri()}?mode=rw')} AS {_STAGING}")

    def discard_staging(self, transaction: Transaction) -> None:
        discard_staging(self._path.parent, transaction)


class _SqliteStageWriter(StageWriter):
    """The subtasks share one file, with tables of their own: a connection can attach only ten."""

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        path.parent.mkdir(exist_ok=True)
        sync(path.parent.parent)
        self._connection = _connect(path, path.as_uri(), 600, "BEGIN IMMEDIATE")

    def create(self, stage: Stage) -> str:
        names = ", ".join([KIND, *map(staged_name, range(len(stage.native_types)))])
        with _staging_lock:
            self._connection.execute("PRAGMA synchronous = EXTRA")
            self._connection.execute(
                f'CREATE TABLE "{stage.id.name}" ({SEQUENCE} INTEGER PRIMARY KEY, {names})'
            )
        return f'{_STAGING}."{stage.id.name}"'

    def add_flag(self, stage: Stage) -> None:
        flag = staged_name(len(stage.native_types) - 1)
        with _staging_lock:
            self._connection.execute(f'ALTER TABLE "{stage.id.name}" ADD {flag} DEFAULT 0')

    def load(self, stage: Stage, columns: Sequence[pa.Array]) -> None:
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        insert = f'INSERT INTO "{stage.id.name}" VALUES ({", ".join("?" * len(columns))})'
        with _staging_lock, self._connection.explained(), self._connection.raw:
            self._connection.begin()
            self._connection.execute_many(insert, rows)

    def close(self) -> None:
        self._connection.close()


def _connect(path: Path, uri: str, timeout: float, begin: str) -> Connection:
    try:
        raw = sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False)
    except sqlite3.Error as error:
        raise SeaTunnelError(f"{path}: {error}.", option="url") from None
    return Connection(raw, partial(_explain, path), begin)


def _digest(*row: object) -> str:
    # A NUMERIC column keeps 2.0 as 2.
    row = tuple(int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row)
    return hashlib.sha256(repr(row).encode()).hexdigest()[:16]


def _explain(path: Path, error: Exception) -> SeaTunnelError | None:
    if not isinstance(error, sqlite3.Error):
        return None
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return TransientError(f"{path} is locked by another program. Try again when it has finished.")
    message = str(error).partition(" with text '")[0]
    if isinstance(error, sqlite3.IntegrityError):
        return RefusalError(message)
    if "ON CONFLICT clause" in message:
        message = "the table has no unique index on the key. Add one, or set primary_keys = []"
    return SeaTunnelError(f"{path}: {message}.")
