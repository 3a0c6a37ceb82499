"""The Elasticsearch sink."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from seatunnel_connectors.elasticsearch import indexes
from seatunnel_connectors.elasticsearch.cluster import Cluster, path, tolerating
from seatunnel_connectors.elasticsearch.options import ElasticsearchSinkOptions
from seatunnel_connectors.elasticsearch.writer import ILLEGAL_NAME, BulkWriter
from seatunnel_core import api
from seatunnel_core.api import ConfigError, DataSaveMode, Guarantee, Json, RowKind, SchemaSaveMode, Table


class ElasticsearchSink(api.Sink[ElasticsearchSinkOptions]):
    """Writes documents to Elasticsearch or OpenSearch, in bulk."""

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
        with self.connect() as cluster, tolerating(403):  # the user may have rights to the indexes alone
            cluster.call("GET", "/")

    def check_target(self, transaction: api.Transaction) -> None:
        with self.connect() as cluster:
            for table, options in self.fixed_targets():
                with api.about_table(table.id):
                    if indexes.check_exists(cluster, options, options.index) and transaction.first_load:
                        _check_save_mode(cluster, options)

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


def _check_save_mode(cluster: Cluster, options: ElasticsearchSinkOptions) -> None:
    if options.overwrites:
        indexes.replaced(cluster, options.index)
    elif options.data_save_mode is DataSaveMode.ERROR_WHEN_DATA_EXISTS:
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
                elif options.index not in written and self._transaction.first_load:
                    indexes.create_if_missing(cluster, options, options.index, table)
            for index in written - loads.keys():  # so that whatever runs next finds the rows
                with tolerating(403, 404):
                    cluster.call("POST", path(index, "_refresh"))
        return list(loads.values())

    def commit(self, info: Json) -> None:
        with self._sink.connect() as cluster:
            for load in info:
                indexes.replace(cluster, load)
