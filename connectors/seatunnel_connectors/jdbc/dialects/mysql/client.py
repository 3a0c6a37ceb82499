"""Opens a connection to MySQL or MariaDB, and sets its session up."""

from __future__ import annotations

import math
import re
import ssl
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from seatunnel_connectors.jdbc.client import Connection, LockTimeoutError, RefusalError, SnapshotLostError
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.client import Purpose
from seatunnel_connectors.jdbc.dialects.base.server import Address, ServerClient, driver
from seatunnel_connectors.jdbc.dialects.mysql import bulk as mysql_bulk
from seatunnel_connectors.jdbc.dialects.mysql import zero_dates
from seatunnel_connectors.jdbc.dialects.mysql.drivers import MySqlConnection, error_parts, pymysql_connection
from seatunnel_connectors.jdbc.watchdog import Activity, ServerSession, Watchdog
from seatunnel_core.api import ConfigError, Dataset, JobContext, SeaTunnelError, TableId, TransientError

_SQL_MODE = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION"
_SETTINGS = (
    "SET time_zone = '+00:00', net_write_timeout = 86400, wait_timeout = 86400, sql_notes = 1, "
    # A server's own values of these would cut a result short, add a row to it, or stop an overwrite.
    f"sql_select_limit = {2**64 - 1}, sql_auto_is_null = 0, sql_safe_updates = 0"
)
_PASSING = {0, 1040, 1053, 1152, 1158, 1159, 1160, 1161, 1213, 1927, 2002, 2003, 2005, 2006, 2013, 4031}
_REFUSING = {1048, 1062, 1264, 1265, 1292, 1366, 1367, 1406, 1416, 1451, 1452, 1644, 3140, 3819, 4025}
_DENIED = {1044, 1142, 1143}
_ROW_TOO_LARGE = 1118
_LOCK_TIMEOUT = 1205
_TABLE_CHANGED = 1412
_SERVER = "CONCAT(@@hostname, ':', @@port)"
_WAITS_FOR_CLIENT = re.compile(r"(?i)\b(to|from) (net|client)$")
_WAITS_FOR_LOCK = re.compile(r"(?i)^(waiting for .*|user )lock$")
_BLOCKERS = (
    ("session", "SELECT blocking_pid FROM sys.innodb_lock_waits WHERE waiting_pid = {}"),
    (
        "session",
        "SELECT blocking_pid FROM sys.schema_table_lock_waits "
        "WHERE waiting_pid = {0} AND blocking_pid <> {0}",
    ),
    (
        "an open transaction, perhaps that of session",
        "SELECT trx_mysql_thread_id FROM information_schema.innodb_trx WHERE trx_mysql_thread_id <> {} "
        "ORDER BY trx_started",
    ),
)
"""The ways to find who holds a lock, the most exact first. Each needs rights that the user may lack."""


class MySqlClient(ServerClient):
    """Connects through PyMySQL."""

    scheme = "mysql"
    icon = "mysql"
    default_port = 3306

    def dataset(self, table: TableId) -> Dataset:
        return self.dataset_at(table.schema or table.database or self.address.database, table.name)

    def check_url(self) -> None:
        super().check_url()
        zero_dates.behavior(self)

    def connect(self, purpose: Purpose) -> Connection:
        self.check_filled()
        # A source may hold 30 February. We check other input ourselves, but not what a user's SQL writes.
        has_own_sql = any(getattr(self.options, name, None) for name in ("query", "custom_sql"))
        takes_any_day = purpose in ("stage", "rehearse", "commit") and not has_own_sql
        return _connect(self.address, self.options.timeout, purpose, self.job, takes_any_day=takes_any_day)


def _connect(
    address: Address, timeout: float, purpose: Purpose, job: JobContext, *, takes_any_day: bool = False
) -> Connection:
    raw = _open(address, timeout, purpose, job)
    wait = math.ceil(timeout)
    reads = purpose in ("read", "describe")
    begin = "START TRANSACTION" + (" WITH CONSISTENT SNAPSHOT, READ ONLY" if reads else "")
    connection = MySqlConnection(raw, partial(_explain, address), begin)
    connection.as_text = purpose == "read"
    watchdog = None
    if purpose != "follow":  # the log has heartbeats
        watchdog = Watchdog(raw._sock.fileno(), address, timeout)
        connection.watch(watchdog)
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        mode = _SQL_MODE + (",ALLOW_INVALID_DATES" if takes_any_day else "")
        connection.execute(
            f"{_SETTINGS}, sql_mode = '{mode}', lock_wait_timeout = {wait}, innodb_lock_wait_timeout = {wait}"
        )
        level = "REPEATABLE READ" if reads else "READ COMMITTED"
        connection.execute(f"SET SESSION TRANSACTION ISOLATION LEVEL {level}")
        if watchdog and purpose != "probe":
            number, server = connection.rows(f"SELECT CONNECTION_ID(), {_SERVER}")[0]
            # A proxy gives its clients numbers of its own, and may move them between sessions.
            is_direct = int(number) == raw.thread_id()
            probe = partial(_connect, address, timeout, "probe", job)
            watchdog.session = _Session(probe, server if is_direct else None, int(number))
        on_failure.pop_all()
    return connection


