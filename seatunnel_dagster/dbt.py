"""Joins jobs' assets to a dbt project's, by the names that their tables have in the database.

It imports neither dbt nor dagster-dbt: each of dagster-dbt's assets carries its manifest in its metadata.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, TypeAlias
from urllib.parse import unquote

import dagster as dg

from seatunnel_core.api import ConfigError, Dataset
from seatunnel_core.service import log, origins
from seatunnel_dagster.assets.job import SeaTunnelAsset, assets_in
from seatunnel_dagster.assets.patterns import TablePattern, patterns_of

_MANIFEST = "dagster_dbt/manifest"
_TRANSLATOR = "dagster_dbt/dagster_dbt_translator"
_PROJECT = "dagster_dbt/project"
_NODE_ID = "dagster_dbt/unique_id"

Keys: TypeAlias = set[dg.AssetKey]


def link_dbt(definitions: dg.Definitions) -> dg.Definitions:
    """The definitions, with the jobs' assets and dagster-dbt's joined in the graph. No asset's key changes.

    A dbt model then depends on the assets that load its sources, and a job on the models, seeds and snapshots
    that it reads. Tables meet by their database, schema and name, in any letter case.

    Pass the merged definitions of the whole code location. Raises ConfigError if they have no dbt assets.
    """
    assets = list(definitions.assets or ())
    executable = [one for one in assets if isinstance(one, dg.AssetsDefinition) and one.is_executable]
    models = [spec for one in executable for spec in one.specs if _MANIFEST in spec.metadata]
    if not models:
        raise ConfigError("link_dbt found no dbt assets. Pass it definitions that hold those and the jobs'.")
    ours = [asset for one in executable for asset in assets_in(one)]
    links = _Links({key for one in executable for key in one.keys})
    _link_sources(models, ours, links)
    _link_inputs(models, ours, links)
    relinked = [links.apply(one) if isinstance(one, dg.AssetsDefinition) else one for one in assets]
    fields = {name: getattr(definitions, name) for name in inspect.signature(dg.Definitions).parameters}
    return dg.Definitions(**{**fields, "assets": links.without_unused_inputs(relinked)})


@dataclass(frozen=True)
class _Relation:
    """A source's table or a model, as dbt's manifest places it."""

    adapter: str
    parts: tuple[str, ...]
    """Its database, schema and name in lower case, as far as the adapter has those."""

    @classmethod
    def of(cls, manifest: Mapping[str, Any], node: Mapping[str, Any]) -> _Relation:
        name = node.get("identifier") or node.get("alias") or node["name"]
        parts = (part.strip('"`').lower() for part in (node["database"], node["schema"], name) if part)
        return cls(manifest["metadata"]["adapter_type"], tuple(parts))

    def names_beside(self, dataset: Dataset) -> tuple[str, str] | None:
        """The dataset's name and its own, with the parts that both have. None if they cannot be one table."""
        theirs = _parts_of(dataset)
        shared = min(len(theirs), len(self.parts))
        # A short name could be in any system. Many engines read Iceberg, each with its own catalog name.
        if not shared or (shared < 3 and {self.adapter, "iceberg"}.isdisjoint(dataset.kinds)):
            return None
        return ".".join(theirs[-shared:]), ".".join(self.parts[-shared:])

    def is_at(self, dataset: Dataset) -> bool:
        names = self.names_beside(dataset)
        return names is not None and names[0] == names[1]


def _parts_of(dataset: Dataset) -> list[str]:
    """A table's database, schema and name in lower case, as far as they are known."""
    parts = dataset.table_name.lower().split(".") if dataset.table_name else []
    if len(parts) == 2 and dataset.uri.startswith("duckdb:"):
        file = PurePosixPath(unquote(dataset.uri)).parents[1]
        return [file.stem.lower(), *parts]  # DuckDB names a database after its file
    return parts


class _Writers:
    """Finds the assets that load a table."""

    def __init__(self, assets: Iterable[SeaTunnelAsset]) -> None:
        self._named: dict[str, list[tuple[dg.AssetKey, Dataset]]] = {}
        self._patterns: list[tuple[dg.AssetKey, TablePattern]] = []
        for asset in assets:
            patterns = [pattern for feed in asset.feeds for pattern in patterns_of(*feed)]
            self._patterns += [(asset.key, pattern) for pattern in patterns]
            if asset.dataset and not patterns and (parts := _parts_of(asset.dataset)):
                self._named.setdefault(parts[-1], []).append((asset.key, asset.dataset))

    def of(self, relation: _Relation) -> Keys:
        """The asset of that very table, or else those of the patterns that may write it."""
        named = {key for key, dataset in self._named.get(relation.parts[-1], ()) if relation.is_at(dataset)}
        return named or {
            key
            for key, pattern in self._patterns
            for sample in pattern.samples
            if (names := relation.names_beside(sample)) and pattern.may_have_name(*names)
        }


