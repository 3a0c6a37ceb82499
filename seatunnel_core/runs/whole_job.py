"""Runs a job from start to end in this process, as `seatunnel run` and `run_job` do."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from seatunnel_core.kit.timing import Times
from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.settings import Settings
from seatunnel_core.runs.batch import raise_for_failed_tables, run_batch
from seatunnel_core.runs.named_tables import narrow_to_tables
from seatunnel_core.runs.stream import Stream, stop_on_signals
from seatunnel_core.runtime.coordinator.lease import RunIdentity
from seatunnel_core.runtime.progress import Progress, log_progress
from seatunnel_core.state.records import Report


@dataclass(frozen=True)
class JobResult:
    """What `run_job` committed. For a stream, the sum of its epochs."""

    name: str
    read: dict[str, int]
    """Rows read, by table id."""
    written: dict[str, int]
    """Rows committed, by table id. A row that went to two sinks counts twice."""
    rejected: dict[str, int]
    """Bad rows that the job skipped or set aside, by table id."""
    seconds: float
    times: Times = field(default_factory=dict, repr=False, compare=False)
    """Provisional. A batch job's seconds, by phase and table."""


def run_job(
    path: str | os.PathLike[str] | Mapping[str, object],
    variables: Mapping[str, object] | None = None,
    *,
    name: str | None = None,
    partition: str | None = None,
    full_refresh: bool = False,
    tables: Sequence[str] = (),
    engine: str | None = None,
    master: str | None = None,
    stop: threading.Event | None = None,
) -> JobResult:
    """Run a job file, or a mapping, as `seatunnel run` does. When this returns, every sink has committed.

    A stream runs until `stop` is set or, on the main thread, until SIGINT or SIGTERM.
    Raises SeaTunnelError if the job is bad or fails. Messages go to the `seatunnel` logger.
    """
    plan = plan_job(path, variables, name, Settings(partition, full_refresh, engine, master))
    narrow_to_tables(plan, [tables] if isinstance(tables, str) else tables)
    return run_to_end(plan, log_progress(), stop)


def run_to_end(
    plan: Plan, on_progress: Callable[[Progress], None], stop: threading.Event | None
) -> JobResult:
    """Do as `run_job`, for a job that is already planned."""
    started = time.monotonic()
    read, written, rejected = Counter[str](), Counter[str](), Counter[str]()

    def count(report: Report) -> None:
        read.update(report.read)
        rejected.update(report.rejected)
        for output in report.outputs:
            written[output.table] += output.rows

    times: Times = {}  # a stream's would be mostly its wait for rows
    if plan.streaming:
        with stop_on_signals(stop or threading.Event()) as stop:
            Stream(plan, count, stop).run(on_progress)
    else:
        report = run_batch(plan, RunIdentity(), on_progress)
        count(report)
        raise_for_failed_tables(report)
        times = report.times
    return JobResult(plan.name, dict(read), dict(written), dict(rejected), time.monotonic() - started, times)
