"""Gives datasets their asset keys, and joins what one job reads to what another writes."""

from __future__ import annotations

import keyword
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from urllib.parse import unquote

import dagster as dg

from seatunnel_core.api import ConfigError, Dataset
from seatunnel_core.service import Plan, datasets_of, legal_name
from seatunnel_dagster.assets.patterns import TablePattern, patterns_of
from seatunnel_dagster.translator import SeaTunnelDataset, SeaTunnelTranslator

_RESERVED = {"context", "conf", "config", "meta", "arg_dict", "dict", "input_arg_dict", "output_arg_dict"}
_RESERVED |= {"int", "str", "float", "bool", "input", "output", "type", *keyword.kwlist}
_EVERY_TABLE = "%2A"


def dagster_name(name: str) -> str:
    """The name, with `_` added if Dagster reserves it."""
    return f"{name}_" if name in _RESERVED else name


@dataclass(frozen=True)
class _Claim:
    """A job's asset for a dataset."""

    plan: Plan
    key: dg.AssetKey
    patterns: Sequence[TablePattern]
    """If there are any, the job writes only their tables there, and other such jobs may share the dataset."""

    @property
    def job(self) -> str:
        return self.plan.name


class Catalog:
    """Maps datasets to asset keys, across all jobs.

    Its keys are those before the translator: see `renamed`.
    """

    def __init__(self, root: Path, translator: SeaTunnelTranslator | None) -> None:
        self.translator = translator or SeaTunnelTranslator()
        self._root = root
        self._uris: dict[dg.AssetKey, str] = {}
        self._keys: dict[str, dg.AssetKey] = {}
        self._claims: dict[str, list[_Claim]] = {}
        """By URI, in the order of the jobs."""
        self._pattern_claims: list[_Claim] = []
        self._files: dict[str, Path] = {}
        self._claims_within: dict[str, list[_Claim]] = {}
        self.external: dict[dg.AssetKey, dg.AssetSpec] = {}
        """What jobs read and none writes, as far as `upstream` has been asked."""
        self.new_keys: dict[dg.AssetKey, dg.AssetKey] = {}
        """The translator's, by default key."""
        self.keys_of_broken_jobs: Collection[dg.AssetKey] = ()
        """A pattern that shares a dataset with such a job does not take its key over."""

    def claim(self, plan: Plan) -> None:
        """Note what a job writes, unless that clashes with another job.

        Jobs with different table patterns may share a schema or a folder. The first to claim it has its key,
        and each later one has that key with `_from_` and the job's name.
        """
        if other := self._files.get(plan.name):
            message = f"{other} is also named {plan.name}. Give one of them another env.job.name."
            raise ConfigError(message, location=plan.env_block.locate(["job.name"]))
        claims: dict[str, _Claim] = {}
        feeds = [(sink, table) for sink in plan.sinks for table in sink.input_tables]
        for sink, table in feeds:
            patterns = patterns_of(sink, table)
            for dataset in map(_with_one_star, datasets_of(sink, table)):
                with sink.blamed():
                    self._refuse_clash(dataset, patterns)
                    key = self._key_to_claim(plan, dataset, is_pattern=bool(patterns))
                joined = patterns
                if earlier := claims.get(dataset.uri):
                    joined = [*earlier.patterns, *patterns] if earlier.patterns and patterns else []
                claims[dataset.uri] = _Claim(plan, key, joined)
        self._files[plan.name] = plan.path
        for uri, claim in claims.items():
            self._claims.setdefault(uri, []).append(claim)
            for outer in _outer_uris(uri):
                self._claims_within.setdefault(outer, []).append(claim)
        self._pattern_claims += [claim for claim in claims.values() if claim.patterns]

    def key(self, plan: Plan, dataset: Dataset) -> dg.AssetKey:
        """A dataset's default key, for this job. Raises ConfigError if another dataset has it."""
        dataset = _with_one_star(dataset)
        for claim in self._claims.get(dataset.uri, ()):
            if claim.job == plan.name:
                return claim.key
        if dataset.uri not in self._keys:
            self._keys[dataset.uri] = self._reserve(self._spell(plan, dataset), dataset)
        return self._keys[dataset.uri]

    def neighbours(self, plan: Plan) -> list[Plan]:
        """The other jobs whose patterns write into a schema or a folder that this one's do."""
        shared = (claims for claims in self._claims.values() if any(c.job == plan.name for c in claims))
        return list(dict.fromkeys(c.plan for claims in shared for c in claims if c.job != plan.name))

    def renamed(self, key: dg.AssetKey) -> dg.AssetKey:
        """The key that the translator has given to the asset with this default key."""
        return self.new_keys.get(key, key)

    def upstream(self, plan: Plan, dataset: Dataset) -> list[dg.AssetKey]:
        """The assets behind something that `plan` reads: it may be a part of one, or hold several."""
        claims = [*self._claims_around(dataset.uri), *self._claims_within.get(dataset.uri, [])]
        if dataset.uri not in self._claims and all(claim.job == plan.name for claim in claims):
            return [self._external(plan, dataset)]
        return list(dict.fromkeys(claim.key for claim in claims if claim.job != plan.name))

    def _claims_around(self, uri: str) -> list[_Claim]:
        """The claims on a dataset, or else on the nearest one that holds it.

        Among patterns, only those count that may write it, unless none may.
        """
        if uri in self._claims:
            return self._claims[uri]
        outer = (around for above in _outer_uris(uri) for around in (f"{above}/{_EVERY_TABLE}", above))
        nearest = next((self._claims[around] for around in outer if around in self._claims), [])
        if not any(claim.patterns for claim in nearest):
            return nearest
        fitting = [c for c in self._pattern_claims if any(pattern.may_write(uri) for pattern in c.patterns)]
        return fitting or nearest

    def _refuse_clash(self, dataset: Dataset, patterns: Sequence[TablePattern]) -> None:
        for other in self._claims.get(dataset.uri, ()):
            if not (patterns and other.patterns):
                raise ConfigError(
                    f"{self._files[other.job]} writes {dataset.uri} too, and an asset has one job. "
                    "Give each its own target, or merge them into one job with two sources."
                )
            if any(ours.overlaps(theirs) for ours in patterns for theirs in other.patterns):
                raise ConfigError(
                    f"{self._files[other.job]} writes {unquote(dataset.uri)} too, with some of the same "
                    "tables of the same source. Keep the patterns apart, with exclude_tables for example, "
                    "or give each job its own target."
                )

    def _key_to_claim(self, plan: Plan, dataset: Dataset, *, is_pattern: bool) -> dg.AssetKey:
        is_held = is_pattern and self._spell(plan, dataset) in self.keys_of_broken_jobs
        if dataset.uri not in self._claims and not is_held:
            return self.key(plan, dataset)
        *outer, name = self._spell(plan, dataset).path
        return self._reserve(dg.AssetKey([*outer, f"{name}_from_{plan.name}"]), dataset)

    def _reserve(self, key: dg.AssetKey, dataset: Dataset) -> dg.AssetKey:
        if (other := self._uris.setdefault(key, dataset.uri)) != dataset.uri:
            message = f"{dataset.uri} and {other} would both be the asset {key.to_user_string()}. Rename one."
            raise ConfigError(message)
        return key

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


def _with_one_star(dataset: Dataset) -> Dataset:
    """A source's second pattern is the table `**`, and so on, but they all stand for one folder's tables."""
    if not any("**" in part for part in dataset.key):
        return dataset
    return replace(dataset, uri=re.sub(f"({_EVERY_TABLE})+", _EVERY_TABLE, dataset.uri))


def _outer_uris(uri: str) -> list[str]:
    """The URIs of which this one is a part, nearest first."""
    return [uri[: slash.start()] for slash in re.finditer(r"(?<![:/])/", uri)][::-1]
