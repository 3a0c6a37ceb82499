"""What all object stores have in common."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any

from seatunnel_connectors.file.filesystems.base import File
from seatunnel_connectors.file.filesystems.remote import RemoteFileSystem


class ObjectFileSystem(RemoteFileSystem[Any]):
    """The objects in one bucket, whose keys are read as paths.

    A stamp is an object's size, and `SECONDS-TAG`: its time of change and its ETag.
    """

    has_folders = False

    def changed_at(self, file: File) -> float:
        return int(file.stamp[1].partition("-")[0])

    def seconds_until_settled(self, file: File, settle_seconds: float) -> float:
        return 0  # an object appears whole

    def nearest_folder(self, folder: PurePath) -> PurePath:
        return folder

    def remove_if_empty(self, folder: PurePath) -> bool:
        return False  # it goes with its last object
