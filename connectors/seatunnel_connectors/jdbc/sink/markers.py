"""The table `_seatunnel_commits`, in which a target records the commits that it holds.

A row whose `scope` is a transaction's scope fences that sink's commits. An incremental load also leaves a row
named `scope:lineage` beside each of its tables, by which a later run proves that they are continuous.
"""

from __future__ import annotations

from dataclasses import replace

from seatunnel_connectors.jdbc.client import Connection, RefusalError, ensure
from seatunnel_connectors.jdbc.dialects.base.dialect import (
    INTERNAL_PREFIX,
    Dialect,
    StoredColumn,
    StoredTable,
)
from seatunnel_core.api import Key, SeaTunnelError, TableId, Transaction, TransientError
from seatunnel_core.kit.continuity import Marker

MARKER_FORMAT = 1
_TYPES = {"scope": "VARCHAR(200)", "token": "BIGINT", "epoch": "BIGINT", "format": "INTEGER"}
SHAPE = StoredTable(
    tuple(StoredColumn(name, native, True) for name, native in _TYPES.items()), (Key("", ("scope",)),)
)


def beside(table: TableId) -> TableId:
    return replace(table, name=f"{INTERNAL_PREFIX}commits")


def create(dialect: Dialect, connection: Connection, table: TableId) -> None:
    """A table for markers, or an empty one that serves as proof."""
    ensure(
        lambda: dialect.find_table(connection, table),
        lambda: [connection.execute(statement) for statement in dialect.create_table(table, SHAPE)],
    )


def advance(dialect: Dialect, connection: Connection, table: TableId, scope: str, to: Transaction) -> bool:
    """Move one row to this transaction. False if it is there already, or further."""
    markers, token, epoch = dialect.quote_table(table), to.token, to.epoch
    scope_is, token_is, epoch_is, format_is = map(dialect.quote, _TYPES)
    ours = f"{scope_is} = {dialect.literal(scope)}"
    if connection.rows(f"SELECT 1 FROM {markers} WHERE {ours} AND {format_is} > {MARKER_FORMAT}"):
        raise SeaTunnelError(f"this job's marker in {table} is from a later release. Upgrade.")
    older = f"({token_is} < {token} OR ({token_is} = {token} AND {epoch_is} < {epoch}))"
    if connection.execute(
        f"UPDATE {markers} SET {token_is} = {token}, {epoch_is} = {epoch} WHERE {ours} AND {older}"
    ):
        return True
    if connection.rows(f"SELECT 1 FROM {markers} WHERE {ours} AND NOT {older}"):
        return False
    try:
        marker = f"{dialect.literal(scope)}, {token}, {epoch}, {MARKER_FORMAT}"
        connection.execute(f"INSERT INTO {markers} VALUES ({marker})")
    except RefusalError:
        raise TransientError("another run of this job committed at the same moment.") from None
    return True


def read(dialect: Dialect, connection: Connection, table: TableId, transaction: Transaction) -> list[Marker]:
    """Those of the transaction's scope or lineage."""
    if not dialect.find_table(connection, table):
        return []
    scope_is, token_is, epoch_is, _ = map(dialect.quote, _TYPES)
    wanted = f"{scope_is} = {dialect.literal(transaction.scope)}"
    if transaction.lineage:
        # By the scope too, since the lineage changes when the job is pointed at other datasets.
        for pattern in (f"{transaction.scope}:%", f"%:{transaction.lineage}"):
            wanted += f" OR {scope_is} LIKE {dialect.literal(pattern)}"
    rows = connection.rows(
        f"SELECT {scope_is}, {token_is}, {epoch_is} FROM {dialect.quote_table(table)} WHERE {wanted}"
    )
    return [Marker(scope.partition(":")[0], int(token), int(epoch)) for scope, token, epoch in rows]
