"""One table of a file source: its files, its columns and its rows."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath

import pyarrow as pa

from seatunnel_connectors.file.options import FileTableOptions
from seatunnel_connectors.file.partitions import values_in
from seatunnel_connectors.file.paths import data_files, refuse_unset_variables, stamp
from seatunnel_connectors.formats.registry import reader_class
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Batch,
    Column,
    ConfigError,
    DataError,
    JobContext,
    Json,
    SchemaOptions,
    SplitRows,
    Table,
    convert,
)


class FileTable:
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

    def read(self, file: Path, position: Json) -> SplitRows:
        partitions = self._partitions(file)
        if added := [name for name in partitions if name not in self.output.names + self._stored.names]:
            raise DataError(
                f"{file} brings a new partition column, {added[0]!r}. Start the job again to take it in."
            )
        for rows, after in self._reader.read(file, self._stored, position, frozenset(partitions)):
            yield (
                (row if isinstance(row, BadRow) else self._batch(file, row, partitions) for row in rows),
                after,
            )

    def _batch(self, file: Path, data: pa.RecordBatch, partitions: dict[str, str | None]) -> Batch:
        arrays = []
        for column in self.output.columns:
            array = data[column.name] if column.name in self._stored.names else None
            # A declared column that the file lacks is all NULL, and may be a partition's.
            if array is None or (self._declared and array.null_count == len(array)):
                array = self._constant(file, column, partitions.get(column.name), data.num_rows)
            arrays.append(array)
        return Batch(self.output, pa.RecordBatch.from_arrays(arrays, schema=self.output.arrow_schema))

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
