"""The connection to ClickHouse, the quoting of its SQL, and the words for its errors."""

from __future__ import annotations

import itertools
import json
import logging
import math
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO
from urllib.parse import urlsplit
from uuid import uuid4

import clickhouse_connect
import pyarrow as pa
import urllib3
from clickhouse_connect.driver import httputil
from clickhouse_connect.driver.exceptions import Error, OperationalError

from seatunnel_connectors.clickhouse.options import ClickhouseOptions
from seatunnel_core.api import ConfigError, JobContext, SeaTunnelError, TransientError
from seatunnel_core.kit.http.patience import make_patient

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_BAD_LOGIN = {192, 193, 194, 516}
_NOT_THERE = {60, 81}
# Timeouts, too many queries or parts, the network, memory, a replica that is read-only or behind, Keeper, an
# unknown outcome.
_MAY_PASS = {159, 202, 203, 209, 210, 241, 242, 252, 285, 289, 319, 425, 999}
_DENIED = {164, 497}
_THROWN = 395
STALE = "this replica lacks some of the staged rows"
"""For a statement to throw. Another try may reach a replica that has them."""

# It logs each lost connection, which the runtime reports anyway.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())


def quoted(*names: str) -> str:
    """A name, or a database's and a table's, as an identifier in SQL."""
    return ".".join(f"`{_escaped(name)}`" for name in names)


def literal(text: str) -> str:
    """Text as a string in SQL."""
    return f"'{_escaped(text)}'"


def _escaped(text: str) -> str:
    return re.sub(r"[`'\\\x00-\x1f]", lambda match: f"\\x{ord(match[0]):02x}", text)


def insert_settings(token: str | None = None) -> dict[str, object]:
    """The settings of an insert. It needs a token, or the server drops a block that resembles another."""
    token = token or uuid4().hex
    return {"insert_deduplication_token": token, "async_insert": 0, "max_partitions_per_insert_block": 0}


class DeniedError(SeaTunnelError):
    """The user lacks a right."""


class _Body:
    """A reply that notes if it runs dry, which Arrow would take for the proper end of a stream."""

    closed = ran_dry = False

    def __init__(self, reply: BinaryIO) -> None:
        self._reply = reply

    def read(self, size: int) -> bytes:
        data = self._reply.read(size)
        self.ran_dry |= len(data) < size
        return data


