"""Functions of vectors: arrays of numbers, or the bytes of a `float_vector`."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import pyarrow as pa

from seatunnel_core.transforms.sql.query import refusal
from seatunnel_core.transforms.sql.zeta.functions.general import item_type
from seatunnel_core.transforms.sql.zeta.functions.registry import function
from seatunnel_core.transforms.sql.zeta.values import (
    BYTES,
    DOUBLE,
    FLOAT,
    INT,
    Value,
    build,
    failure,
    on_rows,
    typed,
)

_NUMBERS = pa.list_(DOUBLE)
_NORM = "sqrt(list_inner_product($0, $0))"


def _unpack(data: bytes) -> Sequence[float]:
    if len(data) % 4:
        raise ValueError("a float_vector has four bytes for each number")
    return struct.unpack(f">{len(data) // 4}f", data)


def _pack(numbers: Sequence[float]) -> bytes:
    return struct.pack(f">{len(numbers)}f", *numbers)


def _numbers(vector: Value) -> Value:
    """A vector in either form, as an array of doubles."""
    if vector.type == BYTES:
        return build(f"{on_rows(_unpack, _NUMBERS, BYTES)}($0)", _NUMBERS, vector)
    item_type(vector, "a vector function")  # raises if it is no array
    return typed("$0", _NUMBERS, vector)


def _in_form_of(vector: Value, numbers: Value) -> Value:
    """An array of doubles, in the form that `vector` has: bytes, or an array of floats."""
    if vector.type == BYTES:
        return build(f"{on_rows(_pack, BYTES, _NUMBERS)}($0)", BYTES, numbers)
    return typed("$0", pa.list_(FLOAT), numbers)


def _define_distance(name: str, template: str) -> None:
    checked = (
        f"CASE WHEN len($0) <> len($1) THEN {failure('the vectors differ in length')} ELSE {template} END"
    )
    function(name, "aa")(lambda left, right: build(checked, DOUBLE, _numbers(left), _numbers(right)))


function("VECTOR_DIMS", "a")(lambda vector: typed("len($0)", INT, _numbers(vector)))
function("VECTOR_NORM", "a")(lambda vector: build(_NORM, DOUBLE, _numbers(vector)))
_define_distance("INNER_PRODUCT", "list_inner_product($0, $1)")
_define_distance("L2_DISTANCE", "list_distance($0, $1)")
_define_distance(
    "L1_DISTANCE", "list_sum(list_transform(list_zip($0, $1), lambda pair: abs(pair[1] - pair[2])))"
)
_define_distance(
    "COSINE_DISTANCE",
    f"CASE WHEN {_NORM} * {_NORM.replace('$0', '$1')} = 0 THEN 1 ELSE list_cosine_distance($0, $1) END",
)


@function("VECTOR_NORMALIZE", "a")
def _normalize(vector: Value) -> Value:
    norm = build(_NORM, DOUBLE, _numbers(vector))
    pairs = "list_zip($0, list_resize([$1], len($0), $1))"
    template = f"list_transform({pairs}, lambda pair: if(pair[2] = 0, pair[1], pair[1] / pair[2]))"
    return _in_form_of(
        vector, build(f"CASE WHEN $0 IS NOT NULL THEN {template} END", _NUMBERS, _numbers(vector), norm)
    )


@function("VECTOR_REDUCE", "aic")
def _reduce(vector: Value, size: Value, method: Value) -> Value:
    if str(method.constant).upper() != "TRUNCATE":
        raise refusal(
            "VECTOR_REDUCE has only the method 'TRUNCATE' here: the others would give other numbers."
        )
    return _in_form_of(vector, build("$0[1:$1]", _NUMBERS, _numbers(vector), size))
