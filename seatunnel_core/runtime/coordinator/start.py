"""Step 1 of the commit protocol: recover, restore the position, and check the targets, before data moves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from seatunnel_core.api import ConfigError, Transaction
from seatunnel_core.api.continuity import Marker
from seatunnel_core.plan.broken_rules import unstaged_sinks
from seatunnel_core.plan.plan import Plan, is_incremental
from seatunnel_core.plan.rules.checks import tables_read_and_overwritten
from seatunnel_core.plan.rules.parallelism import follow_the_cores
from seatunnel_core.plan.step import SinkStep
from seatunnel_core.runtime.coordinator.continuity import Targets, check_continuity
from seatunnel_core.runtime.coordinator.positions import (
    check_positions,
    check_table_positions,
    select_positions,
    starting_checkpoint,
    warn_of_changed_filters,
)
from seatunnel_core.runtime.coordinator.run import Run
from seatunnel_core.runtime.coordinator.savepoints import resume
from seatunnel_core.runtime.coordinator.table_positions import forget_due_tables, rewind
from seatunnel_core.runtime.log import log
from seatunnel_core.state.records import Checkpoint, History, Report, SinkState


def begin(run: Run) -> Report | None:
    """Make a run ready for its first epoch.

    If it only repeats a run whose commit was decided, it has no more to do, and gets that one's report.
    """
    session, plan = run.session, run.plan
    if recovered := session.finish():
        run.recovered = recovered.report
        log.info("finished epoch %d, which an earlier run had decided", recovered.report.epoch)
    state = session.ledger.read()
    if repeated := _find_repeated(run, state.history):
        session.discard_staged()
        return repeated
    if session.identity.takes_over:
        log.warning("the subtasks have left nothing to commit, so this step loads the job by itself")

    _restore_position(run, state.checkpoint)
    _connect(run)
    session.discard_staged()
    _check_targets(run)

    if state.savepoint and resume(run, state.savepoint):
        return None
    follow_the_cores(plan)
    run.readers.open(run.checkpoint.sources)
    run.readers.discover()
    # After a failure, "now" would be later, and the rows in between would be missed.
    if not plan.run.full_refresh and (starts := run.readers.starts_from_now(run.checkpoint.sources)):
        run.checkpoint.sources |= starts
        session.ledger.save(session.lease, run.checkpoint)
    if recovered:
        run.readers.notify_complete(recovered.report.epoch)
    return None


def _find_repeated(run: Run, history: History) -> Report | None:
    """The report of this same run, or of one that it tries again, if that has loaded all that it asks for."""
    identity = run.session.identity
    for report in reversed(history.reports):
        is_repeated = report.run_id == identity.id or report.run_id in identity.retry_of
        if is_repeated and set(report.skipped) <= set(run.plan.run.skipped):
            log.info("epoch %d already holds this run's load, so nothing is read again", report.epoch)
            if report.failed:
                log.warning(
                    "the errors below are that run's. Launch a new run to try its failed tables again"
                )
            return report
    return None


def _restore_position(run: Run, stored: Checkpoint) -> None:
    plan = run.plan
    checkpoint = starting_checkpoint(plan, stored)
    check_positions(plan, checkpoint)
    _check_no_position_is_left_behind(run, stored)
    run.checkpoint = select_positions(plan, checkpoint)
    warn_of_changed_filters(plan, run.checkpoint)
    if plan.run.full_refresh and select_positions(plan, stored).parked:
        if not plan.run.starts_over:
            raise ConfigError(
                "the job has a position for each value of its filter, so it can only be refreshed whole."
            )
        log.warning(
            "the full refresh also takes away what was loaded for other values of the source's filter. "
            "The next run with each of those loads it again"
        )


def _check_no_position_is_left_behind(run: Run, stored: Checkpoint) -> None:
    """Raise if a job that has moved to connections would load again what it had loaded without them."""
    plan, session = run.plan, run.session
    if plan.state_name == plan.name or stored.epoch or session.lease.is_reset or plan.run.full_refresh:
        return
    earlier = replace(session.ledger, job=plan.name).read().checkpoint.sources
    if any(position.datasets == plan.position_datasets.get(source) for source, position in earlier.items()):
        raise ConfigError(
            f"{plan.name} has a position for these same datasets from before it used connections, so "
            "starting anew would repeat rows. To go on from it, write "
            f"`inherits_state = {plan.description.environment}` in connections.conf. To start anew, run "
            f"`seatunnel state reset {plan.command_arguments}`."
        )


def _connect(run: Run) -> None:
    """Have the plugins tell their tables, and settle where each of those goes on from."""
    plan = run.plan

    def prepare() -> None:
        for source in plan.sources:
            position = run.checkpoint.sources.get(source.id)
            with source.blamed():
                source.plugin.begin_run(run.session.lease.state_id, position.splits if position else [])
                source.plugin.recall(position.enumerator if position else None)
            source.plugin.may_start_again = _can_start_again(plan)
        plan.resolve_tables(connect=True)

    prepare()
    if forget_due_tables(plan, run.checkpoint):
        prepare()  # a source may have described a table as its position has it
    check_table_positions(plan, run.checkpoint)
    if plan.run.cursor is not None:
        rewind(plan, run.checkpoint, plan.run.cursor)


def _can_start_again(plan: Plan) -> bool:
    """Whether an epoch may be given up for other columns. Only a stream may repeat rows for that."""
    if plan.is_spread or plan.env.resume:  # other processes, and later runs, must find the same columns
        return False
    return plan.streaming or not unstaged_sinks(plan)


def _check_targets(run: Run) -> None:
    found = {
        sink: check_continuity(run.session, run.checkpoint, sink, run.transaction(sink), at_gate=False)
        for sink in run.plan.sinks
    }
    _overtake(run, (marker for targets in found.values() for marker in targets.own_markers()))
    if run.checkpoint.trusts_targets and not run.plan.run.full_refresh:
        _accept(run, found)
    for sink in run.plan.committing:
        transaction = run.transaction(sink)
        with sink.blamed():
            sink.plugin.check_target(transaction)
            _take_baselines(run, sink, transaction)
        run.plan.negotiate_relay(sink, transaction)


def _overtake(run: Run, markers: Iterable[Marker]) -> None:
    """Move the token and the epoch past the targets' markers, which a restored state has forgotten.

    Otherwise a target would take this run's commit for one that it already has.
    """
    session = run.session
    for marker in markers:
        if marker.token >= session.lease.token:
            session.ledger.overtake(session.lease, marker.token)
        run.next_epoch = max(run.next_epoch, marker.epoch + 1)


def _accept(run: Run, found: Mapping[SinkStep, Targets]) -> None:
    """Take the targets as they are for the last commit, as an operator has asked. Later runs check them."""
    for sink in filter(is_incremental, found):
        state = run.checkpoint.sinks.setdefault(sink.id, SinkState())
        state.tables = found[sink].as_loaded()
        state.other_lives = found[sink].other_lives()
    run.checkpoint.trusts_targets = False
    run.session.ledger.accept(run.session.lease, run.checkpoint, run.next_epoch - 1)


def _take_baselines(run: Run, sink: SinkStep, transaction: Transaction) -> None:
    """Digest the targets that the job also reads, before the sources look, so that nothing slips between."""
    if transaction.first_load and (tables := tables_read_and_overwritten(sink)):
        taken = sink.plugin.take_baselines(transaction, tables)
        run.baselines[sink.id] = {str(table): baseline for table, baseline in taken.items()}
