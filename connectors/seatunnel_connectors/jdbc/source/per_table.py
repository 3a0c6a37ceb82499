"""The source's `per_table`: the options that one table has for itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from seatunnel_connectors.jdbc.options import SourceTableEntry
from seatunnel_core.api import Column, ConfigError, Key, Table


@dataclass(frozen=True)
class OwnOptions:
    """What a table's block sets. A table with no block sets nothing."""

    given: Mapping[str, Any] = field(default_factory=dict)
    number: int = 0

    @classmethod
    def of(cls, entry: SourceTableEntry | None, entries: Sequence[SourceTableEntry]) -> Self:
        """The options in one of the entries."""
        return cls(entry.overrides(), entries.index(entry)) if entry else cls()

    def get(self, name: str, outer: Any) -> Any:
        """The table's own value of an option, or else the outer one."""
        return self.given.get(name, outer)

    def option(self, name: str) -> str:
        """Where the value that `get` gives is written, for an error."""
        return f"per_table.{self.number}.{name}" if name in self.given else name

    def choose_columns(self, table: Table, cursor: Column | None) -> Table:
        """The table with the key and the columns that the block asks for."""
        if key := self._names(table, "primary_keys"):
            others = (other for other in table.keys if other.kind != "PRIMARY_KEY" and other.columns != key)
            table = replace(table, keys=(Key("primary_key", key), *others))
        excluded = self._names(table, "exclude_columns")
        names = [name for name in self._names(table, "columns") or table.names if name not in excluded]
        for needed, role in (
            (table.key(), "part of its key"),
            ([cursor.name] if cursor else [], "its cursor"),
        ):
            if missing := [name for name in needed if name not in names]:
                raise ConfigError(
                    f"table {table.id} must be read with {missing[0]!r}, which is {role}. Keep that column.",
                    option=self.option("exclude_columns" if missing[0] in excluded else "columns"),
                )
        return table if names == table.names else table.select(names)

    def _names(self, table: Table, option: str) -> tuple[str, ...]:
        named = (column_named(table, name, self.option(option)) for name in self.given.get(option) or ())
        return tuple(dict.fromkeys(column.name for column in named))


def column_named(table: Table, name: str, option: str) -> Column:
    """The column that an option names, in any case of its letters."""
    spelled = [other for other in table.names if other.lower() == name.lower()]
    return table.column(spelled[0] if len(spelled) == 1 else name, option)
