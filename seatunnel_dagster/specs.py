"""The assets of a job: one for each dataset that its sinks write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from seatunnel_core.api import Dataset, Table, type_name
from seatunnel_core.plan.lineage import origins
from seatunnel_core.plan.plan import Plan, datasets_of
from seatunnel_core.plan.planner import legal_name
from seatunnel_core.plan.step import SinkStep
from seatunnel_core.state.records import Report
from seatunnel_dagster.catalog import Catalog, dagster_name


@dataclass
class JobAsset:
    key: dg.AssetKey
    dataset: Dataset | None
    feeds: list[tuple[SinkStep, Table]] = field(default_factory=list)

    def spec(self, plan: Plan, catalog: Catalog) -> dg.AssetSpec:
        deps = []
        for sink, table in self.feeds:
            with sink.blamed():
                deps += [
                    key for dataset in origins(sink, table.id) for key in catalog.upstream(plan, dataset)
                ]
        sink, table = self.feeds[0]
        metadata: dict[str, Any] = {"guarantee": sink.plugin.get_capabilities().guarantee.value}
        if self.dataset:
            metadata["dagster/uri"] = self.dataset.uri
        if table.columns:
            metadata["dagster/column_schema"] = _schema([(c.name, type_name(c.type)) for c in table.columns])
        return dg.AssetSpec(
            self.key,
            deps=dict.fromkeys(deps),
            description=table.comment or _description(plan),
            group_name=group_of(plan),
            kinds={"seatunnel", *(self.dataset.kinds if self.dataset else ())},
            metadata=metadata,
        )

    def has_failed(self, report: Report) -> bool:
        return all(str(table.id) in report.failed for _, table in self.feeds)

    def metadata(self, *reports: Report) -> dict[str, Any]:
        """What these commits did to this asset."""
        mine = {(sink.id, str(table.id)) for sink, table in self.feeds}
        outputs = [o for report in reversed(reports) for o in report.outputs if (o.sink, o.table) in mine]
        read = sum(rows for report in reports for rows in report.read.values())
        metadata: dict[str, Any] = {
            "dagster/row_count": sum(output.rows for output in outputs) if self.dataset else read,
            "rows_rejected": sum(rows for report in reports for rows in report.rejected.values()),
            "epoch": reports[-1].epoch,
        }
        if outputs and outputs[0].columns:
            metadata["dagster/column_schema"] = _schema(outputs[0].columns)
        return metadata


def assets_of(plan: Plan, catalog: Catalog) -> list[JobAsset]:
    """A job that writes no dataset, only the console say, is one asset under its own name."""
    feeds = [(sink, table) for sink in plan.sinks for table in sink.input_tables]
    assets: dict[dg.AssetKey, JobAsset] = {}
    for sink, table in feeds:
        for dataset in datasets_of(sink, table):
            key = catalog.key(plan, dataset)
            assets.setdefault(key, JobAsset(key, dataset)).feeds.append((sink, table))
    return list(assets.values()) or [JobAsset(dg.AssetKey(dagster_name(plan.name)), None, feeds)]


def external_specs(catalog: Catalog) -> Iterator[dg.AssetSpec]:
    for key, dataset in catalog.external.items():
        yield dg.AssetSpec(
            key, group_name="sources", kinds=set(dataset.kinds), metadata={"dagster/uri": dataset.uri}
        )


def _description(plan: Plan) -> str:
    driver = f", whenever `{dagster_name(plan.name)}_sensor` sees new data" if plan.streaming else ""
    return f"Written by the SeaTunnel job `{plan.path.name}`{driver}."


def group_of(plan: Plan) -> str | None:
    return plan.env.dagster.group and dagster_name(legal_name(plan.env.dagster.group))


def _schema(columns: Sequence[tuple[str, str]]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name, kind) for name, kind in columns])
