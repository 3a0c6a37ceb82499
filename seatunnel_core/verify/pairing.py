"""Reads a target in step with the job's rows, so that runs of identical rows need no hashing."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TypeAlias

from seatunnel_core.api import BadRow, Batch
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runs.direct_read import read_elements
from seatunnel_core.verify.tally import Side
from seatunnel_core.verify.targets import Target

Add: TypeAlias = Callable[[Target, Side, Batch], None]


class Pairing:
    """Passes the rows of both sides on. For each row of the job, it reads one of the target.

    A copy often has its rows in the order of their source, and comparing those as they come is far quicker
    than hashing them. One target is open at a time.
    """

    def __init__(self, plan: Plan, targets: Sequence[Target], add: Add, *, is_first_look: bool) -> None:
        """In the first look it drops identical rows, and counts them and the unreadable ones."""
        self._plan = plan
        self._add = add
        self._is_first_look = is_first_look
        self._unread = dict.fromkeys(target for target in targets if target.source)
        self._lock = threading.Lock()
        self._open: tuple[Target, Generator[Batch, None, None]] | None = None
        self._in_hand: Batch | None = None

    def take(self, target: Target, given: Batch) -> None:
        """Take some of the job's rows. Several threads may call it."""
        with self._lock:
            if target in self._unread:
                self._turn_to(target)
            held = self._next_rows(target, len(given))
            is_same = self._is_first_look and _are_identical(target, given, held)
            if is_same:
                target.outcome.rows += len(given)
        if not is_same:
            self._add(target, Side.GIVEN, given)
            for batch in held:
                self._add(target, Side.HELD, batch)

    def finish(self) -> None:
        """Pass on all the rows that the targets have left."""
        for target in list(self._unread):
            self._turn_to(target)
        self._drain()

    def close(self) -> None:
        """Stop reading."""
        if self._open:
            self._open[1].close()

    def _turn_to(self, target: Target) -> None:
        self._drain()
        del self._unread[target]
        self._open = target, self._read(target)

    def _drain(self) -> None:
        if not self._open:
            return
        target, batches = self._open
        if self._in_hand:
            self._add(target, Side.HELD, self._in_hand)
        for batch in batches:
            self._add(target, Side.HELD, batch)
        self._open = self._in_hand = None

    def _next_rows(self, target: Target, count: int) -> list[Batch]:
        """As many of the target's next rows as it has, up to `count`."""
        taken: list[Batch] = []
        if not self._open or self._open[0] is not target:
            return taken
        while count and (batch := self._in_hand or next(self._open[1], None)):
            size = min(count, len(batch))
            taken.append(batch.slice(0, size))
            self._in_hand = batch.slice(size, len(batch) - size)
            count -= size
        return taken

    def _read(self, target: Target) -> Generator[Batch, None, None]:
        assert target.source
        with closing(read_elements(self._plan, target.source)) as elements:
            for element in elements:
                if isinstance(element, Batch) and len(element):
                    yield element
                elif isinstance(element, BadRow) and self._is_first_look:
                    target.outcome.unreadable += 1


def _are_identical(target: Target, given: Batch, held: Sequence[Batch]) -> bool:
    ours, start = target.arrays_of(given, is_held=False), 0
    for batch in held:
        pairs = zip(ours, target.arrays_of(batch, is_held=True), strict=True)
        if not all(one.slice(start, len(batch)).equals(other) for one, other in pairs):
            return False
        start += len(batch)
    return start == len(given)
