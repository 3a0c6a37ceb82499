"""Makes the clients for one cluster, asks it questions within a time limit, and words its errors."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from seatunnel_connectors.kafka.properties import TIMEOUT, secrets
from seatunnel_core.api import ConfigError, SeaTunnelError, TransientError

Partition: TypeAlias = tuple[str, int]

log = logging.getLogger("seatunnel.kafka")

_T = TypeVar("_T")
_DEFAULT_TIMEOUT_MS = 30_000
_GRACE_SECONDS = 1  # for librdkafka's own error, which says more
_UNREACHABLE = {
    "_TRANSPORT",
    "_TIMED_OUT",
    "_TIMED_OUT_QUEUE",
    "_MSG_TIMED_OUT",
    "_ALL_BROKERS_DOWN",
    "_RESOLVE",
}
_NOWHERE = {"_NOENT", "_UNKNOWN_PARTITION", "_UNKNOWN_TOPIC", "UNKNOWN_TOPIC_OR_PART"}
_PASSING = re.compile(
    r"LEADER|COORDINATOR|FENCED|EPOCH|REPLICAS|TIMED_OUT|NETWORK|UNSTABLE|CONCURRENT|STORAGE"
)
_DENIED = re.compile(r"AUTHENTICATION|AUTHORIZATION|SASL")


class Cluster:
    """Connects when it is first asked something. Subtasks may share one."""

    def __init__(self, servers: str, properties: Mapping[str, str]) -> None:
        self.servers = servers
        self.properties = dict(properties)
        self.timeout = int(self.properties.pop(TIMEOUT, _DEFAULT_TIMEOUT_MS)) / 1000
        self._voice = _Voice(secrets(properties), verbose="debug" in properties)
        self._lock = threading.Lock()
        self._admin: AdminClient | None = None

    def at(self, servers: str) -> Cluster:
        if servers == self.servers:
            return self
        return Cluster(servers, {**self.properties, TIMEOUT: str(round(self.timeout * 1000))})

    def client(self, kind: Callable[[dict[str, Any]], _T], defaults: Mapping[str, Any], **fixed: Any) -> _T:
        """The job's properties go over `defaults`, and `fixed` (with `_` for dots) goes over both."""
        settings = {"enable.metrics.push": False, **defaults, **self.properties}
        settings |= {key.replace("_", "."): value for key, value in fixed.items()}
        settings |= {
            "bootstrap.servers": self.servers,
            "logger": self._voice,
            "error_cb": self._voice.on_error,
        }
        try:
            return kind(settings)
        except KafkaException as error:
            reason = self._voice.mask(error.args[0].str())
            raise ConfigError(f"{reason}. Correct `kafka.config`.", option="kafka.config") from None

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self.explain(error.args[0], doing) from None

    def explain(self, error: KafkaError, doing: str) -> SeaTunnelError:
        name, start = error.name(), f"cannot {doing} at {self.servers}"
        detail = self._voice.mask(error.str()).rstrip(".")
        if name in _UNREACHABLE:
            return TransientError(
                f"{start}: no answer within {self.timeout:g} s ({self._voice.last_fault or detail}). "
                "Check that the brokers are up, and that the address and `security.protocol` are theirs.",
                option="bootstrap.servers",
            )
        if _DENIED.search(name) or name == "_SSL":
            advice = "Check the credentials and certificates in `kafka.config`, and the user's rights."
            return ConfigError(f"{start}: {detail}. {advice}", option="kafka.config")
        if name in _NOWHERE:  # also while a broker restarts
            return TransientError(f"{start}: {detail}. Check that the topics still exist and have leaders.")
        if name == "UNKNOWN_MEMBER_ID":
            reason = f"{start}: other consumers are in it. Give the job its own `consumer.group`."
            return ConfigError(reason, option="consumer.group")
        passing = error.retriable() or _PASSING.search(name)
        return (TransientError if passing else SeaTunnelError)(f"{start}: {detail}.")

    def admin(self) -> AdminClient:
        with self._lock:
            if self._admin is None:
                admin = self.client(AdminClient, {}, allow_auto_create_topics=False)
                reached = admin.describe_cluster(request_timeout=self.timeout)
                # A refused login would only time out, were its report not watched for.
                self._voice.refusal = None
                deadline = time.monotonic() + self.timeout + _GRACE_SECONDS
                while not wait([reached], 0.02).done:
                    admin.poll(0)
                    if time.monotonic() > deadline:
                        raise self.explain(KafkaError(KafkaError._TIMED_OUT), "reach Kafka")
                    if self._voice.refusal:
                        raise self.explain(self._voice.refusal, "log in")
                admin.poll(0)
                with self.errors("reach Kafka"):
                    reached.result()
                self._admin = admin
            self._admin.poll(0)  # serves the log, which would pile up
            return self._admin

    def wait_for(self, doing: str, futures: Mapping[Any, Future[Any]]) -> None:
        # librdkafka does not keep to `request_timeout` while it looks for a partition's leader.
        if wait(futures.values(), self.timeout).not_done:
            raise self.explain(KafkaError(KafkaError._TIMED_OUT), doing)

    def answer(self, doing: str, futures: Mapping[Any, Future[Any]]) -> dict[Any, Any]:
        self.wait_for(doing, futures)
        with self.errors(doing):
            return {key: future.result() for key, future in futures.items()}

    def partitions(self) -> dict[str, list[int]]:
        """Of every topic that this user may see."""
        with self.errors("list the topics"):
            topics = self.admin().list_topics(timeout=self.timeout).topics
        return {name: sorted(topic.partitions) for name, topic in topics.items() if topic.partitions}

    def topic_ids(self, names: Iterable[str]) -> dict[str, str]:
        """A topic made anew has a new id. One that is gone has none, nor has any before Kafka 2.8."""
        if not (asked := list(names)):
            return {}
        futures = self.admin().describe_topics(TopicCollection(asked), request_timeout=self.timeout)
        self.wait_for("look up the topics", futures)
        present = {name: future for name, future in futures.items() if not is_missing(future)}
        ids = {name: topic.topic_id for name, topic in self.answer("look up the topics", present).items()}
        return {name: str(uuid) for name, uuid in ids.items() if uuid and uuid.get_least_significant_bits()}

    def first_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest(), committed=False)  # type: ignore[no-untyped-call]

    def end_offsets(self, partitions: Iterable[Partition], *, committed: bool) -> dict[Partition, int]:
        """With `committed`, the end is where the oldest open transaction starts."""
        return self._offsets(partitions, OffsetSpec.latest(), committed=committed)  # type: ignore[no-untyped-call]

    def offsets_at(self, partitions: Iterable[Partition], milliseconds: int) -> dict[Partition, int]:
        """Negative where no message is as new."""
        return self._offsets(partitions, OffsetSpec.for_timestamp(milliseconds), committed=False)

    def _offsets(
        self, partitions: Iterable[Partition], spec: Any, *, committed: bool
    ) -> dict[Partition, int]:
        if not (asked := {TopicPartition(*partition): spec for partition in partitions}):
            return {}
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        futures = self.admin().list_offsets(asked, isolation_level=level, request_timeout=self.timeout)
        return {(p.topic, p.partition): r.offset for p, r in self.answer("look up offsets", futures).items()}

    def group_offsets(self, group: str, *, stable: bool = False) -> list[TopicPartition]:
        """With `stable`, waits for the transactions that hold offsets of the group to end."""
        deadline, request = time.monotonic() + self.timeout, [ConsumerGroupTopicPartitions(group)]
        while True:
            futures = self.admin().list_consumer_group_offsets(
                request, require_stable=stable, request_timeout=self.timeout
            )
            try:
                offsets = self._group_answer(f"read the group {group!r}", futures)
                return [offset for offset in offsets if offset.offset >= 0]
            except TransientError:  # also while the group's coordinator is starting
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.05)

    def set_group_offsets(self, group: str, offsets: Mapping[Partition, int]) -> None:
        self.alter_group(group, [TopicPartition(*partition, offset) for partition, offset in offsets.items()])

    def alter_group(self, group: str, offsets: list[TopicPartition]) -> None:
        request = ConsumerGroupTopicPartitions(group, offsets)
        futures = self.admin().alter_consumer_group_offsets([request], request_timeout=self.timeout)
        self._group_answer(f"send offsets to the group {group!r}", futures)

    def _group_answer(self, doing: str, futures: Mapping[str, Future[Any]]) -> list[TopicPartition]:
        [answer] = self.answer(doing, futures).values()
        for offset in answer.topic_partitions:
            if offset.error:
                raise self.explain(offset.error, doing)
        return list(answer.topic_partitions)


def is_missing(description: Future[Any]) -> bool:
    return failed_with(description, KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE)


def failed_with(answer: Future[Any], *codes: int) -> bool:
    """The answer must have come."""
    error = answer.exception(timeout=0)
    return isinstance(error, KafkaException) and error.args[0].code() in codes


class _Voice:
    """Hears what librdkafka would print. It holds no client, so that dropping a client closes it."""

    def __init__(self, secrets: list[str], *, verbose: bool) -> None:
        self._secrets = secrets
        self._level = logging.INFO if verbose else logging.DEBUG
        self.last_fault = ""
        self.refusal: KafkaError | None = None

    def mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "******")
        return text

    def log(self, level: int, template: str, *values: object) -> None:
        log.log(self._level, "%s", self.mask(template % values))

    def on_error(self, error: KafkaError) -> None:
        """librdkafka goes on trying after these, so they only explain a failure that comes later."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last_fault = self.mask(re.sub(r" \(after \d+ms.*", "", error.str()))
        if error.code() == KafkaError._AUTHENTICATION or "certificate" in error.str():
            self.refusal = error
