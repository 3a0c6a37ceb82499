"""A job as Dagster's definitions know it: its plan, described with no connection, and its assets."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import dagster as dg

from seatunnel_core.api import Dataset, Rule, Table
from seatunnel_core.service import FIRST_PARTITION, Plan, Settings, SinkStep, StepTable, plan_job
from seatunnel_dagster.assets.catalog import Catalog, dagster_name

JobSource: TypeAlias = str | os.PathLike[str] | Mapping[str, object]

JOB_METADATA = "seatunnel/job"


@dataclass(frozen=True)
class Environment:
    """What a SeaTunnelResource gives a job."""

    variables: Mapping[str, object] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)


class LoadedJob:
    """A job file as the definitions have loaded it, from which each run makes a plan of its own."""

    catalog: Catalog
    assets: list[SeaTunnelAsset]
    used_by = ""
    """The user's definition, since several may run one job file in one run."""
    fault = ""
    """Why it cannot be loaded, if it only stands for a broken file."""

    def __init__(
        self,
        source: JobSource,
        environment: Callable[..., Environment],
        *,
        name: str | None = None,
        variables: Mapping[str, object] | None = None,
        discovered: Mapping[str, Sequence[Table]] | None = None,
    ) -> None:
        self._source = source if isinstance(source, Mapping) else os.path.abspath(source)
        self._name = name
        self._variables = variables or {}
        self.environment = environment
        """Call it where the job runs, since environment variables may differ there."""
        at_load = environment(at_load=True)
        self.given = {**at_load.variables, **self._variables}
        """The variables that have a value from outside the file."""
        settings = replace(at_load.settings, only_described=True, discovered=discovered or {})
        self.plan = self.plan_afresh(replace(at_load, settings=settings), partition=FIRST_PARTITION)
        self.name = dagster_name(self.plan.name)

    def plan_afresh(
        self,
        environment: Environment,
        chosen: Mapping[str, object] | None = None,
        *,
        partition: str | None = None,
        full_refresh: bool = False,
    ) -> Plan:
        """Plan the job again, so that no plugin carries anything over, and an edit of the file is seen."""
        settings = replace(environment.settings, partition=partition, full_refresh=full_refresh)
        variables = {**environment.variables, **self._variables, **(chosen or {})}
        return plan_job(self._source, variables, self._name, settings)

    def owners_of(self, sink: str, table: str) -> list[SeaTunnelAsset]:
        """The assets that a sink's table belongs to. One that the definitions lack goes to the likely asset.

        It is remembered, since a run asks about every table for every asset.
        """
        if (sink, table) not in self._owners:
            fed = [asset for asset in self.assets if any(own == sink for own, _ in asset.sink_tables)]
            named = [
                asset for asset in fed if any((s, str(t)) == (sink, table) for s, t in asset.sink_tables)
            ]
            meant = named or [asset for asset in fed if asset.is_pattern]
            is_the_only_one = len(fed) == 1 and not self.plan.settings.discovered
            self._owners[sink, table] = meant or (fed if is_the_only_one else [])
        return self._owners[sink, table]

    @cached_property
    def _owners(self) -> dict[tuple[str, str], list[SeaTunnelAsset]]:
        return {}


@dataclass(eq=False)
class SeaTunnelAsset:
    """One asset of a job: a dataset, and the tables of sinks that are written to it."""

    job: LoadedJob
    key: dg.AssetKey
    dataset: Dataset | None
    feeds: list[tuple[SinkStep, Table]] = field(default_factory=list)
    guards: dict[str, list[tuple[StepTable, Rule]]] = field(default_factory=dict)
    """By check name, the rules behind it, each with the table of its Assert sink."""

    @cached_property
    def sink_tables(self) -> set[StepTable]:
        """The ids of the sinks and the tables that feed it."""
        return {(sink.id, table.id) for sink, table in self.feeds}

    @property
    def is_pattern(self) -> bool:
        """Whether it stands for all the tables that a pattern matches, since they are not discovered."""
        return any(table.id.is_pattern for _, table in self.feeds)


class JobName(str):
    """A job's name in an asset's metadata, which must be plain.

    It also carries the asset, for runs to find.
    """

    asset: SeaTunnelAsset

    @classmethod
    def of(cls, asset: SeaTunnelAsset) -> JobName:
        """The name of this asset's job."""
        name = cls(asset.job.name)
        name.asset = asset
        return name


def assets_in(definition: dg.AssetsDefinition) -> list[SeaTunnelAsset]:
    """The assets of a definition, under the keys that they have now, which `map_asset_specs` may have
    changed.
    """
    names = {key: spec.metadata.get(JOB_METADATA) for key, spec in definition.specs_by_key.items()}
    return [replace(name.asset, key=key) for key, name in names.items() if isinstance(name, JobName)]
