"""The file formats by name. Each is imported only when a job uses it."""

from __future__ import annotations

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Literal, TypeAlias

from seatunnel_connectors.formats.files.base import FormatReader, FormatWriter

FileFormat: TypeAlias = Literal["text", "csv", "json", "parquet", "orc", "excel", "xml", "binary"]


@dataclass(frozen=True)
class Format:
    reader: str
    writer: str
    extensions: tuple[str, ...]
    """The first is written. All are read from archives."""
    own_codecs: tuple[str, ...] | None = None
    """The compressions inside the format. None if it is text, which is compressed as a whole."""


FORMATS: dict[FileFormat, Format] = {
    "text": Format("text:TextReader", "text:TextWriter", ("txt", "text", "tsv", "log")),
    "csv": Format("csv.format:CsvReader", "csv.format:CsvWriter", ("csv", "tsv")),
    "json": Format("json:JsonReader", "json:JsonWriter", ("json", "jsonl", "ndjson")),
    "xml": Format("xml:XmlReader", "xml:XmlWriter", ("xml",)),
    "parquet": Format(
        "columnar.parquet:ParquetReader",
        "columnar.parquet:ParquetWriter",
        ("parquet",),
        ("snappy", "lz4", "gzip", "brotli", "zstd"),
    ),
    "orc": Format(
        "columnar.orc:OrcReader", "columnar.orc:OrcWriter", ("orc",), ("snappy", "lz4", "zlib", "zstd")
    ),
    "excel": Format("excel.reader:ExcelReader", "excel.writer:ExcelWriter", ("xlsx", "xlsm", "xls"), ()),
    # Its rows are whole files, which the sink puts back together without a FormatWriter.
    "binary": Format("binary:BinaryReader", "", (), ()),
}


def reader_class(name: FileFormat) -> type[FormatReader]:
    found: type[FormatReader] = resolve_name(f"{__package__}.{FORMATS[name].reader}")
    return found


def writer_class(name: FileFormat) -> type[FormatWriter]:
    found: type[FormatWriter] = resolve_name(f"{__package__}.{FORMATS[name].writer}")
    return found
