"""An epoch that is written in rounds, with a savepoint after each. See docs/resuming.md."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from seatunnel_core.api import SeaTunnelError, TransientError
from seatunnel_core.kit.staging import CannotResumeError
from seatunnel_core.plan.step import SinkStep
from seatunnel_core.runtime.context import EpochContext, SubtaskResult
from seatunnel_core.runtime.coordinator.run import Run
from seatunnel_core.runtime.coordinator.savepoints import terms_of
from seatunnel_core.runtime.log import best_effort
from seatunnel_core.runtime.pause import Pause
from seatunnel_core.state.ledger import LeaseLostError
from seatunnel_core.state.records import Savepoint

_SHARE_FOR_READING = 0.75
"""The rest of an interval is for the readers to get to where they can stop, and the writers to prepare."""
_RESULTS_TO_DOUBLE_THE_INTERVAL = 200
_ATTEMPTS_OF_A_RUN = 100_000


class Rounds:
    """Runs an epoch's subtasks until they pause, stores what they have prepared, and runs them again."""

    def __init__(self, run: Run, context: EpochContext) -> None:
        self._run = run
        self._context = context
        self._savepoint = run.resumed
        self._is_resumed = run.resumed is not None
        self.is_saved = self._is_resumed
        """Whether the store may have a savepoint, so that what is staged is not this run's to abort."""
        if saved := run.resumed:
            context.earlier = [SubtaskResult.from_json(result) for result in saved.results]
            context.round = saved.rounds
            # A run that has lost the lease may still be writing, under the numbers before these.
            context.first_attempt = saved.resumptions * _ATTEMPTS_OF_A_RUN

    def write(self, run_subtasks: Callable[[], None]) -> None:
        """Write every round. The last one's results are left in `results`, and the others in `earlier`."""
        context, subtasks = self._context, self._run.readers.subtasks
        ends = time.monotonic() + context.bounds.seconds
        while True:
            seconds = _SHARE_FOR_READING * self._interval()
            context.pause = pause = Pause(seconds, (subtask.number for subtask in subtasks))
            run_subtasks()
            context.results.sort(key=lambda result: result.subtask)
            fruitful = [r for r in context.results if r.infos or r.read or r.rejected]
            # After a broken rule, the sinks lack rows that the readers have passed.
            if fruitful and (pause.has_begun or self.is_saved) and context.breach is None:
                self._save([*context.earlier, *fruitful])
            if not pause.has_begun:
                return
            for subtask in subtasks:
                subtask.rows_read = subtask.rows_written = 0
            context.earlier += fruitful
            context.results = []
            context.round += bool(fruitful)
            context.first_attempt = 1 + max(subtask.attempt for subtask in subtasks)
            context.bounds = replace(context.bounds, seconds=max(0, ends - time.monotonic()))

    def _interval(self) -> float:
        """It grows, since each result has stages of its own, and the commit must hold them all at once."""
        doublings = len(self._context.earlier) // _RESULTS_TO_DOUBLE_THE_INTERVAL
        return self._run.plan.env.interval / 1000 * 2.0**doublings

    def _save(self, results: Sequence[SubtaskResult]) -> None:
        run, context, last = self._run, self._context, self._savepoint
        self._store(
            Savepoint(
                terms=last.terms if last else terms_of(run),
                token=run.token,
                run_id=context.job.run_id,
                began=context.job.began,
                saved=time.time(),
                rounds=context.round + 1,
                resumptions=last.resumptions if last else 0,
                rows=sum(result.read.total() for result in results),
                sources=run.readers.paused_positions(context.results),
                results=[replace(result, splits=(), previews={}).to_json() for result in results],
                has_failed_at_gate=bool(last and last.has_failed_at_gate),
            )
        )

    def _store(self, savepoint: Savepoint) -> None:
        self._savepoint = savepoint
        self.is_saved = True  # first, since the store's reply can be lost
        self._run.session.ledger.keep_savepoint(self._run.session.lease, savepoint)

    def give_up(self) -> None:
        """Drop the savepoint, if there is one. What is staged is then this run's alone."""
        if self.is_saved:
            self._run.session.drop_savepoint()
            self.is_saved = False

    @contextmanager
    def at_gate(self, sinks: Sequence[SinkStep]) -> Iterator[None]:
        """Have these sinks combine within the block, and keep the savepoint only while it is of use."""
        if self.is_saved and not all(map(self._can_combine_again, sinks)):
            self.give_up()
        try:
            yield
        except LeaseLostError:
            raise
        except TransientError:
            with best_effort("note the failure in the savepoint"):
                self._allow_one_more_try()
            raise
        except SeaTunnelError as error:
            self.give_up()
            # The staging may have been lost since, or rows of two moments may break a constraint.
            if self._is_resumed and error.rule is None:
                raise CannotResumeError(f"what it had staged cannot be published: {error}") from None
            raise

    def _can_combine_again(self, sink: SinkStep) -> bool:
        with sink.blamed():
            return sink.plugin.can_combine_again(self._context.transactions[sink.id])

    def _allow_one_more_try(self) -> None:
        """A fault that comes back may be one of the staging itself."""
        if self.is_saved and self._savepoint and not self._savepoint.has_failed_at_gate:
            self._store(self._savepoint.model_copy(update={"has_failed_at_gate": True}))
        else:
            self.give_up()
