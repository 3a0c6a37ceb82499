"""The File source and sink, on any filesystem of the entry point group `seatunnel.filesystems`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic import SerializeAsAny, ValidationInfo, field_validator

from seatunnel_connectors.file.filesystems.base import FileSystem
from seatunnel_connectors.file.options import FileSinkOptions, FileSourceOptions, FileTableOptions
from seatunnel_connectors.file.sink.plugin import FileSink
from seatunnel_connectors.file.source.plugin import RemoteFileSource
from seatunnel_core.api import ConfigError, JobContext, Options, option
from seatunnel_core.kit import entry_points
from seatunnel_core.kit.messages import suggest


def _system_class(name: str) -> type[FileSystem]:
    known = entry_points.registered("seatunnel.filesystems")
    if name.lower() not in known:
        hint = suggest(name, known, "filesystems")
        raise ConfigError(f"there is no filesystem {name!r}.{hint}", option="filesystem")
    found: type[FileSystem] = entry_points.load(known[name.lower()], "filesystem")
    return found


class FileSystemChoice(Options):
    """The options that choose a filesystem, and say how to reach it."""

    filesystem: str = option(doc="The name under which a package has registered it.")
    filesystem_options: SerializeAsAny[Options] = option(
        {}, validate_default=True, doc="That filesystem's own options."
    )

    @field_validator("filesystem_options", mode="before")
    @classmethod
    def _as_the_filesystems_own(cls, block: Any, info: ValidationInfo) -> Any:
        if "filesystem" not in info.data:
            return Options()  # that fault is reported instead
        options_class = _system_class(info.data["filesystem"]).options_class
        return options_class.model_validate(block, context=info.context)

    def create_system(self, job: JobContext) -> FileSystem:
        """The filesystem that these options describe."""
        return _system_class(self.filesystem)(self.filesystem_options, job)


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
