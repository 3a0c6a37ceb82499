"""Opens SQLite files, through Python's own driver."""

from __future__ import annotations

import hashlib
import sqlite3
import zlib
from functools import cached_property, partial
from pathlib import Path, PurePath
from urllib.parse import quote, unquote

from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.client import EVERY_TABLE, Client, Purpose
from seatunnel_core.api import ConfigError, Dataset, Reach, SeaTunnelError, TableId, TransientError
from seatunnel_core.kit.local_files import make_folders


class SqliteClient(Client):
    """Connects to the file that the URL names. Only a commit creates a missing one."""

    reach = Reach.ONE_HOST  # its locks do not hold on a network filesystem

    @cached_property
    def _spelled_path(self) -> str:
        path = self.options.url.split(":", 2)[2].partition("?")[0]
        path = unquote(path.removeprefix("file:")) if path.startswith("file:") else path
        if not path or path.startswith(":") or "mode=memory" in self.options.url:
            raise ConfigError("the url must name a file, as in jdbc:sqlite:shop.db", option="url")
        return "/" + path.lstrip("/") if path.startswith("/") else path

    @property
    def path(self) -> Path:
        """The database file."""
        return self.job.resolve(self._spelled_path)

    @property
    def url(self) -> str:
        return f"jdbc:sqlite:{self.path.as_uri()}"

    def dataset(self, table: TableId) -> Dataset:
        file = Dataset.at_path(self.job, self._spelled_path)
        names = [] if EVERY_TABLE in table.name else [fold_case(table.name)]
        uri = "/".join([f"sqlite{file.uri.removeprefix('file')}", *(quote(name, safe="") for name in names)])
        return Dataset(
            uri, (*file.key[:-1], PurePath(file.key[-1]).stem, *names), ("sqlite",), file.relative, *names
        )

    def connect(self, purpose: Purpose) -> Connection:
        reads = purpose in ("read", "describe")
        if "${" in self._spelled_path:
            raise ConfigError("a ${...} in the url has no value. Pass it with -i.", option="url")
        if self.path.exists():
            target = f"{self.path.as_uri()}?mode=rw"
        elif reads:
            raise ConfigError(f"there is no database file {self.path}. Correct the url.", option="url")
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


def fold_case(name: str) -> str:
    """A name in lower case, as SQLite compares names: only ASCII letters have a case."""
    return name.encode().lower().decode()


def open_file(path: Path, uri: str, timeout: float, begin: str) -> Connection:
    """Connect to the file at a URI. `path` names it in errors."""
    try:
        raw = sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False)
    except sqlite3.Error as error:
        raise SeaTunnelError(f"{path}: {error}.", option="url") from None
    return Connection(raw, partial(_explain, path), begin)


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
