"""A job file that cannot be loaded, as assets that say why, so that the other jobs go on."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import dagster as dg

from seatunnel_core.api import ConfigError, Dataset, SeaTunnelError
from seatunnel_core.service import (
    FIRST_PARTITION,
    Location,
    Plan,
    Settings,
    legal_name,
    plan_described,
    read_job,
)
from seatunnel_dagster.assets.catalog import Catalog, dagster_name
from seatunnel_dagster.assets.job import JOB_METADATA, Environment, JobName, LoadedJob, SeaTunnelAsset
from seatunnel_dagster.assets.markdown import as_code
from seatunnel_dagster.assets.outlines import AssetOutline, JobOutline
from seatunnel_dagster.assets.schedules import partitions_of
from seatunnel_dagster.assets.specs import IO_MANAGER, code_reference

log = logging.getLogger("seatunnel")
_FIX = "Correct it, and reload the definitions."
_NO_STEPS = {
    "source": [{"plugin_name": "FakeSource", "schema": {"fields": {"n": "int"}}}],
    "sink": [{"plugin_name": "Console"}],
}


class BrokenJob(LoadedJob):
    """A job in the shape that it last had, whose every run and tick fails with the fault in its file.

    So its schedule goes on and alerts, and a run that was launched before the file broke finds its steps.
    """

    def __init__(self, file: Path, error: SeaTunnelError, outline: JobOutline) -> None:
        self._file = file
        self._error = error
        self.fault = f"{_message(file, error)}\nThis job cannot be loaded. {_FIX}"
        self.environment = Environment
        self.given = {}
        self.catalog = Catalog(file.parent, None)
        description = replace(read_job({"env": outline["env"], **_NO_STEPS}, {}), path=file)
        self.plan = plan_described(description, None, Settings(FIRST_PARTITION, only_described=True))
        self.name = dagster_name(self.plan.name)
        self.assets = []
        self.specs = [self._add_asset(asset) for asset in outline["assets"]]

    def plan_afresh(self, *_: Any, **__: Any) -> Plan:
        raise ConfigError(self.fault)

    def _add_asset(self, outline: AssetOutline) -> dg.AssetSpec:
        dataset = Dataset(key=tuple(outline["key"]), **outline["dataset"]) if outline["dataset"] else None
        guards: dict[str, Any] = {name: [] for name in outline["rules"]}
        asset = SeaTunnelAsset(self, dg.AssetKey(outline["key"]), dataset, guards=guards)
        self.assets.append(asset)
        metadata = {"dagster/io_manager_key": IO_MANAGER, JOB_METADATA: JobName.of(asset)}
        return dg.AssetSpec(
            asset.key,
            deps=map(dg.AssetKey, outline["deps"]),
            description=_description(self._file, self._error),
            group_name=outline["group"],
            owners=self.plan.env.dagster.owners,
            kinds={"seatunnel", "broken"},
            metadata={**metadata, **_reference(self._file, self._error)},
            partitions_def=partitions_of(self.plan),
            # The one way for a definition to show red without a run. The asset is indeed going stale.
            freshness_policy=dg.FreshnessPolicy.time_window(fail_window=timedelta(minutes=1)),
        )


def broken_definitions(
    file: Path, root: Path, error: SeaTunnelError, taken: Collection[str]
) -> dg.Definitions:
    """An asset, and a job if its name is not `taken`, that fail with the reason why a file is broken."""
    log.error("%s", error)
    parts = [legal_name(part) for part in file.relative_to(root).parts]
    message = _message(file, error)

    @dg.asset(
        key=["broken_jobs", *parts],
        group_name="broken_jobs",
        kinds={"seatunnel", "broken"},
        description=_description(file, error),
        metadata=_reference(file, error),
    )
    def broken() -> None:
        raise dg.Failure(message)

    # Under the job's likely name, so that whoever looks for it finds the reason.
    name = dagster_name(legal_name(file.stem))
    jobs = [] if name in taken else [dg.define_asset_job(name, [broken], description=message)]
    return dg.Definitions(assets=[broken], jobs=jobs)


def _message(file: Path, error: SeaTunnelError) -> str:
    return str(error) if error.location else f"{file}: {error}"


def _description(file: Path, error: SeaTunnelError) -> str:
    return f"**This job cannot be loaded.** {_FIX}\n\n{as_code(_message(file, error))}"


def _reference(file: Path, error: SeaTunnelError) -> Mapping[str, Any]:
    return code_reference(error.location or Location(str(file)))
