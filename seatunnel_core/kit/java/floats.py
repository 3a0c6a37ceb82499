"""Floats as Java prints them: `1.0`, `1.0E10`, `1.0E-4`."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.kit.text import concat, render_text


def render_java_floats(array: pa.Array) -> pa.StringArray:
    """Write floats as Java's `toString` does: with an exponent from 1e7 up, and below 1e-3."""
    size = pc.abs(array.cast(pa.float64()))
    far = pc.or_(pc.greater_equal(size, 1e7), pc.and_(pc.greater(size, 0), pc.less(size, 1e-3)))
    far = pc.and_(far, pc.is_finite(size)).fill_null(False)
    if not far.true_count:
        return render_text(array)
    return pc.replace_with_mask(
        render_text(pc.if_else(far, None, array)), far, _scientific(array.filter(far))
    )


def _scientific(numbers: pa.Array) -> pa.StringArray:
    """Write floats with an exponent. Arrow chooses one by other bounds, and has no option for them."""
    parts = pc.split_pattern(concat(pc.abs(numbers).cast(pa.string()), "e0"), "e")
    mantissa, power = pc.list_element(parts, 0), pc.ascii_ltrim(pc.list_element(parts, 1), "+")
    padded = pc.replace_substring(mantissa, ".", "")
    digits = pc.ascii_ltrim(padded, "0")
    zeros = pc.subtract(pc.binary_length(padded), pc.binary_length(digits))
    shift = pc.subtract(pc.find_substring(concat(mantissa, "."), "."), pc.add(zeros, 1))
    pointed = pc.utf8_replace_slice(pc.ascii_rpad(pc.ascii_rtrim(digits, "0"), 2, "0"), 1, 1, ".")
    exponent = pc.add(power.cast(pa.int32()), shift).cast(pa.string())
    return concat(pc.if_else(pc.less(numbers, 0), "-", ""), pointed, "E", exponent)
