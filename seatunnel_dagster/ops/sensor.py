"""Decides when a stream needs a run. It only saves runs: the lease is what keeps two from overlapping."""

import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, TypeAlias

import dagster as dg

from seatunnel_core.service import (
    Plan,
    check_positions,
    current_lag,
    describe_holder,
    is_live,
    read_state,
)
from seatunnel_dagster.execution.context import as_failure, check_state_is_shared, run_of

if TYPE_CHECKING:  # Dagster has no public name for what `define_asset_job` returns
    from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

AnyJob: TypeAlias = "dg.JobDefinition | UnresolvedAssetJobDefinition"

_LONGEST_BACK_OFF = 300
_SECONDS_TO_START = 180
# Dagster gives up on a tick after 60 s, so a source that is slower to answer would never get a run.
_SECONDS_TO_MEASURE = 40
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


def stream_sensor(plan_afresh: Callable[[], Plan], job: AnyJob) -> dg.SensorDefinition:
    """The sensor that launches `job` when the stream has new data or a pending commit."""

    @dg.sensor(
        name=f"{job.name}_sensor",
        job=job,
        minimum_interval_seconds=1,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Launches a micro-batch when there is new data or a pending commit.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with as_failure():
            return _decide(context.instance, job.name, plan_afresh())

    return sensor


def _decide(instance: dg.DagsterInstance, job_name: str, plan: Plan) -> dg.RunRequest | dg.SkipReason:
    check_state_is_shared(instance, plan)
    state = read_state(plan)
    holder = state.lease.holder if state.lease else None
    # Looked up by id, since a run of "Materialize" goes by another job's name.
    run = run_of(instance, holder.id) if holder else None
    is_over = holder and holder.is_unattended and run and run.is_finished
    if holder and state.lease and is_live(state.lease) and not is_over:
        return dg.SkipReason(f"Already running: {describe_holder(holder)}.")
    if run and not run.is_finished:
        _give_up_on(instance, run)
    elif reason := reason_to_wait(instance, job_name, plan):
        return dg.SkipReason(reason)
    # No run key: after a failed run, Dagster would drop every later request for the same position.
    if state.decision:
        return dg.RunRequest(tags={"seatunnel/reason": "pending commit"})
    check_positions(plan, state.checkpoint)
    lags = _in_background(lambda: list(current_lag(plan).values()))
    if wait([lags], _SECONDS_TO_MEASURE).not_done:
        return dg.RunRequest(tags={"seatunnel/reason": "lag unknown"})
    if all(lag == 0 for lag in lags.result()):
        return dg.SkipReason("No new data.")
    return dg.RunRequest(tags={"seatunnel/reason": "new data"})


def _in_background(measure: Callable[[], list[int | None]]) -> Future[list[int | None]]:
    """Start `measure` on a thread that does not keep the process alive, as an executor's would."""
    result: Future[list[int | None]] = Future()

    def run() -> None:
        try:
            result.set_result(measure())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="seatunnel-lag", daemon=True).start()
    return result


def reason_to_wait(instance: dg.DagsterInstance, job_name: str, plan: Plan) -> str | None:
    """Why the job's earlier runs rule out another now. Ask only while none is known to be at work."""
    finished = instance.get_run_records(
        dg.RunsFilter(job_name=job_name, statuses=[_Status.SUCCESS, _Status.FAILURE]), 10
    )
    failures = list(itertools.takewhile(lambda record: record.dagster_run.is_failure, finished))
    for record in instance.get_run_records(dg.RunsFilter(job_name=job_name, statuses=_UNFINISHED)):
        run = record.dagster_run
        if not _has_gone_silent(instance, record, plan.env.lease_timeout):
            return f"Run {run.run_id} is {run.status.value}."
        _give_up_on(instance, run)
    if failures:
        pause = min(_LONGEST_BACK_OFF, plan.env.retry_interval * 2 ** (len(failures) - 1))
        if (left := failures[0].update_timestamp.timestamp() + pause - time.time()) > 0:
            return f"Backing off for {left:.0f} s more, after {len(failures)} failed run(s) in a row."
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