@dataclass
class _Links:
    """The changes to make to assets' dependencies."""

    executable: Keys
    added: dict[dg.AssetKey, Keys] = field(default_factory=dict)
    replaced: dict[dg.AssetKey, Keys] = field(default_factory=dict)

    def add(self, key: dg.AssetKey, parents: Keys, in_place_of: Iterable[dg.AssetKey]) -> None:
        """Have an asset depend on `parents`, and no longer on the external assets that stood for them."""
        if parents:
            self.added.setdefault(key, set()).update(parents)
            self.replaced.setdefault(key, set()).update(set(in_place_of) - self.executable)

    def apply(self, definition: dg.AssetsDefinition) -> dg.AssetsDefinition:
        if self.added.keys().isdisjoint(definition.keys):
            return definition
        if not isinstance(definition.node_def, dg.OpDefinition):
            log.warning(
                "%s fans out, so it cannot be linked. Name the dbt models that it reads in env.dagster.deps",
                definition.node_def.name,
            )
            return definition
        return _with_specs(definition, [self._relinked(spec) for spec in definition.specs])

    def _relinked(self, spec: dg.AssetSpec) -> dg.AssetSpec:
        gone = self.replaced.get(spec.key, set())
        deps = [dep for dep in spec.deps if dep.asset_key not in gone]
        new = self.added.get(spec.key, set()) - {dep.asset_key for dep in deps}
        return spec.replace_attributes(deps=[*deps, *map(dg.AssetDep, sorted(new))])

    def without_unused_inputs(self, assets: Sequence[Any]) -> list[Any]:
        """The assets, less the external ones that stood for a job's input and now have no dependant."""
        specs = [spec for one in assets for spec in _specs_of(one)]
        used = {dep.asset_key for spec in specs for dep in spec.deps}
        unused = {key for keys in self.replaced.values() for key in keys} - used
        return [one for one in assets if not (isinstance(one, dg.AssetSpec) and one.key in unused)]


def _with_specs(definition: dg.AssetsDefinition, specs: Sequence[dg.AssetSpec]) -> dg.AssetsDefinition:
    """The definition with specs that have other dependencies, and with an input of its op for each.

    Dagster's `map_asset_specs` draws a new dependency in the graph, but a run does not wait for it.
    """
    parents = {dep.asset_key for spec in specs for dep in spec.deps}
    gone = {dep.asset_key for spec in definition.specs for dep in spec.deps} - parents
    for check in definition.check_specs:  # dbt's tests of a source need it as an input
        gone -= {check.asset_key, *(dep.asset_key for dep in check.additional_deps)}
    keys = {name: key for name, key in definition.node_keys_by_input_name.items() if key not in gone}
    ins = {name: definition.op.ins[name] for name in keys}
    for number, key in enumerate(sorted(parents - {*keys.values(), *definition.keys})):
        name = f"{key.to_python_identifier()}__{number}"
        keys[name], ins[name] = key, dg.In(dg.Nothing)
    op = definition.op.with_replaced_properties(definition.op.name, ins=ins)
    changes = {"node_def": op, "keys_by_input_name": keys, "specs": specs}
    return dg.AssetsDefinition.dagster_internal_init(**{**definition.get_attributes_dict(), **changes})


def _specs_of(asset: object) -> Iterable[dg.AssetSpec]:
    return [asset] if isinstance(asset, dg.AssetSpec) else getattr(asset, "specs", ())


def _link_sources(models: Sequence[dg.AssetSpec], ours: Sequence[SeaTunnelAsset], links: _Links) -> None:
    """Have each model depend on the assets that load its sources."""
    writers = _Writers(ours)
    for model in models:
        manifest = model.metadata[_MANIFEST].manifest
        for source_id in set(_sources_of(manifest, model.metadata[_NODE_ID])):
            relation = _Relation.of(manifest, manifest["sources"][source_id])
            translator = model.metadata[_TRANSLATOR]
            source = translator.get_asset_spec(manifest, source_id, model.metadata.get(_PROJECT))
            links.add(model.key, writers.of(relation), [source.key])


def _sources_of(manifest: Mapping[str, Any], node_id: str) -> Iterator[str]:
    """The ids of the sources that a node reads, itself or through ephemeral models, which are not assets."""
    for parent in manifest["nodes"][node_id].get("depends_on", {}).get("nodes", ()):
        if parent in manifest["sources"]:
            yield parent
        elif manifest["nodes"].get(parent, {}).get("config", {}).get("materialized") == "ephemeral":
            yield from _sources_of(manifest, parent)


def _link_inputs(models: Sequence[dg.AssetSpec], ours: Sequence[SeaTunnelAsset], links: _Links) -> None:
    """Have each of the jobs' assets depend on the models that it is loaded from."""
    by_name: dict[str, list[tuple[dg.AssetKey, _Relation]]] = {}
    for model in models:
        manifest = model.metadata[_MANIFEST].manifest
        relation = _Relation.of(manifest, manifest["nodes"][model.metadata[_NODE_ID]])
        by_name.setdefault(relation.parts[-1], []).append((model.key, relation))
    for asset in ours:
        catalog = asset.job.catalog
        for dataset in (dataset for sink, table in asset.feeds for dataset in origins(sink, table.id)):
            if parts := _parts_of(dataset):
                parents = {key for key, relation in by_name.get(parts[-1], ()) if relation.is_at(dataset)}
                links.add(asset.key, parents, map(catalog.renamed, catalog.upstream(asset.job.plan, dataset)))
