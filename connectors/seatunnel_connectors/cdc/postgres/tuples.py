"""The rows in pgoutput's inserts, updates and deletes, decoded a column at a time.

A message is its letter, its relation and one or two tuples, each after a letter that says what it is. A tuple
is a count of cells, and then each cell's form. One that is text goes on with its length and its bytes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from seatunnel_connectors.cdc.capture import Layout, Rows
from seatunnel_connectors.formats.blocks import Bytes, Indexes, from_numpy, gather, numbers_at
from seatunnel_core.api import RowKind

BODY = 25
"""Where a message begins in its frame: after the frame's type, two offsets and a time."""
_TO_FIRST_TUPLE, _TO_CELLS = 5, 3
_TEXT, _NULL, _UNCHANGED = b"tnu"
_NEW, _WHOLE_OLD = b"NO"


@dataclass(frozen=True)
class TupleLayout(Layout[Sequence[bytes]]):
    """A relation's columns. Each part is some of its messages, in their frames."""

    is_identity: tuple[bool, ...]
    """For each column, whether the log tells rows apart by it."""

    def decode(self, parts: Sequence[Sequence[bytes]]) -> Rows:
        frames = list(chain.from_iterable(parts))
        sizes = np.fromiter(map(len, frames), np.int64, len(frames))
        data = np.frombuffer(b"".join([*frames, bytes(4)]), np.uint8)  # room to read a last NULL's length
        messages = sizes.cumsum() - sizes + BODY

        # An update makes two rows, and the others one.
        is_update = data[messages] == ord("U")
        afters = (1 + is_update).cumsum()[is_update] - 1
        befores = afters - 1
        messages = messages.repeat(1 + is_update)
        kinds = np.where(data[messages] == ord("I"), RowKind.INSERT, RowKind.DELETE).astype(np.int8)
        kinds[befores] = RowKind.UPDATE_BEFORE
        kinds[afters] = RowKind.UPDATE_AFTER
        tuples = messages + _TO_FIRST_TUPLE
        is_key_only = np.isin(kinds, (RowKind.UPDATE_BEFORE, RowKind.DELETE)) & (data[tuples] != _WHOLE_OLD)

        # Where the key is as it was, the log has no old tuple. The row before is then the new one's key.
        has_old = data[tuples[befores]] != _NEW
        for _, _, ends in self._cells(data, tuples[befores[has_old]]):
            tuples[afters[has_old]] = ends
        borrowers = befores[~has_old]
        is_distinct = np.diff(tuples, prepend=-1) > 0
        tuple_of_row = is_distinct.cumsum() - 1

        columns, unchanged = [], {}
        for number, (forms, starts, stops) in enumerate(self._cells(data, tuples[is_distinct])):
            sources, forms = tuple_of_row.copy(), forms[tuple_of_row]
            if not self.is_identity[number]:
                forms[borrowers] = _NULL
            # REPLICA IDENTITY FULL has an unchanged value in the old row.
            filled = afters[(forms[afters] == _UNCHANGED) & (forms[befores] != _NULL)]
            sources[filled], forms[filled] = sources[filled - 1], forms[filled - 1]
            columns.append(gather(data, starts, stops).take(from_numpy(sources, forms == _TEXT)))
            if (is_unchanged := forms == _UNCHANGED).any():
                unchanged[number] = is_unchanged
        return Rows(kinds, columns, unchanged, is_key_only)

    def _cells(self, data: Bytes, tuples: Indexes) -> Iterator[tuple[Bytes, Indexes, Indexes]]:
        """For each column, the forms of these tuples' cells, and where their bytes start and stop."""
        at = tuples + _TO_CELLS
        for _ in self.is_identity:
            forms = data[at]
            is_text = forms == _TEXT
            starts = at + 1 + 4 * is_text
            at = starts + numbers_at(data, at + 1, ">u4") * is_text
            yield forms, starts, at
