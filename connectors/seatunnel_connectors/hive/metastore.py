"""A client of the Hive metastore. It connects for each call, so threads may share it."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from hive_metastore import ThriftHiveMetastore, ttypes
from thrift.protocol import TBinaryProtocol
from thrift.Thrift import TApplicationException, TException
from thrift.transport import TSocket, TTransport

from seatunnel_connectors.hive.options import HiveOptions
from seatunnel_core.api import SeaTunnelError, TableId, TransientError

_AT_ONCE = 300
_ANSWERS = (ttypes.NoSuchObjectException, ttypes.AlreadyExistsException)
_STATISTICS = ("COLUMN_STATS_ACCURATE", "numRows", "rawDataSize", "spark.sql.statistics.")

# It logs a traceback for each failure to connect, which we report in one line.
logging.getLogger("thrift.transport.TSocket").setLevel(logging.CRITICAL)


class Metastore:
    """The calls that we make. Each that writes is safe to repeat."""

    def __init__(self, options: HiveOptions) -> None:
        self._options = options

    def _call(self, method: str, *arguments: object) -> Any:
        """The reply, or None if the thing is missing, or is to be created and is there."""
        options = self._options
        for host, port in options.servers():
            socket = TSocket.TSocket(host, port)
            socket.setTimeout(options.timeout_seconds * 1000)
            try:
                with closing(TTransport.TBufferedTransport(socket)) as transport:
                    transport.open()
                    client = ThriftHiveMetastore.Client(TBinaryProtocol.TBinaryProtocolAccelerated(transport))
                    if options.remote_user:
                        client.set_ugi(options.remote_user, [])
                    return getattr(client, method)(*arguments)
            except _ANSWERS:
                return None
            except (TTransport.TTransportException, OSError, EOFError) as error:
                reason = str(error) or type(error).__name__
            except TException as error:
                said = " ".join(str(getattr(error, "message", None) or error).split()).rstrip(".")
                is_passing = "JDODataStoreException" in said or (
                    isinstance(error, TApplicationException) and error.type == error.INTERNAL_ERROR
                )
                kind = TransientError if is_passing else SeaTunnelError
                raise kind(f"the metastore refused {method} ({said[:400]}). See its log.") from None
        raise TransientError(
            f"the connection to the metastore at {options.metastore_uri} failed ({reason}). "
            "Check metastore_uri, that the server is up, and that it needs no Kerberos.",
            option="metastore_uri",
        )

    def databases(self) -> list[str]:
        """The names of the databases."""
        return list(self._call("get_all_databases"))

    def tables(self, database: str) -> list[str]:
        """The names of a database's tables and views."""
        return list(self._call("get_all_tables", database))

    def database_location(self, name: str) -> str:
        """Where a database keeps its tables, or would if it were created."""
        if found := self._call("get_database", name):
            return str(found.locationUri).rstrip("/")
        return f"{self._call('get_database', 'default').locationUri.rstrip('/')}/{name}.db"

    def table(self, table: TableId) -> Any:
        """The metastore's record of a table, or None."""
        reply = self._call("get_table_req", ttypes.GetTableRequest(table.database, table.name))
        return reply and reply.table

    def partition_names(self, table: TableId) -> list[str]:
        """The names of a table's partitions, such as `day=1/kind=a`."""
        return list(self._call("get_partition_names", table.database, table.name, -1) or ())

    def partitions(self, table: TableId, names: Sequence[str]) -> Iterator[Any]:
        """The records of those of these partitions that exist."""
        for start in range(0, len(names), _AT_ONCE):
            some = names[start : start + _AT_ONCE]
            yield from self._call("get_partitions_by_names", table.database, table.name, some) or ()

    def create_table(self, record: Any) -> None:
        """Create a table, and its database if that is missing."""
        if record.dbName not in self.databases():
            location = self.database_location(record.dbName)
            self._call("create_database", ttypes.Database(record.dbName, None, location, {}))
        self._call("create_table", record)

    def forget_table(self, table: TableId) -> None:
        """Drop a table, and leave its files."""
        self._call("drop_table", table.database, table.name, False)

    def add_partitions(self, table: TableId, records: Sequence[Any]) -> None:
        """Register partitions, unless they are there."""
        for start in range(0, len(records), _AT_ONCE):
            some = records[start : start + _AT_ONCE]
            request = ttypes.AddPartitionsRequest(table.database, table.name, some, True, False)
            self._call("add_partitions_req", request)

    def drop_statistics(self, table: TableId, record: Any, partitions: Sequence[Any]) -> None:
        """Remove the counts of rows, from which Hive would go on answering `count(*)`."""
        if stale := list(filter(_drop_statistics, partitions)):
            self._call("alter_partitions", table.database, table.name, stale)
        if _drop_statistics(record):
            self._call("alter_table", table.database, table.name, record)


def _drop_statistics(record: Any) -> bool:
    before = record.parameters or {}
    # The metastore writes -1 for a count that is unknown.
    stale = [key for key, value in before.items() if key.startswith(_STATISTICS) and value != "-1"]
    record.parameters = {key: value for key, value in before.items() if key not in stale}
    return bool(stale)
