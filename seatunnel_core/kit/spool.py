"""A store for what a source has received and cannot ask for again."""

from __future__ import annotations

import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from seatunnel_core.api import Json, SeaTunnelError
from seatunnel_core.kit.local_files import make_folders, sync

FORMAT_VERSION = 1
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE spool (id TEXT NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL);
CREATE TABLE chunks (stop INTEGER PRIMARY KEY, lines BLOB NOT NULL);
"""
_READ_BYTES = 4 << 20


class Extent(NamedTuple):
    """Which messages a spool holds: from `start` up to, but without, `stop`."""

    id: str
    """Random, so that an offset into a spool that was removed is not taken for one into its successor."""
    start: int
    stop: int

    def position_at(self, offset: int) -> Json:
        """The position of a reader whose next message has this number."""
        return {"spool": self.id, "offset": offset}

    def offset_of(self, position: Json) -> int:
        """The number of the next message to read. A position in an earlier spool counts as none."""
        if position is None or position["spool"] != self.id:
            return self.start
        if not self.start <= position["offset"] <= self.stop:
            raise SeaTunnelError(
                f"the position is number {position['offset']}, but the spool holds numbers {self.start} to "
                f"{self.stop}. To go on from what it holds, run `seatunnel state reset`."
            )
        return int(position["offset"])


@dataclass(frozen=True)
class ChunkSpool(ABC):
    """Received messages, numbered from 0 and kept in a SQLite file until they are committed.

    Processes may add to it while others read and trim it. A subclass says how a chunk holds its messages.
    """

    folder: Path

    @property
    def _path(self) -> Path:
        return self.folder / "spool.db"

    def extent(self) -> Extent | None:
        """Which messages it holds now, or None if no writer has made it yet."""
        if not self._path.exists():
            return None
        with self._open() as connection:
            return Extent(*connection.execute("SELECT id, start, stop FROM spool").fetchone())

    @abstractmethod
    def unpack(self, chunk: bytes) -> list[bytes]:
        """The messages in a chunk."""

    def add(self, chunk: bytes, count: int) -> None:
        """Add a chunk of `count` messages, which is at least 1. They are durable on return."""
        with self._open() as connection:
            connection.execute("UPDATE spool SET stop = stop + ?", [count])
            connection.execute("INSERT INTO chunks SELECT stop, ? FROM spool", [chunk])

    def read(self, offset: int, limit: int) -> list[bytes]:
        """Up to `limit` messages from number `offset` on. Long ones give fewer."""
        messages: list[bytes] = []
        size = 0
        with self._open() as connection:
            for stop, chunk in connection.execute(
                "SELECT * FROM chunks WHERE stop > ? ORDER BY stop", [offset]
            ):
                wanted = stop - offset - len(messages)  # all of them, except perhaps in the first chunk
                messages += self.unpack(chunk)[-wanted:]
                size += len(chunk)
                if len(messages) >= limit or size >= _READ_BYTES:
                    break
        return messages[:limit]

    def trim(self, position: Json) -> None:
        """Drop the messages before a committed position, if that is one in this spool."""
        extent = self.extent()
        if not (position and extent and position["spool"] == extent.id):
            return
        offset = position["offset"]
        with self._open() as connection:
            connection.execute("DELETE FROM chunks WHERE stop <= ?", [offset])
            connection.execute("UPDATE spool SET start = max(start, ?)", [offset])

    @contextmanager
    def as_sole_writer(self) -> Iterator[bool]:
        """Try to take the right to append for the length of the block, and yield whether that worked.

        It makes the spool if there is none. The system frees the lock when its holder dies.
        """
        make_folders(self.folder)
        with closing(self._lock()) as lock:
            granted = _succeeds(lock, "BEGIN EXCLUSIVE")
            if granted:
                self._create()
            yield granted

    def has_writer(self) -> bool:
        """Whether some process holds the right to append."""
        if not self._path.exists():
            return False
        with closing(self._lock()) as lock:
            return not _succeeds(lock, "PRAGMA schema_version")

    def _lock(self) -> sqlite3.Connection:
        return sqlite3.connect(self.folder / "writer.lock", timeout=0, isolation_level=None)

    def _create(self) -> None:
        """Make the file if it is missing, in one step, since readers take its presence for a spool."""
        if self._path.exists():
            return
        draft = self._path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as connection, connection:
            connection.executescript(_SCHEMA)
            connection.execute("INSERT INTO spool VALUES (?, 0, 0)", [os.urandom(8).hex()])
        draft.replace(self._path)
        sync(self.folder)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(
                sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True, timeout=60)
            ) as connection:
                if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                    raise SeaTunnelError(f"{self._path} is from a later release. Upgrade seatunnel-dagster.")
                connection.execute("PRAGMA synchronous = EXTRA")
                with connection:
                    yield connection
        except sqlite3.Error as error:
            raise SeaTunnelError(f"cannot use the spool {self._path}: {error}.") from None


def _succeeds(connection: sqlite3.Connection, statement: str) -> bool:
    """Run a statement, and return False if another connection's lock is in the way."""
    try:
        connection.execute(statement)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True
