"""Stages one subtask's files, in bounded memory however many partitions there are."""

from __future__ import annotations

import errno
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO, TypeAlias, cast

import pyarrow as pa

from seatunnel_connectors.file.compression.codecs import Packer
from seatunnel_connectors.file.filesystems.staging import Staging
from seatunnel_connectors.file.options import FileSinkOptions
from seatunnel_connectors.file.partitions import split_rows
from seatunnel_connectors.file.sink.names import file_extension, file_stem, transaction_id, usable_codec
from seatunnel_connectors.formats.files.base import FormatWriter, OpenFile
from seatunnel_connectors.formats.files.registry import file_format, writer_class
from seatunnel_core.api import (
    Batch,
    ConfigError,
    Event,
    Json,
    SchemaChange,
    SeaTunnelError,
    SinkWriter,
    Table,
    TableId,
    WriterContext,
)

_CHUNK_BYTES = 16 << 20
_BUFFER_BYTES = 64 << 20


class Layout:
    """How one table's rows become files."""

    def __init__(self, options: FileSinkOptions, table: Table, folder: PurePath) -> None:
        options = options.model_copy(update={"compress_codec": usable_codec(options)})
        self.options, self.folder, self.table_id = options, folder, table.id
        chosen = table.select(options.sink_columns, "sink_columns") if options.sink_columns else table
        for column in chosen.select(options.partition_by, "partition_by").columns:
            if pa.types.is_nested(column.type):
                message = f"the column {column.name!r} is nested, so it cannot name a folder. Choose another."
                raise ConfigError(message, option="partition_by")
        in_folders = [] if options.is_partition_field_write_in_file else options.partition_by
        self.names = [name for name in chosen.names if name not in in_folders]
        if not self.names:
            message = "no column is left for the files. Set is_partition_field_write_in_file = true."
            raise ConfigError(message, option="partition_by")
        self.format = self.create_format(table.select(self.names))
        self.max_rows = self.format.max_rows
        if not options.single_file_mode:
            self.max_rows = min(self.max_rows, options.batch_size)
        if options.file_format_type == "excel" and options.sheet_max_rows:
            self.max_rows = min(self.max_rows, options.sheet_max_rows)

    def create_format(self, table: Table) -> FormatWriter:
        """The writer of these columns."""
        return writer_class(self.options.file_format_type)(self.options, table)

    def divide(self, data: pa.RecordBatch) -> list[Part]:
        """Encode rows, and divide them among their folders. A bad value raises before any row is kept."""
        options = self.options
        encoded = self.format.encode(data.select(self.names))
        if not options.partition_by:
            return [(self, "", encoded)]
        folders = split_rows(data, options.partition_by, options.partition_dir_expression)
        return [(self, folder, encoded.take(rows)) for folder, rows in folders]


Part: TypeAlias = tuple[Layout, str, pa.RecordBatch]
"""Encoded rows, with their folder: a full path, or one from that of the layout."""
_Partition: TypeAlias = tuple[Layout, str]


@dataclass
class _StagedFile:
    """A staged file that is still being written."""

    path: Path
    stream: BinaryIO
    packer: Packer | None
    format: OpenFile
    rows: int = 0


