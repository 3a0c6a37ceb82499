"""Where a capture stands: a place in the oplog, and each collection as it is there.

A time is a cluster time as one number. A token is the text of a resume token: tokens sort as their events do,
and each begins with its time.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from bson import Timestamp

from seatunnel_connectors.mongodb.layout import Layout
from seatunnel_core.api import Json, SourceSplit, TableId, type_name

_TOKEN_START = "82"


def number_of(time: Timestamp) -> int:
    """A cluster time as one number."""
    return time.time << 32 | time.inc


def cluster_time(number: int) -> Timestamp:
    """The reverse of `number_of`."""
    return Timestamp(number >> 32, number & 0xFFFFFFFF)


def time_of(token: str) -> int:
    """The time of a token."""
    return int(token[2:18], 16)


def token_after(time: int) -> str:
    """Text that sorts after every token of this time, and before those of any later one."""
    return f"{_TOKEN_START}{time:016X}FF"


@dataclass(frozen=True)
class Tracked:
    """A captured collection as it is at the position."""

    layout: Layout
    since: int | None = None
    """The time after which its changes count: its snapshot holds the others. None while it needs one."""
    identity: str | None = None
    """The collection's UUID at that snapshot."""
    is_loaded: bool = False
    """Whether the sinks may have rows of it."""


@dataclass
class Position:
    """All that a capture stores."""

    tables: dict[TableId, Tracked]
    """By collection."""
    token: str | None = None
    """Every change up to and including this one is read."""
    changes: int = 0
    """How many rows the log has given up to here."""

    def to_split(self) -> SourceSplit:
        """The position as it is stored."""
        tables = {
            str(tracked.layout.table.id): {
                "collection": str(name),
                "kinds": [list(pair) for pair in tracked.layout.kinds.items()],
                "recipe": recipe_of(tracked.layout),
                "since": tracked.since,
                "identity": tracked.identity,
                "loaded": tracked.is_loaded,
            }
            for name, tracked in self.tables.items()
        }
        return SourceSplit("log", position={"token": self.token, "changes": self.changes, "tables": tables})

    @classmethod
    def restore(cls, stored: Json, layouts: Iterable[Layout]) -> Self:
        """A stored position, or None, for the collections that the job has now."""
        position = cls({layout.collection: Tracked(layout) for layout in layouts})
        if not stored:
            return position
        position.token, position.changes = stored["token"], stored["changes"]
        for name, tracked in position.tables.items():
            one = stored["tables"].get(str(tracked.layout.table.id))
            if one and one["collection"] == str(name):
                layout = replace(tracked.layout, kinds=dict(one["kinds"]))
                position.tables[name] = Tracked(layout, one["since"], one["identity"], one["loaded"])
        return position


def recipe_of(layout: Layout) -> str:
    """Text that changes with the options by which documents become rows."""
    columns = [f"{column.name} {type_name(column.type)}" for column in layout.declared.columns]
    return ", ".join(columns) or layout.mixture
