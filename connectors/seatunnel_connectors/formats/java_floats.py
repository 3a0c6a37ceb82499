"""Floats as Java prints them: `1.0`, `1.0E10`, `1.0E-4`."""

from __future__ import annotations

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api.text import render_text


def render_java_floats(array: pa.Array) -> pa.StringArray:
    text, size = render_text(array), pc.abs(array).cast(pa.float64())
    far = pc.or_(pc.greater_equal(size, 1e7), pc.and_(pc.greater(size, 0), pc.less(size, 1e-3)))
    far = pc.and_(far, pc.is_finite(size)).fill_null(False)
    # Arrow chooses an exponent by other bounds, and has no option for them.
    return pc.replace_with_mask(
        text, far, pa.array(map(_scientific, text.filter(far).to_pylist()), pa.string())
    )


def _scientific(text: str) -> str:
    digits, exponent = f"{Decimal(text).normalize():E}".split("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
