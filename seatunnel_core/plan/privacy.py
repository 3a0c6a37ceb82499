"""Follows masked columns back from a Mask, so that their values do not get out before they reach it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seatunnel_core.api import BadRow, Batch, Column, ConfigError, Table, TableId, Transform
from seatunnel_core.kit.sql.table_names import fits
from seatunnel_core.plan.step import SourceStep, Step

_HIDDEN = "<masked>"


def masks_among(steps: Iterable[Step[Any]]) -> list[Step[Any]]:
    """The steps that mask columns."""
    return [step for step in steps if isinstance(step.plugin, Transform) and step.plugin.masks_columns]


def seeing_unmasked(steps: Iterable[Step[Any]]) -> set[Step[Any]]:
    """The steps whose input may hold values that the job masks: each Mask, and those before or beside it.

    It goes by the wiring alone, so it holds for columns that come later, and when the Mask is idle.
    """
    seeing: set[Step[Any]] = set()
    for mask in masks_among(steps):
        reached = {mask}
        waiting = [step for step in mask.upstream() if not step.inputs]
        while waiting:
            if (step := waiting.pop()) not in reached:
                reached.add(step)
                waiting += step.consumers
        seeing |= reached
    return seeing


def private_columns(step: Step[Any], table: TableId) -> set[str]:
    """The columns of one of a step's output tables that are masked later, or feed a column that is."""
    private: set[str] = set()
    for consumer in step.consumers:
        if not isinstance(consumer.plugin, Transform):
            continue
        for link in consumer.links:
            if link.producer is step and link.table.id == table:
                arriving = consumer.input_tables[0] if len(consumer.inputs) > 1 else link.table
                private.update(consumer.plugin.get_masked_columns(arriving))
                for name in private_columns(consumer, link.output):
                    private.update(link.columns.get(name, ()))
    return private


def safe_sample(source: SourceStep, batch: Batch) -> Batch:
    """The rows of a source that feeds a Mask, with a word in the place of each masked value."""
    # Of a column that has come since the planning, nothing is known.
    planned = {name for table in source.output_tables if table.id == batch.table.id for name in table.names}
    shown = planned - private_columns(source, batch.table.id)
    arrays = [batch.data[n] if n in shown else pa.repeat(_HIDDEN, len(batch)) for n in batch.table.names]
    columns = (Column(name, array.type) for name, array in zip(batch.table.names, arrays, strict=True))
    table = Table(batch.table.id, tuple(columns))
    return Batch(table, pa.record_batch(arrays, table.arrow_schema))


def safe_bad_row(step: Step[Any], row: BadRow) -> BadRow:
    """A row that one of the steps `seeing_unmasked` has refused, without what may hold a masked value."""
    origin = row.origin
    if not step.inputs:  # only a source names a row by its key
        key = {name for table in step.output_tables if table.id == row.table for name in table.key()}
        if row.origin_has_key or (key and key & private_columns(step, row.table)):
            origin = "a row whose key is not shown"
    return replace(row, origin=origin, raw=None)


def check_cursors(source: SourceStep) -> None:
    """Refuse a masked `cursor_column`: its greatest value would be stored, and shown as the position."""
    if not source.plugin.is_incremental():
        return
    for table in source.output_tables:
        if cursors := {name.lower() for name in _cursors(source.block.options, table.id)}:
            for name in sorted(private_columns(source, table.id)):
                if name.lower() in cursors:
                    raise ConfigError(
                        f"the column {name!r} of table {table.id} is masked, but a cursor's value is stored "
                        "and shown as the job's position. Choose another cursor, or do not mask this one.",
                        option="cursor_column",
                    )


def _cursors(options: Mapping[str, Any], table: TableId) -> Iterator[str]:
    """The columns that a source's options may make a table's cursor. An entry for the table comes first."""
    lists = (value for value in options.values() if isinstance(value, list))
    entries = [one for items in lists for one in items if isinstance(one, Mapping) and "cursor_column" in one]
    own = [e for e in entries if fits(str(e.get("table_path") or e.get("table")), str(table))]
    patterns = [e for e in entries if e.get("use_regex") or options.get("use_regex") or e.get("query")]
    for block in own or [options, *patterns]:
        if cursor := block.get("cursor_column"):
            yield str(cursor)
