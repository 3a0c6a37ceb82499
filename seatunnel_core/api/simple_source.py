"""A source in two methods: list the splits, and yield the batches of one."""

from __future__ import annotations

import inspect
import logging
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Container, Generator, Iterable, Mapping, Sequence, Sized
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, TypeAlias

from seatunnel_core.api.bad_rows import BadRow
from seatunnel_core.api.errors import SeaTunnelError
from seatunnel_core.api.plugin import JobMode, Json, OptionsT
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
from seatunnel_core.api.table import Batch, RawBatch
from seatunnel_core.api.words import describe_progress

SplitRows: TypeAlias = Generator[tuple[Batch | Iterable[Batch | RawBatch | BadRow], Json], None, None]
"""What `SimpleSource.read_split` yields: rows, and the position after them."""
_Rows: TypeAlias = Batch | RawBatch | BadRow


class SimpleSource(Source[OptionsT]):
    """A source that only lists its splits and reads one. Splits go to whichever reader is free.

    An incremental source reads each split id once, and remembers it for as long as it is listed. One that
    `keeps_watermarks` reads on in each split instead.
    """

    lag_unit = "splits"
    listing_seconds = 0.2
    """The least time between two listings of a stream, and between its looks past a watermark."""
    keeps_watermarks: ClassVar[bool | None] = None
    """Provisional. Whether each run reads every split again, from the last position that it yielded.

    None is as False, with a warning when an incremental run finds every split read.
    """

    @abstractmethod
    def list_splits(self) -> Iterable[SourceSplit]:
        """All the splits that exist now, read or not. Must not depend on `prepare`."""

    @abstractmethod
    def read_split(self, split: SourceSplit) -> SplitRows:
        """From `split.position` on, yield a batch, or batches and bad rows, with the position after.

        From a given position the same rows must come in the same order. A split that cannot promise that
        yields None for its positions, and is then never cut by the end of an epoch.
        One that never ends yields an empty list, with its position, whenever it has caught up.
        """

    def list_by_id(self, known: Container[str]) -> Mapping[str, SourceSplit | None]:
        """Provisional. `list_splits` by id. One of very many may give None for those that are `known`."""
        return {split.split_id: split for split in self.list_splits()}

    def is_ready(self, split: SourceSplit) -> bool:
        """Whether a split that is listed, and not yet read, may be read now."""
        return True

    def is_filtered_out(self, split_id: str) -> bool:
        """Provisional. Whether this run's filter hides a split that was read. It then stays known as read."""
        return False

    def is_obsolete(self, split: SourceSplit) -> bool:
        """Whether the rest of a begun split is given up. The coordinator asks: a worker may see less."""
        return False

    def divide(self, split: SourceSplit) -> Sequence[SourceSplit]:
        """Cut a split that is about to be read into pieces for several readers, or return none.

        Each needs an id of its own and a position. They are stored as begun, and only the whole as seen, so a
        later run may divide in another way.
        """
        return ()

    def get_memo(self) -> Json:
        """Provisional. What to store with the position. The next run's `recall` has it as `state["memo"]`."""

    def is_incremental(self) -> bool:
        return bool(self.keeps_watermarks and not self.job.window) or super().is_incremental()

    def get_lag(self, state: Json, splits: Sequence[SourceSplit]) -> int | None:
        if self.keeps_watermarks:
            return None
        begun = {split.split_id for split in [*splits, *_begun(state)]}
        known = begun | set(state["seen"] if state else ())
        return len(begun) + len(_ready(self, self.list_by_id(known), known))

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        if self.keeps_watermarks:
            return super().describe_position(None, [*splits, *_begun(state)])
        begun = {split.split_id for split in [*splits, *_begun(state)]}
        return describe_progress(len(set(state["seen"]) - begun), len(begun), self.lag_unit)

    def can_resume(self) -> bool:
        return True

    def create_enumerator(self, context: EnumeratorContext) -> SourceSplitEnumerator:
        return _QueueEnumerator(self, context, [])

    def restore_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        enumerator = _QueueEnumerator(self, context, state["seen"])
        enumerator.add_splits_back(_begun(state))
        return enumerator

    def resume_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        enumerator = _QueueEnumerator(self, context, state["seen"], state["taken"])
        enumerator.add_splits_back(_begun(state))
        return enumerator

    def create_reader(self, context: ReaderContext) -> SourceReader:
        return _SplitBySplitReader(self, context)


def _begun(state: Json) -> list[SourceSplit]:
    return [SourceSplit(**split) for split in state["begun"]] if state else []


