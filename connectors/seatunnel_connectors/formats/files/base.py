"""What a file connector needs of a format."""

from __future__ import annotations

import logging
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, Protocol, TypeAlias

import pyarrow as pa

from seatunnel_connectors.formats.options import ReadOptions, WriteOptions
from seatunnel_core.api import BadRow, Batch, Column, ConfigError, Json, Table
from seatunnel_core.kit.messages import readable

log = logging.getLogger("seatunnel.formats")


Rows: TypeAlias = Iterator[Batch | pa.RecordBatch | BadRow]
"""One step of a file, in the file's order. It must be used up before the next is asked for.

A Batch can tell the `places` of its rows. Plain rows are placed by counting them.
"""
Steps: TypeAlias = Iterator[tuple[Rows, Json]]
"""Each step comes with the position after it."""


@dataclass(frozen=True)
class Input:
    """The content of one file, wherever it is kept and however it is packed."""

    name: str
    """For messages."""
    relative_path: str
    open: Callable[[], BinaryIO]
    """A new stream from the start. It can seek unless it is being decompressed."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Extent:
    """The part of a file to read, between two of its format's positions."""

    start: Json = None
    stop: int | None = None


class FormatReader(ABC):
    """Reads the files of one format. One serves all the files of a table, from several threads."""

    def __init__(self, options: ReadOptions, *, declared: bool) -> None:
        self.options = options
        self.declared = declared
        """Whether the job gave the columns. If not, a column that the files add later is an error."""
        self._warned: set[str] = set()

    @abstractmethod
    def discover(self, files: Iterable[Input]) -> Sequence[Column]:
        """Find the columns, for a job that declares none.

        A file can be opened only until the next is taken.
        """

    @abstractmethod
    def read(self, file: Input, table: Table, extent: Extent, optional: frozenset[str]) -> Steps:
        """Read a part of a file as rows with at least the `wanted` columns.

        It may lack the `optional` ones.
        """

    def cuts(self, file: Input, table: Table, size: int, count: int) -> list[int]:
        """Rising positions that divide an uncompressed file into about `count` extents, if it can be."""
        return []

    def wanted(self, table: Table) -> Table:
        """The table with only the columns that `read_columns` keeps."""
        chosen = [name for name in table.names if name in self.options.read_columns]
        return table.select(chosen) if chosen else table

    def match_columns(
        self, file: Input, names: Sequence[str], table: Table, optional: frozenset[str]
    ) -> dict[str, str]:
        """The file's own name for each column that it has. Letter case matters only to settle a tie."""
        found = {name: name for name in table.names if name in names}
        others = {_folded(name): name for name in names if name not in found}
        for name in table.names:
            if name not in found and _folded(name) in others:
                found[name] = others.pop(_folded(name))
        if missing := [name for name in self.wanted(table).names if name not in {*found, *optional}]:
            raise ConfigError(f"{file} has no column {missing[0]!r}. It has: {', '.join(names)}.")
        extra = [name for name in names if name not in found.values()]
        if extra and not self.declared and not self.options.read_columns:
            raise ConfigError(f"{file} has a column {extra[0]!r} that the first lacks. Declare a `schema`.")
        return found

    def warn(self, message: str) -> None:
        """Log a warning once, though a file is opened several times."""
        if message not in self._warned:
            if len(self._warned) > 10_000:
                self._warned.clear()
            self._warned.add(message)
            log.warning("%s", readable(message))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


class OpenFile(Protocol):
    """A file that a FormatWriter has begun."""

    def write(self, encoded: pa.Table) -> None:
        """Append rows that came from `FormatWriter.encode`."""

    def close(self) -> None:
        """Finish the file, and leave its stream open."""


class FormatWriter(ABC):
    """Writes one table's rows in one format. Rows are encoded as they arrive, and written later."""

    max_rows: ClassVar[int] = 1 << 62
    """The most that one file can hold."""
    max_open_files: ClassVar[int] = 64

    def __init__(self, options: WriteOptions, table: Table) -> None:
        """Raises ConfigError if the format cannot hold the table."""
        self.options = options
        self.table = table

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        """Convert rows, one for one, to what `OpenFile.write` takes.

        Any BadValueError must come now, while the row is known.
        """
        return data

    @abstractmethod
    def open(self, stream: BinaryIO) -> OpenFile:
        """Begin a file on the stream."""
