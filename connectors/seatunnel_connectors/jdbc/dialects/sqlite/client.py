"""Opens SQLite files, through Python's own driver."""

from __future__ import annotations

import hashlib
import sqlite3
import time
import zlib
from functools import partial
from pathlib import Path

from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.client import EVERY_TABLE, Purpose
from seatunnel_connectors.jdbc.dialects.base.file_client import FileClient, fold_case
from seatunnel_core.api import Dataset, SeaTunnelError, TableId, TransientError
from seatunnel_core.kit.local_files import make_folders
from seatunnel_core.kit.timing import waited_for_lock


class SqliteClient(FileClient):
    """Connects to the file that the URL names. Only a commit creates a missing one."""

    scheme = "sqlite"

    def dataset(self, table: TableId) -> Dataset:
        return self.dataset_at([] if EVERY_TABLE in table.name else [fold_case(table.name)])

    def connect(self, purpose: Purpose) -> Connection:
        reads = purpose in ("read", "describe")
        if self.has_file(purpose):
            target = f"{self.path.as_uri()}?mode=rw"
        elif purpose == "commit":
            make_folders(self.path.parent)
            target = self.path.as_uri()
        else:
            target = ""  # a scratch database, so that looking creates nothing
        connection = open_file(
            self.path, target, self.options.timeout, "BEGIN" if reads else "BEGIN IMMEDIATE"
        )
        connection.raw.create_function("seatunnel_digest", -1, _digest, deterministic=True)
        connection.raw.create_function("seatunnel_crc", 1, lambda text: zlib.crc32(text.encode()))
        if purpose == "commit":
            connection.execute("PRAGMA synchronous = EXTRA")
        return connection


def open_file(path: Path, uri: str, timeout: float, begin: str) -> Connection:
    """Connect to the file at a URI. `path` names it in errors."""
    try:
        raw = sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False)
    except sqlite3.Error as error:
        raise SeaTunnelError(f"{path}: {error}.", option="url") from None
    return _SqliteConnection(raw, partial(_explain, path), begin)


class _SqliteConnection(Connection):
    """A connection that counts the time of a BEGIN, in which SQLite only waits for other writers."""

    def begin(self) -> None:
        began = time.monotonic()
        try:
            super().begin()
        finally:
            waited_for_lock(time.monotonic() - began)


def _digest(*row: object) -> str:
    # A NUMERIC column keeps 2.0 as 2.
    row = tuple(int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row)
    return hashlib.sha256(repr(row).encode()).hexdigest()[:16]


def _explain(path: Path, error: Exception) -> SeaTunnelError | None:
    if not isinstance(error, sqlite3.Error):
        return None
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return TransientError(f"{path} is locked by another program. Try again when it has finished.")
    message = str(error).partition(" with text '")[0]
    if isinstance(error, sqlite3.IntegrityError):
        return RefusalError(message)
    if "ON CONFLICT clause" in message:
        message = "the table has no unique index on the key. Add one, or set primary_keys = []"
    return SeaTunnelError(f"{path}: {message}.")
