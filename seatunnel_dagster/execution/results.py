"""What a commit did to an asset, as the metadata of its materialization."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import dagster as dg

from seatunnel_core.api import Table
from seatunnel_core.service import (
    Checkpoint,
    Output,
    Plan,
    Report,
    SinkStep,
    datasets_of,
    descendants,
    describe_positions,
    source_tables,
)
from seatunnel_dagster.assets.catalog import dataset_metadata
from seatunnel_dagster.assets.checks import RULES_PASSED, rule_texts
from seatunnel_dagster.assets.columns import SCHEMA, column_metadata
from seatunnel_dagster.assets.job import SeaTunnelAsset

_CELL_WIDTH = 80


def owns(asset: SeaTunnelAsset, sink: str, table: str) -> bool:
    """Whether a sink's table belongs to this asset.

    One that the definitions lack goes to the likely asset.
    """
    owners = [other for other in asset.job.assets if any(own == sink for own, _ in other.sink_tables)]
    named = [other for other in owners if any((s, str(t)) == (sink, table) for s, t in other.sink_tables)]
    meant = named or [other for other in owners if other.is_pattern]
    if not meant and len(owners) == 1 and not asset.job.plan.settings.discovered:
        meant = owners
    return any(other.sink_tables == asset.sink_tables for other in meant)


def was_written(asset: SeaTunnelAsset, report: Report) -> bool:
    """Whether an epoch has loaded any table of this asset."""
    return any(owns(asset, output.sink, output.table) for output in report.outputs)


def materialization_metadata(
    asset: SeaTunnelAsset, plan: Plan, reports: Sequence[Report], checkpoint: Checkpoint
) -> dict[str, Any]:
    """The metadata of an asset's materialization, from the run's own plan and its reports, oldest first."""
    outputs = [o for report in reversed(reports) for o in report.outputs if owns(asset, o.sink, o.table)]
    feeds = [(sink, t) for sink in plan.sinks for t in sink.input_tables if owns(asset, sink.id, str(t.id))]
    roots = [root for sink, table in feeds for root in source_tables(sink, table.id)]
    is_whole = asset.dataset is None or any(table.id.is_pattern for _, table in roots)
    ids = {str(table_id) for source, table in roots for table_id in descendants(source, table.id)}
    read_ids = {str(table.id) for _, table in roots}
    read = sum(rows for r in reports for table, rows in r.read.items() if is_whole or table in read_ids)
    rejected = sum(rows for r in reports for table, rows in r.rejected.items() if is_whole or table in ids)
    written = sum(output.rows for output in outputs) if asset.dataset else read
    seconds = sum(report.seconds for report in reports)
    metadata: dict[str, Any] = {
        "dagster/row_count": written,
        "rows_read": read,
        "rows_written": written,
        "rows_rejected": rejected,
        "bytes_written": sum(output.bytes for output in outputs),
        "rows_per_second": round(max(read, written) / seconds) if seconds else 0,
        "guarantee": (feeds or asset.feeds)[0][0].plugin.get_capabilities().guarantee.value,
        "epoch": reports[-1].epoch,
        **_dataset(asset, feeds),
        **_columns(asset, plan, feeds, outputs),
    }
    positions, sources = describe_positions(plan, checkpoint), {source.id for source, _ in roots}
    if described := [f"{source}: {at}" for source, at in positions.items() if source in sources]:
        metadata["position"] = plan.secrets.mask("; ".join(described))
    if asset.guards:
        metadata[RULES_PASSED] = list(rule_texts(asset).values())
    if shown := next((output for output in outputs if output.preview), None):
        metadata["preview"] = dg.MetadataValue.md(_markdown(shown, plan))
    return metadata


def _dataset(asset: SeaTunnelAsset, feeds: Sequence[tuple[SinkStep, Table]]) -> dict[str, str]:
    """The metadata of the run's own dataset, since its variables may have sent the rows elsewhere."""
    datasets = {dataset for sink, table in feeds for dataset in datasets_of(sink, table)}
    dataset = datasets.pop() if len(datasets) == 1 and not asset.is_pattern else asset.dataset
    return dataset_metadata(dataset) if dataset else {}


def _columns(
    asset: SeaTunnelAsset, plan: Plan, feeds: Sequence[tuple[SinkStep, Table]], outputs: Sequence[Output]
) -> dict[str, Any]:
    if found := column_metadata(plan, asset.job.catalog, feeds):
        return found
    # A run that only finishes an earlier commit has not connected to the source.
    schemas = {tuple(output.columns) for output in outputs if output.columns}
    return (
        {SCHEMA: dg.TableSchema([dg.TableColumn(*pair) for pair in schemas.pop()])}
        if len(schemas) == 1
        else {}
    )


def _markdown(output: Output, plan: Plan) -> str:
    def cell(text: str) -> str:
        text = plan.secrets.mask(text.removeprefix('"').removesuffix('"'))
        text = text if len(text) <= _CELL_WIDTH else f"{text[:_CELL_WIDTH]}..."
        return re.sub(r"[^\w\s]|_", lambda match: f"\\{match[0]}" if match[0].isascii() else match[0], text)

    header = [cell(" ".join(name.split())) for name, _ in output.columns]
    rows = [header, ["---"] * len(header), *([cell(text) for text in row] for row in output.preview)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