def _ready(
    source: SimpleSource[Any], listed: Mapping[str, SourceSplit | None], known: Container[str]
) -> list[SourceSplit]:
    """The listed splits that are new, and may be read now."""
    return [split for name, split in listed.items() if split and name not in known and source.is_ready(split)]


class _QueueEnumerator(SourceSplitEnumerator):
    """Lists a SimpleSource's splits, and hands each to the next reader that asks."""

    def __init__(
        self,
        source: SimpleSource[Any],
        context: EnumeratorContext,
        seen: list[str],
        taken: Iterable[str] = (),
    ) -> None:
        self._source = source
        self._context = context
        self._seen = dict.fromkeys(seen)
        """A set that keeps the stored order, so that sorting it again costs little."""
        self._taken = set(taken)
        """The listed splits that a load which can be resumed has begun."""
        # A partly read split outlives listings, which would bring it back without its position.
        self._begun: deque[SourceSplit] = deque()
        self._unread: deque[SourceSplit] = deque()
        self._unlisted: list[SourceSplit] = []
        self._waiting: deque[int] = deque()
        self._next_listing = 0.0

    def run(self) -> None:
        if (started := time.monotonic()) < self._next_listing:
            return
        listed = self._source.list_by_id(() if self._source.keeps_watermarks else self._seen)
        if changed := self._taken - listed.keys():  # under a new id, its rows would be read twice
            raise SeaTunnelError(f"{min(changed)!r} has changed or gone since it was read.")
        if not self._source.left_out:
            for name in [name for name in self._seen if name not in listed]:
                if not self._source.is_filtered_out(name):
                    del self._seen[name]
        if self._source.keeps_watermarks:
            self._match_watermarks({name: split for name, split in listed.items() if split})
        known = self._seen | dict.fromkeys(split.split_id for split in self._begun)
        self._unread = deque(_ready(self._source, listed, known))
        if listed and not (self._unread or self._begun):
            self._explain_idle_run()
        # Listing takes a tenth of the time at most, however many splits there are.
        self._next_listing = started + max(self._source.listing_seconds, 10 * (time.monotonic() - started))
        self._hand_out()

    def _explain_idle_run(self) -> None:
        """Warn an author who has not said what a split is, and may think that its position is a watermark."""
        source = self._source
        is_undecided = source.keeps_watermarks is None and source.lag_unit == SimpleSource.lag_unit
        if is_undecided and source.job.mode is JobMode.BATCH and self._seen:
            logging.getLogger("seatunnel").warning(
                "earlier runs have read every split of %s, so there are no rows. If a split grows, set "
                "keeps_watermarks = True in that class, and otherwise False",
                type(source).__name__,
            )

    def _match_watermarks(self, listed: Mapping[str, SourceSplit]) -> None:
        """Give each stored split its present spec. One that is not listed keeps its watermark, for later."""
        stored = [*self._begun, *self._unlisted]
        self._unlisted = [split for split in stored if split.split_id not in listed]
        self._begun = deque(
            replace(split, spec=listed[split.split_id].spec) for split in stored if split.split_id in listed
        )

    def register_reader(self, reader: int) -> None:
        self._waiting = deque(other for other in self._waiting if other != reader)

    def handle_split_request(self, reader: int) -> None:
        self._waiting.append(reader)
        self._hand_out()

    def add_splits_back(self, splits: Sequence[SourceSplit]) -> None:
        for split in reversed(splits):
            self._seen.pop(split.split_id, None)
            is_untouched = split.position is None and not split.skip
            queue = self._unread if is_untouched else self._begun
            queue.appendleft(split)

    def snapshot_state(self) -> Json:
        state = {"seen": sorted(self._seen), "begun": list(map(asdict, [*self._begun, *self._unlisted]))}
        if (memo := self._source.get_memo()) is not None:
            state["memo"] = memo
        return state | {"taken": sorted(self._taken)} if self._source.job.resume else state

    def _hand_out(self) -> None:
        while self._waiting and (queue := self._begun or self._unread):
            split = queue.popleft()
            if queue is self._begun and self._source.is_obsolete(split):
                continue
            self._seen[split.split_id] = None
            if queue is self._unread and self._source.job.resume:
                self._taken.add(split.split_id)
            if queue is self._unread and (pieces := self._source.divide(split)):
                self._begun.extend(pieces)
            else:
                self._context.assign_split(self._waiting.popleft(), split)
        while self._waiting and self._source.get_boundedness() is Boundedness.BOUNDED:
            self._context.signal_no_more_splits(self._waiting.popleft())


