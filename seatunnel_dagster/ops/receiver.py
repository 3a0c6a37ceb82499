"""Keeps a source that cannot replay connected, as a long run that a sensor keeps alive."""

import threading
from collections.abc import Callable

import dagster as dg

from seatunnel_core.service import Plan, receive, receivers_of
from seatunnel_dagster.execution.context import reporting_to
from seatunnel_dagster.ops.sensor import reason_to_wait


def receiver_definitions(plan: Plan, name: str, plan_afresh: Callable[[], Plan]) -> dg.Definitions:
    """The job that runs a stream's receivers, and the sensor that keeps it running. Empty if it has none."""
    if not (receivers := receivers_of(plan)):
        return dg.Definitions()

    @dg.op(name=f"{name}__receive")
    def spool(context: dg.OpExecutionContext) -> None:
        with reporting_to(context.log):
            receive(plan_afresh(), threading.Event())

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
        reason = reason_to_wait(context.instance, job.name, plan)
        return dg.SkipReason(reason) if reason else dg.RunRequest()

    return dg.Definitions(jobs=[job], sensors=[sensor])
