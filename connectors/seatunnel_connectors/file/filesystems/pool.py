"""Connections that are lent to one thread at a time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

ConnectionT = TypeVar("ConnectionT")

_IDLE_SECONDS = 7


class Pool(Generic[ConnectionT]):
    """A pool of connections to one server.

    Idle ones are closed soon: servers drop them, and nothing tells a plugin that its job is over.
    """

    def __init__(self, connect: Callable[[], ConnectionT], close: Callable[[ConnectionT], None]) -> None:
        self._connect, self._close = connect, close
        self._idle: list[tuple[float, ConnectionT]] = []
        """Each with the time when it came back."""
        self._is_sweep_due = False
        self._lock = threading.Lock()

    @contextmanager
    def lend(self) -> Iterator[ConnectionT]:
        """Lend a connection for the block. An error in it closes that connection and the idle ones."""
        with self._lock:
            connection = self._idle.pop()[1] if self._idle else None
        connection = self._connect() if connection is None else connection
        try:
            yield connection
        except BaseException:
            # It may be in the middle of a reply, and what broke it has probably broken the others.
            with self._lock:
                idle, self._idle = self._idle, []
            self._close_all([connection, *(other for _, other in idle)])
            raise
        with self._lock:
            self._idle.append((time.monotonic(), connection))
            self._plan_sweep()

    def _plan_sweep(self) -> None:
        if self._idle and not self._is_sweep_due:
            self._is_sweep_due = True
            timer = threading.Timer(_IDLE_SECONDS, self._sweep)
            timer.daemon = True
            timer.start()

    def _sweep(self) -> None:
        limit = time.monotonic() - _IDLE_SECONDS
        with self._lock:
            old = [connection for since, connection in self._idle if since <= limit]
            self._idle = self._idle[len(old) :]
            self._is_sweep_due = False
            self._plan_sweep()
        self._close_all(old)

    def _close_all(self, connections: list[ConnectionT]) -> None:
        for connection in connections:
            with suppress(Exception):
                self._close(connection)
