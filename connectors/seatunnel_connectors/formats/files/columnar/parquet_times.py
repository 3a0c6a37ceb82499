"""Parquet's dates and timestamps that Arrow would change: INT96, and those of Java's old calendar."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seatunnel_connectors.formats.files.columnar.calendars import can_be_julian, from_julian, refuse_julian
from seatunnel_connectors.formats.files.columnar.scalars import (
    by_row,
    change_every_scalar,
    change_scalars,
    scalars_in,
)
from seatunnel_core.api import BadValueError, Column, convert
from seatunnel_core.kit.arrays import scalars_of
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.text import concat

# From Julian day 0 to the end of the year 9999 in any zone, as seconds since 1970.
_INT96_SECONDS = (-210_866_803_200, 253_402_387_200)
_UNITS = {"s": 1, "ms": 10**3, "us": 10**6}
_UTC = (b"UTC", b"Etc/UTC", b"GMT", b"Z")
_FINE = "{} in nanoseconds"


class ExactFile:
    """An open Parquet file, whose dates and timestamps are read as their writer meant them.

    Arrow cuts an INT96 to microseconds, or else wraps it around outside the years 1677 to 2262. So it is read
    in both ways, and the difference is what was cut.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._open = partial(
            pq.ParquetFile, stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        self.file = self._open(coerce_int96_timestamp_unit="us")
        self._marks: dict[bytes, bytes] = self.file.metadata.metadata or {}
        self._julian = {is_int96: self._is_julian(is_int96=is_int96) for is_int96 in (False, True)}
        leaves = (leaf.physical_type == "INT96" for leaf in self.file.schema)
        self._int96: dict[str, list[bool]] = {}
        """For the columns that need decoding, whether each scalar is an INT96."""
        for field in self.file.schema_arrow:
            scalars = scalars_of(field.type)
            int96 = [next(leaves) for _ in scalars]
            if any(int96) or (self._julian[False] and any(map(can_be_julian, scalars))):
                self._int96[field.name] = int96

    def _is_julian(self, *, is_int96: bool) -> bool:
        """Whether the writer had the old calendar, by the rules that Spark and Hive read with."""
        marks = self._marks
        if b"org.apache.spark.sql.parquet.row.metadata" in marks:
            version = re.findall(rb"\d+", marks.get(b"org.apache.spark.version", b""))
            since, mark = ([3, 1], b"legacyINT96") if is_int96 else ([3, 0], b"legacyDateTime")
            return list(map(int, version)) < since or b"org.apache.spark." + mark in marks
        if b"writer.date.proleptic" in marks:
            return marks[b"writer.date.proleptic"] == b"false"
        # Hive began to state its zone when it had only the new calendar.
        return b"writer.time.zone" not in marks and self._is_hives

    @cached_property
    def _is_hives(self) -> bool:
        is_javas = (self.file.metadata.created_by or "").startswith("parquet-mr")
        return is_javas and " hive_schema {" in str(self.file.schema)

    @cached_property
    def _fine(self) -> pq.ParquetFile:
        return self._open(metadata=self.file.metadata, coerce_int96_timestamp_unit="ns")

    def is_plain(self, name: str) -> bool:
        """Whether Arrow reads a column rightly, and so its statistics too."""
        return name not in self._int96

    def batches(self, size: int, group: int, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns of a row group, and the further ones that `column` needs."""
        twice = [name for name in dict.fromkeys(names) if any(self._int96.get(name, ()))]
        fine = self._fine.iter_batches(size, [group], twice, use_threads=False) if twice else None
        for rows in self.file.iter_batches(size, [group], names, use_threads=False):
            if fine is not None:
                self._fine.reader.set_batch_size(len(rows))  # the caller may have changed the size
                again = next(fine)
                for name in twice:
                    rows = rows.append_column(_FINE.format(name), again[name])
            yield rows

    def column(self, rows: pa.RecordBatch, name: str, *, may_be_text: bool = False) -> pa.Array:
        """A column of one of the `batches`. Raises BadValueError for a value that would be changed.

        With `may_be_text`, a column of INT96 keeps its nanoseconds by becoming text.
        """
        if self.is_plain(name):
            return rows[name]
        fine = rows[_FINE.format(name)] if any(self._int96[name]) else rows[name]
        as_text = may_be_text and not pa.types.is_nested(fine.type)

        def decode(pairs: pa.StructArray) -> pa.Array:
            usual, fine = pairs.flatten()
            changes: Iterator[Callable[[pa.Array], pa.Array]] = (
                partial(self._scalar, fine=own if is_int96 else None, as_text=as_text)
                for own, is_int96 in zip(scalars_in(fine), self._int96[name], strict=True)
            )
            return change_scalars(usual, changes)

        return by_row(decode, pa.StructArray.from_arrays([rows[name], fine], ["usual", "fine"]), name)

    def _scalar(self, array: pa.Array, fine: pa.Array | None, *, as_text: bool) -> pa.Array:
        if fine is None:
            return self._from_julian(array) if self._julian[False] else array
        whole = pc.multiply(_checked_int96(array).view(pa.int64()), 1000)
        nanoseconds = pc.subtract(fine.view(pa.int64()), whole)  # both have wrapped around alike
        array = self._from_julian(array) if self._julian[True] else array
        if as_text:
            return _as_text(array, nanoseconds)
        refuse_rows(
            pc.not_equal(nanoseconds, 0),
            "the INT96 timestamp has nanoseconds, and `timestamp` has microseconds. To keep them, read the "
            "file with a file source whose `schema` makes the column a `string`.",
        )
        return array

    def _from_julian(self, array: pa.Array) -> pa.Array:
        zone = self._marks.get(b"org.apache.spark.timeZone", self._marks.get(b"writer.time.zone", b"UTC"))
        if pa.types.is_timestamp(array.type) and zone not in _UTC:  # Java had other offsets for those days
            reason = "the timestamp is of the Julian calendar, and not of UTC. Have it written in UTC."
            return refuse_julian(array, reason)
        return from_julian(array)


def _as_text(moments: pa.Array, nanoseconds: pa.Array) -> pa.StringArray:
    digits = pc.utf8_rtrim(pc.utf8_lpad(nanoseconds.cast(pa.string()), 3, "0"), "0")
    finer = concat(moments.view(pa.timestamp("us")).cast(pa.string()), digits, "Z" if moments.type.tz else "")
    return pc.if_else(pc.equal(nanoseconds, 0), convert(moments, Column("", pa.string())), finer)


def check_fits_int96(array: pa.Array, name: str) -> None:
    """Raise BadValueError for a timestamp, at any depth, that INT96 cannot safely hold."""
    if any(map(pa.types.is_timestamp, scalars_of(array.type))):
        change_every_scalar(array, _checked_int96, name)


def _checked_int96(array: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(array.type) and (per_second := _UNITS.get(array.type.unit)):
        least, most = pc.min_max(array.view(pa.int64())).as_py().values()
        first, last = (seconds * per_second for seconds in _INT96_SECONDS)
        if least is not None and not first <= least <= most < last:
            reason = "the timestamp is too far away for INT96, which is safe from 4713 BC to the year 9999"
            raise BadValueError(f"{reason}. Have it written as a plain timestamp.", 0)
    return array
