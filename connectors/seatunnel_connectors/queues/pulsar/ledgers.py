"""The ids of Pulsar's messages, and the ledgers that hold them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias
from urllib.parse import unquote_plus

Id: TypeAlias = list[int]
"""A ledger, an entry in it, and a message in that entry's batch. The last is -1 for the whole entry."""

WHOLE = -1


def in_words(position: Id) -> str:
    """An id as Pulsar's tools spell it."""
    return ":".join(map(str, position[:2] if position[2] == WHOLE else position))


def order(position: Id) -> tuple[float, ...]:
    """A key that sorts positions. A whole entry comes after each message in it."""
    ledger, entry, index = position
    return ledger, entry, math.inf if index == WHOLE else index


class Ledgers:
    """What one partition holds at one moment, by its `internalStats`."""

    def __init__(self, stats: Any) -> None:
        self.sizes: dict[int, int] = {ledger["ledgerId"]: ledger["entries"] for ledger in stats["ledgers"]}
        ledger, entry, _ = _parse(stats["lastConfirmedEntry"])
        if ledger in self.sizes:
            self.sizes[ledger] = entry + 1  # an open ledger is listed as empty
        self.first: Id = [min(self.sizes), -1, WHOLE]
        """The position before the oldest entry."""
        self.acknowledged = {
            unquote_plus(name): _parse(cursor["markDeletePosition"])
            for name, cursor in stats["cursors"].items()
        }
        """For each subscription, the entry up to which it has acknowledged all."""
        self.has_deleted: bool = stats["entriesAddedCounter"] > stats["numberOfEntries"]
        """Whether entries have come and gone since the broker loaded the topic."""
        self.is_compacted: bool = stats.get("compactedLedger", {}).get("entries", 0) > 0

    def count_after(self, position: Id) -> int:
        """How many entries follow that of a position."""
        return sum(len(entries) for _, entries in self._after(position))

    def after(self, position: Id) -> Iterator[Id]:
        """The entries that follow that of a position, in order."""
        return ([ledger, entry, WHOLE] for ledger, entries in self._after(position) for entry in entries)

    def _after(self, position: Id) -> Iterator[tuple[int, range]]:
        for ledger, size in sorted(self.sizes.items()):
            if ledger >= position[0]:
                yield ledger, range(position[1] + 1 if ledger == position[0] else 0, size)

    def before(self, position: Id) -> Iterator[Id]:
        """The entries that precede that of a position, the nearest first."""
        for ledger, size in sorted(self.sizes.items(), reverse=True):
            if ledger <= position[0]:
                for entry in reversed(range(position[1] if ledger == position[0] else size)):
                    yield [ledger, entry, WHOLE]


def _parse(text: str) -> Id:
    return [*map(int, text.split(":")), WHOLE]
