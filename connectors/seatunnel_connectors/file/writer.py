"""Stages one subtask's files, in bounded memory however many partitions there are."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, TypeAlias

import pyarrow as pa

from seatunnel_connectors.file.options import FileSinkOptions
from seatunnel_connectors.file.partitions import split_rows
from seatunnel_connectors.file.paths import stamp
from seatunnel_connectors.formats.base import NO_HEADER_MARK, OpenFile
from seatunnel_connectors.formats.registry import writer_class
from seatunnel_connectors.staging import staging_folder, sync
from seatunnel_core.api import Batch, ConfigError, Json, SinkWriter, Table, TableId, WriterContext

_CHUNK_BYTES = 16 << 20
_BUFFER_BYTES = 64 << 20
_MAX_OPEN_FILES = 64
_TIME_CODES = {
    "yyyy": "%Y",
    "yy": "%y",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
    "%": "%%",
}


class Layout:
    """How one table's rows become files."""

    def __init__(self, options: FileSinkOptions, table: Table, folder: Path) -> None:
        self.options, self.folder = options, folder
        chosen = table.select(options.sink_columns, "sink_columns") if options.sink_columns else table
        chosen.select(options.partition_by, "partition_by")
        in_folders = [] if options.is_partition_field_write_in_file else options.partition_by
        self.names = [name for name in chosen.names if name not in in_folders]
        if not self.names:
            message = "no column is left for the files. Set is_partition_field_write_in_file = true."
            raise ConfigError(message, option="partition_by")
        self.format = writer_class(options.file_format_type)(options, table.select(self.names))


def file_stem(options: FileSinkOptions, transaction_id: str) -> str:
    time_format = re.sub(
        "|".join(_TIME_CODES), lambda match: _TIME_CODES[match[0]], options.filename_time_format
    )
    values = {
        "transactionId": transaction_id,
        "now": datetime.now(UTC).strftime(time_format),
        "uuid": uuid.uuid4(),
    }
    return re.sub(
        r"\$\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), options.file_name_expression
    )


_Partition: TypeAlias = tuple[Layout, str]


@dataclass
class _StagedFile:
    path: Path
    stream: BinaryIO
    format: OpenFile
    rows: int = 0


class FileWriter(SinkWriter):
    def __init__(self, context: WriterContext, layout_of: Callable[[Table], Layout]) -> None:
        self._context = context
        self._layout_of = layout_of
        self._layouts: dict[TableId, Layout] = {}
        self._buffers: dict[_Partition, list[pa.RecordBatch]] = defaultdict(list)
        self._buffered_bytes: dict[_Partition, int] = defaultdict(int)
        self._open: dict[_Partition, _StagedFile] = {}
        self._staging: set[Path] = set()
        self._finished: list[Json] = []

    def write(self, batch: Batch) -> None:
        if batch.table.id not in self._layouts:
            self._layouts[batch.table.id] = self._layout_of(batch.table)
        layout = self._layouts[batch.table.id]
        options = layout.options
        encoded = layout.format.encode(batch.data.select(layout.names))
        if options.partition_by:
            # Listed first, so that a bad value comes before any row is kept.
            for folder, rows in list(
                split_rows(batch.data, options.partition_by, options.partition_dir_expression)
            ):
                self._buffer((layout, folder), encoded.take(rows))
        else:
            self._buffer((layout, ""), encoded)
        if sum(self._buffered_bytes.values()) > _BUFFER_BYTES:
            largest_first = sorted(self._buffers, key=self._buffered_bytes.__getitem__, reverse=True)
            for partition in largest_first[: len(largest_first) // 2 + 1]:
                self._flush(partition)

    def prepare_commit(self) -> Json:
        for partition in list(self._buffers):
            self._flush(partition)
        for partition in list(self._open):
            self._finish(partition)
        sync(*self._staging, *(folder.parent for folder in self._staging))
        return self._finished

    def abort_prepare(self) -> None:
        for file in self._open.values():
            with suppress(OSError), file.stream:
                file.format.close()
        for folder in self._staging:
            shutil.rmtree(folder, ignore_errors=True)

    def _buffer(self, partition: _Partition, encoded: pa.RecordBatch) -> None:
        self._buffers[partition].append(encoded)
        # Many tiny batches cost more than their data.
        self._buffered_bytes[partition] += encoded.nbytes + 1024 * encoded.num_columns
        if self._buffered_bytes[partition] >= _CHUNK_BYTES:
            self._flush(partition)

    def _flush(self, partition: _Partition) -> None:
        rows = pa.Table.from_batches(self._buffers.pop(partition))
        del self._buffered_bytes[partition]
        limit = partition[0].options.batch_size
        while rows.num_rows:
            # Put back last, so that the first in `_open` is the one least recently written.
            file = self._open.pop(partition) if partition in self._open else self._start(partition[0])
            self._open[partition] = file
            part, rows = rows[: limit - file.rows], rows[limit - file.rows :]
            file.format.write(part)
            file.rows += part.num_rows
            if file.rows == limit:
                self._finish(partition)

    def _start(self, layout: Layout) -> _StagedFile:
        if len(self._open) >= _MAX_OPEN_FILES:
            self._finish(next(iter(self._open)))
        folder = staging_folder(layout.folder, self._context.name)
        if folder not in self._staging:
            folder.mkdir()
            self._staging.add(folder)
        # Hidden, and with no extension: not even a recursive glob takes it for data.
        path = folder / f".{uuid.uuid4().hex}"
        stream = path.open("xb")
        return _StagedFile(path, stream, layout.format.open(stream))

    def _finish(self, partition: _Partition) -> None:
        file, (layout, subfolder) = self._open.pop(partition), partition
        with file.stream:
            file.format.close()
            file.stream.flush()
            os.fsync(file.stream.fileno())
        transaction, options = self._context.transaction, layout.options
        mark = NO_HEADER_MARK if options.file_format_type == "csv" and not options.enable_header_write else ""
        stem = file_stem(options, f"T_{transaction.scope}{mark}_{self._context.subtask}_{transaction.epoch}")
        self._finished.append(
            {
                "staged": str(file.path),
                "stamp": stamp(file.path),
                "stem": str(layout.folder / subfolder / stem),
                "extension": (options.filename_extension or options.file_format_type).lstrip("."),
            }
        )
