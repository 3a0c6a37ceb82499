"""The subtask loop: one reader, and the chain that its rows go through."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Callable

from seatunnel_core.api import Batch, Boundedness, SourceReader, TransientError
from seatunnel_core.plan.env import EnvOptions
from seatunnel_core.runtime.chain import Chain
from seatunnel_core.runtime.handoff import Handoff
from seatunnel_core.runtime.splits import SplitCoordinator
from seatunnel_core.runtime.work import CancelledError, SubtaskResult, Work, best_effort, log

_IDLE_PAUSE = 0.01


class Subtask:
    """Also its reader's context. The reader stays open from one epoch to the next."""

    def __init__(self, number: int, index: int, splits: SplitCoordinator, env: EnvOptions) -> None:
        self.number = number
        """Unique in the job, where `index` counts the readers of one source."""
        self.index = index
        self.splits = splits
        self.rows_read = 0
        self.rows_written = 0
        self._source = splits.step
        self._env = env
        self._reader: SourceReader | None = None
        self._told_no_more = False
        self._finished = False

    def get_boundedness(self) -> Boundedness:
        return self._source.plugin.get_boundedness()

    def send_split_request(self) -> None:
        self.splits.request(self.index)

    def signal_no_more_element(self) -> None:
        self._finished = True

    def run(self, work: Work) -> SubtaskResult:
        for attempt in itertools.count():
            try:
                return self._attempt(work, attempt)
            except TransientError as error:
                if attempt >= self._env.retry_times:
                    raise
                log.warning("%s (trying again, %d of %d)", error, attempt + 1, self._env.retry_times)
            self.abort(next(iter(work.transactions.values())).epoch)
            if work.cancelled.wait(self._env.retry_interval):
                break
            self.splits.hand_back(self.index)
        raise CancelledError

    def _attempt(self, work: Work, attempt: int) -> SubtaskResult:
        read: Counter[str] = Counter()
        self.rows_read = self.rows_written = 0
        reader = self.open_reader()
        chain = Chain(work, self.number, attempt)
        try:
            with Handoff(lambda handoff: self.read(handoff, work.should_end), work.cancelled) as elements:
                for element in elements:
                    chain.push(self._source, element)
                    if isinstance(element, Batch):
                        read[str(element.table.id)] += len(element)
                        self.rows_read, self.rows_written = read.total(), chain.rows_written
            with self._source.blamed():
                unfinished = reader.snapshot_state()
            return SubtaskResult(self.number, unfinished, read, chain.written(), *chain.prepare())
        except BaseException:
            chain.abort()
            raise
        finally:
            chain.close()

    def open_reader(self) -> SourceReader:
        with self._source.blamed():
            self._reader = self._reader or self._source.plugin.create_reader(self)
        return self._reader

    def read(self, handoff: Handoff, should_end: Callable[[], bool]) -> None:
        reader, idle_polls = self.open_reader(), 0
        with self._source.blamed():
            while not self._finished and not should_end():
                handoff.raise_if_stopped()
                splits, no_more = self.splits.deliver(self.index)
                if splits:
                    reader.add_splits(splits)
                if no_more and not self._told_no_more:
                    self._told_no_more = True
                    reader.handle_no_more_splits()
                collected = handoff.collected
                reader.poll_next(handoff)
                idle_polls = 0 if splits or handoff.collected > collected else idle_polls + 1
                if idle_polls > 2:
                    time.sleep(_IDLE_PAUSE)

    def notify_complete(self, epoch: int) -> None:
        if self._reader:
            with self._source.blamed():
                self._reader.notify_checkpoint_complete(epoch)

    def abort(self, epoch: int) -> None:
        """Drop the reader, which has moved past rows that will not be committed."""
        if self._reader:
            with best_effort("tell a reader of the failure"), self._source.blamed():
                self._reader.notify_checkpoint_aborted(epoch)
        self.close()

    def close(self) -> None:
        reader, self._reader = self._reader, None
        self._told_no_more = self._finished = False
        if reader:
            with best_effort("close a reader"), self._source.blamed():
                reader.close()
