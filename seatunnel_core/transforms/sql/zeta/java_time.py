"""Java's date patterns, such as `yyyy-MM-dd'T'HH:mm`, as SQL that writes or reads them."""

from __future__ import annotations

import pyarrow as pa

from seatunnel_core.api import type_name
from seatunnel_core.kit.java.date_patterns import DateToken, date_tokens
from seatunnel_core.transforms.sql.query import refusal
from seatunnel_core.transforms.sql.zeta.casts import in_microseconds
from seatunnel_core.transforms.sql.zeta.values import (
    DATE,
    STRING,
    TIME,
    TIMESTAMP,
    Value,
    build,
    literal,
    typed,
)

_NUMBERS = {
    "y": "year($0)",
    "u": "year($0)",
    "M": "month($0)",
    "L": "month($0)",
    "d": "day($0)",
    "D": "dayofyear($0)",
    "Q": "quarter($0)",
    "H": "hour($0)",
    "m": "minute($0)",
    "s": "second($0)",
    "h": "(hour($0) + 11) % 12 + 1",
    "K": "hour($0) % 12",
    "k": "(hour($0) + 23) % 24 + 1",
    # As in the United States: a week starts on Sunday, and belongs to the year of its Saturday.
    "Y": "year($0 + to_days(CAST(6 - dayofweek($0) AS INTEGER)))",
    "w": "(dayofyear($0 + to_days(CAST(6 - dayofweek($0) AS INTEGER))) + 6) // 7",
}
_WORDS = {"MMM": "%b", "MMMM": "%B", "E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A", "a": "%p"}
_CODES = _WORDS | {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_OF_THE_CLOCK = "HhKkmsSa"


def _tokens(pattern: str) -> list[DateToken]:
    """The pattern's tokens. Refuses a field that is not known, and the marks that Java reserves."""
    tokens = date_tokens(pattern)
    for spelling, is_field in tokens:
        is_known = spelling in _WORDS or spelling[0] in _NUMBERS or spelling[0] == "S"
        if spelling in "'[]{}#" or (is_field and not is_known):
            raise refusal(
                f"the date pattern {pattern!r} has {spelling!r}, which is not supported. Put text in quotes."
            )
    return tokens


def format_moment(moment: Value, pattern: str) -> Value:
    """SQL that writes a date, a time or a timestamp in the pattern."""
    pieces: list[str] = []
    codes: list[str] = []
    whole = build("DATE '1970-01-01' + $0", TIMESTAMP, moment) if moment.type == TIME else moment

    def add_code(code: str) -> None:
        """Neighbours share one call of strftime, which is several times quicker."""
        if not pieces or not pieces[-1].startswith("strftime"):
            codes.append("")
            pieces.append(f"strftime($0, ${len(codes) + 1})")
        codes[-1] += code

    for token in _tokens(pattern):
        field = token.spelling if token.is_field else ""
        width = len(field)
        if field and moment.type == (DATE if field[0] in _OF_THE_CLOCK else TIME):
            raise refusal(
                f"the date pattern {pattern!r} has {field!r}, which a {type_name(moment.type)} lacks."
            )
        if not field:
            add_code(token.text.replace("%", "%%"))
        elif field in _CODES:
            add_code(_CODES[field])
        elif field[0] == "S":
            pieces.append(f"left(strftime($1, '%n'), {width})")
        else:
            number = f"{_NUMBERS[field[0]]} % 100" if field in ("yy", "uu", "YY") else _NUMBERS[field[0]]
            pieces.append(f"printf('%0{width}d', {number})")
    template = f"CASE WHEN isfinite($0) THEN {' || '.join(pieces) or 'NULL'} ELSE CAST($0 AS VARCHAR) END"
    return build(template, STRING, in_microseconds(whole), whole, *map(literal, codes))


def type_of_pattern(pattern: str) -> pa.DataType | None:
    """The type that a pattern spells, judged by its year and its minutes. None if it has neither."""
    has_time = "mm" in pattern
    if "yy" in pattern:
        return TIMESTAMP if has_time else DATE
    return TIME if has_time else None


def parse_moment(text: Value, pattern: str, result: pa.DataType) -> Value:
    """SQL that reads text in the pattern, giving NULL where the text does not fit.

    A day past the end of its month becomes the last, as in Java.
    """
    expression, fields = "", []
    for token in _tokens(pattern):
        field = token.spelling if token.is_field else ""
        width = len(field)
        if not field:
            expression += "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in token.text)
            continue
        if field[0] in "QYwkK":
            raise refusal(f"the date pattern {pattern!r} has {field!r}, which cannot be read. Remove it.")
        digits = rf"\d{{{width}}}" if width > 1 or field == "S" else r"\d{1,4}"
        if field[0] == "S" and width > 6:  # a timestamp has no room for nanoseconds
            digits = rf"\d{{6}}0{{{width - 6}}}"
        word = "[AP]M" if field == "a" else "[A-Z][a-z]+"
        expression += f"({word if field in _WORDS else digits})"
        fields.append(field)
    names = [f"f{number}" for number in range(len(fields))]
    groups = build(f"regexp_extract($0, $1, {names})", STRING, text, literal(f"^{expression}$"))

    def number(letters: str, default: int) -> str:
        field = next((field for field in fields if field[0] in letters), None)
        group = f"found.f{fields.index(field)}" if field else ""
        if field in ("MMM", "MMMM"):
            return f"list_position({[name if field == 'MMMM' else name[:3] for name in _MONTHS]}, {group})"
        if field == "a":
            return f"if({group} = 'PM', 12, 0)"
        group = f"left({group} || '00000', 6)" if letters == "S" else group
        century = 2000 if field in ("yy", "uu") else 0
        return f"(TRY_CAST({group} AS INTEGER) + {century})" if field else str(default)

    hour = f"{number('h', 0)} % 12 + {number('a', 0)}" if any(f[0] == "h" for f in fields) else number("H", 0)
    year = number("yu", 1970)
    month = number("ML", 1)
    day = number("d", 1)
    minute = number("m", 0)
    second = number("s", 0)
    valid = (
        f"found.f0 <> '' AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND 31 "
        f"AND {number('h', 1)} BETWEEN 1 AND 12 "
        f"AND {hour} < 24 AND {minute} < 60 AND {second} < 60 AND {number('D', 1)} >= 1 "
        f"AND {number('D', 1)} <= dayofyear(make_date({year}, 12, 31))"
    )
    first = f"make_date({year}, {month}, 1)"
    date = f"least({first} + {day} - 1, last_day({first})) + {number('D', 1)} - 1"
    clock = (
        f"to_microseconds((({hour}) * 3600 + {minute} * 60 + {second}) * 1000000::BIGINT + {number('S', 0)})"
    )
    moment = f"CASE WHEN {valid} THEN {date} + {clock} END"
    return typed(f"list_transform([$0], lambda found: {moment})[1]", result, groups)
