"""Writes one subtask's rows straight to an HBase table, which has no way to keep them out of sight."""

from __future__ import annotations

import time
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.hbase import cell_sets, types
from seatunnel_connectors.hbase.client import Client
from seatunnel_connectors.hbase.options import HbaseSinkOptions
from seatunnel_core import api
from seatunnel_core.api import Batch, RowKind, Table
from seatunnel_core.kit import REMOVALS, keys
from seatunnel_core.kit.arrays import cut_by_bytes
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.table_sink import Stage, last_row_of_each_key
from seatunnel_core.kit.text import text_bytes

_LONGEST_KEY = 32_767


class CellWriter(Stage):
    """Puts and deletes cells. `open_table` gives a table's options, and a client whose table is ready."""

    def __init__(self, open_table: Callable[[Table], tuple[HbaseSinkOptions, Client]]) -> None:
        self._open_table = open_table

    def write(self, batch: Batch) -> None:
        options, client = self._open_table(batch.table)
        row_keys = _row_keys(batch, options)
        values = {cell: types.encode(batch.data[name]) for name, cell in options.columns(batch.table).items()}
        if options.null_mode == "empty":
            values = {cell: array.fill_null(b"") for cell, array in values.items()}
        stays = pc.invert(batch.removals())
        reason = "every value is NULL, so HBase has no cell to keep. Set keep_rowkey_columns, or null_mode."
        refuse_rows(pc.and_(stays, pc.coalesce(*values.values()).is_null()), reason)
        rows = cell_sets.pack(row_keys, values, _versions(batch, options))
        if batch.kinds is not None:
            last = last_row_of_each_key([row_keys])
            nulls = {cell: array.is_null() for cell, array in values.items()}
            _delete(client, pa.table({"key": row_keys, "kind": batch.kinds, **nulls}).take(last))
            rows = rows.take(last).filter(stays.take(last))
        for start, stop in cut_by_bytes(rows, options.write_buffer_size):
            client.put(text_bytes(rows[start:stop]).to_pybytes())


def _row_keys(batch: Batch, options: HbaseSinkOptions) -> pa.BinaryArray:
    first, *others = names = options.rowkey_column
    if not others and pa.types.is_binary(batch.data[first].type):
        row_keys = keys.required(batch, first, "rowkey_column")
    else:
        row_keys = keys.joined(batch, names, options.rowkey_delimiter or "", "rowkey_column").cast(
            pa.binary()
        )
    keys.check_lengths(row_keys, _LONGEST_KEY, first)
    return row_keys


def _versions(batch: Batch, options: HbaseSinkOptions) -> pa.Int64Array | None:
    if not (name := options.version_column):
        return None
    versions = api.convert(keys.required(batch, name, "version_column"), api.Column(name, pa.int64()))
    refuse_rows(pc.less(versions, 0), "a cell's timestamp cannot be negative. Correct it.", name)
    return versions


def _delete(client: Client, changes: pa.Table) -> None:
    """Delete rows that are gone, and cells that are now NULL. The gateway takes a row at a time."""
    columns = changes.column_names[2:]
    is_due = pc.is_in(changes["kind"], pa.array(REMOVALS, pa.int8()))
    for column in columns:
        is_due = pc.or_(is_due, changes[column])
    due = changes.filter(is_due).to_pylist()
    for row in due:
        # Cells of other writers outlast an UPDATE_BEFORE, since the row may come back in the next batch.
        gone = [column for column in columns if row[column] or row["kind"] == RowKind.UPDATE_BEFORE]
        client.delete(row["key"], [] if row["kind"] == RowKind.DELETE else gone)
    if due:
        time.sleep(0.002)  # a delete also hides what is put later in the same millisecond
