"""What each job looked like when it last loaded, so that its assets outlast a typo.

A broken file cannot tell its assets. The outlines are a cache, outside the project and its state, and have
only what Dagster shows anyway. Without one, a broken job has no assets.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import dagster as dg

from seatunnel_core.api import Dataset
from seatunnel_dagster.assets.job import LoadedJob

FORMAT_VERSION = 1


class AssetOutline(TypedDict):
    """One asset. Keys are lists of their parts."""

    key: Sequence[str]
    deps: list[Sequence[str]]
    group: str | None
    dataset: dict[str, Any] | None
    rules: list[str]
    """The names of the checks of its rules."""


class JobOutline(TypedDict):
    """One job."""

    env: dict[str, Any]
    """As much of its `env` block as shapes its definitions."""
    assets: list[AssetOutline]


Outlines: TypeAlias = Mapping[str, JobOutline]
"""By the path of the job file."""


def outline_of(job: LoadedJob, specs: Sequence[dg.AssetSpec]) -> JobOutline:
    """The outline of a job that has loaded, with these assets."""
    env = job.plan.env
    dagster = env.dagster.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    assets = [
        AssetOutline(
            key=list(spec.key.path),
            deps=[list(dep.asset_key.path) for dep in spec.deps],
            group=spec.group_name,
            dataset=_plain(asset.dataset) if asset.dataset else None,
            rules=list(asset.guards),
        )
        for asset, spec in zip(job.assets, specs, strict=True)
    ]
    return JobOutline(
        env={"job.name": job.plan.name, "job.mode": env.mode.value, "dagster": dagster}, assets=assets
    )


def _plain(dataset: Dataset) -> dict[str, Any]:
    return {"uri": dataset.uri, "kinds": list(dataset.kinds), "table_name": dataset.table_name}


def keys_in(outlines: Outlines, files: Iterable[Path]) -> set[dg.AssetKey]:
    """The keys that the assets of these job files had."""
    known = (outlines[str(file)] for file in files if str(file) in outlines)
    return {dg.AssetKey(asset["key"]) for job in known for asset in job["assets"]}


def recall(jobs_path: Path) -> Outlines:
    """The outlines of the jobs at a path. There are none if the cache is missing, damaged or too new."""
    with suppress(OSError, RuntimeError, ValueError, KeyError, TypeError):
        stored = json.loads(_cache_file(jobs_path).read_bytes())
        if stored["format"] <= FORMAT_VERSION:
            return dict(stored["jobs"])
    return {}


def remember(jobs_path: Path, outlines: Outlines) -> None:
    """Replace the outlines of the jobs at a path, if this host lets us."""
    with suppress(OSError, RuntimeError):  # RuntimeError: a user with no home folder
        file = _cache_file(jobs_path)
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")  # runs load the definitions side by side
        draft.write_text(json.dumps({"format": FORMAT_VERSION, "jobs": outlines}))
        draft.replace(file)


def _cache_file(jobs_path: Path) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "seatunnel-dagster")
    return folder / f"{hashlib.sha256(os.fsencode(jobs_path)).hexdigest()[:16]}.json"
