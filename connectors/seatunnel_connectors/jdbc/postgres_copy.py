"""PostgreSQL's bulk paths: CSV out, which Arrow parses, and binary in."""

from __future__ import annotations

import selectors
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc import postgres_types, values
from seatunnel_connectors.jdbc.server import driver
from seatunnel_core.api.text import concat, text_bytes

_SLICE_ROWS = 2048  # the server works on one slice while we encode the next


def copy_out(raw: Any, query: str, types: Sequence[pa.DataType]) -> Iterator[list[pa.Array]]:
    """Through libpq itself: psycopg's own iterator costs twice the CPU for each row."""
    from psycopg import errors, pq

    link = raw.pgconn
    with selectors.DefaultSelector() as selector:
        selector.register(link.socket, selectors.EVENT_READ)

        def receive() -> None:
            # libpq's own waiting would hold the GIL, and stop the lease's heartbeat.
            # The wait is short, since TLS may hold bytes that the socket no longer shows.
            selector.select(0.1)
            link.consume_input()

        def check_result() -> None:
            while link.is_busy():
                receive()
            if (result := link.get_result()).status not in (pq.ExecStatus.COPY_OUT, pq.ExecStatus.COMMAND_OK):
                raise errors.error_from_result(result)

        link.send_query(f"COPY ({query}) TO STDOUT (FORMAT csv)".encode())
        while link.flush():
            pass
        check_result()
        next_row, data = link.get_copy_data, bytearray(values.CSV_HEADER)
        while True:
            size, row = next_row(1)
            while size > 0:
                data += row
                size, row = next_row(1)
            if size < 0:
                break
            if len(data) >= values.BATCH_BYTES:
                yield values.parse_csv(data, types)
                data = bytearray(values.CSV_HEADER)
            receive()
        check_result()
        while link.is_busy():
            receive()
        link.get_result()
    if len(data) > len(values.CSV_HEADER):
        yield values.parse_csv(data, types)


def copy_in(raw: Any, table: str, columns: Sequence[pa.Array], native_types: Sequence[str]) -> None:
    binary = all(
        array.type == wanted if (wanted := postgres_types.binary_type(native)) is not None else False
        for array, native in zip(columns, native_types, strict=True)
    )
    statement = f"COPY {table} FROM STDIN (FORMAT {'binary' if binary else 'csv'})"
    with raw.cursor() as cursor, cursor.copy(statement) as copy:
        for piece in _binary(columns) if binary else _csv(columns):
            copy.write(piece)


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
