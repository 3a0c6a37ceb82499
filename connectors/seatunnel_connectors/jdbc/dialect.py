"""What differs between databases. The source and the sink are written against this alone."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Literal

import pyarrow as pa

from seatunnel_connectors.jdbc.options import ConnectionOptions
from seatunnel_core.api import Column, ConfigError, Dataset, JobContext, Json, Table, TableId, Transaction

SEQUENCE, KIND = "seq", "kind"
"""A stage has these two columns, for the rows' order and kinds, and then one for each value."""

_DIALECTS = {"sqlite": "seatunnel_connectors.jdbc.sqlite:SqliteDialect"}


def staged_name(number: int) -> str:
    return f"c{number}"


@dataclass(frozen=True)
class StoredTable:
    """A table as the database has it."""

    native_types: Mapping[str, str]
    required: frozenset[str]
    primary_key: tuple[str, ...]


class Staging(ABC):
    """Holds one writer's rows durably, where no reader of the target sees them."""

    location: Json

    @abstractmethod
    def load(self, stage: str, columns: Sequence[pa.Array]) -> str:
        """Append rows: their kinds, then `Dialect.to_storable` values. Returns the stage's SQL name."""

    @abstractmethod
    def close(self) -> None: ...


class Dialect(ABC):
    sqlglot_name: ClassVar[str]
    parameter: ClassVar[str] = "?"

    def __init__(self, options: ConnectionOptions, job: JobContext) -> None:
        self.options = options
        self.job = job

    @property
    @abstractmethod
    def url(self) -> str:
        """A URL with no secret in it, that names the same database from any folder."""

    @abstractmethod
    def dataset(self, table: TableId) -> Dataset: ...

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    @abstractmethod
    def quote_table(self, table: TableId) -> str: ...

    def fold(self, name: str) -> str:
        """A form in which names that the database takes for the same are equal."""
        return name

    @abstractmethod
    def connect(
        self, purpose: Literal["read", "inspect", "rehearse", "commit"]
    ) -> AbstractContextManager[Any]:
        """A DB-API connection, with the driver's errors turned into ours.

        For `rehearse` and `commit` it is inside a write transaction, which only `commit` commits.
        """

    @abstractmethod
    def find_table(self, connection: Any, table: TableId) -> StoredTable | None: ...

    @abstractmethod
    def list_tables(self, connection: Any) -> list[str]: ...

    @abstractmethod
    def describe_query(self, connection: Any, query: str) -> list[Column]: ...

    @abstractmethod
    def read(self, connection: Any, query: str, table: Table) -> Iterator[pa.RecordBatch]:
        """Stream a result, never holding all of it."""

    @abstractmethod
    def native_type(self, column: Column) -> str:
        """The type to create a column with, which holds its every value."""

    @abstractmethod
    def to_storable(self, array: pa.Array, column: str, native_type: str) -> pa.Array:
        """The values as a column of this type will keep them. Raises BadValueError if it would change one."""

    @abstractmethod
    def open_staging(self, transaction: Transaction) -> Staging: ...

    @abstractmethod
    def attach_staging(self, connection: Any, location: Json) -> None:
        """Let the connection see the stages. Raises if they have vanished."""

    @abstractmethod
    def discard_staging(self, transaction: Transaction) -> None: ...

    @abstractmethod
    def upsert_clause(self, keys: Sequence[str], others: Sequence[str]) -> str:
        """What follows INSERT ... SELECT to make it an upsert. The names are already quoted."""

    @abstractmethod
    def split_statements(self, script: str) -> list[str]: ...

    @abstractmethod
    def is_refusal(self, error: Exception) -> bool:
        """Whether the database refused a row, as opposed to the statement."""

    def tables_in(self, sql: str, *, written: bool = False) -> list[TableId]:
        """The tables that a statement reads, or the one that it writes. None if it cannot be parsed."""
        import sqlglot

        try:
            statement = sqlglot.parse_one(
                re.sub(r"(?i)^\s*replace\b", "INSERT", sql), dialect=self.sqlglot_name
            )
        except (sqlglot.errors.SqlglotError, RecursionError):
            return []
        local = {cte.alias.lower() for cte in statement.find_all(sqlglot.exp.CTE)}
        tables = [t for t in statement.find_all(sqlglot.exp.Table) if t.name and t.name.lower() not in local]
        return [TableId(table.name, table.db or None) for table in tables[: 1 if written else None]]


def dialect_for(options: ConnectionOptions, job: JobContext) -> Dialect:
    scheme = re.match(r"jdbc:(\w+):", options.url)
    if not scheme or scheme[1].lower() not in _DIALECTS:
        known = ", ".join(f"jdbc:{name}:" for name in _DIALECTS)
        problem = f"there is no dialect for {scheme[0]}" if scheme else "this is not a JDBC URL"
        raise ConfigError(f"{problem}. The url must start with: {known}", option="url")
    module, _, name = _DIALECTS[scheme[1].lower()].partition(":")
    dialect: Dialect = getattr(import_module(module), name)(options, job)
    return dialect
