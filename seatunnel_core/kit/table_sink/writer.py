"""The writer of every table sink: it fits each batch to its target, and passes it to that target's stage."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import (
    BadValueError,
    Batch,
    Column,
    DataError,
    Event,
    Json,
    SchemaChange,
    SinkWriter,
    Table,
    TableId,
    TransientError,
    WriterContext,
)
from seatunnel_core.kit import keys
from seatunnel_core.kit.table_sink.changes import column_changes
from seatunnel_core.kit.table_sink.loads import Staged
from seatunnel_core.kit.table_sink.planner import TableRules, TargetPlanner
from seatunnel_core.kit.table_sink.stages import Stage
from seatunnel_core.kit.table_sink.targets import Target
from seatunnel_core.kit.table_sink.types import TypeMap

_MOST_HELD_BYTES = 64 << 20


class TableWriter(SinkWriter):
    """Writes one subtask's rows, with a stage for each target that gets any."""

    def __init__(self, sink: TableRules[Any], context: WriterContext) -> None:
        self._sink = sink
        self._context = context
        self._destination = sink.connect()
        self._open = ExitStack()
        self._open.callback(self._destination.close)
        self._planner = TargetPlanner(sink, self._destination, context.transaction)
        self._planned = {table.id: table for table in sink.tables_to_load() if table.columns}
        self._latest = dict(self._planned)
        """Each table as its last schema change has left it."""
        self._stages: dict[TableId, tuple[str, Target[Any], Stage]] = {}

    def write(self, batch: Batch) -> None:
        target = self._target_of(batch.table)
        needs_key = self._sink.replaces_by_key() and not self._sink.stages_take_every_change
        if needs_key and not target.key:
            keys.refuse_removals(batch, self._sink.key_option)
        if type_map := self._destination.types:
            batch = _fitted(batch, target, type_map, self._sink.key_option)
        self._stage_for(target).write(batch)
        stages = [stage for _, _, stage in self._stages.values()]
        if sum(stage.held_bytes for stage in stages) > _MOST_HELD_BYTES:
            max(stages, key=lambda stage: stage.held_bytes).flush()

    def _target_of(self, table: Table) -> Target[Any]:
        if table.id in self._planned:
            return self._planner.target_of(self._planned[table.id])
        # A change stream can bring a new table before the plan has it. The commit would pass over its stage.
        target = self._planner.target_of(table)
        if self._destination.types or self._sink.marks_every_commit or target.modes.overwrites:
            raise TransientError(f"table {table.id} has appeared since this epoch began.")
        return target

    def _stage_for(self, target: Target[Any]) -> Stage:
        if target.id not in self._stages:
            name = f"{self._sink.stage_prefix}{self._context.name}_{len(self._stages)}"
            stage = self._destination.open_stage(target, name, self._context)
            self._open.callback(stage.close)
            self._stages[target.id] = name, target, stage
        return self._stages[target.id][2]

    def apply_event(self, event: Event) -> None:
        table = event.table
        if self._sink.stages_take_every_change:
            self._sink.check_table(table)
            self._stage_for(self._target_of(table)).apply_event(event)
            return
        if not isinstance(event, SchemaChange):
            super().apply_event(event)
            return
        # Fitted rows have the planned columns, so only a destination with no types can follow a change.
        accepted = () if self._destination.types else self._sink.get_capabilities().column_changes
        if refused := column_changes(self._latest.get(table.id, table), event).difference(accepted):
            kinds = ", ".join(sorted(change.name for change in refused))
            raise DataError(f"table {table.id} had a SchemaChange ({kinds}), which this sink cannot apply.")
        self._sink.check_table(table)
        self._latest[table.id] = table

    def prepare_commit(self) -> Json:
        staged = {}
        for name, target, stage in self._stages.values():
            stage.flush()
            staged[target.id] = Staged(name, target.types, stage.finish())
        return self._sink.info_format.pack_stages(staged)

    def close(self) -> None:
        self._open.close()


def _fitted(batch: Batch, target: Target[Any], type_map: TypeMap, key_option: str) -> Batch:
    """The written columns in the target's types. Raises BadValueError for a value that would change."""
    for name in target.key:
        keys.required(batch, name, key_option)
    kinds = batch.kinds if target.key else None
    if kinds is None:
        batch.refuse_unchanged(target.types)
    stays = None if kinds is None else pc.invert(batch.removals())
    arrays = {}
    for name, native in target.types.items():
        if stays is None or name in target.key or not stays.false_count:
            arrays[name] = type_map.fit(batch.data[name], name, native)
        else:
            arrays[name] = _fit_some(type_map, batch.data[name], name, native, stays)
    table = Table(batch.table.id, tuple(Column(name, array.type) for name, array in arrays.items()))
    return Batch(table, pa.record_batch(list(arrays.values()), table.arrow_schema), kinds)


def _fit_some(
    type_map: TypeMap, array: pa.Array, name: str, native: str, wanted: pa.BooleanArray
) -> pa.Array:
    """Fit the `wanted` values, and leave NULL in the place of the others, which need not fit."""
    if not wanted.true_count:
        return pa.nulls(len(array), type_map.to_arrow(native))
    try:
        fitted = type_map.fit(array.filter(wanted), name, native)
    except BadValueError as error:
        error.index = pc.indices_nonzero(wanted)[error.index].as_py()
        raise
    numbers = pc.subtract(pc.cumulative_sum(wanted.cast(pa.int64())), 1)
    return fitted.take(pc.if_else(wanted, numbers, None))
