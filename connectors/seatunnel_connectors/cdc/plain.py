"""Reads the captured tables as they are now, for a comparison. It leaves the log and the slot alone."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.position import Tracked
from seatunnel_connectors.jdbc.options import ConnectionOptions, JdbcSourceOptions, ReadOptions
from seatunnel_connectors.jdbc.source.plugin import JdbcSource
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_connectors.jdbc.source.snapshot import Snapshot
from seatunnel_core.api import JobMode


class PlainSource(JdbcSource):
    """A Jdbc source of tables that the capture has described, so that their rows are as its snapshot's."""

    def __init__(self, database: Database, tables: Iterable[Tracked]) -> None:
        shared = {name: getattr(database.options, name) for name in ConnectionOptions.model_fields}
        job = replace(database.dialect.job, mode=JobMode.BATCH)
        super().__init__(JdbcSourceOptions.model_construct(**shared), job)
        self._declared = []
        for tracked in tables:
            columns = self.dialect.sql.quote_all(tracked.table.names)
            query = f"SELECT {columns} FROM {database.source_of(tracked)}"
            self._declared.append(Read(tracked.table, ReadOptions.model_construct(), query))
        self._set_reads(self._declared)
        self._snapshot = Snapshot(self.dialect)
        self._has_cursor = self._detects_deletes = False

    def prepare(self) -> None:
        """The capture has described the tables already."""
