"""Runs a batch job: one epoch, tried again after a transient fault or without a table that has failed."""

from __future__ import annotations

from collections.abc import Callable

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.plan.failed_tables import leave_out_failed_table
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runs.driver import EpochDriver, log_warnings
from seatunnel_core.runs.state import loaded_sinks, read_state
from seatunnel_core.runtime.coordinator.lease import RunIdentity
from seatunnel_core.runtime.log import best_effort, log
from seatunnel_core.runtime.progress import Progress
from seatunnel_core.runtime.retries import Retries
from seatunnel_core.state.records import Report


def run_batch(
    plan: Plan, identity: RunIdentity, on_progress: Callable[[Progress], None] | None = None
) -> Report:
    """Commit one epoch. Follow it with `raise_for_failed_tables`, once what did commit has been reported."""
    log_warnings(plan)
    while True:
        try:
            with EpochDriver(plan, identity, on_progress=on_progress) as driver:
                return Retries(plan.env).call(driver.commit)
        except SeaTunnelError as error:
            if error.table is None or not leave_out_failed_table(plan, error, loaded_sinks(plan)):
                raise
            log.warning("%s (starting again without table %s)", error, error.table)
        except BaseException as error:
            if not isinstance(error, Exception):
                _tell_if_decided(plan, identity)
            raise


def raise_for_failed_tables(report: Report) -> None:
    """Raise one error for the tables that a committed epoch went without, if there are any."""
    if report.failed:
        committed = ", ".join(f"{table} ({rows:,} rows)" for table, rows in report.read.items())
        errors = "\n".join(report.failed.values())
        raise SeaTunnelError(
            f"Failed: {', '.join(report.failed)}. Committed: {committed or 'none'}.\n{errors}"
        )


def _tell_if_decided(plan: Plan, identity: RunIdentity) -> None:
    """Warn if an interrupted run had decided. Whoever took it for undone would load its rows twice."""
    with best_effort("find out whether the run had decided its commit"):
        state = read_state(plan)
        if state.decision and state.decision.report.run_id == identity.id:
            outcome = f"are published, or will be by `seatunnel state recover {plan.command_arguments}`"
        elif any(report.run_id == identity.id for report in state.history.reports):
            outcome = "are published"
        else:
            return
        log.warning(
            "the commit was decided before the interrupt, so its rows %s. A new run is a new load", outcome
        )
