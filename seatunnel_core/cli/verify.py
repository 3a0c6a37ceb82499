"""`seatunnel verify`: what the comparison has found, as a person reads it."""

from __future__ import annotations

from collections.abc import Sequence

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import Plan, log_warnings, verify_job


def verify_command(plan: Plan, tables: Sequence[str], *, repair: bool) -> bool:
    """Print the outcome for each target. Returns whether all that could be compared are equal."""
    log_warnings(plan)
    outcomes = verify_job(plan, tables, repair=repair)
    for outcome in outcomes:
        print(plan.secrets.mask(outcome.describe()))
    compared = [outcome for outcome in outcomes if not outcome.skipped]
    if not compared:
        raise SeaTunnelError(
            "nothing was compared. That needs a sink which keeps a copy of the rows and can read it back, "
            "such as Jdbc, Clickhouse or a sink of files."
        )
    equal = sum(outcome.is_equal for outcome in compared)
    counts = {
        "equal": equal,
        "not equal": len(compared) - equal,
        "not compared": len(outcomes) - len(compared),
    }
    print(f"Targets: {', '.join(f'{count} {words}' for words, count in counts.items() if count)}.")
    return equal == len(compared)
