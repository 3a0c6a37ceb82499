"""What differs between databases. The source and the sink are written against this alone."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, ClassVar, Literal, TypeAlias

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, StagedColumns, StageWriter
from seatunnel_connectors.jdbc.options import ConnectionOptions
from seatunnel_core.api import (
    Column,
    ConfigError,
    Dataset,
    JobContext,
    Json,
    Key,
    Reach,
    TableId,
    Transaction,
    convert,
)

INTERNAL_PREFIX = "_seatunnel_"
"""Starts the name of every table that we keep for ourselves."""
EVERY_TABLE = "*"
"""Stands for the tables that a pattern will match."""
ROWS = "/*rows*/"
"""Stands for a query, in a statement that its caller completes."""

Fetched: TypeAlias = Generator[list[pa.Array], None, None]
Purpose: TypeAlias = Literal["read", "describe", "follow", "inspect", "stage", "rehearse", "commit", "probe"]

_DIALECTS = {
    "mariadb": "mysql.dialect:MySqlDialect",
    "mysql": "mysql.dialect:MySqlDialect",
    "postgresql": "postgres.dialect:PostgresDialect",
    "sqlite": "sqlite.dialect:SqliteDialect",
}


def as_json(table: TableId) -> Json:
    return [table.name, table.database, table.schema]


@dataclass(frozen=True)
class StoredColumn:
    name: str
    native: str
    required: bool = False
    comment: str | None = None


@dataclass(frozen=True)
class StoredTable:
    """A table as the database has it."""

    columns: tuple[StoredColumn, ...]
    keys: tuple[Key, ...] = ()
    comment: str | None = None
    referrers: Mapping[TableId, bool] = field(default_factory=dict)
    """Other tables with a foreign key to this one, and whether a delete here changes their rows."""
    unwritable: str | None = None
    """Why a load into it could not be undone."""
    refers_to_itself: bool = False
    """Whether it has a foreign key to its own rows."""
    hides_columns: bool = False
    """Whether `SELECT *` leaves some out."""
    has_children: bool = False
    """Whether tables inherit from it. Their rows are read with its own, and its keys do not bind them."""
    spares_children: bool = False
    """Whether it has children that a load's rows never reach, and that its deletes must therefore leave."""


