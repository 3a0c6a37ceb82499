"""What a file connector needs of a format."""

from __future__ import annotations

import codecs
import logging
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, BinaryIO, ClassVar, Literal, Protocol, TypeAlias

import pyarrow as pa
from pydantic import AfterValidator

from seatunnel_connectors.formats.dates import check_pattern
from seatunnel_core.api import BadRow, Column, ConfigError, Json, Options, Table, option

log = logging.getLogger("seatunnel.formats")


def _known_encoding(name: str) -> str:
    # Java's names for Windows' code pages, some of which Python lacks.
    name = re.sub(r"(?i)^(x-)?windows-(?=\d+$)", "cp", re.sub("(?i)^windows-31j$", "cp932", name))
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("there is no such encoding. Use a name such as UTF-8, GBK or windows-1252") from None
    return codecs.lookup(name).name


Encoding = Annotated[str, AfterValidator(_known_encoding)]
DatePattern = Annotated[str, AfterValidator(lambda pattern: check_pattern(pattern, "yMd", ""))]
DatetimePattern = Annotated[str, AfterValidator(lambda pattern: check_pattern(pattern, "yMd", "HhmsSa"))]
TimePattern = Annotated[str, AfterValidator(lambda pattern: check_pattern(pattern, "m", "HhsSa"))]
Codec: TypeAlias = Literal["none", "lzo", "gzip", "bzip2", "xz", "zstd", "lz4"]

NO_HEADER_MARK = "-noheader"
"""In the names of the CSV files that we write without a header, so that we never take a row for one."""

Rows: TypeAlias = Iterator[pa.RecordBatch | BadRow]
"""One step of a file, in the file's order. It must be used up before the next is asked for."""
Steps: TypeAlias = Iterator[tuple[Rows, Json]]
"""Each step comes with the position after it."""


class ReadOptions(Options):
    read_columns: list[str] = option([], doc="Keep only these columns, in this order.")
    encoding: Encoding | None = option(None, doc="Of text, CSV, JSON and XML. The default is to detect it.")
    field_delimiter: str | None = option(
        None,
        min_length=1,
        doc="What is between fields. The default is U+0001 for text, and detected for CSV.",
    )
    row_delimiter: str = option("\n", min_length=1, doc="Text: what ends a row, if not a line break.")
    skip_header_row_number: int = option(0, ge=0, doc="Text, CSV, Excel: rows to skip at the top of a file.")
    csv_use_header_line: bool | None = option(
        None,
        doc="CSV, Excel: match columns by a header's names. The default is true only without a `schema`.",
    )
    decimal_separator: Literal[".", ","] | None = option(
        None, doc="The mark before a fraction. The default is to detect it."
    )
    date_format: DatePattern | None = option(None, doc="A spelling of dates, such as `dd/MM/yyyy`.")
    datetime_format: DatetimePattern | None = option(None, doc="The same for timestamps.")
    time_format: TimePattern | None = option(None, doc="The same for times.")
    sheet_name: str | None = option(None, doc="Excel: the sheet. The default is the first.")
    xml_row_tag: str | None = option(None, doc="XML: a row's element. The default is each child of the root.")
    xml_use_attr_format: bool | None = option(
        None, doc="XML: whether fields are attributes or child elements. The default is both."
    )


class WriteOptions(Options):
    encoding: Encoding = option("utf-8", doc="Of text, CSV, JSON and XML.")
    field_delimiter: str | None = option(
        None, min_length=1, doc="What is between fields. The default is U+0001 for text, and `,` for CSV."
    )
    row_delimiter: str = option("\n", min_length=1, doc="Text, CSV, JSON: what ends each row.")
    enable_header_write: bool = option(False, doc="Text, CSV: start each file with the column names.")
    compress_codec: Literal[Codec, "snappy", "brotli", "zlib"] = option("none", doc="The compression.")
    date_format: DatePattern | None = option(None, doc="Text, CSV, XML, Excel: how dates are spelled.")
    datetime_format: DatetimePattern | None = option(None, doc="The same for timestamps.")
    time_format: TimePattern | None = option(None, doc="The same for times.")
    sheet_name: str = option("Sheet0", doc="Excel: the sheet's name.")
    xml_root_tag: str = option("RECORDS", doc="XML: the root element.")
    xml_row_tag: str = option("RECORD", doc="XML: a row's element.")
    xml_use_attr_format: bool = option(False, doc="XML: write fields as attributes, not as child elements.")
    parquet_avro_write_timestamp_as_int96: bool = option(False, doc="Parquet: write timestamps as INT96.")
    parquet_avro_write_fixed_as_int96: list[str] = option(
        [], doc="Parquet: `bytes` columns that hold INT96 values. Timestamps are then INT96 too."
    )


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
    """One serves all the files of a table, from several threads."""

    def __init__(self, options: ReadOptions, *, declared: bool) -> None:
        self.options = options
        self.declared = declared
        """Whether the job gave the columns. If not, a column that the files add later is an error."""
        self._warned: set[str] = set()

    @abstractmethod
    def discover(self, files: Iterable[Input]) -> Sequence[Column]:
        """The columns, for a job that declares none. A file can be opened only until the next is taken."""

    @abstractmethod
    def read(self, file: Input, table: Table, extent: Extent, optional: frozenset[str]) -> Steps:
        """Rows with at least the `wanted` columns of `table`. The file may lack the `optional` ones."""

    def cuts(self, file: Input, table: Table, size: int, count: int) -> list[int]:
        """Rising positions that divide an uncompressed file into about `count` extents, if it can be."""
        return []

    def wanted(self, table: Table) -> Table:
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
        """Once, though a file is opened several times."""
        if message not in self._warned:
            if len(self._warned) > 10_000:
                self._warned.clear()
            self._warned.add(message)
            log.warning("%s", message)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


class OpenFile(Protocol):
    def write(self, encoded: pa.Table) -> None: ...

    def close(self) -> None:
        """Finish the file, and leave its stream open."""


class FormatWriter(ABC):
    max_rows: ClassVar[int] = 1 << 62
    """The most that one file can hold."""
    max_open_files: ClassVar[int] = 64

    def __init__(self, options: WriteOptions, table: Table) -> None:
        """Raises ConfigError if the format cannot hold the table."""
        self.options = options
        self.table = table

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        """What `OpenFile.write` takes, row for row. Any BadValueError comes now, while the row is known."""
        return data

    @abstractmethod
    def open(self, stream: BinaryIO) -> OpenFile: ...
