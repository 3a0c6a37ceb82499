"""Creates indexes, and replaces one by a staged one."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from seatunnel_connectors.elasticsearch import markers
from seatunnel_connectors.elasticsearch.client import Client, path, tolerating
from seatunnel_connectors.elasticsearch.options import PLACEHOLDER
from seatunnel_connectors.elasticsearch.types import mapping_for
from seatunnel_core.api import (
    ConfigError,
    Json,
    SchemaSaveMode,
    Table,
    Transaction,
    TransientError,
)
from seatunnel_core.kit.http.client import RefusedError
from seatunnel_core.kit.staging import StagingLostError
from seatunnel_core.kit.table_sink import SaveModes, Target

STAGING = "seatunnel-staging-"
_MARK = "seatunnel_load"
_EXISTS = b"resource_already_exists_exception"
# The cluster sets these, and refuses them in a new index.
_ITS_OWN = (
    "uuid",
    "creation_date",
    "provided_name",
    "version",
    "history",
    "resize",
    "blocks",
    "verified_before_close",
)
_PINNED = "index.routing.allocation.initial_recovery"
# A policy must not roll the stage over, or delete it.
_POLICIES = ("index.lifecycle.", "index.plugins.index_state_management.", "index.opendistro.")


def describe(client: Client, index: str) -> dict[str, Any]:
    """The indexes that a name stands for, by their own names. Empty if there is no such name."""
    with tolerating(b"index_not_found_exception"):
        return dict(client.call("GET", path(index)))
    return {}


def create_if_missing(client: Client, index: str, table: Table, modes: SaveModes) -> None:
    """Create an index for a table's rows, as far as the save modes allow. A template's mapping wins."""
    if modes.schema is SchemaSaveMode.IGNORE or describe(client, index):
        return
    modes.check_missing(f"index {index}")
    body = {} if _template(client, index).get("mappings") else {"mappings": mapping_for(table)}
    with tolerating(_EXISTS, b"creates data streams only"):  # the first write creates a data stream
        client.call("PUT", path(index), body)


def _template(client: Client, index: str) -> dict[str, Any]:
    """What the index templates give an index of this name, if the cluster lets us know."""
    with tolerating(400, 403, 404, 405):
        simulated = client.call("POST", f"/_index_template/_simulate_index{path(index)}")
        return dict(simulated.get("template", {}))
    return {}


def model_of(client: Client, index: str) -> dict[str, Any]:
    """The newest index that this name stands for, or what the templates would make. It may be empty."""
    with tolerating(403):
        found = describe(client, index)
        return dict(found[max(found)]) if found else _template(client, index)
    return {}


def is_time_series(model: dict[str, Any]) -> bool:
    """Whether an index is a time series, by what `model_of` gave."""
    return _mode(model) == "time_series"


def _mode(model: dict[str, Any]) -> str:
    return str(model.get("settings", {}).get("index", {}).get("mode", ""))


def is_data_stream(model: dict[str, Any], index: str) -> bool:
    """Whether a name is that of a data stream, and not of one of its indexes, by what `model_of` gave."""
    if name := model.get("settings", {}).get("index", {}).get("provided_name"):
        return "data_stream" in model and name != index
    has_stream_field = "_data_stream_timestamp" in model.get("mappings", {})  # so has any index with a mode
    return "data_stream_options" in model or (has_stream_field and not _mode(model))


def check_can_replace(client: Client, index: str) -> None:
    """Raise now if the cluster would refuse the requests that end an overwrite."""
    try:
        client.call("GET", "/_cluster/health", local="true")
    except RefusedError as error:
        if error.status == 403:
            advice = "Give the user the cluster privilege `monitor`"
        else:
            advice = "A serverless cluster cannot replace an index. Use APPEND_DATA with primary_keys"
        raise ConfigError(
            f"{index} cannot be overwritten: the cluster does not tell its health ({error.status}). "
            f"{advice}.",
            option="data_save_mode",
        ) from None


def replaced(client: Client, index: str) -> dict[str, Any]:
    """The index that an overwrite would replace."""
    found = describe(client, index)
    if found.keys() - {index}:
        raise ConfigError(
            f"{index} is an alias or a data stream, and only an index can be replaced.", option="index"
        )
    return dict(found.get(index, {}))


def stage_name(transaction: Transaction, index: str) -> str:
    """The name of the hidden index that all subtasks write an overwrite to."""
    return f"{STAGING}{transaction.name}-{_digest(index)}"


def is_written_for(index: str, target: str) -> bool:
    """Whether rows for a target go to this index: it is the target, its stage, or fits its placeholders."""
    if index.startswith(STAGING):
        return index.endswith(_digest(target))
    return fnmatchcase(index, PLACEHOLDER.sub("*", target.replace("[", "[[]")))


def _digest(index: str) -> str:
    return hashlib.sha256(index.encode()).hexdigest()[:12]


def create_stage(client: Client, target: Target[Any]) -> Json:
    """Create a hidden index like the old one, unless it is there. Returns what `replace` needs."""
    index = target.id.name
    stage = stage_name(target.transaction, index)
    old = replaced(client, index)
    model = old if old and not target.modes.recreates else _template(client, index)
    mappings = model.get("mappings") or mapping_for(target.table)
    settings = {
        key: value
        for key, value in _flat(model.get("settings", {}))
        if key.split(".")[1] not in _ITS_OWN and not key.startswith(_PINNED)
    }
    policies = {key: settings.pop(key) for key in list(settings) if key.startswith(_POLICIES)}
    with tolerating(_EXISTS):
        notes = {key: note for key, note in mappings.get("_meta", {}).items() if key != markers.KEY}
        marked = mappings | {"_meta": notes | {_MARK: stage}}
        client.call("PUT", path(stage), {"settings": settings | {"index.hidden": True}, "mappings": marked})
    # A clone takes over every setting but those for replicas.
    final = {key: value for key, value in settings.items() if key.endswith("_replicas")} | policies
    final |= {"index.hidden": settings.get("index.hidden"), "index.blocks.write": None}
    aliases = model.get("aliases", {}) | old.get("aliases", {})
    return {"index": index, "stage": stage, "clone": {"settings": final, "aliases": aliases}}


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def seal(client: Client, stage: str) -> None:
    """Close a stage to writes, and wait until it is on disk and can be cloned."""
    client.call("PUT", path(stage, "_settings"), {"index.blocks.write": True})
    client.call("POST", path(stage, "_flush"))
    _wait_for(client, stage)


def count(client: Client, index: str) -> int | None:
    """The number of an index's documents, or None if the user may not count them."""
    with tolerating(403):
        client.call("POST", path(index, "_refresh"))
        return int(client.call("GET", path(index, "_count"))["count"])
    return None


