"""The subtask that runs a blocking operator, once every step before it has finished."""

from __future__ import annotations

from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from seatunnel_core.kit.timing import Stopwatch
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.privacy import without_values
from seatunnel_core.plan.step import Step
from seatunnel_core.runtime.context import EpochContext, SubtaskResult
from seatunnel_core.runtime.subtask.chain import Chain
from seatunnel_core.runtime.subtask.reader_queue import ReaderQueue
from seatunnel_core.runtime.subtask.spills import read_spills, spill_folder


class BlockingTask:
    """Runs one blocking operator and the steps after it. There is only one, so sorted rows stay in order."""

    def __init__(self, number: int, step: Step[Any], plan: Plan) -> None:
        self._number = number
        self._step = step
        self._plan = plan

    def run(self, epoch: EpochContext) -> SubtaskResult:
        """Push the operator's rows to the sinks, and prepare them."""
        stopwatch = Stopwatch()
        chain = Chain(self._plan, epoch, self._step, self._number, attempt=0)
        with closing(chain), stopwatch.running(), epoch.no_other_fault_after_breach():
            try:
                with ReaderQueue(partial(self._produce, epoch), epoch.cancelled) as batches:
                    for batch in batches:
                        chain.push(batch)
                return replace(chain.prepare(()), times=dict(stopwatch.times))
            except BaseException:
                chain.abort()
                raise

    def _produce(self, epoch: EpochContext, reader_queue: ReaderQueue) -> None:
        step = self._step
        assert step.blocking
        with step.blamed(), without_values(step) if step in self._plan.unmasked_steps else nullcontext():
            read = partial(read_spills, step, epoch)
            scratch = spill_folder(step, epoch) / "scratch"
            for batch in step.blocking.run(step.blocking_inputs(), read, scratch, epoch.cancelled):
                reader_queue.put(batch)
