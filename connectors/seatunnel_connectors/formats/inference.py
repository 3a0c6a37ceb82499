"""Guesses the type of a text column. A guess holds only for values that it leaves as they are."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import BadValueError, Column, convert, type_name
from seatunnel_core.api.convert import first_failure
from seatunnel_core.api.text import parse_text

SAMPLE_BYTES = 16 << 20
log = logging.getLogger("seatunnel.formats")

_TIMESTAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
_SHAPES = {
    pa.bool_(): r"(?i:true|false)",
    pa.int64(): r"0|-?[1-9]\d*",
    pa.float64(): r"-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d+)?|[eE][+-]\d+)?",
    pa.date32(): r"\d{4}-\d\d-\d\d",
    pa.timestamp("us"): _TIMESTAMP,
    pa.timestamp("us", "UTC"): _TIMESTAMP + "Z",
}


class TypeGuess:
    """Narrows down as it sees more of a column."""

    def __init__(self) -> None:
        self._candidates = list(_SHAPES)
        self._has_values = False

    def see(self, text: pa.StringArray) -> None:
        self._has_values |= text.null_count < len(text)
        self._candidates = [c for c in self._candidates if _fits(text[:16], c) and _fits(text, c)]

    @property
    def type(self) -> pa.DataType:
        return self._candidates[0] if self._candidates and self._has_values else pa.string()


def is_typed(value: str) -> bool:
    """Whether text reads as a number, a date or a boolean."""
    return any(_fits(pa.array([value]), candidate) for candidate in _SHAPES)


def convert_guessed(text: pa.StringArray, column: Column) -> pa.Array:
    """As `convert`, but `007` does not pass for a number: nobody asked for one."""
    if column.type not in _SHAPES:
        return convert(text, column)
    try:
        return _parse_exactly(text, column.type)
    except ValueError:
        index = first_failure(text, lambda part: _parse_exactly(part, column.type), (ValueError,))
    reason = f"earlier rows made this column a {type_name(column.type)}, which would change this value."
    raise BadValueError(f"{reason} Declare the columns in `schema`.", index, column.name)


def log_columns(source: object, columns: Sequence[Column]) -> None:
    log.info("%s has the columns %s", source, ", ".join(f"{c.name} ({type_name(c.type)})" for c in columns))


def _fits(text: pa.StringArray, candidate: pa.DataType) -> bool:
    try:
        _parse_exactly(text, candidate)
    except ValueError:
        return False
    return True


def _parse_exactly(text: pa.StringArray, target: pa.DataType) -> pa.Array:
    if pc.match_substring_regex(text, f"^({_SHAPES[target]})$").false_count:
        raise ValueError("another shape")
    values = parse_text(text, target)
    if pa.types.is_floating(target):
        # Only a value of over 15 digits can be more than a double holds.
        long = text.filter(pc.greater(pc.binary_length(text), 15))
        differs = pc.not_equal(long, long.cast(target).cast(pa.string()))
        if any(Decimal(value) != Decimal(repr(float(value))) for value in long.filter(differs).to_pylist()):
            raise ValueError("too many digits")
        if pc.match_substring_regex(long, r"^-?\d+$").true_count:
            raise ValueError("an id, not a measure")
    return values
