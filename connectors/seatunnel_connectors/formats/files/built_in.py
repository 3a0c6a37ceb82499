"""The file formats of this package, which its entry points name."""

from __future__ import annotations

from seatunnel_connectors.formats.files.registry import Format

_HERE = __package__

TEXT = Format(f"{_HERE}.text:TextReader", f"{_HERE}.text:TextWriter", ("txt", "text", "tsv", "log"))
CSV = Format(f"{_HERE}.csv.format:CsvReader", f"{_HERE}.csv.format:CsvWriter", ("csv", "tsv"))
JSON = Format(f"{_HERE}.json:JsonReader", f"{_HERE}.json:JsonWriter", ("json", "jsonl", "ndjson"))
XML = Format(f"{_HERE}.xml:XmlReader", f"{_HERE}.xml:XmlWriter", ("xml",))
PARQUET = Format(
    f"{_HERE}.columnar.parquet:ParquetReader",
    f"{_HERE}.columnar.parquet:ParquetWriter",
    ("parquet",),
    own_codecs=("snappy", "lz4", "gzip", "brotli", "zstd"),
)
ORC = Format(
    f"{_HERE}.columnar.orc:OrcReader",
    f"{_HERE}.columnar.orc:OrcWriter",
    ("orc",),
    own_codecs=("snappy", "lz4", "zlib", "zstd"),
)
EXCEL = Format(
    f"{_HERE}.excel.reader:ExcelReader",
    f"{_HERE}.excel.writer:ExcelWriter",
    ("xlsx", "xlsm", "xls"),
    own_codecs=(),
)
# Its rows are whole files, which the sink puts back together without a FormatWriter.
BINARY = Format(f"{_HERE}.binary:BinaryReader", writer="", extensions=(), own_codecs=())
