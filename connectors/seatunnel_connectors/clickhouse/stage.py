"""Writes one subtask's rows to staging tables."""

from __future__ import annotations

from collections.abc import Mapping
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.clickhouse.client import Server
from seatunnel_connectors.clickhouse.target import CHUNK, CHUNK_ROWS, KIND, ROW, STAGING, Target
from seatunnel_connectors.clickhouse.values import fit
from seatunnel_core.api import BadValueError, Batch, Json, RowKind, SinkWriter, TableId, WriterContext
from seatunnel_core.kit import keys
from seatunnel_core.kit.arrays import row_numbers

_INSERT_BYTES = 32 << 20
_HELD_BYTES = 64 << 20


def insert_settings(token: str | None = None) -> dict[str, object]:
    """With no token the server goes by content, and would drop a block that looks like an earlier one."""
    return {
        "insert_deduplication_token": token or uuid4().hex,
        "async_insert": 0,
        "max_partitions_per_insert_block": 0,
    }


class StagingWriter(SinkWriter):
    def __init__(self, server: Server, context: WriterContext, targets: Mapping[TableId, Target]) -> None:
        self._server = server
        self._context = context
        self._targets = targets
        self._zone = server.time_zone()
        self._stages: dict[str, _Stage] = {}

    def write(self, batch: Batch) -> None:
        target = self._targets[batch.table.id]
        if target.name not in self._stages:
            name = f"{STAGING}{self._context.name}_{len(self._stages)}"
            self._stages[target.name] = _Stage(self._server, target, name, self._context.subtask, self._zone)
        self._stages[target.name].add(batch)
        if sum(stage.held_bytes for stage in self._stages.values()) > _HELD_BYTES:
            max(self._stages.values(), key=lambda stage: stage.held_bytes).flush()

    def prepare_commit(self) -> Json:
        for stage in self._stages.values():
            stage.flush()
        return {
            target: [stage.name, stage.target.types, stage.rows] for target, stage in self._stages.items()
        }


class _Stage:
    def __init__(self, server: Server, target: Target, name: str, subtask: int, zone: str) -> None:
        target.create_stage(server, name, as_log=target.is_logged)
        self._server = server
        self.target = target
        self.name = name
        self._zone = zone
        self._held: list[pa.RecordBatch] = []
        self._held_rows = self.held_bytes = 0
        self._chunk = subtask << 32  # the subtasks' chunks end up in one table
        self.rows = self._chunk_rows = self._chunk_bytes = 0

    def add(self, batch: Batch) -> None:
        key = self.target.options.primary_key
        for name in key:
            keys.required(batch, name, "primary_key")
        if key and batch.kinds is not None:
            gone = batch.removals()  # they may have nothing but their key
            parts = [
                self._fitted(batch, list(self.target.types), pc.invert(gone)),
                self._fitted(batch, key, gone),
            ]
        else:
            batch.refuse_unchanged(self.target.types)
            parts = [self._fitted(batch, list(self.target.types))]
        size = batch.data.nbytes
        self._held += filter(len, parts)
        self._held_rows += len(batch)
        self.held_bytes += size
        self.rows += len(batch)
        self._chunk_rows += len(batch)
        self._chunk_bytes += size
        if self._chunk_rows >= CHUNK_ROWS or self._chunk_bytes >= 4 * _INSERT_BYTES:
            self._chunk, self._chunk_rows, self._chunk_bytes = self._chunk + 1, 0, 0
        if self._held_rows >= self.target.options.bulk_size or self.held_bytes >= _INSERT_BYTES:
            self.flush()

    def _fitted(self, batch: Batch, names: list[str], keep: pa.BooleanArray | None = None) -> pa.RecordBatch:
        rows = row_numbers(len(batch)) if keep is None else pc.indices_nonzero(keep).cast(pa.int64())
        batch = batch if keep is None else batch.filter(keep)
        if not len(batch):
            return batch.data
        try:
            columns = {
                name: fit(batch.data[name], name, self.target.types[name], self._zone) for name in names
            }
        except BadValueError as error:
            error.index = rows[error.index].as_py()
            raise
        if self.target.is_logged:
            inserts = pa.repeat(pa.scalar(RowKind.INSERT, pa.int8()), len(batch))
            columns[CHUNK] = pa.repeat(self._chunk, len(batch))
            columns[ROW] = pc.add(rows, self.rows)
            columns[KIND] = inserts if batch.kinds is None else batch.kinds
        return pa.record_batch(columns)

    def flush(self) -> None:
        size = self.target.options.bulk_size
        for schema in dict.fromkeys(part.schema for part in self._held):
            data = pa.Table.from_batches(part for part in self._held if part.schema == schema)
            for start in range(0, len(data), size):
                self._server.insert(
                    self.target.beside(self.name), data.slice(start, size), **insert_settings()
                )
        self._held, self._held_rows, self.held_bytes = [], 0, 0
