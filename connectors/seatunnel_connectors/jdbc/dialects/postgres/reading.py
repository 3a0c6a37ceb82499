"""Reads from PostgreSQL, and notices what can make a snapshot show less than a table holds."""

from __future__ import annotations

import re
from collections.abc import Generator, Sequence
from itertools import pairwise

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection, SnapshotLostError
from seatunnel_connectors.jdbc.dialects.base.reading import Fetched, Reader
from seatunnel_connectors.jdbc.dialects.postgres import awaited
from seatunnel_connectors.jdbc.dialects.postgres import copy as postgres_copy
from seatunnel_connectors.jdbc.dialects.postgres import types as postgres_types
from seatunnel_connectors.jdbc.dialects.postgres.client import ANY_BYTES, lacks_encoding
from seatunnel_core.api import Column, SeaTunnelError, Table, TableId, TransientError

# `pg_class` is read as of the snapshot, and the functions answer as of now.
_REPLACED = """
    SELECT relation::regclass::text
    FROM pg_locks LEFT JOIN pg_class c ON c.oid = relation,
        pg_identify_object('pg_class'::regclass, relation, 0) o
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384
        AND o.type IN ('table', 'materialized view')
        AND (nullif(c.relfilenode, 0), quote_ident(c.relname))
            IS DISTINCT FROM (pg_relation_filenode(relation), o.name)"""
_REPARTITIONED = """
    SELECT relation::regclass::text FROM pg_locks JOIN pg_class c ON c.oid = relation
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relkind IN ('r', 'p') AND (
        NOT relispartition AND pg_partition_root(relation) <> relation
        OR relkind = 'p' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = relation
            AND pg_partition_root(inhrelid) IS DISTINCT FROM pg_partition_root(relation)))"""
_PARTITION_FUNCTIONS_SINCE = 120000
_PAGE_SCANS_SINCE = 140000
_PAGES = "pg_relation_size(c.oid) / current_setting('block_size')::int"


class PostgresReader(Reader):
    """Reads by COPY, in a snapshot that other connections join by its name."""

    raw_encoding = "postgresql binary copy"
    exports_snapshots = True

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        selected, types = zip(
            *(postgres_types.selected(self.sql.quote(c.name), c) for c in columns), strict=True
        )
        statement = f"SELECT {', '.join(selected)} FROM {self.sql.subquery(query)}"
        if is_unchecked := lacks_encoding(connection):
            connection.execute(ANY_BYTES)  # `decode` names the rows that are not UTF-8
        yield from connection.streamed(postgres_copy.copy_out(connection.raw, statement, types))
        if is_unchecked:
            connection.execute("SET client_encoding = 'UTF8'")

    def can_relay(self, connection: Connection) -> bool:
        return not lacks_encoding(connection)

    def relays(self, native: str) -> bool:
        return postgres_types.has_lasting_bytes(native)

    def fetch_whole_rows(self, connection: Connection, query: str) -> Generator[pa.Array, None, None]:
        statement = f"SELECT * FROM {self.sql.subquery(query)}"
        return connection.streamed(postgres_copy.copy_rows_out(connection.raw, statement))

    def read_raw_key(self, table: Table, row: bytes) -> pa.RecordBatch | None:
        fields = dict(zip(table.names, postgres_copy.split_row(row), strict=True))
        key = {name: postgres_types.read_binary(fields[name], table.column(name)) for name in table.key()}
        return pa.RecordBatch.from_pylist([key]) if key and None not in key.values() else None

    def estimate_rows(self, connection: Connection, tables: Sequence[TableId]) -> dict[TableId, int]:
        if not tables or connection.raw.info.server_version < _PAGE_SCANS_SINCE:
            return {}
        asked = (
            f"({n}, to_regclass({self.sql.literal(self.sql.quote_table(t))}))" for n, t in enumerate(tables)
        )
        # A table that was never analysed is taken for one with rows of 200 bytes.
        rows = connection.rows(f"""
            SELECT ordinal, CASE WHEN reltuples > 0 AND relpages > 0 THEN reltuples / relpages ELSE 40
                END * {_PAGES}
            FROM (VALUES {", ".join(asked)}) asked(ordinal, id) JOIN pg_class c ON c.oid = id
            JOIN pg_am a ON a.oid = relam AND amname = 'heap'
            WHERE NOT relhassubclass AND has_table_privilege(c.oid, 'SELECT')""")
        return {tables[number]: int(count) for number, count in rows}

    def page_ranges(self, connection: Connection, table: TableId, count: int) -> list[str]:
        name = self.sql.literal(self.sql.quote_table(table))
        pages = connection.value(f"SELECT {_PAGES} FROM pg_class c WHERE oid = {name}::regclass")
        starts = [f"'({pages * number // count},0)'" for number in range(count)]
        ranges = [f"ctid >= {low} AND ctid < {high}" for low, high in pairwise(starts)]
        return [*ranges, f"ctid >= {starts[-1]}"]

    def export_snapshot(self, connection: Connection) -> str | None:
        return str(connection.value("SELECT pg_export_snapshot()"))

    def announce(self, connection: Connection, tables: Sequence[TableId]) -> None:
        awaited.announce(self.sql, connection, tables)

    def join_snapshot(self, connection: Connection, snapshot: str) -> bool:
        try:
            connection.execute(f"SET TRANSACTION SNAPSHOT {self.sql.literal(snapshot)}")
        except TransientError:
            raise
        except SeaTunnelError:
            connection.rollback()
            connection.begin()
            return False
        return True

    def check_snapshot(self, connection: Connection) -> None:
        _check_not_replaced(connection)

    def find_hidden_rows(self, connection: Connection, queries: Sequence[str]) -> list[str]:
        if not connection.rows("SELECT 1 FROM pg_class WHERE relrowsecurity LIMIT 1"):
            return []
        trials = (f"SELECT FROM {self.sql.subquery(query)} LIMIT 0" for query in queries)
        found = (_find_row_security(connection, trial) for trial in trials)
        return list(dict.fromkeys(filter(None, found)))


def _check_not_replaced(connection: Connection) -> None:
    """Raise if a table that this transaction has read was truncated, rewritten or swapped since its snapshot.

    Such a table looks empty, and so does a partition that has taken the place of another.
    Locking every table first would prevent that, but would hold up its owner's reload, and all who queue
    behind it, for as long as the run lasts.
    """
    has_functions = connection.raw.info.server_version >= _PARTITION_FUNCTIONS_SINCE
    if table := connection.value(f"{_REPLACED} UNION ALL {_REPARTITIONED}" if has_functions else _REPLACED):
        raise SnapshotLostError(
            f"the table {table} was truncated, rewritten, replaced or repartitioned after the run's snapshot."
        )


def _find_row_security(connection: Connection, query: str) -> str | None:
    """The name of a table of which a policy hides rows from this query, if there is one."""
    connection.begin()
    try:
        connection.execute(f"SET LOCAL row_security = off; {query}")
    except TransientError:
        raise
    except SeaTunnelError as error:
        # The query has just worked with the policies on, so this is about them, in whatever language.
        named = re.search(r'["«»„“]\s*([^"«»„“]+?)\s*["«»„“]', error.message)
        return named[1] if named else "a table"
    finally:
        connection.rollback()
    return None
