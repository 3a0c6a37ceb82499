"""An epoch that no one process sees through: one begins it, others run its subtasks, and one commits it.

What they tell each other is in the job's store, under the lease, which the run keeps between its processes.
"""

from __future__ import annotations

import time
from contextlib import suppress

from seatunnel_core.api import SeaTunnelError, TransientError
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runtime.context import SubtaskResult, best_effort
from seatunnel_core.runtime.coordinator.lease import RunIdentity, seconds_unattended
from seatunnel_core.runtime.coordinator.session import Session
from seatunnel_core.runtime.distributed.worker_spec import check_same_job, run_assignment
from seatunnel_core.state.ledger import LeaseLostError, Ledger
from seatunnel_core.state.store import StateError


def run_subtask(plan: Plan, ledger: Ledger, run_id: str, number: int) -> SubtaskResult | None:
    """Run one subtask, and store its result. None if the run has no open epoch, and so no use for it."""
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
        give_up(plan, ledger, RunIdentity(run_id))  # the epoch was closed meanwhile, and that is the cause
        return None
    return result


def give_up(plan: Plan, ledger: Ledger, identity: RunIdentity) -> None:
    """Close the run's open epoch, which stops its other subtasks, and discard what they have staged."""
    with best_effort("clean up after the failure"), suppress(LeaseLostError):
        lease = ledger.read().lease
        holder = lease.holder if lease else None
        if holder is None or (holder.id == identity.id and holder.is_unattended):
            with Session(plan, ledger, identity) as session:
                if ledger.read().decision is None:
                    session.discard_staged()
