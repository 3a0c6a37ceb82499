"""The Socket source's store of received lines."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from seatunnel_core.api import SeaTunnelError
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
    """Which lines a spool holds: from `start` up to, but without, `stop`."""

    id: str
    """Random, so that an offset into a spool that was removed is not taken for one into its successor."""
    start: int
    stop: int


@dataclass(frozen=True)
class Spool:
    """Received lines, numbered from 0 and kept in a SQLite file until they are committed.

    One process appends to it, while others read and trim it.
    """

    folder: Path

    @property
    def _path(self) -> Path:
        return self.folder / "spool.db"

    def extent(self) -> Extent | None:
        """Which lines it holds now, or None if no receiver has made it yet."""
        if not self._path.exists():
            return None
        with self._open() as connection:
            return Extent(*connection.execute("SELECT id, start, stop FROM spool").fetchone())

    def append(self, lines: bytes) -> None:
        """Add whole lines, each ending in a line break. They are durable on return."""
        with self._open() as connection:
            connection.execute("UPDATE spool SET stop = stop + ?", [lines.count(b"\n")])
            connection.execute("INSERT INTO chunks SELECT stop, ? FROM spool", [lines])

    def read(self, offset: int, limit: int) -> list[bytes]:
        """Up to `limit` lines from number `offset` on, without their line breaks. Long lines give fewer."""
        lines: list[bytes] = []
        size = 0
        with self._open() as connection:
            for stop, chunk in connection.execute(
                "SELECT * FROM chunks WHERE stop > ? ORDER BY stop", [offset]
            ):
                in_chunk = chunk.split(b"\n")[:-1]
                wanted = stop - offset - len(lines)  # all of them, except perhaps in the first chunk
                lines += in_chunk[-wanted:]
                size += len(chunk)
                if len(lines) >= limit or size >= _READ_BYTES:
                    break
        return lines[:limit]

    def trim(self, offset: int) -> None:
        """Drop the lines before number `offset`."""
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
