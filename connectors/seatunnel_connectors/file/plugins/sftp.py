"""The SftpFile source and sink."""

from __future__ import annotations

from seatunnel_connectors.file.filesystems.sftp import SftpFileSystem, SftpOptions
from seatunnel_connectors.file.options import (
    FileSinkOptions,
    FileSourceOptions,
    FileTableOptions,
    several_tables,
)
from seatunnel_connectors.file.sink.plugin import FileSink
from seatunnel_connectors.file.source.plugin import RemoteFileSource


class SftpTableOptions(FileTableOptions, SftpOptions):
    """The options of one table of the SftpFile source."""


class SftpSourceOptions(SftpTableOptions, FileSourceOptions):
    """The options of the SftpFile source."""

    tables_configs: list[SftpTableOptions] = several_tables()  # type: ignore[assignment]


class SftpSinkOptions(FileSinkOptions, SftpOptions):
    """The options of the SftpFile sink."""


class SftpFileSource(RemoteFileSource[SftpSourceOptions]):
    """Reads files of any of the formats from an SFTP server. In a stream it watches the folder."""

    system_class = SftpFileSystem


class SftpFileSink(FileSink[SftpSinkOptions]):
    """Writes files to an SFTP server, staged out of sight and renamed at the commit."""

    source_class = SftpFileSource
