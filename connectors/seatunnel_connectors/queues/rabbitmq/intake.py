"""Moves a queue's messages into a spool, from which they can be read again until they commit."""

from __future__ import annotations

import os
import re
import shutil
import threading
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pika.adapters.thread_safe_connection import Channel
from pika.exceptions import ChannelClosedByBroker

from seatunnel_connectors.queues.partitions import PATIENCE_SECONDS
from seatunnel_connectors.queues.rabbitmq.client import Client
from seatunnel_core.api import ConfigError, SeaTunnelError
from seatunnel_core.kit.spool import ChunkSpool

_QUIET_SECONDS = 0.5
_LEAST_FREE_MB = 64


class MessageSpool(ChunkSpool):
    """A spool whose chunks are Arrow streams with one column, of the messages' bodies."""

    def append(self, bodies: Sequence[bytes]) -> None:
        """Add one or more messages. They are durable on return."""
        rows, chunk = pa.record_batch({"body": pa.array(bodies, pa.large_binary())}), pa.BufferOutputStream()
        with pa.ipc.new_stream(chunk, rows.schema) as stream:
            stream.write_batch(rows)
        self.add(chunk.getvalue().to_pybytes(), len(bodies))

    def check_room(self) -> None:
        """Raise if more messages are not likely to fit."""
        if not os.access(self.folder, os.W_OK) or shutil.disk_usage(self.folder).free < _LEAST_FREE_MB << 20:
            raise SeaTunnelError(
                f"the spool in {self.folder} needs a disk that it can write to, with {_LEAST_FREE_MB} MB "
                "free. Make room. The messages wait in their queue."
            )

    def unpack(self, chunk: bytes) -> list[bytes]:
        return list(pa.ipc.open_stream(chunk).read_next_batch()["body"].to_numpy(zero_copy_only=False))


def take(client: Client, queue: str, count: int, spool: MessageSpool) -> list[bytes]:
    """Take up to `count` messages, spool them, and only then acknowledge them.

    Nothing stays unacknowledged afterwards, so neither a slow sink nor a frozen run holds messages back,
    and the broker's timeout for consumers never strikes.
    """
    spool.check_room()  # each take that fails counts as a delivery, and a quorum queue allows only twenty
    bodies: list[bytes] = []
    tags: list[int] = []
    has_all = threading.Event()

    def on_message(channel: object, delivery: Any, properties: object, body: bytes) -> None:
        bodies.append(body)
        tags.append(delivery.delivery_tag)
        if len(tags) == count:
            has_all.set()

    # A channel of its own, so that no later acknowledgement can cover a message that came too late.
    with client.errors(f"read the queue {queue!r}"), client.channel() as channel:
        _keep_every_message(channel)
        channel.basic_qos(prefetch_count=count)
        consumer = channel.basic_consume(queue, on_message)
        arrived = 0
        while not has_all.wait(_QUIET_SECONDS) and len(tags) > arrived:
            arrived = len(tags)
        # First, or the acknowledgement would make room for more. Its answer follows the messages in flight.
        channel.basic_cancel(consumer, timeout=PATIENCE_SECONDS)
        if taken := bodies[: len(tags)]:
            spool.append(taken)
            channel.basic_ack(tags[len(taken) - 1], multiple=True)
    return taken


def _keep_every_message(channel: Channel) -> None:
    """Stop the driver from discarding a message whose headers it cannot decode. Only bodies are read."""
    inner: Any = channel._channel
    deliver = inner._on_deliver

    def deliver_anyway(method: object, header: Any, body: bytes) -> None:
        header.decode_error = None
        deliver(method, header, body)

    inner._on_deliver = deliver_anyway


def refuse_unfit(client: Client, queue: str) -> None:
    """Raise for an existing queue that would lose messages between two takes.

    AMQP tells a queue's settings only by refusing to declare it with others.
    """
    for is_durable in (True, False):
        with client.errors(f"look at the queue {queue!r}"):
            try:
                with client.channel() as channel:
                    channel.queue_declare(queue, durable=is_durable)
                return
            except ChannelClosedByBroker as error:
                refusal = error.reply_text
        if "arg 'auto_delete'" in refusal:
            reason = "is auto-delete, so it would vanish with its messages as soon as the job pauses"
        elif re.search(r"current is (the value )?'stream'", refusal):
            reason = "is a stream, which the source cannot read"
        elif "arg 'durable'" in refusal:
            continue
        else:
            return
        raise ConfigError(
            f"the queue {queue!r} {reason}. Use a classic or a quorum queue.", option="queue_name"
        )
