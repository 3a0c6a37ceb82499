"""The store of job state in PostgreSQL, for runs on several hosts."""

from __future__ import annotations

import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from seatunnel_core.api import TransientError
from seatunnel_core.config.secrets import Secrets
from seatunnel_core.state.store import StateError, Texts

SECONDS_FOR_A_TRANSACTION = 60
# Errors on connecting come without a code.
_REFUSED = re.compile("authentication|no password|does not exist|pg_hba")
_TABLE = "seatunnel_state"
_CREATE = f"""CREATE TABLE IF NOT EXISTS {_TABLE} (
    job text, "partition" text, name text, value text NOT NULL, PRIMARY KEY (job, "partition", name))"""
_WHERE = 'WHERE job = %s AND "partition" = %s AND name = %s'


class PostgresStore:
    """A Store in one table of a PostgreSQL database, which the first write creates."""

    def __init__(self, url: str) -> None:
        self._url = url.removeprefix("jdbc:")
        if not re.match(r"postgres(ql)?://", self._url):
            raise StateError("SEATUNNEL_STATE_URL must look like postgresql://user:password@host/database.")

    def __str__(self) -> str:
        return "the database at SEATUNNEL_STATE_URL"

    @contextmanager
    def transaction(self, job: str, partition: str, *, write: bool) -> Iterator[Texts]:
        """Open a transaction on a new connection, as `Store.transaction` says.

        Raises TransientError for a fault that may pass, and StateError for any other.
        """
        try:
            import psycopg
        except ModuleNotFoundError:
            raise StateError(
                'SEATUNNEL_STATE_URL needs a driver: pip install "seatunnel-dagster[postgres]"'
            ) from None
        try:
            # A pooler may not keep prepared statements.
            connection = psycopg.connect(self._url, connect_timeout=30, prepare_threshold=None)
            with _deadline(connection.fileno()), connection:
                # A reader sees one moment. A writer must see what the writer before it committed.
                isolation = "READ COMMITTED" if write else "REPEATABLE READ"
                connection.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
                exists = connection.execute("SELECT 1 WHERE to_regclass(%s) IS NOT NULL", [_TABLE]).fetchone()
                if write:
                    _begin_writing(connection, f"{job}/{partition}", create=not exists)
                yield _PostgresTexts(connection if exists or write else None, (job, partition))
        except psycopg.Error as error:
            secrets = Secrets()
            secrets.learn(self._url)
            # An error in the URL itself may quote any part of it.
            unparsed = isinstance(error, psycopg.ProgrammingError) and error.sqlstate is None
            reason = "the URL is malformed" if unparsed else secrets.mask(str(error).partition("\n")[0])
            may_pass = isinstance(error, psycopg.OperationalError) and not _REFUSED.search(str(error))
            kind = TransientError if may_pass else StateError
            raise kind(f"cannot use the state at SEATUNNEL_STATE_URL: {reason}.") from None


@contextmanager
def _deadline(descriptor: int) -> Iterator[None]:
    """Cut the connection if the block takes too long, which ends any wait on a silent server.

    No transaction of the state is slow, or waits long for a lock.
    """
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as link:

        def cut() -> None:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(SECONDS_FOR_A_TRANSACTION, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _begin_writing(connection: Any, key: str, *, create: bool) -> None:
    """Wait for the turn to write the texts of `key`. With `create`, make the table first."""
    # The server ends a frozen client's transaction, and no commit is acknowledged before it is durable.
    connection.execute(
        "SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL synchronous_commit = on"
    )
    if create:
        connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s), 0)", [_TABLE])
        connection.execute(_CREATE)
    connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s), hashtext(%s))", [_TABLE, key])


@dataclass(frozen=True)
class _PostgresTexts:
    """The Texts of one job and partition. `connection` is None for a reader if there is no table yet."""

    connection: Any
    key: tuple[str, str]

    def get(self, name: str) -> str | None:
        if self.connection is None:
            return None
        row = self.connection.execute(f"SELECT value FROM {_TABLE} {_WHERE}", (*self.key, name)).fetchone()
        return row[0] if row else None

    def put(self, name: str, text: str | None) -> None:
        self.connection.execute(f"DELETE FROM {_TABLE} {_WHERE}", (*self.key, name))
        if text is not None:
            self.connection.execute(f"INSERT INTO {_TABLE} VALUES (%s, %s, %s, %s)", (*self.key, name, text))
