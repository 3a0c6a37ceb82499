"""The Clickhouse sink."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property

from seatunnel_connectors.clickhouse import claims, load, markers
from seatunnel_connectors.clickhouse.client import DeniedError, Server, literal, quoted
from seatunnel_connectors.clickhouse.options import ClickhouseSinkOptions
from seatunnel_connectors.clickhouse.stage import StagingWriter
from seatunnel_connectors.clickhouse.target import STAGING, Found, Target, find, plan_target, written
from seatunnel_core import api
from seatunnel_core.api import ConfigError, DataSaveMode, Guarantee, Json, SchemaSaveMode, Table, Transaction
from seatunnel_core.kit.continuity import Contents, TargetStatus


class ClickhouseSink(api.Sink[ClickhouseSinkOptions]):
    """Writes to ClickHouse in Arrow. Rows are staged on the server, and published at the commit."""

    state_version = 2
    """Version 1 has neither the counts of staged rows nor a marker."""

    @cached_property
    def server(self) -> Server:
        return Server(self.options, self.job, reads_own_writes=True)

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

    def inspect_targets(self, transaction: Transaction) -> Mapping[api.TableId, TargetStatus]:
        statuses = {}
        for table in self.tables if transaction.lineage else ():
            if table.id not in self.left_out:
                with api.about_table(table.id):
                    statuses[table.id] = self._inspect(self.options_for(table), transaction)
        return statuses

    def _inspect(self, options: ClickhouseSinkOptions, transaction: Transaction) -> TargetStatus:
        server, database = self.server, options.database
        found = find(server, database, options.table)
        engine = found.engine if found else options.table_engine or ""
        is_keyed = (bool(options.primary_key) and options.support_upsert) or "Replacing" in engine
        # The markers are on one server, and the next of several would have others.
        is_in_one_place = not options.urls[1:] or not found or found.is_local_tree or "Shared" in found.engine
        kept = None
        if is_in_one_place and markers.may_keep(server, database):
            kept = markers.read(server, database, options.table, found, transaction) if found else []
        name, contents = f"{database}.{options.table}", self._contents(options, found)
        return TargetStatus(name, contents, kept, is_keyed, applies_deletes=bool(options.primary_key))

    def take_baselines(
        self, transaction: Transaction, tables: Collection[api.TableId]
    ) -> Mapping[api.TableId, str]:
        return {table.id: self.baseline_of(table) for table in self.tables if table.id in tables}

    def baseline_of(self, table: Table) -> str:
        """It changes with the target's rows, and not with a merge."""
        options = self.options_for(table)
        if not (found := find(self.server, options.database, options.table)):
            return "missing"
        # A part is named by its partition, its first and last insert, its merges and its last mutation.
        numbers = "arrayMap(toInt64OrZero, splitByChar('_', substring(_part, length(_partition_id) + 2)))"
        name = quoted(options.database, options.table)
        last = f"max(greatest({numbers}[2], {numbers}[4]))"
        query = f"SELECT _partition_id, {last} FROM {name} GROUP BY _partition_id ORDER BY _partition_id"
        if not found.engine.endswith("MergeTree") or found.keeps_every_row:
            query = f"SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM {name}"
        return hashlib.sha256(repr((found.uuid, self.server.rows(query))).encode()).hexdigest()

    def _contents(self, options: ClickhouseSinkOptions, found: Found | None) -> Contents:
        if not found:
            return Contents.MISSING
        with suppress(DeniedError):
            # Other engines keep no rows themselves, and a read may take rows out of a queue.
            first = f"SELECT 1 FROM {quoted(options.database, options.table)} LIMIT 1"
            if re.search("MergeTree$|Log$|^Memory$", found.engine) and not self.server.rows(first):
                return Contents.EMPTY
        return Contents.ROWS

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
        owner = f"if(startsWith(name, {literal(claims.PREFIX)}), comment, name)"
        for database, name, stage in self.server.rows(
            f"SELECT database, name, {owner} AS stage FROM system.tables "
            f"WHERE startsWith(name, {literal(STAGING)}) AND startsWith(stage, {prefix})"
        ):
            if transaction.covers(stage.removeprefix(STAGING)):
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
            if any(types != target.types for _, types, *_ in staged):
                raise api.TransientError(f"the columns of {name} changed during the load.")
            if staged or target.overwrites or not target.found:
                ready = f"{STAGING}{self._transaction.name}_ready_{number}"
                sent = {stage: rows[0] if rows else None for stage, _, *rows in staged}
                loads.append(asdict(load.prepare(server, target, ready, sent)))
        for table in self._sink.tables:
            baseline = self._transaction.baselines.get(str(table.id))
            if baseline and baseline != self._sink.baseline_of(table):
                raise api.TransientError(
                    f"the job reads and overwrites {self._sink.options_for(table).table}, which another "
                    "writer has changed since the run began. The overwrite would lose those changes."
                )
        marker = markers.note_of(self._transaction) if self._transaction.lineage else None
        return {"url": server.url, "loads": loads, "marker": marker}

    def commit(self, info: Json) -> None:
        sink = self._sink
        # The staging is on one server, so no other will do.
        is_there = sink.options.urls == [info["url"]]
        server = (
            sink.server if is_there else Server(sink.options, sink.job, info["url"], reads_own_writes=True)
        )
        for described in info["loads"]:
            load.publish(server, load.Load(**described))
        for described in info["loads"] if info.get("marker") else ():
            markers.write(server, described["database"], described["table"], info["marker"])
