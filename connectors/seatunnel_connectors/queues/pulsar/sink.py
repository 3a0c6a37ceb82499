"""The Pulsar sink."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat

import pulsar
import pyarrow as pa

from seatunnel_connectors.queues.partitions import PATIENCE_SECONDS
from seatunnel_connectors.queues.pulsar.client import Client
from seatunnel_connectors.queues.pulsar.options import PulsarSinkOptions, full_name, parts_of
from seatunnel_connectors.queues.sink import QueueSink, Sender, TooLargeError
from seatunnel_core.api import ConfigError, Dataset, Table

_ROUTING = {
    "RoundRobinPartition": pulsar.PartitionsRoutingMode.RoundRobinDistribution,
    "SinglePartition": pulsar.PartitionsRoutingMode.UseSinglePartition,
}


class PulsarSink(QueueSink[PulsarSinkOptions]):
    """Sends each row as a message to a Pulsar topic."""

    def check_config(self) -> None:
        if self.options.semantics == "EXACTLY_ONCE":
            reason = "Pulsar's Python client has no transactions. Set AT_LEAST_ONCE, and expect repeats."
            raise ConfigError(reason, option="semantics")

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [self.options.dataset(self.options_for(table).topic)]

    def connect(self) -> Sender:
        return _Producers(Client(self.options, self.job))


class _Producers(Sender):
    """A producer for each topic."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._producers: dict[str, pulsar.Producer] = {}

    def check(self, options: PulsarSinkOptions) -> None:
        # A missing topic is left to the producer, since the broker may create it.
        self._client.ask(*parts_of(options.topic), "partitions")

    def _producer(self, topic: str, options: PulsarSinkOptions) -> pulsar.Producer:
        if topic not in self._producers:
            self._producers[topic] = self._client.driver.create_producer(
                topic,
                batching_enabled=True,
                block_if_queue_full=True,
                max_pending_messages=10_000,
                send_timeout_millis=PATIENCE_SECONDS * 1000,
                message_routing_mode=_ROUTING[options.routing],
                properties=options.properties,
            )
        return self._producers[topic]

    def send(self, options: PulsarSinkOptions, values: pa.BinaryArray, keys: pa.StringArray | None) -> None:
        topic = full_name(options.topic)
        answers: list[None] = []
        faults: list[str] = []
        is_fine = pulsar.Result.Ok

        def on_answer(result: pulsar.Result, message_id: object) -> None:
            if result != is_fine:
                faults.append(result.name)
            answers.append(None)

        with self._client.errors(f"write to {topic}"):
            producer = self._producer(topic, options)
            each_key = repeat(None) if keys is None else keys.to_pylist()
            for value, key in zip(values.to_numpy(zero_copy_only=False), each_key, strict=False):
                producer.send_async(value, on_answer, partition_key=key)
                if faults:
                    break
            with suppress(pulsar.PulsarException):  # the answers say more
                producer.flush()
        deadline = time.monotonic() + 2 * PATIENCE_SECONDS
        while not faults and len(answers) < len(values):
            time.sleep(0.001)
            if time.monotonic() > deadline:
                faults.append("Timeout")
        if "MessageTooBig" in faults:
            raise TooLargeError("the broker's maxMessageSize")
        if faults:
            raise self._client.explain(faults[0], f"write to {topic}")

    def close(self) -> None:
        self._client.close()
