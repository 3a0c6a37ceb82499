"""Parquet's types that Arrow gives as bare bytes: UUID, INTERVAL and geometries."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seatunnel_connectors.formats.files.columnar.scalars import change_scalars
from seatunnel_core.kit.arrays import scalars_of
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.text import render_periods, render_uuids, text_bytes

UUID = ("parquet", "uuid")
"""The `native_type` of a column of UUIDs, which are carried as their text."""
READ_AS_TEXT = ("UUID", "INTERVAL")


def special_types(file: pq.ParquetFile) -> dict[str, list[str]]:
    """The columns that hold a special type.

    Each has UUID, INTERVAL or nothing for each of its scalars, in order.
    """
    leaves = map(_special_type, file.schema)
    found = {field.name: [next(leaves) for _ in scalars_of(field.type)] for field in file.schema_arrow}
    return {name: kinds for name, kinds in found.items() if any(kinds)}


def _special_type(leaf: pq.ColumnSchema) -> str:
    if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY":
        return next((k for k in READ_AS_TEXT if k in (leaf.logical_type.type, leaf.converted_type)), "")
    return ""


def geometry_columns(file: pq.ParquetFile) -> set[str]:
    """The columns that hold geometries, by Parquet's own types or by GeoParquet's metadata."""
    names = {leaf.path for leaf in file.schema if leaf.logical_type.type in ("GEOMETRY", "GEOGRAPHY")}
    with suppress(ValueError, LookupError, TypeError):
        names |= set(json.loads(file.metadata.metadata[b"geo"])["columns"])
    return names


def decode_special(array: pa.Array, kinds: list[str]) -> pa.Array:
    """Convert UUIDs and intervals to text."""
    return change_scalars(array, (_DECODERS[kind] for kind in kinds))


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


_DECODERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "UUID": render_uuids,
    "INTERVAL": _intervals,
    "": lambda array: array,
}
