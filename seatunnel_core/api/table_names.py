"""Finds the table that a name in a job file means.

A table's id depends on how its source found it, so a name matches by its ending: `staff`, `public.staff`
and `shop.public.staff` are one table.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable

from seatunnel_core.api.errors import ConfigError
from seatunnel_core.api.table import TableId

_MOST_LISTED = 50


class NamesTables(ABC):
    """A plugin whose options name some of the tables that reach it."""

    @abstractmethod
    def match_tables(self, tables: Collection[TableId], *, complete: bool) -> None:
        """Work out which table each rule is for. It is called whenever the tables may have changed.

        `tables` has those that this run leaves out too, so that a name means the same in every run.
        A rule that matches none is a fault only if they are `complete`.
        """


def endings(table: TableId) -> list[str]:
    """Its id, and what is left of that as one part after another is taken from the front."""
    parts = str(table).split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]


def fits(name: str, table_id: str) -> bool:
    """Whether one ends with all the parts of the other."""
    return f".{table_id}".endswith(f".{name}") or f".{name}".endswith(f".{table_id}")


def best_fits(name: str, table_ids: Collection[str]) -> list[str]:
    """The id that is exactly `name`, or else all that it fits."""
    return [name] if name in table_ids else [table_id for table_id in table_ids if fits(name, table_id)]


def find_table(name: str, tables: Iterable[TableId], option: str) -> TableId | None:
    """The table that `name` means, if any. A ConfigError blames `option` if it could mean several."""
    by_id = {str(table): table for table in tables}
    found = best_fits(name, by_id)
    if len(found) > 1:
        raise ConfigError(
            f"{name!r} could be any of the tables {_listed(found)}. Write the whole id of one.", option=option
        )
    return by_id[found[0]] if found else None


def no_table(rule: str, tables: Iterable[TableId], option: str) -> ConfigError:
    """The fault of a rule that matches none of the `tables`."""
    listed = _listed(str(table) for table in tables)
    known = f"The tables are: {listed}." if listed else "There are no tables."
    return ConfigError(f"{rule} matches no table. {known}", option=option)


def _listed(table_ids: Iterable[str]) -> str:
    names = sorted(table_ids)
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
