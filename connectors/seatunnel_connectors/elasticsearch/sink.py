"""The Elasticsearch sink."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

from seatunnel_connectors.elasticsearch import indexes, markers
from seatunnel_connectors.elasticsearch.client import Client, path, tolerating
from seatunnel_connectors.elasticsearch.infos import ElasticsearchInfos
from seatunnel_connectors.elasticsearch.options import PLACEHOLDER, ElasticsearchSinkOptions
from seatunnel_connectors.elasticsearch.stage import ILLEGAL_NAME, BulkWriter
from seatunnel_core import api
from seatunnel_core.api import ConfigError, DataSaveMode, Guarantee, Json, Table, TableId, Transaction
from seatunnel_core.kit import ColumnChange
from seatunnel_core.kit.table_sink import Destination, Load, Marker, SaveModes, Stage, TableSink, Target

_Target = Target[ElasticsearchSinkOptions]


class ElasticsearchSink(TableSink[ElasticsearchSinkOptions]):
    """Writes documents to Elasticsearch or OpenSearch, in bulk."""

    state_version = 2
    noun = "index"
    stage_prefix = indexes.STAGING
    targets_appear_by_writing = True
    marks_every_commit = False  # only an overwrite is staged, and its index shows whether it is published
    info_format = ElasticsearchInfos()

    @cached_property
    def markable(self) -> set[str]:
        """The indexes that are known to take a marker."""
        return set()

    def get_capabilities(self) -> api.Capabilities:
        # With `${now}`, a row that is sent again may go to another index.
        is_repeat_safe = self.replaces_by_key() and "now" not in self.options.placeholders
        return replace(
            super().get_capabilities(),
            guarantee=Guarantee.REPEAT_SAFE if is_repeat_safe else Guarantee.AT_LEAST_ONCE,
            column_changes=frozenset(ColumnChange) - {ColumnChange.RENAME},  # a field needs no preparation
        )

    def get_reach(self) -> api.Reach:
        return api.Reach.ANY_HOST

    def find_obstacle_to_resuming(self) -> str | None:
        # A mirror is overwritten whenever its input is read whole.
        if SaveModes.of(self.options, first_load=True).overwrites or self.has_table_modes():
            return "stages an overwrite in one index, which would keep what a killed run had half written"
        return None

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [self.options.dataset("*".join(self.options_for(table).index_parts[::2]))]

    def locate(self, table: Table) -> TableId:
        return TableId(self.options_for(table).index)

    def check_table(self, table: Table) -> None:
        super().check_table(table)
        options = self.options_for(table)
        table.select(sorted(set(options.placeholders) - {"now"}), "index")
        if re.search(ILLEGAL_NAME, "x".join(options.index_parts[::2])):
            raise ConfigError(
                f"{options.index!r} is not a legal index name. Use lower case, digits, `-`, `_` and `.`.",
                option="index",
            )
        modes = SaveModes.of(options, first_load=True)
        replaces = options.table_mode or modes.overwrites or modes.data is not DataSaveMode.APPEND_DATA
        if options.placeholders and replaces:
            raise ConfigError(
                "indexes that are named row by row can only be added to. Use APPEND_DATA.", option="index"
            )
        if "_id" in table.names and (options.primary_keys != ["_id"] or len(table.names) == 1):
            raise ConfigError(
                'the column `_id` can only be the id of other columns. Set primary_keys = ["_id"].'
            )

    def prepare(self) -> None:
        # The user may have rights to the indexes alone.
        with closing(Client(self.options, self.job)) as client, tolerating(403, 405):
            client.call("GET", "/")

    def connect(self) -> Destination[ElasticsearchSinkOptions]:
        return _Cluster(self)


class _Cluster(Destination[ElasticsearchSinkOptions]):
    """The sink's primitives. A target with placeholders stands for many indexes, and is not looked at."""

    def __init__(self, sink: ElasticsearchSink) -> None:
        super().__init__(sink.options, sink.job)
        self._sink = sink
        self._client = Client(sink.options, sink.job)
        self._found: dict[str, Any] = {}
        """The indexes that `describe` has seen."""

    def close(self) -> None:
        self._client.close()

    def describe(self, target: TableId) -> dict[str, str] | None:
        if _is_many(target):
            return {}
        found = indexes.describe(self._client, target.name)
        self._found |= found
        return {} if found else None

    def has_rows(self, target: TableId) -> bool:
        self._client.call("POST", path(target.name, "_refresh"))  # until then it hides its new rows
        return bool(self._client.call("GET", path(target.name, "_count"))["count"])

    def may_have_rows(self, target: TableId) -> bool:
        if _is_many(target):
            return True
        with tolerating(403):
            shown = self._client.call("GET", path(target.name, "_count"), terminate_after="1")["count"]
            return bool(shown) or self.has_rows(target)
        return True

    def read_markers(self, target: TableId, transaction: Transaction) -> Sequence[Marker] | None:
        index, markable = target.name, self._sink.markable
        # Behind an alias or a data stream the indexes come and go.
        if index not in self._found or not (index in markable or markers.may_write(self._client, index)):
            return None
        markable.add(index)
        return markers.read(self._found[index]["mappings"], transaction.scope, transaction.lineage)

    def fingerprint(self, target: TableId) -> str:
        return indexes.fingerprint(self._client, target.name)

    def check(self, target: _Target) -> None:
        index, overwrites = target.id.name, target.modes.overwrites
        if _is_many(target.id) or not (target.key or overwrites):
            return
        if overwrites:
            indexes.replaced(self._client, index)
            indexes.check_can_replace(self._client, index)
        model = indexes.model_of(self._client, index)
        is_stream = indexes.is_data_stream(model, index)
        if target.key and (is_stream or indexes.is_time_series(model)):
            raise ConfigError(
                f"{index} is a data stream or a time series, whose documents cannot be changed by key. "
                "Remove primary_keys, or write to an ordinary index.",
                option="primary_keys",
            )
        if overwrites and is_stream:
            raise ConfigError(f"{index} is a data stream, and only an index can be replaced.", option="index")

    def open_stage(self, target: _Target, name: str, context: api.WriterContext) -> Stage:
        return BulkWriter(self._client, target, name.removeprefix(indexes.STAGING), self._sink.options_for)

    def list_stages(self, prefix: str) -> Iterable[str]:
        with tolerating(403):
            return list(
                self._client.call(
                    "GET", path(f"{prefix}*", "_settings", "index.uuid"), expand_wildcards="all"
                )
            )
        return []

    def drop_stages(self, names: Sequence[str]) -> None:
        for name in names:
            with tolerating(403, 404):
                self._client.call("DELETE", path(name))

    def prepare(self, target: _Target, load: Load) -> Load | None:
        if load.overwrites:
            return replace(load, details=self._seal(target, load))
        if not load.stages and target.transaction.starts(target.table.id):
            indexes.create_if_missing(self._client, target.id.name, target.table, target.modes)
        for index in {index for stage in load.stages for index in stage.details}:
            with tolerating(403, 404):  # so that whatever runs next finds the rows
                self._client.call("POST", path(index, "_refresh"))
        return None if _is_many(target.id) else load

    def _seal(self, target: _Target, load: Load) -> Json:
        """Close the stage of an overwrite, and prove that it has all the rows. Returns the load's details."""
        client, index = self._client, target.id.name
        stage = indexes.stage_name(target.transaction, index)
        if load.stages and not indexes.holds_load(client, stage, stage):
            raise api.TransientError(f"{stage}, with the rows for {index}, was deleted.")
        details = indexes.create_stage(client, target)
        indexes.seal(client, stage)
        held = indexes.count(client, stage)
        tallies = [written.details[stage] for written in load.stages]
        if held is not None and None not in tallies:  # version 1 has no tallies
            sent = sum(count for count, _ in tallies)
            if held < sent or (held > sent and all(is_exact for _, is_exact in tallies)):
                raise api.TransientError(
                    f"{sent} rows were written for {index}, but its stage holds {held}, so nothing is "
                    "replaced. A subtask was tried again, a shard has lost rows, or an ingest pipeline sends "
                    "them elsewhere."
                )
        return details | {"documents": held}

    def publish(self, load: Load, marker: Marker) -> None:
        if load.details:
            indexes.replace(self._client, load.details)
        if marker.lineage:
            markers.write(self._client, load.target.name, marker)


def _is_many(target: TableId) -> bool:
    return bool(PLACEHOLDER.search(target.name))
