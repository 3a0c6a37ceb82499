"""A batch job as assets, an asset job and a schedule."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from seatunnel_core.api import ConfigError
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.planner import plan_job
from seatunnel_core.runner import raise_for_failed_tables, run_batch
from seatunnel_core.runtime.progress import log_progress
from seatunnel_dagster.catalog import Catalog
from seatunnel_dagster.execution import reporting_to, run_identity
from seatunnel_dagster.specs import assets_of


def batch_definitions(plan: Plan, name: str, catalog: Catalog) -> dg.Definitions:
    assets = assets_of(plan, catalog)

    def sync(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[Any]]:
        with reporting_to(context.log):
            identity = run_identity(context.instance, context.run)
            # Planned afresh, so that no plugin carries anything over from an earlier run in this process.
            report = run_batch(plan_job(plan.path, name=plan.name), identity, log_progress())
        context.log.info(f"committed epoch {report.epoch}: {sum(report.read.values()):,} rows read")
        for asset in assets:
            if not asset.has_failed(report):
                yield dg.MaterializeResult(asset_key=asset.key, metadata=asset.metadata(report))
        with reporting_to(context.log):
            raise_for_failed_tables(report)

    definition = dg.multi_asset(name=f"{name}__sync", specs=[asset.spec(plan, catalog) for asset in assets])(
        sync
    )
    job = dg.define_asset_job(name, selection=[definition], description=f"Runs `{plan.path.name}`.")
    options = plan.env.dagster
    try:
        schedule = dg.ScheduleDefinition(
            name=f"{name}_schedule",
            job=job,
            cron_schedule=options.schedule or "0 0 * * *",
            execution_timezone=options.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING
            if options.schedule
            else dg.DefaultScheduleStatus.STOPPED,
        )
    except dg.DagsterInvalidDefinitionError:
        message = 'env: the schedule is not a valid cron expression. Write one such as "0 * * * *".'
        raise ConfigError(message, location=plan.env_block.locate(["dagster.schedule"])) from None
    return dg.Definitions(assets=[definition], jobs=[job], schedules=[schedule])
