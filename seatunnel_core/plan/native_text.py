"""Follows a column to its sinks, to tell whether it may travel as its database's own text."""

from __future__ import annotations

from typing import Any

from seatunnel_core.api import Column, Sink, Table
from seatunnel_core.plan.run_scope import RunScope
from seatunnel_core.plan.step import Step


def takes_native_text(run: RunScope, producer: Step[Any], table: Table, column: Column) -> bool:
    """Whether a column that a step emits is only copied, and only to sinks of its own kind of database.

    It asks the plugins and not the plan's links, so that it holds for a column that a stream adds later.
    """
    consumers = run.consumers_of(producer)
    return bool(consumers) and all(_takes(run, step, table, column) for step in consumers)


def _takes(run: RunScope, step: Step[Any], table: Table, column: Column) -> bool:
    if not column.native_type or step.blocking or len(step.inputs) > 1:
        return False
    if isinstance(step.plugin, Sink):
        return step.plugin.get_capabilities().native_text == column.native_type[0]
    with step.blamed():
        if not step.plugin.passes_unread(table, column.name):
            return False
        outputs, lineage = step.plugin.get_output_tables(table), step.plugin.get_column_lineage(table)
    return all(
        takes_native_text(run, step, output, copy)
        for output in outputs
        for copy in output.columns
        if column.name in lineage.get(copy.name, ())
    )
