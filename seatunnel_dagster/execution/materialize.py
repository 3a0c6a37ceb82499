"""One run of a job inside a Dagster op, from its plan to the events that report it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import (
    EpochDriver,
    Plan,
    Report,
    RunIdentity,
    best_effort,
    current_lag,
    dagster_bounds,
    loaded_sinks,
    log,
    log_warnings,
    narrow_to_tables,
    raise_for_failed_tables,
    read_state,
    run_batch,
    select,
)
from seatunnel_dagster.assets import checks
from seatunnel_dagster.assets.job import Environment, SeaTunnelAsset, assets_in
from seatunnel_dagster.assets.launchpad import chosen_variables
from seatunnel_dagster.execution.context import check_state_is_shared, reporting_to, run_identity
from seatunnel_dagster.execution.results import materialization_metadata, owns, was_written

Result: TypeAlias = dg.MaterializeResult[Any] | dg.AssetCheckResult
Event: TypeAlias = dg.AssetMaterialization | dg.AssetCheckEvaluation
_T = TypeVar("_T")


class Sync:
    """Runs one job inside a Dagster op, and turns its report into materializations and check results.

    An asset yields those as they are, and any other op passes them through `as_events`.
    """

    def __init__(
        self, context: dg.OpExecutionContext, assets: Sequence[SeaTunnelAsset], environment: Environment
    ) -> None:
        self.context = context
        self._assets = assets
        self._job = assets[0].job
        self._environment = environment

    def plan(self, config: Mapping[str, Any], variables: Mapping[str, object] | None = None) -> Plan:
        """Plan the job for this run, with its partition and its config."""
        context = self.context
        has_partitions = bool(self._job.plan.window)
        if has_partitions and context.has_partition_key_range and not context.has_partition_key:
            raise SeaTunnelError("each partition needs a run of its own. Backfill with one run for each.")
        plan = self._job.plan_afresh(
            self._environment,
            {**(variables or {}), **chosen_variables(self._job, config)},
            partition=context.partition_key if has_partitions and context.has_partition_key else None,
            full_refresh=bool(config.get("full_refresh")),
        )
        check_state_is_shared(context.instance, plan)
        if (cursor := config.get("cursor")) is not None:
            plan.run.cursor = str(cursor)
        narrow_to_tables(plan, config.get("tables", ()))
        return plan

    def narrow(self, plan: Plan, wanted: Sequence[SeaTunnelAsset]) -> None:
        """Narrow the plan to the `wanted` assets, and warn of others that must be loaded with them."""
        if len(wanted) == len(self._assets):
            return
        if plan.run.asked is not None:
            raise SeaTunnelError("`tables` and a selection of assets each say what to load. Use one of them.")
        outputs = {output for asset in wanted for output in asset.sink_tables}
        selection = select(self._job.plan, outputs, loaded_sinks(plan), refresh=plan.run.full_refresh)
        selection.apply(plan)
        for asset in self._assets:
            if asset not in wanted and asset.sink_tables & selection.written:
                log.warning(
                    "%s shares its position or its first load, so it is loaded too",
                    asset.key.to_user_string(),
                )

    def run(self, plan: Plan, identity: RunIdentity) -> Iterator[Result]:
        """Commit one epoch, and yield the results."""
        if plan.streaming:
            yield from self.commit(micro_batch_driver(plan, identity))
            return
        report = yield from self.guarded(lambda: run_batch(plan, identity))
        log.info("committed epoch %d: %s rows read", report.epoch, f"{sum(report.read.values()):,}")
        yield from self._results(plan, [report], {})
        self._warn_of_vanished_tables(report)
        for error in plan.run.failed.values():
            yield from checks.after_failure(self._assets, error)
        raise_for_failed_tables(report)

    def commit(self, driver: EpochDriver) -> Iterator[Result]:
        """Commit a stream's micro-batch, close its driver, and yield the results."""
        with driver:
            report = yield from self.guarded(driver.commit)
        reports = [driver.recovered, report] if driver.recovered else [report]
        yield from self._results(driver.plan, reports, _lag_metadata(driver.plan))

    def recheck(self, asset: SeaTunnelAsset) -> Iterator[Result]:
        """Yield the results of an asset's checks for its last load, without loading."""
        if latest := checks.latest_metadata(self.context.instance, asset.key, 2):
            yield from checks.after_commit(asset, latest[0], latest[-1])
        else:
            log.info("%s has not been materialized, so there is nothing to check", asset.key.to_user_string())

    def as_events(self, results: Iterable[Result]) -> Iterator[Event]:
        """Results as events. Yield them, since Dagster drops what an op has only logged if it then fails."""
        context = self.context
        partition = context.partition_key if self._job.plan.window and context.has_partition_key else None
        for result in results:
            assert result.asset_key
            if isinstance(result, dg.MaterializeResult):
                yield dg.AssetMaterialization(result.asset_key, metadata=result.metadata, partition=partition)
            else:
                yield dg.AssetCheckEvaluation(
                    asset_key=result.asset_key,
                    check_name=result.check_name or "",
                    passed=result.passed,
                    severity=result.severity,
                    description=result.description,
                )

    def guarded(self, work: Callable[[], _T]) -> Generator[Result, None, _T]:
        """Call `work` and return its result. If a rule fails it, first yield that rule's failed check."""
        try:
            return work()
        except SeaTunnelError as error:
            yield from checks.after_failure(self._assets, error)
            raise

    def _warn_of_vanished_tables(self, report: Report) -> None:
        if report.failed or not self._job.plan.settings.discovered:
            return
        skipped = set(report.skipped)
        for asset in self._assets:
            if not (was_written(asset, report) or {(s, str(t)) for s, t in asset.sink_tables} <= skipped):
                log.warning(
                    "the table of %s is gone, so it was not loaded. Refresh the definitions",
                    asset.key.to_user_string(),
                )

    def _results(self, plan: Plan, reports: Sequence[Report], more: Mapping[str, Any]) -> Iterator[Result]:
        checkpoint = read_state(plan).checkpoint
        for asset in self._assets:
            if any(was_written(asset, report) for report in reports):
                metadata = {**materialization_metadata(asset, plan, reports, checkpoint), **more}
                before = checks.latest_metadata(self.context.instance, asset.key, 1)
                yield dg.MaterializeResult(asset_key=asset.key, metadata=metadata)
                yield from checks.after_commit(asset, metadata, before[0] if before else {})
        writing = {sink for asset in self._assets for sink, _ in asset.sink_tables}
        for output in reports[-1].outputs:
            if output.sink in writing and not any(owns(a, output.sink, output.table) for a in self._assets):
                log.warning("table %s was loaded, but has no asset. Refresh the definitions", output.table)


