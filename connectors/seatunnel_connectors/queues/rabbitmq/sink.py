"""The RabbitMQ sink."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import Any

import pika
import pyarrow as pa
from pika.exceptions import ChannelClosedByBroker

from seatunnel_connectors.queues.partitions import PATIENCE_SECONDS
from seatunnel_connectors.queues.rabbitmq.client import Client
from seatunnel_connectors.queues.rabbitmq.options import RabbitSinkOptions
from seatunnel_connectors.queues.sink import QueueSink, Sender, TooLargeError
from seatunnel_core.api import ConfigError, Dataset, Table, TransientError
from seatunnel_core.kit.messages import warn_about_job

_PERSISTENT = pika.BasicProperties(delivery_mode=2)


class RabbitSink(QueueSink[RabbitSinkOptions]):
    """Publishes each row as a persistent message, which a queue must take."""

    def check_config(self) -> None:
        if not any(self.options.route):
            raise ConfigError("give `queue_name`, or `exchange` and `routing_key`.")
        if self.options.exchange and not self.options.route[0]:
            reason = "messages go straight to `queue_name`. To use the exchange, add `routing_key`."
            warn_about_job(ConfigError(reason, option="exchange"))

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        exchange, key = self.options_for(table).route
        return [self.options.dataset(exchange, key or "#") if exchange else self.options.dataset(key)]

    def connect(self) -> Sender:
        return _Publisher(Client(self.options, self.job))


class _Publisher(Sender):
    """Publishes without waiting for each message, and then waits for the receipts of all."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._declared: set[str | None] = {None}

    def check(self, options: RabbitSinkOptions) -> None:
        queue = options.queue_name
        if queue and self._client.count(queue) is None and options.passive:
            raise self._client.missing(queue)
        if exchange := options.route[0]:
            with self._client.errors(f"use the exchange {exchange!r}"), self._client.channel() as channel:
                channel.exchange_declare(exchange, passive=True)

    def _declare(self, options: RabbitSinkOptions) -> None:
        """Make the queue if it is missing. One that exists is taken as it is, whatever its kind."""
        queue = options.queue_name or ""
        if not options.passive and self._client.count(queue) is None:
            with self._client.errors(f"declare the queue {queue!r}"), self._client.channel() as channel:
                channel.queue_declare(queue, durable=options.durable, auto_delete=options.auto_delete)
        self._declared.add(queue)

    def send(self, options: RabbitSinkOptions, values: pa.BinaryArray, keys: object) -> None:
        if options.queue_name not in self._declared:
            self._declare(options)
        exchange, key = options.route
        target = f"the exchange {exchange!r} with the key {key!r}" if exchange else f"the queue {key!r}"
        receipts = _Receipts(len(values))
        with self._client.errors(f"publish to {target}"):
            try:
                with self._client.channel() as channel:  # its own, so that its messages are numbered from 1
                    channel.add_on_return_callback(receipts.on_return)
                    channel.confirm_delivery(receipts.on_confirmation)
                    for value in values.to_numpy(zero_copy_only=False):
                        channel.basic_publish(exchange, key, value, _PERSISTENT, True)
                    while not receipts.wait():
                        if not channel.is_open:
                            channel.basic_qos()  # any request raises the reason
            except ChannelClosedByBroker as error:
                if "message size" in error.reply_text:
                    raise TooLargeError("the broker's max_message_size") from None
                raise
        if receipts.has_returns:
            raise ConfigError(f"no queue takes the messages for {target}. Bind one, or correct the route.")
        if receipts.has_refusals:
            raise TransientError(f"{target} refuses messages, as a queue does that is full. Make room in it.")

    def close(self) -> None:
        self._client.close()


class _Receipts:
    """The broker's answers to the messages of one channel. It returns a message before it confirms that."""

    def __init__(self, count: int) -> None:
        self.has_returns = self.has_refusals = False
        self._waiting = set(range(1, count + 1))
        self._covered = 0
        self._silent_since: float | None = None
        self._has_all = threading.Event()

    def on_return(self, *_: object) -> None:
        """Hear that no queue has taken a message."""
        self.has_returns = True

    def on_confirmation(self, frame: Any) -> None:
        """Hear the fate of one message, or of all up to it. They may come out of order."""
        receipt = frame.method
        self.has_refusals |= isinstance(receipt, pika.spec.Basic.Nack)
        self._waiting.discard(receipt.delivery_tag)
        if receipt.multiple:
            self._waiting.difference_update(range(self._covered, receipt.delivery_tag))
            self._covered = receipt.delivery_tag
        self._silent_since = None
        if not self._waiting:
            self._has_all.set()

    def wait(self) -> bool:
        """Wait for a moment, and say whether all are answered. Raises if none has been for too long."""
        since = self._silent_since = self._silent_since or time.monotonic()
        if time.monotonic() > since + PATIENCE_SECONDS:
            raise TimeoutError(f"it has confirmed nothing for {PATIENCE_SECONDS} s")
        return self._has_all.wait(0.5)
