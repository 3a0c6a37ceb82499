"""A streaming job as a job of three ops."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import dagster as dg

from seatunnel_core.service import EpochDriver
from seatunnel_dagster.assets.job import LoadedJob
from seatunnel_dagster.assets.launchpad import config_schema
from seatunnel_dagster.execution.context import reporting_to, run_identity
from seatunnel_dagster.execution.materialize import as_outputs
from seatunnel_dagster.execution.sync import Event, Result, Sync, micro_batch_driver
from seatunnel_dagster.ops.multi_asset import assets_definition

_AFTER = {"after": dg.In(dg.Nothing)}
_NEEDS = {"micro_batch"}


class _Epoch:
    """What the ops share. They pass each other nothing that a re-execution could replay."""

    def __init__(self, job: LoadedJob, config: dict[str, object]) -> None:
        self._job = job
        self._config = config
        self._sync: Sync | None = None
        self._driver: EpochDriver | None = None

    def join(self, context: dg.OpExecutionContext) -> Sync:
        """The run's Sync, now in this op."""
        if self._sync is None:
            selected = context.job_def.asset_layer.selected_asset_keys
            wanted = [asset for asset in self._job.assets if asset.key in selected]
            self._sync = Sync(context, self._job.assets, self._job.environment, wanted)
        self._sync.context = context
        return self._sync

    def driver(self) -> EpochDriver:
        """The epoch's driver. The first op to ask for it plans the job."""
        sync = self._sync
        assert sync
        if self._driver is None:
            identity = run_identity(sync.context.instance, sync.context.run)
            self._driver = micro_batch_driver(sync.narrow(sync.plan(self._config)), identity)
        return self._driver

    def close(self) -> None:
        if self._driver:
            self._driver.close()


def epoch_job(job: LoadedJob, specs: Sequence[dg.AssetSpec]) -> dg.JobDefinition:
    """A job of three ops in one process, begin, write and commit, that loads one micro-batch.

    Dagster knows it as a job of the stream's assets, and so shows its runs, its failures and its sensor on
    their pages. A graph-backed asset would do that too, but would put its own name before each step's.
    """

    @dg.resource(config_schema=config_schema(job))
    def micro_batch(context: dg.InitResourceContext) -> Iterator[_Epoch]:
        with closing(_Epoch(job, context.resource_config or {})) as epoch:
            yield epoch

    name = job.name
    options = job.plan.env.dagster

    @dg.op(name=f"{name}__begin", out=dg.Out(dg.Nothing), required_resource_keys=_NEEDS)
    def begin(context: dg.OpExecutionContext) -> Iterator[Event]:
        """Takes the lease, finishes any pending commit and restores the position."""
        epoch = context.resources.micro_batch
        sync = epoch.join(context)
        with reporting_to(context.log):
            yield from sync.as_events(sync.guarded(lambda: epoch.driver().begin()))

    @dg.op(
        name=f"{name}__write",
        ins=_AFTER,
        out=dg.Out(dg.Nothing),
        required_resource_keys=_NEEDS,
        pool=options.pool,
    )
    def write(context: dg.OpExecutionContext) -> Iterator[Event]:
        """Reads what is new and stages it."""
        epoch = context.resources.micro_batch
        sync = epoch.join(context)
        with reporting_to(context.log):
            yield from sync.as_events(sync.guarded(lambda: epoch.driver().write()))

    def commit(context: dg.AssetExecutionContext) -> Iterator[Result | Event]:
        """Judges, decides and publishes the epoch."""
        epoch = context.resources.micro_batch
        sync = epoch.join(context.op_execution_context)
        yield from as_outputs(sync, lambda: sync.commit(epoch.driver()))

    # A run of some of the job's assets has this op alone, which then takes the earlier steps too.
    assets = assets_definition(
        job, specs, commit, "commit", required_resource_keys=_NEEDS, config_schema=None, retry_policy=None
    )
    last = assets.op.with_replaced_properties(f"{name}__commit", ins=_AFTER)

    @dg.graph(name=name)
    def steps() -> None:
        last.alias("commit")(write.alias("write")(begin.alias("begin")()))

    resources = {"micro_batch": micro_batch}
    return steps.to_job(
        description=f"One micro-batch of `{job.plan.path.name}`.",
        resource_defs={**resources, **assets.resource_defs},
        executor_def=dg.in_process_executor,
        tags=options.tags,
        asset_layer=_asset_layer(assets, resources),
    )


def _asset_layer(assets: dg.AssetsDefinition, resources: dict[str, Any]) -> Any:
    """What tells Dagster that a step makes these assets. It has no public class, so a small job gives it."""
    model = dg.define_asset_job("model", [assets])
    return dg.Definitions([assets], jobs=[model], resources=resources).resolve_job_def("model").asset_layer
