"""Opens a planned job's state, to look at it or to hold its lease."""

from __future__ import annotations

from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.step import SourceStep
from seatunnel_core.runtime.coordinator.lease import RunIdentity
from seatunnel_core.runtime.coordinator.positions import measure_lag
from seatunnel_core.runtime.coordinator.session import Session
from seatunnel_core.state.ledger import JobState, Ledger
from seatunnel_core.state.opening import open_store


def open_session(plan: Plan, identity: RunIdentity) -> Session:
    """A session of the job. Entering it takes the lease."""
    return Session(plan, open_ledger(plan), identity)


def open_ledger(plan: Plan) -> Ledger:
    """The job's records in its store."""
    store = open_store(plan.settings.state_folder(plan.path), plan.settings.store_url())
    return Ledger(store, plan.state_name, plan.window.key if plan.window else "")


def loaded_sinks(plan: Plan) -> list[str]:
    """The ids of the sinks that have had their first load."""
    states = {} if plan.run.full_refresh else open_ledger(plan).read().checkpoint.sinks
    return [sink for sink, state in states.items() if state.loaded]


def read_state(plan: Plan) -> JobState:
    """The job's lease, position, pending commit and history, as they are now."""
    return open_ledger(plan).read()


def current_lag(plan: Plan) -> dict[SourceStep, int | None]:
    """How much each source has waiting after the stored position. None where only a run can tell."""
    return measure_lag(plan, read_state(plan).checkpoint)
