"""Creates indexes, and replaces one by a staged one."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

from seatunnel_connectors.elasticsearch import markers
from seatunnel_connectors.elasticsearch.client import Cluster, path, tolerating
from seatunnel_connectors.elasticsearch.options import ElasticsearchSinkOptions
from seatunnel_connectors.elasticsearch.types import mapping_for
from seatunnel_core.api import (
    ConfigError,
    DataError,
    Json,
    SchemaSaveMode,
    Table,
    Transaction,
    TransientError,
)
from seatunnel_core.kit.http.client import RefusedError

_STAGING = "seatunnel-staging-"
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


def describe(cluster: Cluster, index: str) -> dict[str, Any]:
    """By name, the indexes that `index` stands for. Empty if there is no such name."""
    with tolerating(b"index_not_found_exception"):
        return dict(cluster.call("GET", path(index)))
    return {}


def check_exists(cluster: Cluster, options: ElasticsearchSinkOptions, index: str) -> bool:
    if describe(cluster, index):
        return True
    if options.schema_save_mode is SchemaSaveMode.ERROR_WHEN_SCHEMA_NOT_EXIST:
        raise ConfigError(
            f"there is no index {index}. Create it, or change schema_save_mode.", option="index"
        )
    return False


def create_if_missing(cluster: Cluster, options: ElasticsearchSinkOptions, index: str, table: Table) -> None:
    if options.schema_save_mode is not SchemaSaveMode.IGNORE and not check_exists(cluster, options, index):
        body = {} if _template(cluster, index).get("mappings") else {"mappings": mapping_for(table)}
        with tolerating(_EXISTS, b"creates data streams only"):  # the first write creates a data stream
            cluster.call("PUT", path(index), body)


def _template(cluster: Cluster, index: str) -> dict[str, Any]:
    """What the index templates give an index of this name, if the cluster lets us know."""
    with tolerating(400, 403, 404, 405):
        simulated = cluster.call("POST", f"/_index_template/_simulate_index{path(index)}")
        return dict(simulated.get("template", {}))
    return {}


def model_of(cluster: Cluster, index: str) -> dict[str, Any]:
    """The newest index that this name stands for, or what the templates would make. It may be empty."""
    with tolerating(403):
        found = describe(cluster, index)
        return dict(found[max(found)]) if found else _template(cluster, index)
    return {}


def is_time_series(model: dict[str, Any]) -> bool:
    return _mode(model) == "time_series"


def _mode(model: dict[str, Any]) -> str:
    return str(model.get("settings", {}).get("index", {}).get("mode", ""))


def is_data_stream(model: dict[str, Any], index: str) -> bool:
    """One of a stream's own indexes is not. A template's answer shows a stream only by its mapping."""
    if name := model.get("settings", {}).get("index", {}).get("provided_name"):
        return "data_stream" in model and name != index
    has_stream_field = "_data_stream_timestamp" in model.get("mappings", {})  # so has any index with a mode
    return "data_stream_options" in model or (has_stream_field and not _mode(model))


def check_can_replace(cluster: Cluster, index: str) -> None:
    """So that a load does not fail at its end, on requests that the cluster never takes."""
    try:
        cluster.call("GET", "/_cluster/health", local="true")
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


def replaced(cluster: Cluster, index: str) -> dict[str, Any]:
    """The index that an overwrite would replace."""
    found = describe(cluster, index)
    if found.keys() - {index}:
        raise ConfigError(
            f"{index} is an alias or a data stream, and only an index can be replaced.", option="index"
        )
    return dict(found.get(index, {}))


def stage_name(transaction: Transaction, index: str) -> str:
    return f"{_STAGING}{transaction.name}-{hashlib.sha256(index.encode()).hexdigest()[:12]}"


def create_stage(cluster: Cluster, options: ElasticsearchSinkOptions, stage: str, table: Table) -> Json:
    """A hidden index like the old one, unless it is there. Returns what `replace` needs."""
    old = replaced(cluster, options.index)
    model = old if old and not options.recreates else _template(cluster, options.index)
    mappings = model.get("mappings") or mapping_for(table)
    settings = {
        key: value
        for key, value in _flat(model.get("settings", {}))
        if key.split(".")[1] not in _ITS_OWN and not key.startswith(_PINNED)
    }
    policies = {key: settings.pop(key) for key in list(settings) if key.startswith(_POLICIES)}
    with tolerating(_EXISTS):
        notes = {key: note for key, note in mappings.get("_meta", {}).items() if key != markers.KEY}
        marked = mappings | {"_meta": notes | {_MARK: stage}}
        cluster.call("PUT", path(stage), {"settings": settings | {"index.hidden": True}, "mappings": marked})
    # A clone takes over every setting but those for replicas.
    final = {key: value for key, value in settings.items() if key.endswith("_replicas")} | policies
    final |= {"index.hidden": settings.get("index.hidden"), "index.blocks.write": None}
    aliases = model.get("aliases", {}) | old.get("aliases", {})
    return {"index": options.index, "stage": stage, "clone": {"settings": final, "aliases": aliases}}


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def seal(cluster: Cluster, stage: str) -> None:
    cluster.call("PUT", path(stage, "_settings"), {"index.blocks.write": True})
    cluster.call("POST", path(stage, "_flush"))
    _wait_for(cluster, stage)


def count(cluster: Cluster, index: str) -> int | None:
    """Its documents, or None if the user may not count them."""
    with tolerating(403):
        cluster.call("POST", path(index, "_refresh"))
        return int(cluster.call("GET", path(index, "_count"))["count"])
    return None


def baseline_of(cluster: Cluster, index: str) -> str:
    """It changes with the documents: each write gives its document a higher sequence number."""
    if not (found := replaced(cluster, index)):
        return "missing"
    search = {"size": 0, "aggs": {"writes": {"sum": {"field": "_seq_no"}}}}
    documents = count(cluster, index)
    writes = cluster.call("POST", path(index, "_search"), search)["aggregations"]["writes"]["value"]
    return f"{found['settings']['index']['uuid']} {documents} {writes}"


def holds_load(cluster: Cluster, index: str, stage: str) -> bool:
    """By a mark in its mapping, since a write to a missing index creates another of that name."""
    return bool(replaced(cluster, index).get("mappings", {}).get("_meta", {}).get(_MARK) == stage)


def replace(cluster: Cluster, load: Json) -> None:
    """An index cannot be renamed, but a clone links its files."""
    index, stage = load["index"], load["stage"]
    if not holds_load(cluster, index, stage):
        if not holds_load(cluster, stage, stage):
            raise DataError(
                f"the rows for {index} were staged in {stage}, and are gone. "
                "Run `seatunnel state recover --abandon` to load them again."
            )
        _wait_for(cluster, stage)
        if load.get("documents") and (held := count(cluster, stage)) not in (None, load["documents"]):
            raise TransientError(
                f"{stage} holds {held} of the {load['documents']} rows for {index}. Check its shards."
            )
        with tolerating(404):
            cluster.call("DELETE", path(index))
        with tolerating(_EXISTS):
            cluster.call("POST", path(stage, "_clone") + path(index), load["clone"])
        if not holds_load(cluster, index, stage):
            raise TransientError(
                f"another writer created {index} while it was being replaced. Stop that writer."
            )
    _wait_for(cluster, index)  # until then it needs the stage's files


def _wait_for(cluster: Cluster, index: str) -> None:
    cluster.call(
        "GET",
        f"/_cluster/health{path(index)}",
        wait_for_status="yellow",
        wait_for_no_initializing_shards="true",
    )


def discard_stages(cluster: Cluster, transaction: Transaction) -> None:
    pattern = f"{_STAGING}{transaction.scope}_*"
    for name in cluster.call("GET", path(pattern, "_settings", "index.uuid"), expand_wildcards="all"):
        if transaction.covers(name.removeprefix(_STAGING)):
            with tolerating(404):
                cluster.call("DELETE", path(name))
