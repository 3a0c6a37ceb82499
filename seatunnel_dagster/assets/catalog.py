"""Gives datasets their asset keys, and joins what one job reads to what another writes."""

from __future__ import annotations

import keyword
import os
import re
from pathlib import Path, PurePath

import dagster as dg

from seatunnel_core.api import ConfigError, Dataset
from seatunnel_core.service import Plan, datasets_of, legal_name
from seatunnel_dagster.translator import SeaTunnelDataset, SeaTunnelTranslator

_RESERVED = {"context", "conf", "config", "meta", "arg_dict", "dict", "input_arg_dict", "output_arg_dict"}
_RESERVED |= {"int", "str", "float", "bool", "input", "output", "type", *keyword.kwlist}
_EVERY_TABLE = "%2A"


def dagster_name(name: str) -> str:
    """The name, with `_` added if Dagster reserves it."""
    return f"{name}_" if name in _RESERVED else name


class Catalog:
    """Maps datasets to asset keys, across all jobs.

    Its keys are those before the translator: see `renamed`.
    """

    def __init__(self, root: Path, translator: SeaTunnelTranslator | None) -> None:
        self.translator = translator or SeaTunnelTranslator()
        self._root = root
        self._uris: dict[dg.AssetKey, str] = {}
        self._keys: dict[str, dg.AssetKey] = {}
        self._writers: dict[str, str] = {}
        """By URI, the name of the job."""
        self._files: dict[str, Path] = {}
        self._written_within: dict[str, list[str]] = {}
        self.external: dict[dg.AssetKey, dg.AssetSpec] = {}
        """What jobs read and none writes, as far as `upstream` has been asked."""
        self.new_keys: dict[dg.AssetKey, dg.AssetKey] = {}
        """The translator's, by default key."""

    def claim(self, plan: Plan) -> None:
        """Note what a job writes, unless that clashes with another job."""
        if other := self._files.get(plan.name):
            message = f"{other} is also named {plan.name}. Give one of them another env.job.name."
            raise ConfigError(message, location=plan.env_block.locate(["job.name"]))
        datasets = [(sink, dataset) for sink in plan.sinks for dataset in datasets_of(sink)]
        for sink, dataset in datasets:
            with sink.blamed():
                if writer := self._writers.get(dataset.uri):
                    raise ConfigError(
                        f"{self._files[writer]} writes {dataset.uri} too, and an asset has one job. "
                        "Give each its own target, or merge them into one job with two sources."
                    )
                self.key(plan, dataset)
        self._files[plan.name] = plan.path
        for uri in dict.fromkeys(dataset.uri for _, dataset in datasets):
            self._writers[uri] = plan.name
            for outer in _outer_uris(uri):
                self._written_within.setdefault(outer, []).append(uri)

    def key(self, plan: Plan, dataset: Dataset) -> dg.AssetKey:
        """A dataset's default key. Raises ConfigError if another dataset has it."""
        if dataset.uri not in self._keys:
            key = self._spell(plan, dataset)
            if (other := self._uris.setdefault(key, dataset.uri)) != dataset.uri:
                message = (
                    f"{dataset.uri} and {other} would both be the asset {key.to_user_string()}. Rename one."
                )
                raise ConfigError(message)
            self._keys[dataset.uri] = key
        return self._keys[dataset.uri]

    def renamed(self, key: dg.AssetKey) -> dg.AssetKey:
        """The key that the translator has given to the asset with this default key."""
        return self.new_keys.get(key, key)

    def upstream(self, plan: Plan, dataset: Dataset) -> list[dg.AssetKey]:
        """The assets behind something that `plan` reads: it may be a part of one, or hold several."""
        outer = _outer_uris(dataset.uri)
        candidates = (dataset.uri, *(uri for above in outer for uri in (f"{above}/{_EVERY_TABLE}", above)))
        around = [uri for uri in candidates if uri in self._writers]
        written = around[:1] + self._written_within.get(dataset.uri, [])
        if dataset.uri not in self._writers and all(self._writers[uri] == plan.name for uri in written):
            return [self._external(plan, dataset)]
        return [self._keys[uri] for uri in written if self._writers[uri] != plan.name]

    def _external(self, plan: Plan, dataset: Dataset) -> dg.AssetKey:
        key = self.key(plan, dataset)
        if key not in self.new_keys:
            default = dg.AssetSpec(
                key, group_name="sources", kinds=set(dataset.kinds), metadata=dataset_metadata(dataset)
            )
            spec = self.translator.get_asset_spec(SeaTunnelDataset(dataset.uri, None, default))
            self.new_keys[key] = spec.key
            if spec.key == key:
                self.external[key] = spec
        return key

    def _spell(self, plan: Plan, dataset: Dataset) -> dg.AssetKey:
        parts = dataset.key
        if dataset.relative:
            from_root = os.path.relpath(plan.path.parent.joinpath(*parts), self._root)
            parts = tuple(part for part in PurePath(from_root).parts if part != "..")
        names = [legal_name(re.sub(r"\*+", "all_tables", part)) for part in parts] or ["files"]
        # Dagster names an op's inputs and outputs after their keys.
        return dg.AssetKey(names if len(names) > 1 else dagster_name(names[0]))


def dataset_metadata(dataset: Dataset) -> dict[str, str]:
    """The metadata by which Dagster knows a dataset."""
    names = {"dagster/table_name": dataset.table_name} if dataset.table_name else {}
    return {"dagster/uri": dataset.uri, **names}


def _outer_uris(uri: str) -> list[str]:
    """The URIs of which this one is a part, nearest first."""
    return [uri[: slash.start()] for slash in re.finditer(r"(?<![:/])/", uri)][::-1]
