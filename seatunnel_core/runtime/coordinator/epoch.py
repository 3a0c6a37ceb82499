"""The commit protocol: begin, write, gate, decide, commit. See docs/guarantees.md."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from seatunnel_core.api import Boundedness, SourceSplit, Transaction, TransientError
from seatunnel_core.api.continuity import Marker
from seatunnel_core.plan.plan import is_incremental
from seatunnel_core.plan.rules.checks import tables_read_and_overwritten
from seatunnel_core.plan.step import SinkStep, Step
from seatunnel_core.runtime.context import SubtaskResult, Work, best_effort, log
from seatunnel_core.runtime.coordinator import publish
from seatunnel_core.runtime.coordinator import report as epoch
from seatunnel_core.runtime.coordinator.continuity import Targets, check_continuity
from seatunnel_core.runtime.coordinator.lease import seconds_unattended
from seatunnel_core.runtime.coordinator.positions import (
    check_positions,
    position_of,
    select_positions,
    warn_of_changed_filters,
)
from seatunnel_core.runtime.coordinator.session import Session
from seatunnel_core.runtime.distributed import worker_spec as remote
from seatunnel_core.runtime.limits import EpochBounds
from seatunnel_core.runtime.progress import Progress
from seatunnel_core.runtime.splits import SplitCoordinator
from seatunnel_core.runtime.subtask.blocking import BlockingTask
from seatunnel_core.runtime.subtask.loop import Subtask
from seatunnel_core.runtime.threads import run_on_threads
from seatunnel_core.state.records import (
    Checkpoint,
    Decision,
    Handover,
    Position,
    Report,
    SinkCommit,
    SinkState,
)

_SECONDS_BETWEEN_LOOKS = 0.2

Engine: TypeAlias = Callable[[Sequence[Subtask], Work, Callable[[], None]], None]
"""Decides where subtasks run, and nothing else.