def _open(address: Address, timeout: float, purpose: Purpose, job: JobContext) -> Any:
    module = driver("pymysql", "mysql")
    extras = _tls(address, job)
    if purpose == "read":
        extras |= {"conv": {}, "use_unicode": False}
    if address.database:
        extras["database"] = address.database
    try:
        raw = pymysql_connection()(
            # Not ::1, from which the server may not know the user.
            host="127.0.0.1" if address.host == "localhost" else address.host,
            port=address.port,
            user=address.user or "",
            password=(address.password or "").encode(),  # as text, it would be taken for Latin-1
            charset="utf8mb4",
            read_timeout=timeout,  # connect_timeout leaves out the handshake
            connect_timeout=math.ceil(timeout),
            local_infile=purpose == "stage",
            autocommit=True,
            **extras,
        )
    except module.Error as error:
        code, reason = error_parts(error)
        passing = code in _PASSING and "SSL" not in reason
        fix = "Check the url and the server." if passing else "Check the url, the user and the password."
        kind = TransientError if passing else ConfigError
        raise kind(f"cannot connect to {address}: {reason}. {fix}", option="url") from None
    if purpose != "follow":
        raw._read_timeout = None  # a query may be slow
    return raw


def _tls(address: Address, job: JobContext) -> dict[str, Any]:
    mode = address.parameters.get("sslmode", "").lower().replace("-", "_")
    if not mode and (address.is_on("usessl") or address.is_on("requiressl")):
        mode = "verify_ca" if address.is_on("verifyservercertificate") else "required"
    if mode in ("", "preferred", "disabled", "disable"):
        return {}
    authority = address.parameters.get("serversslcert")
    context = ssl.create_default_context(cafile=authority and job.resolve(authority))
    context.check_hostname = mode not in ("required", "trust", "verify_ca")
    if mode in ("required", "trust"):
        context.verify_mode = ssl.CERT_NONE
    return {"ssl": context}


def _explain(address: Address, error: Exception) -> SeaTunnelError | None:
    if not type(error).__module__.startswith("pymysql"):
        return None
    code, message = error_parts(error)
    if code == _LOCK_TIMEOUT:
        return LockTimeoutError(f"{address}: {message}.")
    if code == _TABLE_CHANGED:
        return SnapshotLostError("a table was truncated or rewritten after the run's snapshot was taken.")
    if code in _PASSING:
        return TransientError(f"{address}: {message or 'the connection was lost'}.")
    if code == _ROW_TOO_LARGE:
        return RefusalError(
            "the table's rows are too large for InnoDB, which has room for about 190 long columns. Leave "
            "some columns out, give them narrower types, or set innodb_strict_mode = OFF on the server"
        )
    if code in _REFUSING:
        return mysql_bulk.refusal(error.args[1])
    return SeaTunnelError(f"{address}: {message}.{' Grant it.' if code in _DENIED else ''}")


@dataclass(frozen=True)
class _Session(ServerSession):
    """A MySQL session, found in the process list by its number."""

    connect: Callable[[], Connection]
    server: str | None
    """None behind a proxy."""
    number: int
    began: float = field(default_factory=time.monotonic)

    def look(self) -> Activity:
        if self.server is None:
            # With no way to find the session, a server that answers is taken to be at work.
            self.connect().close()
            return Activity(is_busy=True)
        with self.connect() as probe:
            if probe.value(f"SELECT {_SERVER}") != self.server:
                return Activity(is_busy=None)
            command, state, statement = self._find(probe) or ("Sleep", "", "")
            if command == "Sleep" or _WAITS_FOR_CLIENT.search(state):
                return Activity(is_busy=False)
            is_locked = bool(_WAITS_FOR_LOCK.search(state)) or self._waits_for_a_row(probe)
            return Activity(is_busy=True, obstacle=self._obstacle(probe, statement), is_locked=is_locked)

    def _waits_for_a_row(self, probe: Connection) -> bool:
        query = (
            f"SELECT trx_state FROM information_schema.innodb_trx WHERE trx_mysql_thread_id = {self.number}"
        )
        with suppress(SeaTunnelError):  # it takes the PROCESS privilege
            return bool(probe.value(query) == "LOCK WAIT")
        return False

    def _find(self, probe: Connection) -> tuple[str, str, str] | None:
        rows = probe.rows(
            "SELECT command, IFNULL(state, ''), IFNULL(info, '') FROM information_schema.processlist "
            f"WHERE id = {self.number}"
        )
        return (rows[0][0], rows[0][1], rows[0][2]) if rows else None

    def _obstacle(self, probe: Connection, statement: str) -> str:
        """Shown only if the statement then ends with a lock timeout."""
        tables = [name for name in re.findall(r"`[^`]+`\.`[^`]+`", statement) if INTERNAL_PREFIX not in name]
        lock = f"The lock on {tables[0].replace('`', '')}" if tables else "The lock"
        for holder, query in _BLOCKERS:
            with suppress(SeaTunnelError):
                if number := probe.value(query.format(self.number)):
                    return f"{lock} is held by {holder} {number}."
        return f"{lock} is held by another session: see SHOW PROCESSLIST."

    def end(self) -> None:
        with self.connect() as probe:
            server = probe.value(f"SELECT {_SERVER}")
            uptime = int(probe.rows("SHOW GLOBAL STATUS LIKE 'Uptime'")[0][1])
            # Numbers start again when the server does, and ours may then be someone else's.
            if server == self.server and uptime + 1 >= time.monotonic() - self.began:
                probe.execute(f"KILL {self.number}")
