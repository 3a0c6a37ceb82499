"""The options that the Clickhouse source and sink share, and their connection."""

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
from typing import Any, BinaryIO, ClassVar
from urllib.parse import quote, urlsplit
from zoneinfo import ZoneInfo

import clickhouse_connect
import pyarrow as pa
import urllib3
from clickhouse_connect.driver import httputil
from clickhouse_connect.driver.exceptions import Error, OperationalError
from pydantic import SecretStr, field_validator

from seatunnel_core.api import ConfigError, Dataset, JobContext, SeaTunnelError, TransientError, option
from seatunnel_core.kit.http.patience import make_patient
from seatunnel_core.kit.options import TlsOptions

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


class ClickhouseOptions(TlsOptions):
    aliases: ClassVar = {
        "clickhouse.config.ssl": "tls",
        "clickhouse.ssl": "tls",
        "clickhouse.socket_timeout": "socket_timeout_ms",
    }

    host: str = option(
        doc="`host:port` of the HTTP interface. Of several, with commas, the first that answers."
    )
    database: str = option("default", min_length=1, doc="The database.")
    username: str = option("default", doc="The user.")
    password: SecretStr | None = option(None, doc="The password.")
    tls: bool = option(False, doc="Connect with TLS. So does a host that starts with `https://`.")
    server_time_zone: str | None = option(
        None, doc="The zone of a DateTime column that names none. The default is the server's."
    )
    config: dict[str, str] = option(
        {},
        key="clickhouse.config",
        doc="Settings for each query. `ssl` and `socket_timeout` are understood too.",
    )
    socket_timeout_ms: int = option(
        300_000, ge=1, doc="How long the server may stay silent, unless it says that the query is running."
    )

    @field_validator("host")
    @classmethod
    def _are_addresses(cls, hosts: str) -> str:
        form = r"\s*(https?://)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?/?\s*"
        if "${" not in hosts and not all(re.fullmatch(form, host) for host in hosts.split(",")):
            raise ValueError("write it as host:port, with commas between several")
        return hosts

    @field_validator("server_time_zone")
    @classmethod
    def _is_a_zone(cls, zone: str) -> str:
        try:
            return ZoneInfo(zone).key
        except (KeyError, OSError):
            raise ValueError("it must name a time zone, such as Europe/Paris") from None

    @property
    def urls(self) -> list[str]:
        scheme = "https" if self.tls or self.config.get("ssl") == "true" else "http"
        hosts = (host.strip().rstrip("/") for host in self.host.split(","))
        urls = (host if "://" in host else f"{scheme}://{host}" for host in hosts)
        return [
            u if re.search(r":\d+$", u) else f"{u}:{8443 if u.startswith('https') else 8123}" for u in urls
        ]

    def dataset(self, database: str, table: str) -> Dataset:
        server = min(self.urls).partition("://")[2].lower()
        uri = f"clickhouse://{server}/{quote(database, safe='')}/{quote(table, safe='')}"
        return Dataset(uri, (database, table), ("clickhouse",), table_name=f"{database}.{table}")


def quoted(*names: str) -> str:
    return ".".join(f"`{_escaped(name)}`" for name in names)


def literal(text: str) -> str:
    return f"'{_escaped(text)}'"


def _escaped(text: str) -> str:
    return re.sub(r"[`'\\\x00-\x1f]", lambda match: f"\\x{ord(match[0]):02x}", text)


class DeniedError(SeaTunnelError):
    """The user lacks a right."""


class _Body:
    """Arrow takes the end of its input for the end of a stream, even with no mark that says so."""

    closed = ran_dry = False

    def __init__(self, reply: BinaryIO) -> None:
        self._reply = reply

    def read(self, size: int) -> bytes:
        data = self._reply.read(size)
        self.ran_dry |= len(data) < size
        return data


class Server:
    """Connects when it is first used, and again after a lost connection. Threads may share it."""

    def __init__(
        self,
        options: ClickhouseOptions,
        job: JobContext,
        url: str | None = None,
        *,
        reads_own_writes: bool = False,
    ) -> None:
        self._reads_own_writes = reads_own_writes
        self._options = options
        self._job = job
        self._urls = [url] if url else options.urls
        self._client: Any = None
        self.url = self._urls[0]

    def run(self, statement: str, **settings: object) -> None:
        with self._explained():
            self._connected().raw_query(statement, settings=settings, use_database=False)

    def remove(self, statement: str, **settings: object) -> None:
        """Lifts the limit on what may be dropped, if that is allowed: a replaced table can be of any size."""
        with self._explained():
            limit = self._connected().server_settings.get("max_table_size_to_drop")
        self.run(statement, **settings, **({limit.name: 0} if limit and not limit.readonly else {}))

    def rows(self, query: str) -> list[list[Any]]:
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
        statement = f"INSERT INTO {table} ({', '.join(map(quoted, data.column_names))}) FORMAT ArrowStream\n"
        messages = (memoryview(part.serialize()) for part in (data.schema, *data.to_batches()))
        # As an iterator, also because the driver would send bytes again after a lost reply.
        body = itertools.chain([statement.encode()], messages, [_END_OF_STREAM])
        with self._explained():
            self._connected().raw_insert(insert_block=body, settings=settings)

    def time_zone(self) -> str:
        return self._options.server_time_zone or self.rows("SELECT timezone()")[0][0]

    def _connected(self) -> Any:
        if client := self._client:
            return client
        for url in self._urls[:-1]:
            with suppress(OperationalError):
                return self._connect(url)
        return self._connect(self._urls[-1])

    @property
    def timeout_seconds(self) -> float:
        given = self._options.config.get("socket_timeout", "")
        return (int(given) if given.isdecimal() else self._options.socket_timeout_ms) / 1000

    def _connect(self, url: str) -> Any:
        self.url, pools = url, self._pools(url)
        make_patient(pools, partial(self._is_running, url))
        client = self._open(url, pools)
        # Behind a load balancer, as in ClickHouse Cloud, each request may reach another replica.
        setting = (
            client.server_settings.get("select_sequential_consistency") if self._reads_own_writes else None
        )
        if setting and not setting.readonly and setting.name not in self._options.config:
            client.set_client_setting(setting.name, 1)
        self._client = client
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
            self._client = None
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
