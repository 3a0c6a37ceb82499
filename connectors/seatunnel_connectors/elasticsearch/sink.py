"""The Elasticsearch sink."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from seatunnel_connectors.elasticsearch import indexes, markers
from seatunnel_connectors.elasticsearch.client import Cluster, path, tolerating
from seatunnel_connectors.elasticsearch.options import ElasticsearchSinkOptions
from seatunnel_connectors.elasticsearch.stage import ILLEGAL_NAME, BulkWriter
from seatunnel_core import api
from seatunnel_core.api import ConfigError, DataSaveMode, Guarantee, Json, RowKind, SchemaSaveMode, Table
from seatunnel_core.kit.continuity import Contents, TargetStatus, inspect_each


class ElasticsearchSink(api.Sink[ElasticsearchSinkOptions]):
    """Writes documents to Elasticsearch or OpenSearch, in bulk."""

    state_version = 2
    """A commit info of version 1 is only its list of loads."""

    def get_capabilities(self) -> api.Capabilities:
        modes = frozenset({*SchemaSaveMode, *DataSaveMode} - {DataSaveMode.CUSTOM_PROCESSING})
        if not self.options.primary_keys:
            return api.Capabilities(Guarantee.AT_LEAST_ONCE, frozenset({RowKind.INSERT}), modes)
        is_dated = "now" in self.options.index_parts[1::2]  # a row that is sent again may go to another index
        return api.Capabilities(
            Guarantee.AT_LEAST_ONCE if is_dated else Guarantee.REPEAT_SAFE, save_modes=modes
        )

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [self.options.dataset("*".join(self.options_for(table).index_parts[::2]))]

    def check_table(self, table: Table) -> None:
        options = self.options_for(table)
        table.select(options.primary_keys, "primary_keys")
        placeholders = options.index_parts[1::2]
        table.select(sorted(set(placeholders) - {"now"}), "index")
        if re.search(ILLEGAL_NAME, "x".join(options.index_parts[::2])):
            raise ConfigError(
                f"{options.index!r} is not a legal index name. Use lower case, digits, `-`, `_` and `.`.",
                option="index",
            )
        if placeholders and (options.overwrites or options.data_save_mode is not DataSaveMode.APPEND_DATA):
            raise ConfigError(
                "indexes that are named row by row can only be added to. Use APPEND_DATA.", option="index"
            )
        if "_id" in table.names and (options.primary_keys != ["_id"] or len(table.names) == 1):
            raise ConfigError(
                'the column `_id` can only be the id of other columns. Set primary_keys = ["_id"].'
            )

    def prepare(self) -> None:
        with self.connect() as cluster, tolerating(403, 405):  # the user may have rights to the indexes alone
            cluster.call("GET", "/")

    def check_target(self, transaction: api.Transaction) -> None:
        with self.connect() as cluster:
            for table, options in self.fixed_targets():
                with api.about_table(table.id):
                    exists = indexes.check_exists(cluster, options, options.index)
                    if transaction.first_load and options.overwrites:
                        indexes.replaced(cluster, options.index)
                        indexes.check_can_replace(cluster, options.index)
                    elif transaction.first_load and exists:
                        _check_save_mode(cluster, options)
                    _check_kind(cluster, options, replaces=transaction.first_load and options.overwrites)

    def take_baselines(
        self, transaction: api.Transaction, tables: Collection[api.TableId]
    ) -> Mapping[api.TableId, str]:
        with self.connect() as cluster:
            wanted = ((table.id, options) for table, options in self.fixed_targets() if table.id in tables)
            return {table: indexes.baseline_of(cluster, options.index) for table, options in wanted}

    def inspect_targets(self, transaction: api.Transaction) -> dict[api.TableId, TargetStatus]:
        return inspect_each(self, transaction, self._inspect)

    def _inspect(self, table: Table, transaction: api.Transaction) -> TargetStatus | None:
        options = self.options_for(table)
        if options.index_parts[1:]:
            return None
        index, contents, kept = options.index, Contents.MISSING, None
        with self.connect() as cluster:
            if found := indexes.describe(cluster, index):
                contents = Contents.EMPTY if _is_empty(cluster, index) else Contents.ROWS
            # Behind an alias or a data stream the indexes come and go.
            if index in found and (index in self._markable or markers.may_write(cluster, index)):
                self._markable.add(index)
                kept = markers.read(found[index]["mappings"], markers.note_of(transaction))
        return TargetStatus(index, contents, kept, is_keyed=bool(options.primary_keys))

    @cached_property
    def _markable(self) -> set[str]:
        """The indexes that are known to take a marker."""
        return set()

    def connect(self) -> Cluster:
        return Cluster(self.options, self.job)

    def fixed_targets(self) -> Iterator[tuple[Table, ElasticsearchSinkOptions]]:
        """The tables whose index does not depend on their rows."""
        for table in self.tables:
            options = self.options_for(table)
            if table.columns and table.id not in self.left_out and not options.index_parts[1:]:
                yield table, options

    def create_writer(self, context: api.WriterContext) -> api.SinkWriter:
        return BulkWriter(self.connect(), context, self.options_for)

    def create_aggregated_committer(self, transaction: api.Transaction) -> api.SinkAggregatedCommitter:
        return _Committer(self, transaction)

    def discard_staged(self, transaction: api.Transaction) -> None:
        with self.connect() as cluster, tolerating(403):
            indexes.discard_stages(cluster, transaction)


def _is_empty(cluster: Cluster, index: str) -> bool:
    """False if the user may not know. An index hides its new rows until it is refreshed."""
    with tolerating(403):
        if cluster.call("GET", path(index, "_count"), terminate_after="1")["count"]:
            return False
        return indexes.count(cluster, index) == 0
    return False


def _check_kind(cluster: Cluster, options: ElasticsearchSinkOptions, *, replaces: bool) -> None:
    if not (options.primary_keys or replaces):
        return
    model = indexes.model_of(cluster, options.index)
    is_stream = indexes.is_data_stream(model, options.index)
    if options.primary_keys and (is_stream or indexes.is_time_series(model)):
        raise ConfigError(
            f"{options.index} is a data stream or a time series, whose documents cannot be changed by key. "
            "Remove primary_keys, or write to an ordinary index.",
            option="primary_keys",
        )
    if replaces and is_stream:
        raise ConfigError(
            f"{options.index} is a data stream, and only an index can be replaced.", option="index"
        )


def _check_count(stage: str, index: str, held: int | None, infos: Sequence[Json]) -> None:
    """What the writers sent against what the stage holds."""
    if held is None or not all(isinstance(info, dict) for info in infos):  # version 1 has no counts
        return
    tallies = [info[stage] for info in infos if stage in info]
    sent = sum(count for count, _ in tallies)
    if held < sent or (held > sent and all(is_exact for _, is_exact in tallies)):
        raise api.TransientError(
            f"{sent} rows were written for {index}, but its stage holds {held}, so nothing is replaced. "
            "A subtask was tried again, a shard has lost rows, or an ingest pipeline sends them elsewhere."
        )


def _check_baseline(cluster: Cluster, index: str, baseline: str | None) -> None:
    if baseline and baseline != indexes.baseline_of(cluster, index):
        raise api.TransientError(
            f"the job reads and overwrites {index}, which another writer has changed since the run began. "
            "The overwrite would lose those changes."
        )


def _check_save_mode(cluster: Cluster, options: ElasticsearchSinkOptions) -> None:
    if options.data_save_mode is DataSaveMode.ERROR_WHEN_DATA_EXISTS:
        cluster.call("POST", path(options.index, "_refresh"))
        if cluster.call("GET", path(options.index, "_count"))["count"]:
            raise ConfigError(
                f"{options.index} has documents. Empty it, or change data_save_mode.", option="data_save_mode"
            )


class _Committer(api.SinkAggregatedCommitter):
    def __init__(self, sink: ElasticsearchSink, transaction: api.Transaction) -> None:
        self._sink = sink
        self._transaction = transaction

    def combine(self, infos: Sequence[Json]) -> Json:
        written, loads = {index for info in infos for index in info}, {}
        with self._sink.connect() as cluster:
            for table, options in self._sink.fixed_targets():
                if options.overwrites and self._transaction.first_load:
                    stage = indexes.stage_name(self._transaction, options.index)
                    if stage in written and not indexes.holds_load(cluster, stage, stage):
                        raise api.TransientError(f"{stage}, with the rows for {options.index}, was deleted.")
                    loads[stage] = indexes.create_stage(cluster, options, stage, table)
                    indexes.seal(cluster, stage)
                    loads[stage]["documents"] = held = indexes.count(cluster, stage)
                    _check_count(stage, options.index, held, infos)
                    _check_baseline(cluster, options.index, self._transaction.baselines.get(str(table.id)))
                elif options.index not in written and self._transaction.first_load:
                    indexes.create_if_missing(cluster, options, options.index, table)
            for index in written - loads.keys():  # so that whatever runs next finds the rows
                with tolerating(403, 404):
                    cluster.call("POST", path(index, "_refresh"))
        fixed = {options.index for _, options in self._sink.fixed_targets()}
        changed = fixed if self._transaction.first_load else fixed & written
        note = markers.note_of(self._transaction)
        return {
            "loads": list(loads.values()),
            "markers": dict.fromkeys(sorted(changed), note) if self._transaction.lineage else {},
        }

    def commit(self, info: Json) -> None:
        info = {"loads": info, "markers": {}} if isinstance(info, list) else info
        with self._sink.connect() as cluster:
            for load in info["loads"]:
                indexes.replace(cluster, load)
            for index, note in info["markers"].items():
                markers.write(cluster, index, note)
