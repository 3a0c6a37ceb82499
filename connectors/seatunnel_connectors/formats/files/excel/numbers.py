"""What a workbook's numbers mean, in either kind of workbook."""

from __future__ import annotations

import datetime as dt
import re
from decimal import Decimal
from functools import lru_cache

_BUILT_IN = {
    **dict.fromkeys([*range(14, 18), *range(27, 32), 36, *range(50, 59)], "date"),
    **dict.fromkeys([*range(18, 22), *range(32, 36), 45, 47], "time"),
    22: "timestamp",
    46: "duration",
}
_DAY_MILLISECONDS = 86_400_000


def number_style(number: int, code: str | None) -> str:
    """What a number format makes of a number: date, time, timestamp, duration, a row of zeros, or nothing."""
    if code is None:
        return _BUILT_IN.get(number, "")
    if re.fullmatch("00+", code):
        return code
    code = code.lower()
    if re.search(r"\[(h+|m+|s+)\]", code):
        return "duration"
    letters = re.sub(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm', "", code)
    has_time = bool(re.search("[hs]", letters))
    if re.search("[yd]", letters) or ("m" in letters and not has_time):
        return "timestamp" if has_time else "date"
    return "time" if has_time else ""


@lru_cache(4096)  # dates repeat
def number_text(stored: str, style: str, from_1904: bool) -> str:
    """A stored number as text: its value and not its display, except that zeros in front are kept."""
    if not stored.isdigit():
        number = float(stored)
        stored = repr(number)
        if number.is_integer() and abs(number) < 1e19:
            stored = str(int(Decimal(stored)))
    if not style:
        return stored
    if style[0] == "0":
        return stored.zfill(len(style)) if stored.isdigit() else stored
    if not 0 <= float(stored) < (2_957_000 if from_1904 else 2_958_466):
        return stored
    # A day's fraction is good to the millisecond, and no further.
    days, rest = divmod(round(float(stored) * _DAY_MILLISECONDS), _DAY_MILLISECONDS)
    time = (dt.datetime.min + dt.timedelta(milliseconds=rest)).time().isoformat().removesuffix("000")
    if style == "duration" or (style == "time" and not days):
        return f"{days * 24 + int(time[:2]):02}{time[2:]}"
    # Excel counts a 29 February 1900, which never was.
    first = dt.date(1904, 1, 1) if from_1904 else dt.date(1899, 12, 31 if days < 60 else 30)
    date = (first + dt.timedelta(days)).isoformat()
    return date if style == "date" and not rest else f"{date} {time}"
