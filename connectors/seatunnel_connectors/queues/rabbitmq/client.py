"""A connection to a RabbitMQ broker, with its faults put in words."""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import pika
from pika import exceptions
from pika.adapters.thread_safe_connection import Channel
from pika.adapters.utils.connection_workflow import AMQPConnectorException

from seatunnel_connectors.queues.partitions import PATIENCE_SECONDS
from seatunnel_connectors.queues.rabbitmq.options import BrokerOptions
from seatunnel_core.api import ConfigError, JobContext, SeaTunnelError, TransientError

_REFUSALS = (403, 405, 406)
_DAY_SECONDS = 86_400


class Client:
    """Connects when it is first used. The connection has a thread, so a slow job misses no heartbeat."""

    def __init__(self, options: BrokerOptions, job: JobContext) -> None:
        self._options = options
        self._job = job
        self._address = options.address
        self.server = f"{self._address.host}:{self._address.port}"
        self._asking: Channel | None = None

    @cached_property
    def _connection(self) -> pika.Connection:
        address, seconds = self._address, self._options.connection_timeout / 1000 or _DAY_SECONDS
        tls = pika.SSLOptions(self._options.tls_context(self._job), address.host) if address.is_tls else None
        parameters = pika.ConnectionParameters(
            address.host,
            address.port,
            address.virtual_host,
            pika.PlainCredentials(address.username, address.password.get_secret_value()),
            heartbeat=self._options.requested_heartbeat,
            ssl_options=tls,
            socket_timeout=seconds,
            stack_timeout=seconds,
            blocked_connection_timeout=PATIENCE_SECONDS,
        )
        return pika.Connection(parameters, timeout=seconds + 1)

    @contextmanager
    def channel(self) -> Iterator[Channel]:
        """A new channel, for the length of the block. Use it inside `errors`."""
        channel = self._connection.channel()
        try:
            yield channel
        except exceptions.ChannelWrongStateError as error:
            # The driver tells why the broker closed a channel only to a request that was waiting just then.
            raise getattr(channel._channel, "_closing_reason", None) or error from None
        channel.close()

    def count(self, queue: str) -> int | None:
        """How many messages a queue has ready, or None if there is no such queue."""
        with self.errors(f"look at the queue {queue!r}"):
            try:
                if self._asking is None or not self._asking.is_open:
                    self._asking = self._connection.channel()
                return int(self._asking.queue_declare(queue, passive=True).method.message_count or 0)
            except exceptions.ChannelClosedByBroker as error:
                # Its code would be the same if the queue's node were down.
                if "no queue" not in error.reply_text:
                    raise
                return None

    def missing(self, queue: str) -> ConfigError:
        """The error for a queue that is not there."""
        return ConfigError(
            f"there is no queue {queue!r} in the virtual host {self._address.virtual_host!r} at "
            f"{self.server}. Declare it, or correct the name.",
            option="queue_name",
        )

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        """Turn what the driver raises inside into one clear error."""
        try:
            yield
        except (exceptions.AMQPError, AMQPConnectorException, OSError, UnicodeError) as error:
            raise self._explain(error, f"cannot {doing} at {self.server}") from None

    def _explain(self, error: Exception, failure: str) -> SeaTunnelError:
        text = repr(error)
        if isinstance(error, exceptions.ChannelClosedByBroker):
            if error.reply_code in _REFUSALS or "no exchange" in error.reply_text:
                return ConfigError(f"{failure}: {error.reply_text}.")
        elif isinstance(error, exceptions.ShortStringTooLong):
            return ConfigError(f"{failure}: a name has at most 255 bytes. Shorten it.")
        # The driver guesses these two from when the connection ended, so the broker's own word is needed.
        elif "ACCESS_REFUSED" in text:
            return ConfigError(f"{failure}: the login is refused. Correct `username` and `password`.")
        elif "NOT_ALLOWED" in text:
            reason = "the virtual host is missing, or closed to this user. Correct it."
            return ConfigError(f"{failure}: {reason}", option="virtual_host")
        elif ssl.SSLCertVerificationError.__name__ in text:
            return ConfigError(f"{failure}: its certificate is not trusted. Set `tls_ca_path`.")
        elif isinstance(error, exceptions.ConnectionBlockedTimeout):
            return TransientError(f"{failure}: it is short of memory or disk, and takes no messages.")
        return TransientError(f"{failure}: {_cause(error).rstrip('.')}. Check the broker, and its address.")

    def close(self) -> None:
        """Close the connection. The broker puts back any message that was not acknowledged."""
        if connection := self.__dict__.pop("_connection", None):
            connection.abort(timeout=2)


def _cause(error: BaseException) -> str:
    """The innermost reason, which the driver wraps in several errors of its own."""
    inner = [*getattr(error, "exceptions", ()), getattr(error, "exception", None), *error.args]
    if wrapped := [cause for cause in inner if isinstance(cause, BaseException)]:
        return _cause(wrapped[-1])
    return str(getattr(error, "strerror", None) or error) or type(error).__name__