class Dialect(ABC):
    kind: ClassVar[str]
    """Databases of one kind share their native types."""
    sqlglot_name: ClassVar[str | None]
    transactional_ddl: ClassVar[bool] = True
    renames_tables: ClassVar[bool] = False
    """Whether one RENAME TABLE moves several at once, which makes up for DDL that commits by itself."""
    typed_columns: ClassVar[bool] = True
    """Whether a column's declared type limits what it holds."""
    alters_columns: ClassVar[bool] = True
    """Whether we know its SQL for that, and for the other steps that only a change stream needs."""
    reach: ClassVar[Reach] = Reach.ANY_HOST
    analyze: ClassVar[str | None] = None
    keeps_instants_as_utc: ClassVar[bool] = False
    hold: ClassVar[str | None] = None
    """Makes the server end an open transaction that is left idle for a few seconds."""
    check_deferred: ClassVar[str | None] = None
    insert_option: ClassVar[str] = ""

    def __init__(self, options: ConnectionOptions, job: JobContext) -> None:
        self.options = options
        self.job = job

    # Names and places

    @property
    @abstractmethod
    def url(self) -> str:
        """A URL with no secret in it, that names the same database from any folder."""

    def at(self, url: str) -> Dialect:
        """The dialect for an earlier `url`, with the credentials of now."""
        return dialect_for(self.options.model_copy(update={"url": url}), self.job)

    def check_url(self) -> None:
        """Raise ConfigError if the URL is malformed, and warn of what it asks for in vain."""
        _ = self.url

    @abstractmethod
    def dataset(self, table: TableId) -> Dataset:
        """For EVERY_TABLE, the schema or the database."""

    def parse_path(self, path: str) -> TableId:
        return TableId.parse(path)

    def locate(self, connection: Connection, table: TableId) -> TableId:
        """The id in the form that `list_tables` gives, with the connection's defaults filled in."""
        return table

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def quote_table(self, table: TableId) -> str:
        return ".".join(self.quote(part) for part in (table.schema or table.database, table.name) if part)

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def fold(self, name: str) -> str:
        """A form in which column names that the database takes for the same are equal."""
        return name

    def name_problem(self, name: str) -> str | None:
        """Why the database would not keep this name as it is."""
        return None

    # The catalog

    @abstractmethod
    def connect(self, purpose: Purpose) -> Connection:
        """For `read` and `describe`, `begin` starts a read-only snapshot. `follow` is for the log."""

    @abstractmethod
    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None: ...

    @abstractmethod
    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        """The tables that hold rows of their own, in the database of `near`."""

    @abstractmethod
    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        """`stored` is the table, if the query selects all of one."""

    # Reading

    def export_snapshot(self, connection: Connection) -> str | None:
        """A name by which other connections can see what this one sees."""
        return None

    def join_snapshot(self, connection: Connection, snapshot: str) -> bool:
        """False if it is gone."""
        return False

    def share_snapshot(self, count: int, tables: Sequence[TableId]) -> list[Connection] | None:
        """Up to `count` connections that have begun in one snapshot, where a snapshot cannot be exported.

        It is one connection if no more can be had. None if the database is not known to have snapshots.
        """
        return None

    def check_snapshot(self, connection: Connection) -> None:
        """After a read: raise SnapshotLostError if the snapshot has not shown all rows."""

    def find_hidden_rows(self, connection: Connection, queries: Sequence[str]) -> list[str]:
        """The tables of which the server hides rows from these queries, for this user."""
        return []

    def subquery(self, query: str) -> str:
        return f"(\n{query}\n) tmp"

    def limited(self, query: str, count: int, skip: int = 0) -> str:
        return f"{query} LIMIT {count} OFFSET {skip}"

    def special_values(self, column: Column) -> str | None:
        """A condition for the values that the column's Arrow type cannot hold, if there can be any."""
        return None

    def bound(self, expression: str, column: Column) -> str:
        """Selects a value in a form that is JSON data, and that `bound_literal` turns back exactly."""
        return expression

    def bound_literal(self, value: Any, column: Column) -> str:
        is_number = pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)
        plain = not isinstance(value, str) or (is_number and re.fullmatch(r"-?[\d.]+", value))
        return str(value) if plain else self.literal(value)

    @abstractmethod
    def fingerprint(self, columns: Sequence[Column], of: str = "tmp") -> str:
        """An expression for 16 hexadecimal digits that depend on every one of these values."""

    @abstractmethod
    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        """Stream these columns of a result, never holding all of it, in a form that `decode` takes."""

    def decode(self, array: pa.Array, column: Column) -> pa.Array:
        return convert(array, column)

    raw_encoding: ClassVar[str | None] = None
    """The name of the encoding in which it relays whole rows, if it can."""

    def relays(self, native: str) -> bool:
        """Whether this type's bytes from `fetch_whole_rows` mean the same to every server of this kind."""
        return False

    def fetch_whole_rows(self, connection: Connection, query: str) -> Generator[pa.Array, None, None]:
        """Each row as one value, which `StageWriter.load` takes in the place of all the columns."""
        raise NotImplementedError

    # Writing

    def respell_type(self, connection: Connection, native: str) -> str:
        """A job's type as the catalog would spell it, which is how values are checked against it."""
        return native

    def bare_type(self, native: str) -> str:
        """A form in which the type that we ask for and the one that the catalog then shows are equal."""
        return native

    @abstractmethod
    def arrow_type(self, native: str) -> pa.DataType: ...

    def length(self, native: str) -> int:
        """The most characters that a column of this type holds; 0 for no limit."""
        match = re.match(r"(?i)(?:character varying|character|varchar|char)\((\d+)\)(?!\[)", native)
        return int(match[1]) if match else 0

    @abstractmethod
    def native_type(self, connection: Connection, column: Column, table: TableId, key_size: int) -> str:
        """The type to create a column with. `key_size` counts the columns of its unique key, if any."""

    def create_namespace(self, connection: Connection, table: TableId, columns: Sequence[Column]) -> None:
        """Create the schema or the database of a table, and the types of its new columns, if missing."""

    @abstractmethod
    def to_storable(self, array: pa.Array, column: Column, native: str) -> pa.Array:
        """The values as a column of this type will keep them. Raises BadValueError if it would change one."""

    def location_for(self, table: TableId) -> TableId:
        """The id with the schema in which this table's rows are staged, and its marker is kept."""
        return table

    def check_staging(self, connection: Connection, markers: TableId, create: str) -> None:
        """Raise ConfigError if it would do harm to make the table of markers, by that statement."""

    def identify(self, connection: Connection, table: TableId, markers: TableId) -> tuple[str, str] | None:
        """See `TargetStatus.identity`."""
        return None

    def overwrite_lock(self, name: str) -> str | None:
        """A query that waits until no other load holds `name`, and then holds it to the end of this one.

        It gives a row if it succeeds.
        """
        return None

    def advance_sequences(
        self, connection: Connection, table: TableId, columns: Collection[str]
    ) -> dict[str, str]:
        """By column, a statement that moves its sequence past the greatest `loaded` of the query ROWS."""
        return {}

    def checksum(self, columns: Sequence[Column]) -> str:
        """An aggregate over `tmp` that changes when any of these values does."""
        return "0"

    @abstractmethod
    def open_staging(self, transaction: Transaction) -> StageWriter: ...

    @abstractmethod
    def attach_staging(self, connection: Connection, location: Json, stages: Sequence[TableId]) -> None:
        """Let the connection see the stages. Raises if they have vanished."""

    @abstractmethod
    def discard_staging(self, transaction: Transaction) -> None: ...

    def column_sql(self, column: StoredColumn) -> str:
        return f"{self.quote(column.name)} {column.native}{' NOT NULL' if column.required else ''}"

    def key_sql(self, key: Key) -> str:
        return f"{'PRIMARY KEY' if key.kind == 'PRIMARY_KEY' else 'UNIQUE'} ({self.quote_all(key.columns)})"

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        parts = [*map(self.column_sql, shape.columns)]
        parts += [self.key_sql(key) for key in shape.keys if key.kind != "INDEX_KEY"]
        return [f"CREATE TABLE {self.quote_table(table)} ({', '.join(parts)})"]

    def add_column(self, table: TableId, column: StoredColumn) -> list[str]:
        return [f"ALTER TABLE {self.quote_table(table)} ADD {self.column_sql(column)}"]

    def drop_column(self, table: TableId, name: str) -> str:
        return f"ALTER TABLE {self.quote_table(table)} DROP COLUMN {self.quote(name)}"

    def rename_column(self, table: TableId, old: str, new: str) -> str:
        return f"ALTER TABLE {self.quote_table(table)} RENAME COLUMN {self.quote(old)} TO {self.quote(new)}"

    def retype_column(self, table: TableId, column: StoredColumn) -> list[str]:
        return [f"ALTER TABLE {self.quote_table(table)} ALTER {self.quote(column.name)} TYPE {column.native}"]

    def update_from(self, stage: str, found: str, changes: Mapping[str, str]) -> str:
        """Changes each row of a stage whose number is the `place` of a row of the query `found`."""
        settings = ", ".join(f"{name} = {value}" for name, value in changes.items())
        return f"UPDATE {stage} SET {settings} FROM ({found}) found WHERE {SEQUENCE} = found.place"

    def promote(self, stage: TableId, table: TableId, shape: StoredTable) -> list[str]:
        """Statements that turn a stage into a new table without copying it; none if that cannot be done."""
        return []

    def unfolded(self, text: str) -> str | None:
        """An expression that tells "a" from "A" and "a ", where the usual collations do not."""
        return None

    def identity(self, layout: StagedColumns) -> str:
        """What groups a stage's rows by key."""
        keys = layout.keys.values()
        return ", ".join((key in layout.text and self.unfolded(key)) or key for key in keys)

    def same_key(self, table: str, layout: StagedColumns) -> str:
        """The condition on which a row of `table` has the key of a row of `staged`."""
        tests = []
        for name, key in layout.keys.items():
            tests.append(f"{table}.{name} = staged.{key}")  # this one can use the index
            if key in layout.text and (exact := self.unfolded(f"{table}.{name}")):
                tests.append(f"{exact} = {self.unfolded(f'staged.{key}')}")
        return " AND ".join(tests)

    def upsert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        """`rows` is a query with one row for a key."""
        update = "UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in layout.others)
        return [
            f"{self.insert(table, rows, layout.all)} "
            f"ON CONFLICT ({', '.join(layout.keys)}) DO {update if layout.others else 'NOTHING'}"
        ]

    def append(self, table: str, rows: str, columns: Mapping[str, str]) -> str:
        """`rows` is a range of one stage."""
        return self.insert(table, rows, columns)

    def insert_missing(self, table: str, rows: str, layout: StagedColumns) -> str:
        is_new = f"NOT EXISTS (SELECT 1 FROM {table} kept WHERE {self.same_key('kept', layout)})"
        return self.insert(table, rows, layout.all, is_new)

    def insert(self, table: str, rows: str, columns: Mapping[str, str], condition: str = "1 = 1") -> str:
        return (
            f"INSERT INTO {table} ({', '.join(columns)}) {self.insert_option} "
            f"SELECT {', '.join(columns.values())} FROM ({rows}) staged WHERE {condition} ORDER BY {SEQUENCE}"
        )

    def delete(self, table: str, rows: str, layout: StagedColumns) -> str:
        staged = f"SELECT {', '.join(layout.keys.values())} FROM ({rows}) staged"
        return f"DELETE FROM {table} WHERE ({', '.join(layout.keys)}) IN ({staged})"

    def quote_all(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))

    def with_parameters(self, pieces: Sequence[str]) -> str:
        """A statement for `execute_many`, with a parameter between each two pieces."""
        return "?".join(pieces)

    def exact(self, expression: str, data_type: pa.DataType) -> str:
        """Selects a value with no digit lost."""
        return expression


def dialect_for(options: ConnectionOptions, job: JobContext) -> Dialect:
    if re.match(r"[\w+]+://", options.url):
        from seatunnel_connectors.jdbc.dialects.generic.dialect import GenericDialect

        return GenericDialect(options, job)
    scheme = re.match(r"jdbc:(\w+):", options.url)
    if not scheme or scheme[1].lower() not in _DIALECTS:
        known = ", ".join(f"jdbc:{name}:" for name in _DIALECTS)
        problem = f"there is no dialect for {scheme[0]}" if scheme else "this is not a JDBC URL"
        raise ConfigError(
            f"{problem}. Start the url with one of {known}, or use a SQLAlchemy URL.", option="url"
        )
    module, _, name = _DIALECTS[scheme[1].lower()].partition(":")
    dialect: Dialect = getattr(import_module(f"{__package__}.{module}"), name)(options, job)
    return dialect
