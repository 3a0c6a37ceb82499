"""The committer of every table sink: it proves each target's load at the gate, and has it published."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from seatunnel_core.api import (
    DataError,
    Json,
    SinkAggregatedCommitter,
    Table,
    TableId,
    Transaction,
    TransientError,
    about_table,
)
from seatunnel_core.kit.continuity import Marker
from seatunnel_core.kit.staging import StagingLostError
from seatunnel_core.kit.table_sink.destination import Destination
from seatunnel_core.kit.table_sink.loads import Load
from seatunnel_core.kit.table_sink.planner import TableRules, TargetPlanner
from seatunnel_core.kit.table_sink.targets import Target
from seatunnel_core.kit.timing import committing


class TableCommitter(SinkAggregatedCommitter):
    """Commits one epoch of one sink. Its targets are published one after another, and not all at once."""

    def __init__(self, sink: TableRules[Any], transaction: Transaction) -> None:
        self._sink = sink
        self._transaction = transaction

    def combine(self, infos: Sequence[Json]) -> Json:
        marker, loads = self._marker(self._transaction.lineage), []
        with closing(self._sink.connect()) as destination:
            planner = TargetPlanner(self._sink, destination, self._transaction)
            for target in planner.all_targets():
                load = self._load_for(target, infos)
                if self._transaction.is_resumed and (lost := self._lost_stages(destination, [load])):
                    raise StagingLostError(load.target, min(lost))
                has_work = load.stages or load.creates or (load.overwrites and target.exists)
                if not (has_work or destination.changes_without_rows(target)):
                    continue
                if self._is_published(destination, load, marker):  # or the commit would be passed over
                    raise TransientError(
                        f"{target.id} holds a later commit of this job than this run knows of."
                    )
                with (
                    about_table(None if planner.is_shared(target) else target.table.id),
                    committing(target.table.id),
                ):
                    prepared = destination.prepare(target, load)
                if prepared:
                    loads.append(prepared)
            self._check_baselines(destination)
        return self._sink.info_format.pack_loads(loads, marker) if loads else None

    def commit(self, info: Json) -> None:
        if info is None:
            return
        loads, lineage = self._sink.info_format.unpack_loads(info)
        marker = self._marker(lineage)
        with closing(self._sink.connect()) as destination:
            # Listed first, since a rival sweeps the stages only once it has stored their markers.
            lost = self._lost_stages(destination, loads)
            pending = [load for load in loads if not self._is_published(destination, load, marker)]
            # All are checked before any is published, so that abandoning the commit repeats no rows.
            for load in pending:
                self._check_same_place(load)
                self._check_same_types(destination, load)
                for stage in load.stages:
                    if stage.name in lost:
                        raise StagingLostError(load.target, stage.name)
            for load in pending:
                with committing(load.input_table):
                    destination.publish(load, marker)

    def _marker(self, lineage: str) -> Marker:
        return Marker(self._transaction.scope, self._transaction.token, self._transaction.epoch, lineage)

    def _load_for(self, target: Target[Any], infos: Sequence[Json]) -> Load:
        found = (self._sink.info_format.unpack_stage(info, target.id) for info in infos)
        stages = [stage for stage in found if stage]
        # The values were fitted to these types, and the system might round them to others.
        if any(list(stage.types.items()) != list(target.types.items()) for stage in stages):
            raise TransientError(f"the columns of {target.id} changed during the load.")
        return Load(
            target.id,
            target.types,
            list(target.key),
            target.creates,
            target.modes.overwrites,
            stages,
            input_table=target.table.id,
            datasets=self._datasets_of(target.table.id),
        )

    def _datasets_of(self, table: TableId) -> list[str]:
        # By its id alone, since a recovery does not know the table's columns.
        return sorted(dataset.uri for dataset in self._sink.get_datasets(Table(table)))

    def _check_same_place(self, load: Load) -> None:
        """Raise if the options, by which the kit connects, now lead to another database than they did."""
        if load.input_table and (datasets := self._datasets_of(load.input_table)) != load.datasets:
            raise DataError(
                f"the pending rows are for {', '.join(load.datasets)}, but the sink now writes "
                f"{', '.join(datasets)}. Run `seatunnel state recover` with the variables and the options "
                "that they were loaded with."
            )

    def _check_same_types(self, destination: Destination[Any], load: Load) -> None:
        """Raise if the target has changed since the decision, so that the system might change values."""
        if not self._sink.marks_every_commit or (load.creates and load.overwrites):
            return
        found = destination.describe(load.target)
        if found is None:
            if not load.creates:
                raise DataError(
                    f"{load.target} has been dropped since its rows were staged. Create it again."
                )
            return
        for name, native in load.types.items():
            if found.get(name) != native:
                raise DataError(
                    f"the columns of {load.target} have changed since its rows were staged. "
                    f"Give it a column {name!r} of type {native} again."
                )

    def _is_published(self, destination: Destination[Any], load: Load, marker: Marker) -> bool:
        """The fence: whether the target's marker shows this commit, or a later one."""
        if not self._sink.marks_every_commit:
            return False
        return marker.is_among(destination.read_markers(load.target, self._transaction) or ())

    def _lost_stages(self, destination: Destination[Any], loads: Sequence[Load]) -> set[str]:
        """The names of the loads' stages that are gone. Without markers, a sink checks its own."""
        if not self._sink.marks_every_commit:
            return set()
        present = destination.list_stages(f"{self._sink.stage_prefix}{self._transaction.name}")
        return {stage.name for load in loads for stage in load.stages}.difference(present)

    def _check_baselines(self, destination: Destination[Any]) -> None:
        for table in self._sink.tables:
            baseline, target = self._transaction.baselines.get(str(table.id)), self._sink.locate(table)
            if baseline and baseline != destination.fingerprint(target):
                raise TransientError(
                    f"the job reads and overwrites {target}, which another writer has changed since the run "
                    "began. The overwrite would lose those changes."
                )
