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
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def copy_out(raw: Any, query: str, types: Sequence[pa.DataType]) -> Generator[list[pa.Array], None, None]:
    """Stream a query's rows as CSV, parsed into columns of these types."""
    for data, _ in _receive(raw, query, "csv", values.BATCH_BYTES, values.CSV_HEADER):
        yield values.parse_csv(data, types)


def copy_rows_out(raw: Any, query: str) -> Generator[pa.Array, None, None]:
    """Stream a query's rows in binary, each as one value: its fields, without their count."""
    for number, (data, sizes) in enumerate(_receive(raw, query, "binary", _RELAYED_BYTES)):
        offsets = np.cumsum([0, *sizes], dtype=np.int64)
        offsets[0] = 0 if number else len(_HEADER)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        rows = pc.binary_replace_slice(
            pa.Array.from_buffers(values.WHOLE_ROWS, len(sizes), buffers), 0, 2, b""
        )
        has_fields = pc.not_equal(pc.binary_length(rows), 0)  # the trailer has none
        yield rows.filter(has_fields) if has_fields.false_count else rows


def split_row(row: bytes) -> Iterator[bytes | None]:
    """The fields of one of `copy_rows_out`. Each follows its length, which is -1 for NULL."""
    end = 0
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
        sizes = []
        while True:
            size, row = next_row(1)
            while size > 0:
                data += row
                sizes.append(size)
                size, row = next_row(1)
            if size < 0:
                break
            if len(data) >= batch_bytes or len(sizes) >= _BATCH_ROWS:
                yield data, sizes
                data = bytearray(start)
                sizes = []
            receive()
        check_result()
        while link.is_busy():
            receive()
        link.get_result()
    if sizes:
        yield data, sizes


def copy_in(raw: Any, table: str, columns: Sequence[pa.Array], native_types: Sequence[str]) -> None:
    """Append rows to a table: in binary if every column has exactly its type's encoding, and else as CSV."""
    if columns[-1].type == values.WHOLE_ROWS:
        form = "binary"
        pieces = _numbered_rows(*columns, width=len(native_types))
    elif [array.type for array in columns] == [*map(postgres_types.binary_type, native_types)]:
        form = "binary"
        pieces = _binary(columns)
    else:
        form = "csv"
        pieces = _csv(columns)
    with raw.cursor() as cursor, cursor.copy(f"COPY {table} FROM STDIN (FORMAT {form})") as copy:
        for piece in pieces:
            copy.write(piece)


def _numbered_rows(numbers: pa.Int64Array, rows: pa.Array, *, width: int) -> Iterator[bytes | memoryview]:
    heads = np.empty(len(rows), [("width", ">i2"), ("size", ">i4"), ("number", ">i8")])
    heads["width"] = width
    heads["size"] = 8
    heads["number"] = numbers
    fixed = pa.Array.from_buffers(pa.binary(heads.itemsize), len(rows), [None, pa.py_buffer(heads.tobytes())])
    starts = fixed.cast(rows.type)
    nothing = pa.scalar(b"", rows.type)
    yield _HEADER
    for start in range(0, len(rows), _SLICE_ROWS):
        part = slice(start, start + _SLICE_ROWS)
        joined = pc.binary_join_element_wise(starts[part], rows[part], nothing)
        yield memoryview(joined.buffers()[2][: joined.total_values_length])
    yield _TRAILER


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
