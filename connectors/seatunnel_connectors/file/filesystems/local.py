"""The filesystem of the machine that runs the job."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import BinaryIO

from seatunnel_connectors.file.filesystems import arrival
from seatunnel_connectors.file.filesystems.base import File, FileSystem, Stamp
from seatunnel_connectors.file.filesystems.staging import Staging
from seatunnel_connectors.file.paths import check_name_length, data_files, stamp
from seatunnel_core.api import ConfigError, Dataset, SeaTunnelError, Transaction
from seatunnel_core.kit import local_files as staging


class LocalFileSystem(FileSystem):
    """The local disks. A relative path starts at the job file's folder."""

    def path(self, text: str) -> PurePath:
        return Path(text)

    def resolve(self, spelled: str) -> PurePath:
        return self.job.resolve(spelled)

    def dataset(self, spelled: str, kind: str) -> Dataset:
        return Dataset.at_path(self.job, spelled, kind)

    def exists(self, path: PurePath) -> bool:
        return _concrete(path).exists()

    def is_folder(self, path: PurePath) -> bool:
        return _concrete(path).is_dir()

    def stamp(self, path: PurePath) -> Stamp | None:
        return stamp(path)

    def files(
        self, root: PurePath, *, follow_links: bool, wanted: Callable[[PurePath], bool] = bool
    ) -> Iterator[File]:
        for name in data_files(str(root), follow_links=follow_links):
            if wanted(path := root / name) and (version := _listed_stamp(path)) is not None:
                yield File(path, version)

    def stamps(self, root: PurePath, wanted: Callable[[str], bool]) -> dict[str, Stamp]:
        folder = os.path.join(root, "")
        return {
            name: version
            for name in filter(wanted, data_files(str(root), follow_links=True))
            if (version := _listed_stamp(root if name == os.curdir else folder + name)) is not None
        }

    def opener(self, file: File, on_fault: Callable[[Exception], None]) -> Callable[[], BinaryIO]:
        return lambda: open(file.path, "rb")

    def seconds_until_settled(self, file: File, settle_seconds: float) -> float:
        return arrival.seconds_until_settled(_concrete(file.path), settle_seconds)

    def changed_at(self, file: File) -> float:
        return int(file.stamp[1]) / 10**9

    def is_open_for_writing(self, path: PurePath) -> bool:
        return arrival.is_open_for_writing(_concrete(path))

    def check_folder(self, folder: PurePath, *, overwrite: bool) -> None:
        existing = staging.nearest_existing(_concrete(folder))
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise ConfigError(f"{existing} is not a writable folder. Choose another path.", option="path")
        if overwrite and self.job.folder.resolve().is_relative_to(_concrete(folder).resolve()):
            raise ConfigError(
                f"overwriting {folder} would delete the job file. Choose a subfolder.", option="path"
            )

    def check_commit(self, moves: Iterable[tuple[PurePath, PurePath]], removed: Iterable[PurePath]) -> None:
        for staged, target in moves:
            existing = staging.nearest_existing(_concrete(target.parent))
            if not existing.is_dir() or not os.access(existing, os.W_OK):
                raise SeaTunnelError(
                    f"{existing} is not a writable folder. Move it away, or make it writable."
                )
            if existing.stat().st_dev != os.stat(staged).st_dev:
                raise SeaTunnelError(
                    f"{existing} is on another filesystem than the sink's path. Give it its own sink."
                )
            check_name_length(target)
        for folder in {file.parent for file in removed}:
            if not os.access(folder, os.W_OK):
                raise SeaTunnelError(f"the files in {folder} cannot be replaced. Make it writable.")

    def leads_out(self, path: PurePath, folder: PurePath) -> bool:
        return not _concrete(path).resolve().is_relative_to(_concrete(folder).resolve())

    def staging(self, name: str) -> Staging:
        return Staging(name)

    def discard_staging(self, folder: PurePath, transaction: Transaction) -> None:
        staging.discard_staging(_concrete(folder), transaction)

    def is_taken(self, path: PurePath) -> bool:
        return os.path.lexists(path)

    def publish(self, staged: PurePath, stamp: Stamp, target: PurePath, *, replace: bool) -> None:
        os.replace(staged, target)

    def make_folders(self, folder: PurePath) -> None:
        staging.make_folders(_concrete(folder))

    def remove(self, path: PurePath) -> None:
        _concrete(path).unlink(missing_ok=True)

    def remove_if_empty(self, folder: PurePath) -> bool:
        try:
            os.rmdir(folder)
        except OSError:
            return False
        return True

    def nearest_folder(self, folder: PurePath) -> PurePath:
        return staging.nearest_existing(_concrete(folder))

    def flags(self, folder: PurePath, prefix: str) -> list[str]:
        try:
            return [name for name in os.listdir(folder) if name.startswith(prefix)]
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []

    def sync(self, folders: Iterable[PurePath]) -> None:
        staging.sync(*filter(Path.exists, map(_concrete, folders)))


def _listed_stamp(path: PurePath | str) -> Stamp | None:
    """A stamp as `File` has it, or None if the file has gone since it was listed."""
    return stamp(path) or ([] if os.path.islink(path) else None)


def _concrete(path: PurePath) -> Path:
    # Making a Path anew would cost more than the system call that follows.
    return path if isinstance(path, Path) else Path(path)
