"""The options that the Redis source and sink share, and their connection."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, Self
from urllib.parse import quote

import redis
from pydantic import SecretStr, model_validator
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.retry import Retry

from seatunnel_core.api import ConfigError, Dataset, JobContext, SeaTunnelError, TransientError, option
from seatunnel_core.kit.options import TlsOptions

_TIMEOUT_SECONDS = 60
_MAY_PASS = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.exceptions.ClusterError)
_MOVED = redis.exceptions.AskError


class RedisOptions(TlsOptions):
    aliases: ClassVar = {"password": "auth"}

    host: str | None = option(None, doc="The server.")
    port: int = option(6379, ge=1, le=65535, doc="Its port.")
    mode: Literal["single", "cluster"] = option("single", doc="Whether it is a Redis Cluster.")
    nodes: list[str] = option([], doc="Some of a cluster's nodes, as `host:port`.")
    user: str | None = option(None, doc="The user.")
    auth: SecretStr | None = option(None, doc="The password.")
    db_num: int = option(0, ge=0, doc="The database. A cluster has only 0.")
    tls: bool = option(False, doc="Connect with TLS.")
    data_type: Literal["key", "string", "hash", "list", "set", "zset", "stream"] = option(
        doc="What the keys hold. `key` is `string`."
    )
    batch_size: int = option(
        10, ge=1, doc="Keys or rows in one round trip. Fewer than 1,000 are taken as 1,000."
    )

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not (self.host or (self.mode == "cluster" and self.nodes)):
            raise ValueError("it needs a host, or for a cluster its nodes")
        if not all(node.rpartition(":")[2].isdecimal() for node in self.nodes):
            raise ValueError("write each of the nodes as host:port")
        if self.mode == "cluster" and self.db_num:
            raise ValueError("a cluster has only the database 0, so remove db_num")
        if not self.tls and (self.tls_ca_path or self.tls_certificate_path):
            raise ValueError("certificates are named and TLS is off, so set tls = true")
        return self

    @property
    def kind(self) -> str:
        return "string" if self.data_type == "key" else self.data_type

    @property
    def page_size(self) -> int:
        return max(self.batch_size, 1000)

    @property
    def addresses(self) -> list[tuple[str, int]]:
        listed = (node.rpartition(":") for node in (self.nodes if self.mode == "cluster" else ()))
        return [(host, int(port)) for host, _, port in listed] or [(self.host or "", self.port)]

    def dataset(self, keys: str) -> Dataset:
        host, port = min(self.addresses)
        uri = f"redis://{quote(host.lower())}:{port}/{self.db_num}/{quote(keys, safe='')}"
        return Dataset(uri, ("redis", str(self.db_num), keys.replace("*", "_")), ("redis",))


def open_client(options: RedisOptions, job: JobContext) -> Any:
    settings: dict[str, Any] = {
        "username": options.user,
        "password": options.auth and options.auth.get_secret_value(),
        "socket_timeout": _TIMEOUT_SECONDS,
        "socket_connect_timeout": _TIMEOUT_SECONDS,
        "protocol": 2,
    }
    if options.tls:
        context = options.tls_context(job)
        settings |= {
            "ssl": True,
            "ssl_cert_reqs": context.verify_mode,
            "ssl_check_hostname": context.check_hostname,
        }
        for name, path in (
            ("ssl_ca_certs", options.tls_ca_path),
            ("ssl_certfile", options.tls_certificate_path),
        ):
            settings[name] = path and str(job.resolve(path))
    with explained(options):
        if options.mode == "cluster":
            nodes = [ClusterNode(*address) for address in options.addresses]  # type: ignore[no-untyped-call]
            return redis.RedisCluster(startup_nodes=nodes, **settings)
        # The runtime tries again, and says so.
        return redis.Redis(*options.addresses[0], options.db_num, retry=Retry(NoBackoff(), 0), **settings)


@contextmanager
def explained(options: RedisOptions) -> Iterator[None]:
    """The driver's own messages may quote a command with its values."""
    server = "{}:{}".format(*options.addresses[0])
    try:
        yield
    except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
        cause = error.__cause__ if isinstance(error.__cause__, redis.RedisError) else error
        reason = str(cause).rpartition("caused error: ")[2].rstrip(".")
        if isinstance(cause, redis.AuthenticationError):
            raise ConfigError(
                f"{server} refuses the login. Check `user` and `auth`.", option="auth"
            ) from None
        if "CERTIFICATE" in reason:
            raise ConfigError(f"no TLS connection to {server}: {reason}. Check tls_ca_path.") from None
        if isinstance(cause, (*_MAY_PASS, _MOVED)):
            raise TransientError(f"cannot use {server}: {reason}. Check the server.") from None
        hint = "Check data_type and the keys." if "WRONGTYPE" in reason else "Check the job and the server."
        raise SeaTunnelError(f"{server} refuses: {reason}. {hint}") from None
