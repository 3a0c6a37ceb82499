"""Creates indexes, and replaces one by a staged one."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

from seatunnel_connectors.elasticsearch.cluster import Cluster, path, tolerating
from seatunnel_connectors.elasticsearch.mappings import mapping_for
from seatunnel_connectors.elasticsearch.options import ElasticsearchSinkOptions
from seatunnel_core.api import (
    ConfigError,
    DataError,
    Json,
    SchemaSaveMode,
    Table,
    Transaction,
    TransientError,
)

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
        marked = mappings | {"_meta": mappings.get("_meta", {}) | {_MARK: stage}}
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
