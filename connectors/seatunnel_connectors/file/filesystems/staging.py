"""One writer's files while they are out of sight."""

from __future__ import annotations

import math
import os
import shutil
import uuid
from pathlib import Path, PurePath
from typing import BinaryIO

from seatunnel_connectors.file.paths import stamp
from seatunnel_core.api import Json
from seatunnel_core.kit.local_files import staging_folder, sync


class Staging:
    """One writer's staged files, in hidden folders on the same disk as their targets."""

    room = math.inf
    """How many bytes may wait in files that are complete and not yet sealed."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._folders: set[Path] = set()

    def new_file(self, target_folder: PurePath) -> Path:
        """Choose a path for a local file, which the caller writes and then seals."""
        folder = staging_folder(Path(target_folder), self._name)
        if folder not in self._folders:
            folder.mkdir()
            self._folders.add(folder)
        return folder / hidden_name()

    def seal(self, stream: BinaryIO, path: Path) -> dict[str, Json]:
        """Make a file durable, close it, and describe it for the committer."""
        with stream:
            stream.flush()
            os.fsync(stream.fileno())
        return {"staged": str(path), "stamp": stamp(path)}

    def finish(self) -> None:
        """Make the folders durable, once every file is sealed."""
        sync(*self._folders, *(folder.parent for folder in self._folders))

    def remove(self) -> None:
        """Remove the local files, sealed or not."""
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)


def hidden_name() -> str:
    """A new name for a staged file.

    It has no extension, so that not even a recursive glob takes it for data.
    """
    return f".{uuid.uuid4().hex}"
