"""The record of each job's last commit to each table, in a small table beside them."""

from __future__ import annotations

from contextlib import suppress

from seatunnel_connectors.clickhouse.client import Client, DeniedError, insert_settings, literal, quoted
from seatunnel_connectors.clickhouse.target import TableInfo, find
from seatunnel_core.api import SeaTunnelError, Transaction, TransientError
from seatunnel_core.kit.continuity import Marker, check_marker_format

TABLE = "_seatunnel_commits"
_FORMAT = 1
_SHAPE = (
    "(target String, scope String, lineage String, token UInt64, epoch UInt64, target_uuid String, "
    "own_uuid String, format UInt8) ENGINE = ReplacingMergeTree(epoch) "
    "ORDER BY (target, scope, target_uuid)"
)


def may_keep(client: Client, database: str) -> bool:
    """Whether the user has the rights to keep markers in this database."""
    try:
        return bool(
            client.rows(f"CHECK GRANT CREATE TABLE, INSERT, SELECT ON {quoted(database, TABLE)}")[0][0]
        )
    except TransientError:
        raise
    except SeaTunnelError:
        # Older servers lack the statement. There, only rights to the whole database allow staging tables.
        return True


def read(
    client: Client, database: str, table: str, found: TableInfo, transaction: Transaction
) -> list[Marker]:
    """The markers that were written for this very table, and not for an earlier one with its name.

    A restore gives each table a new UUID. So they also hold if their own table has been restored with it.
    """
    if not (own := find(client, database, TABLE)):
        return []
    rows = client.rows(
        f"SELECT scope, max(token), max(epoch), max(format) FROM {quoted(database, TABLE)} "
        f"WHERE target = {literal(table)} "
        f"AND (scope = {literal(transaction.scope)} OR lineage = {literal(transaction.lineage)}) "
        f"AND (target_uuid = {literal(found.uuid)} OR own_uuid != {literal(own.uuid)}) GROUP BY scope"
    )
    check_marker_format(max((row[-1] for row in rows), default=0), _FORMAT, f"{database}.{TABLE}")
    return [Marker(scope, int(token), int(epoch), transaction.lineage) for scope, token, epoch, _ in rows]


def write(client: Client, database: str, table: str, marker: Marker) -> None:
    """Store a marker, if the user may. A repeat adds the same row again, which a merge removes."""
    with suppress(DeniedError):
        if not (own := find(client, database, TABLE)):
            client.run(f"CREATE TABLE IF NOT EXISTS {quoted(database, TABLE)} {_SHAPE}")
            own = find(client, database, TABLE)
        if not (own and (found := find(client, database, table))):
            raise TransientError(f"{database}.{table} or {TABLE} went during the commit. Check `host`.")
        values = (
            table,
            marker.scope,
            marker.lineage,
            marker.token,
            marker.epoch,
            found.uuid,
            own.uuid,
            _FORMAT,
        )
        row = ", ".join(literal(str(value)) for value in values)
        client.run(f"INSERT INTO {quoted(database, TABLE)} SELECT {row}", **insert_settings())
