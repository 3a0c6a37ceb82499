"""A subtask in another process: the orders that are sent out, and how they are carried out there."""

from __future__ import annotations

import hashlib
import secrets
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import cache
from importlib.metadata import version

from seatunnel_core.api import SeaTunnelError, SourceSplit, Table, TransientError
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.rules.engines import check_several_hosts
from seatunnel_core.plan.step import SourceStep
from seatunnel_core.plan.tables import describe_columns
from seatunnel_core.runtime.context import SubtaskResult, Work
from seatunnel_core.runtime.distributed.shared_folders import find_witnesses, place_witnesses
from seatunnel_core.runtime.limits import EpochBounds
from seatunnel_core.runtime.subtask.loop import Subtask
from seatunnel_core.runtime.threads import run_on_threads
from seatunnel_core.state.records import Assignment, Handover, Orders

_ATTEMPTS = 10**7  # more digits would not fit in the name of a staging table


def give_orders(plan: Plan, work: Work) -> Orders:
    return Orders(
        release=release(),
        host=socket.gethostname(),
        epoch=work.epoch,
        bounds=(work.bounds.seconds, work.bounds.rows, work.bounds.until_caught_up),
        job=work.job,
        transactions=dict(work.transactions),
        sink_states=dict(work.sink_states),
        steps={step.label: list(step.plugin.left_out) for step in plan.steps if not step.is_idle},
        skipped=plan.skipped,
        tables={s.id: {str(t.id): _digest(t) for t in s.output_tables} for s in plan.sources},
        witnesses=place_witnesses(plan, work.job),
    )


def assign(subtasks: Sequence[Subtask]) -> list[Assignment]:
    """Every split that there is now, dealt out in turn, since a worker cannot ask for more."""
    for splits in dict.fromkeys(subtask.splits for subtask in subtasks):
        splits.deal()
    assignments = []
    for subtask in subtasks:
        source, (dealt, no_more) = subtask.splits.step.id, subtask.splits.deliver(subtask.index)
        assignments.append(
            Assignment(
                subtask=subtask.number, source=source, index=subtask.index, splits=dealt, no_more=no_more
            )
        )
    return assignments


def follow_orders(plan: Plan, orders: Orders) -> Work:
    """Make a new plan of the same job into the coordinator's, or say why this process cannot take part."""
    check_release(orders.release)
    for step in plan.steps:
        step.is_idle = step.label not in orders.steps
        step.plugin.left_out = frozenset(orders.steps.get(step.label, ()))
    plan.skipped = orders.skipped
    if orders.host != socket.gethostname():
        check_several_hosts(plan, f"this run, on {orders.host} and {socket.gethostname()},")
    find_witnesses(plan, orders.witnesses)
    plan.resolve_tables(connect=True)
    newcomers = [_leave_out_new_tables(source, orders.tables[source.id]) for source in plan.sources]
    if any(newcomers):
        plan.resolve_tables(connect=False)
    # Engines repeat tasks, even side by side, and no two attempts may stage under one name.
    attempt = secrets.randbelow(_ATTEMPTS)
    return Work(
        orders.epoch,
        EpochBounds(*orders.bounds),
        orders.job,
        orders.transactions,
        orders.sink_states,
        attempt,
    )


def run_assignment(
    plan: Plan, orders: Orders, assignment: Assignment, watch: Callable[[], None]
) -> SubtaskResult:
    work = follow_orders(plan, orders)
    source = next(source for source in plan.sources if source.id == assignment.source)
    for sink in (sink for sink in plan.sinks if source in sink.inputs):
        plan.negotiate_relay(sink, work.transactions[sink.id])
    dealt = Dealt(source, assignment)
    with closing(Subtask(assignment.subtask, assignment.index, dealt, plan)) as subtask:
        run_on_threads([subtask], work, watch)
    # The epoch can end before the reader takes its splits, and those that do not come back count as read.
    [result], (untouched, _) = work.results, dealt.deliver(assignment.index)
    result.splits = [*result.splits, *untouched]
    return result


def job_digest(plan: Plan) -> str:
    """Of the job with its variables filled in. It is stored, so the secrets are left out."""

    def masked(value: object) -> object:
        if isinstance(value, Mapping):
            return sorted((key, masked(member)) for key, member in value.items())
        return [*map(masked, value)] if isinstance(value, list) else plan.secrets.mask(str(value))

    plugins = [[block.role, block.name, block.options] for block in plan.description.plugins]
    return _hashed(repr(masked([plan.env_block, plugins])))


def check_same_job(plan: Plan, handover: Handover) -> None:
    """Each process reads the job for itself. One that differs would take other rows for those planned."""
    if job_digest(plan) != handover.job_digest:
        raise SeaTunnelError(
            f"the job on {socket.gethostname()} is not the one that this run began with. Give every worker "
            "the same job file and variables, and run the job again."
        )


@cache
def release() -> str:
    return version("seatunnel-dagster")


def check_release(wanted: str) -> None:
    if wanted != release():
        raise SeaTunnelError(
            f"a worker on {socket.gethostname()} has seatunnel-dagster {release()}, and the coordinator has "
            f"{wanted}. Install the same version on both."
        )


def _digest(table: Table) -> str | None:
    return _hashed(f"{describe_columns(table)} {table.key()}") if table.columns else None


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _leave_out_new_tables(source: SourceStep, planned: dict[str, str | None]) -> bool:
    found = {str(table.id): table for table in source.output_tables}
    for name, digest in planned.items():
        if digest and (name not in found or _digest(found[name]) != digest):
            with source.blamed():
                raise TransientError(f"table {name} no longer has the columns that this run began with.")
    new = {table.id for name, table in found.items() if name not in planned}
    source.plugin.left_out |= new
    return bool(new)


class Dealt:
    """Stands in for the coordinator, with the splits that it has sent."""

    def __init__(self, step: SourceStep, assignment: Assignment) -> None:
        self.step = step
        self._assignment = assignment
        self._waiting = assignment.splits

    def deal(self) -> None:
        """They are dealt."""

    def request(self, reader: int) -> None:
        """It has all that there are."""

    def deliver(self, reader: int) -> tuple[list[SourceSplit], bool]:
        splits, self._waiting = self._waiting, []
        return splits, self._assignment.no_more

    def hand_back(self, reader: int) -> None:
        self._waiting = self._assignment.splits
