"""The LocalFile source."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import ClassVar

import pyarrow as pa

from seatunnel_connectors.file.partitions import values_in
from seatunnel_connectors.file.paths import data_files, refuse_unset_variables, stamp
from seatunnel_connectors.formats.base import ReadOptions
from seatunnel_connectors.formats.registry import FileFormat, reader_class
from seatunnel_core.api import (
    BadValueError,
    Batch,
    Column,
    ConfigError,
    DataError,
    Dataset,
    JobContext,
    Json,
    SchemaOptions,
    SimpleSource,
    SourceSplit,
    SplitRows,
    Table,
    convert,
    option,
)


class FileTableOptions(ReadOptions):
    aliases: ClassVar = {"delimiter": "field_delimiter", "type": "file_format_type"}
    ignored: ClassVar = ("date_format", "datetime_format", "time_format", "row_delimiter")
    unsupported: ClassVar = {"compress_codec": "none", "archive_compress_codec": "none", "incremental": False}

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


class FileSourceOptions(FileTableOptions):
    tables_configs: list[FileTableOptions] = option([], doc="Several tables, each with the options above.")


class LocalFileSource(SimpleSource[FileSourceOptions]):
    """Reads CSV, JSON lines or Parquet files. Each file is one split."""

    @cached_property
    def _tables(self) -> list[_FileTable]:
        return [_FileTable(options, self.job) for options in self.options.tables_configs or [self.options]]

    def get_tables(self) -> Sequence[Table]:
        return [table.output for table in self._tables]

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [Dataset.at_path(self.job, t.path, t.format) for t in self._tables if t.output.id == table.id]

    def prepare(self) -> None:
        for table in self._tables:
            table.discover()

    def list_splits(self) -> Iterator[SourceSplit]:
        for number, table in enumerate(self._tables):
            for file, version in table.files():
                name = os.path.relpath(file, table.root)
                yield SourceSplit(f"{number}:{name}", {"table": number, "file": name, "stamp": version})

    def read_split(self, split: SourceSplit) -> SplitRows:
        table = self._tables[split.spec["table"]]
        file = table.root / split.spec["file"]
        yield from table.read(file, split.position)
        if stamp(file) != split.spec["stamp"]:
            raise DataError(f"{file} changed while it was being read. Run the job again once it is complete.")


class _FileTable:
    def __init__(self, options: FileTableOptions, job: JobContext) -> None:
        if options.path is None or options.file_format_type is None:
            missing = "'path'" if options.path is None else "'file_format_type' (csv, json or parquet)"
            raise ConfigError(f"the option {missing} is required. Add it.")
        self.path, self.format = options.path, options.file_format_type
        self.root = job.resolve(options.path)
        self._options = options
        self._stored = (options.table_schema or SchemaOptions()).to_table(job.default_table_id)
        self._declared = bool(self._stored.columns)
        # Only the files can tell whether there are partition columns too.
        self.output = (
            self._output([]) if not options.parse_partition_from_path else replace(self._stored, columns=())
        )

    def files(self) -> Iterator[tuple[Path, list[int]]]:
        refuse_unset_variables(self.path)
        if not self.root.exists():
            raise ConfigError(f"there is no file or folder {self.root}. Correct the path.", option="path")
        pattern, wanted = self._options.file_filter_pattern, self._options.read_partitions
        for file in data_files(self.root, follow_links=True):
            if file.name == "_SUCCESS" or (pattern and not pattern.fullmatch(file.name)):
                continue
            if (
                (not wanted or any(part in str(file) for part in wanted))
                and (version := stamp(file))
                and version[0]
            ):
                yield file, version

    def discover(self) -> None:
        files = [file for file, _ in self.files()]
        self._reader = reader_class(self.format)(self._options, declared=self._declared)
        if files and not self._declared:
            self._stored = replace(self._stored, columns=tuple(self._reader.discover(files)))
        self.output = self._output(
            list(dict.fromkeys(name for file in files for name in self._partitions(file)))
        )

    def read(self, file: Path, position: Json) -> Iterator[tuple[Batch, Json]]:
        partitions = self._partitions(file)
        for data, after in self._reader.read(file, self._stored, position, frozenset(partitions)):
            arrays = []
            for column in self.output.columns:
                array = data[column.name] if column.name in self._stored.names else pa.nulls(data.num_rows)
                if array.null_count == len(array):
                    array = self._constant(file, column, partitions.get(column.name), len(array))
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
