"""How far an epoch has got."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from seatunnel_core.runtime.log import log

_LOG_INTERVAL = 2


@dataclass(frozen=True)
class Progress:
    """The rows that an epoch has moved so far."""

    rows_read: int
    rows_written: int
    seconds: float
    rows_resumed: int = 0
    """Those of the rows that earlier runs have read."""

    def __str__(self) -> str:
        rate = (self.rows_read - self.rows_resumed) / max(self.seconds, 1e-6)
        return f"{self.rows_read:,} rows read, {self.rows_written:,} written, {rate:,.0f} rows/s"


def log_progress() -> Callable[[Progress], None]:
    """Make a listener that logs a line after 2 seconds, and then less often, down to one every 30."""
    interval, due = _LOG_INTERVAL, time.monotonic() + _LOG_INTERVAL

    def on_progress(progress: Progress) -> None:
        nonlocal interval, due
        if progress.rows_read and progress.seconds >= _LOG_INTERVAL and time.monotonic() >= due:
            log.info("%s", progress)
            interval = min(30, interval + 1)
            due = time.monotonic() + interval

    return on_progress
