"""What the file source and sink need of a filesystem."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import Any, BinaryIO, ClassVar, NamedTuple, TypeAlias

from seatunnel_connectors.file.filesystems.staging import Staging
from seatunnel_core.api import ConfigError, Dataset, JobContext, Json, Options, Transaction

Stamp: TypeAlias = list[Json]
"""A file's size, and a value that changes when the file does."""


class File(NamedTuple):
    """A file as it was listed."""

    path: PurePath
    stamp: Stamp
    """Empty for a link that leads nowhere."""


class FileSystem(ABC):
    """Where files are kept: a disk, a server or a bucket.

    Several threads use one at a time. The constructor opens no connection.
    """

    options_class: ClassVar[type[Options]] = Options
    """The options that say where it is and how to get in."""
    has_folders: ClassVar[bool] = True
    """If not, a folder is only the start of some names, and a file is published as a copy."""
    clock_step: ClassVar[float] = 0
    """The seconds by which a file's time of change may be rounded down."""

    caveat: ClassVar[str | None] = None
    """If it has never run on the real system, a sentence on what stood in."""

    address = ""
    """What comes before a path in a message. It holds no secret."""

    def __init__(self, options: Any, job: JobContext) -> None:
        self.job = job

    @abstractmethod
    def path(self, text: str) -> PurePath:
        """Parse a path that was stored as text."""

    @abstractmethod
    def resolve(self, spelled: str) -> PurePath:
        """Turn a path from the job file into a full one."""

    @abstractmethod
    def dataset(self, spelled: str, kind: str) -> Dataset:
        """The dataset at a path from the job file. `kind` is the files' format."""

    def label(self, path: PurePath) -> str:
        """The path as messages show it."""
        return str(path)

    @abstractmethod
    def exists(self, path: PurePath) -> bool:
        """Whether there is a file or a folder at the path."""

    @abstractmethod
    def is_folder(self, path: PurePath) -> bool:
        """Whether there is a folder at the path."""

    @abstractmethod
    def stamp(self, path: PurePath) -> Stamp | None:
        """The file's current stamp, or None if there is no such file."""

    @abstractmethod
    def files(
        self, root: PurePath, *, follow_links: bool, wanted: Callable[[PurePath], bool] = bool
    ) -> Iterator[File]:
        """List the files at or under `root`, in order, without the hidden ones.

        An unreadable folder raises.
        """

    def stamps(self, root: PurePath, wanted: Callable[[str], bool]) -> dict[str, Stamp]:
        """A source's `files`, each by its path from `root` as text, which is "." for `root` itself.

        A filesystem that lists faster than Python makes paths does well to make none.
        """
        found = self.files(root, follow_links=True, wanted=lambda path: wanted(str(path.relative_to(root))))
        return {str(file.path.relative_to(root)): file.stamp for file in found}

    @abstractmethod
    def opener(self, file: File, on_fault: Callable[[Exception], None]) -> Callable[[], BinaryIO]:
        """A function that opens the file as a stream that can seek.

        A server's fault is told to `on_fault` before it is raised.
        """

    @abstractmethod
    def seconds_until_settled(self, file: File, settle_seconds: float) -> float:
        """How long it is until the file will have been unchanged for `settle_seconds`."""

    def changed_at(self, file: File) -> float:
        """When a listed file last changed, in seconds since 1970. Raises ConfigError if it is unknown."""
        raise ConfigError(
            "this filesystem does not tell when files changed. Remove the options that ask for it."
        )

    def is_open_for_writing(self, path: PurePath) -> bool:
        """Whether a process is still writing the file. False where there is no telling."""
        return False

    @abstractmethod
    def check_folder(self, folder: PurePath, *, overwrite: bool) -> None:
        """Raise ConfigError if a sink cannot have this as its path."""

    @abstractmethod
    def check_commit(self, moves: Iterable[tuple[PurePath, PurePath]], removed: Iterable[PurePath]) -> None:
        """Raise if a staged file cannot go to its target, or an old one cannot be removed."""

    def leads_out(self, path: PurePath, folder: PurePath) -> bool:
        """Whether a link takes `path` out of `folder`. False where there is no telling."""
        return False

    @abstractmethod
    def staging(self, name: str) -> Staging:
        """Start the staging of one writer, whose name is `name`."""

    @abstractmethod
    def discard_staging(self, folder: PurePath, transaction: Transaction) -> None:
        """Remove what this transaction and older ones have staged for a target folder."""

    def is_taken(self, path: PurePath) -> bool:
        """Whether something has this name, so that publishing there would replace it."""
        return self.stamp(path) is not None

    def is_published(self, staged: PurePath, stamp: Stamp, target: PurePath) -> bool:
        """Whether `target` is what was staged with this stamp."""
        return self.stamp(target) == stamp

    @abstractmethod
    def publish(self, staged: PurePath, stamp: Stamp, target: PurePath, *, replace: bool) -> None:
        """Move a staged file to its target, where it appears whole.

        If this is cut short, the staged file stays.
        """

    @abstractmethod
    def make_folders(self, folder: PurePath) -> None:
        """Create a folder and those above it, unless they are there."""

    @abstractmethod
    def remove(self, path: PurePath) -> None:
        """Remove a file, which may be gone already."""

    @abstractmethod
    def remove_if_empty(self, folder: PurePath) -> bool:
        """Remove a folder if it is empty, and tell whether that was done."""

    @abstractmethod
    def nearest_folder(self, folder: PurePath) -> PurePath:
        """Where a flag about `folder` can go without creating it: itself, or one above it."""

    @abstractmethod
    def flags(self, folder: PurePath, prefix: str) -> list[str]:
        """The names in a folder that start with `prefix`. There are none if it is missing or closed to us."""

    def set_flag(self, path: PurePath) -> None:
        """Create a flag: an empty folder whose name is its content, so that no reader takes it for data."""
        self.make_folders(path)

    def remove_flag(self, path: PurePath) -> None:
        """Remove a flag, which may be gone already."""
        self.remove_if_empty(path)

    def sync(self, folders: Iterable[PurePath]) -> None:
        """Make the changes to these folders' entries durable."""
