"""Ends a wait on a database connection that has gone silent, and lets a slow query run.

No timeout can tell the two apart, so when no byte moves, a second connection asks the server what the
first one's session is doing.
"""

from __future__ import annotations

import math
import re
import socket
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from seatunnel_core.api import SeaTunnelError, TransientError
from seatunnel_core.kit.timing import waited_for_lock

_LEAST_SECONDS = 3
_SECONDS_TO_A_FIRST_LOOK = 1
_PATIENCE_IN_DOUBT = 10
"""How many timeouts to wait when the server cannot be asked, as when a balancer leads to another one."""
_FULL = re.compile(r"(?i)too many|max_user|remaining connection|no more connections")
_BYTE_COUNTS = slice(120, 136)
"""Where Linux's `tcp_info` has the bytes acknowledged and the bytes received."""


class SilenceError(TransientError):
    """A watchdog has given a connection up."""


@dataclass(frozen=True)
class Activity:
    """What a session is doing."""

    is_busy: bool | None
    """False if it is gone or waits for its client. None if there is no telling."""
    obstacle: str = ""
    """For a session that waits for a lock, sentences that name the table and who holds it."""
    is_locked: bool = False
    """Whether it is known to wait for one."""


class ServerSession(ABC):
    """The server's end of a connection, reached through other connections."""

    @abstractmethod
    def look(self) -> Activity:
        """Ask the server what the session is doing."""

    @abstractmethod
    def end(self) -> None:
        """Have the server drop it, since it may hold locks and never hear that its client has left."""


class Watchdog:
    """Watches one connection from a thread, until `close`."""

    session: ServerSession | None = None
    """Without one, a call that gets no answer within the timeout is given up."""
    obstacle = ""
    """The last that was seen during the current call."""

    def __init__(self, descriptor: int, address: object, timeout: float) -> None:
        self._socket = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)
        self._address = address
        self._timeout = timeout
        self._calls = 0
        self._is_waiting = False
        self._has_cut = False
        self._locked_until = 0.0
        """When the current call was seen to have got a lock that it waited for. Infinite until it has."""
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Time one call of the driver. Raises SilenceError if the connection is given up meanwhile."""
        was_waiting = self._is_waiting
        self._is_waiting = True
        self.obstacle = ""
        self._calls += 1
        self._locked_until = 0
        began = time.monotonic()
        try:
            yield
        except Exception:
            if self._has_cut:
                raise SilenceError(
                    f"{self._address}: the connection has gone silent, and the server is not at work on it. "
                    "Check the network, and any proxy or pooler on the way."
                ) from None
            raise
        finally:
            self._is_waiting = was_waiting
            if self._locked_until:
                waited_for_lock(max(0, min(self._locked_until, time.monotonic()) - began))
                self._locked_until = 0

    def close(self) -> None:
        """Stop watching."""
        self._closed.set()
        self._socket.close()

    def _watch(self) -> None:
        seen = None
        alive_at = moved_at = due = time.monotonic()
        idle_looks = 0
        while not self._closed.wait(min(_SECONDS_TO_A_FIRST_LOOK, self._timeout / 4)):
            earlier = seen
            seen = self._progress()
            now = time.monotonic()
            if seen is None or seen != earlier:
                alive_at = moved_at = due = now
                idle_looks = 0
                continue
            if now < due:
                continue
            # Each look takes a connection, so they grow rarer as a slow statement goes on.
            due = now + min((now - moved_at) / 2, self._timeout / 4)
            is_busy = self._look()
            if is_busy:
                alive_at = time.monotonic()
                idle_looks = 0
                continue
            if is_busy is False:
                idle_looks += 1
            # One look proves nothing: the answer may have been on its way.
            patience = max(self._timeout, _LEAST_SECONDS) * (1 if idle_looks > 1 else _PATIENCE_IN_DOUBT)
            if time.monotonic() - alive_at > patience and self._progress() == seen:
                self._cut()
                return

    def _progress(self) -> tuple[int, bytes] | None:
        """A value that changes with each call and, on Linux, with each byte. None between calls."""
        moved = b""
        if sys.platform == "linux":
            with suppress(OSError):
                moved = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)[_BYTE_COUNTS]
        return (self._calls, moved) if self._is_waiting else None

    def _look(self) -> bool | None:
        try:
            activity = self.session.look() if self.session else Activity(is_busy=False)
        except SeaTunnelError as error:
            # A full server or pool is no sign of a dead one.
            is_down = type(error) is TransientError and not _FULL.search(error.message)
            return False if is_down else None
        self.obstacle = activity.obstacle or self.obstacle
        self._locked_until = math.inf if activity.is_locked else min(self._locked_until, time.monotonic())
        return activity.is_busy

    def _cut(self) -> None:
        self._has_cut = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self.session:
            with suppress(SeaTunnelError):
                self.session.end()
