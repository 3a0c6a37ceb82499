"""The File source and sink, on any filesystem of the entry point group `seatunnel.filesystems`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import SerializeAsAny, ValidationInfo, field_validator, model_validator

from seatunnel_connectors.file.filesystems.base import FileSystem
from seatunnel_connectors.file.filesystems.urls import split_url, system_class
from seatunnel_connectors.file.options import FileSinkOptions, FileSourceOptions, FileTableOptions
from seatunnel_connectors.file.sink.plugin import FileSink
from seatunnel_connectors.file.source.plugin import RemoteFileSource
from seatunnel_core.api import JobContext, Options, option


class FileSystemChoice(Options):
    """The options that choose a filesystem, and say how to reach it."""

    filesystem: str = option(doc="Its registered name. It may be left out if `path` is a URL.")
    filesystem_options: SerializeAsAny[Options] = option(
        {}, validate_default=True, doc="That filesystem's own options."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_a_url(cls, block: Any) -> Any:
        if not isinstance(block, Mapping) or "filesystem" in block or "://" not in str(block.get("path")):
            return block
        name, named, path = split_url(block["path"])
        given = block.get("filesystem_options", {})
        options = {**given, **named} if isinstance(given, Mapping) else given
        return {**block, "filesystem": name, "filesystem_options": options, "path": path}

    @field_validator("filesystem_options", mode="before")
    @classmethod
    def _as_the_filesystems_own(cls, block: Any, info: ValidationInfo) -> Any:
        if "filesystem" not in info.data:
            return Options()  # that fault is reported instead
        options_class = system_class(info.data["filesystem"]).options_class
        return options_class.model_validate(block, context=info.context)

    def create_system(self, job: JobContext) -> FileSystem:
        """The filesystem that these options describe."""
        return system_class(self.filesystem)(self.filesystem_options, job)


class AnyFileSourceOptions(FileSourceOptions, FileSystemChoice):
    """The options of the File source."""


class AnyFileSinkOptions(FileSinkOptions, FileSystemChoice):
    """The options of the File sink."""


class AnyFileSource(RemoteFileSource[AnyFileSourceOptions]):
    """Reads files of any of the formats from a filesystem that a package has registered."""

    def create_systems(self, blocks: Sequence[FileTableOptions]) -> list[FileSystem]:
        return [self.options.create_system(self.job)] * len(blocks)


class AnyFileSink(FileSink[AnyFileSinkOptions]):
    """Writes files to a filesystem that a package has registered, staged out of sight until the commit."""

    source_class = AnyFileSource

    def create_system(self) -> FileSystem:
        return self.options.create_system(self.job)
