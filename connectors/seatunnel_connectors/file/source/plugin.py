"""The file source."""

from __future__ import annotations

import logging
import math
import re
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from seatunnel_connectors.file.filesystems.arrival import PARTIAL_SUFFIXES
from seatunnel_connectors.file.filesystems.base import File, FileSystem, Stamp
from seatunnel_connectors.file.filesystems.local import LocalFileSystem
from seatunnel_connectors.file.mergeable import is_mergeable
from seatunnel_connectors.file.options import FileSourceOptions, FileTableOptions
from seatunnel_connectors.file.source.table import FileTable
from seatunnel_connectors.formats.files.base import Extent
from seatunnel_connectors.formats.inference.findings import Findings
from seatunnel_core.api import (
    Boundedness,
    ConfigError,
    DataError,
    Dataset,
    JobMode,
    Json,
    SeaTunnelError,
    SimpleSource,
    SourceSplit,
    SplitRows,
    Table,
    TableId,
    TransientError,
    about_table,
)
from seatunnel_core.kit.messages import describe_progress

PIECE_BYTES = 16 << 20
_FRESH_SECONDS = 1

log = logging.getLogger("seatunnel.file")

OptionsT = TypeVar("OptionsT", bound=FileSourceOptions)


class FileSource(SimpleSource[OptionsT]):
    """The file source on any filesystem. A split is a file, or a part of one.

    A subclass names the filesystem, and adds its options.
    """

    system_class: ClassVar[type[FileSystem]]
    lag_unit = "files"
    can_leave_out = True
    _memo: Mapping[str, Json] = {}
    _read_ids: frozenset[str] = frozenset()
    _has_adopted = False

    @cached_property
    def _tables(self) -> dict[str, FileTable]:
        """The tables, by the name that their splits go by, which holds if they are put in another order."""
        blocks: Sequence[FileTableOptions] = self.options.tables_configs or [self.options]
        systems = self.create_systems(blocks)
        tables = [FileTable(block, system, self.job) for block, system in zip(blocks, systems, strict=True)]
        if len({table.output.id for table in tables}) < len(tables):
            raise ConfigError(
                "each of several tables needs its own id. Set schema.table.", option="tables_configs"
            )
        return {str(table.output.id) if self.options.tables_configs else "": table for table in tables}

    @cached_property
    def _fresh_listings(self) -> dict[str, tuple[float, dict[str, Stamp]]]:
        """By table, when and what an incremental batch listed in `prepare`. It serves for the splits too."""
        return {}

    def create_systems(self, blocks: Sequence[FileTableOptions]) -> list[FileSystem]:
        """The filesystem of each table. Tables on one server share one, and so its connections."""
        settings = [self._system_options(block) for block in blocks]
        systems: list[FileSystem] = []
        for index, own in enumerate(settings):
            first = settings.index(own)
            systems.append(systems[first] if first < index else self.system_class(own, self.job))
        return systems

    def _system_options(self, block: FileTableOptions) -> Any:
        """A table's options for its filesystem. Those that it lacks are the source's."""
        kind = self.system_class.options_class
        return kind.model_construct(
            **{
                name: getattr(block if name in block.model_fields_set else self.options, name)
                for name in kind.model_fields
            }
        )

    def get_caveat(self) -> str | None:
        return next(iter(self._tables.values())).system.caveat

    def get_boundedness(self) -> Boundedness:
        return Boundedness.UNBOUNDED if self.job.mode is JobMode.STREAMING else Boundedness.BOUNDED

    def is_incremental(self) -> bool:
        return (self.options.incremental and not self.job.window) or super().is_incremental()

    def get_tables(self) -> Sequence[Table]:
        return [table.output for table in self._tables.values()]

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [t.system.dataset(t.path, t.format) for t in self._tables.values() if t.output.id == table.id]

    def recall(self, state: Json) -> None:
        self._read_ids = frozenset(state["seen"] if state else ())
        self._take_in(state.get("memo", {}) if state else {})

    def get_findings(self) -> Json:
        return self.get_memo()

    def adopt_findings(self, findings: Json) -> None:
        self._take_in(findings or {})
        self._has_adopted = bool(findings)

    def _take_in(self, memo: Mapping[str, Json]) -> None:
        self._memo = memo
        for key, table in self._tables.items():
            table.columns.recall(Findings.from_json(memo.get(key)))

    def get_memo(self) -> Json:
        """By table, the columns that its files have had, so that none goes with the files that brought it."""
        found = {key: table.columns.found for key, table in self._tables.items()}
        own = {key: findings.to_json() for key, findings in found.items() if findings.columns}
        return {**self._memo, **own} or None

    def prepare(self) -> None:
        streaming = self.job.mode is JobMode.STREAMING
        self._fresh_listings.clear()
        is_final = not (self.may_start_again or self.is_previewed or self._has_adopted)
        for key, table in self._tables.items():
            table.may_start_again, table.is_incremental = self.may_start_again, self.is_incremental()
            if table.output.id not in self.left_out and not (streaming and table.is_discovered):
                with about_table(table.output.id):
                    self._prepare_table(key, table, is_final=is_final)

    def _prepare_table(self, key: str, table: FileTable, *, is_final: bool) -> None:
        streaming = self.job.mode is JobMode.STREAMING
        stamps = self._list(table)
        # With no columns in the memo, those of the files that were read must be found again.
        read_ids = self._read_ids if key in self._memo or table.is_declared else ()
        new = {name for name, stamp in stamps.items() if _split_id(key, name, stamp) not in read_ids}
        names = list(stamps)
        if self.is_incremental():
            telling = new | table.one_of_each_folder([name for name in names if name not in new])
            names = [name for name in names if name in telling]
        files = {name: table.file(name, stamps[name]) for name in names}
        if not streaming:
            if not files:
                _warn_of_no_files(table)
            if self.is_incremental() and not self._wait_for(table, [files[name] for name in new]):
                self._fresh_listings[key] = time.monotonic(), stamps
        files = {name: f for name, f in files.items() if name not in new or self._has_arrived(table, f)}
        unread = [file for name, file in files.items() if name in new]
        table.discover(list(files.values()), unread, wait_for_files=streaming, is_final=is_final)

    def look_closer(self) -> bool:
        changed = [table for table in self._tables.values() if table.columns.look_closer()]
        for table in changed:
            table.is_discovered = False
        return bool(changed)

    def keep_private(self, table: TableId, columns: frozenset[str]) -> None:
        in_paths = {n for one in self._tables.values() if one.output.id == table for n in one.partition_names}
        if (self.is_incremental() or self.job.resume) and (masked := sorted(in_paths & columns)):
            raise ConfigError(
                f"the column {masked[0]!r} is masked, but its values are in the files' paths, which are "
                "stored as the job's position. Read the files in a batch job, without incremental or resume.",
                option="path",
            )

    def _wait_for(self, table: FileTable, new: list[File]) -> bool:
        """Let files that have just arrived settle, as a batch does not look again. True if there were any."""
        system, settle = table.system, self.options.settle_seconds
        longest = max((system.seconds_until_settled(file, settle) for file in new), default=0)
        time.sleep(min(settle + system.clock_step, longest))
        return longest > 0

    def list_splits(self) -> Iterator[SourceSplit]:
        return filter(None, self.list_by_id(()).values())

    def list_by_id(self, known: Container[str]) -> dict[str, SourceSplit | None]:
        splits: dict[str, SourceSplit | None] = {}
        for key, table in self._tables.items():
            if table.output.id in self.left_out:
                continue
            listed_at, stamps = self._fresh_listings.pop(key, (-math.inf, {}))
            if time.monotonic() > listed_at + _FRESH_SECONDS:
                stamps = self._list(table)
            for name, stamp in stamps.items():
                splits[split_id := _split_id(key, name, stamp)] = None
                if split_id not in known:
                    splits[split_id] = SourceSplit(split_id, {"table": key, "file": name, "stamp": stamp})
        return splits

    def is_ready(self, split: SourceSplit) -> bool:
        table = self._tables[split.spec["table"]]
        return not table.awaits_columns and self._has_arrived(table, _file(table, split))

    def is_filtered_out(self, split_id: str) -> bool:
        name, size, changed = split_id.rsplit(":", 2)
        for key, table in self._tables.items():
            if name.startswith(f"{key}:"):
                stamp = [size, changed.partition("@")[0]]  # a piece of a file has its start there too
                own = name.removeprefix(f"{key}:")
                if not (table.is_wanted(own) and table.is_in_period(table.file(own, stamp))):
                    return True
        return False

    def is_obsolete(self, split: SourceSplit) -> bool:
        table = self._tables[split.spec["table"]]
        file = _file(table, split)
        if not self.is_incremental():
            return False
        now = table.system.stamp(file.path)
        if now == file.stamp:
            return False
        if split.position is None and not split.skip:
            return True  # it went or changed while it waited; a new version is a split of its own
        name = table.system.label(file.path)
        if now is None:
            with about_table(table.output.id):
                raise DataError(
                    f"{name} is partly read, and gone. Put it back with its time of change (mv, or cp -p), "
                    "or put an empty file there to give it up."
                )
        log.warning("%s changed when it was partly read. The new version is read from its start", name)
        return True

    def divide(self, split: SourceSplit) -> Sequence[SourceSplit]:
        table = self._tables[split.spec["table"]]
        file = _file(table, split)
        count = min(file.stamp[0] // PIECE_BYTES, 4 * self.job.parallelism)
        if self.job.parallelism == 1 or count < 2 or table.awaits_columns:
            return []
        try:
            cuts = table.cuts(file, count)
        except (SeaTunnelError, OSError):
            return []  # its reader will meet the same fault, and report it as this table's
        if not cuts or not table.is_as_listed(file):
            return []
        return [
            SourceSplit(f"{split.split_id}@{start}", split.spec | {"stop": stop}, position=start)
            for start, stop in zip([0, *cuts], [*cuts, None], strict=True)
        ]

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        def file(split_id: str) -> str:
            return re.sub(r"@\d+$", "", split_id)

        ids = [*(split.split_id for split in splits), *(split["split_id"] for split in state["begun"])]
        begun = set(map(file, ids))
        read = set(map(file, state["seen"])) - begun

        def progress(table: str) -> str:
            whole, partly = (sum(name.startswith(f"{table}:") for name in names) for names in (read, begun))
            return describe_progress(whole, partly, self.lag_unit)

        if not self.options.tables_configs:
            return progress("")
        return "\n".join(f"{table}: {progress(table)}" for table in self._tables)

    def read_split(self, split: SourceSplit) -> SplitRows:
        table = self._tables[split.spec["table"]]
        with about_table(table.output.id):
            yield from self._read(table, split)

    def _read(self, table: FileTable, split: SourceSplit) -> SplitRows:
        file = _file(table, split)
        name = table.system.label(file.path)
        if not self.job.distributed and self.is_obsolete(split):
            return
        if self.job.distributed and self.is_incremental() and not table.is_as_listed(file):
            # It may only look so from here, and would then count as read.
            raise TransientError(
                f"{name} is not as it was listed. Its folder must be the same for every worker."
            )
        yield from table.read(file, Extent(split.position, split.spec.get("stop")))
        if not table.is_as_listed(file):
            table.refuse_if_merged_away(file)
            kind = TransientError if self.job.mode is JobMode.STREAMING else DataError
            raise kind(f"{name} changed while it was being read. It must be complete first.")

    def _list(self, table: FileTable) -> dict[str, Stamp]:
        if not self.is_incremental():
            stamps = table.stamps(may_be_absent=False)
            if self.job.resume or table.format == "binary":
                table.check_names_are_text(stamps)
            return stamps
        # Such a folder goes with its last file, and is there again with the next.
        stamps = table.stamps(may_be_absent=not table.system.has_folders and not self.job.full_refresh)
        for name in list(stamps):
            path = table.root.name if name == "." else name
            if is_mergeable(path):
                raise ConfigError(
                    f"{table.system.label(table.root / name)} is from a sink with compact = true, which "
                    "merges its files into new ones. Reading only new files would repeat their rows. Read "
                    "the folder whole, in a batch job without incremental, or give the writing job a second "
                    "sink without compact and read that.",
                    option="path",
                )
            if path.endswith(PARTIAL_SUFFIXES):
                del stamps[name]
        table.check_names_are_text(stamps)
        return stamps

    def _has_arrived(self, table: FileTable, file: File) -> bool:
        if not self.is_incremental():
            return True
        is_settled = not table.system.seconds_until_settled(file, self.options.settle_seconds)
        return is_settled and not table.system.is_open_for_writing(file.path)


def _warn_of_no_files(table: FileTable) -> None:
    system, where = table.system, table.system.label(table.root)
    if not system.exists(table.root):
        log.warning("there is nothing at %s, so there are no rows", where)
    elif any(system.files(table.root, follow_links=True)):
        log.warning("every file at %s is empty or filtered out, so there are no rows", where)


def _split_id(key: str, name: str, stamp: Stamp) -> str:
    size, changed = stamp
    return f"{key}:{name}:{size}:{changed}"


def _file(table: FileTable, split: SourceSplit) -> File:
    return table.file(split.spec["file"], split.spec["stamp"])


class RemoteFileSource(FileSource[OptionsT]):
    """The file source on a server."""

    listing_seconds = 2.0  # a listing costs the server work, and at Amazon money


class LocalFileSource(FileSource[FileSourceOptions]):
    """Reads files of any of the formats. In a stream it watches the folder for new ones."""

    system_class = LocalFileSystem
