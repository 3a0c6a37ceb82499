"""The sink that the queues share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.messages.batches import encoder_for
from seatunnel_connectors.queues.options import FormatOptions
from seatunnel_core import api
from seatunnel_core.api import BadValueError, Batch, Table, TableId, option
from seatunnel_core.kit import ColumnChange


class QueueSinkOptions(FormatOptions):
    """The options of every queue's sink."""

    max_bytes: int | None = option(
        None,
        key="max.message.size",
        ge=1,
        doc="A row with a message of more bytes is bad. Without it, the broker's refusal fails the job.",
    )

    @property
    def key_fields(self) -> Sequence[str]:
        """The columns that make a message's key."""
        return ()


_OptionsT = TypeVar("_OptionsT", bound=QueueSinkOptions)


class TooLargeError(Exception):
    """The broker has refused a message for its size. The text says which setting to raise."""


class Sender(ABC):
    """One writer's connections to a queue's servers, which are opened when they are first needed."""

    @abstractmethod
    def check(self, options: Any) -> None:
        """Raise if the servers cannot be reached, or the target is missing for good. It creates nothing."""

    @abstractmethod
    def send(self, options: Any, values: pa.BinaryArray, keys: pa.StringArray | None) -> None:
        """Send one or more messages in order, by one table's options. Return once all are confirmed."""

    @abstractmethod
    def close(self) -> None:
        """Close the connections."""


class QueueSink(api.Sink[_OptionsT]):
    """Sends each row as a message, at once, and so at least once."""

    key_option = "partition_key_fields"
    """The name of `key_fields` in a job file."""

    @abstractmethod
    def connect(self) -> Sender:
        """A client of the servers, which has opened nothing yet."""

    def get_capabilities(self) -> api.Capabilities:
        has_fixed_fields = self.options.format == "protobuf" or self.options.avro_schema
        changes = frozenset(() if has_fixed_fields else ColumnChange)
        return api.Capabilities(api.Guarantee.AT_LEAST_ONCE, column_changes=changes)

    def check_table(self, table: Table) -> None:
        _Encoder(self, table)

    def check_target(self, transaction: api.Transaction) -> None:
        with closing(self.connect()) as sender:
            for table in self.tables:
                sender.check(self.options_for(table))

    def create_writer(self, context: api.WriterContext) -> api.SinkWriter:
        return _Writer(self)


class _Encoder:
    """Turns the rows of one table into messages. Making one raises ConfigError if the options do not fit."""

    def __init__(self, sink: QueueSink[Any], table: Table) -> None:
        self.options: QueueSinkOptions = sink.options_for(table)
        self._value = encoder_for(self.options.format, self.options, table)
        self._key: Callable[[Batch], pa.Array] | None = None
        if self.options.key_fields:
            columns = table.select(list(self.options.key_fields), sink.key_option)
            self._key = encoder_for("json", self.options, columns)

    def encode(self, batch: Batch) -> tuple[pa.BinaryArray, pa.StringArray | None]:
        """The value and the key of each row. Raises BadValueError."""
        batch.refuse_unchanged(self.options.key_fields)
        values = self._value(batch)
        if limit := self.options.max_bytes:
            sizes = pc.binary_length(values)
            if (row := pc.greater(sizes, limit).index(True).as_py()) >= 0:
                reason = f"its message has {sizes[row]} bytes, and max.message.size is {limit}. Raise that."
                raise BadValueError(reason, row)
        return values, self._key(batch).cast(pa.string()) if self._key else None


class _Writer(api.SinkWriter):
    """Sends each batch, and waits until the broker has it."""

    def __init__(self, sink: QueueSink[Any]) -> None:
        self._sink = sink
        self._sender = sink.connect()
        self._encoders: dict[TableId, _Encoder] = {}

    def write(self, batch: Batch) -> None:
        if not len(batch):
            return
        if batch.table.id not in self._encoders:
            self._encoders[batch.table.id] = _Encoder(self._sink, batch.table)
        encoder = self._encoders[batch.table.id]
        values, keys = encoder.encode(batch)
        try:
            self._sender.send(encoder.options, values, keys)
        except TooLargeError as error:
            sizes = pc.binary_length(values)
            largest = pc.max(sizes)  # if any is too large, this one is
            reason = (
                f"its message has {largest} bytes, which the broker refuses. Raise {error}, or set such rows "
                "aside with max.message.size and env.bad_rows."
            )
            raise BadValueError(reason, sizes.index(largest).as_py(), fatal=True) from None

    def apply_event(self, event: api.Event) -> None:
        if not isinstance(event, api.SchemaChange):
            super().apply_event(event)
        self._encoders.pop(event.table.id, None)

    def close(self) -> None:
        self._sender.close()
