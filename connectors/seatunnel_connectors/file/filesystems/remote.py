"""A filesystem on a server, built from the few requests that every kind of server has."""

from __future__ import annotations

import posixpath
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, BinaryIO, ClassVar, Generic, NamedTuple, TypeVar
from urllib.parse import quote

from seatunnel_connectors.file.filesystems.base import File, FileSystem, Stamp
from seatunnel_connectors.file.filesystems.blocks import Blocks
from seatunnel_connectors.file.filesystems.pool import ConnectionT, Pool
from seatunnel_connectors.file.filesystems.uploads import UploadStaging, discard_uploads
from seatunnel_connectors.file.paths import check_name_length
from seatunnel_core.api import ConfigError, Dataset, JobContext, SeaTunnelError, Transaction, TransientError
from seatunnel_core.kit.options import above_partitions

_ValueT = TypeVar("_ValueT")


class Status(NamedTuple):
    """What a server says of a file or a folder."""

    is_folder: bool
    stamp: Stamp
    """Where there are folders: the size, and the time of change in milliseconds."""
    is_link: bool = False


class RequestDeniedError(SeaTunnelError):
    """The server has answered a request, and refused it."""


def required(value: _ValueT | None, key: str) -> _ValueT:
    """Return an option's value, or raise if it is not set.

    The options classes cannot demand these, since each of `tables_configs` may have its own.
    """
    if value is None:
        raise ConfigError(f"the option {key!r} is required. Add it.")
    return value


class RemoteFileSystem(FileSystem, Generic[ConnectionT]):
    """A filesystem on a server. A subclass supplies the connection and the requests.

    Files are read in ranges, and written to the temporary folder before they are uploaded.
    """

    technology: ClassVar[str]
    key: tuple[str, ...]
    """The start of its datasets' keys."""

    def __init__(self, options: Any, job: JobContext) -> None:
        super().__init__(options, job)
        self._pool = Pool(self._connect, self._close)

    @abstractmethod
    def _connect(self) -> ConnectionT: ...

    def _close(self, connection: ConnectionT) -> None: ...

    @abstractmethod
    def _explain(self, error: Exception, path: PurePath) -> Exception:
        """Our error for one of the client's."""

    @abstractmethod
    def _status(self, path: PurePath) -> Status | None:
        """The status of a path, or of what it links to. None if there is nothing."""

    @abstractmethod
    def _read(self, path: PurePath, start: int, length: int) -> bytes:
        """Read a range of a file. It gives fewer bytes only if the file ends before."""

    @abstractmethod
    def _write(self, content: BinaryIO, path: PurePath) -> None: ...

    @abstractmethod
    def _walk(self, folder: PurePath, follow_links: bool) -> Iterator[File]: ...

    @abstractmethod
    def _make_staging(self, target_folder: PurePath, name: str) -> PurePath:
        """The folder for one writer's files."""

    @abstractmethod
    def _discard(self, target_folder: PurePath, transaction: Transaction) -> None: ...

    def _check_name(self, path: PurePath) -> None:
        """Raise ConfigError if the server cannot be told this path."""

    @contextmanager
    def _session(self, path: PurePath) -> Iterator[ConnectionT]:
        self._check_name(path)
        try:
            with self._pool.lend() as connection:
                yield connection
        except SeaTunnelError:
            raise
        except Exception as error:
            raise self._explain(error, path) from None

    def _unreachable(self, error: object, options: str) -> TransientError:
        reason = str(error) or type(error).__name__
        return TransientError(
            f"the connection to {self.address} failed ({reason}). Check {options}, and that the server is up."
        )

    def _refused(self, error: object, path: PurePath) -> RequestDeniedError:
        return RequestDeniedError(
            f"the server refused a request for {self.label(path)} ({error}). "
            "Check the path, the user's rights there, and the room that is left.",
            option="path",
        )

    def path(self, text: str) -> PurePath:
        return PurePosixPath(text)

    def resolve(self, spelled: str) -> PurePath:
        if "://" in spelled:
            raise ConfigError("the path is a URL. Keep only the part after the server's name.", option="path")
        return self._normal(self.job.fill(spelled))

    def _normal(self, text: str) -> PurePath:
        return PurePosixPath(posixpath.normpath("/" + text.lstrip("/")))

    def dataset(self, spelled: str, kind: str) -> Dataset:
        self.resolve(spelled)
        path = self._normal(above_partitions(spelled).as_posix())
        parts = path.parts[1:] if path.is_absolute() else path.parts
        uri = self.address + quote(self.label(path).removeprefix(self.address)).rstrip("/")
        return Dataset(uri, (*self.key, *parts), (self.technology, kind), is_folder=True)

    def label(self, path: PurePath) -> str:
        return f"{self.address}{path if path.is_absolute() else '/~' / path}"

    def exists(self, path: PurePath) -> bool:
        return self._status(path) is not None

    def is_folder(self, path: PurePath) -> bool:
        status = self._status(path)
        return status is not None and status.is_folder

    def stamp(self, path: PurePath) -> Stamp | None:
        status = self._status(path)
        return status.stamp if status else None

    def files(
        self, root: PurePath, *, follow_links: bool, wanted: Callable[[PurePath], bool] = bool
    ) -> Iterator[File]:
        if status := self._status(root):
            found = self._walk(root, follow_links) if status.is_folder else [File(root, status.stamp)]
            yield from (file for file in found if wanted(file.path))

    def opener(self, file: File, on_fault: Callable[[Exception], None]) -> Callable[[], BinaryIO]:
        def fetch(start: int, length: int) -> bytes:
            try:
                data = self._read(file.path, start, length)
                # Each range is asked for by name, and a stream may commit its rows before the file ends.
                if len(data) != length or (length < file.stamp[0] and self.stamp(file.path) != file.stamp):
                    raise TransientError(
                        f"{self.label(file.path)} changed while it was being read, "
                        "or the connection was lost. It must be complete first."
                    )
            except Exception as error:
                on_fault(error)
                raise
            return data

        return Blocks(file.stamp[0], fetch).open

    def check_folder(self, folder: PurePath, *, overwrite: bool) -> None:
        self._existing_folder(folder)

    def check_commit(self, moves: Iterable[tuple[PurePath, PurePath]], removed: Iterable[PurePath]) -> None:
        targets = [target for _, target in moves]
        for target in targets:
            check_name_length(target)
            self._check_name(target)
        for folder in {target.parent for target in targets}:
            self._existing_folder(folder)

    def _existing_folder(self, path: PurePath) -> PurePath:
        """The path if it is a folder, or else the nearest folder above it. Raises if a file is in the way."""
        *inner, top = path, *path.parents
        for candidate in inner:
            try:
                status = self._status(candidate)
            except RequestDeniedError:
                if candidate == path:
                    raise
                break  # the user's rights start further in
            if status and not status.is_folder:
                message = f"{self.label(candidate)} is not a folder. Move it away, or choose another path."
                raise ConfigError(message, option="path")
            if status:
                return candidate
        return top

    def staging(self, name: str) -> UploadStaging:
        return UploadStaging(name, self._make_staging, self._upload)

    def _upload(self, local: Path, path: PurePath) -> Stamp:
        with local.open("rb") as content:
            self._write(content, path)
        if (stamp := self.stamp(path)) is None or stamp[0] != local.stat().st_size:
            raise TransientError(f"{self.label(path)} did not arrive whole. Check the room on the server.")
        return stamp

    def discard_staging(self, folder: PurePath, transaction: Transaction) -> None:
        discard_uploads(transaction)
        self._discard(folder, transaction)
