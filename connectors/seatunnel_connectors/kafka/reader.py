"""Reads the messages of Kafka partitions, and decodes them."""

from __future__ import annotations

import bisect
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from seatunnel_connectors.formats.messages.batches import FIRST_BATCH, messages_per_batch, sift_messages
from seatunnel_connectors.formats.messages.origins import Origin, OriginFilter
from seatunnel_connectors.kafka.client import KafkaClient, Partition
from seatunnel_connectors.kafka.decoder import Decoder, place_of
from seatunnel_connectors.kafka.offsets import check_offsets, partition_of
from seatunnel_connectors.kafka.options import KafkaSourceOptions
from seatunnel_core.api import (
    BadRow,
    Batch,
    Boundedness,
    Collector,
    ReaderContext,
    SourceReader,
    SourceSplit,
    TransientError,
)

_POLL_SECONDS = 0.05
_QUIET_SECONDS = 5
_DEFAULTS = {
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": 100,
    # librdkafka would rest for a second each time its queue is full.
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 24 * 1024,  # each subtask would read 64 MB ahead
}
_value: Callable[[Message], Any] = Message.value
_offset: Callable[[Message], Any] = Message.offset


class KafkaReader(SourceReader):
    """Reads a subtask's partitions with one consumer, which joins no group and commits nothing.

    With `sends_offsets`, the reader stores its offsets in the consumer group after each commit.
    """

    def __init__(
        self,
        client: KafkaClient,
        options: KafkaSourceOptions,
        decoders: Sequence[Decoder],
        context: ReaderContext,
        *,
        sends_offsets: bool,
    ) -> None:
        self._sends_offsets = sends_offsets
        self._client = client
        self._options = options
        self._decoders = decoders
        self._context = context
        self._consumer: Consumer | None = None
        self._splits: dict[Partition, SourceSplit] = {}
        self._open: set[Partition] = set()
        """The partitions that have not reached the end of their split."""
        self._behind: set[Partition] = set()
        """Those of them that may have messages waiting."""
        self._snapshot: dict[Partition, int] = {}
        """The offsets of the epoch that is being committed."""
        self._readers_of: dict[str, list[Decoder]] = {}
        """By topic, the tables that it feeds."""
        self._waiting: list[Message] = []
        """Messages with fields that their table only gains in the next epoch. No position is past them."""
        self._no_more_splits = False
        self._batch_rows = FIRST_BATCH
        self._last_heard = time.monotonic()
        self._stalled: dict[Partition, tuple[int, float]] = {}
        """For a partition that is behind and silent, its offset and since when it has stood there."""

    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        self._splits |= {partition_of(split): split for split in splits}
        for split in splits:
            topic, _ = partition_of(split)
            self._readers_of[topic] = [d for d in self._decoders if d.options.matches(topic)]
            for origins in self._filters_of(split):
                for names in split.spec.get("origins", ()):
                    origins.note(Origin(*names))
        unread = {partition_of(split): split.position for split in splits if not _is_read(split)}
        if not unread:
            return
        if self._consumer is None:
            self._consumer = self._client.create(
                Consumer,
                _DEFAULTS,
                group_id=self._options.group,
                enable_auto_commit=False,
                enable_auto_offset_store=False,
                enable_partition_eof=True,
                auto_offset_reset="error",
            )
        self._consumer.incremental_assign([TopicPartition(*p, offset) for p, offset in unread.items()])
        self._open |= unread.keys()
        self._behind |= unread.keys()

    def handle_no_more_splits(self) -> None:
        self._no_more_splits = True

    def poll_next(self, collector: Collector) -> None:
        if self._consumer is None or not self._open:
            if self._no_more_splits:
                self._context.signal_no_more_element()
            return
        limit = min(self._batch_rows, self._context.get_row_limit())
        with self._client.errors("read"):
            messages = self._waiting or self._consumer.consume(limit, _POLL_SECONDS)
        if self._must_wait_with(messages):
            return
        by_table: dict[Decoder, list[Message]] = defaultdict(list)
        for partition, run in _runs(messages):
            if partition in self._open:
                wanted = self._advance(partition, run)
                for decoder in self._readers_of[partition[0]]:
                    by_table[decoder] += wanted
            elif partition not in self._splits:
                self._raise_errors(run)
        for decoder, wanted in by_table.items():
            for element in self._decode(decoder, wanted):
                collector.collect(element)
        if messages:
            self._last_heard = time.monotonic()
        elif time.monotonic() > self._last_heard + min(_QUIET_SECONDS, self._client.timeout):
            self._check_silence()

    def _must_wait_with(self, messages: list[Message]) -> bool:
        """Keep the messages for a later poll, unless every table has the columns for them."""
        self._waiting = []
        if all(decoder.is_ready_for(filter(self._is_due, messages)) for decoder in self._decoders):
            return False
        if self._context.get_boundedness() is Boundedness.BOUNDED:
            raise TransientError("a schema with new fields was registered as this run began. Run it again.")
        self._waiting = messages
        time.sleep(_POLL_SECONDS)
        return True

    def _is_due(self, message: Message) -> bool:
        """Whether a message is one to read, and neither a notice nor past its split's end."""
        partition: Any = (message.topic(), message.partition())
        if message.error() or partition not in self._open:
            return False
        end = self._splits[partition].spec["end"]
        return end is None or bool(_offset(message) < end)

    def _advance(self, partition: Partition, run: list[Message]) -> list[Message]:
        """Move the partition past `run`, and return those of its messages that are to be read."""
        split = self._splits[partition]
        last = run[-1]
        if any(map(Message.error, run)):
            self._raise_errors(run)
            run = [message for message in run if not message.error()]
        if last.error():
            # The notice of the partition's end carries the next offset, past any transaction's own records.
            position = _offset(last)
            self._behind.discard(partition)
        else:
            position = _offset(last) + 1
            self._behind.add(partition)
        end = split.spec["end"]
        if end is not None and position >= end:
            position = end
            run = run[: bisect.bisect_left(run, end, key=_offset)]
            assert self._consumer is not None
            self._consumer.pause([TopicPartition(*partition)])
            self._open.remove(partition)
            self._behind.discard(partition)
        self._splits[partition] = replace(split, position=max(position, split.position))
        return run

    def _raise_errors(self, run: list[Message]) -> None:
        """Raise the first error among these messages. The notice of a partition's end is none."""
        for message in run:
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
                    check_offsets(self._client, {p: self._splits[p].position for p in self._open})
                    raise TransientError(
                        f"the log of topic {message.topic()} moved under the reader: {error.str()}."
                    )
                raise self._client.explain(error, f"read the topic {message.topic()}")

    def _decode(self, decoder: Decoder, messages: list[Message]) -> Iterator[Batch | BadRow]:
        values = list(map(_value, messages))
        if not all(values) and not decoder.is_native:  # a tombstone holds no row
            messages = [message for message in messages if _value(message) is not None]
            values = list(map(_value, messages))
        if values:
            self._batch_rows = messages_per_batch(values)

        return sift_messages(
            decoder.table.id,
            values,
            lambda start, stop: decoder.complete(decoder.decode(values[start:stop]), messages[start:stop]),
            lambda index: place_of(messages[index]),
            skip=decoder.skip,
            may_be_framed=decoder.may_be_framed,
        )

    def _check_silence(self) -> None:
        """Raise if a broker is down, or a partition with a backlog has stopped.

        librdkafka waits for a dead broker for ever, and that looks just like an idle topic.
        """
        self._client.end_offsets(self._open, committed=False)
        now = time.monotonic()
        self._last_heard = now
        stalled = {}
        for partition in self._behind:
            position = self._splits[partition].position
            before, since = self._stalled.get(partition, (None, now))
            if before != position:
                since = now
            stalled[partition] = (position, since)
            if now - since > self._client.timeout:
                raise TransientError(
                    f"topic {partition[0]} partition {partition[1]} has sent nothing for "
                    f"{self._client.timeout:g} s at offset {position}. Check its broker."
                )
        self._stalled = stalled

    def has_backlog(self) -> bool:
        return bool(self._behind) and not self._waiting

    def snapshot_state(self) -> Sequence[SourceSplit]:
        self._snapshot = {partition: split.position for partition, split in self._splits.items()}
        return list(map(self._with_origins, self._splits.values()))

    def _with_origins(self, split: SourceSplit) -> SourceSplit:
        """The split with the upstream tables seen so far, since each run may see the changes of just one."""
        seen = [list(origin) for origins in self._filters_of(split) for origin in origins.witnesses]
        return replace(split, spec={**split.spec, "origins": seen}) if seen else split

    def _filters_of(self, split: SourceSplit) -> list[OriginFilter]:
        topic, _ = partition_of(split)
        return [decoder.origins for decoder in self._readers_of[topic] if decoder.origins]

    def notify_checkpoint_complete(self, epoch: int) -> None:
        if self._sends_offsets and self._snapshot:
            self._client.set_group_offsets(self._options.group, self._snapshot)

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()


def _is_read(split: SourceSplit) -> bool:
    return split.spec["end"] is not None and split.position >= split.spec["end"]


def _runs(messages: list[Message]) -> Iterator[tuple[Any, list[Message]]]:
    """Cut messages into runs that are each of one partition, with no Python code for each message."""
    for number, alike in groupby(messages, Message.partition):
        for topic, run in groupby(alike, Message.topic):
            yield (topic, number), list(run)
