"""The default store of job state, which is one SQLite file."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from seatunnel_core.state.store import StateError, Texts

_CREATE = """CREATE TABLE IF NOT EXISTS records (
    job TEXT, "partition" TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (job, "partition", name))"""
_WHERE = 'WHERE job = ? AND "partition" = ? AND name = ?'


@dataclass(frozen=True)
class SqliteStore:
    """A Store in the SQLite file at `path`, which the first write creates."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def transaction(self, job: str, partition: str, *, write: bool) -> Iterator[Texts]:
        """Open a transaction, as `Store.transaction` says. Raises StateError if the file cannot be used."""
        try:
            if write:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            target = self.path if write or self.path.exists() else ":memory:"
            with closing(sqlite3.connect(target, timeout=60, isolation_level=None)) as connection:
                # With less, a power cut just after a commit can bring its journal back and undo it.
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                created = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'records'").fetchone()
                if not created:  # a reader gets an empty table that leaves no trace
                    connection.execute(_CREATE if write else _CREATE.replace("TABLE", "TEMP TABLE"))
                yield _SqliteTexts(connection, (job, partition))
                connection.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            raise StateError(
                f"cannot use the state in {self.path}: {error}. "
                "Mend that, or set SEATUNNEL_STATE_DIR to a writable folder."
            ) from error


@dataclass(frozen=True)
class _SqliteTexts:
    """The Texts of one job and partition, which are its `key`."""

    connection: sqlite3.Connection
    key: tuple[str, str]

    def get(self, name: str) -> str | None:
        row = self.connection.execute(f"SELECT value FROM records {_WHERE}", (*self.key, name)).fetchone()
        return row[0] if row else None

    def put(self, name: str, text: str | None) -> None:
        if text is None:
            self.connection.execute(f"DELETE FROM records {_WHERE}", (*self.key, name))
        else:
            self.connection.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", (*self.key, name, text))
