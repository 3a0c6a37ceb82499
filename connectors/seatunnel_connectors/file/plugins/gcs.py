"""The GcsFile source and sink."""

from __future__ import annotations

from seatunnel_connectors.file.filesystems.cloud.gcs import GcsFileSystem, GcsOptions
from seatunnel_connectors.file.options import (
    FileSinkOptions,
    FileSourceOptions,
    FileTableOptions,
    several_tables,
)
from seatunnel_connectors.file.sink.plugin import FileSink
from seatunnel_connectors.file.source.plugin import RemoteFileSource


class GcsTableOptions(FileTableOptions, GcsOptions):
    """The options of one table of the GcsFile source."""


class GcsSourceOptions(GcsTableOptions, FileSourceOptions):
    """The options of the GcsFile source."""

    tables_configs: list[GcsTableOptions] = several_tables()  # type: ignore[assignment]


class GcsSinkOptions(FileSinkOptions, GcsOptions):
    """The options of the GcsFile sink."""


class GcsFileSource(RemoteFileSource[GcsSourceOptions]):
    """Reads files of any of the formats from Google Cloud Storage."""

    system_class = GcsFileSystem


class GcsFileSink(FileSink[GcsSinkOptions]):
    """Writes files to Google Cloud Storage, exactly once."""

    source_class = GcsFileSource
