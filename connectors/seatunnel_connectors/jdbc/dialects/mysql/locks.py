"""Holds off commits in MySQL for a moment, so that snapshots which begin meanwhile agree."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from seatunnel_connectors.jdbc.client import Connection, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.client import Client
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_core.api import TableId

MOST_CONNECTIONS = 16


@contextmanager
def read_locks(client: Client, sql: Sql, seconds: int) -> Iterator[ReadLocks]:
    """Gives a way to take locks, each within `seconds`. On leaving, raises if one of them has not lasted."""
    with ExitStack() as stack:
        locks = ReadLocks(client, sql, seconds, stack)
        yield locks
        locks.release()


class ReadLocks:
    """Locks that make writers wait. Writers also queue behind one that is only waited for."""

    def __init__(self, client: Client, sql: Sql, seconds: int, stack: ExitStack) -> None:
        self._client = client
        self._sql = sql
        self._seconds = seconds
        self._stack = stack
        self._lockers: list[Connection] = []

    def lock_server(self) -> bool:
        """Take the global read lock. False if it is denied."""
        return self._lock(["FLUSH NO_WRITE_TO_BINLOG TABLES WITH READ LOCK"])

    def lock_tables(self, tables: Sequence[TableId]) -> bool:
        """Lock each table on a connection of its own, up to `MOST_CONNECTIONS`. False if it is denied.

        If one connection held a table and waited for another, the server could see a deadlock and fail the
        application's transaction. This way it is we who time out, and the next try has another order.
        """
        clauses = [f"{self._sql.quote_table(table)} READ" for table in tables]
        random.SystemRandom().shuffle(clauses)
        count = min(len(clauses), MOST_CONNECTIONS)
        return self._lock([f"LOCK TABLES {', '.join(clauses[number::count])}" for number in range(count)])

    def release(self) -> None:
        """Unlock all. Raises if a lock was lost before this."""
        for locker in self._lockers:
            locker.execute("UNLOCK TABLES")  # it fails if the lock was lost with its connection

    def _lock(self, statements: Sequence[str]) -> bool:
        # All connect first, so that no writer waits for that.
        lockers = [self._connect() for _ in statements]
        with suppress_refusal():
            for locker, statement in zip(lockers, statements, strict=True):
                locker.execute(statement)
            return True
        return False

    def _connect(self) -> Connection:
        locker = self._stack.enter_context(self._client.connect("inspect"))
        # Without autocommit, MariaDB's table lock waits for open writes too. `wait_timeout` frees the lock
        # should this process freeze.
        locker.execute(
            f"SET lock_wait_timeout = {self._seconds}, innodb_lock_wait_timeout = {self._seconds}, "
            "innodb_table_locks = 1, autocommit = 0, wait_timeout = 10"
        )
        self._lockers.append(locker)
        return locker
