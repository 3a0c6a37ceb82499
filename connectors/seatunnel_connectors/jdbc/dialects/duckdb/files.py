"""Holds DuckDB files, for as short a time as it can.

Any number of processes may read a file, or else one may write it. Within a process, a file that is open for
writing can be opened again only with the same settings. So the file is attached to an instance of our own,
which shares no settings with the user's code, and which goes with its last connection.
"""

from __future__ import annotations

import os
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from seatunnel_core.api import ConfigError, SeaTunnelError, TransientError
from seatunnel_core.kit.local_files import make_folders, sync
from seatunnel_core.kit.timing import waited_for_lock

_POLL_SECONDS = 0.05
_BYTES_TO_READ, _BYTES_TO_WRITE = 64 << 20, 160 << 20
"""The memory that an instance starts with. What does not fit spills, apart from indexes and updates."""


@dataclass(frozen=True)
class DatabaseFile:
    """A file, its `name` in SQL, and the URL's parameters."""

    path: Path
    name: str
    storage_version: str | None = None
    memory_limit: str | None = None
    threads: str = "2"  # each needs a share of the memory


@dataclass
class Instance:
    """A DuckDB instance with a file attached, and how many connections use it."""

    root: Any
    file: DatabaseFile
    writes: bool
    users: int = 1


_held: dict[Path, Instance] = {}
"""Readers share an instance, since closing one would give up the lock of the whole process."""
_limits: dict[tuple[Path, bool], int] = {}
"""The memory that each file has needed, so that a commit starts with what its rehearsal came to."""
_lock = threading.Lock()


class _BusyError(TransientError):
    """Someone else has the file."""


class OutOfMemoryError(SeaTunnelError):
    """DuckDB has come to its memory limit."""

    SIGNS = re.compile("Out of Memory|could not allocate block|failed to (allocate|pin)")

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path}: DuckDB needs more memory than it may have, since the index of a table's key must fit "
            "there. Give it more in the url, as in ?memory_limit=8GB."
        )


def new_instance(memory_limit: str = "1GB", threads: str = "1") -> Any:
    """A connection to an empty instance, which works in bounded memory and loads no extension."""
    import duckdb

    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "memory_limit": memory_limit,
            "write_buffer_row_group_count": 1,
            "allocator_flush_threshold": "8MB",
            "allocator_bulk_deallocation_flush_threshold": "8MB",
            "threads": threads,
            "temp_directory": str(Path(tempfile.gettempdir(), f"seatunnel-{uuid.uuid4().hex}")),
        }
    )


def hold(file: DatabaseFile, timeout: float, *, writes: bool) -> Instance:
    """Open an existing file, and wait for whoever has it. Give the result to `release`."""
    deadline = time.monotonic() + timeout
    while True:
        tried = time.monotonic()
        try:
            with _lock:
                return _hold_now(file, writes=writes)
        except OutOfMemoryError:  # in the log that a killed writer has left
            if not _raise_limit(file, writes=writes):
                raise
        except _BusyError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(_POLL_SECONDS)
        waited_for_lock(time.monotonic() - tried)


def _hold_now(file: DatabaseFile, *, writes: bool) -> Instance:
    if instance := _held.get(file.path):
        if writes or instance.writes or instance.file.name != file.name:
            raise _BusyError(
                f"{file.path} is in use by another job in this process. Run the two one after the other, or "
                "raise connection_check_timeout_sec to wait longer."
            )
        instance.users += 1
        return instance
    root = _attached(file, str(file.path), [] if writes else ["READ_ONLY"])
    _held[file.path] = Instance(root, file, writes)
    return _held[file.path]


def stand_in(file: DatabaseFile) -> Instance:
    """An empty database in the place of a missing file, so that a look or a rehearsal creates nothing."""
    return Instance(_attached(file, ":memory:", _creation_options(file)), file, writes=True)


def check_storable(file: DatabaseFile, types: Iterable[str]) -> None:
    """Raise if a file that is yet to be made would be too old for one of these types.

    Its stand-in cannot tell, since a database in memory takes every type whatever its storage version.
    """
    if not file.storage_version or file.path.exists():
        return
    import duckdb

    with (
        tempfile.TemporaryDirectory(prefix="seatunnel-") as folder,
        closing(_attached(file, str(Path(folder, "trial")), _creation_options(file))) as root,
    ):
        table = '"' + file.name.replace('"', '""') + '".main.trial'
        for native in dict.fromkeys(types):
            try:
                root.execute(f"BEGIN; CREATE TABLE {table} (v {native}); ROLLBACK")
            except duckdb.Error as error:
                if "storage version" not in str(error):
                    return  # the rehearsal meets that too, and says more
                raise ConfigError(
                    f"a file of {file.storage_version} cannot hold a {native}. Raise storage_version, or "
                    "CAST the column to another type.",
                    option="url",
                ) from None


