"""Sums up what the subtasks of an epoch brought back."""

from __future__ import annotations

import time
from collections import Counter

from seatunnel_core.api import DataError, Json, RowKind, Table, type_name
from seatunnel_core.api.sink import TableMode
from seatunnel_core.kit.rules import JudgesRules
from seatunnel_core.kit.tables.positions import TablePositions
from seatunnel_core.plan.broken_rules import BrokenRulesError
from seatunnel_core.plan.plan import Plan, datasets_of, is_incremental
from seatunnel_core.plan.rules.checks import overwrites
from seatunnel_core.plan.step import SinkStep
from seatunnel_core.runtime.context import EpochContext
from seatunnel_core.runtime.coordinator.table_loads import has_work_without_rows
from seatunnel_core.state.records import Output, Report, SinkState


def infos_of(epoch: EpochContext, sink: SinkStep) -> list[Json]:
    """What a sink's writers have prepared."""
    return [info for result in epoch.results if (info := result.infos.get(sink.id)) is not None]


def has_work(plan: Plan, epoch: EpochContext, sink: SinkStep) -> bool:
    """Whether a sink commits this epoch.

    A full load always does, so that empty input empties the target. An incremental one does only if it got
    rows, and its save modes wait until then.
    """
    if any(sink.id in result.infos for result in epoch.results):
        return True
    if sink is plan.rejects:
        return False
    is_full = plan.run.full_refresh or not is_incremental(sink)
    return is_full or has_work_without_rows(sink, epoch.transactions[sink.id])


def report_of(plan: Plan, epoch: EpochContext, run_id: str) -> Report:
    """The counts of an epoch, for its decision."""
    read = Counter({str(table.id): 0 for source in plan.sources for table in source.output_tables})
    written, sizes, rejected = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[str]()
    changes = Counter[tuple[str, str, int]]()
    previews = {key: rows for result in reversed(epoch.results) for key, rows in result.previews.items()}
    for result in epoch.results:
        read.update(result.read)
        written.update(result.written)
        sizes.update(result.written_bytes)
        changes.update(result.changes)
        rejected.update(result.rejected)
    overwriting = {sink for sink in plan.sinks if overwrites(sink) and has_work(plan, epoch, sink)}
    outputs = [
        Output(
            sink=sink.id,
            table=str(table.id),
            rows=written[sink.id, str(table.id)],
            bytes=sizes[sink.id, str(table.id)],
            changes={kind.name: rows for kind in RowKind if (rows := changes[sink.id, str(table.id), kind])},
            is_idle=_is_idle(epoch, sink, table, is_overwriting=sink in overwriting),
            targets=[dataset.uri for dataset in datasets_of(sink, table)],
            is_whole=sink in overwriting and _is_replaced_row_for_row(epoch, sink, table),
            preview=previews.get((sink.id, str(table.id)), []),
            columns=[(column.name, type_name(column.type)) for column in table.columns],
        )
        for sink in plan.sinks
        for table in sink.input_tables
    ]
    failed = {str(table): str(error) for table, error in plan.run.failed.items()}
    return Report(
        run_id=run_id,
        epoch=epoch.number,
        read=read,
        outputs=outputs,
        rejected=rejected,
        failed=failed,
        skipped=plan.run.skipped,
        seconds=time.monotonic() - epoch.started,
    )


def _is_idle(epoch: EpochContext, sink: SinkStep, table: Table, *, is_overwriting: bool) -> bool:
    """Whether the epoch has nothing for the table, and takes nothing from it."""
    output, transaction = (sink.id, str(table.id)), epoch.transactions[sink.id]
    if any(result.written[output] or result.events[output] for result in epoch.results):
        return False
    return not (is_overwriting and (transaction.starts(table.id) or str(table.id) in transaction.whole))


def _is_replaced_row_for_row(epoch: EpochContext, sink: SinkStep, table: Table) -> bool:
    """Whether a sink that overwrites takes all the table's old rows away, and no new one replaces another."""
    transaction, mode = epoch.transactions[sink.id], sink.plugin.get_table_mode(table)
    if mode:
        is_replaced = mode is TableMode.mirror and str(table.id) in transaction.whole
    else:
        is_replaced = transaction.starts(table.id)
    if not is_replaced:
        return False
    if not (key := sink.plugin.get_key(table)):
        return not sink.plugin.replaces_by_key() or bool(mode)
    # Only a database has kept its key unique, and a transform might repeat a row.
    is_from_a_database = len(sink.inputs) == 1 and isinstance(sink.inputs[0].plugin, TablePositions)
    return is_from_a_database and key == table.key()


def judge_rules(plan: Plan, epoch: EpochContext) -> DataError | None:
    """One error for all the rules that the epoch breaks, to be raised in its sink's turn at the gate.

    It is raised here if single rows break one. The other sinks then lack rows, and have nothing to combine.
    """
    findings = []
    for sink in plan.sinks:
        if isinstance(sink.plugin, JudgesRules) and has_work(plan, epoch, sink):
            with sink.blamed():
                findings += [(sink, finding) for finding in sink.plugin.judge(infos_of(epoch, sink))]
    if any(finding.rows for _, finding in findings):
        raise BrokenRulesError(plan, findings)
    if epoch.breach:  # whatever the sink now says, rows were kept from the others
        raise epoch.breach
    return BrokenRulesError(plan, findings) if any(finding.fault for _, finding in findings) else None


def judge_bad_rows(plan: Plan, epoch: EpochContext) -> None:
    """Raise if the epoch has more bad rows than `env.bad_rows` allows, or would overwrite with none good."""
    if (policy := plan.env.bad_rows) is None:
        return
    for sink in filter(overwrites, plan.sinks):
        transaction = epoch.transactions[sink.id]
        replaced = (
            t.id for t in sink.input_tables if transaction.starts(t.id) or str(t.id) in transaction.whole
        )
        for table in map(str, replaced):
            has_bad = any(result.rejected[table] for result in epoch.results)
            has_good = any(result.written[sink.id, table] for result in epoch.results)
            if has_bad and not has_good:
                with sink.blamed():
                    raise DataError(
                        f"table {table} has bad rows and no good one, so its target is not overwritten."
                    )
    bad = sum(result.set_aside for result in epoch.results)
    total = sum(result.read.total() + result.unreadable for result in epoch.results)
    for key, limit, value in (
        ("max_count", policy.max_count, bad),
        ("max_ratio", policy.max_ratio, bad / (total or 1)),
    ):
        if limit is not None and value > limit:
            raise DataError(
                f"{bad:,} of {total:,} rows are bad: more than {key}, {limit:g}. Nothing is published.",
                location=plan.env_block.locate([f"bad_rows.{key}"]),
            )


def sink_states_of(plan: Plan, epoch: EpochContext) -> dict[str, SinkState]:
    """The state of each incremental sink after this epoch."""
    states = {sink: state for sink, state in epoch.sink_states.items() if sink in plan.idle_ids("sink")}
    for sink in filter(is_incremental, plan.sinks):
        earlier = epoch.sink_states.get(sink.id) or SinkState()
        writers = {r.subtask: s for r in epoch.results if (s := r.writer_states.get(sink.id)) is not None}
        with sink.blamed():
            loaded = earlier.loaded or has_work(plan, epoch, sink)
            states[sink.id] = earlier.model_copy(
                update={"loaded": loaded, "writers": earlier.writers | writers}
            )
    return states
