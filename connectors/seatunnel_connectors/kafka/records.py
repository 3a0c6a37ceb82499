"""Turns rows into Kafka records, and proves that the broker has no reason to refuse them."""

from __future__ import annotations

import re
import time
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.messages.base import MessageOptions
from seatunnel_connectors.formats.messages.batches import encoder_for, narrowed
from seatunnel_connectors.kafka.metadata import RAW_HEADERS
from seatunnel_connectors.kafka.options import TOPIC_NAME, TOPIC_RULE, KafkaSinkOptions
from seatunnel_connectors.kafka.topics import Topic
from seatunnel_core.api import BadValueError, Batch, Column, ConfigError, Table, convert
from seatunnel_core.kit.arrays import as_lists
from seatunnel_core.kit.bad_rows import refuse_rows

if TYPE_CHECKING:
    from seatunnel_connectors.kafka.registry.client import Registry

RECORDS = pa.schema(
    {
        "topic": pa.string(),
        "partition": pa.int32(),
        "key": pa.binary(),
        "value": pa.binary(),
        "timestamp": pa.int64(),
        "headers": RAW_HEADERS,
    }
)

_Encode: TypeAlias = Callable[[Batch, pa.StringArray], pa.Array]
"""Gives the key or the value of each row, given the rows' topics."""

_NATIVE = ("headers", "key", "partition", "timestamp")
_HEADER_BYTES = 10  # at most, for the lengths of a name and a value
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

    def __init__(self, options: KafkaSinkOptions, table: Table, registry: Registry | None) -> None:
        self._options = options
        self._registry = registry
        self._topic_column = topic_column(options)
        if self._topic_column is not None:
            table.column(self._topic_column, "topic")
        elif not re.fullmatch(TOPIC_NAME, options.topic or ""):
            raise ConfigError(f"{TOPIC_RULE}, unlike {options.topic!r}. Correct `topic`.", option="topic")
        is_native = options.format == "native"
        self._native = {name for name in _NATIVE if is_native and name in table.names}
        """The columns that are parts of the record as they are."""
        if "headers" in self._native and not pa.types.is_map(table.column("headers").type):
            raise ConfigError("this format needs the column 'headers' to be a map.", option="format")
        table.select(options.headers_fields, "kafka_headers_fields")
        self._key: _Encode = lambda batch, _: pa.nulls(len(batch), pa.binary())
        if options.format == "compatible_debezium_json" or "key" in self._native:
            self._key = _verbatim(table.column("key", "format"))
        if options.format == "compatible_debezium_json" or is_native:
            self._value = _verbatim(table.column("value", "format"))
        else:
            names = options.value_fields or [n for n in table.names if n not in options.headers_fields]
            if not names:
                raise ConfigError(
                    "no column is left for the value. Leave one out.", option="kafka_headers_fields"
                )
            values = table.select(names, "kafka_message_value_fields")
            self._value = self._encoder("value", options.format, options, values)
        if options.partition_key_fields:
            keys = table.select(options.partition_key_fields, "partition_key_fields")
            # Not a change's envelope: a row's insert and its delete must have the same key.
            name = options.format if options.format in ("text", "avro") else "json"
            self._key = self._encoder(
                "key", name, MessageOptions(field_delimiter=options.field_delimiter), keys
            )

    def _encoder(
        self, part: Literal["key", "value"], name: str, options: MessageOptions, table: Table
    ) -> _Encode:
        """A function that writes the columns of `table` in the named format."""

        if self._registry and (part == "value" or name == "avro"):
            # Late, since the registry's parsers take long to import.
            from seatunnel_connectors.kafka.registry.writing import RegisteredEncoder

            encoder = RegisteredEncoder(self._registry, part, name, options, table)
            return lambda batch, topics: encoder.encode(narrowed(batch, table), topics)
        encode = encoder_for(name, options, table)
        return lambda batch, _: encode(batch)

    def make(self, batch: Batch, describe: Callable[[str], Topic]) -> pa.RecordBatch:
        """A batch of RECORDS, one for each row.

        `describe` looks up a topic by its name. Raises BadValueError for a row whose record the broker would
        refuse.
        """
        batch.refuse_unchanged(self._options.partition_key_fields or ())
        topics = self._topics(batch)
        keys = self._key(batch, topics)
        values = self._value(batch, topics)
        headers = self._headers(batch)
        names = topics.dictionary_encode()
        found = [describe(name) for name in names.dictionary.to_pylist()]

        def for_each_row(fact: Callable[[Topic], object]) -> pa.Array:
            return pa.array([fact(topic) for topic in found]).take(names.indices)

        sizes = pc.add(pc.binary_length(keys).fill_null(0), pc.binary_length(values).fill_null(0))
        if headers.null_count < len(headers):
            sizes = pc.add(sizes, _sizes_of(headers))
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
        partitions = self._partitions(batch, values, counts)
        row = _first_true(pc.greater_equal(partitions, counts))
        if row is not None:
            raise BadValueError(
                f"topic {topics[row]} has no partition {partitions[row]}. Add partitions, or correct "
                "`partition` or `assign_partitions`.",
                row,
                fatal=True,
            )
        times = pa.nulls(len(batch), pa.int64())
        if "timestamp" in self._native:
            times = convert(batch.data["timestamp"], Column("timestamp", pa.int64()))
            _check_times(times, for_each_row(lambda t: t.behind_ms), for_each_row(lambda t: t.ahead_ms))
        parts = [topics, partitions.cast(pa.int32()), keys, values, times, headers]
        return pa.record_batch(parts, schema=RECORDS)

    def _headers(self, batch: Batch) -> pa.MapArray:
        if "headers" in self._native:
            return convert(batch.data["headers"], Column("headers", RAW_HEADERS))
        names, count = self._options.headers_fields, len(batch)
        if not names:
            return pa.nulls(count, RAW_HEADERS)
        by_column = pa.concat_arrays([_as_bytes(batch.data[name], name) for name in names])
        by_row = np.arange(len(by_column)).reshape(len(names), count).T.ravel()
        offsets = np.arange(count + 1, dtype=np.int32) * len(names)
        return pa.MapArray.from_arrays(offsets, pa.array(names * count, pa.string()), by_column.take(by_row))

    def _topics(self, batch: Batch) -> pa.StringArray:
        column = self._topic_column
        if column is None:
            return pa.repeat(self._options.topic, len(batch))
        batch.refuse_unchanged([column])
        topics = convert(batch.data[column], Column(column, pa.string()))
        legal = pc.match_substring_regex(topics, f"^{TOPIC_NAME}$").fill_null(False)
        refuse_rows(pc.invert(legal), f"the value names no topic: {TOPIC_RULE}. Correct it.", column)
        return topics

    def _partitions(self, batch: Batch, values: pa.BinaryArray, counts: pa.Array) -> pa.Array:
        """The partition of each message. `counts` has the number of partitions of its topic."""
        if self._options.partition is not None:
            return pa.repeat(self._options.partition, len(values))
        texts = self._options.assign_partitions
        if "partition" in self._native and not (texts or self._options.partition_key_fields):
            given = convert(batch.data["partition"], Column("partition", pa.int32()))
            refuse_rows(
                pc.less(given, 0).fill_null(False), "a partition is 0 or more. Correct it.", "partition"
            )
            return given.fill_null(_ANY_PARTITION)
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


