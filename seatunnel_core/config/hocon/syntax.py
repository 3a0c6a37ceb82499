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
    """A word, or the content of a string. Only a word can be a number, a boolean or null."""

    text: str
    quoted: bool = False


@dataclass(frozen=True)
class Substitution:
    """`${path}`, or `${?path}` if it is optional."""

    path: tuple[str, ...]
    optional: bool
    location: Location


@dataclass(frozen=True)
class Field:
    """`key = value`, or `key += value` if it appends."""

    key: str
    value: Value
    location: Location
    appends: bool = False


@dataclass(frozen=True)
class Object:
    """`{ ... }`, with its fields in order and repeated keys kept."""

    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Array:
    """`[ ... ]`, with its items in order."""

    items: tuple[Value, ...]


Piece: TypeAlias = Text | Substitution | Object | Array
Value: TypeAlias = tuple[Piece, ...]
"""Adjacent pieces, which concatenate."""
