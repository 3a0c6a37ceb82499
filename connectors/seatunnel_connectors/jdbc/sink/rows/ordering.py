"""Orders an epoch's steps so that the unique and foreign keys of existing targets cannot spoil it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import Constraint
from seatunnel_connectors.jdbc.sink.rows import swaps
from seatunnel_connectors.jdbc.sink.rows.stage import StageSteps
from seatunnel_connectors.jdbc.sink.rows.target_rows import TargetRows
from seatunnel_connectors.jdbc.sink.steps import (
    ApplyStage,
    Attempt,
    Branch,
    Execute,
    ExpectNothing,
    Guard,
    Guarded,
    Step,
)
from seatunnel_connectors.jdbc.sink.targets.target import Target
from seatunnel_core.api import TableId


def needs_ordering(rows: TargetRows) -> bool:
    """Whether the target has a key that makes the order of changes matter."""
    is_linked = any(one.kind in ("foreign", "referred") for one in rows.target.constraints)
    return is_linked or bool(rows.target.referrers) or swaps.can_swap(rows.stages)


def in_safe_order(dialect: Dialect, targets: Sequence[TargetRows]) -> list[Step]:
    """The steps of targets that need ordering. `targets` has each table before those that refer to it.

    Up to three ways are tried. The usual one deletes a parent row last, after its children have been moved or
    deleted. The thorough one also frees unique values first, and checks foreign keys only after all writes.
    The last deletes first, with a count to prove that no delete cascaded, and names what it cannot apply.
    """
    if not targets:
        return []
    last_resort = [step for one in targets for step in one.in_turn()]
    deletes_parents = any(one.deletes_parents for one in targets)
    if deletes_parents:
        guards = [guard for one in targets for guard in _guards(dialect, one, targets)]
        last_resort = [Guarded(guards, last_resort)]
    if dialect.loader.restore_checks:
        last_resort.insert(0, Execute(dialect.loader.restore_checks))
    steps: list[Step] = [Attempt(_usually(targets), [Attempt(_thoroughly(dialect, targets), last_resort)])]
    outside = [guard for one in targets for guard in _guards_outside(dialect, one.target)]
    return [Guarded(outside, steps)] if deletes_parents and outside else steps


def in_any_order(dialect: Dialect, steps: list[Step], targets: Sequence[Target]) -> list[Step]:
    """Steps that change different rows, made to work even if foreign keys allow them in no order."""
    links = [one for target in targets for one in target.constraints if one.kind in ("foreign", "referred")]
    if not (links and steps):
        return steps
    together: list[Step] = [*map(Execute, dialect.loader.together(list(_statements(steps))))]
    for breaches, remedy in {one.breaches: one.remedy for one in links if one.breaches}.items():
        problem = f"the load would leave rows that break a foreign key. To allow them, run: {remedy};"
        together.append(ExpectNothing(dialect.sql.limited(breaches, 1), problem))
    return [Attempt(steps, together, of=targets[0].first_input)]


def _statements(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Branch):  # whose first way suits every stage
            yield from _statements(step.then)
        elif isinstance(step, Attempt):
            yield from _statements(step.otherwise)
        else:
            assert isinstance(step, ApplyStage | Execute)
            yield step.sql


def _usually(targets: Sequence[TargetRows]) -> list[Step]:
    first: list[Step] = []
    last: list[Step] = []
    for one in targets:
        if not one.deletes_parents:
            first += one.in_turn()
            continue
        last = one.sweep + last
        for steps in one.stage_steps():
            first += steps.ready + steps.writes + steps.rest
            last = steps.deletes + last
    return first + last


def _thoroughly(dialect: Dialect, targets: Sequence[TargetRows]) -> list[Step]:
    """It goes in rounds. A table has all its stages in the first, unless they must come one after another."""
    rounds: dict[int, StageSteps] = {}
    deletes: list[Step] = []
    for one in targets:
        deletes = one.sweep + deletes
        rounds.setdefault(0, StageSteps()).ready.extend(one.opening)
        for number, steps in enumerate(one.stage_steps()):
            current = rounds.setdefault(number if one.is_ordered else 0, StageSteps())
            current.ready.extend(steps.ready)
            if one.is_ordered or number == 0:
                stages = [one.stages[number]] if one.is_ordered else one.stages
                for_absent = one.stages if one.sweep and number == 0 else ()
                current.ready.extend(swaps.make_way(one.into, stages, for_absent=for_absent))
            current.writes.extend(steps.writes)
            current.rest.extend(steps.rest)
            deletes = steps.deletes + deletes
    tables = [one.target for one in targets]
    ordered: list[Step] = []
    for current in rounds.values():
        ordered += current.ready + in_any_order(dialect, current.writes, tables) + current.rest
    return ordered + in_any_order(dialect, deletes, tables)


def _guards(dialect: Dialect, rows: TargetRows, targets: Sequence[TargetRows]) -> Iterator[Guard]:
    """For a table that a delete may reach: a count of the rows that this epoch has no change for."""
    target = rows.target
    is_reached = any(other.target.referrers.get(target.id) for other in targets)
    if rows.is_swept or not (is_reached or target.shape.refers_to_itself):
        return
    if not all(one.layout.keys for one in rows.stages):
        return
    untouched = [
        f"NOT EXISTS (SELECT 1 FROM {one.name} staged WHERE {dialect.loader.same_key('kept', one.layout)})"
        for one in rows.stages
    ]
    remedies = " ".join(f"{one.remedy};" for one in target.constraints if one.kind == "foreign")
    problem = (
        f"a delete would cascade to rows of {target.id} that the source has kept, and it cannot wait, since "
        f"another row needs its unique value. Run with --full-refresh, or run: {remedies}"
    )
    yield Guard(_count(dialect, target.id, target.constraints, untouched), target.first_input, problem)


def _guards_outside(dialect: Dialect, target: Target) -> Iterator[Guard]:
    """The source may have moved such rows to another parent, which only a run of their table would tell."""
    for child, constraints in target.left_behind.items():
        problem = f"a delete would cascade to {child}, which this run leaves out. Load the two together."
        yield Guard(_count(dialect, child, constraints, []), target.first_input, problem)


def _count(
    dialect: Dialect, table: TableId, constraints: Sequence[Constraint], conditions: Sequence[str]
) -> str:
    """A query whose result falls if a row is deleted, or if one of its foreign keys is set to NULL."""
    linking = {name for one in constraints if one.kind == "foreign" for name in one.columns}
    total = " + ".join(["count(*)", *(f"count({dialect.sql.quote(name)})" for name in sorted(linking))])
    meant = " AND ".join(conditions) or "1 = 1"
    return f"SELECT {total} FROM {dialect.sql.quote_table(table)} kept WHERE {meant}"
