"""The subscriptions that keep a partition's unread messages, and that show whether any were removed."""

from __future__ import annotations

from contextlib import closing

import pulsar

from seatunnel_connectors.queues.pulsar.client import Client
from seatunnel_connectors.queues.pulsar.ledgers import Id, Ledgers


class Subscriptions:
    """A job's subscription to one partition, and its anchor.

    Once the ledger of a position is gone, Pulsar has no lasting record of whether messages followed it. So
    the anchor, a second subscription, stays one entry behind. That ledger then goes only if something
    removes messages that are not acknowledged.
    """

    def __init__(self, client: Client, topic: str, name: str) -> None:
        self._client = client
        self._topic = topic
        self._name = name
        self._anchor = f"{name}-anchor"

    def move(self, position: Id, ledgers: Ledgers, *, is_whole: bool, only_missing: bool = False) -> None:
        """Acknowledge up to a position, whose own entry may have more messages unless it `is_whole`."""
        previous = next(ledgers.before(position), None)
        own = position if is_whole and position[1] >= 0 else previous
        # Under a quota of age, an entry that waits in an idle topic would shut the producers out.
        may_wait = self._client.ask_about(self._topic, "stats").get("backlogQuotaLimitTime", -1) <= 0
        for name, entry in ((self._anchor, previous if may_wait else own), (self._name, own)):
            if not (only_missing and name in ledgers.acknowledged):
                self._acknowledge(name, entry)

    def _acknowledge(self, name: str, entry: Id | None) -> None:
        with self._client.errors(f"move the subscription {name!r} of {self._topic}"):
            consumer = self._client.driver.subscribe(
                self._topic, name, initial_position=pulsar.InitialPosition.Earliest, receiver_queue_size=1
            )
            with closing(consumer):
                if entry:
                    consumer.acknowledge_cumulative(pulsar.MessageId(-1, *entry[:2])._msg_id)

    def have_kept(self, position: Id, ledgers: Ledgers) -> bool:
        """Whether all that followed a position is still there, though its own ledger is gone."""
        own = ledgers.acknowledged.get(self._name)
        # A subscription that has passed a whole ledger is moved to the start of the next.
        if own is None or (own[1] >= 0 and own[:2] > position[:2]):
            return False
        if position[1] < 0:
            return not ledgers.has_deleted  # an empty ledger is dropped whenever its topic is loaded
        # These counts start from 0 with each load. The anchor's entry is the oldest, so it expires first.
        stats = self._client.ask_about(self._topic, "stats")
        expired = {name: counts.get("totalMsgExpired") for name, counts in stats["subscriptions"].items()}
        has_quota = max(stats.get(f"backlogQuotaLimit{kind}", -1) for kind in ("Size", "Time")) > 0
        return bool(expired.get(self._anchor)) and expired.get(self._name) == 0 and not has_quota
