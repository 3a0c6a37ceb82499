"""`per_table`: blocks whose options replace a plugin's own for one table each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import model_validator

from seatunnel_core.api import ConfigError, Options, TableId, option
from seatunnel_core.kit.sql.table_names import KnownTables, find_table, no_table


class TableEntry(Options):
    """One block of `per_table`. Subclass it, and add the options that a table may have for itself."""

    table: str = option(min_length=1, doc="The table. A name matches by its ending.")
    cleared: frozenset[str] = frozenset()
    """The options that the block sets to null, which takes the outer value away."""

    @classmethod
    def fields_by_key(cls) -> dict[str, Any]:
        return {key: field for key, field in super().fields_by_key().items() if key != "cleared"}

    @model_validator(mode="wrap")
    @classmethod
    def _note_nulls(cls, block: Any, parse: Any) -> Any:
        entry = parse(block)
        if not isinstance(block, Mapping):
            return entry
        nulls = frozenset(key for key, value in block.items() if value is None)
        return entry.model_copy(update={"cleared": nulls & cls.fields_by_key().keys()})

    def overrides(self) -> dict[str, Any]:
        """The options that it sets, by their attributes' names. Those that it clears are None."""
        names = (self.model_fields_set | self.cleared) - {"table", "cleared"}
        return {name: None if name in self.cleared else getattr(self, name) for name in names}


_EntryT = TypeVar("_EntryT", bound=TableEntry)


def match_entries(
    entries: Sequence[_EntryT], tables: KnownTables, *, complete: bool
) -> dict[TableId, _EntryT]:
    """The entry of each table that has one. If `tables` is `complete`, every entry must match."""
    matched: dict[TableId, _EntryT] = {}
    for number, entry in enumerate(entries):
        where = f"per_table.{number}"
        table = find_table(entry.table, tables, where)
        if table in matched:
            raise ConfigError(f"table {table} has two blocks in per_table. Make them one.", option=where)
        if table:
            matched[table] = entry
        elif complete:
            fault = no_table(f"{entry.table!r} in per_table", tables, where)
            fault.message += " Correct the name, or remove the block."
            raise fault
    return matched
