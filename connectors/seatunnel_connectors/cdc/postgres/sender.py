"""A replication connection to PostgreSQL, and the server's process at its other end."""

from __future__ import annotations

from dataclasses import dataclass

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.postgres.client import PooledConnection
from seatunnel_connectors.jdbc.dialects.postgres.dialect import PostgresDialect
from seatunnel_connectors.jdbc.watchdog import Activity, ServerSession, Watchdog
from seatunnel_core.api import ConfigError, SeaTunnelError


@dataclass(frozen=True)
class Sender(ServerSession):
    """The server's process that sends the log, as a watchdog sees it."""

    dialect: PostgresDialect
    connection: Connection

    def look(self) -> Activity:
        """It is busy unless it waits for more log, or for us. A busy one may not answer for long."""
        with self.dialect.client.connect("probe") as probe:
            working = probe.rows(f"""
                SELECT FROM pg_stat_activity WHERE pid = {self.connection.raw.info.backend_pid}
                    AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')""")
        return Activity(is_busy=bool(working))

    def end(self) -> None:
        """The next try ends it, if it still holds the slot."""


def connect(dialect: PostgresDialect) -> Connection:
    """Open a replication connection, with a watchdog on it."""
    connection = dialect.client.connect("follow")
    watchdog = Watchdog(connection.raw.fileno(), dialect.client.address, dialect.options.timeout)
    watchdog.session = Sender(dialect, connection)
    connection.watch(watchdog)
    return connection


def check_for_pooler(dialect: PostgresDialect, catalog: Connection) -> None:
    """Raise ConfigError if the url leads to a pooler that refuses replication."""
    if not isinstance(catalog, PooledConnection):
        return
    try:
        dialect.client.connect("follow").close()  # some pass it on, to a session of its own
    except SeaTunnelError as error:
        raise ConfigError(
            f"{dialect.client.address} is a pooler, such as PgBouncer, and capture needs a replication "
            f"connection. Give the address of the server itself. It said: {error.message}",
            option="url",
        ) from None
