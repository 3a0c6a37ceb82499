"""Opens a connection to PostgreSQL, directly or through a pooler, and sets its session up."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from seatunnel_connectors.jdbc.client import Connection, LockTimeoutError, RefusalError
from seatunnel_connectors.jdbc.dialects.base.client import EVERY_TABLE, Purpose
from seatunnel_connectors.jdbc.dialects.base.server import Address, ServerClient, driver
from seatunnel_connectors.jdbc.watchdog import Activity, ServerSession, Watchdog
from seatunnel_core.api import ConfigError, Dataset, SeaTunnelError, TableId, TransientError

_SETTINGS = (
    *("timezone = 'UTC'", "datestyle = 'ISO, YMD'", "intervalstyle = 'postgres'", "lc_monetary = 'C'"),
    *("extra_float_digits = 3", "standard_conforming_strings = on", "bytea_output = 'hex'"),
)
ANY_BYTES = "SET client_encoding = 'SQL_ASCII'"
"""Has the server send text unchecked. psycopg then takes only ASCII statements, so use libpq itself."""
_PASSED_ON = ("sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "options")
_PASSING = ("08", "25P03", "40001", "40P01", "53300", "57P")
_LOCK_TIMEOUT = "55P03"
_LASTING = re.compile(
    r"authentication failed|no password|does not exist|pg_hba|permi[st]|SSL|certificate|invalid"
)
_SERVER = "concat(inet_server_addr(), ':', inet_server_port())"
_ACTIVITY = """
    SELECT state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client',
        (SELECT min(relation::regclass::text) FROM pg_locks l
            WHERE l.pid = ours.pid AND (NOT granted OR locktype = 'tuple')),
        (SELECT string_agg(concat('process ', pid, ' (', concat_ws(', ', 'user ' || usename,
                nullif(application_name, ''), state,
                'open for ' || date_trunc('second', now() - xact_start)), ')'), ' and ')
            FROM pg_stat_activity WHERE pid = ANY (pg_blocking_pids(ours.pid)))
    FROM pg_stat_activity ours"""


class PostgresClient(ServerClient):
    """Connects to PostgreSQL through psycopg."""

    scheme = "postgresql"
    icon = "postgres"
    default_port = 5432

    def dataset(self, table: TableId) -> Dataset:
        default = self.address.parameters.get("currentschema", "public").partition(",")[0]
        schema = table.schema or (None if table.name == EVERY_TABLE else default)
        return self.dataset_at(self.address.database, schema, table.name)

    def connect(self, purpose: Purpose) -> Connection:
        self.check_filled()
        return _connect(self.address, self.options.timeout, purpose)


class PooledConnection(Connection):
    """A connection through a pooler, which may run each transaction in another session of the server.

    So every statement runs in a transaction that makes the settings for itself alone.
    """

    _in_transaction = False

    def begin(self) -> None:
        self._in_transaction = True
        super().begin()

    def commit(self) -> None:
        try:
            super().commit()
        finally:
            self._in_transaction = False

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self._in_transaction = False

    @contextmanager
    def explained(self) -> Iterator[None]:
        if self._in_transaction:
            with super().explained():
                yield
            return
        self.begin()
        try:
            with super().explained():
                yield
        except Exception:
            with suppress(SeaTunnelError):
                self.rollback()
            raise
        self.commit()


def _connect(address: Address, timeout: float, purpose: Purpose) -> Connection:
    raw = _open(address, timeout, purpose)
    explain = partial(_explain, address)
    reads = purpose in ("read", "describe", "follow")
    begin = f"BEGIN ISOLATION LEVEL {'REPEATABLE READ READ ONLY' if reads else 'READ COMMITTED'}"
    watchdog = Watchdog(raw.fileno(), address, timeout)
    connection = Connection(raw, explain, begin)
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        on_failure.callback(watchdog.close)
        with watchdog.waiting():
            process, server, is_lax = connection.rows(
                f"SELECT pg_backend_pid(), {_SERVER}, current_setting('synchronous_commit') = 'off'"
            )[0]
            # A pooler gives its clients a process id of its own making. It never shares a replication.
            is_pooled = process != raw.info.backend_pid and purpose != "follow"
            settings = _settings(address, timeout, reads=reads)
            if purpose == "stage" and not is_pooled:
                # Until `flush`. Behind a pooler the connection would outlive a crash that loses such rows.
                settings.append("synchronous_commit = off")
            elif is_lax and not reads:
                settings.append("synchronous_commit = on")
            if is_pooled:
                tag = os.urandom(6).hex()
                is_ours = f"starts_with(application_name, '{tag}')"
                settings.append(f"application_name = {_literal(f'{tag} {_application_name(address)}')}")
                begin = ";".join([begin, *(f"SET LOCAL {setting}" for setting in settings)])
                connection = PooledConnection(raw, explain, begin)
            else:
                is_ours = f"pid = {process}"
                connection.execute(";".join(f"SET {setting}" for setting in settings))
        on_failure.pop_all()
    if purpose == "follow":
        watchdog.close()  # the log has heartbeats
        return connection
    if purpose != "probe":
        watchdog.session = _Session(partial(_connect, address, timeout, "probe"), server, is_ours)
    connection.watch(watchdog)
    return connection


def _open(address: Address, timeout: float, purpose: Purpose) -> Any:
    psycopg = driver("psycopg", "postgres")
    given = address.parameters
    extras = {"sslmode": "verify-full"} if address.is_on("ssl") else {}
    extras |= {"replication": "database"} if purpose == "follow" else {}
    try:
        return psycopg.connect(
            host=address.host,
            port=address.port,
            dbname=address.database or None,
            user=address.user,
            password=address.password,
            connect_timeout=math.ceil(timeout),
            application_name=_application_name(address),
            client_encoding="UTF8",
            keepalives_idle=60,
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.RawCursor,
            **extras | {name: given[name] for name in _PASSED_ON if name in given},
        )
    except psycopg.Error as error:
        reason = re.sub(r"^.*failed: +(FATAL: +)?", "", str(error).partition("\n")[0])
        lasting = _LASTING.search(reason) and "SYSCALL" not in reason
        fix = "Check the url, the user and the password." if lasting else "Check the url and the server."
        kind = ConfigError if lasting else TransientError
        raise kind(f"cannot connect to {address}: {reason}. {fix}", option="url") from None


def lacks_encoding(connection: Connection) -> bool:
    """Whether the database is in SQL_ASCII, and so holds any bytes as text.

    The server ends a whole result at the first that is not UTF-8, unless it is told `ANY_BYTES`.
    """
    return bool(connection.raw.info.parameter_status("server_encoding") == "SQL_ASCII")


def _application_name(address: Address) -> str:
    return address.parameters.get("applicationname", "seatunnel")


def _settings(address: Address, timeout: float, *, reads: bool) -> list[str]:
    settings = [*_SETTINGS, f"lock_timeout = {math.ceil(timeout * 1000)}"]
    if names := re.findall(r'"((?:[^"]|"")+)"|([^,\s]+)', address.parameters.get("currentschema", "")):
        schemas = (quoted.replace('""', '"') or plain.lower() for quoted, plain in names)
        settings.append(f"search_path = {', '.join(map(_literal, schemas))}")
    if reads:
        settings.append("idle_in_transaction_session_timeout = 0")  # a snapshot waits for its readers
    return settings


def _literal(text: str) -> str:
    """In the form that does not depend on `standard_conforming_strings`, which is not yet set."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _explain(address: Address, error: Exception) -> SeaTunnelError | None:
    psycopg = driver("psycopg", "postgres")
    if not isinstance(error, psycopg.Error):
        return None
    state = error.sqlstate or ""
    message = (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")
    if state == _LOCK_TIMEOUT:
        # A wait for another transaction's row is on no table, and only the context names one.
        row = re.search(r'while \w+ (?:index )?tuple .* in relation "(.*)"', error.diag.context or "")
        return LockTimeoutError(f"{address}: {message}{f', at a row of {row[1]}' if row else ''}.")
    if state.startswith(_PASSING) or (not state and isinstance(error, psycopg.OperationalError)):
        return TransientError(f"{address}: {message}.")
    if state.startswith(("22", "23", "P0001", "54000")):
        hidden = re.sub(r'(: ".*| "[^"]*"(?= is out of range| for "| not recognized))', "", message)
        return RefusalError(hidden, error.diag.context or "")
    fix = f" Grant it to {address.user!r}." if state == "42501" else ""
    return SeaTunnelError(f"{address}: {message}.{fix}")


@dataclass(frozen=True)
class _Session(ServerSession):
    """A PostgreSQL session, found in `pg_stat_activity`."""

    connect: Callable[[], Connection]
    server: str
    is_ours: str
    """The condition that finds it in `pg_stat_activity`."""

    def look(self) -> Activity:
        with self.connect() as probe:
            if probe.value(f"SELECT {_SERVER}") != self.server:
                return Activity(is_busy=None)
            rows = probe.rows(f"{_ACTIVITY} WHERE {self.is_ours}")
        is_busy, table, blockers = rows[0] if rows else (False, None, None)
        lock = f"The lock on {table}" if table else "The lock"
        obstacle = f"{lock} is held by the transaction of {blockers}." if blockers else ""
        return Activity(is_busy, obstacle, is_locked=bool(blockers))

    def end(self) -> None:
        with self.connect() as probe:
            # Process ids are used again, so only a session that was there before the silence.
            probe.rows(
                f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {self.is_ours} "
                f"AND {_SERVER} = {_literal(self.server)} AND usename = current_user "
                "AND xact_start < now() - interval '3 seconds'"
            )
