"""The operators + - * / and %."""

from __future__ import annotations

import decimal
from dataclasses import replace

import pyarrow as pa

from seatunnel_core.api import type_name
from seatunnel_core.transforms.sql.query import refusal
from seatunnel_core.transforms.sql.zeta.casts import as_decimal, cast, to_double
from seatunnel_core.transforms.sql.zeta.values import (
    BIGINT,
    DOUBLE,
    INT,
    NULL,
    STRING,
    Value,
    build,
    is_decimal,
    is_floating,
    is_number,
    literal,
    on_rows,
    typed,
)

EXACT = decimal.Context(prec=1000)
"""Wide enough for any operation on two doubles or decimals."""


def calculate(operator: str, left: Value, right: Value) -> Value:
    """Translate `left operator right`, with the type and the overflow that it has in Java.

    Raises ConfigError unless both are numbers or NULL.
    """
    left, right = (cast(value, INT) if value.type == NULL else value for value in (left, right))
    if not (is_number(left) and is_number(right)):
        types = f"{type_name(left.type)} {operator} {type_name(right.type)}"
        raise refusal(f"the query has {types}, but that needs numbers. Use CAST, or || to join text.")
    if is_decimal(left) or is_decimal(right):
        return _on_decimals(operator, left, right)
    if is_floating(left) or is_floating(right):
        return build(f"$0 {operator} $1", DOUBLE, to_double(left), to_double(right))
    is_long = BIGINT in (left.type, right.type)
    result = BIGINT if is_long else INT
    wider = "HUGEINT" if is_long else "BIGINT"
    half = 2 ** (result.bit_width - 1)
    exact = f"CAST($0 AS {wider}) {operator.replace('/', '//')} $1"
    # It wraps around, as Java's does.
    return typed(f"((({exact}) + {half}) & {2 * half - 1}) - {half}", result, left, right)


def _on_decimals(operator: str, left: Value, right: Value) -> Value:
    """Translate an operation with a decimal. Its type has the greater precision and the greater scale."""
    declared = [value.type for value in (left, right) if is_decimal(value)]
    result = pa.decimal128(max(t.precision for t in declared), max(t.scale for t in declared))
    first, second = _exact(left), _exact(right)
    if first and second:
        value = _in_duckdb(operator, first, second, result)
        if value:
            return value
    return _in_python(operator, left, right, result)


def _in_duckdb(operator: str, left: Value, right: Value, result: pa.DataType) -> Value | None:
    """The operation on two decimals in plain SQL, or None if DuckDB's 38 digits may be too few."""
    a, b = left.type, right.type
    if operator == "/":
        if a.precision + result.scale + b.scale < 38 and b.precision + a.scale < 38:
            return replace(_quotient(left, right, result.scale), type=result)
        return None
    if operator == "*":
        scale = a.scale + b.scale
        digits = a.precision + b.precision
    else:
        scale = max(a.scale, b.scale)
        digits = max(_whole_digits(a), _whole_digits(b)) + scale + 1
    # Past 38 digits DuckDB fails on overflow, which is right only if the result would not fit anyway.
    if digits > 38 and (operator == "%" or 38 - scale < _whole_digits(result)):
        return None
    held = pa.decimal128(min(digits, 38), scale)
    # Up to 18 digits DuckDB computes in 64 bits, and would not widen by itself.
    operand = f"CAST($0 AS DECIMAL({max(19, a.precision)}, {a.scale}))" if digits > 18 else "$0"
    return replace(typed(f"{operand} {operator} $1", held, left, right), type=result, held=held)


def _in_python(operator: str, left: Value, right: Value, result: pa.DataType) -> Value:
    """The operation by Python's decimals, a row at a time."""
    scale = result.scale
    if operator != "/" and (operator == "*" or is_floating(left) or is_floating(right)):
        # The exact result may have more decimals than its type, so as many are kept as there is room for.
        scale = min(38 - _whole_digits(result), result.scale + 18)
    slow = on_rows(_calculate_slowly, STRING, STRING, STRING, STRING, INT)
    held = pa.decimal128(38, scale)
    template = f"{slow}('{operator}', CAST($0 AS VARCHAR), CAST($1 AS VARCHAR), {scale})"
    return replace(typed(template, held, left, right), type=result, held=held)


def _whole_digits(data_type: pa.DataType) -> int:
    return int(data_type.precision - data_type.scale)


def _exact(value: Value) -> Value | None:
    """The value as a decimal that is no wider than it needs to be. None for a double that is no literal."""
    if value.constant is not None:
        text = f"{decimal.Decimal(str(value.constant)):f}"
        whole, _, fraction = text.lstrip("-").partition(".")
        digits = len(whole) + len(fraction)
        return typed("$0", pa.decimal128(digits, len(fraction)), literal(text)) if digits <= 38 else None
    return None if is_floating(value) else typed("$0", as_decimal(value.actual_type), value)


def _quotient(left: Value, right: Value, scale: int) -> Value:
    """Divide two decimals, and round away from zero.

    It divides whole numbers, where DuckDB would use doubles.
    """
    a, b = left.type.scale, right.type.scale

    def whole(argument: str, own: int, shift: int) -> str:
        unscaled = f"CAST(CAST(abs({argument}) AS DECIMAL(38, {own})) * {10**own} AS HUGEINT)"
        if own > 6:  # that product could overflow
            unscaled = f"CAST(replace(CAST(abs({argument}) AS VARCHAR), '.', '') AS HUGEINT)"
        return f"({unscaled} * {10**shift})"

    top = whole("$0", a, scale + b)
    bottom = whole("$1", b, a)
    units = f"CAST(({top} + {bottom} - 1) // {bottom} * sign($0) * sign($1) AS DECIMAL(38, 0))"
    held = pa.decimal128(38, scale)
    unit = f"CAST('1e-{scale}' AS DECIMAL({scale + 1}, {scale}))"
    return replace(typed(f"{units} * {unit}", held, left, right), held=held)


def _calculate_slowly(operator: str, left: str, right: str, scale: int) -> str:
    methods = {
        "+": EXACT.add,
        "-": EXACT.subtract,
        "*": EXACT.multiply,
        "/": EXACT.divide,
        "%": EXACT.remainder,
    }
    try:
        result = methods[operator](decimal.Decimal(left), decimal.Decimal(right))
        rounding = decimal.ROUND_UP if operator == "/" else decimal.ROUND_HALF_UP
        return f"{result.quantize(decimal.Decimal(1).scaleb(-scale), rounding, EXACT):f}"
    except ArithmeticError:
        raise ValueError("Division by zero, or a number that is not finite") from None
