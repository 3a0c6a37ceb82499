"""Which partitions a source reads, and the offset at which each starts."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

from seatunnel_connectors.kafka.client import Cluster, Partition, log
from seatunnel_connectors.kafka.options import DEFAULT_GROUP, TopicOptions
from seatunnel_core.api import ConfigError, SeaTunnelError, SourceSplit
from seatunnel_core.kit.messages import suggest

_START_AGAIN = "To start again from `start_mode`, run `seatunnel state reset`."


def split_id(partition: Partition) -> str:
    return "{}-{}".format(*partition)


def partition_of(split: SourceSplit) -> Partition:
    topic, _, number = split.split_id.rpartition("-")
    return topic, int(number)


def reads_committed(cluster: Cluster) -> bool:
    return cluster.properties.get("isolation.level", "").lower() != "read_uncommitted"


def _reset(cluster: Cluster) -> str:
    return cluster.properties.get("auto.offset.reset", "earliest").lower()


def may_start_at_the_end(cluster: Cluster, table: TopicOptions) -> bool:
    falls_back = table.start_mode in ("group_offsets", "specific_offsets")
    return table.start_mode == "latest" or (falls_back and _reset(cluster) == "latest")


def find_partitions(cluster: Cluster, tables: Sequence[TopicOptions]) -> dict[Partition, int]:
    """The partitions that exist now, each with the number of its table."""
    topics, found = cluster.partitions(), dict[Partition, int]()
    for number, table in enumerate(tables):
        for name in () if table.pattern else table.names:
            if name not in topics:
                hint = suggest(name, topics) or " Create it, or let this user see it."
                raise ConfigError(f"there is no topic {name!r} at {cluster.servers}.{hint}", option="topic")
        for topic in sorted(filter(table.matches, topics)):
            if (topic, 0) in found:
                reason = f"the topic {topic!r} is in two tables. Give one of them its own source."
                raise ConfigError(reason, option="table_list")
            if not (table.pattern and topic.startswith("__")):  # Kafka's own
                found |= {(topic, partition): number for partition in topics[topic]}
    return found


def start_offsets(
    cluster: Cluster, table: TopicOptions, group: str, partitions: Sequence[Partition]
) -> dict[Partition, int]:
    """`start_mode` as numbers, so that "latest" means the same offset after a restart."""
    first = cluster.first_offsets(partitions)
    ends = cluster.end_offsets(partitions, committed=reads_committed(cluster))
    if table.start_mode in ("earliest", "latest"):
        return first if table.start_mode == "earliest" else ends
    if table.start_mode == "timestamp":
        assert table.start_timestamp is not None
        if table.start_timestamp > time.time() * 1000:
            reason = "the start is in the future. Give milliseconds since 1970, up to now."
            raise ConfigError(reason, option="start_mode.timestamp")
        found = cluster.offsets_at(partitions, table.start_timestamp)
        return {p: found[p] if found[p] >= 0 else ends[p] for p in partitions}
    if table.start_mode == "specific_offsets":
        by_id = {split_id(partition): partition for partition in partitions}
        for name in table.start_offsets.keys() - by_id.keys():
            reason = f"the source reads no partition {name!r}.{suggest(name, by_id, 'partitions')}"
            raise ConfigError(reason, option="start_mode.offsets")
        given = {by_id[name]: offset for name, offset in table.start_offsets.items()}
        check_offsets(cluster, given, "Correct `start_mode.offsets`.")
    else:
        given = {(o.topic, o.partition): o.offset for o in cluster.group_offsets(group)}
        given = {partition: offset for partition, offset in given.items() if partition in first}
        check_offsets(cluster, given, f"It is that of the group {group!r}. Choose another `start_mode`.")
        if given and group == DEFAULT_GROUP:
            log.warning(
                "the source starts at the offsets of the default group %r, which every job that names no "
                "group moves, so it misses what they have read. Give it a `consumer.group` of its own, and "
                "copy the offsets to that if they are this job's.",
                group,
            )
    reset = _reset(cluster)
    if reset not in ("earliest", "latest") and (missing := first.keys() - given.keys()):
        reason = (
            f"there is no offset for {split_id(min(missing))}. Set auto.offset.reset to earliest or latest."
        )
        raise ConfigError(reason, option="kafka.config")
    return (ends if reset == "latest" else first) | given


def check_offsets(cluster: Cluster, offsets: Mapping[Partition, int], advice: str = _START_AGAIN) -> None:
    """Raise if an offset is no longer, or not yet, in its partition."""
    first, ends = cluster.first_offsets(offsets), cluster.end_offsets(offsets, committed=False)
    for partition, offset in offsets.items():
        if offset < first[partition]:
            fault = f"has expired: the messages before {first[partition]} were deleted"
        elif offset > ends[partition]:
            fault = f"is past the end, {ends[partition]}, as when a topic is made anew"
        else:
            continue
        raise SeaTunnelError(
            f"offset {offset} of topic {partition[0]} partition {partition[1]} {fault}. {advice}"
        )


def check_topic_ids(cluster: Cluster, known: Mapping[str, str]) -> None:
    """Raise if a topic was made anew: it may have grown past our offsets, which would then look right."""
    for topic, found in cluster.topic_ids(known).items():
        if found != known[topic]:
            raise SeaTunnelError(
                f"the topic {topic} was deleted and made anew, so the job's offsets are not its own. "
                + _START_AGAIN
            )
