"""The options of the Kafka source and sink."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, TypeAlias, get_args
from urllib.parse import quote

from pydantic import field_validator, model_validator

from seatunnel_connectors.formats.messages.base import MessageOptions, OrRegistered
from seatunnel_connectors.formats.messages.origins import OriginOptions
from seatunnel_core.api import Dataset, Options, SchemaOptions, option

DEFAULT_GROUP = "SeaTunnel-Consumer-Group"
TOPIC_NAME = r"[A-Za-z0-9._-]{1,249}"
TOPIC_RULE = "a topic's name has up to 249 letters, digits, dots, dashes and underscores"

_Format: TypeAlias = Literal[
    "json", "text", "avro", "protobuf", "debezium_json", "canal_json", "maxwell_json", "ogg_json"
]


class ClusterOptions(Options):
    """The options that say how to reach the cluster."""

    servers: str = option(key="bootstrap.servers", doc="Brokers to ask first: `host:port`, with commas.")
    config: dict[str, str] = option(
        {}, key="kafka.config", doc="Client properties, by Java's names or by librdkafka's."
    )

    @model_validator(mode="before")
    @classmethod
    def _gather_prefixed_properties(cls, block: Any) -> Any:
        """Move keys such as `kafka.acks`, which is SeaTunnel 2.3.0's spelling, into `kafka.config`."""
        if not isinstance(block, Mapping):
            return block
        keys = [key for key in block if re.match(r"kafka\.(?!config$)", key)]
        config = block.get("kafka.config", {})
        if not keys or not isinstance(config, Mapping):
            return block
        prefixed = {key.removeprefix("kafka.").removeprefix("config."): block[key] for key in keys}
        others = {key: value for key, value in block.items() if key not in keys}
        return {**others, "kafka.config": {**prefixed, **config}}

    @field_validator("servers")
    @classmethod
    def _in_one_spelling(cls, servers: str) -> str:
        addresses = sorted({re.sub(r"^\w+://", "", server.strip()) for server in servers.split(",")} - {""})
        if not addresses or not all(re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):\d{1,5}", a) for a in addresses):
            raise ValueError('it must be like "host:9092", or several of those with commas')
        return ",".join(addresses)

    def dataset(self, topic: str) -> Dataset:
        """The dataset of one of the cluster's topics."""
        return Dataset(f"kafka://{self.servers}/{quote(topic, safe='')}", ("kafka", topic), ("kafka",))


class TopicOptions(OriginOptions, MessageOptions):
    """The options of one table of the source: its topics, their format, and where to start."""

    # An envelope with a schema is recognised by itself, and a poll never waits for long.
    ignored: ClassVar = ("debezium_record_include_schema", "poll.timeout")
    unsupported: ClassVar[Mapping[str, object]] = {"strip_schema_registry_header": False}

    topic: str | None = option(None, doc="Topics, with commas. It is also the table's id.")
    pattern: bool = option(False, doc="Read `topic` as a regular expression for whole names.")
    table_schema: SchemaOptions | None = option(
        None, key="schema", doc="The columns. Without them each message is the text of one column, `content`."
    )
    format: OrRegistered[Literal[_Format, "compatible_kafka_connect_json"]] = option(
        "json", doc="What a message holds."
    )
    format_error_handle_way: Literal["fail", "skip"] = option(
        "fail", doc="Whether a malformed message fails the job, or is skipped and counted."
    )
    start_mode: Literal["group_offsets", "earliest", "latest", "timestamp", "specific_offsets"] = option(
        "group_offsets", doc="Where to start when the job has no position yet."
    )
    start_timestamp: int | None = option(
        None, key="start_mode.timestamp", ge=0, doc="Milliseconds since 1970, not in the future."
    )
    start_offsets: dict[str, int] = option(
        {}, key="start_mode.offsets", doc="Offsets by topic and partition: `{ orders-0 = 50 }`."
    )

    @property
    def names(self) -> list[str]:
        """The names of the topics, each once, or with `pattern` the one regular expression."""
        topic = self.topic or ""
        written = [topic] if self.pattern else topic.split(",")
        return list(dict.fromkeys(name.strip() for name in written if name.strip()))

    def matches(self, topic: str) -> bool:
        """Whether this table reads the topic."""
        return bool(re.fullmatch(self.names[0], topic)) if self.pattern else topic in self.names


class KafkaSourceOptions(TopicOptions, ClusterOptions):
    """The options of the Kafka source. Without `table_list`, they are also those of its one table."""

    aliases: ClassVar = {**TopicOptions.aliases, "tables_configs": "table_list"}
    unsupported: ClassVar = {**TopicOptions.unsupported, "start_mode.end_timestamp": None}

    table_list: list[TopicOptions] = option(
        [], doc="Several tables, each with its own `topic`, `schema`, format and start options."
    )
    group: str = option(DEFAULT_GROUP, key="consumer.group", min_length=1, doc="The consumer group.")
    commit_on_checkpoint: bool = option(True, doc="Send the group its offsets after each commit.")
    discovery_millis: int = option(
        -1,
        key="partition-discovery.interval-millis",
        doc="How often a running stream looks for new partitions and topics. Every run looks when it starts.",
    )
    incremental: bool = option(False, doc="In a BATCH job, go on from where the last run committed.")


class KafkaSinkOptions(MessageOptions, ClusterOptions):
    """The options of the Kafka sink."""

    unsupported: ClassVar = {"kafka_headers_fields": None}

    topic: str | None = option(
        None, doc="The topic. With `${column}` in it, that column's value is the topic."
    )
    format: OrRegistered[Literal[_Format, "compatible_debezium_json"]] = option(
        "json", doc="What a message holds."
    )
    semantics: Literal["NON", "AT_LEAST_ONCE", "EXACTLY_ONCE"] = option(
        "NON", doc="The guarantee. `NON` is at least once too."
    )
    transaction_prefix: str = option(
        "SeaTunnel", doc="How the transactional id and the marker's group start."
    )
    partition: int | None = option(None, ge=0, lt=2**31, doc="Send every message to this partition.")
    partition_key_fields: list[str] = option([], doc="The columns that make a message's key.")
    assign_partitions: list[str] = option(
        [], doc="A message that holds the nth text goes to partition n. The rest share the other partitions."
    )

    @property
    def follows_columns(self) -> bool:
        """Whether a message's fields are known to follow the columns, and not a schema in the job file."""
        if self.format == "avro":
            return not self.avro_schema
        return self.format in get_args(_Format) and self.format != "protobuf"

    @model_validator(mode="after")
    def _one_way_to_partition(self) -> Self:
        if self.partition is not None and self.partition_key_fields:
            raise ValueError("give either `partition` or `partition_key_fields`, not both")
        return self
