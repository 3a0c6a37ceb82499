"""Stages rows as BSON in a local file, so that whatever does not fit is refused before the commit."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import bson
import pyarrow as pa
import pyarrow.compute as pc
from bson.errors import BSONError

from seatunnel_connectors.mongodb.client import Document
from seatunnel_connectors.mongodb.layout import ID
from seatunnel_connectors.mongodb.sink.options import MongoSinkOptions
from seatunnel_connectors.mongodb.sink.values import to_values
from seatunnel_core.api import (
    BadValueError,
    Batch,
    Column,
    DataError,
    Event,
    Json,
    RowKind,
    SchemaChange,
    Table,
    TableId,
)
from seatunnel_core.kit import keys
from seatunnel_core.kit.arrays import first_failure
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.table_sink import Target
from seatunnel_core.kit.table_sink.stages import FileStage

STAGED = Table(
    TableId("staged"),
    (Column("key", pa.large_binary()), Column("document", pa.large_binary()), Column("time", pa.int64())),
)
"""A key is a document of its columns. A time is in milliseconds since 1970."""
_MOST_BYTES = 16 * 1024 * 1024
_ROOM_FOR_OUR_FIELDS = 64
_REFUSALS = (BSONError, ValueError, OverflowError, RecursionError)


class DocumentStage(FileStage):
    """One subtask's documents for one collection."""

    def __init__(self, path: Path, target: Target[MongoSinkOptions], *, is_shared: bool) -> None:
        super().__init__(path)
        self._target = target
        self._is_shared = is_shared
        self._rows = 0
        self._truncated_at: int | None = None
        self._has_changes = False
        self._write(pa.RecordBatch.from_pylist([], STAGED.arrow_schema), None)

    def write(self, batch: Batch) -> None:
        key, count = self._target.key, len(batch)
        if not key:
            keys.refuse_removals(batch, "primary-key")
        removals = batch.removals() if batch.kinds is not None else pa.repeat(False, count)
        batch.refuse_unchanged(batch.table.names, pc.invert(removals))
        for name in key:
            keys.required(batch, name, "primary-key")
        if ID in batch.table.names:
            _check_ids(batch.data[ID], pc.invert(removals))
        options = self._target.options
        values = _values_of(batch, options)
        documents = _as_documents(values)
        is_an_update = key and not options.table_mode  # which must be able to clear a field
        if not (options.write_nulls or is_an_update):
            documents = [
                {name: value for name, value in one.items() if value is not None} for one in documents
            ]
        encoded = _encode(documents)
        too_large = pc.greater(pc.binary_length(encoded), _MOST_BYTES - _ROOM_FOR_OUR_FIELDS)
        refuse_rows(
            too_large, "the row is larger than the 16 MB of a document. Leave out its largest column."
        )
        key_documents = (
            _encode(_as_documents({name: values[name] for name in key})) if key else pa.nulls(count)
        )
        times = pa.nulls(count) if batch.event_times is None else batch.event_times
        self._write(
            pa.record_batch([key_documents, encoded, times], STAGED.names).cast(STAGED.arrow_schema),
            batch.kinds,
        )
        self._rows += count
        self._has_changes |= batch.kinds is not None

    def remove_all(self, keys: pa.ChunkedArray) -> None:
        """Stage a delete for each of these keys, which `encode_keys` has given."""
        for chunk in keys.chunks:
            rows = pa.record_batch([chunk, chunk, pa.nulls(len(chunk), pa.int64())], STAGED.arrow_schema)
            self._write(rows, pa.repeat(pa.scalar(RowKind.DELETE, pa.int8()), len(chunk)))

    def _write(self, rows: pa.RecordBatch, kinds: pa.Array | None) -> None:
        super().write(Batch(STAGED, rows, kinds))

    def apply_event(self, event: Event) -> None:
        if isinstance(event, SchemaChange):
            if event.renamed:
                raise DataError(
                    f"table {event.table.id} had a column renamed, which its documents cannot follow. "
                    "Run with --full-refresh."
                )
        elif self._is_shared:
            raise DataError(
                f"table {event.table.id} was truncated, but shares {self._target.id} with others."
            )
        else:
            self._truncated_at = self._rows

    def finish(self) -> Json:
        size = super().finish()
        return {"size": size, "truncated_at": self._truncated_at, "has_changes": self._has_changes}


def encode_keys(rows: Batch, options: MongoSinkOptions) -> pa.Array:
    """Each row as a stage has its key, if the rows have only the key's columns."""
    return _encode(_as_documents(_values_of(rows, options)))


def _values_of(batch: Batch, options: MongoSinkOptions) -> dict[str, list[Any]]:
    return {
        column.name: to_values(batch.data[column.name], column, cuts_times=options.cut_to_milliseconds)
        for column in batch.table.columns
    }


def _check_ids(ids: pa.Array, is_written: pa.BooleanArray) -> None:
    refuse_rows(pc.and_(ids.is_null(), is_written), "a document's id cannot be NULL. Rename the column.", ID)
    if pa.types.is_list(ids.type):
        refuse_rows(is_written, "a document's id cannot be an array. Rename the column.", ID)


def _as_documents(values: dict[str, list[Any]]) -> list[Document]:
    return list(map(dict, map(zip, repeat(list(values)), zip(*values.values(), strict=True))))


def _encode(documents: Sequence[Document]) -> pa.LargeBinaryArray:
    def attempt(some: Sequence[Document]) -> pa.LargeBinaryArray:
        return pa.array(list(map(bson.encode, some)), pa.large_binary())

    try:
        return attempt(documents)
    except _REFUSALS:
        index = first_failure(documents, attempt, _REFUSALS)
    raise BadValueError("the row has no form in BSON, as when a name has a NUL in it. Correct it.", index)