def _as_bytes(array: pa.Array, name: str) -> pa.BinaryArray:
    """Bytes as they are, and any other value as its text."""
    if pa.types.is_binary(array.type):
        return array
    return convert(array, Column(name, pa.string())).cast(pa.binary())


def _sizes_of(headers: pa.MapArray) -> pa.Array:
    """The bytes that each record's headers take, at most."""
    lists = as_lists(headers)
    names, values = lists.flatten().flatten()
    each = pc.add(pc.binary_length(names), pc.binary_length(values).fill_null(0)).to_numpy() + _HEADER_BYTES
    return pa.array(np.bincount(pc.list_parent_indices(lists), each, len(headers)).astype(np.int64))


def _check_times(times: pa.Int64Array, behind_ms: pa.Array, ahead_ms: pa.Array) -> None:
    """Raise BadValueError for a time that the broker would refuse. The driver would replace 0 by now."""
    now = time.time_ns() // 1_000_000
    earliest, latest = pc.max_element_wise(pc.subtract(now, behind_ms), 1), pc.add(now, ahead_ms)
    reason = (
        "the topic does not take this time. Give milliseconds since 1970, or raise the topic's "
        "message.timestamp.before.max.ms or message.timestamp.after.max.ms."
    )
    refuse_rows(
        pc.or_(pc.less(times, earliest), pc.greater(times, latest)).fill_null(False), reason, "timestamp"
    )


def _verbatim(column: Column) -> _Encode:
    """A function that gives a column's values as bytes, in no format."""
    if not (pa.types.is_string(column.type) or pa.types.is_binary(column.type)):
        raise ConfigError(f"this format needs the column {column.name!r} to be a string.", option="format")
    return lambda batch, _: batch.data[column.name].cast(pa.binary())
