"""The Hbase sink."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from contextlib import closing

from seatunnel_connectors.hbase.client import Client
from seatunnel_connectors.hbase.options import HbaseSinkOptions
from seatunnel_connectors.hbase.stage import CellWriter
from seatunnel_core import api
from seatunnel_core.api import ConfigError, RowKind, SchemaSaveMode, Table, TableId
from seatunnel_core.kit import ColumnChange
from seatunnel_core.kit.table_sink import Destination, Load, Marker, SaveModes, Stage, TableSink, Target

_creating = threading.Lock()  # two writers would race to create one table


class HbaseSink(TableSink[HbaseSinkOptions]):
    """Writes rows to an HBase table, by key."""

    key_option = "rowkey_column"
    marks_every_commit = False  # nothing is staged, and a row that is written twice is there once

    def check_config(self) -> None:
        if len(self.options.rowkey_column) > 1 and self.options.rowkey_delimiter is None:
            raise ConfigError(
                "keys such as 1, 23 and 12, 3 would become one row. "
                'Set rowkey_delimiter, to "" if the parts have fixed widths.',
                option="rowkey_column",
            )

    def get_capabilities(self) -> api.Capabilities:
        # A delete has the server's time, and would hide every later row with a lower version.
        kinds = {RowKind.INSERT} if self.options.version_column else set(RowKind)
        return api.Capabilities(
            api.Guarantee.REPEAT_SAFE,
            frozenset(kinds),
            save_modes=frozenset({SchemaSaveMode.ERROR_WHEN_SCHEMA_NOT_EXIST}),
            column_changes=frozenset(ColumnChange) - {ColumnChange.RENAME},  # a cell needs no preparation
        )

    def get_reach(self) -> api.Reach:
        return api.Reach.ANY_HOST

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [self.options_for(table).dataset()]

    def locate(self, table: Table) -> TableId:
        return TableId(self.options_for(table).table)

    def check_table(self, table: Table) -> None:
        super().check_table(table)
        options = self.options_for(table)
        if options.version_column:
            table.column(options.version_column, "version_column")
        options.columns(table)

    def connect(self) -> Destination[HbaseSinkOptions]:
        return _Gateway(self)


class _Gateway(Destination[HbaseSinkOptions]):
    """The sink's primitives. Each input table has a client of its own, since it may have another `url`."""

    def __init__(self, sink: HbaseSink) -> None:
        super().__init__(sink.options, sink.job)
        self._sink = sink
        self._tables = {sink.locate(table): table for table in sink.tables}
        """For each target, a table that goes to it."""
        self._clients: dict[TableId, Client] = {}
        """By input table, for those that are being written."""

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def describe(self, target: TableId) -> dict[str, str] | None:
        table = self._tables.get(target)  # one that is not planned is looked at when it is written
        if table is None:
            return {}
        with self._looking_at(table) as client:
            return {} if client.exists() else None

    def has_rows(self, target: TableId) -> bool:
        with self._looking_at(self._tables[target]) as client:
            return not client.is_empty()

    def read_markers(self, target: TableId, transaction: api.Transaction) -> None:
        return None

    def check(self, target: Target[HbaseSinkOptions]) -> None:
        if target.exists:
            with self._looking_at(target.table) as client:
                client.check_families(_families(target.options, target.table), "family_name")

    def open_stage(self, target: Target[HbaseSinkOptions], name: str, context: api.WriterContext) -> Stage:
        return CellWriter(self._open_table)

    def list_stages(self, prefix: str) -> Iterable[str]:
        return []

    def prepare(self, target: Target[HbaseSinkOptions], load: Load) -> None:
        if load.creates and not load.stages:
            with self._looking_at(target.table) as client:
                _make_ready(client, target.options, target.table)

    def publish(self, load: Load, marker: Marker) -> None:
        raise AssertionError("`prepare` leaves nothing to publish")

    def _open_table(self, table: Table) -> tuple[HbaseSinkOptions, Client]:
        """The table's options, and a client whose target is ready for it."""
        options = self._sink.options_for(table)
        if table.id not in self._clients:
            self._clients[table.id] = Client(options, self.job)
            _make_ready(self._clients[table.id], options, table)
        return options, self._clients[table.id]

    def _looking_at(self, table: Table) -> closing[Client]:
        """A client for a moment, so that a job of many tables does not keep a socket for each."""
        return closing(Client(self._sink.options_for(table), self.job))


def _make_ready(client: Client, options: HbaseSinkOptions, table: Table) -> None:
    """Create a table's target, or check its families."""
    with _creating:
        if SaveModes.of(options, first_load=True).may_create and not client.exists():
            client.create(_families(options, table))
        else:
            client.check_families(_families(options, table), "family_name")


def _families(options: HbaseSinkOptions, table: Table) -> set[str]:
    return {column.partition(":")[0] for column in options.columns(table).values()}
