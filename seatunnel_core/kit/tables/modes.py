"""What `table_mode` means, for every sink of tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import pyarrow as pa

from seatunnel_core.api import Column, Options, Sink, Table, TableId, Transaction, option, type_name
from seatunnel_core.api.plugin import OptionsT
from seatunnel_core.kit import TableMode
from seatunnel_core.kit.sql.table_names import KnownTables, NamesTables
from seatunnel_core.kit.tables.per_table import TableEntry, match_entries

DELETED_AT, VALID_FROM, VALID_TO = "_deleted_at", "_valid_from", "_valid_to"
_INSTANT = pa.timestamp("us", "UTC")
_MODE_COLUMNS = {
    TableMode.soft_delete: (Column(DELETED_AT, _INSTANT),),
    TableMode.history: (Column(VALID_FROM, _INSTANT, nullable=False), Column(VALID_TO, _INSTANT)),
}


class SinkTableEntry(TableEntry):
    """One block of a sink's `per_table`."""

    table_mode: TableMode | None = option(None, doc="Its mode. With null, the save modes decide.")
    primary_keys: list[str] | None = option(None, doc="Its key.")


class TableModeOptions(Options):
    """The options of a sink that has table modes."""

    table_mode: TableMode | None = option(
        None, doc="Keep each target in step with its input. It takes the place of `data_save_mode`."
    )
    per_table: list[SinkTableEntry] = option(
        [], doc="Blocks with a `table`, and its own `table_mode` or `primary_keys`."
    )


class SinkWithModes(Sink[OptionsT], NamesTables):
    """A sink that takes TableModeOptions. `options_for` gives each table its own."""

    key_option: ClassVar[str] = "primary_keys"
    """The option that lists the key's columns."""
    _entries: Mapping[TableId, SinkTableEntry] = {}

    def match_tables(self, tables: KnownTables, *, complete: bool) -> None:
        self._entries = match_entries(getattr(self.options, "per_table", ()), tables, complete=complete)

    def options_for(self, table: Table) -> OptionsT:
        options = super().options_for(table)
        if not (entry := self._entries.get(table.id)):
            return options
        own: dict[str, Any] = entry.overrides()
        if (key := own.pop("primary_keys", None)) is not None:
            own[self.key_option] = key
        return options.model_copy(update=own)

    def has_table_modes(self) -> bool:
        """Whether the options give any table a mode."""
        blocks = [self.options, *getattr(self.options, "per_table", ())]
        return any(getattr(block, "table_mode", None) for block in blocks)

    def get_table_mode(self, table: Table) -> TableMode | None:
        outer: TableMode | None = getattr(self.options, "table_mode", None)
        entry = self._entries.get(table.id)
        return entry.overrides().get("table_mode", outer) if entry else outer


def mode_columns(mode: TableMode | None) -> tuple[Column, ...]:
    """The columns that a target has under this mode, beside those of its input."""
    return _MODE_COLUMNS.get(mode, ()) if mode else ()


def end_column(mode: TableMode | None) -> str | None:
    """The column that is NULL in the rows that are current, if the mode keeps others too."""
    return columns[-1].name if (columns := mode_columns(mode)) else None


def signatures(table: Table) -> dict[str, str]:
    """By column, text that changes when its type does."""
    return {c.name: c.native_type[1] if c.native_type else type_name(c.type) for c in table.columns}


def dropped_columns(table: Table, mode: TableMode | None, transaction: Transaction) -> list[str]:
    """The columns that the last commit wrote, and that neither the input nor the mode has any more."""
    earlier = transaction.earlier_columns.get(str(table.id), {}) if table.columns else {}
    written = {*table.names, *(column.name for column in mode_columns(mode))}
    return [name for name in earlier if name not in written]


def retyped_columns(table: Table, transaction: Transaction) -> set[str]:
    """The columns of the input that had another type at the last commit."""
    earlier = transaction.earlier_columns.get(str(table.id), {})
    return {name for name, now in signatures(table).items() if earlier.get(name, now) != now}
