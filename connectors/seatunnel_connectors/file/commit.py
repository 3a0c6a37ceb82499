"""Publishes staged files by renaming them, in a way that is safe to repeat or to resume."""

from __future__ import annotations

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from seatunnel_connectors.file.paths import data_files, stamp
from seatunnel_connectors.staging import make_folders, nearest_existing, sync
from seatunnel_core.api import Json, SeaTunnelError, SinkAggregatedCommitter

_MAX_NAME_BYTES = 255


class FileCommitter(SinkAggregatedCommitter):
    def __init__(
        self, folders: Sequence[Path], *, overwrite: bool, empty_files: Callable[[set[str]], Json]
    ) -> None:
        """`empty_files` stages what is due for the tables that are not among the written ones."""
        self._empty_files = empty_files
        self._folders = folders
        self._overwrite = overwrite

    def combine(self, infos: Sequence[Json]) -> Json:
        """Name every file to publish and to remove, so that a stale run can touch no newer one."""
        replaced = [folder for folder in self._folders if self._overwrite and folder.exists()]
        remove = {
            str(file): stamp(file) for folder in replaced for file in data_files(folder, follow_links=False)
        }
        numbers: dict[str, Iterator[int]] = defaultdict(itertools.count)
        publish = []
        files = list(itertools.chain.from_iterable(infos))
        _check_distinct([Path(file["target"]) for file in files if "target" in file])
        for file in files + self._empty_files({file.get("table") for file in files}):
            number = 0
            if "target" not in file:
                number = next(n for n in numbers[file["stem"]] if _is_free(_target(file, n), remove))
            _check_placeable(Path(file["staged"]), _target(file, number))
            publish.append(file | {"number": number})
        for folder in {Path(file).parent for file in remove}:
            if not os.access(folder, os.W_OK):
                raise SeaTunnelError(f"the files in {folder} cannot be replaced. Make it writable.")
        return {"folders": [str(folder) for folder in self._folders], "publish": publish, "remove": remove}

    def commit(self, info: Json) -> None:
        remove: dict[str, Json] = info["remove"]
        for file in info["publish"]:
            _place(file, remove)  # if one has vanished, publish none
        folders = {_target(file, 0).parent for file in info["publish"]}
        for folder in {*map(Path, info["folders"]), *folders}:
            make_folders(folder)
        published = set()
        for file in info["publish"]:
            published.add(str(target := _place(file, remove)))
            if os.path.exists(file["staged"]):
                os.replace(file["staged"], target)
        # The new files are durable before an old one goes.
        sync(*folders)
        emptied = set()
        for name, old in remove.items():
            if name not in published and stamp(Path(name)) == old:
                Path(name).unlink(missing_ok=True)
                emptied.add(Path(name).parent)
        sync(*filter(Path.exists, emptied))
        _prune(emptied, keep={Path(folder) for folder in info["folders"]})
        for folder in {Path(file["staged"]).parent for file in info["publish"]}:
            with suppress(OSError):
                folder.rmdir()


def _check_distinct(targets: list[Path]) -> None:
    folders = {folder for target in targets for folder in target.parents}
    for target, count in Counter(targets).items():
        if count > 1 or target in folders or target.is_dir():
            raise SeaTunnelError(f"two files, or a file and a folder, would both be {target}. Rename one.")


def _check_placeable(staged: Path, target: Path) -> None:
    existing = nearest_existing(target.parent)
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise SeaTunnelError(f"{existing} is not a writable folder. Move it away, or make it writable.")
    if existing.stat().st_dev != staged.stat().st_dev:
        raise SeaTunnelError(
            f"{existing} is on another filesystem than the sink's path. Give it its own sink."
        )
    if len(os.fsencode(target.name)) > _MAX_NAME_BYTES:
        raise SeaTunnelError("the file names would be too long. Shorten them.", option="file_name_expression")


def _target(file: Json, number: int) -> Path:
    if "target" in file:
        return Path(file["target"])
    suffix = "" if file.get("single") and not number else f"_{number}"
    return Path(f"{file['stem']}{suffix}.{file['extension']}")


def _is_free(target: Path, remove: dict[str, Json]) -> bool:
    return not os.path.lexists(target) or (str(target) in remove and stamp(target) == remove[str(target)])


def _place(file: Json, remove: dict[str, Json]) -> Path:
    """Where a file goes or has gone: under its number, or a later one if another sink has taken that."""
    waiting = os.path.exists(file["staged"])
    if waiting and "target" in file:
        return _target(file, 0)  # a copy keeps its name, and replaces an earlier one
    for number in [0] if "target" in file else itertools.count(file["number"]):
        target = _target(file, number)
        if _is_free(target, remove) if waiting else stamp(target) == file["stamp"]:
            return target
        if not os.path.lexists(target):
            break
    raise SeaTunnelError(f"the staged file {file['staged']} has vanished, and was not published either.")


def _prune(folders: set[Path], keep: set[Path]) -> None:
    """Remove the partition folders that an overwrite left empty."""
    for folder in folders:
        with suppress(OSError):
            while folder not in keep:
                folder.rmdir()
                folder = folder.parent
