"""Blocks of bytes in Arrow."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Offsets: TypeAlias = "np.ndarray[Any, np.dtype[np.signedinteger[Any]]]"


def as_one_value(block: bytes) -> pa.BinaryArray:
    """The block as an array of one value, without a copy, so that Arrow's functions can search it."""
    bounds = pa.array([0, len(block)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, bounds, pa.py_buffer(block)])


def cut_out(block: bytes, starts: Offsets, stops: Offsets) -> pa.StringArray:
    """The parts of a block of UTF-8 between these offsets, which rise."""
    # The parts and what lies between them make one array over the block itself.
    bounds = np.zeros(2 * len(starts) + 1, np.int32)
    bounds[1::2], bounds[2::2] = starts, stops
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(block)]
    pieces = pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers)
    return pc.take(pieces, np.arange(1, len(pieces), 2, np.int32), boundscheck=False)
