"""A DataFrame into a sink: an epoch that is handed over to Spark's tasks, and taken over by its commit."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from seatunnel_core.api import Column, ConfigError, Json, Table, TableId
from seatunnel_core.service import (
    Plan,
    RunIdentity,
    Settings,
    commit_results,
    datasets_of,
    give_up,
    hand_over_epoch,
    overwrites,
    run_assignment,
)
from seatunnel_core.spark.frames import FRAME, in_common_types, plan_with_frame


@dataclass
class _Staged(WriterCommitMessage):  # type: ignore[misc]
    """The result of one partition's subtask, on its way to the commit."""

    result: Json


class FrameWriter(DataSourceArrowWriter):  # type: ignore[misc]
    """Writes a DataFrame to a sink. Spark pickles it and calls each method elsewhere, so it holds no plan."""

    def __init__(self, sink: str, folder: str, table: str, schema: StructType, overwrite: bool) -> None:
        # A partition can be read only once, so trying again is left to Spark.
        self._job = f"sink {{ {sink}\n}}\nsource {{ {FRAME} {{}} }}\nenv {{ job.retry.times = 0 }}"
        self._folder = folder
        columns = tuple(Column(field.name, field.type) for field in to_arrow_schema(schema, timezone="UTC"))
        self._table = in_common_types(Table(TableId.parse(table), columns))
        state = Settings().state_folder(Path(folder, FRAME))
        self._settings = Settings(full_refresh=overwrite, state_dir=str(state))
        self._name = "write"
        self._run_id = RunIdentity().id
        sinks = self._planned().sinks
        if overwrite and not all(map(overwrites, sinks)):
            raise ConfigError('this sink cannot replace what its target holds. Use .mode("append").')
        # By its targets, so that the next write to them finishes a commit that a crash has cut short.
        targets = sorted(dataset.uri for sink in sinks for dataset in datasets_of(sink))
        self._name = f"dataframe_{hashlib.sha256(repr(targets).encode()).hexdigest()[:12]}"
        handover = hand_over_epoch(self._planned(), RunIdentity(self._run_id, "a DataFrame's write"))
        assert handover, "a new run repeats none"
        self._handover = handover

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Staged:
        """Stage one partition's rows."""
        number = TaskContext.get().partitionId()
        assignment = self._handover.assignments[0].model_copy(update={"subtask": number})
        result = run_assignment(self._planned(iterator), self._handover.orders, assignment, lambda: None)
        return _Staged(result.to_json())

    def commit(self, messages: Sequence[_Staged]) -> None:
        """Publish the rows of all the partitions."""
        commit_results(self._planned(), self._run_id, [message.result for message in messages])

    def abort(self, messages: Sequence[_Staged | None]) -> None:
        """Discard what the partitions have staged."""
        give_up(self._planned(), RunIdentity(self._run_id))

    def _planned(self, batches: Iterable[pa.RecordBatch] | None = None) -> Plan:
        return plan_with_frame(self._job, self._folder, self._name, self._settings, self._table, batches)
