"""Runs a job from start to end in this process."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from seatunnel_core.engines.local import LocalEngine
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.planner import plan_job
from seatunnel_core.runtime.lease import RunIdentity
from seatunnel_core.runtime.progress import Progress, log_progress
from seatunnel_core.runtime.protocol import JobRun
from seatunnel_core.runtime.session import Session
from seatunnel_core.runtime.work import log
from seatunnel_core.state.ledger import Ledger
from seatunnel_core.state.records import Report
from seatunnel_core.state.store import open_store


@dataclass(frozen=True)
class JobResult:
    name: str
    read: dict[str, int]
    """Rows read, by table id."""
    written: dict[str, int]
    """Rows committed, by table id. A row that went to two sinks counts twice."""
    seconds: float


def run_job(
    path: str | os.PathLike[str], variables: Mapping[str, object] | None = None, *, name: str | None = None
) -> JobResult:
    """Run a job file as `seatunnel run` does. When this returns, every sink has committed.

    Raises SeaTunnelError if the job is bad or fails. Messages go to the `seatunnel` logger.
    """
    started = time.monotonic()
    plan = plan_job(path, variables, name)
    report = run_plan(plan, RunIdentity(), log_progress())
    written: Counter[str] = Counter()
    for output in report.outputs:
        written[output.table] += output.rows
    return JobResult(plan.name, report.read, dict(written), time.monotonic() - started)


def run_plan(plan: Plan, identity: RunIdentity, on_progress: Callable[[Progress], None]) -> Report:
    for warning in plan.warnings:
        log.warning("%s", warning)
    with open_session(plan, identity) as session:
        run = JobRun(session, LocalEngine())
        if report := run.begin():
            return report
        run.write(on_progress)
        return run.commit()


def open_session(plan: Plan, identity: RunIdentity) -> Session:
    return Session(plan, open_ledger(plan), identity)


def open_ledger(plan: Plan) -> Ledger:
    return Ledger(open_store(plan.path), plan.name)
