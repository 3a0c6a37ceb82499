"""The reader. There is only one, which takes the snapshots and follows the log, in order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from seatunnel_connectors.mongodb import client
from seatunnel_connectors.mongodb.cdc.capture import Capture, Element, collections_of
from seatunnel_connectors.mongodb.cdc.log import Log, find_end
from seatunnel_connectors.mongodb.cdc.options import MongoCdcOptions, Selection
from seatunnel_connectors.mongodb.cdc.position import Position, token_after
from seatunnel_connectors.mongodb.client import Document
from seatunnel_core import api
from seatunnel_core.api import Json, SourceSplit
from seatunnel_core.kit.staging import ColumnsChangedError


class CdcReader(api.SourceReader):
    """Copies the collections that are due, and otherwise reads changes."""

    def __init__(
        self,
        options: MongoCdcOptions,
        context: api.ReaderContext,
        restore: Callable[[Json], Position],
        on_commit: Callable[[Position], None],
        *,
        may_start_again: bool,
    ) -> None:
        self._options = options
        self._selection = Selection(options)
        self._context = context
        self._restore = restore
        self._on_commit = on_commit
        self._may_start_again = may_start_again
        self._connection: client.Client | None = None
        self._capture: Capture | None = None
        self._copy: Iterator[Element] | None = None
        self._log: Log | None = None
        self._end = 0
        """Where the log ended when this reader began."""
        self._has_splits = False

    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        [split] = splits
        position = self._restore(split.position)
        self._connection = self._options.connect()
        with client.translated_errors():
            self._end = find_end(self._connection, next(iter(position.tables)))
            self._capture = Capture(self._connection, position, self._options.batch_size)

    def handle_no_more_splits(self) -> None:
        self._has_splits = True

    def poll_next(self, collector: api.Collector) -> None:
        if not (capture := self._capture):
            if self._has_splits:
                self._context.signal_no_more_element()
            return
        with client.translated_errors():
            if not self._copy and capture.due:
                self._copy = capture.copy(next(iter(capture.due)))
            if not self._copy:
                self._follow(capture, collector)
            elif (element := next(self._copy, None)) is None:
                self._copy = None
            else:
                collector.collect(element)

    def _follow(self, capture: Capture, collector: api.Collector) -> None:
        assert self._connection
        if not self._log:
            self._log = Log(
                self._connection, self._selection, capture.position.token or token_after(self._end)
            )
        stop = stop_time(self._options, self._end)
        events = self._log.read(min(self._options.poll_size, self._context.get_row_limit()), stop)
        self._look_for_new_collections(events, capture)
        for element in capture.apply(events):
            collector.collect(element)
        capture.position.token = self._log.token
        if stop < math.inf and self._log.has_reached(int(stop)) and not capture.due:
            self._context.signal_no_more_element()

    def _look_for_new_collections(self, events: Sequence[Document], capture: Capture) -> None:
        """A stream starts its epoch again to take one in. Any other job leaves it to its next run."""
        assert self._connection
        if not (self._selection.patterns and self._may_start_again):
            return
        unknown = {
            name for event in events for name in collections_of(event)
        } - capture.position.tables.keys()
        if any(map(self._selection.matches, unknown)):
            for name in unknown.intersection(self._selection.find(self._connection)):
                raise ColumnsChangedError(f"the collection {name} is new, and is captured from now on")

    def can_snapshot(self) -> bool:
        is_midway = (
            self._copy or (self._capture and self._capture.due) or (self._log and self._log.in_transaction)
        )
        return self._has_splits and not is_midway

    def has_backlog(self) -> bool:
        return bool(self._capture) and not (self._log and self._log.has_reached(self._end))

    def snapshot_state(self) -> Sequence[SourceSplit]:
        return [self._capture.position.to_split()] if self._capture else []

    def notify_checkpoint_complete(self, epoch: int) -> None:
        if self._capture:
            self._on_commit(self._capture.position)

    def close(self) -> None:
        self._copy = None
        if self._log:
            self._log.close()
        if self._connection:
            self._connection.close()


def stop_time(options: MongoCdcOptions, end: int) -> float:
    """The time of the last change to read, for a run that began when the log ended at `end`."""
    if options.stop == "timestamp":
        return time_at(options.stop_time or 0)
    return end if options.stop == "latest" else math.inf


def time_at(milliseconds: int) -> int:
    """The time just before the first write of a second."""
    return milliseconds // 1000 << 32
