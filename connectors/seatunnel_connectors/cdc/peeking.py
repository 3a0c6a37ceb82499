"""Looks at the changes that wait in a log, for a comparison. It consumes none of them."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from seatunnel_connectors.cdc.capture import Capture, Log
from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.position import Position
from seatunnel_connectors.jdbc.values import BATCH_BYTES
from seatunnel_core.api import Batch

_MOST_SECONDS = 60


def peek(
    database: Database,
    position: Position,
    open_log: Callable[[Capture, int], Log | None],
    receive: Callable[[Batch], None],
) -> bool:
    """Pass on the changes from a position to the log's end. False if they are not all that a run would bring.

    `open_log` is given that end, and returns None if the log cannot be looked into now.
    """
    if position.at is None or database.find_changed(position.tables):
        return False
    # A server may start before the position, at the last offset that it was told of.
    position.tables = {
        table: replace(tracked, since=max(tracked.since or 0, position.at))
        for table, tracked in position.tables.items()
    }
    capture, end = Capture(database, position), database.end()
    capture.collector = collector = _Collector(receive)
    if not (log := open_log(capture, end)):
        return False
    deadline = time.monotonic() + _MOST_SECONDS
    with closing(log):
        while (position.at or 0) < end:
            if time.monotonic() > deadline:
                return False
            log.advance()
            if capture.size >= BATCH_BYTES:
                capture.flush()
    capture.flush()
    return collector.has_only_rows and not capture.needs_copy


@dataclass
class _Collector:
    """Passes batches on, and notes anything else, such as a truncate."""

    receive: Callable[[Batch], None]
    has_only_rows: bool = True

    def collect(self, element: object) -> None:
        if not isinstance(element, Batch):
            self.has_only_rows = False
        elif self.has_only_rows:
            self.receive(element)
