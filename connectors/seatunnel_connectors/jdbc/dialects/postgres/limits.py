"""Keeps a new table's plain indexes from refusing rows: an entry of PostgreSQL's btree holds 2,704 bytes."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from seatunnel_connectors.jdbc.dialects.base.stored import StoredTable
from seatunnel_core.api import Key

_ENTRY_BYTES = 2704 - 16
_PART_BYTES = 48
"""More than a number or a time takes."""


def fit(shape: StoredTable, foreign: Collection[str]) -> StoredTable:
    """The table with each plain index kept to the first of its columns that are sure to fit.

    Only an index with a `foreign` column is in doubt. Any other has held the same values at the source.
    """
    types = {column.name: column.native for column in shape.columns}
    keys = []
    for key in shape.keys:
        if key.kind == "INDEX_KEY" and any(name in foreign for name in key.columns):
            key = replace(key, columns=tuple(_fitting(key, types)))
        if key.columns:
            keys.append(key)
    return replace(shape, keys=tuple(keys))


def _fitting(key: Key, types: Mapping[str, str]) -> Iterator[str]:
    room: float = _ENTRY_BYTES
    for name in key.columns:
        room -= _size(types[name])
        if room < 0:
            return
        yield name


def _size(native: str) -> float:
    if sized := re.fullmatch(r"character(?: varying)?\((\d+)\)", native):
        return 4 * int(sized[1]) + 8
    return math.inf if native in ("text", "bytea", "json") or native.endswith("[]") else _PART_BYTES
