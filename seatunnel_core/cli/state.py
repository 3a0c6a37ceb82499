"""`seatunnel state`."""

from __future__ import annotations

import time

from seatunnel_core.plan.plan import Plan
from seatunnel_core.runner import open_ledger, open_session
from seatunnel_core.runtime.lease import RunIdentity, describe, is_gone


def show_state(plan: Plan) -> None:
    ledger = open_ledger(plan)
    state = ledger.read()
    print(f"{plan.name}, in {ledger.store}")
    if state.lease is None:
        print("  it has never run")
        return
    holder = state.lease.holder
    if holder is None:
        print("  lease: free")
    else:
        stale = is_gone(holder) or state.lease.expires < time.time()
        print(f"  lease: {'left behind' if stale else 'held'} by {describe(holder)}")
    print(f"  last committed epoch: {state.checkpoint.epoch or 'none'}")
    sources = {source.id: source.plugin for source in plan.sources}
    for name, position in state.checkpoint.sources.items():
        source = sources.get(name)
        words = (
            source.describe_position(position.enumerator, position.splits)
            if source
            else "no longer in the job"
        )
        print(f"  position of {name}: {words}")
    if not state.checkpoint.sources:
        print("  positions: none, so the next run reads everything")
    if decision := state.decision:
        waiting = [sink for sink in decision.commits if sink not in decision.published]
        print(
            f"  pending commit: epoch {decision.report.epoch}, waiting for {', '.join(waiting) or 'no sink'}"
        )
    else:
        print("  pending commit: none")


def recover_state(plan: Plan, *, abandon: bool, keep_position: bool) -> None:
    with open_session(plan, RunIdentity(label="seatunnel state recover")) as session:
        decision = session.abandon() if abandon else session.finish()
        session.discard_staged()
        if decision is None:
            print("No commit was pending.")
        elif not abandon:
            print(f"Finished the commit of epoch {decision.report.epoch}.")
        else:
            print(f"Dropped epoch {decision.report.epoch}. The next run reads its rows again.")
            print(f"Sinks that had already published them: {', '.join(decision.published) or 'none'}.")
            if started := next((sink for sink in decision.commits if sink not in decision.published), None):
                print(f"{started} may have published some or all of them.")
        if keep_position:
            session.keep_position()
            print("The saved positions now belong to the job as it is.")


def reset_state(plan: Plan) -> None:
    with open_session(plan, RunIdentity(label="seatunnel state reset")) as session:
        session.reset()
    print(f"Reset {plan.name}. The next run starts from the beginning.")
