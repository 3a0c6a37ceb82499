"""Proves that a worker sees the coordinator's own folders, and not others of the same names."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatunnel_core.api import ConfigError, Reach, Transaction
from seatunnel_core.plan.plan import Plan, datasets_of
from seatunnel_core.plan.step import Step

_PREFIX = ".seatunnel_witness_"


def place_witnesses(plan: Plan, transaction: Transaction) -> dict[str, list[str]]:
    """By step, the paths that a worker must find. Where it will write, that is a file made just now."""
    paths: dict[str, list[str]] = {}
    for step, place, is_written in _places(plan):
        if is_written:
            with step.blamed():
                if place == step.plugin.job.storage:
                    place.mkdir(parents=True, exist_ok=True)
                folder = next(folder for folder in (place, *place.parents) if folder.is_dir())
                (place := folder / f"{_PREFIX}{transaction.name}").touch()
        if place.exists():
            paths.setdefault(step.label, []).append(str(place))
    return paths


def find_witnesses(plan: Plan, paths: dict[str, list[str]]) -> None:
    for step in _steps(plan):
        for path in (path for path in map(Path, paths.get(step.label, ())) if not path.exists()):
            folder = path.parent if path.name.startswith(_PREFIX) else path
            is_state = folder == step.plugin.job.storage
            with step.blamed():
                raise ConfigError(
                    f"a worker on {socket.gethostname()} does not share {folder} with the coordinator. "
                    "Mount it at that path on every host, or "
                    + ("set SEATUNNEL_STATE_DIR to a folder that is." if is_state else "use S3 or HDFS.")
                )


def remove_witnesses(plan: Plan, transaction: Transaction) -> None:
    places = (place for _, place, is_written in _places(plan) if is_written)
    for folder in {folder for place in places for folder in (place, *place.parents)}:
        with suppress(OSError):
            for name in os.listdir(folder):
                if name.startswith(_PREFIX) and transaction.covers(name.removeprefix(_PREFIX)):
                    (folder / name).unlink(missing_ok=True)


def _steps(plan: Plan) -> list[Step[Any]]:
    return [*plan.sources, *plan.blocking_steps, *plan.committing]


def _places(plan: Plan) -> Iterator[tuple[Step[Any], Path, bool]]:
    for step in _steps(plan):
        if step.blocking or step.plugin.get_reach() is Reach.SHARED_STORAGE:
            yield step, step.plugin.job.storage, True
        for dataset in () if step.blocking else datasets_of(step):
            if dataset.local_path:
                yield step, dataset.local_path, step.block.role == "sink"
