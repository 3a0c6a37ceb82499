"""An epoch that no one process sees through: one begins it, others run its subtasks, and one commits it.

What they tell each other is in the job's store, under the lease, which the run keeps between its processes.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress

from seatunnel_core.api import Json, SeaTunnelError, TransientError
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runs.driver import EpochDriver
from seatunnel_core.runs.state import open_ledger
from seatunnel_core.runtime.context import SubtaskResult
from seatunnel_core.runtime.coordinator.lease import RunIdentity, seconds_unattended
from seatunnel_core.runtime.coordinator.session import Session
from seatunnel_core.runtime.distributed.worker_spec import check_same_job, run_assignment
from seatunnel_core.runtime.limits import UNBOUNDED, EpochBounds
from seatunnel_core.runtime.log import best_effort
from seatunnel_core.runtime.retries import Retries
from seatunnel_core.runtime.threads import run_on_threads
from seatunnel_core.state.ledger import LeaseLostError
from seatunnel_core.state.records import Handover, Report
from seatunnel_core.state.store import StateError


def hand_over_epoch(plan: Plan, identity: RunIdentity, bounds: EpochBounds = UNBOUNDED) -> Handover | None:
    """Begin an epoch for other processes to write. None if it is all left to the one that commits."""
    try:
        with EpochDriver(plan, identity, bounds, engine=run_on_threads) as driver:
            return Retries(plan.env).call(driver.hand_over)
    except SeaTunnelError as error:
        if error.table is None or plan.env.on_table_error != "continue":
            raise
        return None


def run_subtask(plan: Plan, run_id: str, number: int) -> SubtaskResult | None:
    """Run one subtask, and store its result. None if the run has no open epoch, and so no use for it."""
    ledger = open_ledger(plan)
    if (handed := ledger.read_handover(run_id)) is None:
        if ledger.read().lease is None:
            raise StateError(
                f"{ledger.store} is not the state that this run began with. Give all workers one."
            )
        return None
    lease, handover = handed
    if number in handover.results:
        return SubtaskResult.from_json(handover.results[number])
    check_same_job(plan, handover)
    renewed = 0.0

    def keep_the_lease() -> None:
        nonlocal renewed
        if time.monotonic() > renewed + min(2, plan.env.lease_timeout / 4):
            renewed = time.monotonic()
            with suppress(TransientError):
                ledger.renew(lease, seconds_unattended(plan.env))

    try:
        result = run_assignment(plan, handover.orders, handover.assignments[number], keep_the_lease)
        ledger.add_results(lease, {number: result.to_json()})
    except SeaTunnelError:
        if ledger.read_handover(run_id):
            raise
        give_up(plan, RunIdentity(run_id))  # the epoch was closed meanwhile, and that is the cause
        return None
    return result


def commit_results(plan: Plan, run_id: str, results: Sequence[Json]) -> Report:
    """Commit a run's open epoch, given the results of subtasks that could not store them themselves."""
    ledger = open_ledger(plan)
    if handed := ledger.read_handover(run_id):
        ledger.add_results(handed[0], dict(enumerate(results or [SubtaskResult(0).to_json()])))
    with EpochDriver(plan, RunIdentity(run_id, takes_over=True), engine=run_on_threads) as driver:
        return driver.commit()


def give_up(plan: Plan, identity: RunIdentity) -> None:
    """Close the run's open epoch, which stops its other subtasks, and discard what they have staged."""
    with best_effort("clean up after the failure"), suppress(LeaseLostError):
        ledger = open_ledger(plan)
        lease = ledger.read().lease
        holder = lease.holder if lease else None
        if holder is None or (holder.id == identity.id and holder.is_unattended):
            with Session(plan, ledger, identity) as session:
                if ledger.read().decision is None:
                    session.discard_staged()
