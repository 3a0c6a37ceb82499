"""The file formats by name. Each is imported only when a job uses it."""

from __future__ import annotations

from importlib import import_module
from typing import Literal, TypeAlias

from seatunnel_connectors.formats.base import FormatReader, FormatWriter

FileFormat: TypeAlias = Literal["csv", "json", "parquet"]


def reader_class(name: FileFormat) -> type[FormatReader]:
    found: type[FormatReader] = getattr(import_module(f"{__package__}.{name}"), f"{name.title()}Reader")
    return found


def writer_class(name: FileFormat) -> type[FormatWriter]:
    found: type[FormatWriter] = getattr(import_module(f"{__package__}.{name}"), f"{name.title()}Writer")
    return found
