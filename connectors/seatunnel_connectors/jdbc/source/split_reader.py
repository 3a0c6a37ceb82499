"""Reads the rows of one split."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from contextlib import closing
from functools import partial

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.reading import Fetched
from seatunnel_connectors.jdbc.source import incremental, ranges, relay
from seatunnel_connectors.jdbc.source.decoding import NativeText, decode_rows
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_core.api import Json, SourceSplit, SplitRows


class SplitReader:
    """Reads one split on one connection. Columns that are not `needed` stay NULL."""

    def __init__(
        self,
        dialect: Dialect,
        connection: Connection,
        read: Read,
        needed: Collection[str],
        *,
        is_raw: bool,
        native_text: NativeText | None,
    ) -> None:
        self._dialect = dialect
        self._connection = connection
        self._read = read
        self._is_raw = is_raw
        self._native_text = native_text
        table = read.table
        # The key names a bad row, and a result needs one column to have rows at all.
        fetched = {*needed, *table.key()} or {table.names[0]}
        self._columns = [column for column in table.columns if column.name in fetched]
        self._done = 0

    def read(self, split: SourceSplit) -> SplitRows:
        """The split's rows. They come in no set order, so positions lie only between ranges of a key."""
        spec = split.spec
        if "wanted" in spec:
            yield from self._wanted_rows(spec)
        elif not self._dialect.job.resume:
            yield from self._rows_where(spec["where"], spec["part"])
        else:
            steps = ranges.steps(self._dialect, self._connection, self._read, spec["where"], split.position)
            for conditions, position in steps:
                yield from self._rows_where(conditions, spec["part"])
                if position is not None:  # a savepoint here would outlive the check at the split's end
                    self._dialect.reader.check_snapshot(self._connection)
                yield [], position

    def _rows_where(self, conditions: list[str], part: int | None) -> SplitRows:
        dialect, read = self._dialect, self._read
        query = read.select(dialect, "*", *conditions) if conditions else read.query
        if self._is_raw and relay.can_read(dialect, self._connection, query, read.table):
            return relay.read(dialect, self._connection, query, read.table)
        return self._decoded(dialect.reader.fetch(self._connection, query, self._columns), part)

    def _wanted_rows(self, spec: Json) -> SplitRows:
        """The rows at a cursor's edges that have these fingerprints."""
        dialect, read = self._dialect, self._read

        def select(what: str) -> str:
            return read.select(dialect, what, *spec["where"])

        compared = read.table.select(spec["compared"]).columns
        fetched = dialect.reader.fetch_fingerprints(self._connection, select, self._columns, compared)
        return self._decoded(fetched, spec["part"], incremental.unpack(spec["wanted"]))

    def _decoded(self, fetched: Fetched, part: int | None, wanted: Counter[str] | None = None) -> SplitRows:
        dialect = self._dialect
        with closing(fetched):
            for arrays in fetched:
                if wanted is not None:
                    is_new = _take(wanted, arrays.pop())
                    arrays = [array.filter(is_new) for array in arrays]
                by_name = dict(zip((column.name for column in self._columns), arrays, strict=True))
                origin = partial(_origin, self._done, part)
                advice = " A `query` can CAST it."
                yield (
                    decode_rows(dialect, self._read.table, by_name, origin, advice, text=self._native_text),
                    None,
                )
                self._done += len(arrays[0])


def _origin(done: int, part: int | None, row: int) -> str:
    return f"row {done + row + 1}" + (f" of split {part}" if part else "")


def _take(wanted: Counter[str], fingerprints: pa.Array) -> pa.BooleanArray:
    """Which rows are wanted. A table with no key may hold a row twice, and only one of the two be new."""
    taken = []
    for fingerprint in fingerprints.cast(pa.string()).to_pylist():
        taken.append(wanted[fingerprint] > 0)
        wanted[fingerprint] -= 1
    return pa.array(taken, pa.bool_())
