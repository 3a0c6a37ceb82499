"""One table of a file source: its files, its columns and its rows."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePath

import pyarrow as pa

from seatunnel_connectors.file.compression import SUFFIXES
from seatunnel_connectors.file.contents import archive_kind, contents
from seatunnel_connectors.file.options import FileTableOptions
from seatunnel_connectors.file.partitions import values_in
from seatunnel_connectors.file.paths import data_files, refuse_unset_variables, stamp
from seatunnel_connectors.formats.base import Extent, Input
from seatunnel_connectors.formats.lines import LINE_ENDS
from seatunnel_connectors.formats.registry import FORMATS, reader_class
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Batch,
    Column,
    ConfigError,
    DataError,
    JobContext,
    SchemaOptions,
    SplitRows,
    Table,
    convert,
)


class FileTable:
    def __init__(self, options: FileTableOptions, job: JobContext) -> None:
        if options.path is None or options.file_format_type is None:
            missing = "'path'" if options.path is None else "'file_format_type' (such as csv)"
            raise ConfigError(f"the option {missing} is required. Add it.")
        self.path, self.format = options.path, options.file_format_type
        self.root, self._spelled = job.resolve(options.path), job.fill(options.path)
        self._options = options
        self._stored = (options.table_schema or SchemaOptions()).to_table(job.default_table_id)
        if self.format == "binary":
            self._stored = replace(self._stored, columns=())
        if self.format in ("csv", "json") and options.row_delimiter not in LINE_ENDS:
            raise ConfigError("row_delimiter is for text files only. Remove it.", option="row_delimiter")
        if FORMATS[self.format].own_codecs is None and options.compress_codec not in (
            None,
            "none",
            *SUFFIXES,
        ):
            raise ConfigError(f"{self.format} files may use {', '.join(SUFFIXES)}.", option="compress_codec")
        self.is_discovered = self.awaits_columns = False
        self._declared = bool(self._stored.columns)
        # Only the files can tell whether there are partition columns too.
        self.output = (
            self._output([]) if not options.parse_partition_from_path else replace(self._stored, columns=())
        )

    def files(self) -> Iterator[tuple[Path, list[int]]]:
        refuse_unset_variables(self._spelled)
        if not self.root.exists():
            fix = "Name its folder, and use file_filter_pattern." if "*" in self.path else "Correct the path."
            raise ConfigError(f"there is no file or folder {self.root}. {fix}", option="path")
        pattern, wanted = self._options.file_filter_pattern, self._options.read_partitions
        for file in data_files(self.root, follow_links=True):
            if file.name == "_SUCCESS" or (pattern and not pattern.fullmatch(file.name)):
                continue
            # Spark and Hadoop stage their output in the one, and Excel locks a workbook with the other.
            if "_temporary" in file.parts[len(self.root.parts) :] or file.name.startswith("~$"):
                continue
            if not file.name.endswith(self._options.filename_extension or ""):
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
            with closing(self._contents(*files)) as inputs:
                self._stored = replace(self._stored, columns=tuple(self._reader.discover(inputs)))
            self.is_discovered = bool(self._stored.columns)
        self.output = self._output(
            list(dict.fromkeys(name for file in files for name in self._partitions(file)))
        )
        self.awaits_columns = not self.output.columns

    def cuts(self, file: Path, size: int, count: int) -> list[int]:
        """Where a file can be divided among readers."""
        if archive_kind(self._input(file), self._options):
            return []
        with closing(self._contents(file)) as inputs, (content := next(inputs)).open() as stream:
            return self._reader.cuts(content, self._stored, size, count) if stream.seekable() else []

    def read(self, file: Path, extent: Extent) -> SplitRows:
        partitions = self._partitions(file)
        if added := [name for name in partitions if name not in self.output.names + self._stored.names]:
            raise DataError(
                f"{file} brings a new partition column, {added[0]!r}. Start the job again to take it in."
            )
        if not self._stored.columns:
            return
        # In an archive, a position is a member's number and the position in that member.
        in_archive = archive_kind(self._input(file), self._options) is not None
        first, start = (extent.start or (0, None)) if in_archive else (0, extent.start)
        with closing(self._contents(file)) as inputs:
            for number, content in islice(enumerate(inputs), first, None):
                part = Extent(start if number == first else None, extent.stop)
                for rows, after in self._reader.read(content, self._stored, part, frozenset(partitions)):
                    yield (
                        (r if isinstance(r, BadRow) else self._batch(file, r, partitions) for r in rows),
                        [number, after] if in_archive and after is not None else after,
                    )

    def _input(self, file: Path) -> Input:
        relative = file.name if file == self.root else file.relative_to(self.root).as_posix()
        return Input(str(file), relative, lambda: file.open("rb"))

    def _contents(self, *files: Path) -> Generator[Input, None, None]:
        for file in files:
            yield from contents(self._input(file), file.stat().st_size, self._options, self.format)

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
        if not self._options.parse_partition_from_path or self.format == "binary":
            return {}
        return values_in((PurePath(self._spelled) / os.path.relpath(file, self.root)).parent.parts)

    def _output(self, partition_names: list[str]) -> Table:
        stored, chosen = self._stored, self._options.read_columns
        if not stored.columns:
            return stored
        added = [name for name in partition_names if name not in stored.names]
        table = replace(stored, columns=(*stored.columns, *(Column(name, pa.string()) for name in added)))
        return table.select(list(dict.fromkeys(chosen + added)), "read_columns") if chosen else table
