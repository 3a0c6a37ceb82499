"""The LocalFile source."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import ClassVar

import pyarrow as pa

from seatunnel_connectors.file.arrival import PARTIAL_SUFFIXES, is_open_for_writing, seconds_until_settled
from seatunnel_connectors.file.partitions import values_in
from seatunnel_connectors.file.paths import data_files, refuse_unset_variables, stamp
from seatunnel_connectors.formats.base import ReadOptions
from seatunnel_connectors.formats.registry import FileFormat, reader_class
from seatunnel_core.api import (
    BadValueError,
    Batch,
    Boundedness,
    Column,
    ConfigError,
    DataError,
    Dataset,
    JobContext,
    JobMode,
    Json,
    SchemaOptions,
    SimpleSource,
    SourceSplit,
    SplitRows,
    Table,
    TransientError,
    convert,
    option,
)

_YEAR_FIRST = "yyyy.?MM.?dd.?"
log = logging.getLogger("seatunnel.file")


class FileTableOptions(ReadOptions):
    aliases: ClassVar = {"delimiter": "field_delimiter", "type": "file_format_type"}
    unsupported: ClassVar = {
        "compress_codec": "none",
        "archive_compress_codec": "none",
        "row_delimiter": "\n",
    }

    path: str | None = option(None, min_length=1, doc="Required. A file, or a folder to read at every depth.")
    file_format_type: FileFormat | None = option(None, doc="Required. The files' format.")
    table_schema: SchemaOptions | None = option(
        None, key="schema", doc="The columns. Without it, the files tell."
    )
    read_columns: list[str] = option([], doc="Keep only these columns, in this order.")
    file_filter_pattern: re.Pattern[str] | None = option(
        None, doc="A regex that whole file names must match."
    )
    read_partitions: list[str] = option([], doc="Read only paths that contain one of these strings.")
    parse_partition_from_path: bool = option(True, doc="Add a string column for each `name=value` folder.")

    date_format: str | None = option(
        None, pattern=f"^{_YEAR_FIRST}$", doc="Accepted if year first: it is detected."
    )
    datetime_format: str | None = option(None, pattern=f"^{_YEAR_FIRST}.*HH", doc="The same.")
    time_format: str | None = option(None, pattern="^HH:mm", doc="Accepted if hour first: it is detected.")


class FileSourceOptions(FileTableOptions):
    incremental: bool = option(
        False, doc="Read only the files that no earlier run has. Always so in a stream."
    )
    settle_seconds: float = option(
        1, ge=0, le=3600, doc="How long a new file must stay unchanged to be read."
    )
    tables_configs: list[FileTableOptions] = option([], doc="Several tables, each with the options above.")


class LocalFileSource(SimpleSource[FileSourceOptions]):
    """Reads CSV, JSON lines or Parquet files. In a stream it watches the folder for new ones."""

    lag_unit = "files"

    @cached_property
    def _tables(self) -> list[_FileTable]:
        return [_FileTable(options, self.job) for options in self.options.tables_configs or [self.options]]

    def get_boundedness(self) -> Boundedness:
        return Boundedness.UNBOUNDED if self.job.mode is JobMode.STREAMING else Boundedness.BOUNDED

    def is_incremental(self) -> bool:
        return self.options.incremental or super().is_incremental()

    def get_tables(self) -> Sequence[Table]:
        return [table.output for table in self._tables]

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [Dataset.at_path(self.job, t.path, t.format) for t in self._tables if t.output.id == table.id]

    def prepare(self) -> None:
        streaming = self.job.mode is JobMode.STREAMING
        for table in self._tables:
            if streaming and table.is_discovered:
                continue
            files = [file for file, _ in self._files(table)]
            if not files and not streaming and any(data_files(table.root, follow_links=True)):
                log.warning("every file at %s is empty or filtered out, so there are no rows", table.root)
            if self.is_incremental() and not streaming:
                # No later listing follows in this run, so a file that has just arrived is waited for.
                settle = self.options.settle_seconds
                time.sleep(
                    min(settle, max((seconds_until_settled(file, settle) for file in files), default=0))
                )
            table.discover([file for file in files if self._has_arrived(file)], wait_for_files=streaming)

    def list_splits(self) -> Iterator[SourceSplit]:
        for number, table in enumerate(self._tables):
            for file, (size, changed) in self._files(table):
                name = os.path.relpath(file, table.root)
                spec = {"table": number, "file": name, "stamp": [size, changed]}
                yield SourceSplit(f"{number}:{name}:{size}:{changed}", spec)

    def is_ready(self, split: SourceSplit) -> bool:
        table = self._tables[split.spec["table"]]
        return not table.awaits_columns and self._has_arrived(table.root / split.spec["file"])

    def read_split(self, split: SourceSplit) -> SplitRows:
        table = self._tables[split.spec["table"]]
        file = table.root / split.spec["file"]
        if self.is_incremental() and (now := stamp(file)) != split.spec["stamp"]:
            if split.position is None and not split.skip:
                return  # it went or changed while it waited; a new version is a split of its own
            if now is None:
                raise DataError(
                    f"{file} is partly read, and gone. Put it back, or an empty file to give it up."
                )
            log.warning("%s changed when it was partly read. The new version is read from its start", file)
            return
        yield from table.read(file, split.position)
        if stamp(file) != split.spec["stamp"]:
            kind = TransientError if self.job.mode is JobMode.STREAMING else DataError
            raise kind(f"{file} changed while it was being read. It must be complete first.")

    def _files(self, table: _FileTable) -> Iterator[tuple[Path, list[int]]]:
        for file, version in table.files():
            if not (self.is_incremental() and file.name.endswith(PARTIAL_SUFFIXES)):
                yield file, version

    def _has_arrived(self, file: Path) -> bool:
        if not self.is_incremental():
            return True
        return not seconds_until_settled(file, self.options.settle_seconds) and not is_open_for_writing(file)


class _FileTable:
    def __init__(self, options: FileTableOptions, job: JobContext) -> None:
        if options.path is None or options.file_format_type is None:
            missing = "'path'" if options.path is None else "'file_format_type' (csv, json or parquet)"
            raise ConfigError(f"the option {missing} is required. Add it.")
        self.path, self.format = options.path, options.file_format_type
        self.root = job.resolve(options.path)
        self._options = options
        self._stored = (options.table_schema or SchemaOptions()).to_table(job.default_table_id)
        self.is_discovered = self.awaits_columns = False
        self._declared = bool(self._stored.columns)
        # Only the files can tell whether there are partition columns too.
        self.output = (
            self._output([]) if not options.parse_partition_from_path else replace(self._stored, columns=())
        )

    def files(self) -> Iterator[tuple[Path, list[int]]]:
        refuse_unset_variables(self.path)
        if not self.root.exists():
            fix = "Name its folder, and use file_filter_pattern." if "*" in self.path else "Correct the path."
            raise ConfigError(f"there is no file or folder {self.root}. {fix}", option="path")
        pattern, wanted = self._options.file_filter_pattern, self._options.read_partitions
        for file in data_files(self.root, follow_links=True):
            if file.name == "_SUCCESS" or (pattern and not pattern.fullmatch(file.name)):
                continue
            if wanted and not any(part in str(file) for part in wanted):
                continue
            if (version := stamp(file)) is None and file.is_symlink():
                raise ConfigError(f"{file} is a link to nothing. Mend or remove it.", option="path")
            if version and version[0]:
                yield file, version

    def discover(self, files: list[Path], *, wait_for_files: bool) -> None:
        self.is_discovered = bool(files)
        if wait_for_files and not files:
            self.output, self.awaits_columns = replace(self._stored, columns=()), True
            return
        self._reader = reader_class(self.format)(self._options, declared=self._declared)
        if files and not self._declared:
            self._stored = replace(self._stored, columns=tuple(self._reader.discover(files)))
        self.output = self._output(
            list(dict.fromkeys(name for file in files for name in self._partitions(file)))
        )
        self.awaits_columns = not self.output.columns

    def read(self, file: Path, position: Json) -> Iterator[tuple[Batch, Json]]:
        partitions = self._partitions(file)
        if added := [name for name in partitions if name not in self.output.names + self._stored.names]:
            raise DataError(
                f"{file} brings a new partition column, {added[0]!r}. Start the job again to take it in."
            )
        for data, after in self._reader.read(file, self._stored, position, frozenset(partitions)):
            arrays = []
            for column in self.output.columns:
                array = data[column.name] if column.name in self._stored.names else None
                # A declared column that the file lacks is all NULL, and may be a partition's.
                if array is None or (self._declared and array.null_count == len(array)):
                    array = self._constant(file, column, partitions.get(column.name), data.num_rows)
                arrays.append(array)
            yield (
                Batch(self.output, pa.RecordBatch.from_arrays(arrays, schema=self.output.arrow_schema)),
                after,
            )

    def _constant(self, file: Path, column: Column, value: str | None, count: int) -> pa.Array:
        try:
            return pa.repeat(convert(pa.array([value], pa.string()), column)[0], count)
        except BadValueError as error:
            raise error.at(self.output.id, f"the path of {file}") from None

    def _partitions(self, file: Path) -> dict[str, str | None]:
        """From the path as the job spells it: where the project happens to live adds no columns."""
        if not self._options.parse_partition_from_path:
            return {}
        return values_in((PurePath(self.path) / os.path.relpath(file, self.root)).parent.parts)

    def _output(self, partition_names: list[str]) -> Table:
        stored, chosen = self._stored, self._options.read_columns
        if not stored.columns:
            return stored
        added = [name for name in partition_names if name not in stored.names]
        table = replace(stored, columns=(*stored.columns, *(Column(name, pa.string()) for name in added)))
        return table.select(list(dict.fromkeys(chosen + added)), "read_columns") if chosen else table
