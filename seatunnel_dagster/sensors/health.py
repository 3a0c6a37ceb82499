"""The sensor that speaks for batch jobs which cannot: killed runs, frozen runs and broken job files."""

from contextlib import suppress

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import is_live, read_state
from seatunnel_dagster.assets.checks import HEALTH
from seatunnel_dagster.assets.job import SeaTunnelAsset, assets_in
from seatunnel_dagster.execution.context import run_of
from seatunnel_dagster.execution.health import Lag, Trouble, report_health
from seatunnel_dagster.execution.history import check_history, latest_loads, unreported_run

_NOT_RUNNING = "No run of it can succeed until then."
_FROZEN = "No row is lost. Terminate that run, and materialize the asset."


@dg.sensor(
    name="seatunnel_health",
    minimum_interval_seconds=30,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description=f"Fails `{HEALTH}` for a batch job whose run is killed or frozen, or whose file is broken.",
)
def health_sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    """Watches every batch job of its code location. A stream's own sensor does that for the stream."""
    assert context.repository_def
    definitions = context.repository_def.asset_graph.assets_defs
    assets = [asset for one in definitions for asset in assets_in(one) if not asset.job.plan.streaming]
    failing = sum(_watch(context.instance, asset) for asset in assets)
    return dg.SkipReason(f"Assets that are failing: {failing} of {len(assets)}.")


def _watch(instance: dg.DagsterInstance, asset: SeaTunnelAsset) -> bool:
    """Report any news of an asset's health. Returns whether it is failing."""
    history = check_history(instance, asset.key, HEALTH)
    trouble = shown = Trouble.reported_in(history.result)
    is_only_broken = shown is not None and shown.advice == _NOT_RUNNING
    if asset.job.fault:
        # A run's failure stays, since mending the file would otherwise clear that too.
        trouble = Trouble(asset.job.fault, _NOT_RUNNING) if is_only_broken or not shown else shown
    elif history.is_awaited and (run := unreported_run(instance, asset.key)):
        trouble = (
            Trouble.of_dead_run(run, is_stream=False) if run.is_finished else _frozen(instance, asset, run)
        )
        trouble = trouble or shown
    elif is_only_broken:
        trouble = None  # the file is mended
    elif shown and not asset.job.plan.window:
        # A run that has woken up, or a rival, has loaded it, and Dagster shows only the later run's result.
        loads = latest_loads(instance, asset.key, 1)
        is_judging = loads and _is_at_work(instance, loads[0].run_id)
        if loads and loads[0].timestamp > history.judged_at and not is_judging:
            trouble = None
    if (trouble and trouble.cause) != (shown and shown.cause):
        report_health(instance, asset.key, trouble and trouble.following(shown), Lag())
    return trouble is not None


def _is_at_work(instance: dg.DagsterInstance, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    return run is not None and not run.is_finished


def _frozen(instance: dg.DagsterInstance, asset: SeaTunnelAsset, run: dg.DagsterRun) -> Trouble | None:
    """The trouble of a run that has the job's lease, and no longer renews it."""
    job = asset.job
    partition = run.tags.get("dagster/partition") if job.plan.window else None
    with suppress(SeaTunnelError):  # the run meets that fault too, and reports it
        lease = read_state(job.plan_afresh(job.environment(), partition=partition)).lease
        holder = run_of(instance, lease.holder.id) if lease and lease.holder else None
        if lease and holder and holder.run_id == run.run_id and not is_live(lease):
            return Trouble(f"Run {run.run_id} has stopped working: it is frozen, or is gone.", _FROZEN)
    return None
