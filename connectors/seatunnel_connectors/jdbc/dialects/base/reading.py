"""The part of a dialect that streams rows out, and lets several readers see one snapshot."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from typing import ClassVar, TypeAlias

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX, Catalog
from seatunnel_connectors.jdbc.dialects.base.client import Client
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_core.api import Column, Table, TableId

Fetched: TypeAlias = Generator[list[pa.Array], None, None]
"""A result in batches, each as one array for each column."""
Select: TypeAlias = Callable[[str], str]
"""Makes a query of some rows, which it calls `tmp`, from what to select of them."""
_FINGERPRINT = Column(f"{INTERNAL_PREFIX}fingerprint", pa.string())


class Reader(ABC):
    """Fetches rows. Only `fetch` is required: with no snapshot methods, each split has its own snapshot."""

    raw_encoding: ClassVar[str | None] = None
    """The name of the encoding in which it relays whole rows, if it can."""
    exports_snapshots: ClassVar[bool] = False
    """Whether it has `export_snapshot`, by which readers in other processes see the same moment."""

    def __init__(self, client: Client, sql: Sql, catalog: Catalog) -> None:
        self.client = client
        self.sql = sql
        self.catalog = catalog

    @abstractmethod
    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        """Stream these columns of a result, never holding all of it, in a form that `Types.decode` takes."""

    def fetch_fingerprints(
        self, connection: Connection, select: Select, columns: Sequence[Column], compared: Sequence[Column]
    ) -> Fetched:
        """Do as `fetch`, with one more array: 16 hexadecimal digits that depend on each `compared` value."""
        fingerprint = f"{self.sql.fingerprint(compared)} AS {self.sql.quote(_FINGERPRINT.name)}"
        query = select(f"tmp.*, {fingerprint}" if columns else fingerprint)
        return self.fetch(connection, query, [*columns, _FINGERPRINT])

    def checksum(self, connection: Connection, select: Select, columns: Sequence[Column]) -> str:
        """Text that changes when a row comes or goes, or when any of these values does."""
        return " ".join(map(str, connection.rows(select(f"count(*), {self.sql.checksum(columns)}"))[0]))

    def relays(self, native: str) -> bool:
        """Whether a type can be relayed: its bytes mean the same to every server of this kind."""
        return False

    def can_relay(self, connection: Connection) -> bool:
        """Whether this database's rows may go unparsed, where their types allow it."""
        return True

    def fetch_whole_rows(self, connection: Connection, query: str) -> Generator[pa.Array, None, None]:
        """Stream each row as one value, which `StageWriter.load` takes instead of all the columns."""
        raise NotImplementedError

    def read_raw_key(self, table: Table, row: bytes) -> pa.RecordBatch | None:
        """The key of one of the `fetch_whole_rows`, as a batch of one row. None if it cannot be told."""
        return None

    def estimate_rows(self, connection: Connection, tables: Sequence[TableId]) -> dict[TableId, int]:
        """Roughly how many rows tables have, at no cost. Only for those that `page_ranges` can cut."""
        return {}

    def page_ranges(self, connection: Connection, table: TableId, count: int) -> list[str]:
        """Conditions that cut a table by where its rows lie. They hold only within one snapshot."""
        raise NotImplementedError

    def export_snapshot(self, connection: Connection) -> str | None:
        """Give the connection's snapshot a name by which others can join it. None if that cannot be done."""
        return None

    def announce(self, connection: Connection, tables: Sequence[TableId]) -> None:
        """Keep other jobs from swapping the tables that this snapshot is to read. Empty if unknown."""

    def join_snapshot(self, connection: Connection, snapshot: str) -> bool:
        """Have a connection that has just begun see an exported snapshot. False if that is gone."""
        return False

    def share_snapshot(self, count: int, tables: Sequence[TableId]) -> list[Connection] | None:
        """Open up to `count` connections that have begun in one snapshot, where it cannot be exported.

        It is one connection if no more can be had. None if the database is not known to have snapshots.
        """
        return None

    def check_snapshot(self, connection: Connection) -> None:
        """Raise SnapshotLostError if the snapshot has not shown all the rows of what was just read."""

    def find_hidden_rows(self, connection: Connection, queries: Sequence[str]) -> list[str]:
        """The tables of which the server hides rows from these queries, for this user."""
        return []
