"""The values in pgoutput's messages, each as a snapshot would give it."""

from __future__ import annotations

import json
import re

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.cdc.position import native_of
from seatunnel_core.api import Column

_ITEM = re.compile(rb'"((?:[^"\\]|\\.)*)"|([^,]+)', re.DOTALL)


def as_fetched(cells: pa.BinaryArray, column: Column) -> pa.Array:
    """A column from the log, which has each value as its type's own text, in the form that a snapshot
    selects.
    """
    if pa.types.is_list(column.type):
        lists = pa.array([cell and _as_json(cell) for cell in cells.to_pylist()], pa.binary()).view(
            pa.string()
        )
        if column.type == pa.list_(pa.bool_()):
            lists = pc.replace_substring(lists, '"t"', '"true"')
            lists = pc.replace_substring(lists, '"f"', '"false"')
        return lists
    text = cells.view(pa.string())
    if pa.types.is_boolean(column.type):
        return pc.equal(text, "t")
    if pa.types.is_binary(column.type):
        return pc.utf8_slice_codeunits(text, len("\\x"))
    is_money = native_of(column) == "money" and pa.types.is_decimal(column.type)
    return pc.replace_substring_regex(text, "[$,]", "") if is_money else text


def _as_json(array: bytes) -> bytes:
    if not array.startswith(b"{") or array.startswith(b"{{"):
        return b"0"  # not a simple list, which the dialect refuses
    items = (
        None
        if plain == b"NULL"
        else (plain or re.sub(rb"(?s)\\(.)", rb"\1", quoted)).decode(errors="surrogateescape")
        for quoted, plain in _ITEM.findall(array[1:-1])
    )
    # Bytes that are not UTF-8 stay as they are, for the dialect to refuse.
    return json.dumps(list(items), ensure_ascii=False).encode(errors="surrogateescape")
