"""Keeps the position of a batch job in its consumer group, if the job stores none of its own."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from seatunnel_connectors.kafka.client import KafkaClient, Partition, log
from seatunnel_connectors.kafka.offsets import reads_committed
from seatunnel_core.api import ConfigError, Json


def pin_at_the_end(client: KafkaClient, group: str, partitions: Collection[Partition]) -> None:
    """Give the group the present end of each partition for which it has no offset."""
    missing = set(partitions) - _offsets_of(client, group).keys()
    ends = client.end_offsets(missing, committed=reads_committed(client))
    _send(client, group, ends, "miss the messages that arrive before it")


def acknowledgement(
    client: KafkaClient, group: str, offsets: Mapping[Partition, int], topic_ids: Mapping[str, str]
) -> Json:
    """Describe the offsets to send to the group. It is stored with the decision, for `acknowledge`."""
    return {
        "servers": client.servers,
        "group": group,
        "offsets": [[*partition, offset] for partition, offset in offsets.items()],
        "topic_ids": dict(topic_ids),
    }


def acknowledge(client: KafkaClient, info: Json) -> None:
    """Move the group forward, and never back. A topic that was deleted meanwhile is left alone."""
    client = client.for_servers(info["servers"])
    stored_ids = info["topic_ids"]
    present_ids = client.topic_ids(stored_ids)
    replaced = {topic for topic, stored in stored_ids.items() if present_ids.get(topic) != stored}
    current = _offsets_of(client, info["group"])
    ahead = {
        (topic, number): offset
        for topic, number, offset in info["offsets"]
        if offset >= current.get((topic, number), 0) and topic not in replaced
    }
    _send(client, info["group"], ahead, "repeat these rows")


def _offsets_of(client: KafkaClient, group: str) -> dict[Partition, int]:
    return {(offset.topic, offset.partition): offset.offset for offset in client.group_offsets(group)}


def _send(client: KafkaClient, group: str, offsets: Mapping[Partition, int], harm: str) -> None:
    """Store the offsets. If the brokers refuse, only warn of the `harm` to the next run."""
    try:
        if offsets:
            client.set_group_offsets(group, offsets)
    except ConfigError as error:  # trying again would not help, and the job would be stuck
        log.warning("%s Until then the next run may %s. `incremental = true` needs no group.", error, harm)
