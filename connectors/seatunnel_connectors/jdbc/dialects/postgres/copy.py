"""PostgreSQL's bulk paths: CSV out, which Arrow parses, and binary in. Relayed rows are binary both ways."""

from __future__ import annotations

import selectors
import time
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc import values
from seatunnel_connectors.jdbc.dialects.base.server import driver
from seatunnel_connectors.jdbc.dialects.postgres import types as postgres_types
from seatunnel_core.kit.text import concat, text_bytes

_SLICE_ROWS = 2048  # the server works on one slice while we encode the next
_BATCH_ROWS = 250_000  # a short row takes more memory for its offset and its number than for itself
_RELAYED_BYTES = 16 << 20  # the target, which sets the pace, is idle between two batches
_COUNT_BYTES = 2
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def copy_out(raw: Any, query: str, types: Sequence[pa.DataType]) -> Generator[list[pa.Array], None, None]:
    """Stream a query's rows as CSV, parsed into columns of these types."""
    for data, _ in _receive(raw, query, "csv", values.BATCH_BYTES, values.CSV_HEADER):
        yield values.parse_csv(data, types)


def copy_rows_out(raw: Any, query: str) -> Generator[pa.Array, None, None]:
    """Stream a query's rows in binary, each as one value: the count of its fields, and those."""
    for number, (data, sizes) in enumerate(_receive(raw, query, "binary", _RELAYED_BYTES)):
        offsets = np.cumsum([0, *sizes], dtype=np.int64)
        offsets[0] = 0 if number else len(_HEADER)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        rows = pa.Array.from_buffers(values.WHOLE_ROWS, len(sizes), buffers)
        yield rows[:-1] if rows[-1].as_py() == _TRAILER else rows


def split_row(row: bytes) -> Iterator[bytes | None]:
    """The fields of one of `copy_rows_out`. Each follows its length, which is -1 for NULL."""
    end = _COUNT_BYTES
    while end < len(row):
        start = end + 4
        size = int.from_bytes(row[end:start], signed=True)
        end = start + max(0, size)
        yield None if size < 0 else row[start:end]


def _receive(
    raw: Any, query: str, form: str, batch_bytes: int, start: bytes = b""
) -> Iterator[tuple[bytearray, list[int]]]:
    """Rows after `start`, and their sizes. From libpq itself: psycopg's iterator costs twice the CPU."""
    from psycopg import errors, pq

    link = raw.pgconn
    with selectors.DefaultSelector() as selector:
        selector.register(link.socket, selectors.EVENT_READ)

        def receive() -> None:
            if not selector.select(0):
                time.sleep(0.001)  # waking for each packet would add half to the CPU time
                # libpq's own waiting would hold the GIL, and stop the lease's heartbeat.
                # The wait is short, since TLS may hold bytes that the socket no longer shows.
                selector.select(0.1)
            link.consume_input()

        def check_result() -> None:
            while link.is_busy():
                receive()
            if (result := link.get_result()).status not in (pq.ExecStatus.COPY_OUT, pq.ExecStatus.COMMAND_OK):
                raise errors.error_from_result(result)

        link.send_query(f"COPY ({query}) TO STDOUT (FORMAT {form})".encode())
        while link.flush():
            pass
        check_result()
        next_row = link.get_copy_data
        data = bytearray(start)
        sizes: list[int] = []
        while True:
            had = len(sizes)
            size, row = next_row(1)
            while size > 0:
                data += row
                sizes.append(size)
                size, row = next_row(1)
            if size < 0:
                break
            if len(sizes) == had:
                receive()
                continue
            if len(data) >= batch_bytes or len(sizes) >= _BATCH_ROWS:
                yield data, sizes
                data = bytearray(start)
                sizes = []
            link.consume_input()  # while rows keep coming, asking the socket first would double the calls
        check_result()
        while link.is_busy():
            receive()
        link.get_result()
    if sizes:
        yield data, sizes


def copy_in(
    raw: Any, table: str, columns: Sequence[pa.Array], native_types: Sequence[str], *, freeze: bool = False
) -> None:
    """Append rows to a table: in binary if every column has exactly its type's encoding, and else as CSV.

    Relayed rows are the last of `columns`, and may follow their numbers. To `freeze` rows, the open
    transaction must have created or truncated the table.
    """
    if columns[-1].type == values.WHOLE_ROWS:
        form = "binary"
        pieces = _relayed(columns[-1], columns[0] if len(columns) > 1 else None, len(native_types))
    elif [array.type for array in columns] == [*map(postgres_types.binary_type, native_types)]:
        form = "binary"
        pieces = _binary(columns)
    else:
        form = "csv"
        pieces = _csv(columns)
    statement = f"COPY {table} FROM STDIN (FORMAT {form}{', FREEZE' if freeze else ''})"
    with raw.cursor() as cursor, cursor.copy(statement) as copy:
        for piece in pieces:
            copy.write(piece)


def _relayed(rows: pa.Array, numbers: pa.Int64Array | None, width: int) -> Iterator[bytes | memoryview]:
    yield _HEADER
    for start in range(0, len(rows), _SLICE_ROWS):
        part = rows.slice(start, _SLICE_ROWS)
        if numbers is not None:
            part = _numbered(part, numbers.slice(start, _SLICE_ROWS), width)
        offsets = np.frombuffer(part.buffers()[1], np.int64, len(part) + 1, part.offset * 8)
        yield memoryview(part.buffers()[2][offsets[0] : offsets[-1]])
    yield _TRAILER


def _numbered(rows: pa.Array, numbers: pa.Int64Array, width: int) -> pa.Array:
    """Relayed rows, each with one more field in front."""
    heads = np.empty(len(rows), [("width", ">i2"), ("size", ">i4"), ("number", ">i8")])
    heads["width"] = width
    heads["size"] = 8
    heads["number"] = numbers
    fixed = pa.Array.from_buffers(pa.binary(heads.itemsize), len(rows), [None, pa.py_buffer(heads.tobytes())])
    fields = pc.binary_replace_slice(rows, 0, _COUNT_BYTES, b"")
    return pc.binary_join_element_wise(fixed.cast(rows.type), fields, pa.scalar(b"", rows.type))


def _binary(columns: Sequence[pa.Array]) -> Iterator[bytes]:
    batch = pa.RecordBatch.from_arrays(columns, names=[str(number) for number in range(len(columns))])
    encoder = driver("pgpq", "postgres").ArrowToPostgresBinaryEncoder(batch.schema)
    yield encoder.write_header()
    for start in range(0, len(batch), _SLICE_ROWS):
        yield encoder.write_batch(batch.slice(start, _SLICE_ROWS))
    yield encoder.finish()


def _csv(columns: Sequence[pa.Array]) -> Iterator[bytes]:
    for start in range(0, len(columns[0]), 4 * _SLICE_ROWS):
        texts = (postgres_types.as_text(array.slice(start, 4 * _SLICE_ROWS)) for array in columns)
        fields = (concat('"', pc.replace_substring(text, '"', '""'), '"').fill_null("") for text in texts)
        yield text_bytes(concat(pc.binary_join_element_wise(*fields, ","), "\n")).to_pybytes()