def micro_batch_driver(plan: Plan, identity: RunIdentity) -> EpochDriver:
    """The driver of one epoch of a stream. It has no retries, since the sensor launches a new run."""
    log_warnings(plan)
    return EpochDriver(plan, identity, dagster_bounds(plan.env))


def _lag_metadata(plan: Plan) -> dict[str, Any]:
    with best_effort("measure the lag"):
        if lags := {source: lag for source, lag in current_lag(plan).items() if lag is not None}:
            return {"lag": sum(lags.values()), "lag_unit": ", ".join({s.plugin.lag_unit for s in lags})}
    return {}


def materialize(
    context: dg.AssetExecutionContext, environment: Environment, variables: Mapping[str, object] | None = None
) -> Iterator[Result | Event]:
    """Load the selected assets of a job, and yield their results. This is the body of its op."""
    op_context = context.op_execution_context
    assets = assets_in(context.assets_def)
    sync = Sync(op_context, assets, environment)
    selected, selected_checks = context.selected_asset_keys, context.selected_asset_check_keys
    due: set[object] = {*selected, *selected_checks}
    with reporting_to(context.log):
        results: Iterable[Result] = ()
        if wanted := [asset for asset in assets if asset.key in selected]:
            plan = sync.plan(op_context.op_config or {}, variables)
            sync.narrow(plan, wanted)
            identity = run_identity(context.instance, context.run, assets[0].job.used_by)
            results = sync.run(plan, replace(identity, takes_over=assets[0].job.plan.fans_out))
        # A check that is selected without its asset judges the last load, and moves no data.
        unloaded = {check.asset_key for check in selected_checks} - selected
        for result in itertools.chain(results, *(sync.recheck(a) for a in assets if a.key in unloaded)):
            assert result.asset_key
            is_check = isinstance(result, dg.AssetCheckResult)
            key = (
                dg.AssetCheckKey(result.asset_key, getattr(result, "check_name", ""))
                if is_check
                else result.asset_key
            )
            if key in due:
                due.remove(key)
                yield result
            elif not is_check:
                yield from sync.as_events([result])
