"""Gives datasets their asset keys, and joins what one job reads to what another writes."""

from __future__ import annotations

import keyword
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

import dagster as dg

from seatunnel_core.api import ConfigError, Dataset
from seatunnel_core.plan.plan import Plan, datasets_of
from seatunnel_core.plan.planner import legal_name

_RESERVED = {"context", "conf", "config", "meta", "arg_dict", "dict", "input_arg_dict", "output_arg_dict"}
_RESERVED |= {"int", "str", "float", "bool", "input", "output", "type", *keyword.kwlist}


def dagster_name(name: str) -> str:
    return f"{name}_" if name in _RESERVED else name


class Catalog:
    def __init__(self, plans: Sequence[Plan], root: Path) -> None:
        self._root = root
        self._uris: dict[dg.AssetKey, str] = {}
        self._keys: dict[str, dg.AssetKey] = {}
        self._writers: dict[str, Plan] = {}
        self._written_within: dict[str, list[str]] = {}
        self.external: dict[dg.AssetKey, Dataset] = {}
        """What jobs read and none writes, as far as `upstream` has been asked."""
        for plan in plans:
            for sink in plan.sinks:
                for dataset in datasets_of(sink):
                    with sink.blamed():
                        self._claim(plan, dataset)

    def key(self, plan: Plan, dataset: Dataset) -> dg.AssetKey:
        if dataset.uri not in self._keys:
            key = self._spell(plan, dataset)
            if (other := self._uris.setdefault(key, dataset.uri)) != dataset.uri:
                message = (
                    f"{dataset.uri} and {other} would both be the asset {key.to_user_string()}. Rename one."
                )
                raise ConfigError(message)
            self._keys[dataset.uri] = key
        return self._keys[dataset.uri]

    def upstream(self, plan: Plan, dataset: Dataset) -> list[dg.AssetKey]:
        """The assets behind something that `plan` reads: it may be a part of one, or hold several."""
        around = [uri for uri in (dataset.uri, *_outer_uris(dataset.uri)) if uri in self._writers]
        written = around[:1] + self._written_within.get(dataset.uri, [])
        if not around and all(self._writers[uri] is plan for uri in written):
            self.external[self.key(plan, dataset)] = dataset
            return [self.key(plan, dataset)]
        return [self._keys[uri] for uri in written if self._writers[uri] is not plan]

    def _claim(self, plan: Plan, dataset: Dataset) -> None:
        if (other := self._writers.setdefault(dataset.uri, plan)) is not plan:
            raise ConfigError(
                f"{other.path} writes {dataset.uri} too, and an asset has one job. "
                "Give each its own target, or merge them into one job with two sources."
            )
        self.key(plan, dataset)
        for outer in _outer_uris(dataset.uri):
            self._written_within.setdefault(outer, []).append(dataset.uri)

    def _spell(self, plan: Plan, dataset: Dataset) -> dg.AssetKey:
        parts = dataset.key
        if dataset.relative:
            from_root = os.path.relpath(plan.path.parent.joinpath(*parts), self._root)
            parts = tuple(part for part in PurePath(from_root).parts if part != "..")
        names = [legal_name(part) for part in parts] or ["files"]
        # Dagster names an op's inputs and outputs after their keys.
        return dg.AssetKey(names if len(names) > 1 else dagster_name(names[0]))


def _outer_uris(uri: str) -> list[str]:
    """The URIs of which this one is a part, nearest first."""
    return [uri[: slash.start()] for slash in re.finditer(r"(?<![:/])/", uri)][::-1]
