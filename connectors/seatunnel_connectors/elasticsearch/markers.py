"""The record of a job's last commit, in the `_meta` of an index's mapping.

`_meta` can only be replaced as a whole, so two jobs would undo each other's changes. An index therefore has
one marker, which belongs to the first job that left one.
"""

from __future__ import annotations

from typing import Any

from seatunnel_connectors.elasticsearch.client import Cluster, path, tolerating
from seatunnel_core.api import DataError, Json, Transaction
from seatunnel_core.kit.continuity import Marker

KEY = "seatunnel_commit"
_FORMAT = 1
_NOT_ALLOWED = (400, 403, 404, 405, 410)


def note_of(transaction: Transaction) -> Json:
    names = ("scope", "lineage", "token", "epoch")
    return {"format": _FORMAT, **{name: getattr(transaction, name) for name in names}}


def may_write(cluster: Cluster, index: str) -> bool:
    """It asks for a change of nothing, which needs the same right as any other."""
    with tolerating(*_NOT_ALLOWED):
        cluster.call("PUT", path(index, "_mapping"), {"properties": {}})
        return True
    return False


def read(mappings: dict[str, Any], ours: Json) -> list[Marker] | None:
    """None if the place is another job's."""
    if not (note := mappings.get("_meta", {}).get(KEY)):
        return []
    if note["format"] > _FORMAT:
        raise DataError(f"the index's `_meta.{KEY}` was written by a later release. Upgrade.")
    if note["scope"] != ours["scope"] and note["lineage"] != ours["lineage"]:
        return None
    return [Marker(note["scope"], note["token"], note["epoch"])]


def write(cluster: Cluster, index: str, note: Json) -> None:
    """Nothing, where the name has come to mean something else, or where a later commit is recorded."""
    with tolerating(*_NOT_ALLOWED):
        if not (found := cluster.call("GET", path(index, "_mapping")).get(index)):
            return
        held = read(found["mappings"], note)
        if held is None or any(m.scope == note["scope"] and m.epoch >= note["epoch"] for m in held):
            return
        cluster.call(
            "PUT", path(index, "_mapping"), {"_meta": found["mappings"].get("_meta", {}) | {KEY: note}}
        )
