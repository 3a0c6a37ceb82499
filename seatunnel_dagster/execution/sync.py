"""One run of a job inside a Dagster op, from its plan to the results that report it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.kit.messages import counted, first_few
from seatunnel_core.service import (
    EpochDriver,
    Plan,
    Report,
    RunIdentity,
    dagster_bounds,
    describe_bottleneck,
    describe_phases,
    loaded_sinks,
    log,
    log_warnings,
    narrow_to_tables,
    raise_for_failed_tables,
    read_state,
    run_batch,
    select,
    source_tables,
)
from seatunnel_dagster.assets.checks import HEALTH
from seatunnel_dagster.assets.job import Environment, SeaTunnelAsset
from seatunnel_dagster.assets.launchpad import chosen_variables
from seatunnel_dagster.assets.schedules import partitions_of
from seatunnel_dagster.execution import judging
from seatunnel_dagster.execution.context import check_state_is_shared, keeping_warnings
from seatunnel_dagster.execution.health import (
    Aftermath,
    Lag,
    Trouble,
    as_evaluation,
    health_result,
    report_health,
    too_far_behind,
)
from seatunnel_dagster.execution.history import check_history, failed_partitions, latest_loads
from seatunnel_dagster.execution.neighbours import check_tables_are_own
from seatunnel_dagster.execution.results import (
    CHANGED,
    has_changed,
    materialization_metadata,
    owns,
    was_written,
)

Result: TypeAlias = dg.MaterializeResult[Any] | dg.AssetCheckResult
Event: TypeAlias = dg.AssetMaterialization | dg.AssetCheckEvaluation


class Sync:
    """Runs one job inside a Dagster op, and turns what happens into materializations and check results.

    Call its steps inside `guarded`. An asset yields the results as they are, and any other op passes them
    through `as_events`.
    """

    def __init__(
        self,
        context: dg.OpExecutionContext,
        assets: Sequence[SeaTunnelAsset],
        environment: Callable[[], Environment],
        wanted: Sequence[SeaTunnelAsset] | None = None,
    ) -> None:
        """`wanted` are those of the job's `assets` that the run was asked for, if not all."""
        self.context = context
        self._assets = assets
        self._wanted = assets if wanted is None else wanted
        self._job = assets[0].job
        self._environment = environment
        self._plan: Plan | None = None
        self._names_tables = False
        self._judged: set[dg.AssetKey] = set()
        self._warnings: list[str] = []

    def guarded(self, work: Callable[[], Iterable[Result] | None]) -> Iterator[Result]:
        """Call `work`, and yield its results. If it fails, first yield the check results that say why."""
        try:
            with keeping_warnings(self._warnings):
                yield from work() or ()
        except SeaTunnelError as error:
            yield from self._failed(self._wanted, [error])
            raise
        except dg.DagsterExecutionInterruptedError:
            yield from self._failed(self._wanted, [SeaTunnelError("The run was terminated.")])
            raise

    def plan(self, config: Mapping[str, Any], variables: Mapping[str, object] | None = None) -> Plan:
        """Plan the job for this run, with its partition and its config."""
        context = self.context
        has_partitions = bool(self._job.plan.window)
        if has_partitions and context.has_partition_key_range and not context.has_partition_key:
            raise SeaTunnelError("each partition needs a run of its own. Backfill with one run for each.")
        plan = self._job.plan_afresh(
            self._environment(),
            {**(variables or {}), **chosen_variables(self._job, config)},
            partition=context.partition_key if has_partitions and context.has_partition_key else None,
            full_refresh=bool(config.get("full_refresh")),
        )
        check_state_is_shared(context.instance, plan)
        check_tables_are_own(plan, self._job.catalog.neighbours(self._job.plan))
        if (cursor := config.get("cursor")) is not None:
            plan.run.cursor = str(cursor)
        narrow_to_tables(plan, config.get("tables", ()))
        self._plan, self._names_tables = plan, bool(config.get("tables"))
        return plan

    def narrow(self, plan: Plan) -> Plan:
        """Narrow the plan to the wanted assets, and warn of others that must be loaded with them."""
        if len(self._wanted) == len(self._assets):
            return plan
        if plan.run.asked is not None:
            raise SeaTunnelError("`tables` and a selection of assets each say what to load. Use one of them.")
        outputs = {output for asset in self._wanted for output in asset.sink_tables}
        selection = select(self._job.plan, outputs, loaded_sinks(plan), refresh=plan.run.full_refresh)
        selection.apply(plan)
        for asset in self._assets:
            if asset not in self._wanted and asset.sink_tables & selection.written:
                log.warning(
                    "%s shares its position or its first load, so it is loaded too",
                    asset.key.to_user_string(),
                )
        return plan

    def run(self, plan: Plan, identity: RunIdentity) -> Iterator[Result]:
        """Commit one epoch, and yield the results."""
        if plan.streaming:
            yield from self.commit(micro_batch_driver(plan, identity))
            return
        report = run_batch(plan, identity)
        _log_commit(report, Lag())
        yield from self._committed(plan, [report], Lag())
        self._warn_of_vanished_tables(report)
        raise_for_failed_tables(report)

    def commit(self, driver: EpochDriver) -> Iterator[Result]:
        """Commit a stream's micro-batch, close its driver, and yield the results."""
        with driver:
            report = driver.commit()
        lag = Lag.try_to_measure(driver.plan)
        _log_commit(report, lag)
        yield from self._committed(driver.plan, [*filter(None, [driver.recovered]), report], lag)

    def as_events(self, results: Iterable[Result]) -> Iterator[Event]:
        """Results as events. Yield them, since Dagster drops what an op has only logged if it then fails."""
        context = self.context
        partition = context.partition_key if self._job.plan.window and context.has_partition_key else None
        for result in results:
            if isinstance(result, dg.MaterializeResult):
                assert result.asset_key
                yield dg.AssetMaterialization(result.asset_key, metadata=result.metadata, partition=partition)
            else:
                yield as_evaluation(result)

    def _committed(self, plan: Plan, reports: Sequence[Report], lag: Lag) -> Iterator[Result]:
        state = read_state(plan)
        for asset in self._assets:
            errors = _errors_of(asset, plan)
            is_written = any(was_written(asset, report) for report in reports)
            if is_written:
                loads = latest_loads(self.context.instance, asset.key, 1)
                before = loads[0].metadata if loads else {}
                metadata = materialization_metadata(asset, plan, reports, state.checkpoint, self._warnings)
                metadata |= {CHANGED: has_changed(asset, before, reports[-1], state), **lag.metadata}
                yield dg.MaterializeResult(asset_key=asset.key, metadata=metadata)
                if not errors:
                    yield from judging.after_commit(asset, metadata, before)
            if errors:
                yield from self._failed([asset], errors)
            elif is_written or (plan.streaming and asset in self._wanted):
                self._judged.add(asset.key)
                yield health_result(asset.key, self._trouble_after_commit(asset, plan, lag), lag)
        writing = {sink for asset in self._assets for sink, _ in asset.sink_tables}
        for output in reports[-1].outputs:
            if output.sink in writing and not any(owns(a, output.sink, output.table) for a in self._assets):
                log.warning("table %s was loaded, but has no asset. Refresh the definitions", output.table)

    def _failed(self, assets: Sequence[SeaTunnelAsset], errors: Sequence[SeaTunnelError]) -> Iterator[Result]:
        lag = Lag.try_to_measure(self._plan) if self._plan else Lag()
        aftermath = Aftermath.of(self._plan, self.context.run.run_id)
        cause = "\n".join(map(str, errors))
        if self._plan and self._plan.window:
            cause = f"Partition {self._plan.window.key}: {cause}"
        for asset in assets:
            if asset.key not in self._judged:
                self._judged.add(asset.key)
                advice = aftermath.advice(asset, cause)
                yield from judging.after_failure(self.context.instance, asset, errors, advice)
                trouble = Trouble(cause, advice).following(self._trouble_of(asset))
                yield health_result(asset.key, trouble, lag)
                if self._plan and self._plan.window:  # in a backfill, a later run may have reported already
                    report_health(self.context.instance, asset.key, trouble, lag)

    def _trouble_after_commit(self, asset: SeaTunnelAsset, plan: Plan, lag: Lag) -> Trouble | None:
        """What is still wrong with an asset. A load of one part does not clear the failure of another."""
        earlier = self._trouble_of(asset)
        if earlier and earlier.is_failure and plan.window:
            failed = failed_partitions(self.context.instance, asset.key, partitions_of(plan))
            if others := [key for key in failed if key != plan.window.key]:
                return replace(earlier, advice=f"Mend the cause, and load these again: {first_few(others)}.")
        elif earlier and earlier.is_failure and asset.is_pattern and self._names_tables:
            advice = "Some of its tables have loaded since. Materialize them all, to see if this is over."
            return replace(earlier, advice=advice)
        behind = too_far_behind(plan, lag)
        return behind and behind.following(earlier)

    def _trouble_of(self, asset: SeaTunnelAsset) -> Trouble | None:
        return Trouble.reported_in(check_history(self.context.instance, asset.key, HEALTH).result)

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


def micro_batch_driver(plan: Plan, identity: RunIdentity) -> EpochDriver:
    """The driver of one epoch of a stream. It has no retries, since the sensor launches a new run."""
    log_warnings(plan)
    return EpochDriver(plan, identity, dagster_bounds(plan.env))


def _errors_of(asset: SeaTunnelAsset, plan: Plan) -> list[SeaTunnelError]:
    """The errors of those of an asset's tables that the run has gone on without."""
    if not plan.run.failed:
        return []
    read = [table.id for sink, own in asset.feeds for _, table in source_tables(sink, own.id)]
    has_any = asset.dataset is None or any(table.is_pattern for table in read)
    return [error for table, error in plan.run.failed.items() if has_any or table in read]


def _log_commit(report: Report, lag: Lag) -> None:
    read = counted(sum(report.read.values()), "rows")
    written = sum(output.rows for output in report.outputs if output.targets)
    left = "" if lag.total is None else f". The lag is {lag}"
    log.info("committed epoch %d: %s read, %s written%s", report.epoch, read, f"{written:,}", left)
    if report.times:
        log.info("time: %s. Bottleneck: %s", describe_phases(report.times), describe_bottleneck(report.times))
