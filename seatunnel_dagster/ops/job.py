"""All the definitions of one job: its assets, its Dagster jobs, and what launches them."""

import atexit
import gc
import multiprocessing
from collections.abc import Iterator, Sequence

import dagster as dg

from seatunnel_dagster.assets.job import LoadedJob
from seatunnel_dagster.assets.schedules import schedule_of
from seatunnel_dagster.execution.materialize import materialize
from seatunnel_dagster.execution.sync import Event, Result
from seatunnel_dagster.ops.fan_out import fanned_out
from seatunnel_dagster.ops.multi_asset import assets_definition
from seatunnel_dagster.ops.receiver import receiver_definitions
from seatunnel_dagster.ops.stream import epoch_job
from seatunnel_dagster.ops.verify import verify_definitions, verify_keys
from seatunnel_dagster.sensors.stream import stream_sensor
from seatunnel_dagster.sensors.upstream import upstream_sensor

_PROCESS_FOR_EACH_OP = ("multiprocess", "multi_or_in_process_executor")


def job_definitions(job: LoadedJob, specs: Sequence[dg.AssetSpec]) -> list[dg.Definitions]:
    """The definitions of a job with these assets, in parts to be merged."""
    receivers = [receiver_definitions(job)] if job.plan.streaming else []
    return [_loading(job, specs), *receivers, verify_definitions(job)]


def _loading(job: LoadedJob, specs: Sequence[dg.AssetSpec]) -> dg.Definitions:
    def sync(context: dg.AssetExecutionContext) -> Iterator[Result | Event]:
        _shorten_the_exit(context)
        yield from materialize(context, job.environment)

    plan = job.plan
    assets = assets_definition(job, specs, sync, f"{job.name}__sync")
    assets = fanned_out(job, assets) if plan.fans_out else assets
    selection: dg.AssetSelection = dg.AssetSelection.assets(*assets.keys)
    if comparisons := verify_keys(job):
        selection -= dg.AssetSelection.checks(*comparisons)
    whole = dg.define_asset_job(
        job.name, selection, description=f"Runs `{plan.path.name}`.", tags=plan.env.dagster.tags
    )
    if plan.streaming:
        epoch = whole if plan.fans_out else epoch_job(job, specs)
        return dg.Definitions(assets=[assets], jobs=[epoch], sensors=[stream_sensor(job, epoch)])
    sensors = [upstream_sensor(job, specs, whole)] if plan.env.dagster.on_upstream_change else []
    return dg.Definitions(
        assets=[assets], jobs=[whole], schedules=[schedule_of(plan, whole)], sensors=sensors
    )


def _shorten_the_exit(context: dg.AssetExecutionContext) -> None:
    """If the op has a process to itself, let that end without collecting its garbage.

    The run waits for the exit, and freeing all that Dagster has imported takes a third of a second.
    """
    if multiprocessing.parent_process() and context.job_def.executor_def.name in _PROCESS_FOR_EACH_OP:
        atexit.register(gc.freeze)