It runs them all into `work.results`, and calls the third argument at once and then several times a second.
If one fails, or that call does, it cancels the others and raises the error.
"""


class JobRun:
    """One run of a job: `begin`, then `write` and `commit` for each epoch.

    Whatever is undecided when the session closes is discarded.
    """

    def __init__(self, session: Session, engine: Engine) -> None:
        self._session = session
        self._plan = session.plan
        self._engine = engine
        self._coordinators: list[SplitCoordinator] = []
        self._subtasks: list[Subtask] = []
        self.checkpoint = Checkpoint()
        """The committed position."""
        self.recovered: Report | None = None
        """The epoch of an earlier run that `begin` finished."""
        self._epoch = session.lease.epoch + 1
        self._has_committed = False
        self._work: Work | None = None
        self._combined: dict[str, SinkCommit] = {}
        self._baselines: dict[str, dict[str, str]] = {}

    def begin(self) -> Report | None:
        """Step 1. Returns a report, and leaves no more to do, if this run repeats a decided one."""
        session, identity = self._session, self._session.identity
        if session.held.handover:
            self._take_over(session.held.handover)
            return None
        if recovered := session.finish():
            self.recovered = recovered.report
            log.info("finished epoch %d, which an earlier run had decided", recovered.report.epoch)
        state = session.ledger.read()
        # The stored position stays until a full refresh is decided, so a failed one changes nothing.
        self.checkpoint = Checkpoint() if self._plan.full_refresh else state.checkpoint
        for report in reversed(state.history.reports):
            is_repeated = report.run_id == identity.id or report.run_id in identity.retry_of
            if is_repeated and set(report.skipped) <= set(self._plan.skipped):
                self.checkpoint = state.checkpoint
                log.info("epoch %d already holds this run's load, so nothing is read again", report.epoch)
                if report.failed:
                    log.warning(
                        "the errors below are that run's. Launch a new run to try its failed tables again"
                    )
                session.discard_staged()
                return report
        if identity.takes_over:
            log.warning("the subtasks have left nothing to commit, so this step loads the job by itself")
        check_positions(self._plan, self.checkpoint)
        self.checkpoint = select_positions(self._plan, self.checkpoint)
        warn_of_changed_filters(self._plan, self.checkpoint)
        if self._plan.full_refresh and select_positions(self._plan, state.checkpoint).parked:
            log.warning(
                "the full refresh also takes away what was loaded for other values of the source's filter. "
                "The next run with each of those loads it again"
            )
        for source in self._plan.sources:
            position = self.checkpoint.sources.get(source.id)
            with source.blamed():
                source.plugin.begin_run(session.lease.state_id, position.splits if position else [])
        self._plan.resolve_tables(connect=True)
        session.discard_staged()
        checked = {
            sink: check_continuity(session, self.checkpoint, sink, self._transaction(sink), at_gate=False)
            for sink in self._plan.sinks
        }
        self._overtake(marker for targets in checked.values() for marker in targets.own_markers())
        if self.checkpoint.trusts_targets:
            self._accept(checked)
        for sink in self._plan.committing:
            with sink.blamed():
                sink.plugin.check_target(self._transaction(sink))
                self._take_baselines(sink)
            self._plan.negotiate_relay(sink, self._transaction(sink))
        self._enumerate(self.checkpoint.sources)
        for splits in self._coordinators:
            splits.discover()
        self._store_starts()
        if recovered:
            self._notify_complete(recovered.report.epoch)
        return None

    def _overtake(self, markers: Iterable[Marker]) -> None:
        """After a restore of the state, a target would take this run's commit for one that it already has."""
        for marker in markers:
            if marker.token >= self._session.lease.token:
                self._session.ledger.overtake(self._session.lease, marker.token)
            self._epoch = max(self._epoch, marker.epoch + 1)

    def _accept(self, found: Mapping[SinkStep, Targets]) -> None:
        """Take the targets as they are for the last commit. From here on they are checked again."""
        for sink in filter(is_incremental, found):
            state = self.checkpoint.sinks.setdefault(sink.id, SinkState())
            state.tables, state.other_lives = found[sink].as_loaded(), found[sink].other_lives()
        self.checkpoint.trusts_targets = False
        self._session.ledger.accept(self._session.lease, self.checkpoint, self._epoch - 1)

    def _take_baselines(self, sink: SinkStep) -> None:
        """Before the sources look, so that whatever they miss counts as a change."""
        transaction = self._transaction(sink)
        if transaction.first_load and (tables := tables_read_and_overwritten(sink)):
            taken = sink.plugin.take_baselines(transaction, tables)
            self._baselines[sink.id] = {str(table): baseline for table, baseline in taken.items()}

    def _store_starts(self) -> None:
        """Store where a source begins that begins now: after a failure, now would be later."""
        for splits in () if self._plan.full_refresh else self._coordinators:
            source = splits.step
            is_new = source.plugin.is_incremental() and source.id not in self.checkpoint.sources
            if is_new and source.plugin.starts_from_now():
                unread: dict[int, list[SourceSplit]] = {reader: [] for reader in range(splits.parallelism)}
                self.checkpoint.sources[source.id] = position_of(
                    self._plan, splits, unread, None, ended=False
                )
                self._session.ledger.save(self._session.lease, self.checkpoint)

    def write(self, bounds: EpochBounds, on_progress: Callable[[Progress], None]) -> None:
        """Step 2."""
        started, work = time.monotonic(), self._work or self._open_epoch(bounds)

        def watch() -> None:
            self._session.held.raise_if_lost()
            for splits in self._coordinators:
                if splits.step.plugin.get_boundedness() is Boundedness.UNBOUNDED:
                    splits.discover()
            finished = {result.subtask for result in work.results}
            polls = [subtask.last_poll for subtask in self._subtasks if subtask.number not in finished]
            self._check_timeout(since=max(started + bounds.seconds, min(polls, default=math.inf)))
            on_progress(self._progress(started))

        if not work.results:  # or else it was taken over
            self._engine(self._subtasks, work, watch)
        work.results.sort(key=lambda result: result.subtask)
        for step in self._plan.blocking_steps:  # here, whatever the engine
            run_on_threads([BlockingTask(len(work.results), step, self._plan)], work, watch)
        on_progress(self._progress(started))

    def hand_over(self, bounds: EpochBounds) -> Handover:
        """In the place of `write`: leave the epoch open, for other processes of this run to go on with."""
        handover = Handover(
            job_digest=remote.job_digest(self._plan),
            orders=remote.give_orders(self._plan, self._open_epoch(bounds)),
            assignments=remote.assign(self._subtasks),
            enumerators={splits.step.id: splits.enumerator_state() for splits in self._coordinators},
            began=time.time(),
            recovered=self.recovered,
        )
        self._session.ledger.hand_over(self._session.lease, handover, seconds_unattended(self._plan.env))
        self._work = None
        return handover

    def _take_over(self, handover: Handover) -> None:
        """Go on with an epoch whose subtasks have run in other processes."""
        stored, self.recovered = self._session.ledger.read().checkpoint, handover.recovered
        self.checkpoint = Checkpoint() if self._plan.full_refresh else select_positions(self._plan, stored)
        self._epoch = handover.orders.epoch
        try:
            remote.check_same_job(self._plan, handover)
            work = self._work = remote.follow_orders(self._plan, handover.orders)
        except BaseException:
            self._session.discard_staged()
            raise
        self.checkpoint.sinks = dict(work.sink_states)  # without what `begin` has warned of
        work.started -= max(0, time.time() - handover.began)
        work.results += (SubtaskResult.from_json(result) for _, result in sorted(handover.results.items()))
        dealt = handover.enumerators.items()
        self._enumerate(
            {s: Position(version=0, datasets=[], enumerator=state, splits=[]) for s, state in dealt}
        )
        for subtask, result in zip(self._subtasks, work.results, strict=False):
            subtask.take_result(result)

    def _enumerate(self, positions: Mapping[str, Position]) -> None:
        self._session.callback(self._close)
        for source in self._plan.sources:
            splits = SplitCoordinator(source, positions.get(source.id), source.plugin.job.parallelism)
            self._coordinators.append(splits)
            for index in range(splits.parallelism):
                self._subtasks.append(Subtask(len(self._subtasks), index, splits, self._plan))

    def _open_epoch(self, bounds: EpochBounds) -> Work:
        # A watched folder has no columns until its first file comes.
        if self._plan.streaming and not all(t.columns for s in self._plan.sources for t in s.output_tables):
            self._plan.resolve_tables(connect=True)
            if not any(table.columns for source in self._plan.sources for table in source.output_tables):
                bounds = replace(bounds, seconds=min(bounds.seconds, _SECONDS_BETWEEN_LOOKS))
        elif self._plan.streaming:
            self._follow_tables()
        transactions = {
            s.id: self._transaction(s) for s in [*self._plan.committing, *self._plan.blocking_steps]
        }
        share = replace(
            bounds, rows=max(1, bounds.rows // len(self._subtasks)) if bounds.rows < math.inf else math.inf
        )
        job = self._session.job_transaction(self._epoch)
        self._work, self._combined = Work(self._epoch, share, job, transactions, self.checkpoint.sinks), {}
        return self._work

    def commit(self) -> Report:
        """Steps 3 to 5. An epoch of a stream in which nothing happened is not stored."""
        session, work = self._session, self._work
        assert work is not None
        session.held.raise_if_lost()
        epoch.judge_bad_rows(self._plan, work)
        sources = self._positions(work)  # first, so that a source lets go of locks that a sink may want
        working = [sink for sink in self._plan.committing if epoch.has_work(self._plan, work, sink)]
        # Once more, since a stream's targets can be restored or dropped while it runs.
        continuing = [sink for sink in working if is_incremental(sink)]
        targets = {
            sink: check_continuity(session, self.checkpoint, sink, self._transaction(sink), at_gate=True)
            for sink in continuing
        }
        for sink in working:
            self._combined[sink.id] = publish.combine(
                sink, work.transactions[sink.id], epoch.infos_of(work, sink)
            )
        decision = self._decision(work, sources, targets)
        report, checkpoint = decision.report, decision.checkpoint

        if self._plan.streaming and not self._combined and checkpoint.sources == self.checkpoint.sources:
            self._work = None
            if self._plan.is_spread:
                session.discard_staged()
            return report.model_copy(update={"epoch": self.checkpoint.epoch})
        if not any(subtask.overran for subtask in self._subtasks):  # or another try would be no shorter
            self._check_timeout(since=max(subtask.last_poll for subtask in self._subtasks))

        session.ledger.decide(session.lease, decision)
        unsure = {
            sink: work.transactions[sink.id] for sink in continuing if targets[sink].needs_a_last_look()
        }
        self._work, self.checkpoint, self._epoch = None, checkpoint, self._epoch + 1
        self._plan.full_refresh, self._has_committed = False, True

        session.finish(partial(self._record_targets, unsure))
        session.discard_staged()
        self._notify_complete(report.epoch)
        return report

    def _decision(
        self, work: Work, sources: dict[str, Position], targets: Mapping[SinkStep, Targets]
    ) -> Decision:
        report = epoch.report_of(self._plan, work, self._session.identity.id)
        states = epoch.sink_states_of(self._plan, work)
        for sink, found in targets.items():
            written = {output.table for output in report.outputs if output.sink == sink.id and output.rows}
            states[sink.id].tables = found.after_commit(states[sink.id].tables, written)
            states[sink.id].other_lives = found.other_lives()
        acknowledgements = {
            splits.step.id: info
            for splits in self._coordinators
            if splits.step.plugin.is_acknowledged() and (info := splits.acknowledgement()) is not None
        }
        return Decision(
            token=self._session.lease.token,
            commits=self._combined,
            checkpoint=Checkpoint(
                epoch=self._epoch,
                sources=sources,
                sinks=states,
                parked=self.checkpoint.parked,
            ),
            report=report,
            acknowledgements=acknowledgements,
        )

    def _record_targets(self, sinks: Mapping[SinkStep, Transaction], checkpoint: Checkpoint) -> None:
        """Only a look after the commit can tell later whether the source emptied a target, or a user did."""
        for sink, transaction in sinks.items():
            with best_effort("look at the targets after the commit"):
                checkpoint.sinks[sink.id].tables |= Targets(self._plan, sink, transaction).as_loaded()
        self.checkpoint = checkpoint

    def is_exhausted(self) -> bool:
        return all(subtask.finished for subtask in self._subtasks)

    def _follow_tables(self) -> None:
        """A change stream's tables change as its epochs commit."""
        if any([*s.plugin.get_tables()] != s.output_tables for s in self._plan.sources):
            self._plan.resolve_tables(connect=False)

    def _check_timeout(self, since: float) -> None:
        if self._plan.streaming and time.monotonic() > since + self._plan.env.timeout / 1000:
            raise TransientError(
                f"epoch {self._epoch} took over {self._plan.env.timeout} ms to close, so it is discarded. "
                "Raise checkpoint.timeout.",
                location=self._plan.env_block.locate(["checkpoint.timeout"]),
            )

    def _transaction(self, sink: Step[Any]) -> Transaction:
        lease, state = self._session.lease, self.checkpoint.sinks.get(sink.id)
        first_load = not (state and state.loaded and is_incremental(sink))
        transaction = publish.transaction_for(sink, lease.state_id, lease.token, self._epoch, first_load)
        baselines = self._baselines.get(sink.id, {}) if first_load else {}
        return replace(transaction, lineage=publish.lineage_of(self._plan, sink), baselines=baselines)

    def _progress(self, started: float) -> Progress:
        read, written = sum(s.rows_read for s in self._subtasks), sum(s.rows_written for s in self._subtasks)
        staged = self._work.results[len(self._subtasks) :] if self._work else []
        return Progress(
            read, written + sum(result.written.total() for result in staged), time.monotonic() - started
        )

    def _positions(self, work: Work) -> dict[str, Position]:
        idle = self._plan.idle_ids("source")
        positions = {source: at for source, at in self.checkpoint.sources.items() if source in idle}
        for splits in self._coordinators:
            source = splits.step
            unfinished = {
                s.index: work.results[s.number].splits for s in self._subtasks if s.splits is splits
            }
            earlier, ended = self.checkpoint.sources.get(source.id), not self._plan.streaming
            if source.plugin.is_incremental():
                positions[source.id] = position_of(self._plan, splits, unfinished, earlier, ended=ended)
            else:
                splits.snapshot(unfinished, ended=ended)
        return positions

    def _notify_complete(self, number: int) -> None:
        listeners: list[Subtask | SplitCoordinator] = [*self._subtasks, *self._coordinators]
        for listener in listeners:
            with best_effort("tell a source of the commit"):
                listener.notify_complete(number)

    def _close(self) -> None:
        with best_effort("clean up after the failure"):
            if self._work and not self._was_decided():
                self._abort(self._work)
        if self._has_committed and self.checkpoint.sources:
            with best_effort("describe the tables as the run has left them"):
                self._follow_tables()
        for subtask in self._subtasks:
            subtask.close()
        for splits in self._coordinators:
            with best_effort("close an enumerator"):
                splits.close()

    def _was_decided(self) -> bool:
        """Only the store knows: an interrupt or a lost reply can come just after the decision is stored."""
        state = self._session.ledger.read()
        mine = (self._session.identity.id, self._epoch)
        reports = [*state.history.reports, *([state.decision.report] if state.decision else [])]
        return any((report.run_id, report.epoch) == mine for report in reports)

    def _abort(self, work: Work) -> None:
        for subtask in self._subtasks:
            subtask.abort(self._epoch)
        for sink in self._plan.committing:
            publish.abort(
                sink, work.transactions[sink.id], epoch.infos_of(work, sink), self._combined.get(sink.id)
            )
        self._session.discard_staged()
