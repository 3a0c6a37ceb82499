"""The rows in a binlog's events, decoded a column at a time.

A row's image is a bit for each column that is NULL, and then the others' values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from seatunnel_connectors.cdc.capture import Layout, Rows
from seatunnel_connectors.cdc.mysql import versioning
from seatunnel_connectors.cdc.mysql.binlog_values import Reader, little_endian
from seatunnel_connectors.formats.blocks import from_numpy
from seatunnel_core.api import TableId

_Steps: TypeAlias = tuple[list[tuple[int, int]], int]
"""The way through an image: for each counted value the bytes before it and those of its length, and then
the bytes that are left."""
_MOST_KNOWN_STEPS = 1000


class Images(NamedTuple):
    """The rows of one event."""

    body: bytes
    starts: list[int]
    kinds: bytes


@dataclass(eq=False)
class ImageLayout(Layout[Images]):
    """How a table's rows are logged."""

    table: TableId
    readers: Sequence[Reader] = ()
    hidden: Sequence[int] = ()
    """The indexes of the server's own columns."""
    row_end: int | None = None
    """The index of the period's end, if the table has system versioning."""
    _steps: dict[bytes, _Steps] = field(default_factory=dict)
    """By an image's bits for NULL."""

    @property
    def _null_bytes(self) -> int:
        return (len(self.readers) + 7) // 8

    def find_images(self, body: bytes, at: int) -> list[int]:
        """Where each image starts, from `at` on. Only the lengths of its values tell where it ends."""
        starts = []
        known, null_bytes, end = self._steps, self._null_bytes, len(body)
        while at < end:
            starts.append(at)
            nulls = body[at : at + null_bytes]
            counted, rest = known.get(nulls) or self._learn_steps(nulls)
            for before, size in counted:
                at += before
                if size == 1:
                    at += 1 + body[at]
                elif size == 2:
                    at += 2 + body[at] + 256 * body[at + 1]
                else:
                    at += size + int.from_bytes(body[at : at + size], "little")
            at += rest
        if at != end:
            raise ValueError(f"the binlog has a row of table {self.table} that does not fit its columns")
        return starts

    def _learn_steps(self, nulls: bytes) -> _Steps:
        counted, fixed = [], len(nulls)
        bits = int.from_bytes(nulls, "little")
        for number, reader in enumerate(self.readers):
            if bits >> number & 1:
                continue
            if reader.is_counted:
                counted.append((fixed, reader.size))
                fixed = 0
            else:
                fixed += reader.size
        if len(self._steps) < _MOST_KNOWN_STEPS:
            self._steps[nulls] = counted, fixed
        return counted, fixed

    def decode(self, parts: Sequence[Images]) -> Rows:
        bodies, starts, kinds = zip(*parts, strict=True)
        data = np.frombuffer(b"".join([*bodies, bytes(8)]), np.uint8)  # room to read any number as 8 bytes
        sizes = np.array(list(map(len, bodies)))
        images = (sizes.cumsum() - sizes).repeat(list(map(len, starts)))
        images += np.fromiter(chain.from_iterable(starts), np.int64, len(images))
        at = images + self._null_bytes
        columns: list[pa.Array] = []
        for number, reader in enumerate(self.readers):
            is_valid = data[images + number // 8] & 1 << number % 8 == 0
            first = at[is_valid]
            stops = first + reader.size
            if reader.is_counted:
                first, stops = stops, stops + little_endian(data, first, reader.size)
            at[is_valid] = stops
            values = reader.decode(data, first, stops)
            if len(values) < len(images):
                values = values.take(from_numpy(is_valid.cumsum() - 1, is_valid))
            columns.append(values)
        shown = [column for number, column in enumerate(columns) if number not in self.hidden]
        rows = Rows(np.frombuffer(b"".join(kinds), np.int8), shown)
        return rows if self.row_end is None else versioning.current(rows, columns[self.row_end])
