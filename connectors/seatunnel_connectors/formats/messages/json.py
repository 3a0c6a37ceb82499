"""JSON messages: each is one row."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import pyarrow as pa

from seatunnel_connectors.formats.json_parsing import parse_objects, parse_value
from seatunnel_connectors.formats.messages.base import MessageFormat
from seatunnel_core.api import BadValueError, Batch, from_json_values
from seatunnel_core.kit.json_text import render_json, render_objects


class JsonFormat(MessageFormat):
    """Messages that are each a JSON object, or an array with the columns' values in order."""

    def decode(self, messages: Sequence[bytes]) -> Batch:
        if (data := self._parse_in_arrow(messages)) is not None:
            return Batch(self.table, data)
        rows = [self._row(parse_message(message, index), index) for index, message in enumerate(messages)]
        return self._from_objects(rows)

    def encode(self, batch: Batch) -> pa.BinaryArray:
        return self._objects(batch).cast(pa.binary())

    def _objects(self, batch: Batch) -> pa.StringArray:
        return render_objects(self.table.names, [render_json(column) for column in batch.data.columns])

    def _from_objects(self, rows: Sequence[dict[str, Any]]) -> Batch:
        columns = self.table.columns
        return self._batch([from_json_values([row.get(c.name) for row in rows], c) for c in columns])

    def _parse_in_arrow(self, messages: Sequence[bytes]) -> pa.RecordBatch | None:
        """Parse all the messages at once, or return None if that is not safe.

        No JSON value holds `}`, a line break and `{` in a row. So messages that are each in braces cannot run
        together, and if there are as many rows as messages, each gave exactly one.
        """
        if not (_in_braces(messages) or _in_braces([message.strip() for message in messages])):
            return None
        data = parse_objects(b"\n".join([*messages, b""]), self.table, declared=True)
        return data if data is not None and len(data) == len(messages) else None

    def _row(self, value: Any, index: int) -> dict[str, Any]:
        if isinstance(value, list) and len(value) <= len(self.table.names):
            return dict(zip(self.table.names, value, strict=False))
        if not isinstance(value, dict):
            raise BadValueError("the message is not a JSON object. Send one object in each message.", index)
        return value


def _in_braces(messages: Sequence[bytes]) -> bool:
    return (
        all(messages)
        and not bytes(map(itemgetter(0), messages)).strip(b"{")
        and not bytes(map(itemgetter(-1), messages)).strip(b"}")
    )


def parse_message(message: bytes, index: int) -> Any:
    """Parse one message as JSON. Raises BadValueError with its `index`."""
    try:
        return parse_value(message.decode("utf-8-sig"))
    except UnicodeDecodeError:
        reason = "it is not UTF-8"
    except ValueError as error:
        reason = str(error)
    raise BadValueError(f"the message is not JSON ({reason}). Correct its producer, or `format`.", index)
