"""Keeps the hashes of a first look on disk, with running sums that tell whether they are needed at all."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.kit.staging import ArrowFile, read_arrow_file

_SCHEMA = pa.schema(
    {
        "target": pa.int32(),
        "side": pa.int8(),
        "key_hash": pa.uint64(),
        "row_hash": pa.uint64(),
        "number": pa.int64(),
    }
)


class Journal:
    """A file of hashes, each with the numbers of its target and its side. Several threads may add to it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: ArrowFile | None = None
        self._lock = threading.Lock()
        self._counts = Counter[tuple[int, int]]()
        self._sums = Counter[tuple[int, int]]()

    def add(self, target: int, side: int, hashes: pa.Table) -> None:
        """Take rows that have `key_hash`, `row_hash` and `number`."""
        labels = [pa.repeat(pa.scalar(n, _SCHEMA[i].type), len(hashes)) for i, n in enumerate((target, side))]
        rows = pa.table([*labels, *hashes.columns], schema=_SCHEMA)
        total = pc.sum(rows["row_hash"], min_count=0).as_py()
        with self._lock:
            self._counts[target, side] += len(rows)
            self._sums[target, side] += total
            self._file = self._file or ArrowFile(self._path, _SCHEMA)
            for batch in rows.to_batches():
                self._file.write(batch)

    def totals(self, target: int, side: int) -> tuple[int, int]:
        """How many rows have been added, and their checksum."""
        return self._counts[target, side], self._sums[target, side] % 2**64

    @contextmanager
    def drained(self) -> Iterator[pa.RecordBatchReader]:
        """The rows that have been added since the last call."""
        file, self._file = self._file, None
        if file:
            file.finish()
        yield pa.RecordBatchReader.from_batches(_SCHEMA, read_arrow_file(self._path) if file else ())
        self._path.unlink(missing_ok=True)

    def close(self) -> None:
        """Let go of the file."""
        if self._file:
            self._file.close()
