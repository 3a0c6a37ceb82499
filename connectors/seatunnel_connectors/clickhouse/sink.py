"""The Clickhouse sink."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, cached_property

import pyarrow as pa

from seatunnel_connectors.clickhouse import claims, markers
from seatunnel_connectors.clickhouse.client import Client, DeniedError, literal, quoted
from seatunnel_connectors.clickhouse.infos import ClickhouseInfos
from seatunnel_connectors.clickhouse.load import Publication, prepare, publish
from seatunnel_connectors.clickhouse.options import (
    ClickhouseOptions,
    ClickhouseSinkOptions,
    ClickhouseSourceOptions,
)
from seatunnel_connectors.clickhouse.source import ClickhouseSource
from seatunnel_connectors.clickhouse.stage import StagingTable
from seatunnel_connectors.clickhouse.target import STAGING, Route, find
from seatunnel_connectors.clickhouse.values import ClickhouseTypes
from seatunnel_core import api
from seatunnel_core.api import Guarantee, Table, TableId, Transaction
from seatunnel_core.kit.table_sink import Destination, Load, Marker, Stage, TableSink, Target


class ClickhouseSink(TableSink[ClickhouseSinkOptions]):
    """Writes to ClickHouse in Arrow. Rows are staged on the server, and published at the commit."""

    state_version = 2
    key_option = "primary_key"
    stage_prefix = STAGING
    marks_every_commit = False  # there are no transactions: each stage records how far it has got
    info_format = ClickhouseInfos()

    @cached_property
    def _client(self) -> Client:
        return Client(self.options, self.job, reads_own_writes=True)

    def get_capabilities(self) -> api.Capabilities:
        guarantee = Guarantee.EXACTLY_ONCE if self.options.is_exactly_once else Guarantee.AT_LEAST_ONCE
        return replace(super().get_capabilities(), guarantee=guarantee, row_kinds=frozenset(api.RowKind))

    def get_reach(self) -> api.Reach:
        return api.Reach.ANY_HOST

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        options = self.options_for(table)
        return [options.dataset(options.database, options.table)]

    def locate(self, table: Table) -> TableId:
        options = self.options_for(table)
        return TableId(options.table, options.database)

    def written_part(self, table: Table) -> Table:
        options = self.options_for(table)
        table = table.select(options.fields, "fields") if options.fields else table
        # A column that a new table is ordered by, or that its engine's clauses name, may not be Nullable.
        required = {*(options.primary_key or table.key()), *re.findall(r"\w+", options.table_engine or "")}
        columns = (replace(c, nullable=False) if c.name in required else c for c in table.columns)
        return replace(table, columns=tuple(columns))

    def create_source(self, table: Table) -> ClickhouseSource:
        target = self.locate(table)
        found = find(self._client, target.database or "", target.name)
        # Such an engine keeps the older versions of a row until it happens to merge them.
        final = " FINAL" if found and "Replacing" in found.engine else ""
        shared = {name: getattr(self.options_for(table), name) for name in ClickhouseOptions.model_fields}
        written = self.written_part(table).columns if table.columns else ()
        options = ClickhouseSourceOptions.model_construct(
            sql=f"SELECT * FROM {_name(target)}{final}",
            binary_columns=[column.name for column in written if pa.types.is_binary(column.type)],
            **shared,
        )
        return ClickhouseSource(options, self.job)

    def prepare(self) -> None:
        self._client.rows("SELECT 1")

    def connect(self) -> Destination[ClickhouseSinkOptions]:
        return _Server(self.options, self.job, self._client)


class _Server(Destination[ClickhouseSinkOptions]):
    """The sink's primitives. It lasts for one step of a run, and looks each target up only once."""

    def __init__(self, options: ClickhouseSinkOptions, job: api.JobContext, client: Client) -> None:
        super().__init__(options, job)
        self.types = ClickhouseTypes(client.time_zone)
        self._client = client
        self._find = cache(lambda target: find(client, target.database or "", target.name))
        self._numbers = itertools.count()
        self._listed: list[list[str]] = []

    def exists(self, target: TableId) -> bool:
        return self._find(target) is not None

    def describe(self, target: TableId) -> dict[str, str] | None:
        if not self.exists(target):
            return None
        described = self._client.rows(f"DESCRIBE TABLE {_name(target)}")
        return {column: kind for column, kind, origin, *_ in described if origin in ("", "DEFAULT")}

    def has_rows(self, target: TableId) -> bool:
        return bool(self._client.rows(f"SELECT 1 FROM {_name(target)} LIMIT 1"))

    def may_have_rows(self, target: TableId) -> bool:
        found = self._find(target)
        with suppress(DeniedError):
            return not (found and found.holds_rows) or self.has_rows(target)  # a read may empty a queue
        return True

    def read_markers(self, target: TableId, transaction: Transaction) -> Sequence[Marker] | None:
        found, database = self._find(target), target.database or ""
        # The markers are on one server, and the next of several would have others.
        if len(self.options.urls) > 1 and found and not (found.is_local_tree or "Shared" in found.engine):
            return None
        if not markers.may_keep(self._client, database):
            return None
        return markers.read(self._client, database, target.name, found, transaction) if found else []

    def keeps_one_row_per_key(self, target: TableId, key: Sequence[str]) -> bool:
        found = self._find(target)
        engine = found.engine if found else self.options.table_engine or ""
        upserts = self.options.upserts or any(entry.table_mode for entry in self.options.per_table)
        return bool(key and upserts) or "Replacing" in engine

    def fingerprint(self, target: TableId) -> str:
        if not (found := find(self._client, target.database or "", target.name)):
            return "missing"
        # A part is named by its partition, its first and last insert, its merges and its last mutation.
        numbers = "arrayMap(toInt64OrZero, splitByChar('_', substring(_part, length(_partition_id) + 2)))"
        last, name = f"max(greatest({numbers}[2], {numbers}[4]))", _name(target)
        query = f"SELECT _partition_id, {last} FROM {name} GROUP BY _partition_id ORDER BY _partition_id"
        if not found.engine.endswith("MergeTree") or found.keeps_every_row:
            query = f"SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM {name}"
        return hashlib.sha256(repr((found.uuid, self._client.rows(query))).encode()).hexdigest()

    def check(self, target: Target[ClickhouseSinkOptions]) -> None:
        self._route(target)

    def open_stage(
        self, target: Target[ClickhouseSinkOptions], name: str, context: api.WriterContext
    ) -> Stage:
        return StagingTable(self._route(target), name, context)

    def list_stages(self, prefix: str) -> Iterable[str]:
        # A claim goes with the stage that its comment names.
        owner = f"if(startsWith(name, {literal(claims.PREFIX)}), comment, name)"
        self._listed = self._client.rows(
            f"SELECT database, name, {owner} AS stage FROM system.tables "
            f"WHERE startsWith(name, {literal(STAGING)}) AND startsWith(stage, {literal(prefix)})"
        )
        return [stage for _, _, stage in self._listed]

    def drop_stages(self, names: Sequence[str]) -> None:
        for database, name, stage in self._listed:
            if stage in names:
                self._client.remove(f"DROP TABLE IF EXISTS {quoted(database, name)}")

    def prepare(self, target: Target[ClickhouseSinkOptions], load: Load) -> Load:
        ready = f"{STAGING}{target.transaction.name}_ready_{next(self._numbers)}"
        publication = prepare(self._route(target), ready, load.stages)
        return replace(load, details=[self._client.url, asdict(publication)])

    def publish(self, load: Load, marker: Marker) -> None:
        url, publication = load.details
        if self._client.urls != [url]:  # the staging is on one server, so no other will do
            self._client = Client(
                self.options.model_copy(update={"host": url}), self.job, reads_own_writes=True
            )
        publish(self._client, Publication(**publication))
        if marker.lineage:
            markers.write(self._client, load.target.database or "", load.target.name, marker)

    def _route(self, target: Target[ClickhouseSinkOptions]) -> Route:
        return Route(self._client, target, self._find(target.id))


def _name(target: TableId) -> str:
    return quoted(target.database or "", target.name)
