"""The table `_seatunnel_commits`, in which a target records the commits that it holds.

A row whose `scope` is a transaction's scope fences that sink's commits. An incremental load also leaves a row
named `scope:lineage` beside each of its tables, by which a later run proves that they are continuous.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from seatunnel_connectors.jdbc.client import Connection, RefusalError, ensure
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_core.api import Key, TableId, Transaction, TransientError
from seatunnel_core.kit.continuity import Marker, check_marker_format

MARKER_FORMAT = 1
_TYPES = {"scope": "VARCHAR(200)", "token": "BIGINT", "epoch": "BIGINT", "format": "INTEGER"}
SHAPE = StoredTable(
    tuple(StoredColumn(name, native, True) for name, native in _TYPES.items()), (Key("", ("scope",)),)
)


def table_for(dialect: Dialect, target: TableId) -> TableId:
    """The table that holds a target's markers: the one in the schema where its rows are staged."""
    return beside(dialect.staging.location_for(target))


def beside(table: TableId) -> TableId:
    """The table of markers in the same schema as this table."""
    return replace(table, name=f"{INTERNAL_PREFIX}commits")


def create(dialect: Dialect, connection: Connection, table: TableId) -> None:
    """Create a table for markers, or an empty one that serves as proof, unless it is there."""

    def make() -> None:
        for statement in dialect.ddl.create_table(table, SHAPE.renamed(dialect.sql.own_name)):
            connection.execute(statement)

    ensure(partial(dialect.catalog.find_table, connection, table), make)


def _columns(dialect: Dialect) -> list[str]:
    return [dialect.sql.quote(dialect.sql.own_name(name)) for name in _TYPES]


def advance(dialect: Dialect, connection: Connection, table: TableId, scope: str, to: Transaction) -> bool:
    """Move one row to this transaction. False if it is there already, or further."""
    markers = dialect.sql.quote_table(table)
    token, epoch = to.token, to.epoch
    scope_is, token_is, epoch_is, format_is = _columns(dialect)
    ours = f"{scope_is} = {dialect.sql.literal(scope)}"
    stored_format = connection.value(f"SELECT {format_is} FROM {markers} WHERE {ours}")
    check_marker_format(int(stored_format or 0), MARKER_FORMAT, str(table))
    older = f"({token_is} < {token} OR ({token_is} = {token} AND {epoch_is} < {epoch}))"
    if connection.execute(
        f"UPDATE {markers} SET {token_is} = {token}, {epoch_is} = {epoch} WHERE {ours} AND {older}"
    ):
        return True
    if connection.rows(f"SELECT 1 FROM {markers} WHERE {ours} AND NOT {older}"):
        return False
    try:
        marker = f"{dialect.sql.literal(scope)}, {token}, {epoch}, {MARKER_FORMAT}"
        connection.execute(f"INSERT INTO {markers} VALUES ({marker})")
    except RefusalError:
        raise TransientError("another run of this job committed at the same moment.") from None
    return True


def read(dialect: Dialect, connection: Connection, table: TableId, transaction: Transaction) -> list[Marker]:
    """The markers in a table that are of the transaction's scope or lineage."""
    if not dialect.catalog.find_table(connection, table):
        return []
    scope_is, token_is, epoch_is, _ = _columns(dialect)
    wanted = f"{scope_is} = {dialect.sql.literal(transaction.scope)}"
    if transaction.lineage:
        # By the scope too, since the lineage changes when the job is pointed at other datasets.
        for pattern in (f"{transaction.scope}:%", f"%:{transaction.lineage}"):
            wanted += f" OR {scope_is} LIKE {dialect.sql.literal(pattern)}"
    rows = connection.rows(
        f"SELECT {scope_is}, {token_is}, {epoch_is} FROM {dialect.sql.quote_table(table)} WHERE {wanted}"
    )
    return [Marker(scope.partition(":")[0], int(token), int(epoch)) for scope, token, epoch in rows]
