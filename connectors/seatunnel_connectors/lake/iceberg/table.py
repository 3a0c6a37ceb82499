"""One snapshot of an Iceberg table."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyiceberg.conversions import from_bytes
from pyiceberg.io.pyarrow import _get_column_projection_values, _to_requested_schema
from pyiceberg.manifest import DataFileContent, FileFormat, ManifestEntry
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Snapshot

from seatunnel_connectors.lake.columns import Shape
from seatunnel_connectors.lake.iceberg import schemas
from seatunnel_connectors.lake.iceberg.committing import SnapshotWriter
from seatunnel_connectors.lake.iceberg.expiry import expire_snapshots
from seatunnel_connectors.lake.iceberg.layout import IcebergLayout
from seatunnel_connectors.lake.iceberg.manifests import SnapshotFiles
from seatunnel_connectors.lake.iceberg.markers import read_markers
from seatunnel_connectors.lake.iceberg.options import translated_errors
from seatunnel_connectors.lake.rows.groups import group_numbers
from seatunnel_connectors.lake.table import (
    Commit,
    DataFile,
    Definition,
    FileReader,
    LakeTable,
    Positions,
)
from seatunnel_connectors.lake.types import is_uuid, widen
from seatunnel_core.api import ConfigError, DataError, Transaction
from seatunnel_core.kit.continuity import Marker

EMPTY = "empty"
"""In the place of a snapshot's id, for a table before its first."""


@dataclass(frozen=True)
class Writing:
    """How a sink writes its tables."""

    branch: str = MAIN_BRANCH
    properties: Mapping[str, str] = field(default_factory=dict)
    """They take the place of a table's own."""


class IcebergTable(LakeTable):
    """A snapshot, read with a schema. Its version names both, since a schema can change by itself."""

    def __init__(self, table: Table, snapshot: Snapshot | None, schema: Schema, writing: Writing) -> None:
        self.table = table
        self.snapshot = snapshot
        self._schema = schema
        self._writing = writing
        self.name = ".".join(table.name())
        self.version = f"{snapshot.snapshot_id if snapshot else EMPTY}/{schema.schema_id}"
        self.schema = schemas.to_arrow(schema)
        self.key = tuple(one.name for one in schema.fields if one.field_id in schema.identifier_field_ids)
        self._deleted: dict[str, Positions] = {}

    @classmethod
    def latest(cls, table: Table, writing: Writing) -> Self:
        """The head of the branch. One that does not exist yet starts from the main one."""
        head = table.snapshot_by_name(writing.branch) or table.current_snapshot()
        return cls(table, head, table.schema(), writing)

    def of_snapshot(self, snapshot: Snapshot | None) -> IcebergTable:
        """Another snapshot, with the schema that it was written with."""
        schema = self.table.schemas().get(snapshot.schema_id) if snapshot else None
        return IcebergTable(self.table, snapshot, schema or self._schema, self._writing)

    def at(self, version: str) -> IcebergTable | None:
        snapshot_id, _, schema_id = version.partition("/")
        snapshot = None if snapshot_id == EMPTY else self.table.snapshot_by_id(int(snapshot_id))
        schema = self.table.schemas().get(int(schema_id))
        is_there = schema is not None and (snapshot or snapshot_id == EMPTY)
        return IcebergTable(self.table, snapshot, schema, self._writing) if schema and is_there else None

    @cached_property
    def _files(self) -> SnapshotFiles:
        return SnapshotFiles(self.table.io, self.snapshot)

    @translated_errors
    def files(self) -> Sequence[DataFile]:
        return self._files.data_files

    def column_ids(self) -> Mapping[str, Hashable]:
        return {
            one.name: one.field_id if one.field_type.is_primitive else (one.field_id, str(one.field_type))
            for one in self._schema.fields
        }

    @translated_errors
    def deleted_rows(self, file: DataFile) -> Positions:
        if file.path not in self._deleted:
            deleted = self._files.positions(file.entry)
            by_columns: dict[tuple[int, ...], list[ManifestEntry]] = {}
            for one in self._files.deletes_for(file.entry):
                if one.data_file.content == DataFileContent.EQUALITY_DELETES:
                    by_columns.setdefault(tuple(one.data_file.equality_ids or ()), []).append(one)
            for ids, deletes in by_columns.items():
                deleted = np.union1d(deleted, self._rows_equal(file.entry, deletes, ids))
            self._deleted[file.path] = deleted
        return self._deleted[file.path]

    def _rows_equal(
        self, entry: ManifestEntry, deletes: Sequence[ManifestEntry], ids: Sequence[int]
    ) -> Positions:
        """The rows of a data file that have the values of a row of these equality deletes."""
        known = {
            one.field_id: one
            for schema in (*self.table.metadata.schemas, self._schema)
            for one in schema.fields
        }
        if not known.keys() >= set(ids):
            raise DataError(
                f"{self.name} has equality deletes by a nested column, which cannot be read. Compact it."
            )
        schema = Schema(*(known[one].model_copy(update={"name": str(one), "required": False}) for one in ids))
        names = [str(one) for one in ids]
        batches: list[pa.RecordBatch] = []
        for one in (entry, *deletes):
            with self._open(one, schema) as reader:
                for group in range(reader.parquet.num_row_groups):
                    batches += (pa.record_batch(arrays, names) for _, arrays in reader.read(group, names))
        groups, count = group_numbers(pa.Table.from_batches(batches), names), entry.data_file.record_count
        return np.flatnonzero(np.isin(groups[:count], groups[count:]))

    def bounds(self, file: DataFile, column: str) -> tuple[Any, Any] | None:
        stored, field_id = file.entry.data_file, self.column_ids()[column]
        assert isinstance(field_id, int)
        packed = [(bounds or {}).get(field_id) for bounds in (stored.lower_bounds, stored.upper_bounds)]
        kind, arrow_type = self._schema.find_type(field_id), self.schema.field(column).type
        with suppress(ValueError, OverflowError, TypeError):  # none, or one that Python cannot hold
            least, greatest = (pa.scalar(from_bytes(kind, bound), arrow_type).as_py() for bound in packed)
            return least, greatest
        return None

    def open(self, file: DataFile) -> Any:
        return self._open(file.entry, self._schema)

    @contextmanager
    def _open(self, entry: ManifestEntry, schema: Schema) -> Iterator[FileReader]:
        file = entry.data_file
        if file.file_format != FileFormat.PARQUET:
            raise DataError(
                f"{self.name} has {file.file_format.name} files. Only Parquet can be read: rewrite them."
            )
        with translated_errors, self.table.io.new_input(file.file_path).open() as stream:
            yield _Reader(stream, f"{file.file_path} of {self.name}", self.table, entry, schema)

    # Writing

    def markers(self, transaction: Transaction | Marker) -> list[Marker]:
        return list(read_markers(self.table.metadata, self.snapshot, self.name))

    def check_writable(self, *, removes: bool) -> None:
        metadata = self.table.metadata
        if metadata.format_version > 2:
            raise ConfigError(
                f"{self.name} has version {metadata.format_version} of the format, and only 1 and 2 can be "
                "written. Choose another table."
            )
        if "encryption.key-id" in metadata.properties:
            raise ConfigError(f"{self.name} is encrypted, which cannot be written. Choose another table.")
        if (ref := metadata.refs.get(self._writing.branch)) and ref.snapshot_ref_type != "branch":
            raise ConfigError(f"{self._writing.branch!r} is a tag of {self.name}. Name a branch.")

    def plan(self, shape: Shape, anew: Definition | None = None) -> IcebergLayout:
        properties = {**self.table.properties, **self._writing.properties}
        layout = IcebergLayout(self.name, shape, self.table.metadata, anew, properties)
        is_only_added_to = all(shape.origins.get(name) == name for name in self.schema.names)
        if self._writing.branch != MAIN_BRANCH and not (is_only_added_to and layout.keeps_files):
            raise ConfigError(
                f"all the branches of {self.name} share its columns, and this job would drop, rename or "
                "retype one. Alter the table yourself, or write another."
            )
        return layout

    @translated_errors
    def commit(self, commit: Commit) -> None:
        SnapshotWriter(self.table, self.snapshot, self._files, commit).commit(self._writing.branch)

    @translated_errors
    def discard(self, commit: Commit) -> None:
        live = {file.path for file in self.files()}
        for file in commit.added:
            if file.placed and file.placed.file_path not in live:
                self.table.io.delete(file.placed.file_path)

    @translated_errors
    def expire(self) -> None:
        expire_snapshots(self.table, {**self.table.properties, **self._writing.properties})


