"""Verifies a whole job, one sink after another."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from seatunnel_core.api import TableId
from seatunnel_core.plan.building.planner import plan_described
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.rules.partitions import check_runnable
from seatunnel_core.plan.selection import StepTable
from seatunnel_core.plan.step import SinkStep
from seatunnel_core.runs.masks import check_masks_of_whole_job
from seatunnel_core.runs.named_tables import outputs_named, plan_with_listed_tables
from seatunnel_core.runs.state import open_session
from seatunnel_core.runtime.coordinator.lease import RunIdentity
from seatunnel_core.runtime.coordinator.session import Session
from seatunnel_core.verify.comparison import Comparison
from seatunnel_core.verify.outcome import Kind, Outcome
from seatunnel_core.verify.rehearsal import narrow
from seatunnel_core.verify.repair import find_refusal, mend, needs_repair
from seatunnel_core.verify.tally import Tally
from seatunnel_core.verify.targets import find_obstacle, tables_by_target


def verify_job(
    plan: Plan,
    names: Sequence[str] = (),
    *,
    outputs: Collection[StepTable] | None = None,
    repair: bool = False,
) -> list[Outcome]:
    """Compare the job's targets with what it would give now: all, or those of some tables or outputs.

    Without `repair` it takes no lease and writes nothing. With it, the outcomes are those after the repair.
    """
    check_runnable(plan)
    listed = plan_with_listed_tables(plan)
    if names:
        outputs = {output for name in names for output in outputs_named(listed, name)}
    outcomes = []
    with ExitStack() as stack:
        session = stack.enter_context(open_session(plan, RunIdentity())) if repair else None
        if session:
            session.finish()
        for sink in listed.sinks:
            targets = [
                (name, [table.id for table in tables])
                for name, tables in tables_by_target(sink)
                if outputs is None or any((sink.id, table.id) in outputs for table in tables)
            ]
            tables = [table for _, some in targets for table in some]
            if obstacle := find_obstacle(listed, sink):
                outcomes += [Outcome(sink.id, some, name, skipped=obstacle) for name, some in targets]
            elif tables and session:
                outcomes += _repair(listed, sink, tables, session)
            elif tables:
                outcomes += _verify(listed, sink, tables)
    return outcomes


def _verify(listed: Plan, sink: SinkStep, tables: Collection[TableId]) -> list[Outcome]:
    with _compared(listed, sink, tables, None) as comparison:
        for target in filter(needs_repair, comparison.targets):
            refusal = find_refusal(listed, comparison, target)
            deletes = target.outcome.count(Kind.extra) and not comparison.use_of_extras
            advice = "To mend these rows, add --repair." + (
                " That removes the extra ones." if deletes else ""
            )
            target.outcome.notes.append(refusal or advice)
        return [target.outcome for target in comparison.targets]


def _repair(listed: Plan, sink: SinkStep, tables: Collection[TableId], session: Session) -> list[Outcome]:
    with _compared(listed, sink, tables, session) as comparison:
        mendable = []
        for target in filter(needs_repair, comparison.targets):
            if refusal := find_refusal(listed, comparison, target):
                target.outcome.notes.append(refusal)
            else:
                mendable.append(target)
        before = [target.outcome for target in comparison.targets]
        if not mendable:
            return before
        mended = [table.id for target in mendable for table in target.tables]
        session.plan = plan = plan_described(listed.description, listed.name, session.plan.settings)
        step = narrow(plan, listed, sink.id, mended)
        check_masks_of_whole_job(plan)
        plan.resolve_quietly(connect=True)
        others = [target for target in comparison.targets if target not in mendable]
        is_in_doubt = any(needs_repair(target) or target.outcome.skipped for target in others)
        is_complete = len(tables) == len(sink.input_tables) and not is_in_doubt
        mend(session, step, comparison, mendable, is_complete=is_complete)
    # A trigger or a collation may keep a target from taking what it is given, so the result is checked.
    with _compared(listed, sink, mended, session) as comparison:
        after = {target.outcome.tables[0]: target.outcome for target in comparison.targets}
    for outcome in before:
        after.setdefault(outcome.tables[0], outcome).mended = outcome.mended
    return [after[outcome.tables[0]] for outcome in before]


@contextmanager
def _compared(
    listed: Plan, sink: SinkStep, tables: Collection[TableId], session: Session | None
) -> Iterator[Comparison]:
    with (
        tempfile.TemporaryDirectory(prefix="seatunnel-verify-") as folder,
        closing(Tally(Path(folder), keeps_rows=session is not None)) as tally,
        sink.blamed(),
    ):
        holder = session.identity.id if session else None
        comparison = Comparison(listed, sink.id, tables, tally, Path(folder), holder)
        comparison.run()
        yield comparison
