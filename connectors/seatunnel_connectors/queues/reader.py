"""Reads a subtask's partitions in turn, and decodes their messages."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from seatunnel_connectors.formats.messages.batches import FIRST_BATCH, messages_per_batch
from seatunnel_connectors.queues.partitions import PATIENCE_SECONDS, Broker, Page, Partition
from seatunnel_connectors.queues.tables import QueueTable
from seatunnel_core.api import Collector, Json, ReaderContext, SourceReader, SourceSplit, TransientError

_REST_SECONDS = 0.1


@dataclass(eq=False)
class _Reading:
    """A partition, and how far a reader has come in it."""

    split: SourceSplit
    partition: Partition
    limit: int = FIRST_BATCH
    is_behind: bool = True
    next_turn: float = 0
    stalled_since: float | None = None
    snapshot: Json = None
    released: Json = None

    def advance(self, page: Page) -> None:
        """Move past a page. Raises if messages are waiting, and none has come for too long."""
        now = time.monotonic()
        if page.is_caught_up or page.position != self.split.position:
            self.stalled_since = None
        elif self.stalled_since is None:
            self.stalled_since = now
        elif now > self.stalled_since + PATIENCE_SECONDS:
            raise TransientError(
                f"{self.split.split_id} has messages, but has sent none for {PATIENCE_SECONDS} s. "
                "Check its broker."
            )
        self.split = replace(self.split, position=page.position)
        self.is_behind = not page.is_caught_up
        self.next_turn = now + _REST_SECONDS * page.is_caught_up
        if page.values:
            self.limit = messages_per_batch(page.values)


class QueueReader(SourceReader):
    """Fetches from one partition at each poll, and releases the messages of each epoch that commits."""

    def __init__(
        self, broker: Broker[Any], tables: Mapping[str, QueueTable[Any]], context: ReaderContext
    ) -> None:
        self._broker = broker
        self._tables = tables
        self._context = context
        self._readings: list[_Reading] = []
        self._open: deque[_Reading] = deque()
        """Those that have not reached their end, the one with the longest wait first."""
        self._no_more_splits = False

    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        for split in splits:
            options = self._tables[split.spec["table"]].options
            self._readings.append(_Reading(split, self._broker.partition(split.split_id, options)))
            self._open.append(self._readings[-1])

    def handle_no_more_splits(self) -> None:
        self._no_more_splits = True

    def poll_next(self, collector: Collector) -> None:
        if not self._open and self._no_more_splits:
            self._context.signal_no_more_element()
        now = time.monotonic()
        if (reading := next((r for r in self._open if r.next_turn <= now), None)) is None:
            return
        spec = reading.split.spec
        limit = min(reading.limit, self._context.get_row_limit())
        page = reading.partition.fetch(reading.split.position, spec["end"], limit)
        for element in self._tables[spec["table"]].decoder.decode(page):
            collector.collect(element)
        reading.advance(page)
        self._open.remove(reading)
        if reading.is_behind or spec["end"] is None:
            self._open.append(reading)

    def has_backlog(self) -> bool:
        return any(reading.is_behind for reading in self._open)

    def snapshot_state(self) -> Sequence[SourceSplit]:
        for reading in self._readings:
            reading.snapshot = reading.split.position
        return [reading.split for reading in self._readings]

    def notify_checkpoint_complete(self, epoch: int) -> None:
        for reading in self._readings:
            if reading.snapshot != reading.released:
                reading.partition.release(reading.snapshot)
                reading.released = reading.snapshot

    def close(self) -> None:
        self._broker.close()
