"""What Dagster remembers of an asset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg

from seatunnel_dagster.assets.checks import HEALTH


@dataclass(frozen=True)
class Load:
    """A materialization."""

    metadata: Mapping[str, Any]
    timestamp: float
    run_id: str


@dataclass(frozen=True)
class CheckHistory:
    """The end of one check's history."""

    result: dg.AssetCheckEvaluation | None
    """Its last result."""
    judged_at: float
    is_awaited: bool
    """Whether a later run was to judge it, and has not."""
    runless_at: float | None = None
    """If no run gave the result, the time that Dagster's database has for it. SQLite keeps whole seconds."""


def check_history(instance: dg.DagsterInstance, asset: dg.AssetKey, name: str) -> CheckHistory:
    """The end of the history of one of an asset's checks."""
    key = dg.AssetCheckKey(asset, name)
    summary = instance.event_log_storage.get_asset_check_summary_records([key])[key]
    latest, completed = summary.last_check_execution_record, summary.last_completed_check_execution_record
    is_awaited = latest is not None and not (completed and completed.id == latest.id)
    if completed and completed.event:
        runless_at = None if completed.run_id else completed.create_timestamp
        return CheckHistory(completed.evaluation, completed.event.timestamp, is_awaited, runless_at)
    return CheckHistory(None, 0, is_awaited)


def latest_loads(instance: dg.DagsterInstance, key: dg.AssetKey, count: int) -> list[Load]:
    """The asset's last materializations, newest first."""
    return [
        Load(record.asset_materialization.metadata, record.timestamp, record.run_id)
        for record in instance.fetch_materializations(key, limit=count).records
        if record.asset_materialization
    ]


def load_that_hides(instance: dg.DagsterInstance, key: dg.AssetKey, history: CheckHistory) -> Load | None:
    """The load for which Dagster shows a check as "Not evaluated", since a sensor has reported just before.

    That result counts as later than the run's own, but as too old for the load.
    """
    if history.is_awaited or history.runless_at is None:
        return None
    return next(
        (load for load in latest_loads(instance, key, 1) if load.timestamp >= history.runless_at), None
    )


def unreported_run(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.DagsterRun | None:
    """The last run that was to load the asset, unless it succeeded, or a load or a failure is on record."""
    planned = instance.get_latest_planned_materialization_info(key)
    record = instance.get_run_record_by_id(planned.run_id) if planned else None
    if record is None or record.dagster_run.is_success:
        return None
    health = check_history(instance, key, HEALTH)
    has_failed = health.result and not health.result.passed and health.result.severity.name == "ERROR"
    reports = [load.timestamp for load in latest_loads(instance, key, 1)]
    reports += [health.judged_at] if has_failed else []
    return None if max(reports, default=0) > record.create_timestamp.timestamp() else record.dagster_run


def failed_partitions(instance: dg.DagsterInstance, key: dg.AssetKey, partitions: Any) -> list[str]:
    """The keys of the asset's partitions whose last run has failed."""
    statuses = instance.get_status_by_partition(key, partitions.get_partition_keys(), partitions) or {}
    return [partition for partition, status in statuses.items() if status and status.name == "FAILED"]
