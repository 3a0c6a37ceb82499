"""Any store of obstore's as a filesystem.

A file is staged as a hidden object, and the server copies it to its name. The library lists only whole
folders, so staged files and flags each have a hidden folder, and a commit never lists the data.
"""

from __future__ import annotations

import re
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from pathlib import PurePath
from typing import Any, BinaryIO, ClassVar

from obstore import exceptions

from seatunnel_connectors.file.filesystems.base import File, Stamp
from seatunnel_connectors.file.filesystems.objects import ObjectFileSystem
from seatunnel_connectors.file.filesystems.remote import RequestDeniedError, Status
from seatunnel_connectors.file.filesystems.uploads import UploadStaging
from seatunnel_core.api import ConfigError, JobContext, Transaction, TransientError
from seatunnel_core.kit.staging import leftovers

PART_BYTES = 16 << 20
_STAGED, _FLAGS = ".seatunnel-staged", ".seatunnel_flags"
_ORIGIN = "seatunnel_staged_as"
"""In an object's metadata. It tells our copy from another's file of the same name and content."""
_MAX_KEY_BYTES = 1024
_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")


class CloudFileSystem(ObjectFileSystem):
    """The objects in one bucket or container. A subclass opens the store."""

    bucket_option: ClassVar[str]
    """For messages, as are `login_options` and `server_options`."""
    login_options: ClassVar[str]
    server_options: ClassVar[str]

    def __init__(self, options: Any, job: JobContext) -> None:
        super().__init__(options, job)
        self._seconds: float = options.timeout_seconds

    @abstractmethod
    def _open(self, **settings: Any) -> Any:
        """The store, with these arguments for its constructor too."""

    @cached_property
    def _store(self) -> Any:
        wait = timedelta(seconds=self._seconds)
        try:
            return self._open(
                client_options={"allow_http": True, "connect_timeout": wait, "timeout": wait},
                # The default goes on for minutes, and the job has retries of its own.
                retry_config={"max_retries": 2, "retry_timeout": wait},
            )
        except exceptions.BaseError:  # its text may quote a key
            message = f"the credentials cannot be read. Check {self.login_options}."
            raise ConfigError(message) from None

    def _connect(self) -> Any:
        return self._store  # it serves every thread, and has connections of its own

    def _check_name(self, path: PurePath) -> None:
        if len(_key(path).encode()) > _MAX_KEY_BYTES or re.search(r"[\x00-\x1f\x7f]", str(path)):
            message = f"the name {self.label(path)!r} is too long, or has a control character. Change it."
            raise ConfigError(message, option="path")

    def _explain(self, error: Exception, path: PurePath) -> Exception:
        text = str(error).partition("\n\nDebug source")[0]
        status, code = (found[1] if (found := one.search(text)) else "" for one in (_STATUS, _CODE))
        reason = f"{status} {code}".strip() or text.rpartition(" - ")[2]
        if isinstance(error, exceptions.InvalidPathError):
            return ConfigError(f"a key under {self.label(path)} is no path ({text}). Rename it.")
        if code in ("ContainerNotFound", "NoSuchBucket"):
            message = f"there is no {self.bucket_option} {self.address}. Create it, or correct its name."
            return ConfigError(message, option=self.bucket_option)
        if status in ("401", "403") or (status == "400" and "token" in text.partition("http")[0].lower()):
            return RequestDeniedError(
                f"the credentials were refused for {self.label(path)} ({reason}). "
                f"Check {self.login_options}, and their rights there."
            )
        is_race = isinstance(error, exceptions.AlreadyExistsError | exceptions.PreconditionError)
        if is_race or status.startswith("5") or status in ("408", "409", "412", "429"):
            return TransientError(
                f"the server could not serve {self.label(path)} ({reason}). "
                "If it is throttling, lower parallelism."
            )
        if status:
            return self._refused(reason, path)
        if isinstance(error, exceptions.BaseError | OSError):
            return self._unreachable(text if "token" in text.lower() else reason, self.server_options)
        return error

    def _head(self, path: PurePath) -> Any:
        with self._session(path) as store, suppress(FileNotFoundError):
            return store.get(_key(path), options={"head": True})
        return None

    def _objects(self, folder: PurePath, chunk_size: int = 1000) -> Iterator[File]:
        with self._session(folder) as store:
            for chunk in store.list(_key(folder) or None, chunk_size=chunk_size):
                yield from (File(self.path(f"/{found['path']}"), _stamp_of(found)) for found in chunk)

    def stamp(self, path: PurePath) -> Stamp | None:
        head = self._head(path)
        return None if head is None or _is_folder(head) else _stamp_of(head.meta)

    def _status(self, path: PurePath) -> Status | None:
        # The listing comes first, since only its errors tell a missing bucket from a missing object.
        if any(self._objects(path, chunk_size=1)) or not _key(path):
            return Status(True, [0, 0])
        head = self._head(path)
        return None if head is None else Status(_is_folder(head), _stamp_of(head.meta))

    def _walk(self, folder: PurePath, follow_links: bool) -> Iterator[File]:
        # Sorted, since an account with real folders lists in another order.
        for file in sorted(self._objects(folder), key=lambda file: str(file.path)):
            is_hidden = any(part.startswith(".") for part in file.path.relative_to(folder).parts)
            # The library drops the closing slash of a folder's own object, which then looks like a file.
            if not is_hidden and (file.stamp[0] or self.is_taken(file.path)):
                yield file

    def _read(self, path: PurePath, start: int, length: int) -> bytes:
        with self._session(path) as store:
            try:
                return bytes(store.get_range(_key(path), start=start, length=length))
            except (FileNotFoundError, exceptions.GenericError) as error:
                if not isinstance(error, FileNotFoundError) and "status code: 416" not in str(error):
                    raise
        return b""

    def staging(self, name: str) -> UploadStaging:
        # All writers share a folder: where folders are real, each would leave an empty one behind.
        return UploadStaging(name, self._make_staging, self._upload, prefix=f".{name}")

    def _make_staging(self, target_folder: PurePath, name: str) -> PurePath:
        return target_folder / _STAGED

    def _write(self, content: BinaryIO, path: PurePath) -> None:
        with self._session(path) as store:
            origin = {_ORIGIN: path.name}
            store.put(_key(path), content, attributes=origin, chunk_size=PART_BYTES, max_concurrency=2)

    def is_published(self, staged: PurePath, stamp: Stamp, target: PurePath) -> bool:
        """Azure may answer before it has copied. The target is then empty, and needs the staged file."""
        deadline = time.monotonic() + self._seconds
        while (head := self._head(target)) is not None and head.attributes.get(_ORIGIN) == staged.name:
            if head.meta["size"] == stamp[0]:
                return True
            if time.monotonic() > deadline:
                self.remove(target)  # which gives that copy up, and frees the name for another
                break
            time.sleep(0.5)
        return False

    def publish(self, staged: PurePath, stamp: Stamp, target: PurePath, *, replace: bool) -> None:
        with self._session(target) as store:
            store.copy(_key(staged), _key(target), overwrite=replace)
        if not self.is_published(staged, stamp, target):
            raise TransientError(
                f"the copy to {self.label(target)} was not finished in time, or another writer has "
                "replaced it. If the file is very large, raise timeout_seconds."
            )
        self.remove(staged)

    def _discard(self, target_folder: PurePath, transaction: Transaction) -> None:
        names = [file.path.name for file in self._objects(target_folder / _STAGED)]
        for name in leftovers(transaction, names, "."):
            self.remove(target_folder / _STAGED / name)

    def remove(self, path: PurePath) -> None:
        with self._session(path) as store, suppress(FileNotFoundError):
            store.delete(_key(path))

    def make_folders(self, folder: PurePath) -> None:
        """A flag keeps a folder there when it has no files."""
        if not self.is_taken(folder / _FLAGS / ".folder"):
            self.set_flag(folder / ".folder")

    def flags(self, folder: PurePath, prefix: str) -> list[str]:
        names = (file.path.name for file in self._objects(folder / _FLAGS))
        return [name for name in names if name.startswith(prefix)]

    def set_flag(self, path: PurePath) -> None:
        with self._session(path) as store:
            store.put(_key(path.parent / _FLAGS / path.name), b"")

    def remove_flag(self, path: PurePath) -> None:
        self.remove(path.parent / _FLAGS / path.name)


def _key(path: PurePath) -> str:
    return str(path)[1:]


def _is_folder(head: Any) -> bool:
    """At Azure an empty folder answers as a blob with this mark, whether it is real or Hadoop's stand-in."""
    marks = {name.lower(): value for name, value in head.attributes.items()}
    return not head.meta["size"] and marks.get("hdi_isfolder", "").lower() == "true"


def _stamp_of(found: Any) -> Stamp:
    """In whole seconds and without quotes, in which a listing and a HEAD may differ."""
    tag = (found["e_tag"] or "").strip('"')
    return [found["size"], f"{int(found['last_modified'].timestamp())}-{tag}"]
