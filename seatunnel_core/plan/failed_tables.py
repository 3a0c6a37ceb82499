"""`env.on_table_error = continue`: takes a failed table out of the plan, so that the others can commit."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.plan.broken_rules import BrokenRulesError
from seatunnel_core.plan.lineage import descendants
from seatunnel_core.plan.plan import Plan, datasets_of, is_incremental, starts_tables_alone
from seatunnel_core.plan.rules.checks import overwrites
from seatunnel_core.plan.step import Step


def leave_out_failed_table(plan: Plan, error: SeaTunnelError, loaded_sinks: Collection[str]) -> bool:
    """Narrow the plan to go without the table that `error` is about, if that is safe.

    Returns whether it did.
    """
    if plan.env.on_table_error != "continue" or error.table is None:
        return False
    offspring = {(s, table.id): descendants(s, table.id) for s in plan.sources for table in s.output_tables}
    roots = [root for root, ids in offspring.items() if error.table in ids]
    if roots:
        owners, failed, gone = [source for source, _ in roots], roots[0][1], offspring[roots[0]]
    else:  # a table that a pattern matches may fail before the source has told of it
        owners, failed, gone = plan.sources, error.table, {error.table}
    is_mixed = any(gone & ids for root, ids in offspring.items() if root not in roots[:1])
    if plan.run.starts_over and plan.position_datasets:  # it would lose its position, and keep its rows
        return False
    if failed in plan.run.failed or is_mixed or not all(source.plugin.can_leave_out for source in owners):
        return False
    if not roots and any(_mixes_tables(step) for step in plan.steps):
        return False
    for sink in filter(overwrites, plan.sinks):
        # The others' overwrite must not take this table's old rows, or use up an incremental load's only one.
        own = {d.uri for table in sink.input_tables if table.id in gone for d in datasets_of(sink, table)}
        others = {
            d.uri for table in sink.input_tables if table.id not in gone for d in datasets_of(sink, table)
        }
        is_first = is_incremental(sink) and sink.id not in loaded_sinks
        if own & others or (is_first and not starts_tables_alone(sink)):
            return False
    for step in plan.steps:
        plan.run.leave_out(step, {failed} if step in plan.sources else gone)
    if isinstance(error, BrokenRulesError):
        error.narrow_to(gone)
    plan.run.failed[failed] = error
    return True


def _mixes_tables(step: Step[Any]) -> bool:
    return len(step.inputs) > 1 or bool(step.blocking) or getattr(step.plugin, "merges_tables", False)
