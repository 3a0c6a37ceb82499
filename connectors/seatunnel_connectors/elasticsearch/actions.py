"""Rows as the lines of a bulk request."""

from __future__ import annotations

import json

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.elasticsearch.options import ElasticsearchSinkOptions
from seatunnel_connectors.elasticsearch.types import holds_json
from seatunnel_core.api import Batch, Column, convert
from seatunnel_core.kit import keys
from seatunnel_core.kit.json_text import render_json, render_objects
from seatunnel_core.kit.text import concat

_DOUBLE_DIGITS = 15
_LONGEST_ID = 512
# A partial update merges objects, and so would keep the keys that a map has lost.
_REPLACING = (
    '{"scripted_upsert":true,"upsert":{},"script":{"source":"ctx._source.putAll(params.row)","params":{"row":'
)


def keyed_ids(batch: Batch, options: ElasticsearchSinkOptions) -> pa.StringArray:
    """Each row's `_id`, made of its key."""
    ids = keys.joined(batch, options.primary_keys, options.key_delimiter, "primary_keys")
    keys.check_lengths(ids, _LONGEST_ID, options.primary_keys[-1])
    return ids


def address_documents(indexes: pa.StringArray | str, ids: pa.StringArray) -> pa.StringArray:
    """For each row, the JSON that names its index and its id."""
    index = json.dumps(indexes) if isinstance(indexes, str) else render_json(indexes)
    return concat('{"_index":', index, ',"_id":', render_json(ids), "}")


def without_ids(addresses: pa.StringArray) -> pa.StringArray:
    """Addresses that name only an index. Its name has no comma or quote, so the first match is the id."""
    return pc.replace_substring_regex(addresses, r',"_id":.*', "}")


def deletes(addresses: pa.StringArray) -> pa.StringArray:
    """Lines that delete these documents."""
    return concat('{"delete":', addresses, "}\n")


def creates(addresses: pa.StringArray, batch: Batch) -> pa.StringArray:
    """Lines that add the rows, unless their documents are there."""
    return concat('{"create":', addresses, "}\n", _documents(batch), "\n")


def upserts(addresses: pa.StringArray, batch: Batch) -> pa.StringArray:
    """Lines that write the rows over their documents, or add them."""
    has_maps = any(holds_json(column) or "map<" in str(column.type) for column in batch.table.columns)
    start, end = (_REPLACING, "}}}\n") if has_maps else ('{"doc_as_upsert":true,"doc":', "}\n")
    return concat('{"update":', addresses, "}\n" + start, _documents(batch), end)


def _documents(batch: Batch) -> pa.StringArray:
    columns, values = [column for column in batch.table.columns if column.name != "_id"], []
    for column in columns:
        array = batch.data[column.name]
        if holds_json(column):
            values.append(array.fill_null("null"))
        else:
            values.append(render_json(convert(array, Column(column.name, _sent_as(array.type)))))
    return render_objects([column.name for column in columns], values)


def _sent_as(kind: pa.DataType) -> pa.DataType:
    """An update passes each number through a double, so a decimal that is too long for one goes as text."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _sent_as(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _sent_as(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_sent_as(kind.value_type))
    return pa.string() if pa.types.is_decimal(kind) and kind.precision > _DOUBLE_DIGITS else kind