@dataclass(frozen=True)
class _Reached:
    """Follows the rows that lead up to a position."""

    position: Json


class _SplitBySplitReader(SourceReader):
    """Reads one split after another. It emits no more than it is asked for, and counts the rows emitted."""

    def __init__(self, source: SimpleSource[Any], context: ReaderContext) -> None:
        self._source = source
        self._context = context
        self._splits: deque[SourceSplit] = deque()
        self._resting: deque[tuple[float, SourceSplit]] = deque()
        """The splits that have reached their watermarks, each with the time of its next turn."""
        self._feed: Generator[_Rows | _Reached, None, None] | None = None
        self._in_hand: _Rows | None = None
        self._to_skip = 0
        self._has_unplaced_rows = False
        self._resumable = True
        self._caught_up = False
        self._requested = False
        self._no_more_splits = False

    def poll_next(self, collector: Collector) -> None:
        is_watching = self._resting and self._source.get_boundedness() is Boundedness.UNBOUNDED
        if is_watching and not self._splits and self._requested and self._resting[0][0] <= time.monotonic():
            self._splits.append(self._resting.popleft()[1])
        if self._splits and self._in_hand is None:
            self._advance()
        if self._in_hand is not None:
            count = min(_size(self._in_hand), self._context.get_row_limit())
            collector.collect(self._take(self._in_hand, count))
            self._splits[0] = replace(self._splits[0], skip=self._splits[0].skip + count)
        elif not self._splits and self._no_more_splits:
            self._context.signal_no_more_element()
        elif not self._splits and not self._requested:
            self._requested = True
            self._context.send_split_request()

    def _advance(self) -> None:
        if self._feed is None:
            self._feed = self._read(self._splits[0])
            self._to_skip = self._splits[0].skip
            self._has_unplaced_rows = False
        item = next(self._feed, None)
        if item is None:
            self._feed = None
            self._resumable = True
            self._caught_up = False
            self._finish(self._splits.popleft())
        elif isinstance(item, _Reached):
            self._has_unplaced_rows &= item.position is None
            # A split may have positions only at some places, and keeps the last of them in between.
            if item.position is not None or self._splits[0].position is None:
                self._splits[0] = replace(self._splits[0], position=item.position, skip=self._to_skip)
        else:
            self._has_unplaced_rows = True
            skipped = min(_size(item), self._to_skip)
            self._to_skip -= skipped
            self._take(item, skipped)

    def _finish(self, split: SourceSplit) -> None:
        if not self._source.keeps_watermarks:
            return
        if self._has_unplaced_rows:
            raise SeaTunnelError(
                f"the split {split.split_id!r} ends with rows that have no position, so the next run "
                "would repeat them. Yield its watermark with its last rows."
            )
        self._resting.append((time.monotonic() + self._source.listing_seconds, split))

    def _read(self, split: SourceSplit) -> Generator[_Rows | _Reached, None, None]:
        with closing(self._source.read_split(split)) as steps:
            for rows, position in steps:
                self._resumable = position is not None
                self._caught_up = isinstance(rows, Sized) and not isinstance(rows, Batch) and not rows
                yield from [rows] if isinstance(rows, Batch) else rows
                yield _Reached(position)

    def _take(self, element: _Rows, count: int) -> _Rows:
        """The first `count` rows. The rest stay in hand."""
        left = _size(element) - count
        if isinstance(element, BadRow):
            self._in_hand = element if left else None
            return element
        self._in_hand = element.slice(count, left) if left else None
        return element.slice(0, count)

    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        self._requested = False
        self._splits.extend(splits)

    def handle_no_more_splits(self) -> None:
        self._no_more_splits = True

    def can_snapshot(self) -> bool:
        return self._resumable

    def has_backlog(self) -> bool:
        return bool(self._splits) and not self._caught_up

    def snapshot_state(self) -> Sequence[SourceSplit]:
        # A split whose last row is out must not be stored as partly read: look past its position for its end.
        for _ in range(2):
            if self._feed and self._in_hand is None:
                self._advance()
        return [*self._splits, *(split for _, split in self._resting)]

    def close(self) -> None:
        # A cancelled run gives up on a thread that is stuck in a read, and that read cannot be closed.
        if self._feed and inspect.getgeneratorstate(self._feed) != inspect.GEN_RUNNING:
            self._feed.close()


def _size(element: _Rows) -> int:
    return 1 if isinstance(element, BadRow) else len(element)
