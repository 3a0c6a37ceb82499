"""What a queue connector needs of a format, and the message formats by name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, TypeAlias, TypeVar

import pyarrow as pa

from seatunnel_connectors.formats.registration import load_format, or_registered
from seatunnel_core.api import Batch, Column, Options, RowKind, Table, TableId, option

_GROUP = "seatunnel.message_formats"
_ListedT = TypeVar("_ListedT")

OrRegistered: TypeAlias = Annotated[_ListedT, or_registered(_GROUP)]
"""The type of a `format` option that also takes other packages' formats: `OrRegistered[Literal[...]]`."""


class MessageOptions(Options):
    """The options of the message formats, which a connector includes in its own."""

    field_delimiter: str = option(",", min_length=1, doc="text: what is between fields.")
    avro_schema: str | None = option(
        None, doc="avro: the record's schema, as JSON. The default is made from the columns."
    )
    avro_row_nullable: bool = option(
        False, doc="avro, with no `avro_schema`: a nested row is a union with NULL. Both ends must agree."
    )
    protobuf_schema: str | None = option(None, doc="protobuf: the text of a `.proto` file.")
    protobuf_message_name: str | None = option(None, doc="protobuf: which of its messages is a row.")


class MessageFormat(ABC):
    """Turns one table's rows into messages and back. Subtasks may share one."""

    row_kinds: ClassVar = frozenset({RowKind.INSERT})
    """The kinds that `decode` may give."""
    may_be_framed = True
    """A source clears it once it knows that `decode` gets no message with a schema registry's header."""

    def __init__(self, options: MessageOptions, table: Table) -> None:
        """Raises ConfigError if the format cannot hold the table."""
        self.options = options
        self.table = table

    @abstractmethod
    def decode(self, messages: Sequence[bytes]) -> Batch:
        """Turn messages into rows. Raises BadValueError with the index of a message that is malformed.

        Unless each message gives one row, give the batch `places` whose numbers are the messages' indexes.
        """

    @abstractmethod
    def encode(self, batch: Batch) -> pa.BinaryArray:
        """Turn each row into one message. Raises BadValueError for a row that would change."""

    def check_writable(self) -> None:
        """Raise ConfigError if `encode` would leave a column out."""

    def _batch(self, arrays: Sequence[pa.Array]) -> Batch:
        return Batch(self.table, pa.RecordBatch.from_arrays(arrays, schema=self.table.arrow_schema))


def message_format(name: str, options: MessageOptions, table: Table) -> MessageFormat:
    """Create the format that is registered under `name`, for one table."""
    found: MessageFormat = load_format(_GROUP, name)(options, table)
    return found


def table_of(shape: pa.StructType) -> Table:
    """A table with a column for each field, for a format that has no table of the job's to go by."""
    return Table(TableId("message"), tuple(Column(field.name, field.type) for field in shape))
