"""A streaming job as assets, a job of three ops, and the sensor that launches it."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import dagster as dg

from seatunnel_core.plan.plan import Plan
from seatunnel_dagster.catalog import Catalog
from seatunnel_dagster.execution import reporting_to, run_identity
from seatunnel_dagster.micro_batch import MicroBatch
from seatunnel_dagster.receiver import receiver_definitions
from seatunnel_dagster.sensor import stream_sensor
from seatunnel_dagster.specs import JobAsset, assets_of

_AFTER = {"after": dg.In(dg.Nothing)}


def stream_definitions(plan: Plan, name: str, catalog: Catalog) -> dg.Definitions:
    assets = assets_of(plan, catalog)

    # "Materialize" may run under any executor, so it takes the three steps in one op.
    def sync(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[Any]]:
        batch = MicroBatch(plan, run_identity(context.instance, context.run))
        with reporting_to(context.log), closing(batch):
            results = batch.commit(assets)
        yield from (
            dg.MaterializeResult(asset_key=key, metadata=metadata) for key, metadata in results.items()
        )

    definition = dg.multi_asset(name=f"{name}__sync", specs=[asset.spec(plan, catalog) for asset in assets])(
        sync
    )
    job = _job(plan, name, assets)
    own = dg.Definitions(assets=[definition], jobs=[job], sensors=[stream_sensor(plan, job)])
    return dg.Definitions.merge(own, receiver_definitions(plan, name))


def _job(plan: Plan, name: str, assets: list[JobAsset]) -> dg.JobDefinition:
    """The ops share one MicroBatch, and pass each other nothing that a re-execution could replay."""

    @dg.resource
    def micro_batch(context: dg.InitResourceContext) -> Iterator[MicroBatch]:
        assert context.instance and context.run
        with closing(MicroBatch(plan, run_identity(context.instance, context.run))) as batch:
            yield batch

    needs = {"micro_batch"}

    @dg.op(name=f"{name}__begin", out=dg.Out(dg.Nothing), required_resource_keys=needs)
    def begin(context: dg.OpExecutionContext) -> None:
        """Takes the lease, finishes any pending commit and restores the position."""
        with reporting_to(context.log):
            context.resources.micro_batch.begin()

    @dg.op(name=f"{name}__write", ins=_AFTER, out=dg.Out(dg.Nothing), required_resource_keys=needs)
    def write(context: dg.OpExecutionContext) -> None:
        """Reads what is new and stages it."""
        with reporting_to(context.log):
            context.resources.micro_batch.write()

    @dg.op(name=f"{name}__commit", ins=_AFTER, out=dg.Out(dg.Nothing), required_resource_keys=needs)
    def commit(context: dg.OpExecutionContext) -> None:
        """Judges, decides and publishes the epoch."""
        with reporting_to(context.log):
            for key, metadata in context.resources.micro_batch.commit(assets).items():
                context.log_event(dg.AssetMaterialization(key, metadata=metadata))

    @dg.job(
        name=name,
        description=f"One micro-batch of `{plan.path.name}`.",
        resource_defs={"micro_batch": micro_batch},
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        commit.alias("commit")(write.alias("write")(begin.alias("begin")()))

    return job
