"""The record of a job's last commit, in the `_meta` of an index's mapping.

`_meta` can only be replaced as a whole, so two jobs would undo each other's changes. An index therefore has
one marker, which belongs to the first job that left one.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from seatunnel_connectors.elasticsearch.client import Client, path, tolerating
from seatunnel_core.api import Json
from seatunnel_core.kit.continuity import Marker, check_marker_format

KEY = "seatunnel_commit"
_FORMAT = 1
_NOT_ALLOWED = (400, 403, 404, 405, 410)


def note_of(marker: Marker) -> Json:
    """A marker as it is stored."""
    return {"format": _FORMAT, **asdict(marker)}


def may_write(client: Client, index: str) -> bool:
    """Whether the user may store a marker. It asks for a change of nothing, which needs the same right."""
    with tolerating(*_NOT_ALLOWED):
        client.call("PUT", path(index, "_mapping"), {"properties": {}})
        return True
    return False


def read(mappings: dict[str, Any], scope: str, lineage: str) -> list[Marker] | None:
    """The marker in an index's mapping, if it has one. None if that belongs to another job."""
    if not (note := mappings.get("_meta", {}).get(KEY)):
        return []
    check_marker_format(note["format"], _FORMAT, f"the index's `_meta.{KEY}`")
    if note["scope"] != scope and note["lineage"] != lineage:
        return None
    return [Marker(note["scope"], note["token"], note["epoch"], note["lineage"])]


def write(client: Client, index: str, marker: Marker) -> None:
    """Store a marker, unless the name has come to mean something else, or a later commit is recorded."""
    with tolerating(*_NOT_ALLOWED):
        if not (found := client.call("GET", path(index, "_mapping")).get(index)):
            return
        held = read(found["mappings"], marker.scope, marker.lineage)
        if held is None or any(m.scope == marker.scope and m.epoch >= marker.epoch for m in held):
            return
        client.call(
            "PUT",
            path(index, "_mapping"),
            {"_meta": found["mappings"].get("_meta", {}) | {KEY: note_of(marker)}},
        )
