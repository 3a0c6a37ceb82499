"""Narrows a run to the tables that `--table` names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from seatunnel_core.api import Table, TableId
from seatunnel_core.kit.sql.table_names import find_table, no_table
from seatunnel_core.plan.building.planner import plan_described
from seatunnel_core.plan.lineage import source_tables
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.selection import StepTable, select
from seatunnel_core.plan.tables import fullest_names
from seatunnel_core.runs.state import loaded_sinks
from seatunnel_core.runtime.log import log


def narrow_to_tables(plan: Plan, names: Sequence[str]) -> None:
    """Have the run load only these tables, and those that cannot be left behind. It connects to the sources.

    A name is that of a source's table, or the one that a transform has given it.
    """
    if not names:
        return
    listed = plan_with_listed_tables(plan)
    wanted = {output for name in names for output in outputs_named(listed, name)}
    selection = select(listed, wanted, loaded_sinks(plan), refresh=plan.run.full_refresh)
    selection.apply(plan)
    if others := sorted({str(table) for _, table in selection.written - wanted}):
        log.warning("these tables share a position or a target, and are loaded too: %s", ", ".join(others))


def plan_with_listed_tables(plan: Plan) -> Plan:
    """Another plan of the job, in which each pattern has given way to the tables that it matches now."""
    discovered = {}
    for source in plan.sources:
        if any(table.id.is_pattern for table in source.output_tables):
            with source.blamed():
                discovered[source.id] = [Table(table) for table in source.plugin.list_tables()]
    return plan_described(plan.description, plan.name, replace(plan.settings, discovered=discovered))


def outputs_named(plan: Plan, name: str) -> list[StepTable]:
    """The tables of sinks that have this name, or come from a source's table that has it."""
    outputs = [(sink, table.id) for sink in plan.sinks for table in sink.input_tables]
    read: dict[TableId, str] = {}
    for source in plan.sources:
        read |= fullest_names(source)
    known = {table: str(table) for _, table in outputs} | read
    if not (found := find_table(name, known, "")):
        raise no_table(f"--table {name!r}", known, "")
    return [
        (sink.id, table)
        for sink, table in outputs
        if found == table or any(found == origin.id for _, origin in source_tables(sink, table))
    ]
