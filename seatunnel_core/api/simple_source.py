"""A source in two methods: list the splits, and yield the batches of one."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar

from seatunnel_core.api.plugin import Json, OptionsT
from seatunnel_core.api.source import (
    Boundedness,
    Collector,
    EnumeratorContext,
    ReaderContext,
    Source,
    SourceReader,
    SourceSplit,
    SourceSplitEnumerator,
)
from seatunnel_core.api.table import Batch


class SimpleSource(Source[OptionsT]):
    """Splits go to whichever reader is free.

    An incremental source reads each split id once, and remembers it for as long as it is listed.
    """

    discovery_interval: ClassVar[float] = 0.5
    """Seconds between two listings of an unbounded source."""

    @abstractmethod
    def list_splits(self) -> Iterable[SourceSplit]:
        """All the splits that exist now, read or not. Must not depend on `prepare`."""

    @abstractmethod
    def read_split(self, split: SourceSplit) -> Generator[tuple[Batch, Json], None, None]:
        """Start at `split.position`, and yield each batch with the position just after it."""

    def has_new_data(self, state: Json, splits: Sequence[SourceSplit]) -> bool:
        if state is None:
            return any(True for _ in self.list_splits())
        seen = set(state["seen"])
        return bool(splits or state["begun"]) or any(s.split_id not in seen for s in self.list_splits())

    def create_enumerator(self, context: EnumeratorContext) -> SourceSplitEnumerator:
        return _QueueEnumerator(self, context, [])

    def restore_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        enumerator = _QueueEnumerator(self, context, state["seen"])
        enumerator.add_splits_back([SourceSplit(**split) for split in state["begun"]])
        return enumerator

    def create_reader(self, context: ReaderContext) -> SourceReader:
        return _SplitBySplitReader(self, context)


class _QueueEnumerator(SourceSplitEnumerator):
    def __init__(self, source: SimpleSource[Any], context: EnumeratorContext, seen: list[str]) -> None:
        self._source = source
        self._context = context
        self._seen = set(seen)
        self._queue: deque[SourceSplit] = deque()
        self._waiting: deque[int] = deque()
        self._next_listing = 0.0

    def run(self) -> None:
        if time.monotonic() < self._next_listing:
            return
        listed = {split.split_id: split for split in self._source.list_splits()}
        self._next_listing = time.monotonic() + self._source.discovery_interval
        self._seen &= listed.keys()
        begun = self._begun()
        known = self._seen | {split.split_id for split in begun}
        self._queue = deque(begun + [split for name, split in listed.items() if name not in known])
        self._hand_out()

    def register_reader(self, reader: int) -> None:
        self._waiting = deque(other for other in self._waiting if other != reader)

    def handle_split_request(self, reader: int) -> None:
        self._waiting.append(reader)
        self._hand_out()

    def add_splits_back(self, splits: Sequence[SourceSplit]) -> None:
        self._seen -= {split.split_id for split in splits}
        self._queue.extendleft(reversed(splits))

    def snapshot_state(self) -> Json:
        return {"seen": sorted(self._seen), "begun": [asdict(split) for split in self._begun()]}

    def _begun(self) -> list[SourceSplit]:
        """The queued splits that a new listing could not bring back, because they are partly read."""
        return [split for split in self._queue if split.position is not None]

    def _hand_out(self) -> None:
        while self._waiting and self._queue:
            split = self._queue.popleft()
            self._seen.add(split.split_id)
            self._context.assign_split(self._waiting.popleft(), split)
        while self._waiting and self._source.get_boundedness() is Boundedness.BOUNDED:
            self._context.signal_no_more_splits(self._waiting.popleft())


class _SplitBySplitReader(SourceReader):
    def __init__(self, source: SimpleSource[Any], context: ReaderContext) -> None:
        self._source = source
        self._context = context
        self._splits: deque[SourceSplit] = deque()
        self._batches: Generator[tuple[Batch, Json], None, None] | None = None
        self._requested = False
        self._no_more_splits = False

    def poll_next(self, collector: Collector) -> None:
        if self._splits:
            self._read_a_batch(collector)
        if self._splits:
            return
        if self._no_more_splits:
            self._context.signal_no_more_element()
        elif not self._requested:
            self._requested = True
            self._context.send_split_request()

    def _read_a_batch(self, collector: Collector) -> None:
        self._batches = self._batches or self._source.read_split(self._splits[0])
        if (step := next(self._batches, None)) is None:
            self._batches = None
            self._splits.popleft()
        else:
            batch, position = step
            collector.collect(batch)
            self._splits[0] = replace(self._splits[0], position=position)

    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        self._requested = False
        self._splits.extend(splits)

    def handle_no_more_splits(self) -> None:
        self._no_more_splits = True

    def snapshot_state(self) -> Sequence[SourceSplit]:
        return list(self._splits)

    def close(self) -> None:
        if self._batches:
            self._batches.close()
