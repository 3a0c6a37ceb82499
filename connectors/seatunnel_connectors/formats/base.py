"""What a file connector needs of a format."""

from __future__ import annotations

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, Protocol, TypeAlias

import pyarrow as pa
from pydantic import AfterValidator

from seatunnel_core.api import BadRow, Column, ConfigError, Json, Options, Table, option


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("there is no such encoding. Use a name such as UTF-8, GBK or windows-1252") from None
    return codecs.lookup(name).name


def _one_character(delimiter: str) -> str:
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n\0':
        raise ValueError(
            'it must be one ASCII character, such as ";" or "\\t", and not a quote or a line break'
        )
    return delimiter


Encoding = Annotated[str, AfterValidator(_known_encoding)]
Delimiter = Annotated[str, AfterValidator(_one_character)]


NO_HEADER_MARK = "-noheader"
"""In the names of the CSV files that we write without a header, so that we never take a row for one."""


Rows: TypeAlias = Iterator[pa.RecordBatch | BadRow]
"""One step of a file. It must be used up before the next is asked for."""


class ReadOptions(Options):
    encoding: Encoding = option("utf-8", doc="The encoding of CSV and JSON files.")
    field_delimiter: Delimiter = option(",", doc="CSV: the character between fields.")
    skip_header_row_number: int = option(0, ge=0, doc="CSV: lines to skip at the top of each file.")
    csv_use_header_line: bool | None = option(
        None, doc="CSV: match columns by the first line's names. The default is true only without a `schema`."
    )


class WriteOptions(Options):
    encoding: Encoding = option("utf-8", doc="The encoding of CSV and JSON files.")
    field_delimiter: Delimiter = option(",", doc="CSV: the character between fields.")
    row_delimiter: Literal["\n", "\r\n", "\r"] = option("\n", doc="CSV and JSON: what ends each row.")
    enable_header_write: bool = option(False, doc="CSV: start each file with the column names.")
    compress_codec: Literal["none", "snappy", "lz4", "gzip", "brotli", "zstd"] = option(
        "none", doc="Parquet: the compression."
    )


class FormatReader(ABC):
    def __init__(self, options: ReadOptions, *, declared: bool) -> None:
        self.options = options
        self.declared = declared
        """Whether the job gave the columns. If not, a column that the files add later is an error."""

    @abstractmethod
    def discover(self, files: Sequence[Path]) -> Sequence[Column]:
        """The columns, for a job that declares none."""

    @abstractmethod
    def read(
        self, file: Path, table: Table, position: Json, optional: frozenset[str]
    ) -> Iterator[tuple[Rows, Json]]:
        """Rows of `table`, each step with the position after it. The file may lack the `optional` columns."""

    def match_columns(self, file: Path, names: Sequence[str], table: Table, optional: frozenset[str]) -> None:
        if missing := [name for name in table.names if name not in names and name not in optional]:
            raise ConfigError(f"{file} has no column {missing[0]!r}. It has: {', '.join(names)}.")
        if not self.declared and (extra := [name for name in names if name not in table.names]):
            raise ConfigError(f"{file} has a column {extra[0]!r} that the first lacks. Declare a `schema`.")


class OpenFile(Protocol):
    def write(self, encoded: pa.Table) -> None: ...

    def close(self) -> None:
        """Finish the file, and leave its stream open."""


class FormatWriter(ABC):
    def __init__(self, options: WriteOptions, table: Table) -> None:
        """Raises ConfigError if the format cannot hold the table."""
        self.options = options
        self.table = table

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        """What `OpenFile.write` takes, row for row. Any BadValueError comes now, while the row is known."""
        return data

    @abstractmethod
    def open(self, stream: BinaryIO) -> OpenFile: ...
