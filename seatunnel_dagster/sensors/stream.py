"""The sensor of a stream: it launches a run when one is needed, and tells the assets how it stands."""

import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import JobState, Plan, check_positions, current_lag, read_state
from seatunnel_dagster.assets.job import LoadedJob
from seatunnel_dagster.execution.context import as_failure, check_state_is_shared
from seatunnel_dagster.execution.health import Lag
from seatunnel_dagster.sensors import pacing
from seatunnel_dagster.sensors.monitor import StreamMonitor

# Dagster gives up on a tick after 60 s, so a source that is slower to answer would never get a run.
_SECONDS_TO_MEASURE = 40


def stream_sensor(job: LoadedJob, epoch: Any) -> dg.SensorDefinition:
    """The sensor that launches `epoch`, the Dagster job of one micro-batch."""

    @dg.sensor(
        name=f"{job.name}_sensor",
        job=epoch,
        minimum_interval_seconds=1,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Launches a micro-batch when there is new data or a pending commit, and reports the lag.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        monitor = StreamMonitor(context, job.assets)
        with as_failure():
            try:
                return _tick(context.instance, job, monitor)
            except SeaTunnelError as error:
                monitor.report_error(error)
                raise

    return sensor


def _tick(
    instance: dg.DagsterInstance, job: LoadedJob, monitor: StreamMonitor
) -> dg.RunRequest | dg.SkipReason:
    plan = job.plan_afresh(job.environment())
    check_state_is_shared(instance, plan)
    state = read_state(plan)
    pause = pacing.is_backing_off(instance, job.name, plan)
    under_way = pacing.lease_is_taken(instance, state)
    if not (under_way or pacing.give_up_on_holder(instance, state)):
        under_way = pacing.run_is_starting(instance, job.name, plan)
    # A short run is left to itself, and reports the lag when it ends.
    if under_way and not monitor.is_due():
        return dg.SkipReason(under_way)

    lag = Lag()
    if under_way or state.decision:
        # A fault is then for that run to meet, and the stored position may be about to change.
        with suppress(SeaTunnelError):
            lag = _measure(plan)
    else:
        check_positions(plan, state.checkpoint)
        lag = _measure(plan)
    is_failing = monitor.report(plan, state.checkpoint.epoch, lag)

    if under_way or pause:
        return dg.SkipReason(under_way or pause)
    if (reason := _reason_to_run(state, lag, is_failing=is_failing)) is None:
        return dg.SkipReason("No new data.")
    if obstacle := pacing.is_too_soon(instance, f"{job.name}_sensor", plan):
        return dg.SkipReason(obstacle)
    # No run key: after a failed run, Dagster would drop every later request for the same position.
    return dg.RunRequest(tags={pacing.REASON: reason})


def _reason_to_run(state: JobState, lag: Lag, *, is_failing: bool) -> str | None:
    if state.decision:
        return "pending commit"
    if not lag.by_source:
        return "lag unknown"
    if not lag.is_caught_up:
        return "new data"
    # Only a run can show that the fault is gone.
    return "after a failure" if is_failing else None


def _measure(plan: Plan) -> Lag:
    """The lag, unless that takes too long. An executor's thread would keep the process alive."""
    result: Future[Lag] = Future()

    def run() -> None:
        try:
            result.set_result(Lag(current_lag(plan)))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="seatunnel-lag", daemon=True).start()
    return Lag() if wait([result], _SECONDS_TO_MEASURE).not_done else result.result()
