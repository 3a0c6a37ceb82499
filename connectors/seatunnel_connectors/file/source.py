"""The LocalFile source."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from seatunnel_connectors.file.arrival import PARTIAL_SUFFIXES, is_open_for_writing, seconds_until_settled
from seatunnel_connectors.file.options import FileSourceOptions
from seatunnel_connectors.file.paths import data_files, stamp
from seatunnel_connectors.file.table import FileTable
from seatunnel_connectors.formats.base import Extent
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
    TransientError,
    about_table,
)

PIECE_BYTES = 16 << 20

log = logging.getLogger("seatunnel.file")


class LocalFileSource(SimpleSource[FileSourceOptions]):
    """Reads files of any of the formats. In a stream it watches the folder for new ones."""

    lag_unit = "files"
    can_leave_out = True

    @cached_property
    def _tables(self) -> dict[str, FileTable]:
        """By the name that their splits go by, which holds if they are put in another order."""
        tables = [FileTable(options, self.job) for options in self.options.tables_configs or [self.options]]
        if len({table.output.id for table in tables}) < len(tables):
            raise ConfigError(
                "each of several tables needs its own id. Set schema.table.", option="tables_configs"
            )
        return {str(table.output.id) if self.options.tables_configs else "": table for table in tables}

    def get_boundedness(self) -> Boundedness:
        return Boundedness.UNBOUNDED if self.job.mode is JobMode.STREAMING else Boundedness.BOUNDED

    def is_incremental(self) -> bool:
        return (self.options.incremental and not self.job.window) or super().is_incremental()

    def get_tables(self) -> Sequence[Table]:
        return [table.output for table in self._tables.values()]

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [
            Dataset.at_path(self.job, t.path, t.format)
            for t in self._tables.values()
            if t.output.id == table.id
        ]

    def prepare(self) -> None:
        streaming = self.job.mode is JobMode.STREAMING
        for table in self._tables.values():
            if table.output.id not in self.left_out and not (streaming and table.is_discovered):
                with about_table(table.output.id):
                    files = [file for file, _ in self._files(table)]
                    if not streaming:
                        self._before_a_batch(table, files)
                    table.discover(
                        [file for file in files if self._has_arrived(file)], wait_for_files=streaming
                    )

    def _before_a_batch(self, table: FileTable, files: list[Path]) -> None:
        if not files and any(data_files(table.root, follow_links=True)):
            log.warning("every file at %s is empty or filtered out, so there are no rows", table.root)
        if files and self.is_incremental():
            # No later listing follows in this run, so a file that has just arrived is waited for.
            settle = self.options.settle_seconds
            time.sleep(min(settle, max(seconds_until_settled(file, settle) for file in files)))

    def list_splits(self) -> Iterator[SourceSplit]:
        for key, table in self._tables.items():
            for file, (size, changed) in self._files(table) if table.output.id not in self.left_out else ():
                name = os.path.relpath(file, table.root)
                yield SourceSplit(
                    f"{key}:{name}:{size}:{changed}", {"table": key, "file": name, "stamp": [size, changed]}
                )

    def is_ready(self, split: SourceSplit) -> bool:
        table = self._tables[split.spec["table"]]
        return not table.awaits_columns and self._has_arrived(table.root / split.spec["file"])

    def divide(self, split: SourceSplit) -> Sequence[SourceSplit]:
        table, size = self._tables[split.spec["table"]], split.spec["stamp"][0]
        count, file = min(size // PIECE_BYTES, 4 * self.job.parallelism), table.root / split.spec["file"]
        if self.job.parallelism == 1 or count < 2 or table.awaits_columns:
            return []
        try:
            cuts = table.cuts(file, size, count)
        except (SeaTunnelError, OSError):
            return []  # its reader will meet the same fault, and report it as this table's
        if not cuts or stamp(file) != split.spec["stamp"]:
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
        return f"{len(set(map(file, state['seen'])) - begun)} files read, {len(begun)} begun"

    def read_split(self, split: SourceSplit) -> SplitRows:
        table = self._tables[split.spec["table"]]
        with about_table(table.output.id):
            yield from self._read(table, split)

    def _read(self, table: FileTable, split: SourceSplit) -> SplitRows:
        file = table.root / split.spec["file"]
        if self.is_incremental() and (now := stamp(file)) != split.spec["stamp"]:
            if split.position is None and not split.skip and self.job.distributed:
                # It may only look so from here, and would then count as read.
                raise TransientError(
                    f"{file} is not as it was listed. Its folder must be the same for every worker."
                )
            if split.position is None and not split.skip:
                return  # it went or changed while it waited; a new version is a split of its own
            if now is None:
                raise DataError(
                    f"{file} is partly read, and gone. Put it back with its time of change (mv, or cp -p), "
                    "or put an empty file there to give it up."
                )
            log.warning("%s changed when it was partly read. The new version is read from its start", file)
            return
        yield from table.read(file, Extent(split.position, split.spec.get("stop")))
        if stamp(file) != split.spec["stamp"]:
            kind = TransientError if self.job.mode is JobMode.STREAMING else DataError
            raise kind(f"{file} changed while it was being read. It must be complete first.")

    def _files(self, table: FileTable) -> Iterator[tuple[Path, list[int]]]:
        for file, version in table.files():
            if not (self.is_incremental() and file.name.endswith(PARTIAL_SUFFIXES)):
                yield file, version

    def _has_arrived(self, file: Path) -> bool:
        if not self.is_incremental():
            return True
        return not seconds_until_settled(file, self.options.settle_seconds) and not is_open_for_writing(file)
