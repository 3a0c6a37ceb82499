"""Reads from MySQL and MariaDB, which cannot export a snapshot."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module

from seatunnel_connectors.jdbc.client import Connection, LockTimeoutError, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.reading import Fetched, Reader
from seatunnel_connectors.jdbc.dialects.mysql import bulk as mysql_bulk
from seatunnel_connectors.jdbc.dialects.mysql import locks as mysql_locks
from seatunnel_connectors.jdbc.dialects.mysql.catalog import MySqlCatalog
from seatunnel_connectors.jdbc.dialects.mysql.drivers import abandon
from seatunnel_core.api import Column, SeaTunnelError, TableId

log = logging.getLogger("seatunnel")


class MySqlReader(Reader):
    """Streams results. Readers share a moment by beginning their snapshots while the tables are locked."""

    catalog: MySqlCatalog

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        cursors = import_module(f"{type(connection.raw).__module__.partition('.')[0]}.cursors")
        cursor = connection.raw.cursor(cursors.SSCursor)
        try:
            yield from connection.streamed(mysql_bulk.fetch(self.sql, cursor, query, columns))
            with connection.explained():
                cursor.close()
        except BaseException:
            abandon(connection, cursor)
            raise

    def share_snapshot(self, count: int, tables: Sequence[TableId]) -> list[Connection] | None:
        with ExitStack() as on_failure:
            connections = [on_failure.enter_context(self.client.connect("read")) for _ in range(count)]
            if count == 1 or not tables or not self._begin_together(connections, tables):
                for spare in connections[1:]:
                    spare.close()
                del connections[1:]
                connections[0].begin()
            # So that none can be swapped by RENAME: the new one could look empty, and nothing would tell.
            for connection, table in itertools.product(connections, tables):
                with suppress_refusal():  # a name in a query may be no table
                    connection.rows(f"SELECT 1 FROM {self.sql.quote_table(table)} LIMIT 0")
            on_failure.pop_all()
            return connections

    def _begin_together(self, connections: Sequence[Connection], tables: Sequence[TableId]) -> bool:
        """Begin the snapshots while the tables are locked, so that they agree. False if that cannot be."""
        try:
            # One connection would lock several tables, which can fail the application's transactions.
            if len(tables) > mysql_locks.MOST_CONNECTIONS:
                reason = f"over {mysql_locks.MOST_CONNECTIONS} tables cannot be locked safely"
            elif any(self.catalog.is_view(connections[0], table) for table in tables):
                reason = "a view cannot be locked safely"
            else:
                with mysql_locks.read_locks(self.client, self.sql, seconds=1) as locks:
                    if locks.lock_tables(tables):
                        for connection in connections:
                            connection.begin()
                        return True
                reason = "it is denied"
        except LockTimeoutError:
            reason = "a transaction that writes to a table stayed open"
        except SeaTunnelError as error:
            reason = str(error)
        log.info(
            "one reader reads all, so that it sees one moment. More need a short LOCK TABLES: %s", reason
        )
        return False
