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
            self.opening = (
                self._truncate_before(0) if is_truncated else removals.remove_absent(into, self.stages)
            )
        elif self.is_swept:
            self.sweep = removals.remove_absent(into, self.stages)

    def stage_steps(self, *, deletes_wait: bool = True) -> list[StageSteps]:
        """Each stage's steps. If the `deletes_wait`, they may run after all the stages are written."""
        every = []
        for number, one in enumerate(self.stages, 1):
            every.append(changes.steps_of(one, self.stages[number:] if deletes_wait else ()))
            if one.stage.then_truncated:
                every[-1].rest.extend(self._truncate_before(number))
        return every

    def _truncate_before(self, number: int) -> list[Step]:
        """A row that comes straight back is not marked as removed, as when a source copies a table again."""
        following = []
        for one in self.stages[number:]:
            following.append(one)
            if one.stage.then_truncated:
                break
        return removals.remove_absent(self.into, following)

    def in_turn(self) -> list[Step]:
        """The steps that apply each stage in turn: its deletes, and then its other rows."""
        steps = self.opening + self.sweep
        for one in self.stage_steps(deletes_wait=False):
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
        removes = self.sweep or any(one.stage.has_removals and one.stage.keys for one in self.stages)
        return bool(self.target.is_parent and removes) and not self.into.end
