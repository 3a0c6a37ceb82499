"""The gateway's CellSet, a column at a time: written as Protocol Buffers, and read as JSON."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.json_parsing import parse_objects
from seatunnel_core.api import Column, Table, TableId, TransientError
from seatunnel_core.kit.arrays import row_numbers
from seatunnel_core.kit.text import text_bytes

_CELL = pa.struct([("column", pa.string()), ("$", pa.string())])
_ROWS = Column("Row", pa.list_(pa.struct([("key", pa.string()), ("Cell", pa.list_(_CELL))])))


def pack(
    keys: pa.BinaryArray, cells: Mapping[str, pa.BinaryArray], versions: pa.Int64Array | None
) -> pa.BinaryArray:
    """Encode each row as a CellSet. End to end they are one CellSet of all the rows. NULL gives no cell."""
    version = b"" if versions is None else _join(b"\x18", _varints(versions, 9))
    packed = (
        _field(2, _join(_field(2, pa.array([name.encode()]))[0], version, _field(4, values))).fill_null(b"")
        for name, values in cells.items()
    )
    return _field(1, _join(_field(1, keys), *packed))


def _field(number: int, values: pa.BinaryArray) -> pa.BinaryArray:
    return _join(bytes([number << 3 | 2]), _varints(pc.binary_length(values).fill_null(0), 5), values)


def _varints(numbers: pa.Array, width: int) -> pa.BinaryArray:
    """All of one width, which parsers allow."""
    groups = (numbers.to_numpy().astype(np.int64)[:, None] >> 7 * np.arange(width) & 0x7F).astype(np.uint8)
    groups[:, :-1] |= 0x80
    return pa.Array.from_buffers(pa.binary(width), len(numbers), [None, pa.py_buffer(groups)]).cast(
        pa.binary()
    )


def _join(*parts: object) -> pa.BinaryArray:
    return pc.binary_join_element_wise(*parts, b"")


def unpack(page: bytes, columns: Sequence[str]) -> tuple[pa.BinaryArray, list[pa.BinaryArray]]:
    """Decode a page into its keys and, for each `family:qualifier`, its cell in each row."""
    data = parse_objects(page, Table(TableId("page"), (_ROWS,)), declared=True)
    if data is None or len(data) != 1 or data["Row"].null_count:
        raise TransientError("the gateway broke off a page of rows. Check its log.")
    keys, cells = data["Row"].flatten().flatten()
    owners, rows = pc.list_parent_indices(cells), row_numbers(len(keys))
    names, values = cells.flatten().flatten()
    values = _from_base64(values.fill_null(""))
    masks = (pc.equal(names, base64.b64encode(column.encode()).decode()) for column in columns)
    return _from_base64(keys), [
        values.filter(mask).take(pc.index_in(rows, owners.filter(mask))) for mask in masks
    ]


def _from_base64(text: pa.StringArray) -> pa.BinaryArray:
    """All at once, with the padding decoded as zeros and then taken out."""
    letters = text_bytes(text).to_pybytes()
    decoded = np.frombuffer(base64.b64decode(letters.replace(b"=", b"A")), np.uint8)
    is_data = (np.frombuffer(letters, np.uint8).reshape(-1, 4)[:, 1:] != ord("=")).ravel()
    lengths = pc.binary_length(text).to_numpy() // 4 * 3 - pc.count_substring(text, "=").to_numpy()
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    return pa.Array.from_buffers(
        pa.binary(), len(text), [None, pa.py_buffer(offsets), pa.py_buffer(decoded[is_data])]
    )
