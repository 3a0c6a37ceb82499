"""The Clickhouse sink."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property

from seatunnel_connectors.clickhouse import load
from seatunnel_connectors.clickhouse.options import ClickhouseSinkOptions
from seatunnel_connectors.clickhouse.server import Server, literal, quoted
from seatunnel_connectors.clickhouse.target import STAGING, Target, plan_target, written
from seatunnel_connectors.clickhouse.writer import StagingWriter
from seatunnel_core import api
from seatunnel_core.api import ConfigError, DataSaveMode, Guarantee, Json, SchemaSaveMode, Table, Transaction


class ClickhouseSink(api.Sink[ClickhouseSinkOptions]):
    """Writes to ClickHouse in Arrow. Rows are staged on the server, and published at the commit."""

    @cached_property
    def server(self) -> Server:
        return Server(self.options, self.job)

    def get_capabilities(self) -> api.Capabilities:
        return api.Capabilities(
            Guarantee.EXACTLY_ONCE if self.options.is_exactly_once else Guarantee.AT_LEAST_ONCE,
            save_modes=frozenset({*SchemaSaveMode, *DataSaveMode} - {DataSaveMode.CUSTOM_PROCESSING}),
        )

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        options = self.options_for(table)
        return [options.dataset(options.database, options.table)]

    def check_table(self, table: Table) -> None:
        options = self.options_for(table)
        written(options, table).select(options.primary_key, "primary_key")

    def check_target(self, transaction: Transaction) -> None:
        must_be_empty = (
            transaction.first_load and self.options.data_save_mode is DataSaveMode.ERROR_WHEN_DATA_EXISTS
        )
        for table, target in self.targets(transaction).items():
            if must_be_empty and target.found and self.server.rows(f"SELECT 1 FROM {target.name} LIMIT 1"):
                with api.about_table(table):
                    raise ConfigError(
                        f"{target.options.database}.{target.options.table} has rows. "
                        "Empty it, or change data_save_mode.",
                        option="data_save_mode",
                    )

    def prepare(self) -> None:
        self.server.rows("SELECT 1")

    def targets(self, transaction: Transaction) -> dict[api.TableId, Target]:
        """As the server has them now. Tables that go to one place share its Target."""
        by_name: dict[str, Target] = {}
        targets = {}
        for table in self.tables:
            if not table.columns or table.id in self.left_out:
                continue
            with api.about_table(table.id):
                target = plan_target(
                    self.server, self.options_for(table), table, first_load=transaction.first_load
                )
                targets[table.id] = shared = by_name.setdefault(target.name, target)
                if (shared.types, shared.options.primary_key) != (target.types, target.options.primary_key):
                    raise ConfigError(
                        f"table {table.id} shares {target.options.table}, but has other columns. "
                        "Put ${table_name} in `table`.",
                        option="table",
                    )
        return targets

    def create_writer(self, context: api.WriterContext) -> api.SinkWriter:
        return StagingWriter(self.server, context, self.targets(context.transaction))

    def create_aggregated_committer(self, transaction: Transaction) -> api.SinkAggregatedCommitter:
        return _Committer(self, transaction)

    def discard_staged(self, transaction: Transaction) -> None:
        prefix = literal(f"{STAGING}{transaction.scope}_")
        for database, name in self.server.rows(
            f"SELECT database, name FROM system.tables WHERE startsWith(name, {prefix})"
        ):
            if transaction.covers(name.removeprefix(STAGING)):
                self.server.remove(f"DROP TABLE IF EXISTS {quoted(database, name)}")


class _Committer(api.SinkAggregatedCommitter):
    def __init__(self, sink: ClickhouseSink, transaction: Transaction) -> None:
        self._sink = sink
        self._transaction = transaction

    def combine(self, infos: Sequence[Json]) -> Json:
        server, loads = self._sink.server, []
        targets = {target.name: target for target in self._sink.targets(self._transaction).values()}
        for number, (name, target) in enumerate(targets.items()):
            staged = [info[name] for info in infos if name in info]
            if any(types != target.types for _, types in staged):
                raise api.TransientError(f"the columns of {name} changed during the load.")
            if staged or target.overwrites or not target.found:
                ready = f"{STAGING}{self._transaction.name}_ready_{number}"
                loads.append(asdict(load.prepare(server, target, ready, [stage for stage, _ in staged])))
        return {"url": server.url, "loads": loads}

    def commit(self, info: Json) -> None:
        sink = self._sink
        # The staging is on one server, so no other will do.
        is_there = sink.options.urls == [info["url"]]
        server = sink.server if is_there else Server(sink.options, sink.job, info["url"])
        for described in info["loads"]:
            load.publish(server, load.Load(**described))
