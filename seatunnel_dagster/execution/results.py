"""What a commit did to an asset, as the metadata of its materialization."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import dagster as dg

from seatunnel_core.api import RowKind, Table
from seatunnel_core.kit.timing import NO_TABLE, Times
from seatunnel_core.service import (
    Checkpoint,
    JobState,
    Output,
    Plan,
    Report,
    SinkStep,
    datasets_of,
    descendants,
    describe_bottleneck,
    describe_phases,
    describe_positions,
    guarantee_of,
    readable,
    seconds_by_phase,
    seconds_by_table,
    source_tables,
)
from seatunnel_dagster.assets.catalog import dataset_metadata
from seatunnel_dagster.assets.checks import RULES_PASSED, rule_texts
from seatunnel_dagster.assets.columns import SCHEMA, column_metadata
from seatunnel_dagster.assets.job import SeaTunnelAsset
from seatunnel_dagster.assets.markdown import as_code, as_table

CHANGED = "target_changed"
_CELL_WIDTH = 80
_SLOWEST_TABLES = 10


def owns(asset: SeaTunnelAsset, sink: str, table: str) -> bool:
    """Whether a sink's table belongs to this asset."""
    return any(owner.sink_tables == asset.sink_tables for owner in asset.job.owners_of(sink, table))


def was_written(asset: SeaTunnelAsset, report: Report) -> bool:
    """Whether an epoch has loaded any table of this asset."""
    return any(owns(asset, output.sink, output.table) for output in report.outputs)


def has_changed(asset: SeaTunnelAsset, since: Mapping[str, Any], last: Report, state: JobState) -> bool:
    """Whether any commit has touched the asset after the materialization with the metadata `since`.

    Dagster may not have heard of them all: a run may have died after its commit, or have been the command's.
    """
    if (epoch := getattr(since.get("epoch"), "value", None)) is None:
        return True
    reports = [report for report in state.history.reports if report.epoch > epoch]
    outputs = (o for report in (*reports, last) for o in report.outputs if owns(asset, o.sink, o.table))
    return len(reports) != last.epoch - epoch or not all(output.is_idle for output in outputs)


def materialization_metadata(
    asset: SeaTunnelAsset,
    plan: Plan,
    reports: Sequence[Report],
    checkpoint: Checkpoint,
    warnings: Sequence[str],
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
        **_size(asset, plan, reports[-1], feeds),
        "rows_read": read,
        "rows_written": written,
        **(_by_kind(feeds, outputs) if asset.dataset else {}),
        "rows_rejected": rejected,
        "bytes_written": sum(output.bytes for output in outputs),
        "rows_per_second": round(max(read, written) / seconds) if seconds else 0,
        "guarantee": guarantee_of((feeds or asset.feeds)[0][0]).value,
        "epoch": reports[-1].epoch,
        **_times(reports[-1].times, None if is_whole else {NO_TABLE, *ids, *read_ids}),
        **_dataset(asset, feeds),
        **_columns(asset, plan, feeds, outputs),
    }
    if lines := _positions(
        plan, checkpoint, {source.id for source, _ in roots}, () if is_whole else read_ids
    ):
        text = plan.secrets.mask(readable("\n".join(lines)))
        metadata["position"] = dg.MetadataValue.md(as_code(text)) if lines[1:] else text
    if warnings:
        metadata["warnings"] = dg.MetadataValue.md(as_code("\n".join(warnings)))
    if asset.guards:
        metadata[RULES_PASSED] = list(rule_texts(asset).values())
    if shown := next((output for output in outputs if output.preview), None):
        metadata["preview"] = dg.MetadataValue.md(_preview(shown, plan))
    return metadata


def _size(
    asset: SeaTunnelAsset, plan: Plan, report: Report, feeds: Sequence[tuple[SinkStep, Table]]
) -> dict[str, int]:
    """How many rows the asset has, if the run has written them all. Counting them would cost a scan."""
    outputs = [output for output in report.outputs if owns(asset, output.sink, output.table)]
    is_part = asset.is_pattern and (report.failed or plan.run.asked is not None)
    if is_part or not (asset.dataset and outputs) or any(o.changes or not o.is_whole for o in outputs):
        return {}
    targets = [dataset for sink, table in feeds for dataset in datasets_of(sink, table)]
    if len(set(targets)) < len(targets) and any(sink.plugin.get_key(table) for sink, table in feeds):
        return {}  # one table's rows may have replaced another's
    name = "dagster/partition_row_count" if plan.window else "dagster/row_count"
    return {name: sum(output.rows for output in outputs)}


def _by_kind(feeds: Sequence[tuple[SinkStep, Table]], outputs: Sequence[Output]) -> dict[str, int]:
    """The written rows as inserts, updates and deletes, as far as the source tells them apart."""
    changes = sum((Counter(output.changes) for output in outputs), Counter[str]())
    inserts = sum(output.rows for output in outputs) - changes.total()
    updates, deletes = changes[RowKind.UPDATE_AFTER.name], changes[RowKind.DELETE.name]
    sources = (source for sink, table in feeds for source, _ in source_tables(sink, table.id))
    tells_updates = any(RowKind.UPDATE_AFTER in source.plugin.get_row_kinds() for source in sources)
    has_key = any(sink.plugin.get_key(table) for sink, table in feeds)
    if has_key and not tells_updates and not all(output.is_whole for output in outputs):
        return {"rows_upserted": inserts + updates, "rows_deleted": deletes}
    return {"rows_inserted": inserts, "rows_updated": updates, "rows_deleted": deletes}


def _times(times: Times, tables: Collection[str] | None) -> dict[str, Any]:
    """The seconds of each phase for these tables or for all, and where the whole run's time went."""
    if not times:
        return {}
    metadata: dict[str, Any] = {"bottleneck": describe_bottleneck(times)}
    for phase, seconds in seconds_by_phase(times, tables).items():
        metadata[f"seconds_{phase.name}"] = round(seconds, 3)
    slowest = list(seconds_by_table(times))[:_SLOWEST_TABLES]
    if len(slowest) > 1:
        rows = ((readable(table), describe_phases(times, [table])) for table in slowest)
        metadata["slowest_tables"] = dg.MetadataValue.md(as_table(("table", "time"), rows))
    return metadata


def _positions(
    plan: Plan, checkpoint: Checkpoint, sources: Collection[str], tables: Collection[str]
) -> list[str]:
    """Where these sources stand, in lines. Of one with a line for each table, only those of `tables`."""
    lines: list[str] = []
    for source, words in describe_positions(plan, checkpoint).items():
        if source in sources:
            own = [line for line in words.splitlines() if line.partition(": ")[0] in tables]
            lines += (f"{source}: {line}" for line in own or words.splitlines())
    return lines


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


def _preview(output: Output, plan: Plan) -> str:
    def cell(text: str) -> str:
        text = plan.secrets.mask(text.removeprefix('"').removesuffix('"'))
        return text if len(text) <= _CELL_WIDTH else f"{text[:_CELL_WIDTH]}..."

    header = [cell(" ".join(name.split())) for name, _ in output.columns]
    return as_table(header, ([cell(text) for text in row] for row in output.preview))