def fingerprint(client: Client, index: str) -> str:
    """Text that changes with the documents, since each write gives its document a higher sequence number."""
    if not (found := replaced(client, index)):
        return "missing"
    search = {"size": 0, "aggs": {"writes": {"sum": {"field": "_seq_no"}}}}
    documents = count(client, index)
    writes = client.call("POST", path(index, "_search"), search)["aggregations"]["writes"]["value"]
    return f"{found['settings']['index']['uuid']} {documents} {writes}"


def holds_load(client: Client, index: str, stage: str) -> bool:
    """Whether an index is this stage or its clone, by a mark in its mapping.

    Its name does not tell, since a write to a missing index creates another of that name.
    """
    return bool(replaced(client, index).get("mappings", {}).get("_meta", {}).get(_MARK) == stage)


def replace(client: Client, load: Json) -> None:
    """Put a stage in the place of its index. An index cannot be renamed, but a clone links its files."""
    index, stage = load["index"], load["stage"]
    if not holds_load(client, index, stage):
        if not holds_load(client, stage, stage):
            raise StagingLostError(index, stage)
        _wait_for(client, stage)
        if load.get("documents") and (held := count(client, stage)) not in (None, load["documents"]):
            raise TransientError(
                f"{stage} holds {held} of the {load['documents']} rows for {index}. Check its shards."
            )
        with tolerating(404):
            client.call("DELETE", path(index))
        with tolerating(_EXISTS):
            client.call("POST", path(stage, "_clone") + path(index), load["clone"])
        if not holds_load(client, index, stage):
            raise TransientError(
                f"another writer created {index} while it was being replaced. Stop that writer."
            )
    _wait_for(client, index)  # until then it needs the stage's files


def _wait_for(client: Client, index: str) -> None:
    client.call(
        "GET",
        f"/_cluster/health{path(index)}",
        wait_for_status="yellow",
        wait_for_no_initializing_shards="true",
    )
