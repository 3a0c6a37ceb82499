"""The asset check that compares a job's targets with its sources, with a job and a schedule of its own."""

from collections.abc import Iterator, Sequence

import dagster as dg

from seatunnel_core.service import Cause, Kind, Outcome, Plan, verify_job
from seatunnel_dagster.assets.job import LoadedJob, SeaTunnelAsset
from seatunnel_dagster.assets.launchpad import chosen_variables, config_schema
from seatunnel_dagster.execution.context import check_state_is_shared, reporting_to
from seatunnel_dagster.execution.results import owns

MATCHES = "matches_source"
_DESCRIPTION = "The target equals what the job would give now, apart from what its next run will deliver."


def verify_keys(job: LoadedJob) -> list[dg.AssetCheckKey]:
    """The keys of the job's checks of this kind. There are none unless it has `env.dagster.verify`."""
    return [dg.AssetCheckKey(asset.key, MATCHES) for asset in _verified(job)]


def verify_definitions(job: LoadedJob) -> dg.Definitions:
    """The checks, the job `NAME_verify` that runs them, and its schedule."""
    options = job.plan.env.dagster
    if not (options.verify and (assets := _verified(job))):
        return dg.Definitions()

    @dg.multi_asset_check(
        name=f"{job.name}__verify",
        specs=[dg.AssetCheckSpec(MATCHES, asset=asset.key, description=_DESCRIPTION) for asset in assets],
        can_subset=True,
        config_schema={name: field for name, field in config_schema(job).items() if name == "variables"},
    )
    def verify(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        # Dagster adds an asset's checks to its materializations, and this one reads all the data again.
        loaded = context.job_def.asset_layer.selected_asset_keys
        selected = {key.asset_key for key in context.selected_asset_check_keys} - loaded
        if not (wanted := [asset for asset in assets if asset.key in selected]):
            context.log.info("%s does not run with a load. Launch it alone", MATCHES)
            return
        with reporting_to(context.log):
            config = context.op_execution_context.op_config or {}
            plan = job.plan_afresh(job.environment(), chosen_variables(job, config))
            check_state_is_shared(context.instance, plan)
            is_part = len(wanted) < len(assets) and not any(asset.is_pattern for asset in wanted)
            outputs = {output for asset in wanted for output in asset.sink_tables} if is_part else None
            outcomes = verify_job(plan, outputs=outputs)
        for asset in wanted:
            own = [o for o in outcomes if any(owns(asset, o.sink, str(table)) for table in o.tables)]
            yield _result(plan, asset, own)

    checks_job = dg.define_asset_job(
        f"{job.name}_verify",
        dg.AssetSelection.checks(verify),
        description=f"Verifies the targets of `{job.plan.path.name}`.",
        tags=options.tags,
    )
    cron = options.verify.schedule
    schedule = dg.ScheduleDefinition(
        name=f"{job.name}_verify_schedule",
        job=checks_job,
        cron_schedule=cron or "0 0 * * *",
        execution_timezone=options.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING if cron else dg.DefaultScheduleStatus.STOPPED,
    )
    return dg.Definitions(asset_checks=[verify], jobs=[checks_job], schedules=[schedule])


def _verified(job: LoadedJob) -> list[SeaTunnelAsset]:
    return [asset for asset in job.assets if asset.dataset] if job.plan.env.dagster.verify else []


def _result(plan: Plan, asset: SeaTunnelAsset, outcomes: Sequence[Outcome]) -> dg.AssetCheckResult:
    """Damage is an error. What may be damage, or could not be compared, is a warning. Lag passes."""

    def count(label: Kind | Cause) -> int:
        return sum(outcome.count(label) for outcome in outcomes)

    is_damaged = count(Cause.damage) or any(outcome.unreadable for outcome in outcomes)
    is_in_doubt = count(Cause.unknown) or not outcomes or any(outcome.skipped for outcome in outcomes)
    text = "\n".join(outcome.describe() for outcome in outcomes) or "The job has no such table now."
    counts = {f"rows_{label.name}": count(label) for label in (*Kind, *Cause)}
    return dg.AssetCheckResult(
        passed=not (is_damaged or is_in_doubt),
        asset_key=asset.key,
        check_name=MATCHES,
        severity=dg.AssetCheckSeverity.ERROR if is_damaged else dg.AssetCheckSeverity.WARN,
        description=plan.secrets.mask(text),
        metadata={"rows_compared": sum(outcome.rows for outcome in outcomes), **counts},
    )
