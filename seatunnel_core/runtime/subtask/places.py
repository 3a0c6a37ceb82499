"""Gives each batch the places by which an error or a bad row names its rows. See docs/failures.md."""

from __future__ import annotations

from functools import partial

import pyarrow as pa

from seatunnel_core.api import Batch
from seatunnel_core.kit import Places, RawBatch
from seatunnel_core.kit.json_text import render_json
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.privacy import safe_origin
from seatunnel_core.plan.step import SourceStep

_LONGEST_VALUE = 100


def place_at_source(plan: Plan, source: SourceStep, batch: Batch) -> Batch:
    """A source's batch with its own places, or else those of its key. They show no secret or masked value."""
    table, key = batch.table.id, () if batch.places else _fetched_key(source, batch)
    if batch.places:
        places = batch.places
    elif key:
        places = Places(partial(_by_key, plan, batch.data.select(key)), range(len(batch)))
    else:
        return batch

    def describe(number: int) -> str:
        words = places.describe(number)
        if source in plan.unmasked_steps:
            words = safe_origin(source, table, words, key, has_own_key=places.has_key)
        return plan.secrets.mask(words)

    return batch.placed(Places(describe, places.numbers))


def place_by_raw_key(plan: Plan, batch: RawBatch, index: int) -> str | None:
    """The place of an unparsed row, if its source can tell its key. No such row is on its way to a Mask."""
    key = batch.read_key(batch.rows[index].as_py()) if batch.read_key else None
    return None if key is None else _by_key(plan, key, 0)


def _fetched_key(source: SourceStep, batch: Batch) -> tuple[str, ...]:
    """The batch's key, unless the source may have left some of it NULL because no step reads it."""
    key = batch.table.key()
    fetched = source.plugin.needed_columns.get(batch.table.id, batch.table.names)
    return key if all(name in fetched for name in key) else ()


def _by_key(plan: Plan, keys: pa.RecordBatch, row: int) -> str:
    parts = []
    for name, column in zip(keys.schema.names, keys.columns, strict=True):
        # Masked before it is shortened, which might cut a secret in two.
        value = plan.secrets.mask(render_json(column.slice(row, 1))[0].as_py())
        parts.append(f"{name} = {value[:_LONGEST_VALUE]}{'...' if len(value) > _LONGEST_VALUE else ''}")
    return f"the row with {' and '.join(parts)}"
