"""Tells whether JSON numbers are doubles. A column that was only guessed to be one must round none."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.blocks import gather

_LONG = 16
"""A number of fewer characters has no more digits than a double keeps, unless it is tiny."""
_TINY = 1e-300
_NUMBER = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
_BEFORE_A_VALUE = np.frombuffer(b":,[ \t\r\n", np.uint8)


def is_double(number: Decimal) -> bool:
    """Whether a number is a double as programs print one: in the fewest digits, or in 17."""
    double = float(number)
    return number in (Decimal(repr(double)), Decimal(f"{double:.17g}"))


def are_doubles(text: pa.StringArray, doubles: pa.DoubleArray) -> bool:
    """Whether each of these numbers is the double that it was read as, by the rule of `is_double`."""
    size = pc.abs(doubles)
    is_tiny = pc.and_(pc.less(size, _TINY), pc.not_equal(size, 0))
    in_doubt = pc.or_(pc.greater_equal(pc.binary_length(text), _LONG), is_tiny)
    if not in_doubt.true_count:
        return True
    if _are_whole(text.filter(pc.greater_equal(size, 2.0**53))).true_count:
        return False
    text, shortest = text.filter(in_doubt), doubles.filter(in_doubt).cast(pa.string())
    differs = pc.not_equal(text, shortest)
    text, shortest = text.filter(differs), shortest.filter(differs)
    # Writers differ in when they use an exponent. What is left after that is seldom a double.
    rest = text.filter(pc.not_equal(_significant_digits(text), _significant_digits(shortest)))
    try:
        return all(map(is_double, map(Decimal, rest.unique().to_pylist())))
    except ArithmeticError:
        return False


def keeps_numbers(block: bytes, rows: pa.RecordBatch) -> bool:
    """Whether the doubles in `rows` are sure to be the numbers in the `block` that they were parsed from."""
    doubles = [found for column in rows.columns for found in _doubles_in(column)]
    if not doubles:
        return True
    text = _long_numbers(block)
    if not any(pc.greater_equal(pc.abs(found), 2.0**53).true_count for found in doubles):
        text = text.filter(pc.invert(_are_whole(text)))  # so any large one is in a column of integers
    return are_doubles(text, text.cast(pa.float64()))


def _doubles_in(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(array.type):
        for member in array.flatten():
            yield from _doubles_in(member)
    elif pa.types.is_list(array.type):
        yield from _doubles_in(array.flatten())
    elif pa.types.is_floating(array.type):
        yield array


def _long_numbers(block: bytes) -> pa.StringArray:
    """All the long numbers in JSON objects, and whatever looks like one inside a string."""
    data = np.frombuffer(block, np.uint8)
    starts_run = (data >= ord("-")) & (data <= ord("9"))
    for mark in b"+eE":
        starts_run |= data == mark
    for length in (1, 2, 4, 8):  # each step doubles the length of the runs, up to _LONG
        starts_run = starts_run[:-length] & starts_run[length:]
    edges = np.flatnonzero(np.diff(starts_run, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2] + _LONG - 1
    is_value = np.isin(data[starts - 1], _BEFORE_A_VALUE)
    text = gather(block, starts[is_value], stops[is_value]).view(pa.string())
    return text.filter(pc.match_substring_regex(text, _NUMBER))


def _are_whole(text: pa.StringArray) -> pa.BooleanArray:
    return pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))


def _significant_digits(text: pa.StringArray) -> pa.StringArray:
    before_exponent = pc.list_element(pc.split_pattern(pc.ascii_lower(text), "e"), 0)
    return pc.ascii_trim(pc.replace_substring(before_exponent, ".", ""), "-0")
