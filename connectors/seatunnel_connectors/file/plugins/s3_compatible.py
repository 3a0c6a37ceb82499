"""The OssFile, CosFile and ObsFile sources and sinks."""

from __future__ import annotations

from seatunnel_connectors.file.filesystems.s3.vendors import (
    CosFileSystem,
    CosOptions,
    ObsFileSystem,
    ObsOptions,
    OssFileSystem,
    OssOptions,
)
from seatunnel_connectors.file.options import (
    FileSinkOptions,
    FileSourceOptions,
    FileTableOptions,
    several_tables,
)
from seatunnel_connectors.file.sink.plugin import FileSink
from seatunnel_connectors.file.source.plugin import RemoteFileSource


class OssTableOptions(FileTableOptions, OssOptions):
    """The options of one table of the OssFile source."""


class OssSourceOptions(OssTableOptions, FileSourceOptions):
    """The options of the OssFile source."""

    tables_configs: list[OssTableOptions] = several_tables()  # type: ignore[assignment]


class OssSinkOptions(FileSinkOptions, OssOptions):
    """The options of the OssFile sink."""


class OssFileSource(RemoteFileSource[OssSourceOptions]):
    """Reads files of any of the formats from Alibaba Cloud OSS."""

    system_class = OssFileSystem


class OssFileSink(FileSink[OssSinkOptions]):
    """Writes files to Alibaba Cloud OSS, exactly once."""

    source_class = OssFileSource


class CosTableOptions(FileTableOptions, CosOptions):
    """The options of one table of the CosFile source."""


class CosSourceOptions(CosTableOptions, FileSourceOptions):
    """The options of the CosFile source."""

    tables_configs: list[CosTableOptions] = several_tables()  # type: ignore[assignment]


class CosSinkOptions(FileSinkOptions, CosOptions):
    """The options of the CosFile sink."""


class CosFileSource(RemoteFileSource[CosSourceOptions]):
    """Reads files of any of the formats from Tencent Cloud COS."""

    system_class = CosFileSystem


class CosFileSink(FileSink[CosSinkOptions]):
    """Writes files to Tencent Cloud COS, exactly once."""

    source_class = CosFileSource


class ObsTableOptions(FileTableOptions, ObsOptions):
    """The options of one table of the ObsFile source."""


class ObsSourceOptions(ObsTableOptions, FileSourceOptions):
    """The options of the ObsFile source."""

    tables_configs: list[ObsTableOptions] = several_tables()  # type: ignore[assignment]


class ObsSinkOptions(FileSinkOptions, ObsOptions):
    """The options of the ObsFile sink."""


class ObsFileSource(RemoteFileSource[ObsSourceOptions]):
    """Reads files of any of the formats from Huawei Cloud OBS."""

    system_class = ObsFileSystem


class ObsFileSink(FileSink[ObsSinkOptions]):
    """Writes files to Huawei Cloud OBS, exactly once."""

    source_class = ObsFileSource
