"""The steps that apply an epoch's stages to their tables, in an order that foreign keys cannot spoil."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.sink import changes
from seatunnel_connectors.jdbc.sink.staged import StagedRows
from seatunnel_connectors.jdbc.sink.steps import Attempt, Guard, Guarded, Step, about
from seatunnel_connectors.jdbc.sink.target import ColumnMapping, Target


@dataclass(frozen=True)
class TargetSteps:
    """One target's stages in an epoch, and the steps that apply them."""

    target: Target
    stages: Sequence[tuple[ColumnMapping, StagedRows]]
    steps: list[Step]
    """They apply each stage in turn: its deletes, and then its other rows."""

    @property
    def deletes_parents(self) -> bool:
        """Whether it removes, by key, rows that other rows may refer to."""
        found = None if self.target.is_new else self.target.found
        is_parent = found and (found.referrers or found.refers_to_itself)
        return bool(is_parent) and any(stage.has_removals and stage.keys for _, stage in self.stages)


def in_safe_order(dialect: Dialect, targets: Sequence[TargetSteps]) -> list[Step]:
    """All the targets' steps, in an order in which no delete cascades to a row that should stay.

    `targets` has each table before those that refer to it. A parent row goes last, after its children have
    been moved or deleted. That order fails if a new row needs a unique value that a deleted one holds. The
    deletes then come first after all, and a count proves that nothing else went.
    """
    in_turn = [step for one in targets for step in one.steps]
    if not any(one.deletes_parents for one in targets):
        return in_turn
    first: list[Step] = []
    last: list[Step] = []
    for one in targets:
        if not one.deletes_parents:
            first += one.steps
            continue
        for number, (mapping, stage) in enumerate(one.stages):
            later = [other for _, other in one.stages[number + 1 :]]
            rows, deletes = changes.apply_apart(dialect, mapping, one.target.id, stage, later)
            first += about(mapping.table.id, rows)
            last = about(mapping.table.id, deletes) + last
    guards = [guard for one in targets if (guard := _guard(dialect, one, targets))]
    return [Attempt(first + last, otherwise=[Guarded(guards, in_turn)])]


def _guard(dialect: Dialect, loaded: TargetSteps, targets: Sequence[TargetSteps]) -> Guard | None:
    """For a table that a delete may cascade to: a count of the rows that this epoch has no change for."""
    target = loaded.target
    parents = [other.target.found for other in targets if other.target.found]
    is_reached = any(parent.referrers.get(target.id) for parent in parents)
    if target.is_new or not (is_reached or (target.found and target.found.refers_to_itself)):
        return None
    if not all(stage.keys for _, stage in loaded.stages):
        return None
    return Guard(
        changes.count_untouched(dialect, target.id, [stage for _, stage in loaded.stages]),
        target.first_input,
        f"a delete would cascade to rows of {target.id} that the source has kept, and it cannot "
        "wait, since another row needs its unique value. Drop that foreign key in the target, or run with "
        "--full-refresh.",
    )
