"""Keeps a source that cannot replay connected, as a long run that a sensor keeps alive."""

import threading

import dagster as dg

from seatunnel_core.service import receive, receivers_of
from seatunnel_dagster.assets.job import LoadedJob
from seatunnel_dagster.execution.context import reporting_to
from seatunnel_dagster.sensors.pacing import is_backing_off, run_is_starting


def receiver_definitions(stream: LoadedJob) -> dg.Definitions:
    """The job that runs a stream's receivers, and the sensor that keeps it running. Empty if it has none."""
    plan, name = stream.plan, stream.name
    if not (receivers := receivers_of(plan)):
        return dg.Definitions()

    @dg.op(name=f"{name}__receive")
    def spool(context: dg.OpExecutionContext) -> None:
        with reporting_to(context.log):
            receive(stream.plan_afresh(stream.environment()), threading.Event())

    @dg.job(
        name=f"{name}_receiver",
        description=f"Spools what `{plan.path.name}` receives. It runs until it is terminated.",
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        spool.alias("receive")()

    @dg.sensor(
        name=f"{job.name}_sensor",
        job=job,
        minimum_interval_seconds=1,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Starts a receiver whenever none is running, here or as `seatunnel receive`.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if all(receiver.is_running() for receiver in receivers.values()):
            return dg.SkipReason("A receiver is running.")
        pause = is_backing_off(context.instance, job.name, plan)
        reason = run_is_starting(context.instance, job.name, plan) or pause
        return dg.SkipReason(reason) if reason else dg.RunRequest()

    return dg.Definitions(jobs=[job], sensors=[sensor])
