"""Local files that outlast a power cut, and hidden staging folders next to where the data will go."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from seatunnel_core.api import Transaction
from seatunnel_core.kit.staging import leftovers

PREFIX = ".seatunnel-"


def nearest_existing(path: Path) -> Path:
    """The path itself if it exists, or else its nearest parent that does."""
    return next(candidate for candidate in (path, *path.parents) if candidate.exists())


def staging_folder(target_folder: Path, name: str) -> Path:
    """The path of a hidden folder on the target's filesystem.

    The target itself is not created, since a failed run must leave no trace.
    """
    return nearest_existing(target_folder) / f"{PREFIX}{name}"


def discard_staging(target_folder: Path, transaction: Transaction) -> None:
    """Remove the staging folders for this target that the transaction covers."""
    for folder in (target_folder, *target_folder.parents):
        names = []
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            names = os.listdir(folder)
        for name in leftovers(transaction, names, PREFIX):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder / name)


def sync(*paths: Path) -> None:
    """Make files, or the entries of folders, survive a power cut."""
    for path in dict.fromkeys(paths):
        if os.name == "nt" and path.is_dir():
            continue
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folders(folder: Path) -> None:
    """Create a folder and its parents, durably."""
    missing = [candidate for candidate in (folder, *folder.parents) if not candidate.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    sync(*(created.parent for created in missing))