class Client:
    """Sends SQL to a server.

    It connects when first used and after a lost connection. Threads may share it.
    """

    def __init__(
        self, options: ClickhouseOptions, job: JobContext, *, reads_own_writes: bool = False
    ) -> None:
        self._reads_own_writes = reads_own_writes
        self._options = options
        self._job = job
        self.urls = options.urls
        self._driver: Any = None
        self.url = self.urls[0]

    def run(self, statement: str, **settings: object) -> None:
        """Run a statement with these settings."""
        with self._explained():
            self._connected().raw_query(statement, settings=settings, use_database=False)

    def remove(self, statement: str, **settings: object) -> None:
        """Run a statement that drops data, with the limit on a dropped table's size lifted if that is
        allowed.
        """
        with self._explained():
            limit = self._connected().server_settings.get("max_table_size_to_drop")
        self.run(statement, **settings, **({limit.name: 0} if limit and not limit.readonly else {}))

    def rows(self, query: str) -> list[list[Any]]:
        """The rows of a small query, as JSON has them."""
        with self._explained():
            reply = self._connected().raw_query(query, fmt="JSONCompactEachRow", use_database=False)
        return [json.loads(line) for line in reply.splitlines()]

    def describe(self, query: str) -> list[tuple[str, str]]:
        """The names and types of a query's columns."""
        with self._explained():
            reply = self._connected().raw_query(
                f"DESCRIBE (\n{query}\n)", settings={"database": self._options.database}, fmt="JSONEachRow"
            )
        return [(column["name"], column["type"]) for column in map(json.loads, reply.splitlines())]

    def stream(self, query: str) -> Iterator[pa.RecordBatch]:
        """The rows of a query of any size. Raises TransientError if the answer breaks off."""
        settings = {"database": self._options.database}
        with (
            self._explained(),
            self._connected().raw_stream(query, settings=settings, fmt="ArrowStream") as reply,
        ):
            try:
                yield from pa.ipc.open_stream(body := _Body(reply))
                is_whole = not body.ran_dry and not reply.read(1)
            except (pa.ArrowException, OSError, urllib3.exceptions.HTTPError):
                is_whole = False
        if not is_whole:  # once rows are under way, the server can only break off
            raise TransientError(
                f"{self.url} broke off its answer. See system.query_log there for the cause."
            )

    def insert(self, table: str, data: pa.Table, **settings: object) -> None:
        """Add rows to a table whose name is already quoted. They are sent once, whatever happens."""
        statement = f"INSERT INTO {table} ({', '.join(map(quoted, data.column_names))}) FORMAT ArrowStream\n"
        messages = (memoryview(part.serialize()) for part in (data.schema, *data.to_batches()))
        # As an iterator, also because the driver would send bytes again after a lost reply.
        body = itertools.chain([statement.encode()], messages, [_END_OF_STREAM])
        with self._explained():
            self._connected().raw_insert(insert_block=body, settings=settings)

    def time_zone(self) -> str:
        """The zone of a DateTime column that names none."""
        return self._options.server_time_zone or self.rows("SELECT timezone()")[0][0]

    def _connected(self) -> Any:
        if client := self._driver:
            return client
        for url in self.urls[:-1]:
            with suppress(OperationalError):
                return self._connect(url)
        return self._connect(self.urls[-1])

    @property
    def timeout_seconds(self) -> float:
        """How long the server may stay silent."""
        given = self._options.config.get("socket_timeout", "")
        return (int(given) if given.isdecimal() else self._options.socket_timeout_ms) / 1000

    def _connect(self, url: str) -> Any:
        self.url, pools = url, self._pools(url)
        make_patient(pools, "query_id", partial(self._is_running, url))
        client = self._open(url, pools)
        # Behind a load balancer, as in ClickHouse Cloud, each request may reach another replica.
        setting = (
            client.server_settings.get("select_sequential_consistency") if self._reads_own_writes else None
        )
        if setting and not setting.readonly and setting.name not in self._options.config:
            client.set_client_setting(setting.name, 1)
        self._driver = client
        return client

    def _is_running(self, url: str, query_id: str) -> bool:
        """Progress headers are not enough: a mutation sends none, nor does an answer that has begun."""
        query = f"SELECT count() FROM system.processes WHERE query_id = {literal(query_id)}"
        with suppress(Error), self._pools(url) as pools:
            return bool(self._open(url, pools).raw_query(query, use_database=False).strip() == b"1")
        return False

    def _open(self, url: str, pools: urllib3.PoolManager) -> Any:
        options, parts = self._options, urlsplit(url)
        return clickhouse_connect.get_client(
            interface=parts.scheme,
            host=parts.hostname,
            port=parts.port or 0,
            username=options.username,
            password=options.password.get_secret_value() if options.password else "",
            settings={k: v for k, v in options.config.items() if k not in ("ssl", "socket_timeout")},
            pool_mgr=pools,
            send_receive_timeout=math.ceil(self.timeout_seconds),
            compress=False,
            query_retries=0,
            autogenerate_session_id=False,
        )

    def _pools(self, url: str) -> urllib3.PoolManager:
        parts = urlsplit(url)
        if parts.scheme == "http":
            settings = httputil.get_pool_manager_options()
            if proxy := httputil.check_env_proxy("http", parts.hostname or "", parts.port or 0):
                return urllib3.ProxyManager(proxy if "://" in proxy else f"http://{proxy}", **settings)
            return urllib3.PoolManager(**settings)
        context = self._options.tls_context(self._job)
        names: Mapping[str, Any] = {} if context.check_hostname else {"assert_hostname": False}
        verify = self._options.tls_verify_certificate
        return urllib3.PoolManager(
            **httputil.get_pool_manager_options(verify=verify, ssl_context=context, **names)
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise self._explain(error) from None

    def _explain(self, error: Error) -> SeaTunnelError:
        code, text = getattr(error, "code", None), str(error)
        if code in _BAD_LOGIN or re.search("HTTP status 40[13]", text):
            return ConfigError(
                f"{self.url} refuses the login. Check `username` and `password`.", option="password"
            )
        # What follows these words quotes rows, or is for the server's makers.
        reason = re.split(
            r"Column values:|\(version |\(for url |Stack trace", text.rpartition("DB::Exception: ")[2]
        )
        message = f"{self.url} answered: {' '.join(reason[0].split())[:500].rstrip('.')}."
        if code in _DENIED:
            return DeniedError(f"{message} Check the user's rights.")
        if code == _THROWN and STALE in text:
            return TransientError(f"{self.url} answered that {STALE}. Check that `host` is one server.")
        if code in _MAY_PASS or re.search("HTTP status (429|50[234])", text):
            return TransientError(f"{message} Check the server.")
        if code is None and isinstance(error, OperationalError):
            self._driver = None
            cause: BaseException = error
            while inner := cause.__cause__ or cause.__context__:
                cause = inner
            if isinstance(cause, ssl.SSLCertVerificationError):
                return ConfigError(
                    f"no TLS connection to {self.url}: {cause.verify_message}. Check tls_ca_path."
                )
            why = getattr(cause, "strerror", None) or type(cause).__name__
            return TransientError(f"cannot reach {self.url} ({why}). Check `host`, `tls` and the server.")
        return SeaTunnelError(
            f"{message} Check {'the names' if code in _NOT_THERE else 'the job and the table'}."
        )
