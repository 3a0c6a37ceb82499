"""Tables and columns as a database has them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from seatunnel_core.api import Key, TableId


@dataclass(frozen=True)
class StoredColumn:
    """A column as the database has it: `native` is its type there, and `required` means NOT NULL."""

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
    is_partitioned: bool = False
    """Whether it is, so that each of its unique keys must have the partitions' columns too."""
    computed: frozenset[str] = frozenset()
    """The columns whose values the database works out, and which cannot be written."""
    identities: frozenset[str] = frozenset()
    """The columns that an insert can set, and an update cannot."""

    def column(self, name: str) -> StoredColumn:
        """The column of exactly this name, which the table has."""
        return next(column for column in self.columns if column.name == name)

    def renamed(self, rename: Callable[[str], str]) -> StoredTable:
        """The table with other names for its columns, in its keys too."""
        columns = tuple(replace(column, name=rename(column.name)) for column in self.columns)
        keys = tuple(replace(key, columns=tuple(map(rename, key.columns))) for key in self.keys)
        return replace(self, columns=columns, keys=keys)


@dataclass(frozen=True)
class Constraint:
    """A rule by which the database may refuse a change to a table. Its primary key is one too."""

    kind: Literal["unique", "foreign", "referred", "check"]
    """`foreign` is the table's own foreign key, and `referred` is one to it."""
    columns: tuple[str, ...]
    """The columns of this table that it looks at."""
    mention: str
    """Text that the database's refusal has, if this is the rule that was broken."""
    remedy: str | None = None
    """The statement that removes it."""
    breaches: str | None = None
    """For a foreign key that `Loader.together` turns off, a query of the rows that break it."""
