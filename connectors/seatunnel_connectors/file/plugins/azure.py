"""The ADLSFile source and sink."""

from __future__ import annotations

from seatunnel_connectors.file.filesystems.cloud.azure import AdlsFileSystem, AdlsOptions
from seatunnel_connectors.file.options import (
    FileSinkOptions,
    FileSourceOptions,
    FileTableOptions,
    several_tables,
)
from seatunnel_connectors.file.sink.plugin import FileSink
from seatunnel_connectors.file.source.plugin import RemoteFileSource


class AdlsTableOptions(FileTableOptions, AdlsOptions):
    """The options of one table of the ADLSFile source."""


class AdlsSourceOptions(AdlsTableOptions, FileSourceOptions):
    """The options of the ADLSFile source."""

    tables_configs: list[AdlsTableOptions] = several_tables()  # type: ignore[assignment]


class AdlsSinkOptions(FileSinkOptions, AdlsOptions):
    """The options of the ADLSFile sink."""


class AdlsFileSource(RemoteFileSource[AdlsSourceOptions]):
    """Reads files of any of the formats from Azure Blob Storage."""

    system_class = AdlsFileSystem


class AdlsFileSink(FileSink[AdlsSinkOptions]):
    """Writes files to Azure Blob Storage, exactly once."""

    source_class = AdlsFileSource
