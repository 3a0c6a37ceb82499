"""The one view of a database that a batch run is planned in, and that its readers share."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from seatunnel_connectors.jdbc import sql_text
from seatunnel_connectors.jdbc.client import Connection, SnapshotLostError
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_core.api import TableId

log = logging.getLogger("seatunnel")


class Snapshot:
    """A run's view of the database.

    Readers join it by name if the server can export it, and else borrow its connections.
    """

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._connections: list[Connection] = []
        self._free: list[Connection] = []
        self._spare: list[Connection] = []
        self._has_warned = False
        self.name: str | None = None
        self.is_lost = False
        """Whether a split that is read again would see another moment than the others have."""

    @property
    def is_shared(self) -> bool:
        """Whether it is open, so that all splits see the same moment."""
        return bool(self._connections)

    @property
    def may_end_early(self) -> bool:
        """Whether readers are so far away that they may start when it has ended, as in a fan-out."""
        return self._dialect.job.distributed and not self._dialect.job.in_processes

    @property
    def most_readers(self) -> float:
        """How many readers it has connections for."""
        return len(self._connections) if self._connections and not self.name else math.inf

    @contextmanager
    def take(self, readers: int, reads: Sequence[Read]) -> Iterator[Connection]:
        """Start a new snapshot, and give a connection to plan in."""
        self.release()
        self.is_lost = False
        dialect = self._dialect
        lenders = 1 if self.may_end_early else readers
        tables = self._tables(reads)
        try:
            shared = dialect.reader.share_snapshot(lenders, tables)
            self._connections = shared or [dialect.client.connect("read")]
            if not shared:
                self._connections[0].begin()
                self.name = dialect.reader.export_snapshot(self._connections[0])
                dialect.reader.announce(self._connections[0], tables)
            yield self._connections[0]
            dialect.reader.check_snapshot(self._connections[0])
        except BaseException:
            self.release()
            raise
        if not self.name and (self.may_end_early or (readers > 1 and not shared)):
            self.release()
        elif not self.name:
            self._free = list(self._connections)

    def _tables(self, reads: Sequence[Read]) -> list[TableId]:
        """Those that the reads name. None at all if a query cannot be parsed."""
        named = [
            sql_text.tables_in(self._dialect, read.options.query) if read.options.query else [read.table.id]
            for read in reads
        ]
        return list(dict.fromkeys(table for tables in named for table in tables)) if all(named) else []

    @contextmanager
    def lend(self, exported: str | None) -> Iterator[Connection]:
        """A connection to read one split on. Raises SnapshotLostError if the rows may not be all."""
        try:
            with self._borrowed() if self._connections and not self.name else self._joined(exported) as one:
                yield one
        except SnapshotLostError:
            self.is_lost = True
            raise

    @contextmanager
    def _borrowed(self) -> Iterator[Connection]:
        if self.is_lost:
            raise SnapshotLostError("the run's snapshot has ended with another reader's connection.")
        connection = self._free.pop()
        try:
            yield connection
            self._dialect.reader.check_snapshot(connection)
        except BaseException:
            self.is_lost = True
            connection.close()  # it may be in the middle of a result
            raise
        self._free.append(connection)

    @contextmanager
    def _joined(self, exported: str | None) -> Iterator[Connection]:
        """A connection that has served a split serves the next, since a new one is slow to open."""
        try:
            connection = self._spare.pop()
        except IndexError:
            connection = self._dialect.client.connect("read")
        with ExitStack() as on_leaving:
            on_leaving.enter_context(connection)
            connection.begin()
            if exported and not self._dialect.reader.join_snapshot(connection, exported):
                if not self.may_end_early:
                    raise SnapshotLostError("the run's snapshot has ended with its connection.")
                if not self._has_warned:
                    self._has_warned = True
                    log.warning("the run's snapshot has ended with its connection, so splits read later ones")
            yield connection
            self._dialect.reader.check_snapshot(connection)
            if self.name:  # `release` is still to come, and closes it
                connection.rollback()
                on_leaving.pop_all()
                self._spare.append(connection)

    def finish(self) -> None:
        """Release it once all splits are read. One that has to be read again then finds it lost."""
        self.is_lost |= self.is_shared
        self.release()

    def release(self) -> None:
        """Close its connections."""
        connections = [*self._connections, *self._spare]
        self._connections = []
        self._spare = []
        self._free = []
        self.name = None
        for connection in connections:
            connection.close()
