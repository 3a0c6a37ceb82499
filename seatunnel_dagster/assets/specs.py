"""The assets of jobs: one for each dataset that their sinks write."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from seatunnel_core.api import ConfigError
from seatunnel_core.service import Location, Plan, datasets_of, guarantee_of, legal_name, origins
from seatunnel_dagster.assets.catalog import Catalog, dagster_name, dataset_metadata
from seatunnel_dagster.assets.checks import HEALTH, find_guards
from seatunnel_dagster.assets.columns import column_metadata
from seatunnel_dagster.assets.job import JOB_METADATA, JobName, LoadedJob, SeaTunnelAsset
from seatunnel_dagster.assets.markdown import as_code
from seatunnel_dagster.assets.schedules import freshness_of, partitions_of
from seatunnel_dagster.translator import SeaTunnelDataset

UNDISCOVERED = "seatunnel/undiscovered"
IO_MANAGER = "seatunnel_io_manager"
_TAG_VALUE = re.compile(r"[\w.-]{0,63}", re.ASCII)


def draft_specs(job: LoadedJob, catalog: Catalog) -> list[dg.AssetSpec]:
    """A job's assets, translated but still depending on default keys. All jobs must have claimed theirs."""
    plan = job.plan
    job.catalog = catalog
    feeds = [(sink, table) for sink in plan.sinks for table in sink.input_tables]
    assets: dict[dg.AssetKey, SeaTunnelAsset] = {}
    for sink, table in feeds:
        for dataset in datasets_of(sink, table):
            key = catalog.key(plan, dataset)
            assets.setdefault(key, SeaTunnelAsset(job, key, dataset)).feeds.append((sink, table))
    # A job that writes no dataset, only the console say, is one asset under its own name.
    job.assets = list(assets.values()) or [SeaTunnelAsset(job, dg.AssetKey(job.name), None, feeds)]
    specs = []
    for asset in job.assets:
        asset.guards = find_guards(asset)
        uri = asset.dataset.uri if asset.dataset else None
        specs.append(catalog.translator.get_asset_spec(SeaTunnelDataset(uri, job.name, _default_spec(asset))))
        catalog.new_keys[asset.key] = asset.key = specs[-1].key
    return specs


def final_specs(job: LoadedJob, drafts: list[dg.AssetSpec]) -> list[dg.AssetSpec]:
    """A job's drafts with their dependencies under the translated keys. All jobs must have their drafts."""
    specs = []
    for asset, draft in zip(job.assets, drafts, strict=True):
        deps = {}
        for dep in draft.deps:
            key = job.catalog.renamed(dep.asset_key)
            deps[key] = dg.AssetDep(key, partition_mapping=dep.partition_mapping)
        deps.pop(draft.key, None)
        columns = column_metadata(job.plan, job.catalog, asset.feeds)
        metadata = {"dagster/io_manager_key": IO_MANAGER, **columns, **draft.metadata}
        metadata[JOB_METADATA] = JobName.of(asset)
        specs.append(draft.replace_attributes(deps=list(deps.values()), metadata=metadata))
    return specs


def _default_spec(asset: SeaTunnelAsset) -> dg.AssetSpec:
    plan = asset.job.plan
    catalog = asset.job.catalog
    options = plan.env.dagster
    deps = [dg.AssetKey.from_user_string(key) for key in options.deps]
    for sink, table in asset.feeds:
        with sink.blamed():
            deps += [key for dataset in origins(sink, table.id) for key in catalog.upstream(plan, dataset)]
    sink, table = asset.feeds[0]
    metadata = {
        "guarantee": guarantee_of(sink).value,
        **(dataset_metadata(asset.dataset) if asset.dataset else {}),
        **(code_reference(sink.block.options.location) if plan.path.is_file() else {}),
    }
    tags = {key: value for key, value in options.tags.items() if _TAG_VALUE.fullmatch(value)}
    return dg.AssetSpec(
        asset.key,
        deps=dict.fromkeys(deps),
        description=_description(asset),
        group_name=group_of(plan),
        owners=options.owners,
        kinds=_kinds(asset),
        tags=tags | ({UNDISCOVERED: ""} if asset.is_pattern else {}),
        metadata=metadata,
        partitions_def=partitions_of(plan),
        freshness_policy=freshness_of(plan),
    )


def code_reference(location: Location) -> dict[str, Any]:
    """The metadata that links an asset to a line of its job file."""
    with using_beta_features():
        reference = dg.LocalFileCodeReference(file_path=location.file, line_number=location.line or 1)
        return {"dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[reference])}


def _kinds(asset: SeaTunnelAsset) -> set[str]:
    """The badges of an asset, which are all that the graph shows of its definition."""
    kinds = {"seatunnel", *(asset.dataset.kinds if asset.dataset else ())}
    if asset.job.plan.streaming:
        kinds.add("stream")
    if asset.job.plan.warnings:
        kinds.add("warnings")
    return kinds


def _description(asset: SeaTunnelAsset) -> str:
    plan = asset.job.plan
    own = asset.feeds[0][1].comment or plan.env.dagster.description
    text = own or f"Written by the SeaTunnel job `{plan.path.name}`."
    if plan.warnings:
        warnings = as_code(plan.secrets.mask("\n".join(plan.warnings)))
        text = f"**The job file has warnings.**\n\n{warnings}\n\n{text}"
    if plan.streaming:
        text += (
            f"\n\n**It is a stream**, loaded whenever `{asset.job.name}_sensor` sees new data. The check "
            f"`{HEALTH}` has its present lag. The metadata below is that of the last commit."
        )
    if asset.is_pattern:
        text += (
            "\n\n**Its tables are not discovered**, so this asset stands for all that the pattern matches. "
            "For an asset each, use SeaTunnelJobComponent, and run `dg utils refresh-defs-state`."
        )
    return text


def group_of(plan: Plan) -> str | None:
    """The group that the job names for its assets, made legal."""
    return plan.env.dagster.group and dagster_name(legal_name(plan.env.dagster.group))


@contextmanager
def using_beta_features() -> Iterator[None]:
    """Silence Dagster's warning about code references and an asset's resources, which users cannot act on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        yield


@contextmanager
def blaming_the_file(plan: Plan) -> Iterator[None]:
    """Turn Dagster's refusal of an owner, a tag or a pool into an error with a place in the job file."""
    try:
        yield
    except (dg.DagsterInvalidDefinitionError, dg.DagsterInvariantViolationError) as error:
        raise ConfigError(
            f"Dagster refuses it: {error}", location=plan.env_block.locate(["dagster"])
        ) from None
