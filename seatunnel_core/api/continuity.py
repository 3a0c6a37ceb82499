"""What a sink reports of its targets, so that the runtime can tell whether they continue from the state."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Marker:
    """A target's own record of the last transaction that one scope has committed to it."""

    scope: str
    token: int
    epoch: int
    lineage: str = field(default="", compare=False)
    """The transaction's own. By it, a job whose state is lost finds the markers that it has left."""

    def includes(self, scope: str, token: int, epoch: int) -> bool:
        """Whether a target with this marker holds that commit: it is this one, or an earlier one."""
        return self.scope == scope and (self.token, self.epoch) >= (token, epoch)

    def is_among(self, held: Iterable[Marker]) -> bool:
        """Whether a target with the markers `held` has this commit already."""
        return any(marker.includes(self.scope, self.token, self.epoch) for marker in held)


class Contents(enum.Enum):
    """Whether a target is there, and whether it holds anything."""

    MISSING = enum.auto()
    EMPTY = enum.auto()
    ROWS = enum.auto()
    """Also if there is no telling."""


@dataclass(frozen=True)
class TargetStatus:
    """The target of one table, as it is now."""

    name: str
    """For messages: a table's name, a folder, an index."""
    contents: Contents
    markers: Sequence[Marker] | None = None
    """Those of the transaction's scope or of its lineage. None if the sink cannot keep markers there."""
    is_keyed: bool = False
    """Whether a row replaces the one with the same key. If not, rows are added."""
    applies_deletes: bool = False
    """Whether a delete takes a row away even with no key. If not, it is written as a row."""
    shares_markers: bool = False
    """Whether its markers stand for other tables too, so that a commit here would hide a gap there."""
    lacks_last_commit: bool = False
    """Whether it has rows, but is seen to have lost some of those that the scope's marker stands for."""
    identity: tuple[str, str] | None = None
    """The server's own ids of the target and of what holds its markers, if a restore gives them new ones."""
