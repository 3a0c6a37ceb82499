"""Helpers for reporting a row that cannot be carried."""

from __future__ import annotations

import json
from contextlib import suppress

import pyarrow as pa

from seatunnel_core.api import BadValueError
from seatunnel_core.kit.arrays import scalars_of
from seatunnel_core.kit.json_text import render_rows


def row_text(data: pa.RecordBatch, index: int) -> str:
    """One row as JSON text, for the `BadRow.raw` of a row that did not come as text."""
    row = data.slice(index, 1)
    scalars = scalars_of(pa.struct(row.schema))
    # Python has its own spelling for lengths of time.
    if not any(pa.types.is_duration(kind) or pa.types.is_interval(kind) for kind in scalars):
        with suppress(ValueError, OverflowError):  # a value that Python has no type for, or text not in UTF-8
            return json.dumps(row.to_pylist()[0], default=str, ensure_ascii=False)
    rendered: bytes = render_rows(row)[0].as_buffer().to_pybytes()
    return rendered.decode(errors="backslashreplace")


def refuse_rows(faulty: pa.BooleanArray, reason: str, column: str | None = None) -> None:
    """Raise BadValueError for the first of the `faulty` rows, if there is one."""
    if faulty.true_count:
        raise BadValueError(reason, faulty.index(True).as_py(), column)
