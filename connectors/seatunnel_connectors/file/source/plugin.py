"""The file source."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from seatunnel_connectors.file.filesystems.arrival import PARTIAL_SUFFIXES
from seatunnel_connectors.file.filesystems.base import File, FileSystem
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
        is_final = not (self.may_start_again or self.is_previewed or self._has_adopted)
        for key, table in self._tables.items():
            table.may_start_again, table.is_incremental = self.may_start_again, self.is_incremental()
            if table.output.id not in self.left_out and not (streaming and table.is_discovered):
                with about_table(table.output.id):
                    files = list(self._files(table))
                    if not streaming:
                        self._before_a_batch(table, files)
                    files = [file for file in files if self._has_arrived(table, file)]
                    read_ids = self._read_ids if key in self._memo else ()
                    unread = [file for file in files if _split(key, table, file).split_id not in read_ids]
                    table.discover(files, unread, wait_for_files=streaming, is_final=is_final)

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

    def _before_a_batch(self, table: FileTable, files: list[File]) -> None:
        system, where = table.system, table.system.label(table.root)
        if not files and not system.exists(table.root):
            log.warning("there is nothing at %s, so there are no rows", where)
        elif not files and any(system.files(table.root, follow_links=True)):
            log.warning("every file at %s is empty or filtered out, so there are no rows", where)
        if files and self.is_incremental():
            # No later listing follows in this run, so a file that has just arrived is waited for.
            settle = self.options.settle_seconds
            longest = max(system.seconds_until_settled(file, settle) for file in files)
            time.sleep(min(settle + system.clock_step, longest))

    def list_splits(self) -> Iterator[SourceSplit]:
        for key, table in self._tables.items():
            if table.output.id in self.left_out:
                continue
            yield from (_split(key, table, file) for file in self._files(table))

    def is_ready(self, split: SourceSplit) -> bool:
        table = self._tables[split.spec["table"]]
        return not table.awaits_columns and self._has_arrived(table, _file(table, split))

    def is_filtered_out(self, split_id: str) -> bool:
        name, size, changed = split_id.rsplit(":", 2)
        for key, table in self._tables.items():
            if name.startswith(f"{key}:"):
                stamp = [size, changed.partition("@")[0]]  # a piece of a file has its start there too
                file = File(table.root / name.removeprefix(f"{key}:"), stamp)
                if not (table.is_wanted(file.path) and table.is_in_period(file)):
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

    def _files(self, table: FileTable) -> Iterator[File]:
        is_incremental, system = self.is_incremental(), table.system
        # Such a folder goes with its last file, and is there again with the next.
        may_be_absent = is_incremental and not system.has_folders and not self.job.full_refresh
        for file in table.files(may_be_absent=may_be_absent):
            if is_incremental and is_mergeable(file.path):
                raise ConfigError(
                    f"{system.label(file.path)} is from a sink with compact = true, which merges its files "
                    "into new ones. Reading only new files would repeat their rows. Read the folder whole, "
                    "in a batch job without incremental, or give the writing job a second sink without "
                    "compact and read that.",
                    option="path",
                )
            if not (is_incremental and file.path.name.endswith(PARTIAL_SUFFIXES)):
                yield file

    def _has_arrived(self, table: FileTable, file: File) -> bool:
        if not self.is_incremental():
            return True
        is_settled = not table.system.seconds_until_settled(file, self.options.settle_seconds)
        return is_settled and not table.system.is_open_for_writing(file.path)


def _split(key: str, table: FileTable, file: File) -> SourceSplit:
    name = str(file.path.relative_to(table.root))
    size, changed = file.stamp
    return SourceSplit(
        f"{key}:{name}:{size}:{changed}", {"table": key, "file": name, "stamp": [size, changed]}
    )


def _file(table: FileTable, split: SourceSplit) -> File:
    return File(table.root / split.spec["file"], split.spec["stamp"])


class RemoteFileSource(FileSource[OptionsT]):
    """The file source on a server."""

    listing_seconds = 2.0  # a listing costs the server work, and at Amazon money


class LocalFileSource(FileSource[FileSourceOptions]):
    """Reads files of any of the formats. In a stream it watches the folder for new ones."""

    system_class = LocalFileSystem
