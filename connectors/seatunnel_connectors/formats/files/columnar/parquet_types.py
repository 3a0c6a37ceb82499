"""Parquet's types that Arrow gives as bare bytes or gets wrong: UUID, INTERVAL, geometries and INT96."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seatunnel_core.api import BadValueError
from seatunnel_core.kit.arrays import as_lists, first_failure, regroup, scalars_of
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.text import render_periods, render_uuids, text_bytes

UUID = ("parquet", "uuid")
"""The `native_type` of a column of UUIDs, which are carried as their text."""
READ_AS_TEXT = ("UUID", "INTERVAL")

# From Julian day 0 to the end of the year 9999 in any zone, as seconds since 1970.
_INT96_SECONDS = (-210_866_803_200, 253_402_387_200)
_UNITS = {"s": 1, "ms": 10**3, "us": 10**6}


def special_types(file: pq.ParquetFile) -> dict[str, list[str]]:
    """The columns that hold a special type.

    Each has UUID, INTERVAL, INT96 or nothing for each of its scalars, in order.
    """
    leaves = map(_special_type, file.schema)
    found = {field.name: [next(leaves) for _ in scalars_of(field.type)] for field in file.schema_arrow}
    return {name: kinds for name, kinds in found.items() if any(kinds)}


def _special_type(leaf: pq.ColumnSchema) -> str:
    if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY":
        return next((k for k in READ_AS_TEXT if k in (leaf.logical_type.type, leaf.converted_type)), "")
    return "INT96" if leaf.physical_type == "INT96" else ""


def geometry_columns(file: pq.ParquetFile) -> set[str]:
    """The columns that hold geometries, by Parquet's own types or by GeoParquet's metadata."""
    names = {leaf.path for leaf in file.schema if leaf.logical_type.type in ("GEOMETRY", "GEOGRAPHY")}
    with suppress(ValueError, LookupError, TypeError):
        names |= set(json.loads(file.metadata.metadata[b"geo"])["columns"])
    return names


def decode_special(array: pa.Array, kinds: list[str], name: str) -> pa.Array:
    """Convert UUIDs and intervals to text. Raises BadValueError for an INT96 that may have wrapped around."""

    def attempt(rows: pa.Array) -> pa.Array:
        return _change_scalars(rows, (_DECODERS[kind] for kind in kinds))

    try:
        return attempt(array)
    except OverflowError:
        reason = "the timestamp is too far away for INT96, which is safe from 4713 BC to the year 9999"
        index = first_failure(array, attempt, (OverflowError,))
    raise BadValueError(f"{reason}. Have it written as a plain timestamp.", index, name)


def check_fits_int96(array: pa.Array, name: str) -> None:
    """Raise BadValueError for a timestamp, at any depth, that INT96 cannot safely hold."""
    kinds = ["INT96" if pa.types.is_timestamp(scalar) else "" for scalar in scalars_of(array.type)]
    if any(kinds):
        decode_special(array, kinds, name)


def encode_uuids(text: pa.StringArray, name: str) -> pa.Array:
    """Convert text to Arrow's UUID type. Raises BadValueError for a value that is no UUID."""
    is_uuid = pc.match_substring_regex(text, "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
    refuse_rows(pc.invert(is_uuid), "the value is not a UUID, as the first file's are. Correct it.", name)
    digits = text_bytes(text.fill_null("0" * 32)).to_pybytes().replace(b"-", b"")
    packed = pa.Array.from_buffers(
        pa.binary(16), len(text), [None, pa.py_buffer(bytes.fromhex(digits.decode()))]
    )
    return pa.ExtensionArray.from_storage(pa.uuid(), pc.if_else(text.is_valid(), packed, None))


def _intervals(array: pa.Array) -> pa.StringArray:
    months, days, milliseconds = (pc.binary_slice(array, at, at + 4).view(pa.uint32()) for at in (0, 4, 8))
    return render_periods(months, days, milliseconds.cast(pa.int64()), "ms")


def _checked_int96(array: pa.Array) -> pa.Array:
    if per_second := _UNITS.get(array.type.unit):
        least, most = pc.min_max(array.view(pa.int64())).as_py().values()
        first, last = (seconds * per_second for seconds in _INT96_SECONDS)
        if least is not None and not first <= least <= most < last:
            raise OverflowError
    return array


_DECODERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "UUID": render_uuids,
    "INTERVAL": _intervals,
    "INT96": _checked_int96,
    "": lambda array: array,
}


def _change_scalars(array: pa.Array, changes: Iterator[Callable[[pa.Array], pa.Array]]) -> pa.Array:
    kind = array.type
    if pa.types.is_struct(kind):
        members = [_change_scalars(member, changes) for member in array.flatten()]
        fields = [field.with_type(member.type) for field, member in zip(kind, members, strict=True)]
        return pa.StructArray.from_arrays(members, fields=fields, mask=array.is_null())
    if not pa.types.is_nested(kind):
        return next(changes)(array)
    lists = as_lists(array)
    members = _change_scalars(lists.flatten(), changes)
    lists = regroup(lists, members)
    return lists.view(pa.map_(*members.type)) if pa.types.is_map(kind) else lists
