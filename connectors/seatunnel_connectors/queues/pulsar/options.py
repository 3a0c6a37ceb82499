"""The options of the Pulsar source and sink."""

from __future__ import annotations

import re
from typing import ClassVar, Literal, Self
from urllib.parse import quote

from pydantic import SecretStr, field_validator, model_validator

from seatunnel_connectors.queues.options import TableOptions
from seatunnel_connectors.queues.sink import QueueSinkOptions
from seatunnel_core.api import ConfigError, Dataset, option
from seatunnel_core.kit.http.client import Address
from seatunnel_core.kit.java.patterns import Regex
from seatunnel_core.kit.options import TlsOptions

_SCHEME = "persistent://"
_TOKENS = "org.apache.pulsar.client.impl.auth.AuthenticationToken"


def full_name(topic: str, key: str = "topic") -> str:
    """A topic, or a pattern of topics, as `persistent://tenant/namespace/name`."""
    path = topic.removeprefix(_SCHEME) if "/" in topic else f"public/default/{topic}"
    if not re.fullmatch(r"[\w=:.-]+/[\w=:.-]+/[^/]+", path):
        reason = f"{topic!r} must be a name, or like persistent://tenant/namespace/name. Correct it."
        raise ConfigError(reason, option=key)
    return _SCHEME + path


def parts_of(topic: str) -> list[str]:
    """The tenant, the namespace and the name of a topic."""
    return full_name(topic).removeprefix(_SCHEME).split("/")


class ClusterOptions(TlsOptions):
    """The options that say how to reach the cluster."""

    service_url: str = option(
        key="client.service-url", doc="`pulsar://host:port` or `pulsar+ssl://`, with commas between hosts."
    )
    admin_url: Address = option(key="admin.service-url", doc="The address of the admin API.")
    auth_class: str | None = option(
        None, key="auth.plugin-class", doc="To log in with a token: `token`, or the name of its Java class."
    )
    auth_params: SecretStr | None = option(None, key="auth.params", doc="`token:TOKEN`, or `file:PATH`.")

    @field_validator("service_url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        if not re.fullmatch(r"pulsar(\+ssl)?://[\w.,:\[\]-]+/?", url):
            raise ValueError("it must be like pulsar://host:6650")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _logs_in_with_a_token(self) -> Self:
        if bool(self.auth_class) != bool(self.auth_params):
            raise ValueError("give both `auth.plugin-class` and `auth.params`, or neither")
        if self.auth_class not in (None, "", "token", _TOKENS):
            raise ValueError(f"the only `auth.plugin-class` that is supported is {_TOKENS}")
        return self

    def dataset(self, topic: str) -> Dataset:
        """The dataset of one of the cluster's topics."""
        parts = parts_of(topic)
        path = "/".join(quote(part, safe="") for part in parts)
        return Dataset(
            f"pulsar://{self.service_url.partition('://')[2]}/{path}", ("pulsar", *parts), ("pulsar",)
        )


class TopicOptions(TableOptions):
    """The options of one table of the source: its topics, their format, and where to start and stop."""

    topic: str | None = option(None, doc="Topics, with commas.")
    pattern: Regex | None = option(
        None, key="topic-pattern", doc="A regular expression for whole names of one namespace's topics."
    )
    table_path: str | None = option(None, doc="The table's id.")
    subscription: str | None = option(
        None, key="subscription.name", min_length=1, doc="The subscription that holds unread messages."
    )
    start_mode: Literal["EARLIEST", "LATEST", "SUBSCRIPTION", "TIMESTAMP"] = option(
        "LATEST", key="cursor.startup.mode", doc="Where to start when the job has no position yet."
    )
    start_timestamp: int | None = option(
        None, key="cursor.startup.timestamp", ge=0, doc="The first publish time, in milliseconds since 1970."
    )
    reset_mode: Literal["EARLIEST", "LATEST"] = option(
        "LATEST", key="cursor.reset.mode", doc="Where SUBSCRIPTION starts if there is no such subscription."
    )
    stop_mode: Literal["NEVER", "LATEST", "TIMESTAMP"] = option(
        "NEVER", key="cursor.stop.mode", doc="Where to stop. In a BATCH job, NEVER is as LATEST."
    )
    stop_timestamp: int | None = option(
        None, key="cursor.stop.timestamp", ge=0, doc="Stop before this publish time, which must be past."
    )
    skip_expired: bool = option(False, doc="Warn and go on, where unread messages may have been removed.")


class PulsarSourceOptions(TopicOptions, ClusterOptions):
    """The options of the Pulsar source. They are also those of its one table, or the defaults for several."""

    ignored: ClassVar = ("poll.timeout", "poll.interval", "poll.batch.size")

    tables_configs: list[TopicOptions] = option(
        [],
        doc="Several tables, each with its own `topic` or `topic-pattern`, and any other option of a table.",
    )
    discovery_millis: int = option(
        -1,
        key="topic-discovery.interval",
        doc="How often a running stream looks for new partitions and topics. Every run looks when it starts.",
    )
    incremental: bool = option(False, doc="In a BATCH job, go on from where the last run committed.")


class PulsarSinkOptions(QueueSinkOptions, ClusterOptions):
    """The options of the Pulsar sink."""

    ignored: ClassVar = ("transaction_timeout", "multi_table_sink_replica")

    topic: str = option("${table_full_name}", doc="The topic.")
    semantics: Literal["NON", "AT_LEAST_ONCE", "EXACTLY_ONCE"] = option(
        "AT_LEAST_ONCE", doc="`NON` is at least once too, and `EXACTLY_ONCE` is refused."
    )
    properties: dict[str, str] = option({}, key="pulsar.config", doc="Labels for the producer.")
    routing: Literal["RoundRobinPartition", "SinglePartition"] = option(
        "RoundRobinPartition", key="message.routing.mode", doc="Where messages with no key go."
    )
    partition_key_fields: list[str] = option([], doc="The columns that make a message's key, as JSON.")

    @property
    def key_fields(self) -> list[str]:
        """The columns that make a message's key."""
        return self.partition_key_fields
