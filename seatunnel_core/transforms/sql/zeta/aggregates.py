"""Aggregates and window functions. Zeta has none, so they mean what they do in DuckDB."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from seatunnel_core.transforms.sql.zeta.values import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    STRING,
    Value,
    is_decimal,
    is_integer,
)


@dataclass(frozen=True)
class Aggregate:
    """What an aggregate or a window function takes and gives."""

    signature: str
    """The kinds of its arguments, as in `Function.signature`."""
    result: Callable[[Value], pa.DataType]
    """Gives the type of its result, from its first argument."""
    needs_window: bool = False


def _sum_type(number: Value) -> pa.DataType:
    if is_decimal(number):
        return pa.decimal128(38, number.actual_type.scale)
    return BIGINT if is_integer(number) else DOUBLE


def _own_type(value: Value) -> pa.DataType:
    return value.actual_type


_BY_NAMES = {
    "COUNT": Aggregate("a", lambda _: BIGINT),
    "SUM": Aggregate("n", _sum_type),
    "AVG MEDIAN STDDEV STDDEV_POP STDDEV_SAMP VARIANCE VAR_POP VAR_SAMP": Aggregate("d", lambda _: DOUBLE),
    "MIN MAX ANY_VALUE": Aggregate("a", _own_type),
    "MIN_BY MAX_BY": Aggregate("aa", _own_type),
    "BOOL_AND BOOL_OR": Aggregate("a", lambda _: BOOLEAN),
    "STRING_AGG LISTAGG": Aggregate("t?c", lambda _: STRING),
    "ARRAY_AGG": Aggregate("a", lambda value: pa.list_(_own_type(value))),
    "ROW_NUMBER RANK DENSE_RANK": Aggregate("", lambda _: BIGINT, needs_window=True),
    "PERCENT_RANK CUME_DIST": Aggregate("", lambda _: DOUBLE, needs_window=True),
    "NTILE": Aggregate("i", lambda _: BIGINT, needs_window=True),
    "LAG LEAD": Aggregate("a?ia", _own_type, needs_window=True),
    "FIRST_VALUE LAST_VALUE": Aggregate("a", _own_type, needs_window=True),
    "NTH_VALUE": Aggregate("ai", _own_type, needs_window=True),
}
AGGREGATES = {name: aggregate for names, aggregate in _BY_NAMES.items() for name in names.split()}
