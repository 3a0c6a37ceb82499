"""The options of the RocketMQ source and sink."""

from __future__ import annotations

import re
from typing import ClassVar, Literal, Self

from pydantic import SecretStr, field_validator, model_validator

from seatunnel_connectors.queues.options import TableOptions
from seatunnel_connectors.queues.sink import QueueSinkOptions
from seatunnel_core.api import ConfigError, Dataset, Options, option

_DELIMITER = {"field.delimiter": "field_delimiter"}


class ClusterOptions(Options):
    """The options that say how to reach the cluster."""

    servers: str = option(key="name.srv.addr", doc="The name servers: `host:port`, with semicolons.")
    signs: bool = option(False, key="acl.enabled", doc="Sign each request with the two keys.")
    access_key: str | None = option(None, key="access.key", doc="The user.")
    secret_key: SecretStr | None = option(None, key="secret.key", doc="Its secret.")

    @field_validator("servers")
    @classmethod
    def _in_one_spelling(cls, servers: str) -> str:
        addresses = sorted({server.strip() for server in re.split("[;,]", servers)} - {""})
        found = [re.fullmatch(r"(?:[\w.-]+|\[[\w:.]+\]):(\d{1,5})", address) for address in addresses]
        if not found or not all(match and int(match[1]) < 1 << 16 for match in found):
            raise ValueError('it must be like "host:9876", or several of those with semicolons')
        return ";".join(addresses)

    @model_validator(mode="after")
    def _has_both_keys(self) -> Self:
        if self.signs and not (self.access_key and self.secret_key):
            raise ValueError("`acl.enabled` needs `access.key` and `secret.key`")
        return self

    def dataset(self, topic: str, key: str) -> Dataset:
        """The dataset of a topic, which the option `key` names. Raises ConfigError for an illegal name."""
        if not re.fullmatch(r"[\w%|-]{1,127}", topic, re.ASCII) and "${" not in topic:
            reason = (
                f"a topic's name has up to 127 letters, digits, dashes and underscores, unlike {topic!r}."
            )
            raise ConfigError(reason, option=key)
        return Dataset(f"rocketmq://{self.servers}/{topic}", ("rocketmq", topic), ("rocketmq",))


class TopicOptions(TableOptions):
    """The options of one table of the source: its topics, their format, and where to start."""

    aliases: ClassVar = {**TableOptions.aliases, **_DELIMITER}

    topics: str | None = option(None, doc="Topics, with commas.")
    tags: str | None = option(None, doc="Read only the messages with one of these tags, with commas.")
    ignore_parse_errors: bool = option(False, doc="The same as format_error_handle_way = skip.")
    start_mode: Literal[
        "CONSUME_FROM_GROUP_OFFSETS",
        "CONSUME_FROM_FIRST_OFFSET",
        "CONSUME_FROM_LAST_OFFSET",
        "CONSUME_FROM_TIMESTAMP",
        "CONSUME_FROM_SPECIFIC_OFFSETS",
    ] = option("CONSUME_FROM_GROUP_OFFSETS", key="start.mode", doc="Where a job with no position starts.")
    start_timestamp: int | None = option(
        None, key="start.mode.timestamp", ge=0, doc="Milliseconds since 1970, not in the future."
    )
    start_offsets: dict[str, int] = option(
        {},
        key="start.mode.offsets",
        doc="Offsets by topic and queue: `{ orders-0 = 50 }`. Other queues are read from their start.",
    )

    @property
    def skips_errors(self) -> bool:
        """Whether a malformed message is passed over."""
        return self.ignore_parse_errors or super().skips_errors


class RocketSourceOptions(TopicOptions, ClusterOptions):
    """The options of the RocketMQ source. They are those of its one table, or the defaults for several."""

    aliases: ClassVar = {**TopicOptions.aliases, "table_list": "tables_configs"}
    ignored: ClassVar = ("batch.size", "consumer.poll.timeout.millis")

    tables_configs: list[TopicOptions] = option(
        [], doc="Several tables, each with its own `topics`, and any other option of a table."
    )
    group: str = option(
        "SeaTunnel-Consumer-Group", key="consumer.group", min_length=1, doc="The consumer group."
    )
    moves_group: bool = option(
        True, key="commit.on.checkpoint", doc="Send the group its offsets after each commit."
    )
    discovery_millis: int = option(
        -1,
        key="partition.discovery.interval.millis",
        doc="How often a running stream looks for new queues. Every run looks when it starts.",
    )
    incremental: bool = option(False, doc="In a BATCH job, go on from where the last run committed.")


class RocketSinkOptions(QueueSinkOptions, ClusterOptions):
    """The options of the RocketMQ sink."""

    aliases: ClassVar = _DELIMITER
    ignored: ClassVar = ("producer.send.sync", "send.message.timeout", "multi_table_sink_replica")
    unsupported: ClassVar = {"exactly.once": False}

    topic: str = option(doc="The topic, which must exist.")
    group: str = option(
        "SeaTunnel-Producer-Group", key="producer.group", min_length=1, doc="The producer group."
    )
    tag: str | None = option(None, pattern=r"^[^\x01\x02]{0,1000}$", doc="The tag of each message.")
    partition_key_fields: list[str] = option(
        [],
        key="partition.key.fields",
        doc="The columns that make a message's key, as JSON, and choose its queue.",
    )

    @property
    def key_fields(self) -> list[str]:
        """The columns that make a message's key."""
        return self.partition_key_fields
