"""One table of a file source: its files, its columns and its rows."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import PurePath, PureWindowsPath

import pyarrow as pa

from seatunnel_connectors.file.compression.codecs import SUFFIXES
from seatunnel_connectors.file.compression.contents import archive_kind, contents
from seatunnel_connectors.file.filesystems.base import File, FileSystem, Stamp
from seatunnel_connectors.file.mergeable import is_mergeable
from seatunnel_connectors.file.options import FileTableOptions
from seatunnel_connectors.file.partitions import values_in
from seatunnel_connectors.file.paths import refuse_unset_variables
from seatunnel_connectors.file.source.columns import FileColumns
from seatunnel_connectors.formats.files.base import Extent, FormatReader, Input, Rows
from seatunnel_connectors.formats.files.lines import LINE_ENDS
from seatunnel_connectors.formats.files.registry import file_format, reader_class
from seatunnel_connectors.formats.inference.types import log_columns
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
    TransientError,
    convert,
)
from seatunnel_core.kit import Places
from seatunnel_core.kit.staging import ColumnsChangedError


class _RowCounter:
    """Places the rows of a format that does not tell where they are."""

    def __init__(self, content: Input, part: Extent) -> None:
        self._content = content
        self._from = f" counted from its position {part.start}" if part.start else ""
        self._next = 1

    def take(self, count: int) -> Places:
        """The places of the next rows."""
        numbers = range(self._next, self._next + count)
        self._next += count
        return Places(lambda number: f"{self._content} row {number}{self._from}", numbers)


class FileTable:
    """One table of a file source. `output` has its columns, with those of its partitions, once known."""

    def __init__(self, options: FileTableOptions, system: FileSystem, job: JobContext) -> None:
        if options.path is None or options.file_format_type is None:
            missing = "'path'" if options.path is None else "'file_format_type' (such as csv)"
            raise ConfigError(f"the option {missing} is required. Add it.")
        self.path, self.format = options.path, options.file_format_type
        self.system = system
        self.root = system.resolve(options.path)
        self._separator = "\\" if isinstance(self.root, PureWindowsPath) else "/"
        self._spelled = job.fill(options.path)
        self._options = options
        self._stored = (options.table_schema or SchemaOptions()).to_table(job.default_table_id)
        if self.format == "binary":
            self._stored = replace(self._stored, columns=())
        if self.format in ("csv", "json") and options.row_delimiter not in LINE_ENDS:
            raise ConfigError("row_delimiter is for text files only. Remove it.", option="row_delimiter")
        if file_format(self.format).own_codecs is None and options.compress_codec not in (
            None,
            "none",
            *SUFFIXES,
        ):
            raise ConfigError(f"{self.format} files may use {', '.join(SUFFIXES)}.", option="compress_codec")
        self.is_discovered = self.awaits_columns = False
        self.may_start_again = self.is_incremental = False
        self.partition_names: list[str] = []
        self.columns = FileColumns(
            self._create_reader, self._opened, self.is_as_listed, keeps_types=job.sets_rows_aside
        )
        self._warned: set[str] = set()
        self.is_declared = bool(self._stored.columns)
        # Only the files can tell whether there are partition columns too.
        self.output = (
            self._output([]) if not options.parse_partition_from_path else replace(self._stored, columns=())
        )

    def stamps(self, *, may_be_absent: bool) -> dict[str, Stamp]:
        """List the table's files that are not empty, by name. A missing path raises unless `may_be_absent`.

        A name is the path from `root`. Most files of a watched folder were read before, and need no more.
        """
        stamps, options = self._listed(may_be_absent), self._options
        if options.file_filter_modified_start or options.file_filter_modified_end:
            stamps = {name: own for name, own in stamps.items() if self.is_in_period(self.file(name, own))}
        if options.sort_files_by_modification_time:
            times = {name: self.system.changed_at(self.file(name, own)) for name, own in stamps.items()}
            stamps = {name: stamps[name] for name in sorted(times, key=times.__getitem__, reverse=True)}
        return stamps

    def file(self, name: str, stamp: Stamp) -> File:
        """The file that was listed with this name."""
        return File(self.root / name, stamp)

    def is_in_period(self, file: File) -> bool:
        """Whether a file's time of change passes the table's filters."""
        start, end = self._options.file_filter_modified_start, self._options.file_filter_modified_end
        if start and self.system.changed_at(file) < start.timestamp():
            return False
        return not end or self.system.changed_at(file) < end.timestamp()

    def _listed(self, may_be_absent: bool) -> dict[str, Stamp]:
        refuse_unset_variables(self._spelled)
        if not may_be_absent and not self.system.exists(self.root):
            fix = "Name its folder, and use file_filter_pattern." if "*" in self.path else "Correct the path."
            raise ConfigError(
                f"there is no file or folder {self.system.label(self.root)}. {fix}", option="path"
            )
        awaited = set()

        def note_if_wanted(name: str) -> bool:
            is_wanted = self.is_wanted(name)
            if is_wanted and is_mergeable(name):
                awaited.add(name)
            return is_wanted

        stamps = self.system.stamps(self.root, note_if_wanted)
        for name in [name for name, stamp in stamps.items() if not (stamp and stamp[0])]:
            awaited.discard(name)
            if not stamps.pop(name):
                link = self.system.label(self.root / name)
                raise ConfigError(f"{link} is a link to nothing. Mend or remove it.", option="path")
        # A listing passes over a file that goes meanwhile. These rows have moved to one that it may not have.
        if gone := [name for name in awaited if name not in stamps]:
            raise TransientError(self._merged_away(self.root / min(gone)))
        return stamps

    def check_names_are_text(self, names: Collection[str]) -> None:
        """Raise if a file's name is not UTF-8, and so cannot go into a position or a column."""
        try:
            "".join(names).encode()
        except UnicodeEncodeError as error:
            name = next(name for name in names if error.object[error.start] in name)
            shown = os.fsencode(self.system.label(self.root / name)).decode(errors="backslashreplace")
            raise ConfigError(f"the name of {shown} is not UTF-8. Rename it.", option="path") from None

    def refuse_if_merged_away(self, file: File) -> None:
        """Raise if a listed file is gone because its sink has merged it into another."""
        if is_mergeable(file.path.name) and not self.system.is_taken(file.path):
            raise DataError(self._merged_away(file.path)) from None

    def _merged_away(self, path: PurePath) -> str:
        return (
            f"{self.system.label(path)} has gone since it was listed, as when its sink merges it into "
            "another file. Run the job again, or run it between the commits of the job that writes there."
        )

    def is_wanted(self, name: str) -> bool:
        """Whether a listed file passes the table's filters, and is no temporary file of another tool's."""
        options = self._options
        base = self.root.name if name == "." else name.rpartition(self._separator)[2]
        # Spark and Hadoop stage their output in `_temporary`, and Excel locks a workbook with `~$`.
        if base == "_SUCCESS" or base.startswith("~$"):
            return False
        if "_temporary" in name and "_temporary" in name.split(self._separator):
            return False
        if not options.recursive_file_scan and self._separator in name:
            return False
        if options.filename_extension and not base.endswith(options.filename_extension):
            return False
        pattern, partitions = options.file_filter_pattern, options.read_partitions
        if pattern and not any(map(pattern.fullmatch, self._spellings(name, base))):
            return False
        return not partitions or any(part in str(self.root / name) for part in partitions)

    def _spellings(self, name: str, base: str) -> Iterator[str]:
        """What `file_filter_pattern` may match: a file's name, or its path, in full or as in the job."""
        yield base
        if (pattern := self._options.file_filter_pattern) and "/" in pattern.pattern:
            path = self.root / name
            yield path.as_posix()
            yield PurePath(self._spelled, *path.parts[len(self.root.parts) :]).as_posix()

    def discover(
        self, files: list[File], unread: list[File], *, wait_for_files: bool, is_final: bool
    ) -> None:
        """Work out the columns. With no files and `wait_for_files`, set `awaits_columns`.

        If they are `is_final`, no reader may change them, so all the `unread` files are looked through.
        """
        self.is_discovered = bool(files)
        if wait_for_files and not files:
            self.output = replace(self._stored, columns=())
            self.awaits_columns = True
            return
        self._reader = self._create_reader()
        self._reader.is_in_any_file = partial(self._is_in_any_file, files, set())
        if not self.is_declared:
            before = self._stored.columns
            self.columns.sample(unread or files[-1:], is_final=is_final)
            self._stored = replace(self._stored, columns=tuple(self.columns.found.columns))
            self.is_discovered = bool(files and self._stored.columns)
            if self.is_discovered and self._reader.guesses_types and self._stored.columns != before:
                log_columns(self.system.label(self.root), self._stored.columns)
        self.partition_names = list(dict.fromkeys(name for file in files for name in self._partitions(file)))
        self.output = self._output(self.partition_names)
        self.awaits_columns = not self.output.columns

    def one_of_each_folder(self, names: Sequence[str]) -> set[str]:
        """Some of the listed files that tell `discover` as much as all do, if none is to be sampled."""
        firsts = {name.rpartition(self._separator)[0]: name for name in reversed(names)}
        return {*firsts.values(), *names[-1:]}

    def is_as_listed(self, file: File) -> bool:
        """Whether a file is still there, with the size and the time of change that it was listed with."""
        return self.system.stamp(file.path) == file.stamp

    def _create_reader(self) -> FormatReader:
        reader = reader_class(self.format)(self._options, declared=self.is_declared)
        reader.warned = self._warned
        return reader

    def _is_in_any_file(self, files: list[File], names: set[str], name: str) -> bool:
        """Whether one of the files has a column, or may. `names` keeps theirs, from the first call on."""
        if self.is_incremental:  # the one that has it may have gone, or be yet to come
            return True
        if not names:
            with self._opened(*files) as inputs:
                names |= {self._reader.fold(n) for one in inputs for n in self._reader.column_names(one)}
        return self._reader.fold(name) in names

    def _reconsider(self, file: File) -> None:
        """Have the run start again if a file, which does not fit the columns, changes them."""
        if self.may_start_again and not self.is_declared:
            columns = tuple(self.columns.reconsider(file))
            if columns != self._stored.columns:
                self.is_discovered = False
                raise ColumnsChangedError(
                    f"{self.system.label(file.path)} changes the columns, so the rows are read again."
                )

    def cuts(self, file: File, count: int) -> list[int]:
        """Where a file can be divided among readers."""
        if archive_kind(file.path.name, self._options):
            return []
        with self._opened(file) as inputs, (content := next(inputs)).open() as stream:
            return self._reader.cuts(content, self._stored, file.stamp[0], count) if stream.seekable() else []

    def read(self, file: File, extent: Extent) -> SplitRows:
        """The rows of a part of one file, with the values of its partitions."""
        try:
            yield from self._read(file, extent)
        except ConfigError:
            self._reconsider(file)
            raise

    def _read(self, file: File, extent: Extent) -> SplitRows:
        partitions = self._partitions(file)
        if added := [name for name in partitions if name not in self.output.names + self._stored.names]:
            raise DataError(
                f"{self.system.label(file.path)} brings a new partition column, {added[0]!r}. "
                "Start the job again to take it in."
            )
        if not self._stored.columns:
            return
        # In an archive, a position is a member's number and the position in that member.
        in_archive = archive_kind(file.path.name, self._options) is not None
        first, start = (extent.start or (0, None)) if in_archive else (0, extent.start)
        with self._opened(file) as inputs:
            for number, content in islice(enumerate(inputs), first, None):
                part = Extent(start if number == first else None, extent.stop)
                counter = _RowCounter(content, part)
                for rows, after in self._reader.read(content, self._stored, part, frozenset(partitions)):
                    yield (
                        self._completed(file, rows, partitions, counter),
                        [number, after] if in_archive and after is not None else after,
                    )

    def _completed(
        self, file: File, rows: Rows, partitions: dict[str, str | None], counter: _RowCounter
    ) -> Iterator[Batch | BadRow]:
        """A format's rows with the table's columns, and each with a place."""
        for element in rows:
            counted = counter.take(1 if isinstance(element, BadRow) else len(element))
            if isinstance(element, BadRow):
                self._reconsider(file)
                yield element
                continue
            data, places = (element.data, element.places) if isinstance(element, Batch) else (element, None)
            if self.columns.has_news(data):
                self._reconsider(file)
            yield self._batch(file, data, partitions).placed(places or counted)

    @contextmanager
    def _opened(self, *files: File) -> Iterator[Iterator[Input]]:
        faults: list[Exception] = []
        try:
            with closing(self._contents(files, faults.append)) as inputs:
                yield inputs
        except Exception:
            self.refuse_if_merged_away(files[0])
            if not faults:
                raise
        if faults:  # a format's library may have taken a lost connection for a damaged file
            raise faults[0]

    def _contents(
        self, files: tuple[File, ...], on_fault: Callable[[Exception], None]
    ) -> Generator[Input, None, None]:
        for file in files:
            path = file.path
            relative = path.name if path == self.root else path.relative_to(self.root).as_posix()
            stored = Input(self.system.label(path), relative, self.system.opener(file, on_fault))
            yield from contents(stored, file.stamp[0], self._options, self.format)

    def _batch(self, file: File, data: pa.RecordBatch, partitions: dict[str, str | None]) -> Batch:
        arrays = []
        for column in self.output.columns:
            array = data[column.name] if column.name in self._stored.names else None
            # A column that the file lacks is all NULL, and may be a partition's.
            if array is None or (column.name in partitions and array.null_count == len(array)):
                array = self._constant(file, column, partitions.get(column.name), data.num_rows)
            arrays.append(array)
        return Batch(self.output, pa.RecordBatch.from_arrays(arrays, schema=self.output.arrow_schema))

    def _constant(self, file: File, column: Column, value: str | None, count: int) -> pa.Array:
        try:
            return pa.repeat(convert(pa.array([value], pa.string()), column)[0], count)
        except BadValueError as error:
            raise error.at(self.output.id, f"the path of {self.system.label(file.path)}") from None

    def _partitions(self, file: File) -> dict[str, str | None]:
        """From the path as the job spells it: where the project happens to live adds no columns."""
        if not self._options.parse_partition_from_path or self.format == "binary":
            return {}
        return values_in((PurePath(self._spelled) / file.path.relative_to(self.root)).parent.parts)

    def _output(self, partition_names: list[str]) -> Table:
        stored, chosen = self._stored, self._options.read_columns
        if not stored.columns:
            return stored
        added = [name for name in partition_names if name not in stored.names]
        table = replace(stored, columns=(*stored.columns, *(Column(name, pa.string()) for name in added)))
        return table.select(list(dict.fromkeys(chosen + added)), "read_columns") if chosen else table
