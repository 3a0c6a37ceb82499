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

RECORDS = pa.schema({"topic": pa.string(), "partition": pa.int32(), "key": pa.binary(), "value": pa.binary()})

_ANY_PARTITION = -1
_FRAMING_BYTES = 100  # at most, around a batch of one record


def topic_column(options: KafkaSinkOptions) -> str | None:
    """The column that holds each row's topic. As in SeaTunnel, text around `${...}` is dropped."""
    if options.topic is None:
        return "topic"
    return match[1] if (match := re.search(r"\$\{(.*?)\}", options.topic)) else None


class RecordMaker:
    """For one table. Making one opens no connection, and raises ConfigError if the options do not fit."""

    def __init__(self, options: KafkaSinkOptions, table: Table) -> None:
        self._options = options
        self._topic_column = topic_column(options)
        if self._topic_column is not None:
            table.column(self._topic_column, "topic")
        elif not re.fullmatch(TOPIC_NAME, options.topic or ""):
            raise ConfigError(f"{TOPIC_RULE}, unlike {options.topic!r}. Correct `topic`.", option="topic")
        self._key: Callable[[Batch], pa.Array] = lambda batch: pa.nulls(len(batch), pa.binary())
        if options.format == "compatible_debezium_json":
            self._key, self._value = (_verbatim(table.column(name, "format")) for name in ("key", "value"))
        else:
            form = message_format(options.format, options, table)
            form.check_writable()
            self._value = form.encode
        if options.partition_key_fields:
            keys = table.select(options.partition_key_fields, "partition_key_fields")
            # Not a change's envelope: a row's insert and its delete must have the same key.
            name = options.format if options.format in ("text", "avro") else "json"
            encode = message_format(
                name, MessageOptions(field_delimiter=options.field_delimiter), keys
            ).encode
            self._key = lambda batch: encode(Batch(keys, batch.data.select(keys.names)))

    def make(self, batch: Batch, describe: Callable[[str], Topic]) -> pa.RecordBatch:
        batch.refuse_unchanged(self._options.partition_key_fields or ())
        topics, keys, values = self._topics(batch), self._key(batch), self._value(batch)
        names = topics.dictionary_encode()
        found = [describe(name) for name in names.dictionary.to_pylist()]

        def of_topic(fact: Callable[[Topic], object]) -> pa.Array:
            return pa.array([fact(topic) for topic in found]).take(names.indices)

        sizes = pc.add(pc.binary_length(keys).fill_null(0), pc.binary_length(values).fill_null(0))
        limits = of_topic(lambda topic: topic.max_bytes - _FRAMING_BYTES)
        if (row := pc.greater(sizes, limits).index(True).as_py()) >= 0:
            raise BadValueError(
                f"its message has {sizes[row]} bytes, and topic {topics[row]} takes {limits[row]}. Raise the "
                "topic's max.message.bytes, and max.request.size in `kafka.config`.",
                row,
            )
        if (row := pc.and_(keys.is_null(), of_topic(lambda topic: topic.compacted)).index(True).as_py()) >= 0:
            raise BadValueError(
                f"topic {topics[row]} is compacted, so it needs keys. Set `partition_key_fields`.",
                row,
                fatal=True,
            )
        counts = of_topic(lambda topic: topic.partitions)
        partitions = self._partitions(values, counts)
        if (row := pc.greater_equal(partitions, counts).index(True).as_py()) >= 0:
            raise BadValueError(
                f"topic {topics[row]} has no partition {partitions[row]}. Add partitions, or correct "
                "`partition` or `assign_partitions`.",
                row,
                fatal=True,
            )
        return pa.record_batch([topics, partitions.cast(pa.int32()), keys, values], schema=RECORDS)

    def _topics(self, batch: Batch) -> pa.StringArray:
        if (column := self._topic_column) is None:
            return pa.repeat(self._options.topic, len(batch))
        batch.refuse_unchanged([column])
        topics = convert(batch.data[column], Column(column, pa.string()))
        legal = pc.match_substring_regex(topics, f"^{TOPIC_NAME}$").fill_null(False)
        if (row := legal.index(False).as_py()) >= 0:
            raise BadValueError(f"the value names no topic: {TOPIC_RULE}. Correct it.", row, column)
        return topics

    def _partitions(self, values: pa.BinaryArray, counts: pa.Array) -> pa.Array:
        fixed, texts = self._options.partition, self._options.assign_partitions
        if fixed is not None or not texts:
            return pa.repeat(_ANY_PARTITION if fixed is None else fixed, len(values))
        values = values.fill_null(b"")
        hashes = pa.array(map(zlib.crc32, values.to_pylist()), pa.int64())  # Arrow has no hash kernel
        spare = pc.max_element_wise(pc.subtract(counts, len(texts)), 1)
        partitions = pc.add(pc.subtract(hashes, pc.multiply(pc.divide(hashes, spare), spare)), len(texts))
        for number, text in reversed(list(enumerate(texts))):
            partitions = pc.if_else(pc.match_substring(values, text), number, partitions)
        return partitions


def _verbatim(column: Column) -> Callable[[Batch], pa.Array]:
    if not (pa.types.is_string(column.type) or pa.types.is_binary(column.type)):
        raise ConfigError(f"this format needs the column {column.name!r} to be a string.", option="format")
    return lambda batch: batch.data[column.name].cast(pa.binary())
