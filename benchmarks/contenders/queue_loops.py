"""Bare loops on the client of each queue. They keep no position, and check no value.

The arguments are `QUEUE send|receive FOLDER COUNT BLOCK`, of which the last is a plugin's block, as JSON.
A sender's values are ready-made JSON, and a receiver has pyarrow write Parquet.
"""

import glob
import itertools
import json
import os
import queue
import struct
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

PAGE = 10_000


def pages_of(values: Iterable[bytes], size: int) -> Iterator[list[bytes]]:
    remaining = iter(values)
    return iter(lambda: list(itertools.islice(remaining, size)), [])


class RabbitMq:
    def __init__(self, block: dict[str, Any]) -> None:
        import pika

        login = pika.PlainCredentials(block["username"], block["password"])
        self.connection = pika.Connection(pika.ConnectionParameters(block["host"], block["port"], "/", login))
        self.channel, self.name = self.connection.channel(), block["queue_name"]
        self.kept = pika.BasicProperties(delivery_mode=2)

    def send(self, values: Iterable[bytes], count: int) -> None:
        done = threading.Event()
        self.channel.confirm_delivery(
            lambda frame: done.set() if frame.method.delivery_tag == count else None
        )
        for value in values:
            self.channel.basic_publish("", self.name, value, self.kept, True)
        done.wait()
        self.connection.close()

    def receive(self, count: int) -> Iterator[list[bytes]]:
        arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.channel.basic_qos(prefetch_count=2 * PAGE)
        self.channel.basic_consume(self.name, lambda channel, delivery, properties, body: arrived.put(body))
        for last in range(PAGE, count + 1, PAGE):
            yield [arrived.get() for _ in range(PAGE)]
            self.channel.basic_ack(last, multiple=True)
        self.connection.close()


class Pulsar:
    def __init__(self, block: dict[str, Any]) -> None:
        import pulsar

        login = pulsar.AuthenticationToken(block["auth.params"].removeprefix("token:"))
        quiet = pulsar.FileLogger(pulsar.LoggerLevel.Error, os.devnull)
        self.client = pulsar.Client(block["client.service-url"], login, logger=quiet)
        self.topic, self.earliest = block["topic"], pulsar.MessageId.earliest

    def send(self, values: Iterable[bytes], count: int) -> None:
        results = []
        producer = self.client.create_producer(
            self.topic, batching_enabled=True, block_if_queue_full=True, max_pending_messages=PAGE
        )
        for value in values:
            producer.send_async(value, lambda result, message_id: results.append(result))
        producer.flush()
        self.client.close()

    def receive(self, count: int) -> Iterator[list[bytes]]:
        reader = self.client.create_reader(self.topic, self.earliest, receiver_queue_size=PAGE)
        for _ in range(count // PAGE):
            yield [reader.read_next().data() for _ in range(PAGE)]
        self.client.close()


class RocketMq:
    """The client is the connector's own, since no other for Python speaks to a broker."""

    def __init__(self, block: dict[str, Any]) -> None:
        from seatunnel_connectors.queues.rocketmq import client, messages, options

        self.client = client.Client(options.ClusterOptions.model_validate(block))
        [self.queue] = self.client.queues(block.get("topic") or block["topics"])
        self.requests, self.messages = client.Request, messages

    def send(self, values: Iterable[bytes], count: int) -> None:
        fields: Any = {"producerGroup": "bare", "defaultTopic": "TBW102", "defaultTopicQueueNums": 4}
        fields |= {"sysFlag": 0, "flag": 0, "bornTimestamp": 0, "properties": "WAIT\1true\2", "batch": "true"}
        head = struct.Struct(">i12xi").pack
        packed = (
            b"%b%b\0\x2aUNIQ_KEY\1%032X\2" % (head(len(value) + 64, len(value)), value, number)
            for number, value in enumerate(values)
        )
        for page in pages_of(packed, 300):
            self.client.ask(self.queue, self.requests.SEND_MESSAGE, b"".join(page), **fields)

    def receive(self, count: int) -> Iterator[list[bytes]]:
        return pages_of(self._pull(count), PAGE)

    def _pull(self, count: int) -> Iterator[bytes]:
        fields: Any = {"consumerGroup": "bare", "maxMsgNums": 512, "sysFlag": 4, "subscription": "*"}
        fields |= {"subVersion": 0, "commitOffset": 0, "suspendTimeoutMillis": 0}
        offset = 0
        while offset < count:
            reply = self.client.ask(self.queue, self.requests.PULL_MESSAGE, queueOffset=offset, **fields)
            yield from (body for _, body in self.messages.unpack(reply.body, ()))
            offset = int(reply.fields["nextBeginOffset"])


def write_parquet(pages: Iterable[list[bytes]], folder: str) -> None:
    import pyarrow as pa
    import pyarrow.json as pj
    import pyarrow.parquet as pq

    ours = pq.read_schema(glob.glob(f"{folder}/ours/*.parquet")[0])
    schema = pa.schema(
        [field.with_type(pa.string()) if field.type == pa.date32() else field for field in ours]
    )
    options = pj.ParseOptions(explicit_schema=schema)
    with pq.ParquetWriter(f"{folder}/bare.parquet", schema) as file:
        for values in pages:
            file.write(pj.read_json(pa.BufferReader(b"\n".join(values)), parse_options=options))


def main(kind: str, direction: str, folder: str, count: str, block: str) -> None:
    client = globals()[kind](json.loads(block))
    if direction == "receive":
        write_parquet(client.receive(int(count)), folder)
    else:
        with open(f"{folder}/lines.json", "rb") as lines:
            client.send(map(bytes.rstrip, lines), int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
