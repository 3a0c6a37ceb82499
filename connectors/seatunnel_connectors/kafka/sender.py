"""A producer that lets no failed delivery pass."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
from confluent_kafka import KafkaError, Message, Producer

from seatunnel_connectors.kafka.client import Cluster

_BATCH_BYTES = 1_000_000
_DEFAULTS = {
    # As the Java client does it, so that a key goes to the same partition.
    "partitioner": "murmur2_random",
    "message.max.bytes": 1_048_576,
    "queue.buffering.max.kbytes": 32 * 1024,
}


class Sender:
    def __init__(self, cluster: Cluster, max_bytes: int, defaults: dict[str, Any], **fixed: Any) -> None:
        """`max_bytes` is the smallest limit of the topics. The broker applies it to a whole batch."""
        self._cluster = cluster
        failures: list[tuple[KafkaError, str | None]] = []

        def on_delivery(error: KafkaError | None, message: Message) -> None:
            if error and not failures:
                failures.append((error, message.topic()))

        self._failures = failures
        self.producer = cluster.client(
            lambda settings: Producer({**settings, "on_delivery": on_delivery}),
            {**_DEFAULTS, "message.timeout.ms": int(cluster.timeout * 1000), **defaults},
            batch_size=min(max_bytes, int(cluster.properties.get("batch.size", _BATCH_BYTES))),
            delivery_report_only_error=True,
            **fixed,
        )

    def send(self, records: pa.RecordBatch) -> None:
        produce = self.producer.produce
        with self._cluster.errors("send a message"):
            for topic, partition, key, value in zip(*(c.to_pylist() for c in records.columns), strict=True):
                while True:
                    try:
                        produce(topic, value, key, partition)
                        break
                    except BufferError:
                        self._serve(0.01)
            self._serve(0)

    def flush(self) -> None:
        """Ends within `message.timeout.ms`, by when each message is delivered or has failed."""
        with self._cluster.errors("send a message"):
            while self.producer.flush(0.01):
                self._serve(0)
            self._serve(0)

    def commit(self) -> None:
        self.producer.commit_transaction(self._cluster.timeout)

    def _serve(self, seconds: float) -> None:
        self.producer.poll(seconds)
        for error, topic in self._failures:
            raise self._cluster.explain(error, f"write to the topic {topic!r}")

    def drop_unsent(self) -> None:
        self.producer.purge(blocking=False)
        self.producer.poll(0)
