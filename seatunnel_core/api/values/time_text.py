"""Renders dates, times and lengths of time as ISO 8601, whatever their size.

Arrow's own cast gives `<value out of range: N>` past the year 32767, and a bare number for a duration.
"""

from __future__ import annotations

import datetime as dt

import pyarrow as pa
import pyarrow.compute as pc

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_DAY_SECONDS = 86_400
_DAYS_IN_400_YEARS = 146_097
_EPOCH = dt.date(1970, 1, 1)


def render_out_of_range(array: pa.Array) -> pa.StringArray:
    """Render the dates, times or timestamps that Arrow cannot.

    Python renders each distinct value, since such values are few and often alike.
    """
    ticks = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64()).dictionary_encode()
    texts = [_render_one(value, array.type) for value in ticks.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(ticks.indices)


def _render_one(ticks: int, kind: pa.DataType) -> str:
    sign = "-" if ticks < 0 else ""
    if pa.types.is_time(kind):
        return sign + _clock(abs(ticks), kind.unit)
    if abs(ticks) >= 2 ** (kind.bit_width - 1) - 1:  # as DuckDB and PostgreSQL store it
        return f"{sign}infinity"
    if pa.types.is_date(kind):
        return _date(ticks if kind == pa.date32() else ticks // (_DAY_SECONDS * 1000))
    days, rest = divmod(ticks, _DAY_SECONDS * 10 ** _DIGITS[kind.unit])
    return f"{_date(days)} {_clock(rest, kind.unit)}"


def _date(days: int) -> str:
    cycles, rest = divmod(days, _DAYS_IN_400_YEARS)  # the calendar repeats
    day = _EPOCH + dt.timedelta(rest)
    return f"{day.year + 400 * cycles}-{day:%m-%d}"


def _clock(ticks: int, unit: str) -> str:
    seconds, fraction = divmod(ticks, 10 ** _DIGITS[unit])
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return clock + f".{fraction:0{_DIGITS[unit]}}".rstrip("0").rstrip(".")


def render_durations(array: pa.Array) -> pa.StringArray:
    """Render a duration as `PT30H`, or an interval as `P1Y2M3DT4.5S`.

    Each part has its own sign, as in Java.
    """
    if pa.types.is_duration(array.type):
        return render_periods(pa.scalar(0), pa.scalar(0), array.view(pa.int64()), array.type.unit)
    packed = array.view(pa.binary(16))
    months = pc.binary_slice(packed, 0, 4).view(pa.int32())
    days = pc.binary_slice(packed, 4, 8).view(pa.int32())
    nanoseconds = pc.binary_slice(packed, 8, 16).view(pa.int64())
    return render_periods(months, days, nanoseconds, "ns")


def render_periods(months: pa.Array, days: pa.Array, ticks: pa.Array, unit: str) -> pa.StringArray:
    """Render intervals as `render_durations` does, from their parts. `ticks` are the time, in `unit`."""
    second = 10 ** _DIGITS[unit]
    years, months = _divide(months, 12)
    hours, rest = _divide(ticks, 3600 * second)
    minutes, rest = _divide(rest, 60 * second)
    whole, fraction = _divide(pc.abs(rest), second)
    decimals = pc.utf8_lpad(fraction.cast(pa.string()), _DIGITS[unit], "0")
    seconds = _join(
        pc.if_else(pc.less(rest, 0), "-", ""),
        whole.cast(pa.string()),
        pc.utf8_rtrim(pc.utf8_rtrim(_join(".", decimals), "0"), "."),
    )
    date = _join(_part(years, "Y"), _part(months, "M"), _part(days, "D"))
    time = _join(
        _part(hours, "H"), _part(minutes, "M"), pc.if_else(pc.equal(rest, 0), "", _join(seconds, "S"))
    )
    text = pc.utf8_rtrim(_join("P", date, "T", time), "T")
    return pc.if_else(pc.equal(text, "P"), "PT0S", text)


def _divide(numbers: pa.Array, divisor: int) -> tuple[pa.Array, pa.Array]:
    """The quotients, rounded toward zero, and the remainders."""
    quotient = pc.divide(numbers, divisor)
    return quotient, pc.subtract(numbers, pc.multiply(quotient, divisor))


def _part(numbers: pa.Array, letter: str) -> pa.StringArray:
    """Each number followed by `letter`, or an empty text where it is zero."""
    return pc.if_else(pc.equal(numbers, 0), "", _join(numbers.cast(pa.string()), letter))


def _join(*parts: pa.Array | str) -> pa.StringArray:
    return pc.binary_join_element_wise(*parts, "")
