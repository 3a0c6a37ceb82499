"""The file formats by name, from the entry point group `seatunnel.file_formats`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Annotated, Literal, TypeAlias

from seatunnel_connectors.formats.files.base import FormatReader, FormatWriter
from seatunnel_connectors.formats.registration import load_format, or_registered

_GROUP = "seatunnel.file_formats"

FileFormat: TypeAlias = Annotated[
    Literal["text", "csv", "json", "parquet", "orc", "excel", "xml", "binary"], or_registered(_GROUP)
]
"""The type of an option that names a file format."""


@dataclass(frozen=True)
class Format:
    """What a file format's entry point names. Its classes are imported only when a job uses them."""

    reader: str
    """Its FormatReader, as `module:Class`."""
    writer: str
    """Its FormatWriter, in the same way."""
    extensions: tuple[str, ...]
    """The first is written. All are read from archives."""
    own_codecs: tuple[str, ...] | None = None
    """The compressions inside the format. None if it is text, which is compressed as a whole."""


@cache
def file_format(name: str) -> Format:
    """The format that is registered under this name."""
    found: Format = load_format(_GROUP, name)
    return found


def reader_class(name: str) -> type[FormatReader]:
    """Import the reader of a format."""
    found: type[FormatReader] = resolve_name(file_format(name).reader)
    return found


def writer_class(name: str) -> type[FormatWriter]:
    """Import the writer of a format."""
    found: type[FormatWriter] = resolve_name(file_format(name).writer)
    return found
