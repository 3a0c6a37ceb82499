"""Blocks of bytes in Arrow."""

from __future__ import annotations

import pyarrow as pa


def as_one_value(block: bytes) -> pa.BinaryArray:
    """For Arrow's searches, without a copy."""
    bounds = pa.array([0, len(block)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, bounds, pa.py_buffer(block)])
