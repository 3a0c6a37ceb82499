"""Postgres-CDC."""

from __future__ import annotations

from seatunnel_connectors.cdc.capture import Capture, Log
from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.options import PostgresCdcOptions
from seatunnel_connectors.cdc.postgres.database import PostgresDatabase
from seatunnel_connectors.cdc.postgres.log import open_log
from seatunnel_connectors.cdc.postgres.peeking import peek_log
from seatunnel_connectors.cdc.source import CdcSource


class PostgresCdcSource(CdcSource[PostgresCdcOptions]):
    """Copies PostgreSQL tables, and then follows their changes through a replication slot."""

    def create_database(self) -> Database:
        return PostgresDatabase(self.options, self.job)

    def open_log(self, capture: Capture) -> Log:
        assert isinstance(self.database, PostgresDatabase)
        return open_log(self.database, capture)

    def peek_log(self, capture: Capture, end: int) -> Log | None:
        assert isinstance(self.database, PostgresDatabase)
        return peek_log(self.database, capture, end)
