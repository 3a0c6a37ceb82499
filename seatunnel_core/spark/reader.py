"""A source as a DataFrame: a partition for each subtask."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from seatunnel_core.api import Column, ConfigError, Table
from seatunnel_core.api.errors import suggest
from seatunnel_core.kit.table_names import by_ids_alone, find_table
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.settings import Settings
from seatunnel_core.runs.direct_read import batches_of
from seatunnel_core.runtime.distributed.worker_spec import Dealt, assign
from seatunnel_core.runtime.limits import EpochBounds
from seatunnel_core.runtime.splits import SplitCoordinator
from seatunnel_core.runtime.subtask.loop import Subtask
from seatunnel_core.spark.frames import FRAME, converted, in_common_types, plan_with_frame


class FrameReader(DataSourceReader):  # type: ignore[misc]
    """Reads everything, and keeps no position. It is pickled, so it holds no plan."""

    def __init__(
        self, source: str, folder: str, parallelism: int, table: str | None, schema: StructType | None
    ) -> None:
        self._job = f"source {{ {source}\n}}\nsink {{ {FRAME} {{}} }}\nenv {{ parallelism = {parallelism} }}"
        self._folder = folder
        self._table = table
        self.schema = schema or from_arrow_schema(
            in_common_types(self._planned()[1]).arrow_schema, prefer_timestamp_ntz=True
        )

    def partitions(self) -> list[InputPartition]:
        plan, _ = self._planned()
        source = plan.sources[0]
        with closing(SplitCoordinator(source, None, source.plugin.job.parallelism)) as splits:
            splits.discover()
            dealt = assign([Subtask(index, index, splits, plan) for index in range(splits.parallelism)])
        return [InputPartition(assignment) for assignment in dealt]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        (plan, found), assignment = self._planned(), partition.value
        wanted = to_arrow_schema(self.schema, timezone="UTC")
        table = Table(found.id, tuple(Column(found.column(f.name).name, f.type) for f in wanted))
        subtask = Subtask(assignment.subtask, assignment.index, Dealt(plan.sources[0], assignment), plan)
        with closing(batches_of(subtask, EpochBounds())) as batches:
            for batch in (batch for batch in batches if batch.table.id == table.id):
                yield converted(batch.data, in_common_types(table)).cast(wanted)

    def _planned(self) -> tuple[Plan, Table]:
        plan = plan_with_frame(self._job, self._folder, "read", Settings())
        plan.resolve_tables(connect=True)
        [source], tables = plan.sources, {str(table.id): table for table in plan.sources[0].output_tables}
        name = self._table or (next(iter(tables)) if len(tables) == 1 else "")
        found = find_table(name, by_ids_alone(table.id for table in tables.values()), "table")
        if found is None:
            raise ConfigError(
                f"set the option 'table' to one of its tables.{suggest(name, tables, 'tables')}"
            )
        name = str(found)
        if source.plugin.can_leave_out and len(tables) > 1:
            source.plugin.left_out = frozenset(t.id for other, t in tables.items() if other != name)
            plan.resolve_tables(connect=True)
        return plan, tables[name]
