"""Opens the driver's client for a Redis server or cluster, and words its errors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.retry import Retry

from seatunnel_connectors.redis.options import RedisOptions
from seatunnel_core.api import ConfigError, JobContext, SeaTunnelError, TransientError

_TIMEOUT_SECONDS = 60
_MAY_PASS = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.exceptions.ClusterError)
_MOVED = redis.exceptions.AskError


def open_client(options: RedisOptions, job: JobContext) -> Any:
    """Make the driver's client, which the caller closes. That of a cluster connects at once."""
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
        if options.tls_ca_path:
            settings["ssl_ca_certs"] = str(job.resolve(options.tls_ca_path))
        if options.tls_certificate_path:
            settings["ssl_certfile"] = str(job.resolve(options.tls_certificate_path))
    with explained(options):
        if options.mode == "cluster":
            nodes = [ClusterNode(*address) for address in options.addresses]  # type: ignore[no-untyped-call]
            return redis.RedisCluster(startup_nodes=nodes, **settings)
        # The driver must not retry: the runtime does, and logs it.
        return redis.Redis(*options.addresses[0], options.db_num, retry=Retry(NoBackoff(), 0), **settings)


@contextmanager
def explained(options: RedisOptions) -> Iterator[None]:
    """Raise the driver's errors inside the block as ones that say what to change.

    The part of a message that quotes the command is dropped, since it holds values.
    """
    host, port = options.addresses[0]
    server = f"{host}:{port}"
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
