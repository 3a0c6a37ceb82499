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
from seatunnel_core.plan.plan import Plan, datasets_of
from seatunnel_core.plan.rules.checks import overwrites
from seatunnel_core.plan.settings import Settings
from seatunnel_core.runs.shared_epoch import give_up
from seatunnel_core.runtime.context import SubtaskResult
from seatunnel_core.runtime.coordinator.epoch import JobRun
from seatunnel_core.runtime.coordinator.lease import RunIdentity
from seatunnel_core.runtime.distributed.worker_spec import run_assignment
from seatunnel_core.runtime.limits import EpochBounds
from seatunnel_core.runtime.threads import run_on_threads
from seatunnel_core.service import open_ledger, open_session
from seatunnel_core.spark.frames import FRAME, in_common_types, plan_with_frame


@dataclass
class _Staged(WriterCommitMessage):  # type: ignore[misc]
    result: Json


class FrameWriter(DataSourceArrowWriter):  # type: ignore[misc]
    """Spark calls each method in another process. It is pickled, so it holds no plan."""

    def __init__(self, sink: str, folder: str, table: str, schema: StructType, overwrite: bool) -> None:
        # A partition can be read only once, so trying again is left to Spark.
        self._job = f"sink {{ {sink}\n}}\nsource {{ {FRAME} {{}} }}\nenv {{ job.retry.times = 0 }}"
        self._folder = folder
        columns = tuple(Column(field.name, field.type) for field in to_arrow_schema(schema, timezone="UTC"))
        self._table = in_common_types(Table(TableId.parse(table), columns))
        state = Settings().state_folder(Path(folder, FRAME))
        self._settings = Settings(full_refresh=overwrite, state_dir=str(state))
        self._name, self._run_id = "write", RunIdentity().id
        sinks = self._planned().sinks
        if overwrite and not all(map(overwrites, sinks)):
            raise ConfigError('this sink cannot replace what its target holds. Use .mode("append").')
        # By its targets, so that the next write to them finishes a commit that a crash has cut short.
        targets = sorted(dataset.uri for sink in sinks for dataset in datasets_of(sink))
        self._name = f"dataframe_{hashlib.sha256(repr(targets).encode()).hexdigest()[:12]}"
        with open_session(self._planned(), RunIdentity(self._run_id, "a DataFrame's write")) as session:
            (run := JobRun(session, run_on_threads)).begin()
            self._handover = run.hand_over(EpochBounds())

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Staged:
        number = TaskContext.get().partitionId()
        assignment = self._handover.assignments[0].model_copy(update={"subtask": number})
        result = run_assignment(self._planned(iterator), self._handover.orders, assignment, lambda: None)
        return _Staged(result.to_json())

    def commit(self, messages: Sequence[_Staged]) -> None:
        plan, results = (
            self._planned(),
            [message.result for message in messages] or [SubtaskResult(0).to_json()],
        )
        if handed := open_ledger(plan).read_handover(self._run_id):
            open_ledger(plan).add_results(handed[0], dict(enumerate(results)))
        with open_session(plan, RunIdentity(self._run_id, takes_over=True)) as session:
            (run := JobRun(session, run_on_threads)).begin()
            run.write(EpochBounds(), lambda progress: None)
            run.commit()

    def abort(self, messages: Sequence[_Staged | None]) -> None:
        give_up(plan := self._planned(), open_ledger(plan), RunIdentity(self._run_id))

    def _planned(self, batches: Iterable[pa.RecordBatch] | None = None) -> Plan:
        return plan_with_frame(self._job, self._folder, self._name, self._settings, self._table, batches)
