"""Fits values to a column before they are sent. The server would wrap, round or zero them without a word."""

from __future__ import annotations

import datetime as dt
import ipaddress
import re
from collections.abc import Callable
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.clickhouse.types import PLAIN, Type, created_as, read_as, unquoted
from seatunnel_core.api import Column
from seatunnel_core.kit.arrays import as_lists, regroup
from seatunnel_core.kit.table_sink import TypeMap, convert_exactly
from seatunnel_core.kit.time_zones import to_instants

_UUID = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_DAYS = {
    "Date": (dt.date(1970, 1, 1), dt.date(2149, 6, 6)),
    "Date32": (dt.date(1900, 1, 1), dt.date(2299, 12, 31)),
}
_SECONDS = {"DateTime": (0, 2**32 - 1), "DateTime64": (-2_208_988_800, 10_413_791_999)}


def _wide_integer(size: int, signed: bool, text: str) -> bytes:
    return int(text).to_bytes(size, "little", signed=signed)


# Sent as text, a value of 16 characters would be taken for its 16 bytes.
_PACKED: dict[str, tuple[Callable[[str], object], pa.DataType]] = {
    "IPv4": (lambda text: int(ipaddress.IPv4Address(text)), pa.uint32()),
    "IPv6": (lambda text: ipaddress.IPv6Address(text).packed, pa.binary(16)),
    **{
        f"{sign}Int{8 * size}": (partial(_wide_integer, size, not sign), pa.binary(size))
        for sign in ("", "U")
        for size in (16, 32)
    },
}
_WRITABLE = {*PLAIN, *_DAYS, *_SECONDS, *_PACKED, "Decimal", "FixedString", "UUID", "Enum8", "Enum16"}


class ClickhouseTypes(TypeMap):
    """Maps types for the sink. `zone` gives the time zone of a DateTime column that names none."""

    system = "ClickHouse"

    def __init__(self, zone: Callable[[], str]) -> None:
        self._zone = cache(zone)

    def to_native(self, column: Column) -> str:
        system, native = column.native_type or ("", "")
        kind = Type.parse(native)
        if system == "clickhouse" and _is_writable(kind) and (column.nullable or not kind.nullable):
            return native
        return created_as(column.type, nullable=column.nullable)

    def to_arrow(self, native: str) -> pa.DataType | None:
        kind = Type.parse(native)
        return read_as(kind)[1] if _is_writable(kind) else None

    def convert(self, array: pa.Array, native: str) -> pa.Array:
        return _fit(array, Type.parse(native), self._zone())


def _is_writable(kind: Type) -> bool:
    if kind.name in ("Array", "Map", "Tuple"):
        return all(map(_is_writable, kind.members.values()))
    return kind.name in _WRITABLE


def _fit(array: pa.Array, kind: Type, zone: str) -> pa.Array:
    _require(kind.nullable or not array.null_count)
    match kind.name:
        case "Array" | "Map" | "Tuple":
            return _fit_members(array, kind, zone)
        case "String" | "FixedString":
            data = array if pa.types.is_binary(array.type) else convert_exactly(array, pa.string())
            return data.cast(pa.binary(int(kind.arguments[0]))) if kind.arguments else data
        case "Decimal":
            return convert_exactly(array, kind.decimal)
        case "Date" | "Date32":
            return _within(convert_exactly(array, pa.date32()), *_DAYS[kind.name])
        case "DateTime" | "DateTime64":
            return _fit_instants(array, kind, kind.zone or zone)
        case name if name in PLAIN:
            return convert_exactly(array, PLAIN[name])
    text = convert_exactly(array, pa.string())
    if kind.name in _PACKED:
        (pack, packed), distinct = _PACKED[kind.name], text.dictionary_encode()
        return pa.array(map(pack, distinct.dictionary.to_pylist()), packed).take(distinct.indices)
    if kind.name == "UUID":
        _require(not pc.match_substring_regex(text, _UUID).false_count)
    else:
        labels = [unquoted(re.sub(r" = -?\d+$", "", argument)) for argument in kind.arguments]
        _require(not pc.is_in(text.drop_null(), pa.array(labels)).false_count)
    return text


def _fit_members(array: pa.Array, kind: Type, zone: str) -> pa.Array:
    members = kind.members
    if kind.name == "Tuple":
        _require(pa.types.is_struct(array.type) and array.type.num_fields == len(members))
        names = [field.name for field in array.type] if "1" not in members else list(members)
        _require(set(names) == set(members))
        given = dict(zip(names, array.flatten(), strict=True))
        fields = [_fit(given[name], member, zone) for name, member in members.items()]
        return pa.StructArray.from_arrays(fields, list(members), mask=array.is_null())
    _require(pa.types.is_map(array.type) == (kind.name == "Map"))
    lists = as_lists(array)
    if kind.name == "Array":
        return regroup(lists, _fit(lists.flatten(), members["1"], zone))
    keys, values = (
        _fit(*pair, zone) for pair in zip(lists.flatten().flatten(), members.values(), strict=True)
    )
    return pa.MapArray.from_arrays(pc.subtract(lists.offsets, lists.offsets[0]), keys, values)


def _fit_instants(array: pa.Array, kind: Type, zone: str) -> pa.Array:
    scale = -(-kind.digits // 3)
    unit = ("s", "ms", "us", "ns")[scale]
    if pa.types.is_string(array.type) and pc.match_substring_regex(array, r":\d.*[Z+-]").true_count:
        array = convert_exactly(array, pa.timestamp(unit, "UTC"))
    if getattr(array.type, "tz", None):
        instants = array.cast(pa.timestamp(unit, "UTC"))
    else:
        instants = to_instants(convert_exactly(array, pa.timestamp(unit)), zone)
    ticks, (first, last) = instants.cast(pa.int64()), _SECONDS[kind.name]
    _within(ticks, first * 1000**scale, (last + 1) * 1000**scale - 1)
    if (step := 10 ** (3 * scale - kind.digits)) > 1:
        _require(pc.multiply(pc.divide(ticks, step), step).equals(ticks))
    return instants


def _within(array: pa.Array, low: dt.date | int, high: dt.date | int) -> pa.Array:
    bounds = pc.min_max(array).as_py()
    _require(bounds["min"] is None or (low <= bounds["min"] and bounds["max"] <= high))
    return array


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("the value would change")
