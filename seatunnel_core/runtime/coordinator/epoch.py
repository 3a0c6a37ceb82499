"""Steps 2 to 5 of the commit protocol: write, gate, decide and commit. See docs/guarantees.md."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Self, TypeAlias

from seatunnel_core.api import DataError, TransientError
from seatunnel_core.kit.timing import Stopwatch
from seatunnel_core.plan.plan import is_incremental
from seatunnel_core.plan.rules.resuming import keeps_savepoints
from seatunnel_core.plan.step import SinkStep
from seatunnel_core.runtime.context import EpochContext, SubtaskResult
from seatunnel_core.runtime.coordinator import publish
from seatunnel_core.runtime.coordinator.continuity import Targets, check_continuity
from seatunnel_core.runtime.coordinator.lease import seconds_unattended
from seatunnel_core.runtime.coordinator.positions import select_positions, starting_checkpoint
from seatunnel_core.runtime.coordinator.report import (
    has_work,
    infos_of,
    judge_bad_rows,
    judge_rules,
    report_of,
    sink_states_of,
)
from seatunnel_core.runtime.coordinator.rounds import Rounds
from seatunnel_core.runtime.coordinator.run import Run
from seatunnel_core.runtime.coordinator.table_loads import kept_columns
from seatunnel_core.runtime.distributed import worker_spec
from seatunnel_core.runtime.limits import EpochBounds
from seatunnel_core.runtime.log import best_effort
from seatunnel_core.runtime.progress import Progress
from seatunnel_core.runtime.subtask.blocking import BlockingTask
from seatunnel_core.runtime.subtask.loop import Subtask
from seatunnel_core.runtime.threads import run_on_threads
from seatunnel_core.state.records import Checkpoint, Decision, Handover, Position, Report, SinkCommit

_SECONDS_BETWEEN_LOOKS = 0.2

Engine: TypeAlias = Callable[[Sequence[Subtask], EpochContext, Callable[[], None]], None]
"""Decides where subtasks run, and nothing else.

