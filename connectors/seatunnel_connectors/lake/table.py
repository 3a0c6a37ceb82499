"""What a table format supplies. The sink and the source are written once, in these terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from seatunnel_connectors.formats.files.columnar.parquet_times import ExactFile
from seatunnel_connectors.lake.columns import Shape
from seatunnel_connectors.lake.types import LakeTypes
from seatunnel_core.api import BadValueError, DataError, TableId, Transaction
from seatunnel_core.kit.continuity import Marker

Positions: TypeAlias = npt.NDArray[np.int64]
"""The numbers of some rows in a data file, in order."""
Partition: TypeAlias = tuple[Any, ...]
NO_POSITIONS: Positions = np.empty(0, np.int64)

_BATCH_BYTES = 8 << 20


class ConflictError(Exception):
    """Another writer has committed since the table was loaded."""


@dataclass(frozen=True)
class DataFile:
    """A Parquet file of a table. It is equal to one of another version only if it has the same live rows."""

    path: str
    rows: int
    """Deleted ones included."""
    size: int
    partition: Hashable
    deletes: Hashable = None
    """What deletes some of its rows, if anything does."""
    entry: Any = field(default=None, compare=False)
    """The format's own record of it."""


@dataclass
class NewFile:
    """A local Parquet file that a commit is to add."""

    local: Path
    partition: Partition
    placed: Any = None
    """The format's own record of it, once it has been copied to the table."""


@dataclass(frozen=True)
class Definition:
    """What a table is created with, beside its columns."""

    key: Sequence[str] = ()
    partition_by: Sequence[str] = ()


class Layout(ABC):
    """How a commit's files are written, for the columns that the table has after it."""

    shape: Shape
    anew: Definition | None
    """That of a table which is new, or is recreated."""
    signature: str
    """Text that two layouts share only if a file written for one will do for the other."""
    keeps_files = True
    """Whether the table's files can stay as they are, though its columns change."""
    removes_in_place = False
    """Whether a commit can list rows as `removed`. If not, their files are written again."""
    compression = "snappy"
    file_bytes = 128 << 20

    @abstractmethod
    def partition_values(self, rows: pa.RecordBatch | pa.Table) -> list[pa.Array | pa.ChunkedArray]:
        """One array for each field of the partitioning. Raises BadValueError for a row that has no place."""

    @abstractmethod
    def reshaped(self, shape: Shape) -> Layout:
        """The layout for the same table with other columns. Raises ConfigError if it cannot have them."""

    def for_change_feed(self) -> Layout | None:
        """The layout of the table's change feed, with the kind as a last column, if it keeps one."""
        return None

    @abstractmethod
    def encode(self, rows: pa.Table) -> pa.Table:
        """Rows of the shape, as a file has them."""


@dataclass
class Commit:
    """One change to a table, which happens whole or not at all."""

    layout: Layout
    marker: Marker | None = None
    """None in upkeep, which changes no row."""
    is_repeatable: bool = False
    """Whether it would do no harm to make it again, so that the marker need not be kept for ever."""
    identity: Sequence[str] = ()
    """The columns that tell the removed and the added rows from all others, if any do."""
    empties: bool = False
    """Whether every file that the table has goes."""
    dropped: list[DataFile] = field(default_factory=list)
    removed: dict[DataFile, Positions] = field(default_factory=dict)
    """Rows that go from files which stay."""
    added: list[NewFile] = field(default_factory=list)
    feed: list[NewFile] = field(default_factory=list)
    """The rows that change, for a change feed, where the files that go and come have others too."""


