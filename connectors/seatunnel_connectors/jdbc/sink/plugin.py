"""The Jdbc sink."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import pyarrow as pa

from seatunnel_connectors.jdbc import sql_text, windows
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect, dialect_for
from seatunnel_connectors.jdbc.options import ConnectionOptions, JdbcSinkOptions, JdbcSourceOptions
from seatunnel_connectors.jdbc.sink import commit, inspection, markers
from seatunnel_connectors.jdbc.sink.load import TableChanges, baseline_query, plan_load
from seatunnel_connectors.jdbc.sink.steps import first_row_as_text
from seatunnel_connectors.jdbc.sink.target import Target, cased, check_names, plan_targets, target_id
from seatunnel_connectors.jdbc.sink.writer import StagingWriter
from seatunnel_connectors.jdbc.source import relay
from seatunnel_connectors.jdbc.source.plugin import JdbcSource
from seatunnel_core.api import (
    Capabilities,
    Column,
    ConfigError,
    DataError,
    DataSaveMode,
    Dataset,
    Guarantee,
    Json,
    Reach,
    SchemaSaveMode,
    Sink,
    SinkAggregatedCommitter,
    SinkWriter,
    Table,
    TableId,
    Transaction,
    TransientError,
    Window,
    WriterContext,
    about_table,
)
from seatunnel_core.kit.continuity import TargetStatus
from seatunnel_core.kit.messages import warn_about_job


class JdbcSink(Sink[JdbcSinkOptions]):
    """Writes to a database. Rows are staged, then all its tables change in one transaction."""

    state_version = 2  # its commit infos have kinds of step that version 1 lacks
    held: tuple[Transaction, Connection] | None = None
    """The rehearsal of the last load, if its transaction is still open."""

    @cached_property
    def dialect(self) -> Dialect:
        return dialect_for(self.options, self.job)

    def get_capabilities(self) -> Capabilities:
        return Capabilities(
            Guarantee.EXACTLY_ONCE,
            save_modes=frozenset({*SchemaSaveMode, *DataSaveMode}),
            unchanged_cells=self.dialect.alters_columns,
        )

    def get_reach(self) -> Reach:
        return self.dialect.reach

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        target = target_id(self.dialect, self.options_for(table), table)
        return [self.dialect.dataset(target)] if target.name else []

    def check_config(self) -> None:
        options, dialect = self.options, self.dialect
        dialect.check_url()
        if not (options.query or options.table or options.generate_sink_sql):
            raise ConfigError("one of 'table', 'generate_sink_sql = true' and 'query' is required. Add it.")
        is_custom = options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING
        if is_custom and not options.custom_sql:
            raise ConfigError(
                "CUSTOM_PROCESSING needs the option 'custom_sql'. Add it.", option="data_save_mode"
            )
        sql_text.check_undoable(dialect, options.query or "", "query")
        sql_text.check_undoable(dialect, (is_custom and options.custom_sql) or "", "custom_sql")
        can_recreate = dialect.transactional_ddl or (dialect.renames_tables and not is_custom)
        if options.schema_save_mode is SchemaSaveMode.RECREATE_SCHEMA and not (can_recreate or options.query):
            raise ConfigError(
                "here a failed load could not bring the old table back. Use data_save_mode = DROP_DATA.",
                option="schema_save_mode",
            )
        recreates = options.schema_save_mode is SchemaSaveMode.RECREATE_SCHEMA
        if options.query and (recreates or options.data_save_mode is not DataSaveMode.APPEND_DATA):
            message = "with `query` the save modes do nothing. Use `table`, or remove them."
            warn_about_job(ConfigError(message, option="query"))

    def check_table(self, table: Table) -> None:
        with about_table(table.id):
            check_names(self.dialect, self.options_for(table), table)
            if (window := self.job.window) and window.column:
                windows.check_column(table.column(window.column), window)

    def check_window(self, window: Window) -> None:
        if self.options.query:
            raise ConfigError("a `query` cannot replace a partition. Use `table`.", option="query")
        if not window.column and self.options.data_save_mode is not DataSaveMode.CUSTOM_PROCESSING:
            raise ConfigError(
                "it must know which rows a partition replaces. Set env.dagster.partitions.column."
            )

    def create_source(self, table: Table) -> JdbcSource | None:
        written, window = self.options_for(table), self.job.window
        target = target_id(self.dialect, written, table)
        if not target.name or (window and not window.column):
            return None
        with self.dialect.connect("describe") as connection:
            query = f"SELECT * FROM {self.dialect.quote_table(self.dialect.locate(connection, target))}"
        if window and window.column:
            kind = table.column(window.column).type if table.columns else pa.string()
            column = Column(cased(written, window.column), kind)
            query += f" WHERE {windows.condition(self.dialect, column, window)}"
        shared = {name: getattr(written, name) for name in ConnectionOptions.model_fields}
        return JdbcSource(JdbcSourceOptions.model_construct(query=query, **shared), self.job)

    def prepare(self) -> None:
        self.dialect.connect("inspect").close()

    def check_target(self, transaction: Transaction) -> None:
        with self.dialect.connect("inspect") as connection:
            targets = self._targets(connection, transaction)
            for home in {markers.beside(self.dialect.location_for(target.id)) for target in targets}:
                if not self.dialect.find_table(connection, home):
                    [create] = self.dialect.create_table(home, markers.SHAPE)
                    self.dialect.check_staging(connection, home, create)

    def inspect_targets(self, transaction: Transaction) -> Mapping[TableId, TargetStatus]:
        with self.dialect.connect("inspect") as connection:
            return inspection.inspect(self.dialect, connection, self._inputs(), transaction)

    def take_baselines(self, transaction: Transaction, tables: Collection[TableId]) -> Mapping[TableId, str]:
        with self.dialect.connect("inspect") as connection:
            return {
                target.mappings[0].table.id: first_row_as_text(
                    connection, baseline_query(self.dialect, target)
                )
                for target in self._targets(connection, transaction)
                if target.found
                and (target.empties or target.recreates)
                and any(mapping.table.id in tables for mapping in target.mappings)
            }

    def needs_window(self) -> bool:
        return windows.is_named_in(self.options)

    def accept_raw(self, encoding: str, transaction: Transaction) -> Collection[TableId]:
        if encoding != self.dialect.raw_encoding:
            return ()
        with self.dialect.connect("inspect") as connection:
            mappings = [
                mapping for target in self._targets(connection, transaction) for mapping in target.mappings
            ]
        return [mapping.table.id for mapping in mappings if relay.can_write(self.dialect, mapping)]

    def create_writer(self, context: WriterContext) -> SinkWriter:
        return StagingWriter(self.dialect, context, self.ready_targets(context.transaction))

    def create_aggregated_committer(self, transaction: Transaction) -> SinkAggregatedCommitter:
        return _Committer(self, transaction)

    def discard_staged(self, transaction: Transaction) -> None:
        self.release()
        self.dialect.discard_staging(transaction)

    def release(self) -> None:
        held, self.held = self.held, None
        if held:
            held[1].close()

    def ready_targets(self, transaction: Transaction, *, at_gate: bool = False) -> list[Target]:
        """Each checked against the database as it is now, and with a schema to stage in."""
        with self.dialect.connect("inspect") as connection:
            targets = self._targets(connection, transaction)
            for target in targets:
                if at_gate and target.found and not target.recreates:
                    written = {
                        column.name for mapping in target.mappings for column in mapping.columns.values()
                    }
                    target.sequences = self.dialect.advance_sequences(connection, target.id, written)
                old = target.found.columns if target.found and not target.recreates else ()
                for mapping in () if target.options.query else target.mappings:
                    if new := [c for c in mapping.table.columns if mapping.columns[c.name] not in old]:
                        with about_table(mapping.table.id):
                            self.dialect.create_namespace(connection, target.id, new)
            if self.options.staging_schema and targets:
                self.dialect.create_namespace(connection, self.dialect.location_for(targets[0].id), [])
            return targets

    def _inputs(self) -> list[tuple[Table, JdbcSinkOptions]]:
        return [(table, self.options_for(table)) for table in self.tables]

    def _targets(self, connection: Connection, transaction: Transaction) -> list[Target]:
        named = self.options.table
        return plan_targets(
            self.dialect,
            connection,
            self._inputs(),
            first_load=transaction.first_load,
            may_share=bool(self.options.query or (named and "${table_" not in named)),
        )


class _Committer(SinkAggregatedCommitter):
    def __init__(self, sink: JdbcSink, transaction: Transaction) -> None:
        self._sink = sink
        self._transaction = transaction

    def combine(self, infos: Sequence[Json]) -> Json:
        sink, transaction = self._sink, self._transaction
        sink.release()
        if not (targets := sink.ready_targets(transaction, at_gate=True)):
            return None
        mappings = {mapping.table.id: mapping for target in targets for mapping in target.mappings}
        parts: dict[TableId, TableChanges] = {}
        bare = sink.dialect.bare_type
        for written in (table for info in infos for table in info["tables"]):
            table = TableId(*written["of"])
            # The values were checked against these types, and the server would round them to others.
            if [*map(bare, written["types"])] != [*map(bare, mappings[table].native_types)]:
                raise TransientError(f"the target of table {table} changed during the load.")
            part = TableChanges(written["stages"], written["truncated"], written["alterations"])
            if table not in parts:
                parts[table] = part
            elif any(one.truncated or one.alterations for one in (part, parts[table])):
                raise DataError(f"table {table} was truncated or altered while several subtasks wrote it.")
            else:
                parts[table].stages += part.stages
        stages = [stage for part in parts.values() for stage in part.stages]
        load = plan_load(sink.dialect, transaction, targets, parts)
        staging = infos[0]["staging"] if infos else None
        info = commit.describe(sink.dialect, transaction, load, [t.id for t in targets], staging, stages)
        if connection := commit.rehearse(sink.dialect, transaction, load, info):
            sink.held = transaction, connection
        return info

    def commit(self, info: Json) -> None:
        sink = self._sink
        held = sink.held[1] if sink.held and sink.held[0] == self._transaction else None
        try:
            if info is None:
                return
            commit.commit(sink.dialect.at(info["url"]), self._transaction, info, held)
        finally:
            sink.release()

    def abort(self, info: Json) -> None:
        self._sink.release()
