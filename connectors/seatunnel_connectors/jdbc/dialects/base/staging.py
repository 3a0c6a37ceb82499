"""Stages: the tables in which a writer's rows wait for the commit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX, Catalog
from seatunnel_connectors.jdbc.dialects.base.client import Client
from seatunnel_connectors.jdbc.dialects.base.ddl import Ddl
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn
from seatunnel_connectors.jdbc.dialects.base.types import Types
from seatunnel_core.api import Json, TableId, Transaction

SEQUENCE, KIND = "seq", "kind"
"""A stage has these two columns, for the rows' order and kinds, and then one for each value."""


def staged_name(number: int) -> str:
    """The name that a stage gives its column of this number."""
    return f"c{number}"


@dataclass(frozen=True)
class StagedColumns:
    """The columns of a stage, by the quoted names of the target's columns that take them."""

    keys: Mapping[str, str]
    others: Mapping[str, str]
    text: frozenset[str]
    """The staged columns that hold text."""
    identities: frozenset[str] = frozenset()
    """The target's columns that no update may set."""
    natives: Mapping[str, str] = field(default_factory=dict)
    """For each staged column, the native type of the column that takes it."""
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    """And the type that this is read as."""

    @property
    def updated(self) -> dict[str, str]:
        """The columns that an update sets."""
        return {name: value for name, value in self.others.items() if name not in self.identities}

    @property
    def all(self) -> dict[str, str]:
        """The keys, and then the others."""
        return {**self.keys, **self.others}


@dataclass(frozen=True)
class Stage:
    """A table that takes one writer's rows for one target."""

    id: TableId
    native_types: Sequence[str]
    paged: bool
    """Whether it will be read a range of rows at a time."""
    may_become_table: bool = False
    """Whether its target is new and has no key."""
    fills_at_once: bool = False
    """Whether it may become a table, and a refused row would fail the job. One transaction may fill it."""
    may_be_lost: bool = False
    """Whether its rows need not outlive a crash of the server."""


class StageWriter(ABC):
    """Holds one writer's rows where no reader of the target sees them."""

    location: Json = None

    @abstractmethod
    def create(self, stage: Stage) -> str:
        """Create a stage, and return its name as the commit's SQL will spell it."""

    def create_like(self, stage: Stage, table: TableId, columns: Sequence[str]) -> str | None:
        """Do as `create`, for a stage that can take a table's place. None if that table cannot be replaced.

        `columns` has the table's column for each staged one. If the stage has the table's keys, `load`
        raises RefusalError for rows that break them, and those need another stage.
        """
        return None

    def is_frozen(self, stage: Stage) -> bool:
        """Whether every snapshot, however old, would see all its rows."""
        return False

    @abstractmethod
    def add_flag(self, stage: Stage) -> None:
        """Add the stage's last column, a small integer that is 0 in the rows so far."""

    @abstractmethod
    def load(self, stage: Stage, columns: Sequence[pa.Array]) -> None:
        """Append the rows' numbers, kinds and `Types.to_storable` values: all of the rows, or none.

        A BadValueError names the staged column, if it is known.
        """

    def flush(self) -> None:
        """Make the rows durable."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the connection. The stages stay."""


@dataclass(frozen=True)
class Rename:
    """A new table that was filled under a hidden name, and the name that the commit gives it."""

    hidden: TableId
    table: TableId
    replaces: bool
    """Whether a table that has the name makes way. If not, the hidden one then stays hidden."""
    succeeds: bool = field(default=False, kw_only=True)
    """Whether it is a successor. It stays hidden unless nobody could tell the swap from a load of rows."""


@dataclass(frozen=True)
class Part:
    """A stage of whole inserted rows, as a part of a successor: the table that is to take another's place."""

    stage: TableId
    columns: Sequence[str]
    """The table's column for each staged one."""
    is_ready: bool
    """Whether it is from `create_like` and frozen, so that it needs no copying."""


class Staging(ABC):
    """Decides where stages and markers live, makes stages, and removes them. Most use `TableStaging`."""

    renames_tables: ClassVar[bool] = False
    """Whether it has `reveal`, which makes up for DDL that commits by itself."""

    def __init__(self, client: Client, sql: Sql, types: Types, catalog: Catalog, ddl: Ddl) -> None:
        self.client = client
        self.sql = sql
        self.types = types
        self.catalog = catalog
        self.ddl = ddl

    def location_for(self, table: TableId) -> TableId:
        """A table's id, moved to the schema in which its rows are staged and its markers are kept."""
        return table

    def name_for(self, transaction: Transaction, name: str) -> str:
        """The name of one of our tables. `name` starts with the transaction's."""
        return INTERNAL_PREFIX + name

    def hides(self, *, replaces: bool) -> bool:
        """Whether a new table is filled under a hidden name, for `reveal`."""
        return self.renames_tables

    def check_staging(self, connection: Connection, markers: TableId, create: str) -> None:
        """Raise ConfigError if it would do harm to make the table of markers by the statement `create`."""

    @abstractmethod
    def open_staging(self, transaction: Transaction) -> StageWriter:
        """Start one writer's staging. It is called from several threads."""

    @abstractmethod
    def attach_staging(self, connection: Connection, location: Json, stages: Sequence[TableId]) -> None:
        """Let a connection see the stages. Raises StagingLostError if they have vanished."""

    @abstractmethod
    def discard_staging(self, transaction: Transaction) -> None:
        """Remove all staging of this transaction's run and of older runs."""

    def reveal(self, connection: Connection, transaction: Transaction, renames: Sequence[Rename]) -> None:
        """Give hidden tables their names, all at once. Called again after a crash, it must do no more."""
        raise NotImplementedError

    def can_replace(self, connection: Connection, table: TableId) -> bool:
        """Whether an overwrite may swap a successor in for this table, and lose nothing that stands on it."""
        return False

    def adopt(self, part: Part, hidden: TableId) -> list[str]:
        """Where DDL commits by itself, the statements that make a stage from `create_like` a successor."""
        raise NotImplementedError

    def build_successor(
        self, connection: Connection, table: TableId, hidden: TableId, parts: Sequence[Part]
    ) -> None:
        """Where DDL can be undone, make a table's successor of these parts. It raises if a rule is broken."""
        raise NotImplementedError

    def begin_direct(self, transaction: Transaction) -> Connection | None:
        """Begin a load's transaction early, for `copy_direct`. None if this database takes no direct rows.

        It may stay open for long, so `discard_staging` must be able to end it from another run.
        """
        return None

    def takes_direct(self, connection: Connection, table: TableId, key: Sequence[str]) -> bool:
        """Whether `copy_direct` does to a table just what INSERT would, and refuses a key that it has."""
        raise NotImplementedError

    def copy_direct(
        self,
        connection: Connection,
        table: TableId,
        columns: Sequence[StoredColumn],
        values: Sequence[pa.Array],
    ) -> None:
        """Append rows to a target by the bulk path. Raises RefusalError if one would not be kept as it is."""
        raise NotImplementedError