class _Reader(FileReader):
    """A file whose columns go by their ids, whatever they were called when it was written."""

    def __init__(self, stream: Any, label: str, table: Table, entry: ManifestEntry, schema: Schema) -> None:
        super().__init__(stream, label)
        self._wanted = {one.name: one for one in schema.fields}
        self._types = schemas.to_arrow(schema)
        stored = schemas.schema_of_file(self.parquet.schema_arrow, table.name_mapping())
        self._stored = {one.field_id: one for one in stored.fields}
        self._names = dict(zip(self._stored, self.parquet.schema_arrow.names, strict=True))
        # A file that was imported from Hive lacks the columns that it is partitioned by.
        spec = table.specs()[entry.data_file.spec_id]
        self._constants = _get_column_projection_values(
            entry.data_file, schema, table.schema(), spec, stored.field_ids
        )

    def stored_name(self, column: str) -> str | None:
        name: str | None = self._names.get(self._wanted[column].field_id)
        return name

    def decode(self, rows: pa.RecordBatch, columns: Sequence[str]) -> list[pa.Array]:
        return [widen(self._column(rows, name), self._types.field(name).type) for name in columns]

    def _column(self, rows: pa.RecordBatch, name: str) -> pa.Array:
        wanted, kind = self._wanted[name], self._types.field(name).type
        if (stored := self._stored.get(wanted.field_id)) is None:
            return pa.repeat(
                pa.scalar(self._constants.get(wanted.field_id, wanted.initial_default), kind), len(rows)
            )
        array = rows[self._names[wanted.field_id]]
        if pa.types.is_timestamp(kind):
            return array.cast(kind)  # an INT96 says nothing of its zone
        if wanted.field_type.is_primitive:
            return (
                pa.ExtensionArray.from_storage(kind, array) if is_uuid(kind) and array.type != kind else array
            )
        if stored.field_type == wanted.field_type:
            return array
        return _to_requested_schema(
            Schema(wanted), Schema(stored), pa.record_batch([array], [stored.name])
        ).column(0)
