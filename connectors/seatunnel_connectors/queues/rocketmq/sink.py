"""The RocketMQ sink."""

from __future__ import annotations

import itertools
import os
import random
import re
import time
from collections import defaultdict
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
        bodies = values.to_numpy(zero_copy_only=False)
        # Consumers tell messages apart by this id, which Java's client makes of 16 bytes too.
        shared = f"TAGS\1{options.tag}\2" * bool(options.tag) + f"UNIQ_KEY\1{os.urandom(12).hex().upper()}"
        start = shared.encode()
        if keys is None:
            messages = [pack(body, b"%b%08X\2" % (start, number)) for number, body in enumerate(bodies)]
            for batch in _batches(messages):
                self._send_batch(options, queues[next(self._turns) % len(queues)], batch)
            return
        reason = (
            f"its key has over {_MOST_KEY_BYTES} bytes. Choose shorter columns in `partition.key.fields`."
        )
        refuse_rows(pc.greater(pc.binary_length(keys), _MOST_KEY_BYTES), reason)
        by_queue: dict[int, list[bytes]] = defaultdict(list)
        choices = (np.abs(java_hashes(keys)) % len(queues)).tolist()
        for number, (body, key) in enumerate(zip(bodies, keys.cast(pa.binary()).to_pylist(), strict=True)):
            by_queue[choices[number]].append(pack(body, b"%b%08X\2KEYS\1%b\2" % (start, number, key)))
        for choice, messages in by_queue.items():
            for batch in _batches(messages):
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


def _batches(messages: list[bytes]) -> Iterator[bytes]:
    """Runs of messages that stay within a batch's size, unless one message alone is over it."""
    ends = np.fromiter(map(len, messages), np.int64, len(messages)).cumsum()
    start = 0
    while start < len(messages):
        limit = _BATCH_BYTES + (ends[start - 1] if start else 0)
        stop = max(start + 1, int(ends.searchsorted(limit, "right")))
        yield b"".join(messages[start:stop])
        start = stop


def java_hashes(keys: pa.StringArray) -> np.ndarray:
    """Java's `hashCode` of each key, none of which is empty. By it, SeaTunnel chooses a key's queue."""
    encoded = [key.encode("utf-16-le") for key in keys.to_pylist()]
    if not encoded:
        return np.zeros(0, np.int64)
    units = np.frombuffer(b"".join(encoded), "<u2")
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded)) // 2
    ends = sizes.cumsum()
    powers = np.concatenate([[1], np.full(sizes.max(), 31)]).cumprod(dtype=np.uint32)
    terms = units * powers[ends.repeat(sizes) - 1 - np.arange(len(units))]
    return np.add.reduceat(terms, ends - sizes, dtype=np.uint32).view(np.int32).astype(np.int64)
