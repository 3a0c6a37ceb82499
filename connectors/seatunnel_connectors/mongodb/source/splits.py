"""Cuts a collection into ranges of `_id`, whatever types its ids have."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

from pymongo.collection import Collection

from seatunnel_connectors.mongodb import extended_json
from seatunnel_connectors.mongodb.client import Document
from seatunnel_core.api import Json

_SAMPLES_FOR_A_RANGE = 20
_MOST_RANGES = 2000


def find_ranges(collection: Collection[Document], size: int, fewest: int) -> list[Json]:
    """Ranges of about `size` bytes that cover every possible id. Each is a pair of bounds, or of None."""
    averaging: list[Document] = [
        {"$sample": {"size": 100}},
        {"$group": {"_id": 0, "size": {"$avg": {"$bsonSize": "$$ROOT"}}}},
    ]
    average = sum(group["size"] for group in collection.aggregate(averaging))
    wanted = math.ceil(collection.estimated_document_count() * average / size)
    count = min(_MOST_RANGES, max(wanted, fewest))
    # The server sorts, since only it knows the order of types, and the collection's collation.
    sampling: list[Document] = [
        {"$sample": {"size": count * _SAMPLES_FOR_A_RANGE}},
        {"$group": {"_id": "$_id"}},
        {"$sort": {"_id": 1}},
    ]
    ids = [group["_id"] for group in collection.aggregate(sampling)]
    step = max(1, math.ceil(len(ids) / count))
    return [list(pair) for pair in pairwise([None, *map(extended_json.render, ids[step::step]), None])]


def within(bounds: Json) -> list[Document]:
    """The conditions for a range from `find_ranges`."""
    pairs = zip(("$gte", "$lt"), bounds, strict=True)
    return [compare_id(operator, extended_json.parse(bound)) for operator, bound in pairs if bound]


def compare_id(operator: str, value: Any) -> Document:
    """A condition on `_id`. A plain one would match only ids of the value's own type."""
    return {"$expr": {operator: ["$_id", {"$literal": value}]}}
