"""One version of a Delta table."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake.exceptions import DeltaError

from seatunnel_connectors.lake.columns import Shape
from seatunnel_connectors.lake.delta import features
from seatunnel_connectors.lake.delta.committing import VersionWriter
from seatunnel_connectors.lake.delta.expiry import checkpoint, delete_old_files
from seatunnel_connectors.lake.delta.layout import CHANGE_TYPES, FEED, DeltaLayout
from seatunnel_connectors.lake.delta.log import Log
from seatunnel_connectors.lake.delta.markers import read_markers
from seatunnel_connectors.lake.delta.options import translated_errors
from seatunnel_connectors.lake.delta.schemas import stored_field
from seatunnel_connectors.lake.table import (
    Commit,
    DataFile,
    Definition,
    Difference,
    FileReader,
    LakeTable,
    Positions,
)
from seatunnel_connectors.lake.types import widen
from seatunnel_core.api import DataError, RowKind, Transaction, type_name
from seatunnel_core.kit.arrays import scalars_of
from seatunnel_core.kit.continuity import Marker

_WENT = pa.array([CHANGE_TYPES[RowKind.UPDATE_BEFORE], CHANGE_TYPES[RowKind.DELETE]])


class DeltaTable(LakeTable):
    """A version, which is named with the table's id, since a table that is made anew counts from 0 again."""

    def __init__(self, log: Log) -> None:
        features.check_readable(log)
        self.log = log
        self.name, self.schema, self.key = log.location, log.schema, log.key
        self._id = str(log.delta.metadata().id)[:8]
        self.version = f"{log.number}/{self._id}"

    def at(self, version: str) -> DeltaTable | None:
        number, _, table_id = version.partition("/")
        return self.numbered(int(number)) if table_id == self._id else None

    @translated_errors
    def numbered(self, number: int) -> DeltaTable | None:
        """The version with this number, or None if the log does not have it."""
        if number >= self.log.number:
            return self if number == self.log.number else None
        try:
            return DeltaTable(Log(self.name, self.log.storage, number))
        except DeltaError:
            return None

    @cached_property
    def _files(self) -> list[DataFile]:
        return [file if file.rows >= 0 else self._counted(file) for file in self.log.list_files()]

    def _counted(self, file: DataFile) -> DataFile:
        with self.open(file) as reader:
            return replace(file, rows=reader.parquet.metadata.num_rows)

    @translated_errors
    def files(self) -> Sequence[DataFile]:
        return self._files

    def column_ids(self) -> Mapping[str, Hashable]:
        return {
            one.name: (self.stored(one.name).name, type_name(one.type) if one.type.num_fields else None)
            for one in self.schema
        }

    def stored(self, column: str) -> pa.Field:
        """A column as its files have it."""
        return stored_field(self.schema.field(column), self.log.fields[column])

    @translated_errors
    def deleted_rows(self, file: DataFile) -> Positions:
        return self.log.deleted_rows(file)

    def bounds(self, file: DataFile, column: str) -> tuple[Any, Any] | None:
        if (value := self.log.partition_values(file).get(column)) is not None:
            return value, value
        is_exact = pa.types.is_integer(self.schema.field(column).type)  # times and long text are cut short
        return self.log.bounds(file, self.stored(column).name) if is_exact else None

    @contextmanager
    def open(self, file: DataFile) -> Iterator[FileReader]:
        if re.match(r"\w+:/|/", file.path):
            raise DataError(
                f"{self.name} has files of another table, as a shallow clone does. Clone it deeply."
            )
        with translated_errors, self.log.filesystem.open_input_file(unquote(file.path)) as stream:
            yield _Reader(stream, f"{file.path} of {self.name}", self, self.log.partition_values(file))

    @translated_errors
    def change_feed(self, since: LakeTable) -> list[Difference] | None:
        assert isinstance(since, DeltaTable)
        if not (self.log.is_set(FEED) and since.log.is_set(FEED) and self.schema == since.schema):
            return None
        if self.log.maps_columns:  # deltalake then reads no feed
            return None
        count = self.log.number - since.log.number
        commits = sorted(self.log.delta.history(count), key=lambda commit: commit["version"])
        # The feed may have been off for a while, and deltalake cannot read that of some restores.
        operations = " ".join(commit.get("operation", "") for commit in commits)
        if len(commits) != count or "TBLPROPERTIES" in operations or "RESTORE" in operations:
            return None
        return [Difference(self._feed_of(commit["version"]), commit.get("timestamp")) for commit in commits]

    def _feed_of(self, number: int) -> Iterator[tuple[pa.RecordBatch, bool]]:
        with translated_errors:
            for batch in pa.RecordBatchReader.from_stream(self.log.delta.load_cdf(number, number)):
                # deltalake gives views of text, and times in other units and zones.
                rows = pa.record_batch({one.name: batch[one.name].cast(one.type) for one in self.schema})
                went = pc.is_in(batch["_change_type"].cast(pa.string()), _WENT)
                yield from ((rows.filter(went), True), (rows.filter(pc.invert(went)), False))

    # Writing

    @translated_errors
    def markers(self, transaction: Transaction | Marker) -> list[Marker]:
        return read_markers(self.log.delta, transaction.scope, transaction.lineage)

    def check_writable(self, *, removes: bool) -> None:
        features.check_writable(self.log, removes=removes)

    def plan(self, shape: Shape, anew: Definition | None = None) -> DeltaLayout:
        return DeltaLayout(shape, self.log, anew)

    @translated_errors
    def commit(self, commit: Commit) -> None:
        log = self.log
        VersionWriter(log, commit).commit(list(self.files()) if commit.empties else commit.dropped)
        checkpoint(log)

    @translated_errors
    def discard(self, commit: Commit) -> None:
        if not {file.placed for file in commit.added} & {file.path for file in self.files()}:
            for path in filter(None, (file.placed for file in (*commit.added, *commit.feed))):
                self.log.filesystem.delete_file(path)

    @translated_errors
    def expire(self) -> None:
        delete_old_files(self.log)


class _Reader(FileReader):
    """A file whose columns go by name. Those that the table is partitioned by need not be in it."""

    def __init__(self, stream: Any, label: str, table: DeltaTable, constants: Mapping[str, Any]) -> None:
        super().__init__(stream, label)
        self._table = table
        self._constants = constants
        self._names = {name.lower(): name for name in self.parquet.schema_arrow.names}

    def stored_name(self, column: str) -> str | None:
        return None if column in self._constants else self._names.get(self._table.stored(column).name.lower())

    def decode(self, rows: pa.RecordBatch, columns: Sequence[str]) -> list[pa.Array]:
        return [self._column(rows, name) for name in columns]

    def _column(self, rows: pa.RecordBatch, name: str) -> pa.Array:
        kind = self._table.schema.field(name).type
        if (stored := self.stored_name(name)) is None:
            return pa.repeat(pa.scalar(self._constants.get(name), kind), len(rows))
        if any(map(pa.types.is_timestamp, scalars_of(kind))):
            return (
                rows[stored].cast(self._table.stored(name).type).view(kind)
            )  # an INT96 says nothing of its zone
        return widen(rows[stored], self._table.stored(name).type).view(kind)
