"""What Dagster remembers of an asset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg


@dataclass(frozen=True)
class Load:
    """A materialization."""

    metadata: Mapping[str, Any]
    timestamp: float


@dataclass(frozen=True)
class CheckHistory:
    """The end of one check's history."""

    result: dg.AssetCheckEvaluation | None
    """Its last result."""
    judged_at: float
    awaited_run: str | None
    """The run that was to judge it since, and has not."""


def check_history(instance: dg.DagsterInstance, asset: dg.AssetKey, name: str) -> CheckHistory:
    """The end of the history of one of an asset's checks."""
    key = dg.AssetCheckKey(asset, name)
    summary = instance.event_log_storage.get_asset_check_summary_records([key])[key]
    latest, completed = summary.last_check_execution_record, summary.last_completed_check_execution_record
    awaited = latest.run_id if latest and not (completed and completed.id == latest.id) else None
    if completed and completed.event:
        return CheckHistory(completed.evaluation, completed.event.timestamp, awaited)
    return CheckHistory(None, 0, awaited)


def latest_loads(instance: dg.DagsterInstance, key: dg.AssetKey, count: int) -> list[Load]:
    """The asset's last materializations, newest first."""
    return [
        Load(record.asset_materialization.metadata, record.timestamp)
        for record in instance.fetch_materializations(key, limit=count).records
        if record.asset_materialization
    ]
