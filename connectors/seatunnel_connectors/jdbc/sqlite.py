"""SQLite, through Python's own driver.

Rows are staged in a second database file. SQLite has one writer at a time, so staging in the target
would lock out its users, and a source that reads the same file, for the whole run.
"""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Literal
from urllib.parse import quote, unquote

import pyarrow as pa

from seatunnel_connectors.jdbc import sqlite_types
from seatunnel_connectors.jdbc.dialect import KIND, SEQUENCE, Dialect, Staging, StoredTable, staged_name
from seatunnel_connectors.staging import discard_staging, make_folders, staging_folder, sync
from seatunnel_core.api import (
    BadValueError,
    Column,
    ConfigError,
    Dataset,
    Json,
    SeaTunnelError,
    Table,
    TableId,
    Transaction,
    TransientError,
)

_BATCH_BYTES = 4 << 20
_BATCH_CELLS = 250_000
_STAGING = "seatunnel_staging"
_staging_lock = threading.Lock()  # SQLite's own lock is polled, so a writer could starve on it


class SqliteDialect(Dialect):
    sqlglot_name = "sqlite"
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
        file, name = Dataset.at_path(self.job, self._spelled_path), self.fold(table.name)
        key = (*file.key[:-1], PurePath(file.key[-1]).stem, name)
        return Dataset(
            f"sqlite{file.uri.removeprefix('file')}/{quote(name, safe='')}", key, ("sqlite",), file.relative
        )

    def quote_table(self, table: TableId) -> str:
        return self.quote(table.name)

    def fold(self, name: str) -> str:
        return name.encode().lower().decode()

    @contextmanager
    def connect(
        self, purpose: Literal["read", "inspect", "rehearse", "commit"]
    ) -> Iterator[sqlite3.Connection]:
        if "${" in self._spelled_path:
            raise ConfigError("a ${...} in the url has no value. Pass it with -i.", option="url")
        if self._path.exists():
            target = f"{self._path.as_uri()}?mode=rw"
        elif purpose == "read":
            raise ConfigError(f"there is no database file {self._path}. Correct the url.", option="url")
        elif purpose == "commit":
            make_folders(self._path.parent)
            target = self._path.as_uri()
        else:
            target = ""  # a scratch database, so that looking creates nothing
        with _our_errors(self._path), closing(_connect(target, self.options.timeout)) as connection:
            if purpose == "commit":
                connection.execute("PRAGMA synchronous = EXTRA")
            if purpose in ("rehearse", "commit"):
                connection.execute("BEGIN IMMEDIATE")
            yield connection
            if purpose == "commit":
                connection.execute("COMMIT")

    def find_table(self, connection: Any, table: TableId) -> StoredTable | None:
        query = 'SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden <> 1'
        rows = connection.execute(query, [table.name]).fetchall()
        key = tuple(name for name, _, _, place in sorted(rows, key=lambda row: row[3]) if place)
        required = frozenset(name for name, _, not_null, _ in rows if not_null)
        return StoredTable({row[0]: row[1] for row in rows}, required, key) if rows else None

    def list_tables(self, connection: Any) -> list[str]:
        return [
            row[0]
            for row in connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
        ]

    def describe_query(self, connection: Any, query: str) -> list[Column]:
        # The driver hides a result's declared types, but a view shows them. It also admits only a SELECT.
        with _our_errors(self._path, option="query"):
            connection.execute(f"CREATE TEMP VIEW described AS {query}")
            declared = connection.execute("SELECT name, type FROM pragma_table_info('described')").fetchall()
        types = {name: sqlite_types.arrow_type(native) for name, native in declared}
        if unknown := [
            name for name, data_type in types.items() if data_type is None or pa.types.is_binary(data_type)
        ]:
            probes = ", ".join(f"group_concat(DISTINCT typeof({self.quote(name)}))" for name in unknown)
            found = connection.execute(f"SELECT {probes} FROM temp.described").fetchone()
            for name, classes in zip(unknown, found, strict=True):
                if (seen := set((classes or "null").split(",")) - {"null"}) or types[name] is None:
                    types[name] = sqlite_types.type_of_values(seen)
        connection.execute("DROP VIEW temp.described")
        return [Column(name, data_type) for name, data_type in types.items()]

    def read(self, connection: Any, query: str, table: Table) -> Iterator[pa.RecordBatch]:
        cursor, size, done = connection.execute(query), 16, 0
        if len(cursor.description) != len(table.columns):
            raise SeaTunnelError(f"the columns of {table.id} changed during the run. Run the job again.")
        while rows := cursor.fetchmany(size):
            try:
                arrays = list(map(sqlite_types.from_stored, zip(*rows, strict=True), table.columns))
            except BadValueError as error:
                error.message += " A `query` can CAST it."
                raise error.at(table.id, f"row {done + error.index + 1}") from None
            data = pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)
            yield data
            done += len(rows)
            size = max(
                1, min(16 * size, _BATCH_CELLS // len(arrays), _BATCH_BYTES * len(rows) // (data.nbytes + 1))
            )

    def native_type(self, column: Column) -> str:
        return sqlite_types.native_type(column.type)

    def to_storable(self, array: pa.Array, column: str, native_type: str) -> pa.Array:
        return sqlite_types.to_storable(array, column, native_type)

    def open_staging(self, transaction: Transaction) -> Staging:
        with _staging_lock:
            # Chosen once: another program may create the database's folder between two writers.
            if self._staging is None or not self._staging.name.endswith(transaction.name):
                self._staging = staging_folder(self._path.parent, transaction.name)
            return _SqliteStaging(self._staging / ".staged")

    def attach_staging(self, connection: Any, location: Json) -> None:
        if not Path(location).exists():
            raise SeaTunnelError(f"the staged rows in {location} have vanished, and are not in {self._path}.")
        connection.execute(f"ATTACH ? AS {_STAGING}", [f"{Path(location).as_uri()}?mode=rw"])

    def discard_staging(self, transaction: Transaction) -> None:
        discard_staging(self._path.parent, transaction)

    def upsert_clause(self, keys: Sequence[str], others: Sequence[str]) -> str:
        update = "UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in others)
        return f"ON CONFLICT ({', '.join(keys)}) DO {update if others else 'NOTHING'}"

    def split_statements(self, script: str) -> list[str]:
        statements = [""]
        for piece in script.split(";"):
            statements[-1] += f"{piece};"
            if sqlite3.complete_statement(statements[-1]):
                statements.append("")
        return [statement for statement in statements if statement.strip("; \t\r\n")]

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.IntegrityError)


