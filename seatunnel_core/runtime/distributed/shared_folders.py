"""Proves that a worker sees the coordinator's own folders, and not others of the same names."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatunnel_core.api import ConfigError, Reach, Transaction
from seatunnel_core.kit.staging import leftovers
from seatunnel_core.plan.plan import Plan, datasets_of
from seatunnel_core.plan.step import Step

_PREFIX = ".seatunnel_witness_"


def leave_probes(plan: Plan, transaction: Transaction) -> dict[str, list[str]]:
    """List, by step, the paths that a worker must find. Where it will write, that is a file made just now."""
    paths: dict[str, list[str]] = {}
    for step, path, is_written in _shared_paths(plan):
        if is_written:
            with step.blamed():
                if path == step.plugin.job.storage:
                    path.mkdir(parents=True, exist_ok=True)
                folder = next(folder for folder in (path, *path.parents) if folder.is_dir())
                path = folder / f"{_PREFIX}{transaction.name}"
                path.touch()
        if path.exists():
            paths.setdefault(step.label, []).append(str(path))
    return paths


def check_probes(plan: Plan, paths: dict[str, list[str]]) -> None:
    """Raise ConfigError if this host lacks one of the paths that the coordinator has listed."""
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


def remove_probes(plan: Plan, transaction: Transaction) -> None:
    """Remove the probe files of this run and of older ones."""
    paths = (path for _, path, is_written in _shared_paths(plan) if is_written)
    for folder in {folder for path in paths for folder in (path, *path.parents)}:
        with suppress(OSError):
            for name in leftovers(transaction, os.listdir(folder), _PREFIX):
                (folder / name).unlink(missing_ok=True)


def _steps(plan: Plan) -> list[Step[Any]]:
    return [*plan.sources, *plan.blocking_steps, *plan.committing]


def _shared_paths(plan: Plan) -> Iterator[tuple[Step[Any], Path, bool]]:
    """Each local path that a step uses, and whether it writes there."""
    for step in _steps(plan):
        if step.blocking or step.plugin.get_reach() is Reach.SHARED_STORAGE:
            yield step, step.plugin.job.storage, True
        if step.blocking:
            continue
        for dataset in datasets_of(step):
            if dataset.local_path:
                yield step, dataset.local_path, step.block.role == "sink"
