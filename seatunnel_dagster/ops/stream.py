"""A streaming job as a job of three ops, and the sensor that launches it."""

from collections.abc import Iterator
from contextlib import closing

import dagster as dg

from seatunnel_core.service import EpochDriver, Plan
from seatunnel_dagster.assets.job import LoadedJob
from seatunnel_dagster.assets.launchpad import config_schema
from seatunnel_dagster.execution.context import reporting_to, run_identity
from seatunnel_dagster.execution.materialize import Event, Sync, micro_batch_driver
from seatunnel_dagster.ops.receiver import receiver_definitions
from seatunnel_dagster.ops.sensor import AnyJob, stream_sensor

_AFTER = {"after": dg.In(dg.Nothing)}


def stream_definitions(job: LoadedJob, epoch: AnyJob) -> dg.Definitions:
    """The job of a stream's `epoch`, its sensor, and the definitions of its receivers."""

    def plan_afresh() -> Plan:
        return job.plan_afresh(job.environment())

    own = dg.Definitions(jobs=[epoch], sensors=[stream_sensor(plan_afresh, epoch)])
    return dg.Definitions.merge(own, receiver_definitions(job.plan, job.name, plan_afresh))


class _Epoch:
    """What the ops share. They pass each other nothing that a re-execution could replay."""

    def __init__(self, job: LoadedJob, config: dict[str, object]) -> None:
        self._job = job
        self._config = config
        self._driver: EpochDriver | None = None

    def join(self, context: dg.OpExecutionContext) -> tuple[Sync, EpochDriver]:
        sync = Sync(context, self._job.assets, self._job.environment())
        identity = run_identity(context.instance, context.run)
        self._driver = self._driver or micro_batch_driver(sync.plan(self._config), identity)
        return sync, self._driver

    def close(self) -> None:
        if self._driver:
            self._driver.close()


def epoch_job(job: LoadedJob) -> dg.JobDefinition:
    """A job of three ops in one process, begin, write and commit, that loads one micro-batch."""

    @dg.resource(config_schema=config_schema(job))
    def micro_batch(context: dg.InitResourceContext) -> Iterator[_Epoch]:
        with closing(_Epoch(job, context.resource_config or {})) as epoch:
            yield epoch

    name = job.name
    options = job.plan.env.dagster
    needs = {"micro_batch"}

    @dg.op(name=f"{name}__begin", out=dg.Out(dg.Nothing), required_resource_keys=needs)
    def begin(context: dg.OpExecutionContext) -> Iterator[Event]:
        """Takes the lease, finishes any pending commit and restores the position."""
        with reporting_to(context.log):
            sync, driver = context.resources.micro_batch.join(context)
            yield from sync.as_events(sync.guarded(driver.begin))

    @dg.op(
        name=f"{name}__write",
        ins=_AFTER,
        out=dg.Out(dg.Nothing),
        required_resource_keys=needs,
        pool=options.pool,
    )
    def write(context: dg.OpExecutionContext) -> Iterator[Event]:
        """Reads what is new and stages it."""
        with reporting_to(context.log):
            sync, driver = context.resources.micro_batch.join(context)
            yield from sync.as_events(sync.guarded(driver.write))

    @dg.op(name=f"{name}__commit", ins=_AFTER, out=dg.Out(dg.Nothing), required_resource_keys=needs)
    def commit(context: dg.OpExecutionContext) -> Iterator[Event]:
        """Judges, decides and publishes the epoch."""
        with reporting_to(context.log):
            sync, driver = context.resources.micro_batch.join(context)
            yield from sync.as_events(sync.commit(driver))

    @dg.job(
        name=name,
        description=f"One micro-batch of `{job.plan.path.name}`.",
        resource_defs={"micro_batch": micro_batch},
        executor_def=dg.in_process_executor,
        tags=options.tags,
    )
    def epoch() -> None:
        commit.alias("commit")(write.alias("write")(begin.alias("begin")()))

    return epoch
