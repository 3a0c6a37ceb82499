"""Turns rows into Kafka records, and proves that the broker has no reason to refuse them."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.messages.base import MessageOptions, message_format
from seatunnel_connectors.kafka.options import TOPIC_NAME, TOPIC_RULE, KafkaSinkOptions
from seatunnel_connectors.kafka.topics import Topic
from seatunnel_core.api import BadValueError, Batch, Column, ConfigError, Table, convert
from seatunnel_core.kit.bad_rows import refuse_rows

RECORDS = pa.schema({"topic": pa.string(), "partition": pa.int32(), "key": pa.binary(), "value": pa.binary()})

_ANY_PARTITION = -1
_FRAMING_BYTES = 100  # at most, around a batch of one record


def topic_column(options: KafkaSinkOptions) -> str | None:
    """The column that holds each row's topic, or None if the topic is fixed.

    As in SeaTunnel, any text around `${...}` is dropped.
    """
    if options.topic is None:
        return "topic"
    match = re.search(r"\$\{(.*?)\}", options.topic)
    return match[1] if match else None


class RecordMaker:
    """Turns the rows of one table into Kafka records.

    Making one opens no connection, and raises ConfigError if the options do not fit the table.
    """

    def __init__(self, options: KafkaSinkOptions, table: Table) -> None:
        self._options = options
        self._topic_column = topic_column(options)
        if self._topic_column is not None:
            table.column(self._topic_column, "topic")
        elif not re.fullmatch(TOPIC_NAME, options.topic or ""):
            raise ConfigError(f"{TOPIC_RULE}, unlike {options.topic!r}. Correct `topic`.", option="topic")
        self._key: Callable[[Batch], pa.Array] = lambda batch: pa.nulls(len(batch), pa.binary())
        if options.format == "compatible_debezium_json":
            self._key = _verbatim(table.column("key", "format"))
            self._value = _verbatim(table.column("value", "format"))
        else:
            form = message_format(options.format, options, table)
            form.check_writable()
            self._value = form.encode
        if options.partition_key_fields:
            keys = table.select(options.partition_key_fields, "partition_key_fields")
            # Not a change's envelope: a row's insert and its delete must have the same key.
            name = options.format if options.format in ("text", "avro") else "json"
            key_format = message_format(name, MessageOptions(field_delimiter=options.field_delimiter), keys)
            self._key = lambda batch: key_format.encode(Batch(keys, batch.data.select(keys.names)))

    def make(self, batch: Batch, describe: Callable[[str], Topic]) -> pa.RecordBatch:
        """A batch of RECORDS, one for each row.

        `describe` looks up a topic by its name. Raises BadValueError for a row whose record the broker would
        refuse.
        """
        batch.refuse_unchanged(self._options.partition_key_fields or ())
        topics = self._topics(batch)
        keys = self._key(batch)
        values = self._value(batch)
        names = topics.dictionary_encode()
        found = [describe(name) for name in names.dictionary.to_pylist()]

        def for_each_row(fact: Callable[[Topic], object]) -> pa.Array:
            return pa.array([fact(topic) for topic in found]).take(names.indices)

        sizes = pc.add(pc.binary_length(keys).fill_null(0), pc.binary_length(values).fill_null(0))
        limits = for_each_row(lambda topic: topic.max_bytes - _FRAMING_BYTES)
        row = _first_true(pc.greater(sizes, limits))
        if row is not None:
            raise BadValueError(
                f"its message has {sizes[row]} bytes, and topic {topics[row]} takes {limits[row]}. Raise the "
                "topic's max.message.bytes, and max.request.size in `kafka.config`.",
                row,
            )
        row = _first_true(pc.and_(keys.is_null(), for_each_row(lambda topic: topic.compacted)))
        if row is not None:
            raise BadValueError(
                f"topic {topics[row]} is compacted, so it needs keys. Set `partition_key_fields`.",
                row,
                fatal=True,
            )
        counts = for_each_row(lambda topic: topic.partitions)
        partitions = self._partitions(values, counts)
        row = _first_true(pc.greater_equal(partitions, counts))
        if row is not None:
            raise BadValueError(
                f"topic {topics[row]} has no partition {partitions[row]}. Add partitions, or correct "
                "`partition` or `assign_partitions`.",
                row,
                fatal=True,
            )
        return pa.record_batch([topics, partitions.cast(pa.int32()), keys, values], schema=RECORDS)

    def _topics(self, batch: Batch) -> pa.StringArray:
        column = self._topic_column
        if column is None:
            return pa.repeat(self._options.topic, len(batch))
        batch.refuse_unchanged([column])
        topics = convert(batch.data[column], Column(column, pa.string()))
        legal = pc.match_substring_regex(topics, f"^{TOPIC_NAME}$").fill_null(False)
        refuse_rows(pc.invert(legal), f"the value names no topic: {TOPIC_RULE}. Correct it.", column)
        return topics

    def _partitions(self, values: pa.BinaryArray, counts: pa.Array) -> pa.Array:
        """The partition of each message. `counts` has the number of partitions of its topic."""
        if self._options.partition is not None:
            return pa.repeat(self._options.partition, len(values))
        texts = self._options.assign_partitions
        if not texts:
            return pa.repeat(_ANY_PARTITION, len(values))
        values = values.fill_null(b"")
        hashes = pa.array(map(zlib.crc32, values.to_pylist()), pa.int64())  # Arrow has no hash kernel
        spare = pc.max_element_wise(pc.subtract(counts, len(texts)), 1)
        remainders = pc.subtract(hashes, pc.multiply(pc.divide(hashes, spare), spare))
        partitions = pc.add(remainders, len(texts))
        # Last to first, so that the first text that a message holds decides.
        for number, text in reversed(list(enumerate(texts))):
            partitions = pc.if_else(pc.match_substring(values, text), number, partitions)
        return partitions


def _first_true(mask: pa.BooleanArray) -> int | None:
    index: int = mask.index(True).as_py()
    return index if index >= 0 else None


def _verbatim(column: Column) -> Callable[[Batch], pa.Array]:
    """A function that gives a column's values as bytes, in no format."""
    if not (pa.types.is_string(column.type) or pa.types.is_binary(column.type)):
        raise ConfigError(f"this format needs the column {column.name!r} to be a string.", option="format")
    return lambda batch: batch.data[column.name].cast(pa.binary())