class _SqliteStaging(Staging):
    """The subtasks share one file, with tables of their own: a connection can attach only ten."""

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._path = path
        path.parent.mkdir(exist_ok=True)
        sync(path.parent.parent)
        with _our_errors(path):
            self._connection = _connect(path.as_uri(), timeout=600)

    def load(self, stage: str, columns: Sequence[pa.Array]) -> str:
        names = ", ".join([KIND, *map(staged_name, range(len(columns) - 1))])
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        with _staging_lock, _our_errors(self._path), self._connection as connection:
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("BEGIN IMMEDIATE")
            connection.execute(
                f'CREATE TABLE IF NOT EXISTS "{stage}" ({SEQUENCE} INTEGER PRIMARY KEY, {names})'
            )
            connection.executemany(
                f'INSERT INTO "{stage}" ({names}) VALUES ({", ".join("?" * len(columns))})', rows
            )
        return f'{_STAGING}."{stage}"'

    def close(self) -> None:
        self._connection.close()


def _connect(uri: str, timeout: float) -> sqlite3.Connection:
    return sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False)


@contextmanager
def _our_errors(path: Path, option: str | None = None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise TransientError(
                f"{path} is locked by another program. Try again when it has finished."
            ) from None
        message = str(error).partition(" with text '")[0]
        if "ON CONFLICT clause" in message:
            message = "the table has no unique index on the key. Add one, or set primary_keys = []"
        fix = f" Correct the {option}." if option else ""
        raise SeaTunnelError(f"{path}: {message}.{fix}", option=option) from None
