"""The steps that apply an epoch's stages to their tables, in an order that foreign keys cannot spoil."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect, as_json
from seatunnel_connectors.jdbc.sink import changes
from seatunnel_connectors.jdbc.sink.target import ColumnMapping, Target
from seatunnel_core.api import Json


@dataclass(frozen=True)
class TargetSteps:
    """What one target gets in an epoch."""

    target: Target
    stages: Sequence[tuple[ColumnMapping, Json]]
    steps: list[Json]
    """They apply each stage in turn: its deletes, and then its other rows."""

    @property
    def deletes_parents(self) -> bool:
        """Whether it removes, by key, rows that other rows may refer to."""
        found = None if self.target.is_new else self.target.found
        is_parent = found and (found.referrers or found.refers_to_itself)
        return bool(is_parent) and any(stage["has_removals"] and stage["keys"] for _, stage in self.stages)


def in_safe_order(dialect: Dialect, fillings: Sequence[TargetSteps]) -> list[Json]:
    """`fillings` has each table before those that refer to it.

    A parent row goes last, after its children have been moved or deleted: before that, ON DELETE CASCADE
    would take rows that the source has kept. That order fails if a new row needs a unique value that a
    deleted one holds. The deletes then come first after all, and a count proves that nothing else went.
    """
    in_turn = [step for filling in fillings for step in filling.steps]
    if not any(filling.deletes_parents for filling in fillings):
        return in_turn
    first: list[Json] = []
    last: list[Json] = []
    for filling in fillings:
        if not filling.deletes_parents:
            first += filling.steps
            continue
        for number, (mapping, stage) in enumerate(filling.stages):
            later = [other for _, other in filling.stages[number + 1 :]]
            rows, deletes = changes.apply_apart(dialect, mapping, filling.target.id, stage, later)
            about = {"of": as_json(mapping.table.id)}
            first += [step | about for step in rows]
            last[:0] = [step | about for step in deletes]
    guards = [guard for filling in fillings if (guard := _guard(dialect, filling, fillings))]
    return [{"shortcut": first + last, "otherwise": [{"guards": guards, "steps": in_turn}]}]


def _guard(dialect: Dialect, child: TargetSteps, fillings: Sequence[TargetSteps]) -> Json:
    """For a table that a delete may cascade to: a count of the rows that this epoch has no change for."""
    target = child.target
    parents = [other.target.found for other in fillings if other.target.found]
    is_reached = any(parent.referrers.get(target.id) for parent in parents)
    if target.is_new or not (is_reached or (target.found and target.found.refers_to_itself)):
        return None
    if not all(stage["keys"] for _, stage in child.stages):
        return None
    return {
        "sql": changes.count_untouched(dialect, target.id, [stage for _, stage in child.stages]),
        "of": as_json(target.mappings[0].table.id),
        "problem": f"a delete would cascade to rows of {target.id} that the source has kept, and it cannot "
        "wait, since another row needs its unique value. Drop that foreign key in the target, or run with "
        "--full-refresh.",
    }
