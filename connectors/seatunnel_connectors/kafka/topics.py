"""What a sink must know of a topic to be sure that its messages will be taken."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient, ConfigResource, ResourceType  # type: ignore[attr-defined]

from seatunnel_connectors.kafka.client import Cluster, failed_with, is_missing
from seatunnel_core.api import ConfigError

_DEFAULT_MAX_BYTES = 1_048_576
_CREATION_SECONDS = 5


@dataclass(frozen=True)
class Topic:
    partitions: int
    max_bytes: int
    compacted: bool


def describe_topic(cluster: Cluster, name: str, *, transactional: bool) -> Topic:
    """A topic that is missing is created, if the broker does that for producers."""
    found = _find(cluster, name) or _create(cluster, name)
    # The commit marker is an offset in the topic, and only a reader may store one.
    needed = {AclOperation.WRITE, AclOperation.READ} if transactional else {AclOperation.WRITE}
    if found.authorized_operations is not None and (lacking := needed - set(found.authorized_operations)):
        rights = " and ".join(sorted(right.name for right in lacking))
        raise ConfigError(f"this user lacks {rights} on the topic {name!r}. Grant it.", option="topic")
    settings = _settings(cluster, name)
    limits = (settings.get("max.message.bytes"), cluster.properties.get("message.max.bytes"))
    max_bytes = min(int(limit or _DEFAULT_MAX_BYTES) for limit in limits)
    return Topic(len(found.partitions), max_bytes, "compact" in settings.get("cleanup.policy", ""))


def _find(cluster: Cluster, name: str) -> Any:
    futures = cluster.admin().describe_topics(
        TopicCollection([name]), include_authorized_operations=True, request_timeout=cluster.timeout
    )
    cluster.wait_for(doing := f"look up the topic {name!r}", futures)
    if is_missing(futures[name]):
        return None
    return cluster.answer(doing, futures)[name]


def _create(cluster: Cluster, name: str) -> Any:
    with cluster.errors(f"create the topic {name!r}"):
        cluster.client(AdminClient, {"allow.auto.create.topics": True}).list_topics(name, cluster.timeout)
    deadline = time.monotonic() + min(_CREATION_SECONDS, cluster.timeout)
    while not (found := _find(cluster, name)):
        if time.monotonic() > deadline:
            raise ConfigError(f"there is no topic {name!r} at {cluster.servers}. Create it.", option="topic")
        time.sleep(0.05)
    return found


def _settings(cluster: Cluster, name: str) -> dict[str, str]:
    resource = ConfigResource(ResourceType.TOPIC, name)
    futures = cluster.admin().describe_configs([resource], request_timeout=cluster.timeout)
    cluster.wait_for(doing := f"read the settings of the topic {name!r}", futures)
    # A producer's usual rights do not include this one. Kafka's defaults are then the best guess.
    if failed_with(futures[resource], KafkaError.TOPIC_AUTHORIZATION_FAILED):
        return {}
    entries = cluster.answer(doing, futures)[resource]
    return {key: entry.value for key, entry in entries.items()}
