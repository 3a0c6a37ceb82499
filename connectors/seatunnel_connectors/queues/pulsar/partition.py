"""Reads one partition of a Pulsar topic by message id."""

from __future__ import annotations

import bisect
import math
import time
from contextlib import closing, suppress
from typing import Any, TypeAlias
from urllib.parse import unquote_plus

import pulsar

from seatunnel_connectors.queues.partitions import START_AGAIN, Page, Partition
from seatunnel_connectors.queues.pulsar.client import Client
from seatunnel_connectors.queues.pulsar.options import TopicOptions
from seatunnel_core.api import ConfigError, Json, SeaTunnelError

Id: TypeAlias = list[int]
"""A ledger, an entry in it, and a message in that entry's batch. The last is -1 for the whole entry."""

_WHOLE = -1
_WAIT_MILLIS = 10
_MOST_PREFETCHED = 10_000


def in_words(position: Id) -> str:
    """An id as Pulsar's tools spell it."""
    return ":".join(map(str, position[:2] if position[2] == _WHOLE else position))


class PulsarPartition(Partition):
    """A position is the id of the last message that was read.

    A reader, which belongs to no subscription, does the reading. So a frozen run locks no other out, and a
    check moves nothing. The subscription only keeps the broker from deleting what has not been committed.
    """

    def __init__(self, client: Client, topic: str, table: TopicOptions) -> None:
        self._client = client
        self._topic = topic
        self._table = table
        self._reader: pulsar.Reader | None = None
        self._prefetched = 0

    def _stats(self) -> Any:
        return self._client.ask_about(self._topic, "internalStats")

    def _last(self) -> Id:
        last = self._client.ask_about(self._topic, "lastMessageId")
        return [last["ledgerId"], last["entryId"], last.get("batchIndex", _WHOLE)]

    def _acknowledged(self, stats: Any) -> Id | None:
        """The entry up to which the subscription has acknowledged all, or None if it does not exist."""
        for name, cursor in stats["cursors"].items():
            if unquote_plus(name) == self._table.subscription:
                return [*map(int, cursor["markDeletePosition"].split(":")), _WHOLE]
        return None

    def _before(self, millis: int, option: str) -> Id:
        """The position before the first message that was published at this time or later."""
        if millis > time.time() * 1000:
            raise ConfigError(
                "the time is in the future. Give milliseconds since 1970, up to now.", option=option
            )
        found = self._client.ask_about(self._topic, "messageid", millis)
        return [found["ledgerId"], max(found["entryId"] - 1, -1), _WHOLE]

    def first(self) -> Id:
        return [self._stats()["ledgers"][0]["ledgerId"], -1, _WHOLE]

    def start(self) -> Id:
        mode = self._table.start_mode
        if mode == "TIMESTAMP":
            return self._before(self._table.start_timestamp or 0, "cursor.startup.timestamp")
        if mode == "SUBSCRIPTION":
            if position := self._acknowledged(self._stats()):
                return position
            mode = self._table.reset_mode
        last = self._last()
        return self.first() if mode == "EARLIEST" or last[0] < 0 else last

    def end(self) -> Id:
        if self._table.stop_mode == "TIMESTAMP":
            return self._before(self._table.stop_timestamp or 0, "cursor.stop.timestamp")
        return self._last()

    def count_after(self, position: Id) -> int:
        stats = self._stats()
        sizes = {ledger["ledgerId"]: ledger["entries"] for ledger in stats["ledgers"]}
        last_ledger, last_entry = map(int, stats["lastConfirmedEntry"].split(":"))
        if last_ledger in sizes:
            sizes[last_ledger] = last_entry + 1  # an open ledger is listed as empty
        self._check(position, sizes, self._acknowledged(stats))
        ledger, entry, _ = position
        count = sum(
            size - (entry + 1) * (number == ledger) for number, size in sizes.items() if number >= ledger
        )
        # The rest of a batch that an epoch has cut counts as one.
        return int(count or (ledger in sizes and _order(position) < _order(self._last()) and entry >= 0))

    def _check(self, position: Id, sizes: dict[int, int], acknowledged: Id | None) -> None:
        """Raise if the topic is not the one that the position was reached in, or has lost what follows it."""
        ledger, entry, _ = position
        if ledger > max(sizes) or entry >= sizes.get(ledger, math.inf):
            fault = "is past the end, as when a cluster is made anew"
        elif ledger >= min(sizes) or (
            acknowledged and (acknowledged[:2] <= position[:2] or acknowledged[1] < 0)
        ):
            return  # a subscription that has read a whole ledger is moved to the start of the next
        else:
            fault = "has expired: its ledger was deleted, and the subscription did not hold what followed"
        raise SeaTunnelError(f"the position {in_words(position)} in {self._topic} {fault}. {START_AGAIN}")

    def hold(self, position: Id) -> None:
        if self._acknowledged(self._stats()) is None:
            self.release(position)

    def release(self, position: Id) -> None:
        ledger, entry, index = position
        if index != _WHOLE and position != self._last():
            entry -= 1  # only whole entries are acknowledged, and this one may have more
        doing = f"move the subscription {self._table.subscription!r} of {self._topic}"
        with self._client.errors(doing):
            consumer = self._client.driver.subscribe(
                self._topic,
                self._table.subscription,
                initial_position=pulsar.InitialPosition.Earliest,
                receiver_queue_size=1,
            )
            with closing(consumer):
                if entry >= 0:
                    consumer.acknowledge_cumulative(pulsar.MessageId(-1, ledger, entry)._msg_id)

    def fetch(self, position: Id, end: Json, limit: int) -> Page:
        if end is not None and _order(position) >= _order(end):
            return Page([], position, is_caught_up=True)
        with self._client.errors(f"read {self._topic}"):
            reader = self._open(position, min(limit, _MOST_PREFETCHED))
            messages: list[Any] = []
            with suppress(pulsar.Timeout):
                for _ in range(limit):
                    messages.append(reader.read_next(_WAIT_MILLIS))
            if not messages:
                return Page([], position, is_caught_up=not self._has_more(reader, position))
        is_at_end = end is not None and _order_of(messages[-1]) >= _order(end)
        if is_at_end:
            del messages[bisect.bisect_right(messages, _order(end), key=_order_of) :]
        # A reader that starts after a whole entry is given that entry again, if it is a batch.
        del messages[: bisect.bisect_right(messages, _order(position), key=_order_of)]
        after = _id_of(messages[-1]) if messages else position
        values = list(map(pulsar.Message.data, messages))
        if not all(values):  # a tombstone holds no row
            messages = [message for message in messages if not message.has_null_value()]
            values = list(map(pulsar.Message.data, messages))
        return Page(
            values, after, is_at_end, lambda n: f"{self._topic} message {in_words(_id_of(messages[n]))}"
        )

    def _has_more(self, reader: pulsar.Reader, position: Id) -> bool:
        # The driver takes a whole entry to come before the messages of its own batch.
        if position[2] == _WHOLE and _order(position) >= _order(self._last()):
            return False
        return bool(reader.has_message_available())

    def _open(self, position: Id, prefetched: int) -> pulsar.Reader:
        """The reader. Its queue is counted in messages, so it is small until their size is known."""
        if self._reader is None or prefetched > 4 * self._prefetched:
            if self._reader is not None:
                self._reader.close()
            after = pulsar.MessageId(-1, *position)._msg_id
            self._reader = self._client.driver.create_reader(
                self._topic, after, receiver_queue_size=prefetched
            )
            self._prefetched = prefetched
        return self._reader


def _id_of(message: pulsar.Message) -> Id:
    found = message.message_id()
    return [found.ledger_id(), found.entry_id(), found.batch_index()]


def _order(position: Id) -> tuple[float, ...]:
    """A key that sorts positions. A whole entry comes after each message in it."""
    ledger, entry, index = position
    return ledger, entry, math.inf if index == _WHOLE else index


def _order_of(message: pulsar.Message) -> tuple[float, ...]:
    return _order(_id_of(message))
