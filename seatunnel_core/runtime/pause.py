"""Brings the readers of a load to a halt together, so that their progress can be saved."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable

_LEAST_PATIENCE = 2
_SECONDS_BETWEEN_LOOKS = 0.05


class Pause:
    """The end of one round of a load. It comes once it is due, and every reader is where it can stop.

    One reader may be deep in a split that cannot be cut. The others then read on, until that one arrives.
    """

    def __init__(self, seconds: float, readers: Iterable[int]) -> None:
        self._due = time.monotonic() + seconds
        self._patience = max(seconds, _LEAST_PATIENCE)
        self._changed = threading.Condition()
        self._reading = set(readers)
        self._waiting: set[int] = set()
        self._late: set[int] = set()
        self.has_begun = False
        """Whether the round ends with rows left to read."""

    def is_due(self) -> bool:
        """Whether the readers should stop at their next chance."""
        return time.monotonic() >= self._due

    def join(self, reader: int, raise_if_stopped: Callable[[], None]) -> bool:
        """Wait for the other readers. Returns whether the pause has begun. If not, read on."""
        with self._changed:
            self._late.discard(reader)
            self._waiting.add(reader)
            deadline = time.monotonic() + self._patience
            try:
                while not (self.has_begun or self._late):
                    raise_if_stopped()
                    if self._reading <= self._waiting:
                        self.has_begun = True
                    elif time.monotonic() >= deadline:
                        self._late = self._reading - self._waiting
                    else:
                        self._changed.wait(_SECONDS_BETWEEN_LOOKS)
            finally:
                self._waiting.discard(reader)
                self._changed.notify_all()
            return self.has_begun

    def leave(self, reader: int) -> None:
        """Say that a reader has read all that it will in this round, so that nobody waits for it."""
        with self._changed:
            self._reading.discard(reader)
            self._late.discard(reader)
            self._changed.notify_all()
