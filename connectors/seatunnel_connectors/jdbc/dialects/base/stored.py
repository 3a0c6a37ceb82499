"""Tables and columns as a database has them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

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
