"""The HdfsFile source and sink."""

from __future__ import annotations

from seatunnel_connectors.file.filesystems.hdfs import HdfsFileSystem, HdfsOptions
from seatunnel_connectors.file.options import (
    FileSinkOptions,
    FileSourceOptions,
    FileTableOptions,
    several_tables,
)
from seatunnel_connectors.file.sink.plugin import FileSink
from seatunnel_connectors.file.source.plugin import RemoteFileSource


class HdfsTableOptions(FileTableOptions, HdfsOptions):
    """The options of one table of the HdfsFile source."""


class HdfsSourceOptions(HdfsTableOptions, FileSourceOptions):
    """The options of the HdfsFile source."""

    tables_configs: list[HdfsTableOptions] = several_tables()  # type: ignore[assignment]


class HdfsSinkOptions(FileSinkOptions, HdfsOptions):
    """The options of the HdfsFile sink."""


class HdfsFileSource(RemoteFileSource[HdfsSourceOptions]):
    """Reads files of any of the formats from HDFS. In a stream it watches the folder."""

    system_class = HdfsFileSystem


class HdfsFileSink(FileSink[HdfsSinkOptions]):
    """Writes files to HDFS, staged out of sight and renamed at the commit."""

    source_class = HdfsFileSource
