"""`env.on_table_error = continue`: takes a failed table out of the plan, so that the others can commit."""

from __future__ import annotations

from collections.abc import Collection

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.plan.checks import overwrites
from seatunnel_core.plan.plan import Plan, datasets_of, is_incremental


def leave_out_failed_table(plan: Plan, error: SeaTunnelError, loaded_sinks: Collection[str]) -> bool:
    """Whether the job may run again without the table that `error` is about."""
    failed = error.table
    if plan.env.on_table_error != "continue" or failed is None or failed in plan.left_out:
        return False
    for sink in filter(overwrites, plan.sinks):
        # The others' overwrite must not take this table's old rows, or use up an incremental load's only one.
        own, others = set[str](), set[str]()
        for table in sink.input_tables:
            (own if table.id == failed else others).update(d.uri for d in datasets_of(sink, table))
        if own & others or (is_incremental(sink) and sink.id not in loaded_sinks):
            return False
    # A table that a pattern matches may fail before the source has told of it.
    owners = [s for s in plan.sources if any(table.id == failed for table in s.output_tables)] or plan.sources
    in_a_union = any(len(step.inputs) > 1 and set(owners) & set(step.upstream()) for step in plan.steps)
    if in_a_union or not all(source.plugin.can_leave_out for source in owners):
        return False
    for step in plan.steps:
        step.plugin.left_out |= {failed}
    plan.left_out[failed] = error
    return True
