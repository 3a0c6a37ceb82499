"""Transactions that stay open while a source is read, and so cannot have a timeout.

Each holds an advisory lock that names its sink and its run. A run that has stalled would keep its other locks
for ever, so the next one finds it by that lock, and ends it.
"""

from __future__ import annotations

from seatunnel_connectors.jdbc.client import Connection, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_core.api import Transaction


def begin(sql: Sql, connection: Connection, transaction: Transaction) -> None:
    """Begin such a transaction."""
    connection.begin()
    lock = f"pg_advisory_xact_lock_shared(hashtext({sql.literal(transaction.scope)}), {transaction.token})"
    connection.execute(f"SET LOCAL idle_in_transaction_session_timeout = 0; SELECT {lock}")


def end_all(sql: Sql, connection: Connection, transaction: Transaction) -> None:
    """End those of this transaction's run, and of older runs."""
    with suppress_refusal():  # it may be another user's
        connection.rows(f"""
            SELECT pg_terminate_backend(pid) FROM pg_locks
            WHERE (locktype, mode, objsubid) = ('advisory', 'ShareLock', 2)
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                AND classid = hashtext({sql.literal(transaction.scope)})::oid
                AND objid <= {transaction.token}""")
