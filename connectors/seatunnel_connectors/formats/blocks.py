"""Blocks of bytes in Arrow."""

from __future__ import annotations

import pyarrow as pa


def as_one_value(block: bytes) -> pa.BinaryArray:
    """The block as an array of one value, without a copy, so that Arrow's functions can search it."""
    bounds = pa.array([0, len(block)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, bounds, pa.py_buffer(block)])
