"""Divides the work of EXPLODE, which repeats a row's other values for each item of its list."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

PIECE_BYTES = 16 << 20


def pieces(data: pa.RecordBatch, rows: pa.Array) -> Iterator[tuple[int, int]]:
    """Cut `rows` into parts such that `data.take(part)` is small, or is a single row.

    It gives the offset and the length of each part. `rows` are in order. The parts are too, and there is at
    least one.
    """
    todo = [(0, len(rows))]
    while todo:
        offset, length = todo.pop()
        if length <= 1 or _most_bytes(data, rows.slice(offset, length)) <= PIECE_BYTES:
            yield offset, length
        else:
            half = length // 2
            todo += [(offset + half, length - half), (offset, half)]


def _most_bytes(data: pa.RecordBatch, rows: pa.Array) -> int:
    """An upper bound on the size of `data.take(rows)`.

    An average would miss a long value with a long list.
    """
    repeats = pc.mode(rows)[0]["count"].as_py()
    spanned = data[rows[0].as_py() : rows[-1].as_py() + 1]
    return int(spanned.nbytes * repeats)
