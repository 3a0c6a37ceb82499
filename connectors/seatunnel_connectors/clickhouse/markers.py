"""The record of each job's last commit to each table, in a small table beside them."""

from __future__ import annotations

from contextlib import suppress

from seatunnel_connectors.clickhouse.client import DeniedError, Server, literal, quoted
from seatunnel_connectors.clickhouse.stage import insert_settings
from seatunnel_connectors.clickhouse.target import Found, find
from seatunnel_core.api import DataError, Json, SeaTunnelError, Transaction, TransientError
from seatunnel_core.kit.continuity import Marker

TABLE = "_seatunnel_commits"
_FORMAT = 1
_SHAPE = (
    "(target String, scope String, lineage String, token UInt64, epoch UInt64, target_uuid String, "
    "own_uuid String, format UInt8) ENGINE = ReplacingMergeTree(epoch) "
    "ORDER BY (target, scope, target_uuid)"
)


def note_of(transaction: Transaction) -> Json:
    """What a commit info needs for `write`."""
    return [transaction.scope, transaction.lineage, transaction.token, transaction.epoch]


def may_keep(server: Server, database: str) -> bool:
    try:
        return bool(
            server.rows(f"CHECK GRANT CREATE TABLE, INSERT, SELECT ON {quoted(database, TABLE)}")[0][0]
        )
    except TransientError:
        raise
    except SeaTunnelError:
        # Older servers lack the statement. There, only rights to the whole database allow staging tables.
        return True


def read(server: Server, database: str, table: str, found: Found, transaction: Transaction) -> list[Marker]:
    """Markers speak of the table that they were written for, and not of a later one with its name.

    A restore gives each table a new UUID. So they also hold if their own table has been restored with it.
    """
    if not (own := find(server, database, TABLE)):
        return []
    rows = server.rows(
        f"SELECT scope, max(token), max(epoch), max(format) FROM {quoted(database, TABLE)} "
        f"WHERE target = {literal(table)} "
        f"AND (scope = {literal(transaction.scope)} OR lineage = {literal(transaction.lineage)}) "
        f"AND (target_uuid = {literal(found.uuid)} OR own_uuid != {literal(own.uuid)}) GROUP BY scope"
    )
    if any(version > _FORMAT for *_, version in rows):
        raise DataError(f"{database}.{TABLE} was written by a later release. Upgrade.")
    return [Marker(scope, int(token), int(epoch)) for scope, token, epoch, _ in rows]


def write(server: Server, database: str, table: str, note: Json) -> None:
    """A repeat adds the same row again, which a merge removes."""
    scope, lineage, token, epoch = note
    with suppress(DeniedError):
        if not (own := find(server, database, TABLE)):
            server.run(f"CREATE TABLE IF NOT EXISTS {quoted(database, TABLE)} {_SHAPE}")
            own = find(server, database, TABLE)
        if not (own and (found := find(server, database, table))):
            raise TransientError(f"{database}.{table} or {TABLE} went during the commit. Check `host`.")
        values = (table, scope, lineage, str(token), str(epoch), found.uuid, own.uuid, str(_FORMAT))
        row = ", ".join(map(literal, values))
        server.run(f"INSERT INTO {quoted(database, TABLE)} SELECT {row}", **insert_settings())
