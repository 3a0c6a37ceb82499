"""Renders columns and rows as compact JSON text, with no digit lost."""

from __future__ import annotations

import base64
import json

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.kit.arrays import as_lists, regroup
from seatunnel_core.kit.text import concat, render_text, text_bytes

# The backslash comes first, so that those of the other escapes are not doubled.
_ESCAPES = {chr(code): json.dumps(chr(code))[1:-1] for code in (ord("\\"), ord('"'), *range(32))}


def render_json(array: pa.Array) -> pa.StringArray:
    """Each value as JSON text. NULL gives `null`, bytes are base64, and NaN is the string "NaN"."""
    return _render(array).fill_null("null")


def render_rows(data: pa.RecordBatch) -> pa.StringArray:
    """Each row as the text of a JSON object, with a member for each column."""
    return render_objects(data.schema.names, [render_json(column) for column in data.columns])


def render_objects(names: list[str], values: list[pa.StringArray]) -> pa.StringArray:
    """The text of a JSON object for each row, from the names of its members and their JSON text."""
    parts: list[pa.Array | str] = []
    for name, value in zip(names, values, strict=True):
        before = "," if parts else "{"
        parts += [f"{before}{json.dumps(name, ensure_ascii=False)}:", value]
    return concat(*parts, "}")


def _render(array: pa.Array) -> pa.StringArray:
    """As `render_json`, except that NULL stays NULL."""
    kind = array.type
    if pa.types.is_struct(kind):
        objects = render_objects([field.name for field in kind], [render_json(f) for f in array.flatten()])
        return pc.if_else(array.is_valid(), objects, None)
    if pa.types.is_map(kind):
        entries = as_lists(array)
        keys, values = entries.flatten().flatten()
        pairs = concat(_quote(_unquoted(keys)), ":", render_json(values))
        return concat("{", pc.binary_join(regroup(entries, pairs), ","), "}")
    if pa.types.is_nested(kind):
        lists = as_lists(array)
        return concat("[", pc.binary_join(regroup(lists, render_json(lists.flatten())), ","), "]")
    text = _unquoted(array)
    if pa.types.is_floating(kind):
        return pc.if_else(pc.is_finite(array), text, _quote(text))
    is_literal = pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind)
    return text if is_literal else _quote(text)


def _unquoted(array: pa.Array) -> pa.StringArray:
    """The text of scalar values, before any quotes and escapes."""
    if pa.types.is_binary(array.type) or pa.types.is_fixed_size_binary(array.type):
        # Arrow has no base64 kernel.
        encoded = [None if value is None else base64.b64encode(value) for value in array.to_pylist()]
        return pa.array(encoded, pa.string())
    text = render_text(array)
    return pc.replace_substring(text, " ", "T") if pa.types.is_timestamp(array.type) else text


def _quote(text: pa.StringArray) -> pa.StringArray:
    data = text_bytes(text).to_pybytes()
    for character, escape in _ESCAPES.items():
        if ord(character) in data:  # far quicker than a replacement that finds nothing
            text = pc.replace_substring(text, character, escape)
    return concat('"', text, '"')
