"""A translated expression, and the ways to build one from others."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa

from seatunnel_core.transforms.sql.database import python_function, sql_type
from seatunnel_core.transforms.sql.query import Origin

STRING, BOOLEAN, BYTES, NULL = pa.string(), pa.bool_(), pa.binary(), pa.null()
INT, BIGINT, FLOAT, DOUBLE = pa.int32(), pa.int64(), pa.float32(), pa.float64()
DATE, TIME, TIMESTAMP = pa.date32(), pa.time64("us"), pa.timestamp("us")

_ARGUMENT = re.compile(r"\$(\d+)")
_SHORT_ENOUGH_TO_REPEAT = 400


@dataclass(frozen=True)
class Value:
    sql: str
    type: pa.DataType
    origins: frozenset[Origin] = frozenset()
    constant: Any = None
    """The value of a literal."""
    copies: Origin | None = None
    held: pa.DataType | None = None
    """The wider decimal that `sql` really has, so that only a final result is rounded to `type`."""
    null_is_false: bool = False


def literal(value: str | int | None) -> Value:
    if value is None:
        return Value("NULL", NULL)
    if isinstance(value, str):
        quoted = "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
        return Value(f"({quoted})" if "\0" in value else quoted, STRING, constant=value)
    if abs(value) >= 2**63:
        return Value(f"({value})::DECIMAL(38, 0)", pa.decimal128(38, 0), constant=value)
    return Value(f"({value})", INT if -(2**31) <= value < 2**31 else BIGINT, constant=value)


def build(template: str, result: pa.DataType, *arguments: Value) -> Value:
    """`template`, with `$0`, `$1` and so on standing for the arguments."""
    uses = Counter(_ARGUMENT.findall(template))
    texts = [argument.sql for argument in arguments]
    # Repeating a long argument would make nested calls grow exponentially, and a random one differ.
    if any(
        uses[str(n)] > 1 and (len(text) > _SHORT_ENOUGH_TO_REPEAT or re.search(r"random\(|uuid\(", text))
        for n, text in enumerate(texts)
    ):
        members = ", ".join(f"a{n} := {text}" for n, text in enumerate(texts))
        body = _ARGUMENT.sub(r"given.a\1", template)
        sql = f"list_transform([struct_pack({members})], lambda given: {body})[1]"
    else:
        sql = _ARGUMENT.sub(lambda match: texts[int(match[1])], template)
    return Value(f"({sql})", result, frozenset().union(*(argument.origins for argument in arguments)))


def typed(template: str, result: pa.DataType, *arguments: Value) -> Value:
    """As `build`, where DuckDB's own type for the template is another."""
    return build(f"CAST({template} AS {sql_type(result)})", result, *arguments)


def failure(message: str) -> str:
    """SQL that fails the row."""
    return f"error({literal(message).sql})"


def on_columns(compute: Callable[..., Any], result: pa.DataType, *types: pa.DataType) -> str:
    """The SQL name of a function of Arrow arrays."""
    return python_function(compute, [sql_type(data_type) for data_type in types], result)


def on_rows(compute: Callable[..., Any], result: pa.DataType, *types: pa.DataType) -> str:
    """The SQL name of a function of single values, for what DuckDB cannot do. A NULL argument gives NULL."""
    return on_columns(_row_by_row(compute), result, *types)


@cache
def _row_by_row(compute: Callable[..., Any]) -> Callable[..., list[Any]]:
    def call(*columns: pa.Array) -> list[Any]:
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return [None if None in row else compute(*row) for row in rows]

    return call


def condition(template: str, *arguments: Value) -> Value:
    """Zeta's logic has two values. NULL stays for false as long as it can, so that DuckDB can plan joins."""
    return replace(build(template, BOOLEAN, *arguments), null_is_false=True)


def definite(value: Value) -> Value:
    """Only in a CASE or a filter does the left of an AND guard the right."""
    return build("CASE WHEN $0 THEN true ELSE false END", BOOLEAN, value) if value.null_is_false else value


def as_key(value: Value) -> Value:
    """To group or sort by. DuckDB would take a bare literal for the position of a column."""
    is_literal = value.constant is not None or value.sql in ("NULL", "True", "False")
    return typed("$0", value.type, value) if is_literal else definite(value)


def settled(value: Value) -> Value:
    """The value as an output column has it."""
    if value.held is None:
        return definite(value)
    fails = failure(
        f"the result does not fit {value.type}. CAST an operand to a wider DECIMAL".replace("128", "")
    )
    fitted = f"TRY_CAST($0 AS {sql_type(value.type)})"  # it rounds half up
    if value.held.precision > 18 > value.held.scale:  # rounding in 64 bits is twenty times as quick
        fitted = f"{fitted.replace('$0', f'TRY_CAST($0 AS DECIMAL(18, {value.held.scale}))')}, {fitted}"
    return build(f"coalesce({fitted}, CASE WHEN $0 IS NOT NULL THEN {fails} END)", value.type, value)


def is_integer(value: Value) -> bool:
    return bool(pa.types.is_integer(value.type))


def is_decimal(value: Value) -> bool:
    return bool(pa.types.is_decimal(value.type))


def is_floating(value: Value) -> bool:
    return bool(pa.types.is_floating(value.type))


def is_number(value: Value) -> bool:
    return is_integer(value) or is_decimal(value) or is_floating(value)


def is_timestamp(value: Value) -> bool:
    return bool(pa.types.is_timestamp(value.type))


def is_moment(value: Value) -> bool:
    return is_timestamp(value) or value.type in (DATE, TIME)
