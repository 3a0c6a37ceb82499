"""Mends the rows that a comparison has found wrong, in one epoch that moves no position."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import pyarrow as pa

from seatunnel_core.api import (
    BadValueError,
    Batch,
    DataError,
    RowKind,
    Transaction,
    WriterContext,
    about_table,
)
from seatunnel_core.kit import TableMode
from seatunnel_core.plan.plan import Plan, is_incremental
from seatunnel_core.plan.step import SinkStep
from seatunnel_core.runtime.coordinator import publish
from seatunnel_core.runtime.coordinator.continuity import Targets, check_continuity
from seatunnel_core.runtime.coordinator.session import Session
from seatunnel_core.runtime.log import best_effort
from seatunnel_core.state.records import Checkpoint, Decision, LoadedTable, Output, Report, SinkState
from seatunnel_core.verify.causes import BEHIND
from seatunnel_core.verify.comparison import Comparison
from seatunnel_core.verify.outcome import Cause, Kind
from seatunnel_core.verify.tally import Side
from seatunnel_core.verify.targets import Target, refresh_command
from seatunnel_core.verify.values import fit


def needs_repair(target: Target) -> bool:
    """Whether anything is wrong with a target that the next run may not put right."""
    outcome = target.outcome
    return not outcome.skipped and outcome.counts.total() + outcome.unreadable > outcome.count(Cause.lag)


def find_refusal(listed: Plan, comparison: Comparison, target: Target) -> str | None:
    """Why single rows of a target cannot be mended, and what to do instead, if that is so."""
    sink, table = comparison.sink.plugin, target.tables[0]
    if comparison.causes and comparison.causes.has_other_positions:
        return "Nothing can be mended, since that would remove the rows of the filter's other values."
    if BEHIND in target.outcome.notes and sink.get_table_mode(table) is TableMode.history:
        return "Mending now could put its versions out of order. Run the job first."
    if target.has_rivals and target.merges:
        return "Nothing can be mended, since the job gives several rows for a key, in no known order."
    if comparison.use_of_extras and target.outcome.count(Kind.extra) == target.outcome.counts.total():
        return "There is nothing else to mend."
    takes_changes = {RowKind.UPDATE_AFTER, RowKind.DELETE} <= sink.get_capabilities().row_kinds
    is_whole = target.source and all(pair.held for pair in target.pairs)
    has_key = target.key and target.key == sink.get_key(table)
    if takes_changes and is_whole and has_key and target.outcome.counts:
        return None
    return f"Single rows cannot be mended here. Load it anew with {refresh_command(listed, target)}."


def mend(
    session: Session, sink: SinkStep, comparison: Comparison, targets: Sequence[Target], *, is_complete: bool
) -> None:
    """Commit the rows that these targets lack, and the removal of those that they should not have.

    `sink` is of the session's plan, which is narrowed to the targets and has connected. The repair
    `is_complete` if it leaves no target of the sink in doubt.
    """
    checkpoint = session.ledger.read().checkpoint
    _excuse_losses(checkpoint, sink, is_complete=is_complete)
    session.discard_staged()
    transaction = _begin(session, sink, checkpoint)
    try:
        infos, outputs = _write(sink, transaction, checkpoint, comparison, targets)
        found = check_continuity(session, checkpoint, sink, transaction, at_gate=True)
        commit = publish.combine(sink, transaction, infos)
        if is_incremental(sink):
            state = checkpoint.sinks.setdefault(sink.id, SinkState())
            state.tables = found.after_commit(state.tables, {output.table for output in outputs})
        checkpoint.epoch = transaction.epoch
        report = Report(run_id=session.identity.id, epoch=transaction.epoch, read={}, outputs=outputs)
        decision = Decision(
            token=transaction.token, commits={sink.id: commit}, checkpoint=checkpoint, report=report
        )
        session.ledger.decide(session.lease, decision)
    except BaseException:
        session.discard_staged()
        raise
    session.finish(partial(_record_targets, session.plan, sink, transaction))
    session.discard_staged()


def _excuse_losses(checkpoint: Checkpoint, sink: SinkStep, *, is_complete: bool) -> None:
    """Stop holding the targets to earlier commits, since the repair brings back what they have lost.

    A marker may stand for other tables too. So only a complete repair may pass over one that is behind.
    """
    loaded = checkpoint.sinks.get(sink.id, SinkState()).tables
    for table in loaded.keys() & {str(table.id) for table in sink.input_tables}:
        loaded[table] = LoadedTable(epoch=0 if is_complete else loaded[table].epoch)


def _record_targets(plan: Plan, sink: SinkStep, transaction: Transaction, checkpoint: Checkpoint) -> None:
    """Note what the targets show now, as a run does after its commit."""
    if is_incremental(sink):
        with best_effort("look at the targets after the commit"):
            checkpoint.sinks[sink.id].tables |= Targets(plan, sink, transaction).as_loaded()


def _begin(session: Session, sink: SinkStep, checkpoint: Checkpoint) -> Transaction:
    """The transaction of the next epoch, once the targets are seen to go on from the last."""
    lease = session.lease
    # The lease in hand is as it was taken, and another sink may have been mended since.
    epoch = max(lease.epoch, checkpoint.epoch) + 1
    transaction = replace(
        publish.transaction_for(sink, lease.state_id, lease.token, epoch, first_load=False),
        lineage=publish.lineage_of(session.plan, sink),
        earlier_columns=checkpoint.columns.get(sink.id, {}),
        run_id=session.identity.whole_run,
        began=time.time(),
    )
    found = check_continuity(session, checkpoint, sink, transaction, at_gate=False)
    for marker in found.own_markers():  # or a target would take this commit for one that it has
        if marker.token >= lease.token:
            session.ledger.overtake(lease, marker.token)
        epoch = max(epoch, marker.epoch + 1)
    transaction = replace(transaction, token=lease.token, epoch=epoch)
    with sink.blamed():
        sink.plugin.check_target(transaction)
    return transaction


def _write(
    sink: SinkStep,
    transaction: Transaction,
    checkpoint: Checkpoint,
    comparison: Comparison,
    targets: Sequence[Target],
) -> tuple[list[object], list[Output]]:
    states = checkpoint.sinks.get(sink.id, SinkState()).writers
    written = Counter[str]()
    with (
        sink.blamed(),
        closing(sink.plugin.create_writer(WriterContext(transaction, 0, 0, states))) as writer,
    ):
        for target in targets:
            for batch in _changes(comparison, target):
                with about_table(batch.table.id):
                    try:
                        writer.write(batch)
                    except BadValueError as error:
                        raise error.at(batch.table.id, "a row to mend") from None
                target.outcome.mended += len(batch)
                written[str(batch.table.id)] += len(batch)
        info = writer.prepare_commit()
    outputs = [
        Output(sink=sink.id, table=t, rows=rows, columns=[], preview=[]) for t, rows in written.items()
    ]
    return [] if info is None else [info], outputs


def _changes(comparison: Comparison, target: Target) -> Iterator[Batch]:
    """Removals come first, since a target's collation may take an extra key and a missing one for equal."""
    for batch in () if comparison.use_of_extras else comparison.tally.rows_to_mend(target, Side.HELD):
        yield _removals(target, batch)
    for batch in comparison.tally.rows_to_mend(target, Side.GIVEN):
        yield replace(batch, kinds=_all(RowKind.UPDATE_AFTER, len(batch)))


def _removals(target: Target, held: Batch) -> Batch:
    """A delete for each of the target's rows, with those of its values that the job's types can hold."""
    table, count = target.tables[0], len(held)
    told = {}
    for pair in target.pairs:
        assert pair.held
        values, misfits = fit(held.data[pair.held.name], pair.given.type)
        if misfits is None:
            told[pair.given.name] = values
        elif pair.given.name in target.key:
            raise DataError(
                f"{target.outcome.target} has an extra row whose {pair.held.name!r} the job cannot express. "
                f"Delete it there, or load table {table.id} anew with --full-refresh."
            )
    arrays = [told[c.name] if c.name in told else pa.nulls(count, c.type) for c in table.columns]
    untold = {name: pa.repeat(True, count) for name in table.names if name not in told}
    return Batch(table, pa.record_batch(arrays, table.arrow_schema), _all(RowKind.DELETE, count), untold)


def _all(kind: RowKind, count: int) -> pa.Int8Array:
    return pa.repeat(pa.scalar(kind, pa.int8()), count)
