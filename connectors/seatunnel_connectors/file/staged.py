"""One writer's files while they are out of sight."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path
from typing import BinaryIO

from seatunnel_connectors.file.paths import stamp
from seatunnel_connectors.staging import staging_folder, sync
from seatunnel_core.api import Json


class Staging:
    def __init__(self, name: str) -> None:
        self._name = name
        self._folders: set[Path] = set()

    def new_file(self, target_folder: Path) -> Path:
        folder = staging_folder(target_folder, self._name)
        if folder not in self._folders:
            folder.mkdir()
            self._folders.add(folder)
        # Hidden, and with no extension: not even a recursive glob takes it for data.
        return folder / f".{uuid.uuid4().hex}"

    def sync(self) -> None:
        sync(*self._folders, *(folder.parent for folder in self._folders))

    def remove(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)


def seal(stream: BinaryIO, path: Path) -> dict[str, Json]:
    """Makes the file durable, closes it, and describes it for the committer."""
    with stream:
        stream.flush()
        os.fsync(stream.fileno())
    return {"staged": str(path), "stamp": stamp(path)}
