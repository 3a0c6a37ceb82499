"""Tells a row that a time series already has from another row with the same dimensions and time."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from seatunnel_connectors.elasticsearch.client import Client, tolerating

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FLOAT_PRECISION = 1e-6


def displaced(client: Client, conflicts: Mapping[int, tuple[str, Mapping[str, Any]]]) -> list[int]:
    """The positions of the bulk lines that met a document which does not hold their values."""
    with tolerating(403):
        wanted = [{key: outcome[key] for key in ("_index", "_id")} for _, outcome in conflicts.values()]
        documents = client.call("POST", "/_mget", {"docs": wanted})["docs"]
        return [
            position
            for (position, (line, _)), stored in zip(conflicts.items(), documents, strict=True)
            if not _holds(stored.get("_source", {}), json.loads(line.partition("\n")[2]))
        ]
    return list(conflicts)


def _holds(stored: Any, sent: Any) -> bool:
    """Such an index rebuilds its documents: it sorts arrays, respells times and rounds floats."""
    kept: dict[str, list[Any]] = {}
    for name, value in _leaves(stored):
        kept.setdefault(name, []).append(value)
    return all(any(_is_same(value, other) for other in kept.get(name, ())) for name, value in _leaves(sent))


def _is_same(sent: Any, stored: Any) -> bool:
    if isinstance(stored, float) and isinstance(sent, int | float):
        return math.isclose(sent, stored, rel_tol=_FLOAT_PRECISION)
    return str(sent) == str(stored) or bool(_DATE.match(str(stored)))


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _leaves(member, f"{name}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from _leaves(member, name)
    elif value is not None:
        yield name, value
