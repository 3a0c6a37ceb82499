"""A stage in local files, whose rows have dlt's names and the destination's types."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.dlt.columns import TargetColumns
from seatunnel_connectors.dlt.types import column_type
from seatunnel_core.api import Batch, Column, DataError, Event, Json, SchemaChange, Table
from seatunnel_core.kit import ColumnChange, keys
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.keys import refuse_removals
from seatunnel_core.kit.table_sink import Load, Stage, Staged
from seatunnel_core.kit.table_sink.changes import column_changes
from seatunnel_core.kit.table_sink.stages import FileStage, read_file_stages

FORMAT_VERSION = 1
"""Of the details of a stage, and of those of a load."""
COLUMN_CHANGES = frozenset({ColumnChange.ADD, ColumnChange.RETYPE})
"""A column that changes its type at the source keeps its own, and each value must still fit that."""


class FittedStage(Stage):
    """Fits the rows itself, since the kit knows neither dlt's names nor a column that comes in mid-epoch.

    It starts another file whenever the input's columns change, and after a truncate.
    """

    def __init__(
        self, path: Path, key: Sequence[str], columns: TargetColumns, inputs: Sequence[Table], subtask: int
    ) -> None:
        """`inputs` are the tables that go to this target."""
        self._path = path
        self._key = key
        self._columns = columns
        self._inputs = {table.id: table for table in inputs}
        self._subtask = subtask
        self._files: list[tuple[str, FileStage]] = []
        self._truncated_files: int | None = None
        """How many of the files came before the last truncate, if there was one."""
        self._file_columns: tuple[Column, ...] | None = None
        self._names: dict[str, str] = {}

    def write(self, batch: Batch) -> None:
        if not self._key:
            refuse_removals(batch, "primary_keys")
        is_new = batch.table.columns != self._file_columns
        names = self._columns.add(batch.table) if is_new else self._names
        fitted = self._fitted(batch, names)
        if is_new:
            self._file_columns, self._names = batch.table.columns, names
            self._start_file()
        self._files[-1][1].write(fitted)

    def _start_file(self) -> None:
        # The kit looks for a file of the stage's own name.
        name = f"{self._path.name}_{len(self._files)}" if self._files else self._path.name
        self._files.append((name, FileStage(self._path.with_name(name))))

    def apply_event(self, event: Event) -> None:
        table = event.table
        if isinstance(event, SchemaChange):
            # Its old values would stay, and be taken for those of a later column with that name.
            if column_changes(self._inputs.get(table.id, table), event) - COLUMN_CHANGES:
                raise DataError(
                    f"a column of table {table.id} was dropped or renamed, which this sink cannot apply. "
                    "Run the job with --full-refresh."
                )
        elif len(self._inputs) > 1:
            raise DataError(
                f"table {table.id} was truncated, but shares {self._columns.target} with other tables. "
                "Run the job with --full-refresh."
            )
        else:
            self._truncated_files, self._file_columns = len(self._files), None
        self._inputs[table.id] = table
        self._columns.add(table)

    def _fitted(self, batch: Batch, names: Mapping[str, str]) -> Batch:
        for name in self._key:
            keys.required(batch, name, "primary_keys")
        kinds = batch.kinds if self._key else None
        stays = pa.repeat(True, len(batch)) if kinds is None else pc.invert(batch.removals())
        batch.refuse_unchanged(names, stays)
        arrays = {}
        for name, written in names.items():
            values = batch.data[name]
            if self._columns.is_required(written):
                reason = "the value is NULL, which the target's column cannot hold. Replace it with COALESCE."
                refuse_rows(pc.and_(values.is_null(), stays), reason, name)
            if stays.false_count and name not in self._key:  # a removal's other values need not fit
                values = pc.if_else(stays, values, pa.scalar(None, values.type))
            arrays[written] = self._columns.type_map.fit(values, name, self._columns.types[written])
        table = Table(batch.table.id, tuple(Column(name, array.type) for name, array in arrays.items()))
        return Batch(table, pa.record_batch(list(arrays.values()), table.arrow_schema), kinds)

    def finish(self) -> Json:
        first = self._truncated_files or 0
        if not self._files[first:]:  # a stage with no rows must be seen to vanish too
            self._start_file()
            self._files[-1][1].write(Batch(Table(self._columns.target), pa.record_batch({})))
        return {
            "format": FORMAT_VERSION,
            "files": {name: file.finish() for name, file in self._files[first:]},
            "types": self._columns.types,
            "subtask": self._subtask,
            "truncates": self._truncated_files is not None,
        }

    def close(self) -> None:
        for _, file in self._files:
            file.close()


def details_of(owner: Staged | Load) -> dict[str, Any]:
    """What this sink has stored in a stage or a load."""
    if owner.details["format"] > FORMAT_VERSION:
        raise DataError("the staged rows are from a later release of seatunnel-dagster. Upgrade.")
    return dict(owner.details)


def after_truncates(load: Load) -> Load:
    """The load as an overwrite with the rows since its last truncate, if it has one."""
    details = [details_of(stage) for stage in load.stages]
    truncating = [number for number, one in enumerate(details) if one["truncates"]]
    if not truncating:
        return load
    if len({one["subtask"] for one in details}) > 1:  # nothing tells which of their rows came before it
        raise DataError(f"{load.target} was truncated while several subtasks wrote it. Set parallelism = 1.")
    return replace(load, overwrites=True, stages=load.stages[truncating[-1] :])


def read_stages(
    folder: Path, load: Load, types: Mapping[str, str]
) -> Iterator[tuple[list[pa.Array], pa.Array]]:
    """A load's batches in order: an array for each of `types`, and the kind of each row."""
    sizes = {name: size for stage in load.stages for name, size in details_of(stage)["files"].items()}
    files = [Staged(name, {}, size) for name, size in sizes.items()]
    arrow_types = {name: column_type(native).arrow for name, native in types.items()}
    for rows, kinds in read_file_stages(folder, replace(load, stages=files)):
        held = set(rows.schema.names)
        arrays = [rows[n] if n in held else pa.nulls(len(rows), kind) for n, kind in arrow_types.items()]
        yield arrays, kinds
