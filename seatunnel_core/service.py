"""Runs a job from start to end in this process."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from seatunnel_core.api import Boundedness, SeaTunnelError, TransientError
from seatunnel_core.engines.opening import open_engine
from seatunnel_core.plan.building.planner import plan_described, plan_job
from seatunnel_core.plan.failed_tables import leave_out_failed_table
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.rules.partitions import check_runnable
from seatunnel_core.plan.settings import Settings
from seatunnel_core.runs.receivers import Receivers
from seatunnel_core.runtime.context import best_effort, log
from seatunnel_core.runtime.coordinator.epoch import JobRun
from seatunnel_core.runtime.coordinator.lease import RunIdentity
from seatunnel_core.runtime.coordinator.positions import measure_lag
from seatunnel_core.runtime.coordinator.session import Session
from seatunnel_core.runtime.limits import EpochBounds
from seatunnel_core.runtime.progress import Progress, log_progress
from seatunnel_core.runtime.retries import Retries
from seatunnel_core.state.ledger import Ledger
from seatunnel_core.state.opening import open_store
from seatunnel_core.state.records import Handover, Report

_T = TypeVar("_T")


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


def run_job(
    path: str | os.PathLike[str] | Mapping[str, object],
    variables: Mapping[str, object] | None = None,
    *,
    name: str | None = None,
    partition: str | None = None,
    full_refresh: bool = False,
    engine: str | None = None,
    master: str | None = None,
    stop: threading.Event | None = None,
) -> JobResult:
    """Run a job file, or a mapping, as `seatunnel run` does. When this returns, every sink has committed.

    A stream runs until `stop` is set or, on the main thread, until SIGINT or SIGTERM.
    Raises SeaTunnelError if the job is bad or fails. Messages go to the `seatunnel` logger.
    """
    plan = plan_job(path, variables, name, Settings(partition, full_refresh, engine, master))
    return run_to_end(plan, log_progress(), stop)


def run_to_end(
    plan: Plan, on_progress: Callable[[Progress], None], stop: threading.Event | None
) -> JobResult:
    started = time.monotonic()
    read, written, rejected = Counter[str](), Counter[str](), Counter[str]()

    def count(report: Report) -> None:
        read.update(report.read)
        rejected.update(report.rejected)
        for output in report.outputs:
            written[output.table] += output.rows

    if plan.streaming:
        with stop_on_signals(stop or threading.Event()) as stop:
            _run_stream(plan, on_progress, count, stop)
    else:
        count(report := run_batch(plan, RunIdentity(), on_progress))
        raise_for_failed_tables(report)
    return JobResult(plan.name, dict(read), dict(written), dict(rejected), time.monotonic() - started)


def run_batch(plan: Plan, identity: RunIdentity, on_progress: Callable[[Progress], None]) -> Report:
    """Commit one epoch. Follow it with `raise_for_failed_tables`, once what did commit has been reported."""

    def load(run: JobRun) -> Report:
        if report := run.begin():
            return report
        run.write(EpochBounds(), on_progress)
        return run.commit()

    check_runnable(plan)
    warn(plan)
    while True:
        try:
            return _with_retries(plan, identity, load)
        except SeaTunnelError as error:
            if error.table is None:
                raise
            if not leave_out_failed_table(plan, error, loaded_sinks(plan)):
                raise
            log.warning("%s (starting again without table %s)", error, error.table)
        except BaseException as error:
            if not isinstance(error, Exception):
                _tell_if_decided(plan, identity)
            raise


def _tell_if_decided(plan: Plan, identity: RunIdentity) -> None:
    """After an interrupt. Whoever takes the run for undone would load its rows a second time."""
    with best_effort("find out whether the run had decided its commit"):
        state = open_ledger(plan).read()
        if state.decision and state.decision.report.run_id == identity.id:
            outcome = f"are published, or will be by `seatunnel state recover {plan.command_arguments}`"
        elif any(report.run_id == identity.id for report in state.history.reports):
            outcome = "are published"
        else:
            return
        log.warning(
            "the commit was decided before the interrupt, so its rows %s. A new run is a new load", outcome
        )


def raise_for_failed_tables(report: Report) -> None:
    if report.failed:
        committed = ", ".join(f"{table} ({rows:,} rows)" for table, rows in report.read.items())
        errors = "\n".join(report.failed.values())
        raise SeaTunnelError(
            f"Failed: {', '.join(report.failed)}. Committed: {committed or 'none'}.\n{errors}"
        )


def hand_over_epoch(plan: Plan, identity: RunIdentity, bounds: EpochBounds) -> Handover | None:
    """Begin an epoch for other processes to write. None if it is all left to the one that commits."""
    check_runnable(plan)
    try:
        return _with_retries(plan, identity, lambda run: None if run.begin() else run.hand_over(bounds))
    except SeaTunnelError as error:
        if error.table is None or plan.env.on_table_error != "continue":
            raise
        return None


def _with_retries(plan: Plan, identity: RunIdentity, steps: Callable[[JobRun], _T]) -> _T:
    retries = Retries(plan.env)
    while True:
        try:
            with open_run(plan, identity) as run:
                return steps(run)
        except TransientError as error:
            time.sleep(retries.after(error))


def _run_stream(
    plan: Plan,
    on_progress: Callable[[Progress], None],
    count: Callable[[Report], None],
    stop: threading.Event,
) -> None:
    warn(plan)
    retries, earlier, is_announced = Retries(plan.env), set[str](), False
    with open_engine(plan) as engine, Receivers(plan) as receivers:
        is_remote, interval = plan.engine != "local", plan.env.interval / 1000
        bounds = EpochBounds(
            interval, until_caught_up=is_remote, stopping=lambda: stop.is_set() or bool(receivers.failure)
        )
        while True:
            try:
                # A new identity each time: a stream goes on after a decided epoch, where a batch would stop.
                identity = RunIdentity(has_ended=earlier.__contains__, is_stopping=stop.is_set)
                with open_session(plan, identity) as session:
                    (run := JobRun(session, engine)).begin()
                    if not is_announced:
                        is_announced = True
                        log.info("%s is streaming. Ctrl-C commits and stops", plan.name)
                    while not (bounds.stopping() or run.is_exhausted()):
                        due = time.monotonic() + interval
                        run.write(bounds, on_progress)
                        count(report := run.commit())
                        if rows := sum(report.read.values()):
                            log.info("epoch %d committed: %s rows", report.epoch, f"{rows:,}")
                            retries.reset()
                        # Its readers are gone, so the next epoch starts from what is stored.
                        if is_remote and not run.is_exhausted():
                            break
                    else:
                        return
                plan = _afresh(plan)
                if not _wait_for_rows(plan, due, bounds):
                    return
            except TransientError as error:
                earlier.add(identity.id)  # its lease may not have been released
                if stop.wait(retries.after(error)):
                    raise
                plan = _afresh(plan) if is_remote else plan  # as its workers will


def _afresh(plan: Plan) -> Plan:
    fresh = plan_described(plan.description, plan.name, plan.settings)
    fresh.full_refresh = plan.full_refresh
    return fresh


def _wait_for_rows(plan: Plan, due: float, bounds: EpochBounds) -> bool:
    """An idle stream gives its cluster nothing to do. False if it is stopped first."""
    # With no row left, bounded sources still need an epoch in which their readers end.
    will_end = all(source.plugin.get_boundedness() is Boundedness.BOUNDED for source in plan.sources)
    while not bounds.stopping():
        if time.monotonic() >= due:
            if plan.full_refresh or will_end:
                return True
            if any(lag != 0 for lag in measure_lag(plan, open_ledger(plan).read().checkpoint).values()):
                return True
            due = time.monotonic() + bounds.seconds
        time.sleep(0.05)
    return False


@contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM sets `stop`. A second one interrupts."""
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def on_signal(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        # From a thread, because the main one may be holding the event's lock.
        threading.Thread(target=stop.set).start()

    before = {number: signal.signal(number, on_signal) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def warn(plan: Plan) -> None:
    for warning in (*plan.warnings, *plan.run_warnings):
        log.warning("%s", warning)


@contextmanager
def open_run(plan: Plan, identity: RunIdentity) -> Iterator[JobRun]:
    with open_engine(plan) as engine, open_session(plan, identity) as session:
        yield JobRun(session, engine)


def open_session(plan: Plan, identity: RunIdentity) -> Session:
    return Session(plan, open_ledger(plan), identity)


def open_ledger(plan: Plan) -> Ledger:
    store = open_store(plan.settings.state_folder(plan.path), plan.settings.store_url())
    return Ledger(store, plan.name, plan.window.key if plan.window else "")


def loaded_sinks(plan: Plan) -> list[str]:
    """The sinks that have had their first load."""
    states = {} if plan.full_refresh else open_ledger(plan).read().checkpoint.sinks
    return [sink for sink, state in states.items() if state.loaded]