class LakeTable(ABC):
    """One version of a table."""

    name: str
    version: str
    """Text by which `at` finds this version again."""
    schema: pa.Schema
    key: tuple[str, ...]
    """The key that the table declares, if any."""

    # Reading

    @abstractmethod
    def files(self) -> Sequence[DataFile]:
        """Its data files."""

    @abstractmethod
    def at(self, version: str) -> LakeTable | None:
        """Another version of this table, or None if that has expired or was never this table's."""

    @abstractmethod
    def column_ids(self) -> Mapping[str, Hashable]:
        """For each column, what finds its values in a file, and those of its members."""

    @abstractmethod
    def deleted_rows(self, file: DataFile) -> Positions:
        """The rows of a file that no longer count."""

    @abstractmethod
    def bounds(self, file: DataFile, column: str) -> tuple[Any, Any] | None:
        """Two values between which all those of a column lie, if the log has them."""

    @abstractmethod
    def open(self, file: DataFile) -> AbstractContextManager[FileReader]:
        """Open one of its files."""

    def change_feed(self, since: LakeTable) -> list[Difference] | None:
        """What each commit after an earlier version did, if the table records that."""
        return None

    # Writing

    @abstractmethod
    def markers(self, transaction: Transaction | Marker) -> list[Marker]:
        """The markers of this scope and lineage, without one whose commit has been rolled back."""

    @abstractmethod
    def check_writable(self, *, removes: bool) -> None:
        """Raise ConfigError if the table has a feature that such a commit would break."""

    @abstractmethod
    def plan(self, shape: Shape, anew: Definition | None = None) -> Layout:
        """The layout once the table has this shape or, given a definition, once it has been recreated."""

    @abstractmethod
    def commit(self, commit: Commit) -> None:
        """Copy the new files to the table, and make the next version. Raises ConflictError if one exists."""

    @abstractmethod
    def discard(self, commit: Commit) -> None:
        """Delete the copies that a failed commit has made, unless this version has them after all."""

    @abstractmethod
    def expire(self) -> None:
        """Forget the versions that are too old, and delete the files that only they need."""


class FileReader(ABC):
    """An open data file."""

    def __init__(self, stream: pa.NativeFile, label: str) -> None:
        """`label` names the file and its table in messages."""
        self._label = label
        self.exact = ExactFile(stream)
        self.parquet = self.exact.file

    @abstractmethod
    def stored_name(self, column: str) -> str | None:
        """The file's own name for a column of the table, if it has that column."""

    @abstractmethod
    def decode(self, rows: pa.RecordBatch, columns: Sequence[str]) -> list[pa.Array]:
        """These columns of the table, from rows that have those of them that are stored."""

    def read(self, group: int, columns: Sequence[str]) -> Iterator[tuple[int, list[pa.Array]]]:
        """Some columns of a row group, piece by piece, each with its number of rows."""
        metadata = self.parquet.metadata.row_group(group)
        count = max(1, min(65_536, metadata.num_rows * _BATCH_BYTES // (1 + metadata.total_byte_size)))
        stored = [name for name in map(self.stored_name, columns) if name is not None]
        done = 0
        for rows in self.exact.batches(count, group, stored):
            try:
                if not all(map(self.exact.is_plain, stored)):
                    rows = pa.record_batch({name: self.exact.column(rows, name) for name in stored})
            except BadValueError as error:
                done += sum(self.parquet.metadata.row_group(n).num_rows for n in range(group))
                column = next(name for name in columns if self.stored_name(name) == error.column)
                place = f"column {column!r}, {self._label}, row {done + error.index + 1}"
                raise DataError(f"{place}: {error.message}") from None
            done += len(rows)
            yield len(rows), self.decode(rows, columns)


@dataclass(frozen=True)
class Difference:
    """The rows that went and those that came, between two versions. A row may be among both."""

    rows: Iterable[tuple[pa.RecordBatch, bool]]
    """Batches, each with whether it went."""
    milliseconds: int | None = None
    """When it happened, if that is known."""


class Lake(ABC):
    """A connection to where tables of one format are kept."""

    types: LakeTypes

    @abstractmethod
    def load(self, table: TableId) -> LakeTable | None:
        """The latest version of a table, or None if there is no such table."""

    @abstractmethod
    def plan_new(self, table: TableId, shape: Shape, definition: Definition) -> Layout:
        """The layout of a table that is yet to be created. Raises ConfigError if it cannot be."""

    @abstractmethod
    def create(self, table: TableId, shape: Shape, definition: Definition) -> None:
        """Create an empty table, unless another writer just has."""

    def close(self) -> None:
        """Let go of the connection."""
