"""The reading side of a run: each source's enumerator, and its subtasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from seatunnel_core.api import Boundedness, Json, SourceSplit
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runtime.context import SubtaskResult
from seatunnel_core.runtime.coordinator.positions import position_of
from seatunnel_core.runtime.log import best_effort
from seatunnel_core.runtime.splits import SplitCoordinator
from seatunnel_core.runtime.subtask.loop import Subtask
from seatunnel_core.state.records import Position


class Readers:
    """Keeps the sources open from one epoch to the next. All positions are restored and taken here."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._coordinators: list[SplitCoordinator] = []
        self.subtasks: list[Subtask] = []

    def open(self, positions: Mapping[str, Position], *, is_resumed: bool = False) -> None:
        """Restore each source's enumerator from its position, if it has one, and make its subtasks."""
        for source in self._plan.sources:
            position, parallelism = positions.get(source.id), source.plugin.job.parallelism
            splits = SplitCoordinator(source, position, parallelism, is_resumed=is_resumed)
            self._coordinators.append(splits)
            for index in range(splits.parallelism):
                self.subtasks.append(Subtask(len(self.subtasks), index, splits, self._plan))

    def discover(self, *, only_unbounded: bool = False) -> None:
        """Have the enumerators look for splits."""
        for splits in self._coordinators:
            if not only_unbounded or splits.step.plugin.get_boundedness() is Boundedness.UNBOUNDED:
                splits.discover()

    def is_exhausted(self) -> bool:
        """Whether every reader has ended for good."""
        return all(subtask.finished for subtask in self.subtasks)

    def starts_from_now(self, stored: Mapping[str, Position]) -> dict[str, Position]:
        """The starting positions of the sources that have none `stored`, and that begin at this moment."""
        starts = {}
        for splits in self._coordinators:
            source = splits.step
            if source.plugin.is_incremental() and source.id not in stored and source.plugin.starts_from_now():
                unread: dict[int, list[SourceSplit]] = {reader: [] for reader in range(splits.parallelism)}
                starts[source.id] = position_of(self._plan, splits, unread, None, ended=False)
        return starts

    def positions(
        self, earlier: Mapping[str, Position], results: Sequence[SubtaskResult]
    ) -> dict[str, Position]:
        """Where each incremental source stands after an epoch. An idle one keeps its `earlier` position."""
        idle = self._plan.idle_ids("source")
        positions = {source: position for source, position in earlier.items() if source in idle}
        ended = not self._plan.streaming
        for splits in self._coordinators:
            source = splits.step
            unfinished = self._unfinished(splits, results)
            if source.plugin.is_incremental():
                before = earlier.get(source.id)
                positions[source.id] = position_of(self._plan, splits, unfinished, before, ended=ended)
            else:
                splits.snapshot(unfinished, ended=ended)  # which proves that every split was read
        return positions

    def paused_positions(self, results: Sequence[SubtaskResult]) -> dict[str, Position]:
        """Where every source stands after a round, incremental or not."""
        positions = {}
        for splits in self._coordinators:
            state, unfinished = splits.snapshot(self._unfinished(splits, results), ended=False)
            version = splits.step.plugin.state_version
            positions[splits.step.id] = Position(
                version=version, datasets=[], enumerator=state, splits=unfinished
            )
        return positions

    def _unfinished(
        self, splits: SplitCoordinator, results: Sequence[SubtaskResult]
    ) -> dict[int, Sequence[SourceSplit]]:
        """By reader of one source, the splits that its last round has left."""
        latest = {result.subtask: result for result in results}
        return {s.index: latest[s.number].splits for s in self.subtasks if s.splits is splits}

    def enumerator_states(self) -> dict[str, Json]:
        """By source, its enumerator's state, for another process to go on from."""
        return {splits.step.id: splits.enumerator_state() for splits in self._coordinators}

    def acknowledgements(self) -> dict[str, Json]:
        """By source, what it must tell its server once the sinks have published."""
        acknowledged = (splits for splits in self._coordinators if splits.step.plugin.is_acknowledged())
        infos = {splits.step.id: splits.acknowledgement() for splits in acknowledged}
        return {source: info for source, info in infos.items() if info is not None}

    def notify_complete(self, epoch: int) -> None:
        """Tell the readers, and then the enumerators, that an epoch is committed."""
        listeners: list[Subtask | SplitCoordinator] = [*self.subtasks, *self._coordinators]
        for listener in listeners:
            with best_effort("tell a source of the commit"):
                listener.notify_complete(epoch)

    def close(self) -> None:
        """Close the readers and the enumerators."""
        for subtask in self.subtasks:
            subtask.close()
        for splits in self._coordinators:
            with best_effort("close an enumerator"):
                splits.close()
