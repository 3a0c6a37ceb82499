"""The options of the RabbitMQ source and sink."""

from __future__ import annotations

from contextlib import suppress
from typing import ClassVar, NamedTuple, Self
from urllib.parse import SplitResult, quote, unquote, urlsplit

from pydantic import SecretStr, model_validator

from seatunnel_connectors.queues.options import TableOptions
from seatunnel_connectors.queues.sink import QueueSinkOptions
from seatunnel_core.api import Dataset, option
from seatunnel_core.kit.options import TlsOptions

_TUNING = (
    "AUTOMATIC_RECOVERY_ENABLED",
    "automatic_recovery_enabled",
    "network_recovery_interval",
    "topology_recovery_enabled",
    "requested_channel_max",
    "requested_frame_max",
    "rabbitmq.config",
)


class Address(NamedTuple):
    """Where a broker is, and who logs in."""

    host: str
    port: int
    virtual_host: str
    is_tls: bool
    username: str
    password: SecretStr


def _parsed(text: str) -> SplitResult:
    with suppress(ValueError):  # whose text may quote a part of the password
        url = urlsplit(text)
        if url.scheme in ("amqp", "amqps") and url.port != 0 and not (url.query or url.fragment):
            return url
    raise ValueError("`url` must be like amqp://user:password@host:port/vhost, with its parts escaped")


class BrokerOptions(TlsOptions):
    """The options that say how to reach the broker."""

    aliases: ClassVar = {"uri": "url"}

    host: str | None = option(None, min_length=1, doc="The broker. Give this or `url`.")
    port: int | None = option(None, ge=1, le=65535, doc="Its port. The default is 5672, or 5671 with TLS.")
    virtual_host: str = option("/", doc="The virtual host.")
    username: str = option("guest", doc="The user.")
    password: SecretStr | None = option(None, doc="The password. The default is `guest`.")
    url: SecretStr | None = option(
        None, doc="`amqp://user:password@host:port/vhost`, or `amqps://`. The parts that it has win."
    )
    ssl: bool = option(False, doc="Connect with TLS.")
    connection_timeout: int = option(10_000, ge=0, doc="Milliseconds to wait for a connection. 0 is a day.")
    requested_heartbeat: int = option(
        30, ge=0, le=65535, doc="Seconds of silence after which either side drops the connection."
    )

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not self.address.host:
            raise ValueError("give `host` or `url`")
        return self

    @property
    def address(self) -> Address:
        """The parts of `url`, and the other options for those that it lacks."""
        url = _parsed(self.url.get_secret_value() if self.url else "amqp://")
        is_tls = self.ssl or url.scheme == "amqps"
        return Address(
            url.hostname or self.host or "",
            url.port or self.port or (5671 if is_tls else 5672),
            unquote(url.path[1:]) or self.virtual_host,
            is_tls,
            unquote(url.username or "") or self.username,
            SecretStr(unquote(url.password)) if url.password else self.password or SecretStr("guest"),
        )

    def dataset(self, *names: str) -> Dataset:
        """The dataset of a queue or, given a second name, of an exchange's routing key."""
        host, port, virtual_host, *_ = self.address
        path = "/".join(quote(part, safe="") for part in (virtual_host, *names))
        return Dataset(f"amqp://{quote(host.lower())}:{port}/{path}", ("rabbitmq", *names), ("rabbitmq",))


class QueueOptions(TableOptions):
    """The options of one table of the source."""

    queue_name: str | None = option(None, min_length=1, doc="The queue, which must exist.")


class RabbitSourceOptions(QueueOptions, BrokerOptions):
    """The options of the RabbitMQ source. Without `tables_configs`, they are also those of its one table."""

    aliases: ClassVar = {**QueueOptions.aliases, **BrokerOptions.aliases}
    ignored: ClassVar = (*_TUNING, "delivery_timeout", "durable", "passive", "exchange", "routing_key")
    # Such a queue would be deleted, with its messages, between two runs.
    unsupported: ClassVar = {
        **BrokerOptions.unsupported,
        "exclusive": False,
        "auto_delete": False,
        "use_correlation_id": False,
    }

    tables_configs: list[QueueOptions] = option(
        [], doc="Several tables, each with its own `queue_name`, and any of the options of a format."
    )
    prefetch_count: int = option(
        10_000, ge=0, le=65535, doc="The most messages that are taken at once, and so may be repeated."
    )
    ends: bool = option(False, key="for_e2e_testing", doc="End a stream when the queue has been read.")


class RabbitSinkOptions(QueueSinkOptions, BrokerOptions):
    """The options of the RabbitMQ sink."""

    ignored: ClassVar = (*_TUNING, "for_e2e_testing", "use_correlation_id", "multi_table_sink_replica")
    # Such a queue would be deleted, with its messages, as the job ends.
    unsupported: ClassVar = {**BrokerOptions.unsupported, "exclusive": False}

    queue_name: str | None = option(None, min_length=1, doc="The queue. It is declared if it is missing.")
    exchange: str = option("", doc="The exchange for `routing_key`, which must exist.")
    routing_key: str = option("", doc="With this, messages go through `exchange`, and not to `queue_name`.")
    passive: bool = option(False, doc="Never declare the queue.")
    durable: bool = option(True, doc="A queue that the sink declares outlasts a restart of the broker.")
    auto_delete: bool = option(False, doc="It is deleted when its last consumer leaves.")

    @property
    def route(self) -> tuple[str, str]:
        """The exchange and the routing key of each message."""
        if self.queue_name and not self.routing_key:
            return "", self.queue_name
        return self.exchange, self.routing_key