def grow(instance: Instance) -> bool:
    """Give a reader more memory now, or a writer when it is opened anew. False if it may have no more."""
    limit = _raise_limit(instance.file, writes=instance.writes)
    if limit and not instance.writes:
        with closing(instance.root.cursor()) as cursor:
            cursor.execute(f"SET memory_limit = '{limit}B'")
    return bool(limit)


def _raise_limit(file: DatabaseFile, *, writes: bool) -> int | None:
    """Add half. None if the URL sets a limit, or the machine has no more."""
    limit = _limit(file, writes=writes)
    if file.memory_limit or limit >= _most_memory():
        return None
    _limits[file.path, writes] = min(limit * 3 // 2, _most_memory())
    return _limits[file.path, writes]


def _limit(file: DatabaseFile, *, writes: bool) -> int:
    return _limits.get((file.path, writes), _BYTES_TO_WRITE if writes else _BYTES_TO_READ)


@cache
def _most_memory() -> int:
    """DuckDB's own default, which knows of a container's limit."""
    with closing(new_instance()) as root:
        root.execute("RESET memory_limit")
        return int(
            root.execute("SELECT parse_formatted_bytes(current_setting('memory_limit'))").fetchone()[0]
        )


def release(instance: Instance, *, is_sound: bool) -> None:
    """Give up one use of an instance. The last closes the file, and writes nothing unless it `is_sound`."""
    with _lock:
        instance.users -= 1
        if instance.users:
            return
        if _held.get(instance.file.path) is instance:
            del _held[instance.file.path]
        with closing(instance.root):
            if not is_sound:
                instance.root.execute("PRAGMA disable_checkpoint_on_shutdown")


def create(file: DatabaseFile) -> None:
    """Create an empty database, unless another process is first.

    It gets its name only once it is whole, since DuckDB could never open what a kill had left half made.
    """
    path = file.path
    make_folders(path.parent)
    draft = path.with_name(f".{path.name[:32]}.{uuid.uuid4().hex}")  # the whole name may leave no room
    log = path.with_name(f"{path.name}.wal")
    try:
        _attached(file, str(draft), _creation_options(file)).close()
        if log.exists() and not path.exists():  # it is of a file that was removed
            log.unlink(missing_ok=True)
        try:
            os.link(draft, path)  # unlike a rename, it never replaces a file
        except OSError:
            if not path.exists():  # the filesystem has no links
                draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path, path.parent)


def _creation_options(file: DatabaseFile) -> list[str]:
    return [f"STORAGE_VERSION '{file.storage_version}'"] if file.storage_version else []


def _attached(file: DatabaseFile, location: str, options: list[str]) -> Any:
    """A new instance that has a database under the file's name."""
    literal = location.replace("'", "''")
    name = file.name.replace('"', '""')
    with _explained(file):
        limit = file.memory_limit or f"{_limit(file, writes='READ_ONLY' not in options)}B"
        root = new_instance(limit, file.threads)
        try:
            # With its type given, a SQLite file is refused and does not call for an extension.
            root.execute(f"""ATTACH '{literal}' AS "{name}" ({", ".join(["TYPE duckdb", *options])})""")
        except BaseException:
            root.close()
            raise
    return root


@contextmanager
def _explained(file: DatabaseFile) -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        raise _why_not_open(file, str(error)) from None


def _why_not_open(file: DatabaseFile, message: str) -> SeaTunnelError:
    path = file.path
    if "Unique file handle conflict" in message:
        return _BusyError(
            f"{path} is open elsewhere in this process (PID {os.getpid()}), as in an asset, a Python "
            "transform or a notebook. Close that connection: open it with `with duckdb.connect(...)`."
        )
    if re.search("Conflicting lock|Resource temporarily unavailable|used by another process", message):
        named = re.search(r"(?:held|open) in\s+(.*?\(PID \d+\))", message)
        return _BusyError(
            f"{path} is locked by {named[1] if named else 'another program'}. DuckDB lets no other process "
            "read or write a file beside its writer. Close the file there, or raise "
            "connection_check_timeout_sec to wait longer."
        )
    if OutOfMemoryError.SIGNS.search(message):
        return OutOfMemoryError(path)
    if "not a valid DuckDB database" in message:
        return ConfigError(f"{path} is not a DuckDB database. Correct the url, or remove it.", option="url")
    reason = message.partition("\n")[0].partition(" Error: ")[2].rstrip(".")
    return SeaTunnelError(f"{path} cannot be opened: {reason}.", option="url")
