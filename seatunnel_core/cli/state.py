"""`seatunnel state`."""

from __future__ import annotations

from collections.abc import Sequence

from seatunnel_core.service import (
    Checkpoint,
    Plan,
    RunIdentity,
    describe_holder,
    describe_positions,
    describe_savepoint,
    is_live,
    narrow_to_tables,
    obstacle_to_rereading,
    open_ledger,
    open_session,
    readable,
    select_positions,
)


def show_state(plan: Plan) -> None:
    """Print the job's lease, positions, unfinished load and pending commit."""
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
        print(f"  lease: {'held' if is_live(state.lease) else 'left behind'} by {describe_holder(holder)}")
    print(f"  last committed epoch: {state.checkpoint.epoch or 'none'}")
    _show_positions(plan, select_positions(plan, state.checkpoint))
    if state.savepoint:
        print(f"  unfinished load: {describe_savepoint(state.savepoint)}")
    if decision := state.decision:
        waiting = [sink for sink in decision.commits if sink not in decision.published]
        print(
            f"  pending commit: epoch {decision.report.epoch}, waiting for {', '.join(waiting) or 'no sink'}"
        )
    else:
        print("  pending commit: none")


def _show_positions(plan: Plan, checkpoint: Checkpoint) -> None:
    for name, words in describe_positions(plan, checkpoint).items():
        _show_position(name, words)
    if not checkpoint.sources:
        print("  positions: none, so the next run reads everything")
    for name, positions in checkpoint.parked.items():
        for position in positions:
            words = describe_positions(plan, Checkpoint(sources={name: position}))[name]
            _show_position(f"{name} for another value of its filter", words)


def _show_position(owner: str, words: str) -> None:
    lines = readable(words).splitlines()
    gap = "\n    " if len(lines) > 1 else " "
    print(f"  position of {owner}:{gap}{gap.join(lines)}")


def recover_state(plan: Plan, *, abandon: bool, keep_position: bool) -> None:
    """Finish or drop the pending commit, and clear away old staging."""
    with open_session(plan, RunIdentity(label="seatunnel state recover")) as session:
        decision = session.abandon() if abandon else session.finish()
        if savepoint := session.ledger.read().savepoint:
            session.drop_savepoint()
            print(f"Discarded an unfinished load of {savepoint.rows:,} rows. The next run starts it again.")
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


def set_state(plan: Plan, tables: Sequence[str], cursor: str) -> None:
    """Move the cursors of these tables."""
    narrow_to_tables(plan, tables)
    with open_session(plan, RunIdentity(label="seatunnel state set")) as session:
        for table in session.set_cursor(cursor):
            print(readable(f"The next run reads {table} from {cursor} on."))


def reset_state(plan: Plan) -> None:
    """Forget the job's positions."""
    with open_session(plan, RunIdentity(label="seatunnel state reset")) as session:
        session.reset()
    print(f"Reset {plan.name}. The next run starts from the beginning.{obstacle_to_rereading(plan)}")
