"""The subtask loop: one reader, and the chain that its rows go through."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import replace

from seatunnel_core.api import Batch, Boundedness, SourceReader, SourceSplit, TransientError
from seatunnel_core.api.source import Element
from seatunnel_core.kit import RawBatch
from seatunnel_core.kit.timing import Phase, Stopwatch
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runtime.context import CancelledError, EpochContext, SubtaskResult
from seatunnel_core.runtime.limits import EpochBounds, Throttle
from seatunnel_core.runtime.log import best_effort
from seatunnel_core.runtime.pause import Pause
from seatunnel_core.runtime.retries import Retries
from seatunnel_core.runtime.splits import SplitSupply
from seatunnel_core.runtime.subtask.allocator import reuse_freed_blocks
from seatunnel_core.runtime.subtask.chain import Chain
from seatunnel_core.runtime.subtask.reader_queue import ReaderQueue

_IDLE_PAUSE = 0.01
_POLLS_TO_BE_IDLE = 4  # it takes a few empty ones to finish a split and be given the next


class Subtask:
    """Runs one reader and its chain for each epoch, with retries. The reader stays open between epochs.

    It is also that reader's ReaderContext and Collector.
    """

    def __init__(self, number: int, index: int, splits: SplitSupply, plan: Plan) -> None:
        self.number = number
        """Unique in the job, where `index` counts the readers of one source."""
        self.index = index
        self.splits = splits
        self.rows_read = 0
        self.rows_written = 0
        self.attempt = 0
        self.finished = False
        self.last_poll = math.inf
        self.overran = False
        """Whether the reader had to pass this epoch's bounds, to finish what must commit whole."""
        self._source = splits.step
        self.plan = plan
        self._retries = Retries(plan.env)
        self._throttle = Throttle(plan.env)
        self._reader: SourceReader | None = None
        self._told_no_more = False
        self._rows_left = math.inf
        self._idle_polls = 0
        self._read_elsewhere: Sequence[SourceSplit] = ()

    def get_boundedness(self) -> Boundedness:
        """Whether the source ends by itself."""
        return self._source.plugin.get_boundedness()

    def get_row_limit(self) -> int:
        """The most rows that the next poll should emit."""
        # With none left, the reader is only going on to where it can stop.
        return math.ceil(min(self._throttle.row_limit, self._rows_left if self._rows_left > 0 else math.inf))

    def send_split_request(self) -> None:
        """Ask for another split."""
        self.splits.request(self.index)

    def signal_no_more_element(self) -> None:
        """Note that the reader has finished."""
        self.finished = True

    def collect(self, element: Element) -> None:
        """Queue what the reader has emitted for the chain."""
        self._idle_polls = 0
        if isinstance(element, Batch | RawBatch):
            self._rows_left -= len(element)
            self._throttle.spend(element)
        self._queue.put(element)

    def run(self, epoch: EpochContext) -> SubtaskResult:
        """Read and stage one epoch's rows. After a transient fault, start the epoch's splits again."""
        reuse_freed_blocks()
        stopwatch = Stopwatch()
        for attempt in itertools.count(epoch.first_attempt):
            self.attempt = attempt
            try:
                with stopwatch.running(), epoch.no_other_fault_after_breach():
                    return replace(self._attempt(epoch, attempt), times=dict(stopwatch.times))
            except TransientError as error:
                if self.plan.streaming and self.plan.engine != "local":
                    raise  # its splits may be out of date, so the coordinator lists them and tries again
                pause = self._retries.after(error)
            self.abort(epoch.number)
            self.last_poll = math.inf
            if epoch.cancelled.wait(pause):
                break
            self.splits.hand_back(self.index)
            stopwatch.lap(Phase.retrying)
        raise CancelledError

    def _attempt(self, epoch: EpochContext, attempt: int) -> SubtaskResult:
        self.rows_read = self.rows_written = 0
        reader = self._open_reader()
        chain = Chain(self.plan, epoch, self._source, self.number, attempt)
        try:
            with ReaderQueue(
                lambda reader_queue: self.read(reader_queue, epoch.bounds, epoch.pause), epoch.cancelled
            ) as elements:
                for element in elements:
                    chain.push(element)
                    self.rows_read = chain.result.read.total()
                    self.rows_written = chain.result.written.total()
            with self._source.blamed():
                unfinished = reader.snapshot_state()
            result = chain.prepare(unfinished)
            result.finished = self.finished
        except BaseException:
            chain.abort()
            raise
        finally:
            chain.close()
        if epoch.pause:
            epoch.pause.leave(self.number)
        if self.rows_read:
            self._retries.reset()
        return result

    def _open_reader(self) -> SourceReader:
        with self._source.blamed():
            self._reader = self._reader or self._source.plugin.create_reader(self)
        return self._reader

    def read(self, reader_queue: ReaderQueue, bounds: EpochBounds, pause: Pause | None = None) -> None:
        """Poll the reader into the queue until it ends, or the bounds or the round do and it can stop."""
        reader = self._open_reader()
        deadline = time.monotonic() + bounds.seconds
        self._queue = reader_queue
        self._rows_left = bounds.rows
        self._idle_polls = 0
        self.overran = False
        with self._source.blamed():
            while not self.finished:
                reader_queue.raise_if_stopped()
                self.last_poll = time.monotonic()
                idle = self._idle_polls >= _POLLS_TO_BE_IDLE
                due = self.last_poll >= deadline or self._rows_left <= 0 or bounds.stopping()
                may_end = due or (idle and bounds.until_caught_up and not reader.has_backlog())
                if may_end and reader.can_snapshot():
                    return
                self.overran |= due
                if idle or not self._throttle.is_open:
                    time.sleep(_IDLE_PAUSE)
                if self._throttle.is_open:
                    self._poll(reader)
                # After the poll, so that even the shortest round gets further.
                may_pause = pause and pause.is_due() and not self.finished and reader.can_pause()
                if pause and may_pause and pause.join(self.number, reader_queue.raise_if_stopped):
                    return

    def _poll(self, reader: SourceReader) -> None:
        splits, no_more = self.splits.deliver(self.index)
        self._idle_polls = 0 if splits else self._idle_polls + 1
        if splits:
            reader.add_splits(splits)
        if no_more and not self._told_no_more:
            self._told_no_more = True
            reader.handle_no_more_splits()
        reader.poll_next(self)

    def take_result(self, result: SubtaskResult) -> None:
        """Adopt the result of this subtask's run in another process."""
        self.rows_read = result.read.total()
        self.rows_written = result.written.total()
        self.finished = result.finished
        self._read_elsewhere = result.splits

    def notify_complete(self, epoch: int) -> None:
        """Tell the reader that an epoch is committed."""
        with self._source.blamed():
            if self._read_elsewhere:  # that reader is gone, so one at the same place acknowledges for it
                reader = self._open_reader()
                reader.add_splits(self._read_elsewhere)
                reader.snapshot_state()
            if self._reader:
                self._reader.notify_checkpoint_complete(epoch)

    def abort(self, epoch: int) -> None:
        """Drop the reader, which has moved past rows that will not be committed."""
        if self._reader:
            with best_effort("tell a reader of the failure"), self._source.blamed():
                self._reader.notify_checkpoint_aborted(epoch)
        self.close()

    def close(self) -> None:
        """Close the reader. The next epoch opens another."""
        reader, self._reader = self._reader, None
        self._told_no_more = self.finished = False
        if reader:
            with best_effort("close a reader"), self._source.blamed():
                reader.close()
