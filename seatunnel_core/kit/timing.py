"""Where a run's time goes, by phase and by table."""

from __future__ import annotations

import enum
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

NO_TABLE = ""
"""Stands for a table where time is the whole job's."""


class Phase(enum.StrEnum):
    """What a run can be busy with."""

    starting = "starting"
    reading = "reading"
    transforming = "transforming"
    writing = "writing"
    committing = "committing"
    waiting = "waiting for a lock"
    retrying = "retrying"


Times: TypeAlias = Mapping[tuple[str, str], float]
"""Seconds, by phase and table."""

_running: ContextVar[Stopwatch | None] = ContextVar("stopwatch", default=None)


class Stopwatch:
    """Divides one thread's time into laps, so that every second is counted once."""

    def __init__(self) -> None:
        self.times: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._lap_began = time.monotonic()
        self._locked = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within the block, this thread's `lap` and `waited_for_lock` go to this stopwatch."""
        token = _running.set(self)
        try:
            yield
        finally:
            _running.reset(token)

    def lap(self, phase: Phase, table: object = NO_TABLE) -> None:
        """Give the time since the last lap to a phase, apart from what was spent waiting for a lock."""
        seconds = self._end_lap()
        if locked := min(self._locked, seconds):
            self._locked -= locked
            self.times[Phase.waiting, str(table)] += locked
        self.times[phase, str(table)] += seconds - locked

    def share_out(self, seconds: float, parts: Sequence[Times]) -> None:
        """End a lap of so many seconds, divided as the subtasks that ran side by side have divided theirs."""
        self._end_lap()
        total = sum(sum(part.values()) for part in parts)
        for part in parts if total else ():
            for key, own in part.items():
                self.times[key] += seconds * own / total

    def add_lock_wait(self, seconds: float) -> None:
        """Note that so much of the current lap has gone on waiting for a lock."""
        self._locked += seconds

    def _end_lap(self) -> float:
        began, self._lap_began = self._lap_began, time.monotonic()
        return self._lap_began - began


def lap(phase: Phase, table: object = NO_TABLE) -> None:
    """End a lap of the run that this thread works for, if it works for one."""
    if stopwatch := _running.get():
        stopwatch.lap(phase, table)


def waited_for_lock(seconds: float) -> None:
    """Tell the run that this thread works for, if any, that it has waited for another's lock."""
    if stopwatch := _running.get():
        stopwatch.add_lock_wait(seconds)


@contextmanager
def committing(table: object) -> Iterator[None]:
    """In a committer: count the block's time as one table's."""
    lap(Phase.committing)
    yield
    lap(Phase.committing, table or NO_TABLE)
