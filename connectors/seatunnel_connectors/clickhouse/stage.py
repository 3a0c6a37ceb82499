"""Writes one subtask's rows for one target to a staging table."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.clickhouse.client import insert_settings
from seatunnel_connectors.clickhouse.target import CHUNK, CHUNK_ROWS, KIND, ROW, Route
from seatunnel_core.api import Batch, Json, WriterContext
from seatunnel_core.kit.arrays import row_kinds, row_numbers
from seatunnel_core.kit.table_sink import Stage

_INSERT_BYTES = 32 << 20


class StagingTable(Stage):
    """A table beside the target. It is a numbered log of the rows, unless its parts can be moved in."""

    def __init__(self, route: Route, name: str, context: WriterContext) -> None:
        self._route = route
        self._name = name
        self._is_log = bool(route.target.key) or not route.moves_parts
        route.create_stage(name, as_log=self._is_log)
        self._held: list[pa.RecordBatch] = []
        # All the writers' chunks end up in one table, where the last row of a key wins.
        self._chunk = context.round << 48 | context.subtask << 32
        self._rows = self._held_rows = self._chunk_rows = self._chunk_bytes = 0

    def write(self, batch: Batch) -> None:
        rows, size = batch.data, batch.data.nbytes
        if self._is_log:
            rows = rows.append_column(CHUNK, pa.repeat(self._chunk, len(batch)))
            rows = rows.append_column(ROW, pc.add(row_numbers(len(batch)), self._rows))
            rows = rows.append_column(KIND, row_kinds(batch))
        if batch.kinds is None:
            self._held.append(rows)
        else:  # a removal has NULLs that its columns may not take
            keys = rows.select([*self._route.target.key, CHUNK, ROW, KIND])
            removals = batch.removals()
            self._held += [rows.filter(pc.invert(removals)), keys.filter(removals)]
        self.held_bytes += size
        self._held_rows += len(batch)
        self._rows += len(batch)
        self._chunk_rows += len(batch)
        self._chunk_bytes += size
        if self._chunk_rows >= CHUNK_ROWS or self._chunk_bytes >= 4 * _INSERT_BYTES:
            self._chunk += 1
            self._chunk_rows = self._chunk_bytes = 0
        if self.held_bytes >= _INSERT_BYTES or self._held_rows >= self._route.options.bulk_size:
            self.flush()

    def flush(self) -> None:
        table, size = self._route.beside(self._name), self._route.options.bulk_size
        parts = [part for part in self._held if len(part)]
        for schema in dict.fromkeys(part.schema for part in parts):
            rows = pa.Table.from_batches(part for part in parts if part.schema == schema)
            for start in range(0, len(rows), size):
                self._route.client.insert(table, rows.slice(start, size), **insert_settings())
        self._held = []
        self._held_rows = self.held_bytes = 0

    def finish(self) -> Json:
        return self._rows
