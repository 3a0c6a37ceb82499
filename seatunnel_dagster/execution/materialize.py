"""The body of an op that has a job's assets: it loads those that are selected, and yields their results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import dagster as dg

from seatunnel_dagster.assets.job import Environment, SeaTunnelAsset, assets_in
from seatunnel_dagster.execution import judging
from seatunnel_dagster.execution.context import reporting_to, run_identity
from seatunnel_dagster.execution.sync import Event, Result, Sync


def materialize(
    context: dg.AssetExecutionContext,
    environment: Callable[[], Environment],
    variables: Mapping[str, object] | None = None,
) -> Iterator[Result | Event]:
    """Load the selected assets of a job in this one op."""
    op_context = context.op_execution_context
    assets = assets_in(context.assets_def)
    job = assets[0].job
    sync = Sync(op_context, assets, environment, selected_among(assets, op_context))

    def load() -> Iterable[Result]:
        plan = sync.narrow(sync.plan(op_context.op_config or {}, variables))
        identity = run_identity(context.instance, context.run, job.used_by)
        return sync.run(plan, replace(identity, takes_over=job.plan.fans_out))

    return as_outputs(sync, load)


def selected_among(assets: Iterable[SeaTunnelAsset], context: dg.OpExecutionContext) -> list[SeaTunnelAsset]:
    """Those of the assets that this op is to materialize."""
    return [asset for asset in assets if asset.key in context.selected_asset_keys]


def as_outputs(sync: Sync, load: Callable[[], Iterable[Result]]) -> Iterator[Result | Event]:
    """Call `load` if any asset is selected, and yield what Dagster expects of the op as its outputs.

    A check that is selected without its asset repeats what it last found, and moves no data.
    """
    context = sync.context
    selected, selected_checks = context.selected_asset_keys, context.selected_asset_check_keys
    due: set[object] = {*selected, *selected_checks}
    unloaded = {check.asset_key for check in selected_checks} - selected
    with reporting_to(context.log):
        for result in sync.guarded(load) if selected else ():
            if _key_of(result) in due:
                due.remove(_key_of(result))
                yield result
            elif isinstance(result, dg.MaterializeResult) or _is_a_failure(result):
                yield from sync.as_events([result])
        for asset in assets_in(context.assets_def):
            if asset.key in unloaded:
                results = judging.standing(context.instance, asset).values()
                yield from (result for result in results if _key_of(result) in due)


def _key_of(result: Result) -> object:
    assert result.asset_key
    if isinstance(result, dg.AssetCheckResult):
        return dg.AssetCheckKey(result.asset_key, str(result.check_name))
    return result.asset_key


def _is_a_failure(result: dg.AssetCheckResult) -> bool:
    """Whether a result must be on record even if its check was not selected, lest an older pass stand."""
    return not result.passed and result.severity is dg.AssetCheckSeverity.ERROR
