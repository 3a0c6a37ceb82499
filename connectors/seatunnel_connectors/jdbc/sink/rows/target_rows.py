"""All that an epoch does to the rows of one target."""

from __future__ import annotations

from collections.abc import Mapping

from seatunnel_connectors.jdbc.sink.rows import changes, history, removals
from seatunnel_connectors.jdbc.sink.rows.stage import StageSql, StageSteps, TargetSql
from seatunnel_connectors.jdbc.sink.staged import TableChanges
from seatunnel_connectors.jdbc.sink.steps import (
    Attempt,
    Step,
)
from seatunnel_core.api import TableId
from seatunnel_core.kit import TableMode


class TargetRows:
    """One target's stages, and the steps that apply them."""

    def __init__(self, into: TargetSql, epoch: Mapping[TableId, TableChanges]) -> None:
        target = into.target
        self.into = into
        self.target = target
        self.stages = [
            StageSql(into, mapping, stage)
            for mapping in target.mappings
            for stage in epoch.get(mapping.table.id, TableChanges()).stages
        ]
        is_truncated = epoch.get(target.first_input, TableChanges()).truncated and not target.is_new
        is_keyed_mirror = target.mode is TableMode.mirror and bool(target.mappings[0].keys)
        self.is_emptied = target.empties or (is_truncated and not (is_keyed_mirror or into.end))
        """Whether the load deletes all its rows first."""
        self.is_swept = not (target.is_new or self.is_emptied) and (target.is_whole or is_truncated)
        """Whether the rows that no stage has are removed."""
        self.opening: list[Step] = []
        """The steps that must come before all others."""
        self.sweep: list[Step] = []
        """Deletes that may come before the stages or after them."""
        if self.is_swept and into.end:
            self.opening = removals.remove_absent(into, [] if is_truncated else self.stages)
        elif self.is_swept:
            self.sweep = removals.remove_absent(into, self.stages)

    def stage_steps(self) -> list[StageSteps]:
        """Each stage's steps, with deletes that may wait until all the stages are written."""
        return [changes.steps_of(one, self.stages[number + 1 :]) for number, one in enumerate(self.stages)]

    def in_turn(self) -> list[Step]:
        """The steps that apply each stage in turn: its deletes, and then its other rows."""
        steps = self.opening + self.sweep
        for one in map(changes.steps_of, self.stages):
            steps += one.ready + one.deletes + one.writes + one.rest
        if self.target.mode is TableMode.history and self.target.is_new and not self.is_ordered and steps:
            return [Attempt([step for one in self.stages for step in history.add_first_versions(one)], steps)]
        return steps

    @property
    def is_ordered(self) -> bool:
        """Whether a stage may depend on the one before it."""
        return any(one.stage.has_changes or one.stage.then_truncated for one in self.stages)

    @property
    def deletes_parents(self) -> bool:
        """Whether it removes, by key, rows that other rows may refer to."""
        is_parent = self.target.referrers or self.target.shape.refers_to_itself
        removes = self.sweep or any(one.stage.has_removals and one.stage.keys for one in self.stages)
        return bool(is_parent and removes) and not self.into.end