class FileWriter(SinkWriter):
    """Buffers one subtask's rows by table and partition, and writes them to staged files."""

    def __init__(
        self, context: WriterContext, staging: Staging, layout_of: Callable[[Table], Layout]
    ) -> None:
        self._context = context
        self._layout_of = layout_of
        self._layouts: dict[TableId, Layout] = {}
        self._buffers: dict[_Partition, list[pa.RecordBatch]] = defaultdict(list)
        self._buffered_bytes: dict[_Partition, int] = defaultdict(int)
        self._open: dict[_Partition, _StagedFile] = {}
        self._staging = staging
        self._finished: list[Json] = []

    def write(self, batch: Batch) -> None:
        if batch.table.id not in self._layouts:
            self._layouts[batch.table.id] = self._layout_of(batch.table)
        self.add(self._layouts[batch.table.id].divide(batch.data))

    def add(self, parts: Iterable[Part]) -> None:
        """Take rows that are encoded, and divided among their folders."""
        for layout, folder, encoded in parts:
            self._buffer((layout, folder), encoded)
        if sum(self._buffered_bytes.values()) > _BUFFER_BYTES:
            largest_first = sorted(self._buffers, key=self._buffered_bytes.__getitem__, reverse=True)
            for partition in largest_first[: len(largest_first) // 2 + 1]:
                self._flush(partition)

    def apply_event(self, event: Event) -> None:
        """Finish the table's files at a schema change, so that rows with other columns go to other files."""
        if not isinstance(event, SchemaChange):
            super().apply_event(event)
        layout = self._layouts.pop(event.table.id, None)
        for partition in [partition for partition in self._buffers if partition[0] is layout]:
            self._flush(partition)
        for partition in [partition for partition in self._open if partition[0] is layout]:
            self._finish(partition)

    def prepare_commit(self) -> Json:
        for partition in list(self._buffers):
            self._flush(partition)
        for partition in list(self._open):
            self._finish(partition)
        self._staging.finish()
        return self._finished

    def start_empty_file(self, table: Table) -> None:
        """Open a file with no rows for the table. `prepare_commit` finishes it."""
        layout = self._layout_of(table)
        file = self._open[layout, ""] = self._start(layout)
        nothing = pa.RecordBatch.from_pylist([], layout.format.table.arrow_schema)
        file.format.write(pa.Table.from_batches([layout.format.encode(nothing)]))

    def abort_prepare(self) -> None:
        for file in self._open.values():
            with suppress(Exception), file.stream:  # the failure's own error says more
                file.format.close()
        self._staging.remove()

    def _buffer(self, partition: _Partition, encoded: pa.RecordBatch) -> None:
        self._buffers[partition].append(encoded)
        # Many tiny batches cost more than their data.
        self._buffered_bytes[partition] += encoded.nbytes + 1024 * encoded.num_columns
        if self._buffered_bytes[partition] >= _CHUNK_BYTES:
            self._flush(partition)

    def _flush(self, partition: _Partition) -> None:
        rows = pa.Table.from_batches(self._buffers.pop(partition))
        del self._buffered_bytes[partition]
        limit = partition[0].max_rows
        while rows.num_rows:
            # Put back last, so that the first in `_open` is the one least recently written.
            file = self._open.pop(partition) if partition in self._open else self._start(partition[0])
            self._open[partition] = file
            part, rows = rows[: limit - file.rows], rows[limit - file.rows :]
            with _naming_folder(file.path):
                file.format.write(part)
            file.rows += part.num_rows
            if file.rows == limit:
                self._finish(partition)

    def _start(self, layout: Layout) -> _StagedFile:
        if len(self._open) >= layout.format.max_open_files:
            self._finish(next(iter(self._open)))
        path, options = self._staging.new_file(layout.folder), layout.options
        stream = path.open("xb")
        as_whole = (
            options.compress_codec != "none" and file_format(options.file_format_type).own_codecs is None
        )
        packer = Packer(stream, options.compress_codec) if as_whole else None
        return _StagedFile(path, stream, packer, layout.format.open(cast(BinaryIO, packer or stream)))

    def _finish(self, partition: _Partition) -> None:
        file = self._open.pop(partition)
        layout, subfolder = partition
        with _naming_folder(file.path), file.stream:
            file.format.close()
            if file.packer:
                file.packer.finish()
            sealed = self._staging.seal(file.stream, file.path)
        options = layout.options
        stem = file_stem(options, transaction_id(options, self._context))
        self._finished.append(
            sealed
            | {
                "table": str(layout.table_id),
                "stem": str(layout.folder / subfolder / stem),
                "extension": file_extension(options),
                "single": options.single_file_mode,
            }
        )


@contextmanager
def _naming_folder(staged: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise SeaTunnelError(
            f"cannot write a file in {staged.parent.parent}: {error.strerror}. Make room there."
        ) from None
