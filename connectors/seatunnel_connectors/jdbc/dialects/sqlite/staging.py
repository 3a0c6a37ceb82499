"""Staging in a second database file.

SQLite has one writer at a time, so staging in the target would lock out its users, and a source that reads
the same file, for the whole run.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.staging import (
    KIND,
    SEQUENCE,
    Stage,
    StageWriter,
    Staging,
    staged_name,
)
from seatunnel_connectors.jdbc.dialects.sqlite.client import SqliteClient, open_file
from seatunnel_core.api import Json, TableId, Transaction
from seatunnel_core.kit.local_files import discard_staging, staging_folder, sync
from seatunnel_core.kit.staging import StagingLostError

_STAGING = "seatunnel_staging"
_staging_lock = threading.Lock()  # SQLite's own lock is polled, so a writer could starve on it


class SqliteStaging(Staging):
    """Keeps a transaction's stages in a hidden file beside the database, which the commit attaches."""

    client: SqliteClient
    _folder: Path | None = None

    def open_staging(self, transaction: Transaction) -> StageWriter:
        with _staging_lock:
            # Chosen once: another program may create the database's folder between two writers.
            if self._folder is None or not self._folder.name.endswith(transaction.name):
                self._folder = staging_folder(self.client.path.parent, transaction.name)
            return _SqliteStageWriter(self._folder / ".staged")

    def attach_staging(self, connection: Connection, location: Json, stages: Sequence[TableId]) -> None:
        if not Path(location).exists():
            raise StagingLostError(self.client.path, location)
        connection.execute(f"ATTACH {self.sql.literal(f'{Path(location).as_uri()}?mode=rw')} AS {_STAGING}")

    def discard_staging(self, transaction: Transaction) -> None:
        discard_staging(self.client.path.parent, transaction)


class _SqliteStageWriter(StageWriter):
    """Writes stages into a file that the subtasks share, since a connection can attach only ten."""

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        path.parent.mkdir(exist_ok=True)
        sync(path.parent.parent)
        self._connection = open_file(path, path.as_uri(), 600, "BEGIN IMMEDIATE")

    def create(self, stage: Stage) -> str:
        names = ", ".join([KIND, *map(staged_name, range(len(stage.native_types)))])
        with _staging_lock:
            self._connection.execute("PRAGMA synchronous = EXTRA")
            self._connection.execute(
                f'CREATE TABLE "{stage.id.name}" ({SEQUENCE} INTEGER PRIMARY KEY, {names})'
            )
        return f'{_STAGING}."{stage.id.name}"'

    def add_flag(self, stage: Stage) -> None:
        flag = staged_name(len(stage.native_types) - 1)
        with _staging_lock:
            self._connection.execute(f'ALTER TABLE "{stage.id.name}" ADD {flag} DEFAULT 0')

    def load(self, stage: Stage, columns: Sequence[pa.Array]) -> None:
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        insert = f'INSERT INTO "{stage.id.name}" VALUES ({", ".join("?" * len(columns))})'
        with _staging_lock, self._connection.explained(), self._connection.raw:
            self._connection.begin()
            self._connection.execute_many(insert, rows)

    def close(self) -> None:
        self._connection.close()
