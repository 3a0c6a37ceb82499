"""Follows masked columns back from a Mask, so that their values do not get out before they reach it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seatunnel_core.api import (
    BadRow,
    Batch,
    Column,
    ConfigError,
    SeaTunnelError,
    Table,
    TableId,
    Transform,
    TransientError,
)
from seatunnel_core.plan.step import SourceStep, Step, TransformStep

_HIDDEN = "<masked>"
_NOT_SHOWN = (
    "Its message is not shown, since it may quote a masked value. To see it, put this step after the Mask."
)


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
    if not step.inputs:  # the places that later steps get have been made safe at the source
        key = [name for table in step.output_tables if table.id == row.table for name in table.key()]
        origin = safe_origin(step, row.table, origin, key, has_own_key=row.origin_has_key)
    return replace(row, origin=origin, raw=None)


def safe_origin(
    source: SourceStep, table: TableId, origin: str, quoted: Collection[str], *, has_own_key: bool
) -> str:
    """The place of a row in a source that feeds a Mask, without what may be a masked value.

    It may quote the columns `quoted`. If it `has_own_key`, it quotes a key that need not be a column.
    """
    # Of a table or a column that a stream has brought since the planning, nothing is known.
    planned = [known for known in source.output_tables if known.id == table]
    private = private_columns(source, table)
    if has_own_key or not planned or set(quoted) - (set(planned[0].names) - private):
        return "a row whose key is not shown"
    for name in private:  # a partition's folder
        origin = re.sub(rf"({re.escape(name)}=)[^/]*/", rf"\1{_HIDDEN}/", origin)
    return origin


def announce_private_columns(source: SourceStep) -> None:
    """Tell a source which of its columns are masked later, so that it keeps them out of its position."""
    for table in source.output_tables:
        if private := private_columns(source, table.id):
            source.plugin.keep_private(table.id, frozenset(private))


@contextmanager
def without_values(step: TransformStep) -> Iterator[None]:
    """Take what may be a masked value out of the errors of a transform that is `seeing_unmasked` rows."""
    try:
        yield
    except SeaTunnelError as error:
        if not isinstance(error, ConfigError):
            error.message = _safe_message(step, error.message)
            error.args = (error.message,)
        raise
    except Exception as error:
        kind = TransientError if isinstance(error, ConnectionError | TimeoutError) else SeaTunnelError
        raise kind(f"{type(error).__name__}. {_NOT_SHOWN}") from None


def _safe_message(step: TransformStep, message: str) -> str:
    if step.plugin.may_quote_values:
        return f"it failed. {_NOT_SHOWN}"
    names = {name for table in (*step.input_tables, *step.output_tables) for name in table.names}
    quoted_names = "|".join(re.escape(repr(name)) for name in names)
    # A value may have quotes of its own, so all up to the last quote goes.
    return re.sub(rf"(?s)({quoted_names})|(?<!\w)(['\"]).*\2", lambda match: match[1] or _HIDDEN, message)
