"""`seatunnel check`: the plan, as a person reads it."""

from __future__ import annotations

from typing import Any

from seatunnel_core.api import Batch, Sink, Source, Transform
from seatunnel_core.cli.terminal import say
from seatunnel_core.service import (
    Plan,
    Step,
    datasets_of,
    describe_columns,
    feeding_columns,
    guarantee_of,
    master_of,
    readable,
    sample_rows,
)

_SAMPLE_ROWS = 5
_CELL_WIDTH = 40


def check_command(plan: Plan, *, connect: bool) -> None:
    """Print the plan and its warnings. With `connect`, add the columns and a few rows."""
    for warning in (*plan.warnings, *plan.run.request_warnings):
        say(f"warning: {warning}")
    if connect:
        for source in plan.sources:
            source.plugin.is_previewed = True
        plan.resolve_tables(connect=True)
    lines = [f"{plan.name}: a {plan.env.mode.value} job"]
    if plan.engine == "processes":
        lines[0] += ", in processes of this host"
    elif plan.engine != "local":
        lines[0] += f", on {plan.engine} at {master_of(plan) or 'this host'}"
    if environment := plan.description.environment:
        lines.append(f"environment: {environment}")
    for number, pipeline in enumerate(plan.pipelines(), 1):
        lines.append(f"\npipeline {number}")
        for step in pipeline:
            lines += _describe(step)
            if connect and isinstance(step.plugin, Source):
                for batch in sample_rows(plan, step, _SAMPLE_ROWS):
                    lines += _rows(batch)
    if not connect and not all(table.columns for source in plan.sources for table in source.output_tables):
        lines.append("\nSome columns are known only by reading the source. Add --connect to check those too.")
    print(plan.secrets.mask(readable("\n".join(lines))))


def _describe(step: Step[Any]) -> list[str]:
    plugin = step.plugin
    heading = f"  {step.label}" + (
        f" <- {', '.join(other.id for other in step.inputs)}" if step.inputs else ""
    )
    if isinstance(plugin, Source):
        reads = "reads what is new" if plugin.is_incremental() else "reads everything"
        heading += f": {plugin.get_boundedness().value}, {reads}, parallelism {plugin.job.parallelism}"
    elif isinstance(plugin, Sink):
        heading += f": {guarantee_of(step).value}"
    elif step.blocking:
        heading += f": waits for its whole input, for {step.blocking.reason}"
    lines = [heading]
    if caveat := plugin.get_caveat():
        lines.append(f"    note: {caveat}")
    for table in step.input_tables if isinstance(plugin, Sink) else step.output_tables:
        shows_columns = table.columns and not isinstance(plugin, Sink)
        lines.append(f"    table {table.id}" + (f" ({describe_columns(table)})" if shows_columns else ""))
        if isinstance(plugin, Transform):
            lineage = feeding_columns(step, table.id)
            lines += [
                f"      {name} <- {', '.join(of)}" for name, of in lineage.items() if of and of != [name]
            ]
        else:
            lines += [f"      {'to' if step.inputs else 'from'} {d.uri}" for d in datasets_of(step, table)]
    return lines


def _rows(batch: Batch) -> list[str]:
    def cell(value: object) -> str:
        text = "NULL" if value is None else repr(value)[1:-1] if isinstance(value, str) else str(value)
        return text if len(text) <= _CELL_WIDTH else f"{text[: _CELL_WIDTH - 3]}..."

    columns = [[name, *map(cell, batch.data[name].to_pylist())] for name in batch.table.names]
    padded = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
    rows = ["      " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    return [f"    first rows of {batch.table.id}", *rows]
