"""Whether a job's other runs rule out a new one for now. Each function gives the reason in words, or None."""

import itertools
import time

import dagster as dg

from seatunnel_core.service import JobState, Plan, describe_holder, is_live
from seatunnel_dagster.execution.context import run_of

REASON = "seatunnel/reason"
"""The tag that says why a sensor has launched a run."""
_LONGEST_BACK_OFF = 300
_SECONDS_TO_START = 180
_SECONDS_TO_BE_PASSED_OVER = 900
_Status = dg.DagsterRunStatus
UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


def lease_is_taken(instance: dg.DagsterInstance, state: JobState) -> str | None:
    """Whether a run is at work under the job's lease."""
    if not (state.lease and (holder := state.lease.holder) and is_live(state.lease)):
        return None
    run = run_of(instance, holder.id)
    is_over = holder.is_unattended and run and run.is_finished
    return None if is_over else f"Already running: {describe_holder(holder)}."


def give_up_on_holder(instance: dg.DagsterInstance, state: JobState) -> bool:
    """Mark the run that has left the lease behind as failed, if Dagster has not. Returns whether it did."""
    # Looked up by id, since a run of "Materialize" goes by another job's name.
    run = run_of(instance, state.lease.holder.id) if state.lease and state.lease.holder else None
    if run is None or run.is_finished:
        return False
    _give_up_on(instance, run)
    return True


def is_too_soon(instance: dg.DagsterInstance, sensor_name: str, plan: Plan) -> str | None:
    """Whether the sensor has launched a run within `env.dagster.min_interval_seconds`."""
    interval = plan.env.dagster.min_interval_seconds
    for record in instance.get_run_records(dg.RunsFilter(tags={"dagster/sensor_name": sensor_name}), 1):
        if (left := record.create_timestamp.timestamp() + interval - time.time()) > 0:
            return f"Waiting {left:.0f} s more, since min_interval_seconds is {interval:g}."
    return None


def run_is_under_way(instance: dg.DagsterInstance, among: dg.RunsFilter) -> str | None:
    """Whether one of these runs is unfinished. One that has long been silent is passed over."""
    for record in instance.get_run_records(among):
        run = record.dagster_run
        if not (run.is_finished or _has_gone_silent(instance, record, _SECONDS_TO_BE_PASSED_OVER)):
            return f"Run {run.run_id} is {run.status.value}."
    return None


def run_is_starting(instance: dg.DagsterInstance, job_name: str, plan: Plan) -> str | None:
    """Whether a stream has an unfinished run. Ask only while none is at work: it fails silent ones."""
    for record in instance.get_run_records(dg.RunsFilter(job_name=job_name, statuses=UNFINISHED)):
        run = record.dagster_run
        if not _has_gone_silent(instance, record, plan.env.lease_timeout):
            return f"Run {run.run_id} is {run.status.value}."
        _give_up_on(instance, run)
    return None


def is_backing_off(instance: dg.DagsterInstance, job_name: str, plan: Plan) -> str | None:
    """Whether the job's last runs have failed, and too recently."""
    finished = instance.get_run_records(
        dg.RunsFilter(job_name=job_name, statuses=[_Status.SUCCESS, _Status.FAILURE]), 10
    )
    if failures := list(itertools.takewhile(lambda record: record.dagster_run.is_failure, finished)):
        pause = min(_LONGEST_BACK_OFF, plan.env.retry_interval * 2 ** (len(failures) - 1))
        if (left := failures[0].update_timestamp.timestamp() + pause - time.time()) > 0:
            runs = "1 failed run" if len(failures) == 1 else f"{len(failures)} failed runs in a row"
            return f"Backing off for {left:.0f} s more, after {runs}."
    return None


def _give_up_on(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Mark a dead run as failed. Left as it is, it would hold one of the instance's run slots for ever."""
    instance.report_run_failed(run, "Its process is gone, or has stopped renewing the job's lease.")


def _has_gone_silent(instance: dg.DagsterInstance, record: dg.RunRecord, patience: float) -> bool:
    run = record.dagster_run
    if run.status is _Status.QUEUED:
        return False
    if run.status in (_Status.NOT_STARTED, _Status.STARTING):
        patience += _SECONDS_TO_START
    events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    last_sign = max([record.update_timestamp.timestamp(), *(event.timestamp for event in events)])
    return time.time() - last_sign > patience
