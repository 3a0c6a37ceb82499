"""Applies a load in one transaction of the target, together with a marker that says it is done."""

from __future__ import annotations

import bisect
from typing import Any

from seatunnel_connectors.jdbc.dialect import SEQUENCE, Dialect
from seatunnel_connectors.jdbc.target import LAST_ROW
from seatunnel_core.api import DataError, Json, SeaTunnelError, TableId, Transaction

MARKER_FORMAT = 1
_MARKERS = TableId("_seatunnel_commits")


def rehearse(dialect: Dialect, transaction: Transaction, load: Json) -> None:
    """Run the whole load and roll it back, so that a constraint refuses now and not after the decision."""
    with dialect.connect("rehearse") as connection:
        if _is_applied(dialect, connection, transaction):
            raise SeaTunnelError(
                "the database holds a later commit than the job's state knows of, as after a restore from a "
                "backup. Put the current state back, or run `seatunnel state reset`."
            )
        _apply(dialect, connection, load)


def commit(dialect: Dialect, transaction: Transaction, load: Json) -> None:
    with dialect.connect("commit") as connection:
        if _is_applied(dialect, connection, transaction):
            return
        _apply(dialect, connection, load)
        markers, mark = dialect.quote_table(_MARKERS), dialect.parameter
        columns = "scope VARCHAR(200) PRIMARY KEY, token BIGINT, epoch BIGINT, format INTEGER"
        connection.execute(f"CREATE TABLE IF NOT EXISTS {markers} ({columns})")
        connection.execute(f"DELETE FROM {markers} WHERE scope = {mark}", [transaction.scope])
        marker = [transaction.scope, transaction.token, transaction.epoch, MARKER_FORMAT]
        connection.execute(f"INSERT INTO {markers} VALUES ({', '.join([mark] * 4)})", marker)


def _is_applied(dialect: Dialect, connection: Any, transaction: Transaction) -> bool:
    """Also true if a later transaction is, which fences a stale run off."""
    if dialect.find_table(connection, _MARKERS) is None:
        return False
    query = f"SELECT token, epoch FROM {dialect.quote_table(_MARKERS)} WHERE scope = {dialect.parameter}"
    marker = connection.execute(query, [transaction.scope]).fetchone()
    return marker is not None and tuple(marker) >= (transaction.token, transaction.epoch)


def _apply(dialect: Dialect, connection: Any, load: Json) -> None:
    if load["staging"] is not None:
        dialect.attach_staging(connection, load["staging"])
    for statement in load["statements"]:
        connection.execute("SAVEPOINT statement")
        try:
            _run(connection, statement)
        except Exception as error:
            if "table" not in statement or not dialect.is_refusal(error):
                raise
            row = _first_refused(dialect, connection, statement)
            raise DataError(f"table {statement['table']}, row {row}: {error}. Correct the row.") from None
        connection.execute("RELEASE SAVEPOINT statement")


def _run(connection: Any, statement: Json, last_row: int | None = None) -> None:
    limit = "" if last_row is None else f"AND {SEQUENCE} <= {last_row}"
    if "rows" in statement:
        connection.executemany(
            statement["sql"], connection.execute(statement["rows"].replace(LAST_ROW, limit))
        )
    else:
        connection.execute(statement["sql"].replace(LAST_ROW, limit))


def _first_refused(dialect: Dialect, connection: Any, statement: Json) -> int:
    def refuses(last_row: int) -> bool:
        connection.execute("ROLLBACK TO SAVEPOINT statement")
        try:
            _run(connection, statement, last_row)
        except Exception as error:
            if dialect.is_refusal(error):
                return True
            raise
        return False

    return bisect.bisect_left(range(statement["count"]), True, key=refuses)
