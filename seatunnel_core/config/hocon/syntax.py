"""The parsed form of HOCON text, before keys are merged and substitutions resolved."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from seatunnel_core.api.errors import Location

MAX_BYTES = 1_000_000
MAX_TOKENS = 100_000
MAX_NESTING = 32


@dataclass(frozen=True)
class Text:
    text: str
    quoted: bool = False


@dataclass(frozen=True)
class Substitution:
    path: tuple[str, ...]
    optional: bool
    location: Location


@dataclass(frozen=True)
class Field:
    key: str
    value: Value
    location: Location
    appends: bool = False


@dataclass(frozen=True)
class Object:
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Array:
    items: tuple[Value, ...]


Piece: TypeAlias = Text | Substitution | Object | Array
Value: TypeAlias = tuple[Piece, ...]
"""Adjacent pieces, which concatenate."""
