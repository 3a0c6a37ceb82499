"""The Pulsar source."""

from __future__ import annotations

import re
from collections.abc import Sequence

from seatunnel_connectors.queues.options import split_names
from seatunnel_connectors.queues.partitions import Broker, Partition
from seatunnel_connectors.queues.pulsar.client import Client
from seatunnel_connectors.queues.pulsar.ledgers import in_words
from seatunnel_connectors.queues.pulsar.options import PulsarSourceOptions, TopicOptions, full_name, parts_of
from seatunnel_connectors.queues.pulsar.partition import PulsarPartition
from seatunnel_connectors.queues.source import QueueSource
from seatunnel_core.api import ConfigError, Dataset, Json, TableId
from seatunnel_core.kit.java.patterns import java_pattern


class PulsarSource(QueueSource[TopicOptions, PulsarSourceOptions]):
    """Reads Pulsar topics by message id, and moves a subscription after each commit."""

    lag_unit = "entries"

    def connect(self) -> Broker[TopicOptions]:
        return _Topics(Client(self.options, self.job))

    def check_table(self, table: TopicOptions) -> None:
        if bool(split_names(table.topic)) == bool(table.pattern):
            raise ConfigError("give one of `topic`, `topic-pattern` and `tables_configs`.", option="topic")
        if not table.subscription:
            raise ConfigError("the option 'subscription.name' is required. Add it.")
        for side, mode, millis in (
            ("startup", table.start_mode, table.start_timestamp),
            ("stop", table.stop_mode, table.stop_timestamp),
        ):
            if mode == "TIMESTAMP" and millis is None:
                reason = f"this mode needs `cursor.{side}.timestamp`. Add it."
                raise ConfigError(reason, option=f"cursor.{side}.mode")
        if self.options.tables_configs and not (table.topic or table.table_path):
            raise ConfigError("a table with `topic-pattern` needs `table_path`.", option="tables_configs")

    def name_table(self, table: TopicOptions) -> TableId:
        if table.table_path:
            return TableId.parse(table.table_path)
        if not self.options.tables_configs:
            return self.job.default_table_id
        return TableId(",".join(parts_of(topic)[-1] for topic in split_names(table.topic)))

    def datasets_of(self, table: TopicOptions) -> Sequence[Dataset]:
        names = [full_name(table.pattern, "topic-pattern")] if table.pattern else split_names(table.topic)
        return list(map(self.options.dataset, names))

    def describe_place(self, name: str, position: Json) -> str:
        return f"{name} after {in_words(position)}"

    def is_bounded(self, table: TopicOptions) -> bool:
        return table.stop_mode != "NEVER" or super().is_bounded(table)

    def get_discovery_millis(self) -> int:
        return self.options.discovery_millis

    def _start_modes(self) -> set[str]:
        return {table.options.start_mode for table in self.tables.values()}

    def is_incremental(self) -> bool:
        return self.options.incremental or "SUBSCRIPTION" in self._start_modes() or super().is_incremental()

    def starts_from_now(self) -> bool:
        return bool(self._start_modes() & {"LATEST", "SUBSCRIPTION"})

    def check_full_refresh(self) -> None:
        if self.starts_from_now():
            reason = "this mode would not read the earlier messages again. Set it to EARLIEST."
            raise ConfigError(reason, option="cursor.startup.mode")


class _Topics(Broker[TopicOptions]):
    """The topics of one cluster. A partition is a topic of its own."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def find_partitions(self, table: TopicOptions) -> Sequence[str]:
        topics = self._matching(table.pattern) if table.pattern else map(full_name, split_names(table.topic))
        return [partition for topic in topics for partition in self._partitions_of(topic)]

    def _matching(self, pattern: str) -> list[str]:
        tenant, namespace, own = parts_of(pattern)
        if (listed := self._client.ask(tenant, namespace)) is None:
            raise ConfigError(
                f"there is no namespace {tenant}/{namespace}. Correct it.", option="topic-pattern"
            )
        topics = {re.sub(r"-partition-\d+$", "", name) for name in listed if name.startswith("persistent:")}
        return sorted(topic for topic in topics if java_pattern(own).matches(parts_of(topic)[-1]))

    def _partitions_of(self, topic: str) -> list[str]:
        count = self._client.ask_about(topic, "partitions")["partitions"]
        return [f"{topic}-partition-{number}" for number in range(count)] or [topic]

    def partition(self, name: str, table: TopicOptions) -> Partition:
        return PulsarPartition(self._client, name, table)

    def close(self) -> None:
        self._client.close()
