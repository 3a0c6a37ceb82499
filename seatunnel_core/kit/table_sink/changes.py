"""Reduces changes to their net effect: those of rows by key, and those of a table's columns by kind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import SchemaChange, Table
from seatunnel_core.kit import REMOVALS, ColumnChange
from seatunnel_core.kit.arrays import row_numbers, unchunked
from seatunnel_core.kit.json_text import render_json


@dataclass(frozen=True)
class Changes:
    """The net effect of some changes. To apply it, delete the rows with these `keys`, and then add `rows`."""

    keys: pa.Table
    """Every key that was touched, once. It has only the key's columns."""
    rows: pa.Table
    """The last version of each row that is still there."""

    @classmethod
    def of(cls, rows: pa.Table, kinds: pa.ChunkedArray, key: Sequence[str]) -> Self:
        """Reduce rows that are in the order in which they happened, each with its RowKind."""
        last = last_row_of_each_key([rows[name] for name in key])
        latest = rows.take(last)
        is_gone = pc.is_in(kinds.take(last), pa.array(REMOVALS, pa.int8()))
        return cls(latest.select(key), latest.filter(pc.invert(is_gone)))


def last_row_of_each_key(key_columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Int64Array:
    """The numbers of the rows that no later row has the key of, in order."""
    keys = {str(number): _groupable(column) for number, column in enumerate(key_columns)}
    numbered = pa.table({**keys, "row": row_numbers(len(key_columns[0]))})
    return numbered.group_by(list(keys)).aggregate([("row", "max")])["row_max"].combine_chunks().sort()


def _groupable(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A nested column as JSON, since Arrow cannot group by one. Any other as it is."""
    if not pa.types.is_nested(column.type):
        return column
    return render_json(unchunked(column) if isinstance(column, pa.ChunkedArray) else column)


def column_changes(before: Table, event: SchemaChange) -> set[ColumnChange]:
    """What a schema change does to a table that had the columns of `before`."""
    old = {event.renamed.get(column.name, column.name): column.type for column in before.columns}
    new = {column.name: column.type for column in event.table.columns}
    happened = {
        ColumnChange.RENAME: bool(event.renamed),
        ColumnChange.ADD: bool(new.keys() - old.keys()),
        ColumnChange.DROP: bool(old.keys() - new.keys()),
        ColumnChange.RETYPE: any(old[name] != new[name] for name in old.keys() & new.keys()),
    }
    return {change for change, has_happened in happened.items() if has_happened}