It runs them all into the context's `results`, and calls the third argument at once and then several times a
second. If one fails, or that call does, it cancels the others and raises the error.
"""


class Epoch:
    """One batch load, or one micro-batch of a stream: all that commits together, or not at all."""

    def __init__(self, run: Run, context: EpochContext) -> None:
        self._run = run
        self._plan = run.plan
        self._session = run.session
        self._readers = run.readers
        self._context = context
        self._rounds = Rounds(run, context)
        self._commits: dict[str, SinkCommit] = {}
        self._is_open = True
        """Whether this process must discard what is staged, should it stop here."""

    @classmethod
    def open(cls, run: Run, bounds: EpochBounds) -> Self:
        """Start the run's next epoch."""
        plan = run.plan
        # A watched folder has no columns until its first file comes.
        if plan.streaming and not all(t.columns for source in plan.sources for t in source.output_tables):
            plan.resolve_tables(connect=True)
            if not any(t.columns for source in plan.sources for t in source.output_tables):
                bounds = replace(bounds, seconds=min(bounds.seconds, _SECONDS_BETWEEN_LOOKS))
        elif plan.streaming:
            run.follow_tables()
        if bounds.rows < math.inf:
            bounds = replace(bounds, rows=max(1, bounds.rows // len(run.readers.subtasks)))
        transactions = {step.id: run.transaction(step) for step in [*plan.committing, *plan.blocking_steps]}
        job = run.session.job_transaction(run.next_epoch)
        job = replace(job, run_id=run.session.identity.whole_run, began=time.time())
        if run.resumed:  # all the rows of a load get one id and one time
            job = replace(job, run_id=run.resumed.run_id, began=run.resumed.began)
        transactions = {step: replace(one, began=job.began) for step, one in transactions.items()}
        return cls(run, EpochContext(run.next_epoch, bounds, job, transactions, run.checkpoint.sinks))

    # Step 2

    def write(self, engine: Engine, on_progress: Callable[[Progress], None], stopwatch: Stopwatch) -> None:
        """Run the subtasks on the engine, and then each blocking operator here."""
        context, subtasks = self._context, self._readers.subtasks
        started = time.monotonic()
        resumed = len(context.earlier)

        def watch() -> None:
            self._session.held.raise_if_lost()
            self._readers.discover(only_unbounded=True)
            finished = {result.subtask for result in context.results}
            polls = [subtask.last_poll for subtask in subtasks if subtask.number not in finished]
            self._check_timeout(since=max(started + context.bounds.seconds, min(polls, default=math.inf)))
            on_progress(self._progress(started))

        if self._run.resumed or keeps_savepoints(self._plan):
            self._rounds.write(partial(engine, subtasks, context, watch))
        elif not context.results:  # or else they have run in other processes
            engine(subtasks, context, watch)
        else:
            started = context.started
        times = [result.times for result in (*context.earlier[resumed:], *context.results)]
        stopwatch.share_out(time.monotonic() - started, times)
        context.results.sort(key=lambda result: result.subtask)
        for step in self._plan.blocking_steps:
            run_on_threads([BlockingTask(len(context.results), step, self._plan)], context, watch)
            times = [context.results[-1].times]
            stopwatch.share_out(sum(times[0].values()), times)
        on_progress(self._progress(started))
        context.results, context.earlier = [*context.earlier, *context.results], []

    def hand_over(self) -> Handover:
        """In the place of `write`: leave the epoch in the store, for other processes of this run."""
        handover = Handover(
            job_digest=worker_spec.job_digest(self._plan),
            orders=worker_spec.build_worker_spec(self._plan, self._context),
            assignments=worker_spec.assign(self._readers.subtasks),
            enumerators=self._readers.enumerator_states(),
            began=time.time(),
            recovered=self._run.recovered,
        )
        self._session.ledger.hand_over(self._session.lease, handover, seconds_unattended(self._plan.env))
        self._is_open = False
        return handover

    @classmethod
    def take_over(cls, run: Run, handover: Handover) -> Self:
        """In the place of step 1 and `open`: go on with an epoch whose subtasks have run elsewhere."""
        plan, stored = run.plan, run.session.ledger.read().checkpoint
        run.checkpoint = select_positions(plan, starting_checkpoint(plan, stored))
        run.recovered = handover.recovered
        run.next_epoch = handover.orders.epoch
        try:
            worker_spec.check_same_job(plan, handover)
            context = worker_spec.apply_worker_spec(plan, handover.orders)
        except BaseException:
            run.session.discard_staged()
            raise
        run.checkpoint.sinks = dict(context.sink_states)  # without what step 1 has warned of
        context.started -= max(0, time.time() - handover.began)
        context.results += (SubtaskResult.from_json(result) for _, result in sorted(handover.results.items()))
        epoch = cls(run, context)
        try:
            epoch._restore_readers(handover)
        except BaseException:
            epoch.close()
            raise
        return epoch

    def _restore_readers(self, handover: Handover) -> None:
        dealt = handover.enumerators.items()
        self._readers.open(
            {s: Position(version=0, datasets=[], enumerator=state, splits=[]) for s, state in dealt}
        )
        for subtask, result in zip(self._readers.subtasks, self._context.results, strict=False):
            subtask.take_result(result)

    # Steps 3 to 5

    def commit(self) -> Report:
        """Judge the epoch, decide it and publish it. An idle epoch of a stream is not stored."""
        run, session = self._run, self._session
        session.held.raise_if_lost()
        try:
            refusal = judge_rules(self._plan, self._context)
            judge_bad_rows(self._plan, self._context)
        except DataError:
            self._rounds.give_up()
            raise
        # Before the gate, so that a source lets go of locks that a sink may want.
        positions = self._readers.positions(run.checkpoint.sources, self._context.results)
        targets = self._gate(refusal)
        decision = self._decision(positions, targets)
        if self._plan.streaming and not self._commits and positions == run.checkpoint.sources:
            self._is_open = False
            if self._plan.is_spread:
                session.discard_staged()
            return decision.report.model_copy(update={"epoch": run.checkpoint.epoch})
        subtasks = self._readers.subtasks
        overran = self._context.round or any(subtask.overran for subtask in subtasks)
        if not overran:  # or another try would be no shorter
            self._check_timeout(since=max(subtask.last_poll for subtask in subtasks))

        session.ledger.decide(session.lease, decision)  # the commit point
        self._is_open = False
        unsure = [sink for sink, found in targets.items() if found.needs_a_last_look()]
        run.checkpoint = decision.checkpoint
        run.next_epoch += 1
        run.has_committed = True
        run.resumed = None
        self._plan.run.full_refresh, self._plan.run.cursor = False, None

        session.finish(partial(self._record_targets, unsure))
        session.discard_staged()
        self._readers.notify_complete(decision.report.epoch)
        return decision.report

    def _gate(self, refusal: DataError | None) -> dict[SinkStep, Targets]:
        """Have each sink with work combine it, or refuse. Returns the targets of the incremental sinks."""
        run, context = self._run, self._context
        working = [sink for sink in self._plan.committing if has_work(self._plan, context, sink)]
        # Once more, since a stream's targets can be restored or dropped while it runs.
        targets = {
            sink: check_continuity(
                self._session, run.checkpoint, sink, context.transactions[sink.id], at_gate=True
            )
            for sink in filter(is_incremental, working)
        }
        with self._rounds.at_gate(working):
            for sink in working:
                if refusal and refusal.step == sink.id:
                    raise refusal
                self._commits[sink.id] = publish.combine(
                    sink, context.transactions[sink.id], infos_of(context, sink)
                )
        return targets

    def _decision(self, positions: dict[str, Position], targets: Mapping[SinkStep, Targets]) -> Decision:
        report = report_of(self._plan, self._context, self._session.identity.id)
        states = sink_states_of(self._plan, self._context)
        for sink, found in targets.items():
            written = {output.table for output in report.outputs if output.sink == sink.id and output.rows}
            states[sink.id].tables = found.after_commit(states[sink.id].tables, written)
            states[sink.id].other_lives = found.other_lives()
        earlier = self._run.checkpoint
        columns = dict(earlier.columns)
        for sink in self._plan.sinks:
            if sink.id in self._commits and (kept := kept_columns(sink)):
                columns[sink.id] = columns.get(sink.id, {}) | kept
        return Decision(
            token=self._run.token,
            commits=self._commits,
            checkpoint=Checkpoint(
                epoch=self._context.number,
                sources=positions,
                sinks=states,
                parked=earlier.parked,
                columns=columns,
            ),
            report=report,
            acknowledgements=self._readers.acknowledgements(),
        )

    def _record_targets(self, sinks: Sequence[SinkStep], checkpoint: Checkpoint) -> None:
        """Note what the targets show after the commit, so that later runs can tell who emptied one."""
        for sink in sinks:
            with best_effort("look at the targets after the commit"):
                found = Targets(self._plan, sink, self._context.transactions[sink.id])
                checkpoint.sinks[sink.id].tables |= found.as_loaded()
        self._run.checkpoint = checkpoint

    def close(self) -> None:
        """Discard what the epoch has staged, unless it was decided, saved or handed over."""
        with best_effort("clean up after the failure"):
            if self._is_open and not self._was_decided():
                self._abort()
        self._is_open = False

    def _was_decided(self) -> bool:
        """Ask the store, since an interrupt or a lost reply can come just after the decision is stored."""
        state = self._session.ledger.read()
        reports = [*state.history.reports, state.decision.report] if state.decision else state.history.reports
        mine = (self._session.identity.id, self._context.number)
        return any((report.run_id, report.epoch) == mine for report in reports)

    def _abort(self) -> None:
        context = self._context
        for subtask in self._readers.subtasks:
            subtask.abort(context.number)
        for sink in self._plan.committing:
            commit = self._commits.get(sink.id)
            infos = [] if self._rounds.is_saved else infos_of(context, sink)
            publish.abort(sink, context.transactions[sink.id], infos, commit)
        self._session.discard_staged()

    def _check_timeout(self, since: float) -> None:
        env = self._plan.env
        if self._plan.streaming and time.monotonic() > since + env.timeout / 1000:
            raise TransientError(
                f"epoch {self._context.number} took over {env.timeout} ms to close, so it is discarded. "
                "Raise checkpoint.timeout.",
                location=self._plan.env_block.locate(["checkpoint.timeout"]),
            )

    def _progress(self, started: float) -> Progress:
        subtasks = self._readers.subtasks
        # Those of earlier rounds, and those of blocking steps.
        others = [*self._context.earlier, *self._context.results[len(subtasks) :]]
        read = sum(s.rows_read for s in subtasks) + sum(r.read.total() for r in others)
        written = sum(s.rows_written for s in subtasks) + sum(r.written.total() for r in others)
        resumed = self._run.resumed
        return Progress(read, written, time.monotonic() - started, resumed.rows if resumed else 0)
