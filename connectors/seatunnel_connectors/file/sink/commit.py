"""Publishes staged files, in a way that is safe to repeat or to resume."""

from __future__ import annotations

import hashlib
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from seatunnel_connectors.file.filesystems.base import File, FileSystem
from seatunnel_connectors.file.sink import markers
from seatunnel_connectors.file.sink.compaction.swap import swap_in
from seatunnel_core.api import (
    ConfigError,
    Json,
    SeaTunnelError,
    SinkAggregatedCommitter,
    TableId,
    Transaction,
    TransientError,
)
from seatunnel_core.kit.staging import StagingLostError

if TYPE_CHECKING:
    from seatunnel_connectors.file.sink.compaction.merger import Merger

log = logging.getLogger("seatunnel.file")


def files_in(system: FileSystem, folder: PurePath) -> list[File]:
    """The files under a sink's folder, which may not exist yet."""
    return list(system.files(folder, follow_links=False)) if system.exists(folder) else []


def baseline_of(files: Sequence[File]) -> str:
    """A digest that changes when a file comes, goes or changes."""
    return hashlib.sha256(ascii([(str(path), stamp) for path, stamp in files]).encode()).hexdigest()


class FileCommitter(SinkAggregatedCommitter):
    """Publishes the files of all subtasks, and then removes those that an overwrite or a merge replaces."""

    def __init__(
        self,
        system: FileSystem,
        transaction: Transaction,
        folders: Mapping[TableId, PurePath],
        *,
        overwritten: Collection[PurePath],
        empty_files: Callable[[set[str]], Json],
        merger: Merger | None,
        parts: Collection[PurePath] | None = None,
    ) -> None:
        """`empty_files` stages what is due for the tables that are not among the written ones.

        With `parts`, an overwrite empties these folders in the place of the `overwritten`, and keeps them.
        """
        self._parts = None if parts is None else sorted(parts)
        self._system = system
        self._empty_files = empty_files
        self._merger = merger
        self._transaction = transaction
        self._folder_of = folders
        self._folders = list(dict.fromkeys(folders.values()))
        self._overwritten = sorted(overwritten)

    def combine(self, infos: Sequence[Json]) -> Json:
        """Name every file to publish and to remove, so that a stale run can touch no newer one."""
        system = self._system
        old = self._files_to_replace()
        remove = {str(file.path): file.stamp or None for file in old}
        numbers: dict[str, Iterator[int]] = defaultdict(itertools.count)
        publish = []
        files = list(itertools.chain.from_iterable(infos))
        if self._transaction.is_resumed:
            self._check_staged(files)
        self._check_distinct([self._target(file, 0) for file in files if "target" in file])
        for file in files + self._empty_files({file.get("table") for file in files}):
            number = 0
            if "target" not in file:
                free = (n for n in numbers[file["stem"]] if self._is_free(self._target(file, n), remove))
                number = next(free)
            publish.append(file | {"number": number})
        moves = [(system.path(file["staged"]), self._target(file, file["number"])) for file in publish]
        system.check_commit(moves, [file.path for file in old])
        info: Json = {
            "folders": [str(folder) for folder in self._folders],
            "publish": publish,
            "remove": remove,
        }
        info |= {"overwrites": bool(self._overwritten), "lineage": self._transaction.lineage}
        if 0 < len(self._overwritten) < len(self._folders):
            info["overwritten"] = [str(folder) for folder in self._overwritten]
        if self._parts is not None:
            info["parts"] = [str(folder) for folder in self._parts]
        if self._merger:
            appended_to = set(self._folders) - set(self._overwritten)
            info["merges"] = self._merger.stage([target for _, target in moves], appended_to)
        return info | {"address": system.address} if system.address else info

    def _check_staged(self, files: Sequence[Json]) -> None:
        for staged in (self._system.path(file["staged"]) for file in files):
            if not self._system.is_taken(staged):
                raise StagingLostError(self._system.label(self._folders[0]), self._system.label(staged))

    def _files_to_replace(self) -> list[File]:
        for folder in self._overwritten:
            markers.claim(self._system, folder, self._transaction)
        emptied = self._overwritten if self._parts is None else self._parts
        old = {folder: files_in(self._system, folder) for folder in emptied}
        for table, folder in self._folder_of.items():
            baseline = self._transaction.baselines.get(str(table))
            if not baseline or folder not in self._overwritten:
                continue
            if baseline != baseline_of(old[folder] if folder in old else files_in(self._system, folder)):
                raise TransientError(
                    f"the job reads and overwrites {self._system.label(folder)}, where another writer has "
                    "changed the files since the run began. The overwrite would lose those changes."
                )
        return [file for files in old.values() for file in files]

    def commit(self, info: Json) -> None:
        system = self._system
        remove = dict(info["remove"])
        if info.get("address", "") != system.address:
            raise ConfigError(
                f"files wait to be published at {info['address']}, and the sink now names {system.address}. "
                "Name the first again until they are."
            )
        for file in info["publish"]:
            if not system.is_taken(system.path(file["staged"])):
                self._find_target(file, remove)  # if one has vanished, publish none
        roots = set(map(system.path, info["folders"]))
        folders = {self._target(file, 0).parent for file in info["publish"]}
        if system.has_folders:
            for folder in roots | folders:
                system.make_folders(folder)
        published = set()
        for file in info["publish"]:
            target, is_due = self._find_target(file, remove)
            if is_due:
                replace = "target" in file or str(target) in remove
                system.publish(system.path(file["staged"]), file["stamp"], target, replace=replace)
            remove.pop(str(target), None)
            published.add(target)
        # The new files are durable before an old one goes.
        system.sync(folders)
        parts = set(map(system.path, info.get("parts", ())))
        self._remove(remove, keep=roots | parts)
        for folder in {system.path(file["staged"]).parent for file in info["publish"]}:
            system.remove_if_empty(folder)
        if not system.has_folders:
            for folder in roots:
                system.make_folders(folder)  # so that a load with no rows is not a missing path
        overwritten = (
            set(map(system.path, info.get("overwritten", info["folders"])))
            if info.get("overwrites")
            else set()
        )
        if info.get("lineage"):
            self._advance_markers(info, roots, overwritten, published)
        self._warn_of_others(parts if "parts" in info else overwritten, published)
        # Last, since the marker of the commit before may name a file that is merged away.
        for merge in info.get("merges", ()):
            swap_in(system, merge)

    def _advance_markers(
        self, info: Json, roots: set[PurePath], overwritten: set[PurePath], published: set[PurePath]
    ) -> None:
        """Set the markers of the changed folders. Any other keeps its marker, which names an earlier file."""
        # The last by name, which a consumer or a retention rule is likely to take away last.
        last_files = {folder: file for file in sorted(published) for folder in file.parents}
        for root in roots:
            # A sole folder stands for all the files, even those that a table keeps outside it.
            if root in last_files or root in overwritten or (published and len(roots) == 1):
                markers.advance_marker(
                    self._system, root, info["lineage"], self._transaction, last_files.get(root)
                )

    def _warn_of_others(self, folders: set[PurePath], published: set[PurePath]) -> None:
        """Warn of files that an overwrite has left.

        They are not removed: another job has committed them, and this run may be an old one.
        """
        for folder in folders:
            if others := [file.path for file in files_in(self._system, folder) if file.path not in published]:
                log.warning(
                    "the overwrite of %s has left %d file(s) that were added or changed while it was "
                    "committed, such as %s. Run the job again if the folder should hold only its load",
                    *(self._system.label(folder), len(others), others[0].name),
                )

    def _remove(self, files: dict[str, Json], keep: set[PurePath]) -> None:
        """Remove the files that still have these stamps, and the partition folders that they leave empty."""
        system = self._system
        emptied = set()
        for name, old in files.items():
            path = system.path(name)
            if system.stamp(path) == old:
                system.remove(path)
                emptied.add(path.parent)
        system.sync(emptied)
        for folder in emptied:
            while folder not in keep and system.remove_if_empty(folder):
                folder = folder.parent

    def _check_distinct(self, targets: list[PurePath]) -> None:
        folders = {folder for target in targets for folder in target.parents}
        for target, count in Counter(targets).items():
            if count > 1 or target in folders or self._system.is_folder(target):
                name = self._system.label(target)
                raise SeaTunnelError(f"two files, or a file and a folder, would both be {name}. Rename one.")

    def _target(self, file: Json, number: int) -> PurePath:
        if "target" in file:
            return self._system.path(file["target"])
        suffix = "" if file.get("single") and not number else f"_{number}"
        return self._system.path(f"{file['stem']}{suffix}.{file['extension']}")

    def _is_free(self, target: PurePath, remove: dict[str, Json]) -> bool:
        if not self._system.is_taken(target):
            return True
        return str(target) in remove and self._system.stamp(target) == remove[str(target)]

    def _find_target(self, file: Json, remove: dict[str, Json]) -> tuple[PurePath, bool]:
        """Where a file goes or has gone, and whether it has yet to.

        That is under its number, or a later one if another sink has taken that.
        """
        system = self._system
        staged = system.path(file["staged"])
        waiting = system.is_taken(staged)
        # Where publishing is a copy and then a removal, a crash between the two leaves both.
        may_be_published = not (waiting and system.has_folders)
        numbers = [0] if "target" in file else itertools.count(file["number"])
        for number in numbers:
            target = self._target(file, number)
            if may_be_published and system.is_published(staged, file["stamp"], target):
                return target, False
            # A binary file keeps its name, and replaces an earlier one.
            if waiting and ("target" in file or self._is_free(target, remove)):
                return target, True
            if not waiting and not system.is_taken(target):
                break
        raise StagingLostError(system.label(target.parent), system.label(staged))
