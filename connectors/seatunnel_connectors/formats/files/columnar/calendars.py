"""Dates of Java's old calendar, which is Julian before 15 October 1582. Arrow has only the new one."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import BadValueError
from seatunnel_core.kit.bad_rows import refuse_rows

# In days since 1970.
_FIRST_GREGORIAN_DAY, _JULIAN_MARCH_OF_YEAR_0 = -141_427, -719_470
_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6}


def can_be_julian(kind: pa.DataType) -> bool:
    """Whether a scalar type is one of dates that reaches back so far. One with nanoseconds does not."""
    return bool(pa.types.is_date32(kind) or (pa.types.is_timestamp(kind) and kind.unit in _PER_DAY))


def _counts(array: pa.Array) -> tuple[pa.Array, int]:
    """The numbers behind dates or timestamps, and how many of them make a day."""
    if pa.types.is_date32(array.type):
        return array.view(pa.int32()), 1
    return array.view(pa.int64()), _PER_DAY[array.type.unit]


def refuse_julian(array: pa.Array, reason: str) -> pa.Array:
    """The same scalars. Raises BadValueError for one on which the two calendars differ."""
    if can_be_julian(array.type):
        counts, per_day = _counts(array)
        refuse_rows(pc.less(counts, _FIRST_GREGORIAN_DAY * per_day), reason)
    return array


def from_julian(array: pa.Array) -> pa.Array:
    """The scalars with the year, month and day that their writer meant. Raises BadValueError."""
    if not can_be_julian(array.type):
        return array
    counts, per_day = _counts(array)
    if (pc.min(counts).as_py() or 0) >= _FIRST_GREGORIAN_DAY * per_day:
        return array
    days = counts.fill_null(0).to_numpy().astype(np.int64) // per_day
    # With years that start in March, a leap day is a year's last.
    centuries = (4 * (np.stack([days, days + 1]) - _JULIAN_MARCH_OF_YEAR_0) + 3) // 146_100
    shift, next_shift = np.where(days < _FIRST_GREGORIAN_DAY, 2 - centuries + centuries // 4, 0)
    if (lacking := np.flatnonzero(shift != next_shift)).size:
        raise BadValueError("the date is a 29 February that only the Julian calendar has.", int(lacking[0]))
    return pc.add(counts, pa.array(shift * per_day, counts.type)).view(array.type)
