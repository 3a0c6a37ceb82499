"""The S3File source and sink."""

from __future__ import annotations

from seatunnel_connectors.file.filesystems.s3.filesystem import S3FileSystem
from seatunnel_connectors.file.filesystems.s3.options import S3Options
from seatunnel_connectors.file.options import (
    FileSinkOptions,
    FileSourceOptions,
    FileTableOptions,
    several_tables,
)
from seatunnel_connectors.file.sink.plugin import FileSink
from seatunnel_connectors.file.source.plugin import RemoteFileSource


class S3TableOptions(FileTableOptions, S3Options):
    """The options of one table of the S3File source."""


class S3SourceOptions(S3TableOptions, FileSourceOptions):
    """The options of the S3File source."""

    tables_configs: list[S3TableOptions] = several_tables()  # type: ignore[assignment]


class S3SinkOptions(FileSinkOptions, S3Options):
    """The options of the S3File sink."""


class S3FileSource(RemoteFileSource[S3SourceOptions]):
    """Reads files of any of the formats from an S3 bucket. In a stream it watches the prefix."""

    system_class = S3FileSystem


class S3FileSink(FileSink[S3SinkOptions]):
    """Writes files to an S3 bucket, staged out of sight and copied to their names at the commit."""

    source_class = S3FileSource
