"""Staging on a server: a file is written in the temporary folder, and uploaded when it is complete.

So a writer with many open files needs one connection, and none waits on a slow source.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path, PurePath
from tempfile import gettempdir
from typing import BinaryIO

from seatunnel_connectors.file.filesystems.base import Stamp
from seatunnel_connectors.file.filesystems.staging import Staging, hidden_name
from seatunnel_core.api import Json, Transaction
from seatunnel_core.kit.local_files import discard_staging, staging_folder


class UploadStaging(Staging):
    """One writer's staged files on a server. Sealing a file uploads it."""

    room = 256 << 20

    def __init__(
        self,
        name: str,
        make_staging: Callable[[PurePath, str], PurePath],
        upload: Callable[[Path, PurePath], Stamp],
        prefix: str = "",
    ) -> None:
        """`prefix` starts each name on the server, for writers that share a folder there."""
        super().__init__(name)
        self._prefix = prefix
        self._make_staging, self._upload = make_staging, upload
        self._on_server: dict[PurePath, PurePath] = {}
        """By target folder."""
        self._destinations: dict[Path, PurePath] = {}

    def new_file(self, target_folder: PurePath) -> Path:
        if target_folder not in self._on_server:
            self._on_server[target_folder] = self._make_staging(target_folder, self._name)
        folder = staging_folder(Path(gettempdir()), self._name)
        if folder not in self._folders:
            folder.mkdir(mode=0o700)
            self._folders.add(folder)
        path = folder / hidden_name()
        self._destinations[path] = self._on_server[target_folder] / f"{self._prefix}{path.name}"
        return path

    def seal(self, stream: BinaryIO, path: Path) -> dict[str, Json]:
        stream.close()
        staged = self._destinations.pop(path)
        stamp = self._upload(path, staged)
        path.unlink()
        return {"staged": str(staged), "stamp": stamp}

    def finish(self) -> None:
        self.remove()


def discard_uploads(transaction: Transaction) -> None:
    """Remove the files that killed runs left in this host's temporary folder."""
    discard_staging(Path(gettempdir()), transaction)
