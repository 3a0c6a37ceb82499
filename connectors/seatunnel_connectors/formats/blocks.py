"""Takes a column's values out of a block of a file or of a server's messages, with no loop over the rows."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
Indexes: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


def as_one_value(block: bytes) -> pa.BinaryArray:
    """The block as an array of one value, without a copy, so that Arrow's functions can search it."""
    bounds = pa.array([0, len(block)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, bounds, pa.py_buffer(block)])


def numbers_at(data: Bytes, starts: Indexes, form: str) -> NDArray[Any]:
    """The number that begins at each of these bytes. `form` is its type for numpy, such as `>u4`."""
    count = max(0, len(data) - np.dtype(form).itemsize + 1)
    at_every_byte: NDArray[Any] = np.ndarray((count,), form, data.data, strides=(1,))
    # In the machine's own byte order: arithmetic on a large array would keep the other, and Arrow not see it.
    return at_every_byte[starts].astype(at_every_byte.dtype.newbyteorder("="), copy=False)


def gather(
    data: Bytes | bytes, starts: Indexes, stops: Indexes, is_valid: Mask | None = None
) -> pa.BinaryArray:
    """A copy of the bytes from each start to its stop. The spans come in order, and do not overlap."""
    # To Arrow, the gaps and the spans between them are the values of one array.
    count = 2 * len(starts)
    bounds = np.zeros(count + 1, np.int64)
    bounds[1::2] = starts
    bounds[2::2] = stops
    if bounds[-1] > len(data) or (bounds[1:] < bounds[:-1]).any():  # Arrow would read whatever is there
        raise ValueError("a value reaches beyond its row")
    with_gaps = pa.Array.from_buffers(pa.large_binary(), count, [None, *map(pa.py_buffer, (bounds, data))])
    spans = from_numpy(np.arange(1, count, 2), is_valid)
    return pc.take(with_gaps, spans, boundscheck=False).cast(pa.binary())


def from_numpy(numbers: NDArray[Any], is_valid: Mask | None = None) -> pa.Array:
    """Numbers as an array that is NULL where they are not valid. Unlike `pa.array`, it copies none."""
    validity = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)
