"""Publishes staged files by renaming them, in a way that is safe to repeat or to resume."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from seatunnel_connectors.file.paths import data_files, stamp
from seatunnel_connectors.staging import make_folders, nearest_existing, sync
from seatunnel_core.api import Json, SeaTunnelError, SinkAggregatedCommitter

_MAX_NAME_BYTES = 255


class FileCommitter(SinkAggregatedCommitter):
    def __init__(self, folders: Sequence[Path], *, overwrite: bool) -> None:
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
        for file in itertools.chain.from_iterable(infos):
            names = (f"{file['stem']}_{number}.{file['extension']}" for number in numbers[file["stem"]])
            target = next(name for name in names if name in remove or not os.path.lexists(name))
            _check_placeable(Path(file["staged"]), Path(target))
            publish.append({"staged": file["staged"], "target": target, "stamp": file["stamp"]})
        for folder in {Path(file).parent for file in remove}:
            if not os.access(folder, os.W_OK):
                raise SeaTunnelError(f"the files in {folder} cannot be replaced. Make it writable.")
        return {"folders": [str(folder) for folder in self._folders], "publish": publish, "remove": remove}

    def commit(self, info: Json) -> None:
        remove: dict[str, Json] = info["remove"]
        moves = [move for file in info["publish"] if (move := _outstanding(file, remove))]
        for folder in {*map(Path, info["folders"]), *(target.parent for _, target in moves)}:
            make_folders(folder)
        for staged, target in moves:
            os.replace(staged, target)
        published = {file["target"] for file in info["publish"]}
        # The new files are durable before an old one goes.
        sync(*(Path(target).parent for target in published))
        emptied = set()
        for name, old in remove.items():
            if name not in published and stamp(Path(name)) == old:
                Path(name).unlink(missing_ok=True)
                emptied.add(Path(name).parent)
        sync(*filter(Path.exists, emptied))
        _prune(emptied, keep={Path(folder) for folder in info["folders"]})
        for folder in {staged.parent for staged, _ in moves}:
            with suppress(OSError):
                folder.rmdir()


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


def _outstanding(file: Json, remove: dict[str, Json]) -> tuple[Path, Path] | None:
    """The rename that is still to do for this file, if any."""
    staged, target = Path(file["staged"]), Path(file["target"])
    if not staged.exists():
        if stamp(target) == file["stamp"]:
            return None
        raise SeaTunnelError(f"the staged file {staged} has vanished, and is not at {target} either.")
    if target.exists() and stamp(target) != remove.get(file["target"]):
        raise SeaTunnelError(f"{target} has appeared since the commit was decided. Move it away.")
    return staged, target


def _prune(folders: set[Path], keep: set[Path]) -> None:
    """Remove the partition folders that an overwrite left empty."""
    for folder in folders:
        with suppress(OSError):
            while folder not in keep:
                folder.rmdir()
                folder = folder.parent
