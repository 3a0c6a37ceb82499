"""What differs between the databases whose changes are captured."""

from __future__ import annotations

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import pyarrow as pa

from seatunnel_connectors.cdc.options import MySqlCdcOptions, PostgresCdcOptions
from seatunnel_connectors.cdc.position import Position, Tracked, native_of, primary_key
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.source.decoding import NativeText
from seatunnel_connectors.jdbc.source.reads import is_matched
from seatunnel_core.api import Column, ConfigError, SeaTunnelError, Table, TableId
from seatunnel_core.kit.sql.table_names import by_ids_alone, find_table, fits

log = logging.getLogger("seatunnel")

_INTEGER = re.compile(r"(tiny|small|medium|big)?int(eger)?\b")


def lost_history(reason: str) -> SeaTunnelError:
    """The error for changes that the log no longer has, with the way to go on."""
    return SeaTunnelError(
        f"{reason}, so some changes can no longer be read. A new snapshot is needed: run "
        "the job once with --full-refresh, or with `full_refresh` in Dagster's launchpad."
    )


def raise_for(problems: Sequence[str]) -> None:
    """Raise one ConfigError that lists these problems with the server, if there are any."""
    if problems:
        raise ConfigError("\n  ".join(["the database is not ready for capture:", *problems]))


class Database(ABC):
    """A database whose changes are captured: its tables, its snapshots and the offsets of its log.

    A log offset is a number that rises along the log.
    """

    dialect: Dialect
    options: PostgresCdcOptions | MySqlCdcOptions
    schemes: ClassVar[tuple[str, ...]]
    """What may follow `jdbc:` in the url."""
    default_size: ClassVar[float]
    """The size of a type that names none, such as a bare `timestamp`."""
    orders_uuids_as_text: ClassVar[bool] = False
    state_id: str | None = None
    """Known only in a run. Without it, nothing may be created."""
    native_text: NativeText | None = None
    """The source's, once it has readers."""
    _catalog: Connection | None = None

    @property
    def catalog(self) -> Connection:
        """A connection for looking things up, outside any snapshot."""
        self._catalog = self._catalog or self.connect_to_catalog()
        return self._catalog

    def connect_to_catalog(self) -> Connection:
        """Open the connection that `catalog` then keeps."""
        return self.dialect.client.connect("describe")

    def close(self) -> None:
        """Close the catalog's connection. The next use opens another."""
        catalog = self._catalog
        self._catalog = None
        if catalog:
            catalog.close()

    # The tables

    @property
    @abstractmethod
    def default_database(self) -> str:
        """The database that the url names, or the empty string."""

    @abstractmethod
    def full_id(self, name: str) -> TableId:
        """A name from the job file, with the url's defaults filled in."""

    @abstractmethod
    def list_tables(self) -> Iterable[TableId]:
        """All the tables that a pattern could match."""

    def wants(self, table: TableId) -> bool:
        """Whether the job names or matches a table."""
        options = self.options
        database = table.database or ""
        if not options.table_pattern:
            return table in map(self.full_id, options.table_names)
        return bool(
            re.fullmatch(options.table_pattern, str(table))
            and re.fullmatch(options.database_pattern, database)
            and database in (options.database_names or [database])
            and not table.name.startswith(INTERNAL_PREFIX)
            and not any(is_matched(self.dialect, pattern, table) for pattern in options.exclude_tables)
        )

    def wanted(self) -> list[TableId]:
        """The tables that the job names, which may not exist, or those that its pattern matches now."""
        if self.options.table_pattern:
            return sorted(filter(self.wants, self.list_tables()), key=str)
        return list(dict.fromkeys(map(self.full_id, self.options.table_names)))

    def configured_table(self, name: str, captured: Collection[TableId]) -> TableId | None:
        """The table that a name in `table-names-config` means. Of several, the url's default is meant."""
        fitting = [table for table in captured if fits(name, str(table))]
        if len(fitting) > 1 and self.default_database and self.full_id(name) in fitting:
            return self.full_id(name)
        return find_table(name, by_ids_alone(fitting), "table-names-config")

    def chosen_key(self, table: TableId) -> list[str]:
        """The `primaryKeys` that `table-names-config` gives the table, if any."""
        for entry in reversed(self.options.table_options):
            may_apply = entry.primary_keys and fits(entry.table, str(table))
            if may_apply and self.configured_table(entry.table, {*self.wanted(), table}) == table:
                return entry.primary_keys
        return []

    @abstractmethod
    def describe(self, connection: Connection, table: TableId) -> Tracked | None:
        """The table as the catalog has it, or None if there is none."""

    def shaped(
        self, table: TableId, columns: Iterable[Column], key: Sequence[str], comment: str | None
    ) -> Table:
        """A table as it is captured.

        It has no NOT NULL and no index but its key, since the log would not tell when those change.
        """
        shape = Table(table, tuple(map(self.as_asked, columns)), comment=comment)
        if chosen := self.chosen_key(table):
            key = shape.select(chosen, "table-names-config").names
        return replace(shape, keys=primary_key(*key))

    def as_asked(self, column: Column) -> Column:
        """A column with the type that it is read as, which `text_columns` may make text."""
        column = replace(column, type=self.dialect.types.arrow_type(native_of(column)))
        is_named = {column.name, "*"} & set(self.options.text_columns)
        return (
            replace(column, type=pa.string())
            if is_named and self.dialect.sql.special_values(column)
            else column
        )

    def find_changed(self, known: Mapping[TableId, Tracked]) -> dict[TableId, Tracked | None]:
        """The tables that are new, gone, waiting for a snapshot, or different in the catalog.

        One that is gone maps to None.
        """
        followed = {table: tracked for table, tracked in known.items() if tracked.since is not None}
        found = {table: self.describe(self.catalog, table) for table in {*self.wanted(), *followed}}
        return {table: now for table, now in found.items() if now != followed.get(table)}

    @abstractmethod
    def origins(self, old: Tracked, now: Tracked) -> dict[str, str] | None:
        """The old name of each column that is not new; None if the rows may have changed unseen."""

    def comparable_key(self, table: Table) -> Column | None:
        """The first column of a table's key, if it has an index, and Arrow orders it as the server does."""
        if not table.key() or self.chosen_key(table.id):
            return None
        column = table.column(table.key()[0])
        if column.name in self.dialect.private_columns.get(
            table.id, ()
        ):  # a savepoint would store its values
            return None
        is_number = pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)
        is_integer = is_number and _INTEGER.match(native_of(column))
        return column if is_integer or (self.orders_uuids_as_text and native_of(column) == "uuid") else None

    def source_of(self, tracked: Tracked) -> str:
        """The FROM item by which a snapshot reads a table."""
        return self.dialect.sql.quote_table(tracked.table.id)

    # The server

    @abstractmethod
    def check(self, position: Position) -> None:
        """Raise if the position is lost, or name each setting and privilege that is missing."""

    @abstractmethod
    def review(self, position: Position) -> None:
        """Repeat the part of `check` that DDL or a failover can undo while the job runs."""

    @abstractmethod
    def unseen_rows(self, position: Position) -> Iterable[str]:
        """Ways in which the tables can have or lose rows that neither snapshot nor log will show."""

    @cached_property
    def _warnings(self) -> set[str]:
        return set()

    def warn_of_unseen_rows(self, position: Position) -> None:
        """Log each of `unseen_rows` once in a run, unless the job accepts them."""
        if self.options.accept_unseen_rows:
            return
        for warning in self.unseen_rows(position):
            if warning not in self._warnings:
                self._warnings.add(warning)
                log.warning("%s, or set accept_unseen_rows = true", warning)

    def set_up(self, position: Position) -> None:
        """Have the server log the tables' changes from now on."""

    def reset(self) -> None:
        """Undo `set_up`."""

    @abstractmethod
    def open_snapshot(
        self, tables: Sequence[TableId], count: int, stack: ExitStack
    ) -> tuple[int, list[Connection]]:
        """Return a log offset, and `count` connections that all see the tables as of it and keep DDL off
        them.
        """

    @abstractmethod
    def start(self) -> int | None:
        """The offset that `startup.mode` asks for, if that is not the present."""

    @abstractmethod
    def stop(self) -> int | None:
        """The offset that `stop.mode` asks for, if that is fixed."""

    @abstractmethod
    def end(self, *, written: bool = True) -> int:
        """Where the log ends. Without `written`, after what the server has only in memory, too."""

    @abstractmethod
    def lag(self, position: Position) -> int:
        """Bytes of log after the position, or 0 if they are not worth a run."""

    @abstractmethod
    def format_offset(self, log_offset: int) -> str:
        """A log offset as the database's own tools spell it."""

    @abstractmethod
    def as_fetched(self, cells: pa.Array, column: Column) -> pa.Array:
        """A column from the log, in a form that the dialect decodes as it does a snapshot's."""
