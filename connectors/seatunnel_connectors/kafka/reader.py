"""Reads its partitions with one consumer, which joins no group and commits nothing."""

from __future__ import annotations

import bisect
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from seatunnel_connectors.formats.messages.origins import Origin, OriginFilter
from seatunnel_connectors.kafka.client import Cluster, Partition
from seatunnel_connectors.kafka.offsets import check_offsets, partition_of
from seatunnel_connectors.kafka.options import KafkaSourceOptions
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Batch,
    Collector,
    ReaderContext,
    SourceReader,
    SourceSplit,
    Table,
    TransientError,
    sift,
)

_POLL_SECONDS = 0.05
_BATCH_ROWS = 20_000
_BATCH_BYTES = 4 << 20
_QUIET_SECONDS = 5
_DEFAULTS = {
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": 100,
    # librdkafka would rest for a second each time its queue is full.
    "fetch.queue.backoff.ms": 10,
}
_value: Callable[[Message], Any] = Message.value
_offset: Callable[[Message], Any] = Message.offset


@dataclass(frozen=True)
class Decoder:
    table: Table
    decode: Callable[[Sequence[bytes]], Batch]
    skip: bool
    origins: OriginFilter | None = None


class KafkaReader(SourceReader):
    def __init__(
        self,
        cluster: Cluster,
        options: KafkaSourceOptions,
        decoders: Sequence[Decoder],
        context: ReaderContext,
        *,
        tells_group: bool,
    ) -> None:
        self._tells_group = tells_group
        self._cluster = cluster
        self._options = options
        self._decoders = decoders
        self._context = context
        self._consumer: Consumer | None = None
        self._splits: dict[Partition, SourceSplit] = {}
        self._open: set[Partition] = set()
        self._behind: set[Partition] = set()
        self._snapshot: dict[Partition, int] = {}
        self._no_more_splits = False
        self._batch_rows = 16  # until the size of the messages is known
        self._heard = time.monotonic()
        self._stalled: dict[Partition, tuple[int, float]] = {}

    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        self._splits |= {partition_of(split): split for split in splits}
        for split in splits:
            if origins := self._decoders[split.spec["table"]].origins:
                for names in split.spec.get("origins", ()):
                    origins.note(Origin(*names))
        if not (unread := {partition_of(split): split.position for split in splits if not _is_read(split)}):
            return
        if self._consumer is None:
            self._consumer = self._cluster.client(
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
        with self._cluster.errors("read"):
            messages = self._consumer.consume(
                min(self._batch_rows, self._context.get_row_limit()), _POLL_SECONDS
            )
        by_table: dict[int, list[Message]] = defaultdict(list)
        for partition, run in _runs(messages):
            if partition in self._open:
                by_table[self._splits[partition].spec["table"]] += self._advance(partition, run)
            elif partition not in self._splits:
                self._raise_errors(run)
        for number, wanted in by_table.items():
            for element in self._decode(self._decoders[number], wanted):
                collector.collect(element)
        if messages:
            self._heard = time.monotonic()
        elif time.monotonic() > self._heard + min(_QUIET_SECONDS, self._cluster.timeout):
            self._check_silence()

    def _advance(self, partition: Partition, run: list[Message]) -> list[Message]:
        """Move the partition past `run`, and return those of its messages that are to be read."""
        split, last = self._splits[partition], run[-1]
        if any(map(Message.error, run)):
            self._raise_errors(run)
            run = [message for message in run if not message.error()]
        # The notice of the end carries the next offset, which is past any transaction markers.
        position = _offset(last) + (0 if last.error() else 1)
        (self._behind.discard if last.error() else self._behind.add)(partition)
        if (end := split.spec["end"]) is not None and position >= end:
            position, run = end, run[: bisect.bisect_left(run, end, key=_offset)]
            assert self._consumer is not None
            self._consumer.pause([TopicPartition(*partition)])
            self._open.remove(partition)
            self._behind.discard(partition)
        self._splits[partition] = replace(split, position=max(position, split.position))
        return run

    def _raise_errors(self, run: list[Message]) -> None:
        for message in run:
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
                    check_offsets(self._cluster, {p: self._splits[p].position for p in self._open})
                    raise TransientError(
                        f"the log of topic {message.topic()} moved under the reader: {error.str()}."
                    )
                raise self._cluster.explain(error, f"read the topic {message.topic()}")

    def _decode(self, decoder: Decoder, messages: list[Message]) -> Iterator[Batch | BadRow]:
        values = list(map(_value, messages))
        if not all(values):  # a tombstone holds no row
            messages = [message for message in messages if _value(message) is not None]
            values = list(map(_value, messages))
        if values:
            self._batch_rows = max(
                1, min(_BATCH_ROWS, _BATCH_BYTES * len(values) // (1 + sum(map(len, values))))
            )

        def refuse(index: int, error: BadValueError) -> BadRow:
            bad = messages[index]
            origin = f"topic {bad.topic()} partition {bad.partition()} offset {bad.offset()}"
            advice = (
                "" if decoder.skip else " To pass over such messages, set format_error_handle_way = skip."
            )
            raw = values[index].decode(errors="backslashreplace")
            return BadRow(decoder.table.id, origin, error.message + advice, error.column, raw, decoder.skip)

        return sift(len(values), lambda start, stop: decoder.decode(values[start:stop]), refuse)

    def _check_silence(self) -> None:
        """librdkafka waits for a dead broker for ever, and that looks just like an idle topic."""
        self._cluster.end_offsets(self._open, committed=False)
        self._heard = now = time.monotonic()
        stalled = {}
        for partition in self._behind:
            position = self._splits[partition].position
            before, since = self._stalled.get(partition, (None, now))
            stalled[partition] = (position, since if before == position else now)
            if now - stalled[partition][1] > self._cluster.timeout:
                raise TransientError(
                    f"topic {partition[0]} partition {partition[1]} has sent nothing for "
                    f"{self._cluster.timeout:g} s at offset {position}. Check its broker."
                )
        self._stalled = stalled

    def has_backlog(self) -> bool:
        return bool(self._behind)

    def snapshot_state(self) -> Sequence[SourceSplit]:
        self._snapshot = {partition: split.position for partition, split in self._splits.items()}
        return list(map(self._with_origins, self._splits.values()))

    def _with_origins(self, split: SourceSplit) -> SourceSplit:
        """Each run may see the changes of just one table, so those that were seen are stored."""
        origins = self._decoders[split.spec["table"]].origins
        if not origins or not origins.witnesses:
            return split
        return replace(split, spec={**split.spec, "origins": [list(origin) for origin in origins.witnesses]})

    def notify_checkpoint_complete(self, epoch: int) -> None:
        if self._tells_group and self._snapshot:
            self._cluster.set_group_offsets(self._options.group, self._snapshot)

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()


def _is_read(split: SourceSplit) -> bool:
    return split.spec["end"] is not None and split.position >= split.spec["end"]


def _runs(messages: list[Message]) -> Iterator[tuple[Any, list[Message]]]:
    """Stretches of one partition's messages, found with no Python code for each message."""
    for number, alike in groupby(messages, Message.partition):
        for topic, run in groupby(alike, Message.topic):
            yield (topic, number), list(run)
