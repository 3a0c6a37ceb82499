"""Reads one partition of a Pulsar topic by message id."""

from __future__ import annotations

import bisect
import logging
import math
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import takewhile
from typing import Any

import pulsar

from seatunnel_connectors.queues.partitions import PATIENCE_SECONDS, START_AGAIN, Page, Partition
from seatunnel_connectors.queues.pulsar.client import Client
from seatunnel_connectors.queues.pulsar.ledgers import WHOLE, Id, Ledgers, in_words, order
from seatunnel_connectors.queues.pulsar.options import TopicOptions
from seatunnel_connectors.queues.pulsar.subscriptions import Subscriptions
from seatunnel_core.api import ConfigError, DataError, Json, SeaTunnelError, TransientError

log = logging.getLogger("seatunnel.queues")

_WAIT_MILLIS = 10
_QUIET_SECONDS = 1
_MOST_PREFETCHED = 10_000


class PulsarPartition(Partition):
    """A position is the id of the last message that was read.

    A reader, which belongs to no subscription, does the reading. So a frozen run locks no other out, and a
    check moves nothing. The subscription only keeps the broker from deleting what has not been committed.

    A reader passes over entries without a word: those that expire, those that it cannot decrypt, and chunks
    whose start it has not seen. So a position moves past an entry that gave no message only after a look.
    """

    def __init__(self, client: Client, topic: str, table: TopicOptions) -> None:
        self._client = client
        self._topic = topic
        self._table = table
        self._subscriptions = Subscriptions(client, topic, table.subscription or "")
        self._reader: pulsar.Reader | None = None
        self._prefetched = 0
        self._heard_at = 0.0
        self._missed: Id | None = None
        """The last entry that the reader was sent back for."""

    def _ledgers(self) -> Ledgers:
        return Ledgers(self._client.ask_about(self._topic, "internalStats"))

    def _last(self) -> Id:
        last = self._client.ask_about(self._topic, "lastMessageId")
        return [last["ledgerId"], last["entryId"], last.get("batchIndex", WHOLE)]

    def _before(self, millis: int, option: str) -> Id:
        """The position before the first message that was published at this time or later."""
        if millis > time.time() * 1000:
            raise ConfigError(
                "the time is in the future. Give milliseconds since 1970, up to now.", option=option
            )
        found = self._client.ask_about(self._topic, "messageid", millis)
        return [found["ledgerId"], max(found["entryId"] - 1, -1), WHOLE]

    def first(self) -> Id:
        return self._ledgers().first

    def start(self) -> Id:
        mode, ledgers = self._table.start_mode, self._ledgers()
        if mode == "TIMESTAMP":
            start = self._before(self._table.start_timestamp or 0, "cursor.startup.timestamp")
        elif mode == "SUBSCRIPTION" and self._table.subscription in ledgers.acknowledged:
            start = ledgers.acknowledged[self._table.subscription]
        elif (self._table.reset_mode if mode == "SUBSCRIPTION" else mode) == "LATEST":
            start = self._last()
        else:
            start = ledgers.first
            if ledgers.is_compacted and self._oldest_compacted() < start:
                self._report_loss(f"{self._topic} has its oldest messages only in compacted form")
        return max(start, ledgers.first, key=order)

    def _oldest_compacted(self) -> Id:
        with self._client.errors(f"read {self._topic}"):
            driver, earliest = self._client.driver, pulsar.MessageId.earliest
            with closing(driver.create_reader(self._topic, earliest, is_read_compacted=True)) as reader:
                return _id_of(reader.read_next(PATIENCE_SECONDS * 1000))

    def end(self) -> Id:
        if self._table.stop_mode == "TIMESTAMP":
            return self._before(self._table.stop_timestamp or 0, "cursor.stop.timestamp")
        return self._last()

    def count_after(self, position: Id) -> int:
        ledgers = self._ledgers()
        if self._has_expired(position, ledgers):
            return ledgers.count_after(position) or 1  # a run has to move the position
        # The rest of a batch that an epoch has cut counts as one.
        return ledgers.count_after(position) or int(
            position[0] in ledgers.sizes and position[1] >= 0 and order(position) < order(self._last())
        )

    def _has_expired(self, position: Id, ledgers: Ledgers) -> bool:
        """Whether messages after a position may be gone. That raises, unless the job may go on without."""
        ledger, entry, _ = position
        subject = f"the position {in_words(position)} in {self._topic}"
        if ledger > max(ledgers.sizes) or entry >= ledgers.sizes.get(ledger, math.inf):
            raise SeaTunnelError(f"{subject} is past the end, as when a cluster is made anew. {START_AGAIN}")
        if ledger >= ledgers.first[0] or self._subscriptions.have_kept(position, ledgers):
            return False
        self._report_loss(
            f"{subject} has expired: its ledger is gone, with any messages that followed it there, as after "
            "a time to live, a backlog quota or a topic that was made anew"
        )
        return True

    def _report_loss(self, loss: str) -> None:
        if not self._table.skip_expired:
            raise SeaTunnelError(
                f"{loss}. To go on with what is left, set `skip_expired = true` for one run."
            )
        log.warning("%s. The job goes on with what is left", loss)

    def hold(self, position: Id) -> None:
        ledgers = self._ledgers()
        self._subscriptions.move(position, ledgers, is_whole=self._is_whole(position), only_missing=True)

    def release(self, position: Id) -> None:
        self._subscriptions.move(position, self._ledgers(), is_whole=self._is_whole(position))

    def _is_whole(self, position: Id) -> bool:
        return position[2] == WHOLE or position == self._last()

    def fetch(self, position: Id, end: Json, limit: int) -> Page:
        if self._reader is None and self._has_expired(position, ledgers := self._ledgers()):
            return Page([], ledgers.first, is_caught_up=False)
        if end is not None and order(position) >= order(end):
            return Page([], position, is_caught_up=True)
        with self._client.errors(f"read {self._topic}"):
            # The reader's queue is counted in messages, so it is small until their size is known.
            if self._reader is None or min(limit, _MOST_PREFETCHED) > 4 * self._prefetched:
                self._prefetched = min(limit, _MOST_PREFETCHED)
                self._reader = self._open(position)
            read_next = self._reader.read_next
            messages: list[Any] = []
            with suppress(pulsar.Timeout):
                for _ in range(limit):
                    messages.append(read_next(_WAIT_MILLIS))
            if not messages:
                return self._page_of_none(self._reader, position, end)
            self._heard_at = time.monotonic()
            # A reader that starts after a whole entry is given that entry again, if it is a batch.
            del messages[: bisect.bisect_right(messages, order(position), key=_order_of)]
            is_at_end = bool(messages) and end is not None and _order_of(messages[-1]) >= order(end)
            if messages and not _follow_closely(position, messages):
                stop = end if is_at_end else _id_of(messages[-1])
                if (reached := self._account(position, stop, messages))[:2] != stop[:2]:
                    end, is_at_end = reached, False
                    if not (messages := [m for m in messages if _order_of(m) <= order(end)]):
                        return Page([], reached, is_caught_up=False)
        if is_at_end:
            del messages[bisect.bisect_right(messages, order(end), key=_order_of) :]
        after = _id_of(messages[-1]) if messages else position
        values = list(map(pulsar.Message.data, messages))
        if not all(values):  # a tombstone holds no row
            messages = [message for message in messages if not message.has_null_value()]
            values = list(map(pulsar.Message.data, messages))
        return Page(
            values, after, is_at_end, lambda n: f"{self._topic} message {in_words(_id_of(messages[n]))}"
        )

    def _page_of_none(self, reader: pulsar.Reader, position: Id, end: Json) -> Page:
        """The page for a moment in which no message has come."""
        # The driver takes a whole entry to come before the messages of its own batch.
        is_done = position[2] == WHOLE and order(position) >= order(self._last())
        if is_done or not reader.has_message_available():
            self._heard_at = time.monotonic()
            return Page([], position, is_caught_up=True)
        if time.monotonic() > self._heard_at + _QUIET_SECONDS:
            position = self._account(position, end or self._last(), [])
            self._heard_at = time.monotonic()
        return Page([], position, is_caught_up=False)

    def _account(self, position: Id, stop: Id, messages: list[Any]) -> Id:
        """How far, up to `stop`, every entry after a position is among the messages, or holds none.

        The reader is sent back for the first entry that is missing.
        """
        ledgers = self._ledgers()
        if self._has_expired(position, ledgers):
            self._reader = self._open(ledgers.first)
            return ledgers.first
        given = {tuple(_id_of(message)[:2]) for message in messages}
        for entry in takewhile(lambda entry: entry[:2] <= stop[:2], ledgers.after(position)):
            if tuple(entry[:2]) not in given and (start := self._start_of(entry, ledgers)):
                if entry != self._missed:
                    self._missed, self._reader = entry, self._open(min(position, start, key=order))
                elif messages:
                    raise TransientError(
                        f"the driver passes over {self._topic} message {in_words(entry)}, as it does if that "
                        "is damaged, or if over ten messages are in chunks at once."
                    )
                return position
            position = entry
        return max(position, stop, key=order) if stop[1] < 0 else position  # a ledger's start is no entry

    def _start_of(self, entry: Id, ledgers: Ledgers) -> Id | None:
        """Where a reader must start to be given an entry's message. None if the entry ends no message."""
        about, name = self._describe(entry), f"{self._topic} message {in_words(entry)}"
        if "x-pulsar-marker-type" in about or about.get("x-pulsar-txn-aborted") == "true":
            return None
        if about.get("x-pulsar-is-encrypted") == "true":
            raise DataError(f"{name} is encrypted, and the source has no keys.")
        chunk = int(about.get("x-pulsar-chunk-id", 0))
        if chunk + 1 < int(about.get("x-pulsar-num-chunks-from-msg", 1)):
            return None
        if chunk == 0:
            return [entry[0], entry[1] - 1, WHOLE]
        for earlier in ledgers.before(entry):
            other = self._describe(earlier)
            if other.get("x-pulsar-uuid") == about["x-pulsar-uuid"] and other["x-pulsar-chunk-id"] == "0":
                return [earlier[0], earlier[1] - 1, WHOLE]
        self._report_loss(f"the first chunk of {name} is gone")
        return None

    def _describe(self, entry: Id) -> Mapping[str, str]:
        return self._client.headers_about(self._topic, "ledger", entry[0], "entry", entry[1])

    def _open(self, position: Id) -> pulsar.Reader:
        """A reader that starts after a position, in place of the last one."""
        if self._reader is not None:
            self._reader.close()
        self._heard_at = time.monotonic()
        after = pulsar.MessageId(-1, *position)._msg_id
        return self._client.driver.create_reader(self._topic, after, receiver_queue_size=self._prefetched)


def _follow_closely(position: Id, messages: list[Any]) -> bool:
    """Whether messages are in the ledger of a position, and leave out no entry after it."""
    ledger, last, _ = _id_of(messages[-1])
    entries = {position[1], *(message.message_id().entry_id() for message in messages)}
    return ledger == position[0] and len(entries) == last - position[1] + 1


def _id_of(message: pulsar.Message) -> Id:
    found = message.message_id()
    return [found.ledger_id(), found.entry_id(), found.batch_index()]


def _order_of(message: pulsar.Message) -> tuple[float, ...]:
    return order(_id_of(message))
