"""The RocketMQ sink."""

from __future__ import annotations

import itertools
import random
import re
import time
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.queues.rocketmq.client import Client, Queue, Request, Status
from seatunnel_connectors.queues.rocketmq.messages import MOST_PROPERTY_BYTES, pack
from seatunnel_connectors.queues.rocketmq.options import RocketSinkOptions
from seatunnel_connectors.queues.sink import QueueSink, Sender, TooLargeError
from seatunnel_core.api import Dataset, Table, TransientError
from seatunnel_core.kit.bad_rows import refuse_rows

_BATCH_BYTES = 128 << 10
_MOST_KEY_BYTES = MOST_PROPERTY_BYTES - 5000  # the rest is for the tag, the id and what the broker adds


class RocketSink(QueueSink[RocketSinkOptions]):
    """Sends each row as a message to a RocketMQ topic."""

    key_option = "partition.key.fields"

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [self.options.dataset(self.options_for(table).topic, "topic")]

    def connect(self) -> Sender:
        return _Producer(Client(self.options))


class _Producer(Sender):
    """Sends batches, each to one queue, and waits for each to be stored."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._turns = itertools.count(random.randrange(1 << 16))

    def check(self, options: RocketSinkOptions) -> None:
        self._queues(options.topic)

    def _queues(self, topic: str) -> list[Queue]:
        if not (queues := self._client.queues(topic, to_write=True)):
            raise TransientError(f"no queue of the topic {topic!r} can be written. Check its brokers.")
        return queues

    def send(self, options: RocketSinkOptions, values: pa.BinaryArray, keys: pa.StringArray | None) -> None:
        queues = self._queues(options.topic)
        if keys is None:
            for batch in _batches(pack(values, options.tag, None)):
                self._send_batch(options, queues[next(self._turns) % len(queues)], batch)
            return
        reason = (
            f"its key has over {_MOST_KEY_BYTES} bytes. Choose shorter columns in `partition.key.fields`."
        )
        refuse_rows(pc.greater(pc.binary_length(keys), _MOST_KEY_BYTES), reason)
        messages = pack(values, options.tag, keys)
        choices = np.abs(_java_hashes(keys)) % len(queues)
        for choice in np.unique(choices):
            for batch in _batches(messages.filter(choices == choice)):
                self._send_batch(options, queues[choice], batch)

    def _send_batch(self, options: RocketSinkOptions, queue: Queue, batch: bytes) -> None:
        reply = self._client.ask(
            queue,
            Request.SEND_MESSAGE,
            batch,
            [Status.SYSTEM_ERROR, Status.MESSAGE_ILLEGAL],
            producerGroup=options.group,
            defaultTopic="TBW102",
            defaultTopicQueueNums=4,
            sysFlag=0,
            flag=0,
            bornTimestamp=time.time_ns() // 1_000_000,
            properties="WAIT\1true\2",
            batch="true",
        )
        if reply.status == Status.SUCCESS:
            return
        # A batch that is too large gets either status, and only one of a single message is so long.
        if len(batch) > _BATCH_BYTES and re.search("size exceeded|length", reply.remark):
            raise TooLargeError("the broker's maxMessageSize")
        raise TransientError(f"{queue} refuses the messages ({reply.status}: {reply.remark}).")

    def close(self) -> None:
        self._client.close()


def _batches(messages: pa.LargeBinaryArray) -> Iterator[bytes]:
    """Runs of messages that stay within a batch's size, unless one message alone is over it."""
    _, offsets, data = messages.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(messages) + 1, 8 * messages.offset)
    start = 0
    while start < len(messages):
        stop = max(start + 1, int(bounds.searchsorted(bounds[start] + _BATCH_BYTES, "right")) - 1)
        yield data[bounds[start] : bounds[stop]].to_pybytes()
        start = stop


def _java_hashes(keys: pa.StringArray) -> np.ndarray:
    """Java's `hashCode` of each key, none of which is empty. By it, SeaTunnel chooses a key's queue."""
    encoded = [key.encode("utf-16-le") for key in keys.to_pylist()]
    units = np.frombuffer(b"".join(encoded), "<u2")
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded)) // 2
    ends = sizes.cumsum()
    powers = np.concatenate([[1], np.full(sizes.max(), 31)]).cumprod(dtype=np.uint32)
    terms = units * powers[ends.repeat(sizes) - 1 - np.arange(len(units))]
    return np.add.reduceat(terms, ends - sizes, dtype=np.uint32).view(np.int32).astype(np.int64)
