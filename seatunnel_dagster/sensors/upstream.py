"""`dagster.on_upstream_change`: the sensor that runs a batch job when an asset that it reads has changed."""

from collections.abc import Collection, Sequence
from typing import Any

import dagster as dg

from seatunnel_dagster.assets.job import LoadedJob
from seatunnel_dagster.execution.results import CHANGED
from seatunnel_dagster.sensors import pacing

_EVENTS_IN_A_TICK = 100


def upstream_sensor(job: LoadedJob, specs: Sequence[dg.AssetSpec], whole: Any) -> dg.SensorDefinition:
    """The sensor that launches the Dagster job `whole`. Its cursor is the last event that it has dealt with.

    An automation condition would launch runs that the job's page does not list, and without its tags.
    """
    name = f"{job.name}_sensor"

    @dg.sensor(
        name=name,
        job=whole,
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Runs the job when an asset that it reads has changed.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        instance, cursor = context.instance, int(context.cursor or 0)
        upstream = _upstream_keys(context, specs)
        events = [event for key in upstream for event in _materializations(instance, key, after=cursor)]
        changes = [event for event in events if _is_a_change(event) and not _is_loaded(instance, job, event)]
        if changes and (obstacle := _obstacle(instance, job, name, changes)):
            return dg.SkipReason(obstacle)
        context.update_cursor(str(max((event.storage_id for event in events), default=cursor)))
        if not changes:
            return dg.SkipReason("No upstream asset has changed.")
        return dg.RunRequest(tags={pacing.REASON: "upstream change"})

    return sensor


def _upstream_keys(context: dg.SensorEvaluationContext, specs: Sequence[dg.AssetSpec]) -> set[dg.AssetKey]:
    """The assets that the job's own depend on, with any that `link_dbt` or the user has added since."""
    if context.repository_def:
        specs = [context.repository_def.asset_graph.get(spec.key).to_asset_spec() for spec in specs]
    return {dep.asset_key for spec in specs for dep in spec.deps} - {spec.key for spec in specs}


def _materializations(instance: dg.DagsterInstance, key: dg.AssetKey, after: int) -> list[dg.EventLogRecord]:
    """An asset's latest materializations after the cursor."""
    wanted = dg.AssetRecordsFilter(key, after_storage_id=after)
    return list(instance.fetch_materializations(wanted, limit=_EVENTS_IN_A_TICK).records)


def _is_a_change(event: dg.EventLogRecord) -> bool:
    """Any materialization is one, but that of a job of ours which had nothing new."""
    assert event.asset_materialization
    entry = event.asset_materialization.metadata.get(CHANGED)
    return entry is None or bool(entry.value)


def _is_loaded(instance: dg.DagsterInstance, job: LoadedJob, event: dg.EventLogRecord) -> bool:
    """Whether each of the job's assets was loaded after the event: in its run, or in one that began later."""
    for asset in job.assets:
        loads = instance.fetch_materializations(asset.key, limit=1).records
        run = instance.get_run_record_by_id(loads[0].run_id) if loads else None
        if run is None:
            return False
        is_same_run = loads[0].run_id == event.run_id and loads[0].storage_id > event.storage_id
        if not (is_same_run or (run.start_time or 0) > event.timestamp):
            return False
    return True


def _obstacle(
    instance: dg.DagsterInstance, job: LoadedJob, sensor_name: str, changes: Collection[dg.EventLogRecord]
) -> str | None:
    # The run may have more to change, or may be about to load this job itself.
    first = min(changes, key=lambda event: event.storage_id)
    return (
        pacing.run_is_under_way(instance, dg.RunsFilter(run_ids=[first.run_id]))
        or pacing.run_is_under_way(instance, dg.RunsFilter(job_name=job.name, statuses=pacing.UNFINISHED))
        or pacing.is_too_soon(instance, sensor_name, job.plan)
    )
