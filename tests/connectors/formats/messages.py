"""Short ways to use a message format in a test."""

import pyarrow as pa
import pytest

from seatunnel_connectors.formats.messages.base import MessageOptions, message_format
from seatunnel_core.api import BadValueError, Batch, Column, Table, TableId, parse_type


def form(name, table, **options):
    """`table` may be just the names and types of its columns."""
    if not isinstance(table, Table):
        table = Table(TableId("t"), tuple(Column(column, parse_type(kind)) for column, kind in table.items()))
    return message_format(name, MessageOptions(**options), table)


def decode(form, *messages):
    return [tuple(row.values()) for row in form.decode(messages).data.to_pylist()]


def encode(form, *rows):
    data = pa.RecordBatch.from_pylist(
        [dict(zip(form.table.names, row, strict=True)) for row in rows], form.table.arrow_schema
    )
    return form.encode(Batch(form.table, data)).to_pylist()


def refused(form, *messages):
    with pytest.raises(BadValueError) as raised:
        form.decode(messages)
    return raised.value
