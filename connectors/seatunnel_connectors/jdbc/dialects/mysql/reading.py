"""Reads from MySQL and MariaDB, which cannot export a snapshot."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from contextlib import ExitStack

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection, LockTimeoutError, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.reading import Fetched, Reader
from seatunnel_connectors.jdbc.dialects.mysql import locks as mysql_locks
from seatunnel_connectors.jdbc.dialects.mysql import results
from seatunnel_connectors.jdbc.dialects.mysql.catalog import MySqlCatalog
from seatunnel_core.api import Column, SeaTunnelError, TableId
from seatunnel_core.kit.text import concat

log = logging.getLogger("seatunnel")


class MySqlReader(Reader):
    """Streams results. Readers share a moment by beginning their snapshots while the tables are locked."""

    catalog: MySqlCatalog

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        sql = self.sql
        fields = ", ".join(sql.exact(sql.quote(column.name), column.type) for column in columns)
        batches = results.stream(connection.raw, f"SELECT {fields} FROM {sql.subquery(query)}")
        try:
            for arrays in connection.streamed(batches):
                yield [_as_fetched(array, column) for array, column in zip(arrays, columns, strict=True)]
        except BaseException:
            connection.close()  # the rest of the result is still to come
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


def _as_fetched(sent: pa.BinaryArray, column: Column) -> pa.Array:
    """A column as `Types.decode` takes it. Text stays bytes, so that it is checked to be UTF-8."""
    if column.type in (pa.string(), pa.binary()):
        return sent
    text = sent.view(pa.string())
    if pa.types.is_floating(column.type):
        return text.cast(pa.float64())
    return concat(text, "Z") if getattr(column.type, "tz", None) else text
