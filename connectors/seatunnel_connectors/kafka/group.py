"""The consumer group as the position of a batch job that keeps none of its own."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from seatunnel_connectors.kafka.client import Cluster, Partition, log
from seatunnel_connectors.kafka.offsets import reads_committed
from seatunnel_core.api import ConfigError, Json


def pin_at_the_end(cluster: Cluster, group: str, partitions: Collection[Partition]) -> None:
    """Give the group the present end of each partition for which it has no offset."""
    missing = set(partitions) - _offsets_of(cluster, group).keys()
    ends = cluster.end_offsets(missing, committed=reads_committed(cluster))
    _send(cluster, group, ends, "miss the messages that arrive before it")


def acknowledgement(
    cluster: Cluster, group: str, offsets: Mapping[Partition, int], topic_ids: Mapping[str, str]
) -> Json:
    """What `acknowledge` takes. It is stored with the decision."""
    return {
        "servers": cluster.servers,
        "group": group,
        "offsets": [[*partition, offset] for partition, offset in offsets.items()],
        "topic_ids": dict(topic_ids),
    }


def acknowledge(cluster: Cluster, info: Json) -> None:
    """Move the group forward, and never back, in the topics that are still the same ones."""
    cluster, group = cluster.at(info["servers"]), info["group"]
    same = dict(cluster.topic_ids(info["topic_ids"]).items() & info["topic_ids"].items())
    current = _offsets_of(cluster, group)
    ahead = {
        (topic, number): offset
        for topic, number, offset in info["offsets"]
        if offset >= current.get((topic, number), 0) and (topic in same or topic not in info["topic_ids"])
    }
    _send(cluster, group, ahead, "repeat these rows")


def _offsets_of(cluster: Cluster, group: str) -> dict[Partition, int]:
    return {(offset.topic, offset.partition): offset.offset for offset in cluster.group_offsets(group)}


def _send(cluster: Cluster, group: str, offsets: Mapping[Partition, int], harm: str) -> None:
    try:
        if offsets:
            cluster.set_group_offsets(group, offsets)
    except ConfigError as error:  # trying again would not help, and the job would be stuck
        log.warning("%s Until then the next run may %s. `incremental = true` needs no group.", error, harm)
