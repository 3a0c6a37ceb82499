"""The Jdbc sink."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from seatunnel_connectors.jdbc import sql_text, windows
from seatunnel_connectors.jdbc.client import Connection, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.registry import caveat_for, dialect_at, dialect_for
from seatunnel_connectors.jdbc.options import ConnectionOptions, JdbcSinkOptions, JdbcSourceOptions
from seatunnel_connectors.jdbc.sink import commit, inspection, markers
from seatunnel_connectors.jdbc.sink.direct import DirectRows
from seatunnel_connectors.jdbc.sink.execution import first_row_as_text
from seatunnel_connectors.jdbc.sink.load import baseline_query, plan_load
from seatunnel_connectors.jdbc.sink.staged import BULK_ROWS, TableChanges, WriterReport
from seatunnel_connectors.jdbc.sink.targets.planning import plan_targets
from seatunnel_connectors.jdbc.sink.targets.target import (
    Target,
    cased,
    check_names,
    keys_of,
    locate_target,
    takes_raw_rows,
    target_id,
    with_own_dots,
)
from seatunnel_connectors.jdbc.sink.writer import StagingWriter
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
    SinkAggregatedCommitter,
    SinkWriter,
    Source,
    Table,
    TableId,
    Transaction,
    TransientError,
    Window,
    WriterContext,
    about_table,
)
from seatunnel_core.kit import ColumnChange, TableMode
from seatunnel_core.kit.continuity import TargetStatus
from seatunnel_core.kit.messages import warn_about_job
from seatunnel_core.kit.save_modes import SaveModes
from seatunnel_core.kit.staging import CommitLostError
from seatunnel_core.kit.tables.modes import SinkWithModes, end_column


class JdbcSink(SinkWithModes[JdbcSinkOptions]):
    """Writes to a database. Rows are staged, then all its tables change in one transaction."""

    state_version = 2  # its commit infos have kinds of step that version 1 lacks
    held: tuple[Transaction, Connection] | None = None
    """The rehearsal of the last load, if its transaction is still open."""
    direct: DirectRows | None = None
    """What the first writer of this epoch may have put straight into the targets."""

    @cached_property
    def dialect(self) -> Dialect:
        """The dialect of the sink's URL."""
        return dialect_for(self.options, self.job)

    def options_for(self, table: Table) -> JdbcSinkOptions:
        options = super().options_for(table)
        if "." not in table.id.name:
            return options
        return options.model_copy(update={"table": super().options_for(with_own_dots(table)).table})

    def get_capabilities(self) -> Capabilities:
        return Capabilities(
            Guarantee.EXACTLY_ONCE,
            save_modes=frozenset({*SchemaSaveMode, *DataSaveMode}),
            unchanged_cells=self.dialect.ddl.alters_columns,
            column_changes=self._column_changes(),
            native_text=None if self.options.query else self.dialect.types.kind,
            table_modes=frozenset(TableMode if self.dialect.loader.keeps_versions else [TableMode.mirror]),
            starts_tables_alone=True,
        )

    def _column_changes(self) -> frozenset[ColumnChange]:
        """What `alterations.follow` accepts. A target that several tables share accepts nothing."""
        if self.options.query or not SaveModes.of(self.options, first_load=False).may_create:
            return frozenset()
        return frozenset(ColumnChange if self.dialect.ddl.alters_columns else [ColumnChange.ADD])

    def get_caveat(self) -> str | None:
        return caveat_for(self.options)

    def suits_any_parallelism(self) -> bool:
        # A table with one stage is not copied again, so only a mirror of many gains from more writers.
        return len(self.tables) > 1 and self.options.table_mode is TableMode.mirror

    def get_reach(self) -> Reach:
        return self.dialect.client.reach

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        target = target_id(self.dialect, self.options_for(table), table)
        return [self.dialect.client.dataset(target)] if target.name else []

    def check_config(self) -> None:
        options = self.options
        dialect = self.dialect
        dialect.client.check_url()
        has_modes = self.has_table_modes()
        if has_modes and options.query:
            raise ConfigError("a table mode writes the table itself. Use `table` instead.", option="query")
        if not (options.query or options.table or options.generate_sink_sql or has_modes):
            raise ConfigError("one of 'table', 'generate_sink_sql = true' and 'query' is required. Add it.")
        is_custom = options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING
        if is_custom and not options.custom_sql:
            raise ConfigError(
                "CUSTOM_PROCESSING needs the option 'custom_sql'. Add it.", option="data_save_mode"
            )
        if options.query:
            sql_text.check_undoable(dialect, sql_text.one_statement(dialect, options.query, "query"), "query")
        if is_custom:
            sql_text.check_undoable(dialect, options.custom_sql or "", "custom_sql")
        can_recreate = dialect.ddl.transactional_ddl or (dialect.staging.renames_tables and not is_custom)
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

    def get_key(self, table: Table) -> tuple[str, ...]:
        return keys_of(self.options_for(table), table)

    def check_window(self, window: Window) -> None:
        if self.options.query:
            raise ConfigError("a `query` cannot replace a partition. Use `table`.", option="query")
        if not window.column and self.options.data_save_mode is not DataSaveMode.CUSTOM_PROCESSING:
            raise ConfigError(
                "it must know which rows a partition replaces. Set env.dagster.partitions.column."
            )

    def create_source(self, table: Table) -> Source[Any] | None:
        from seatunnel_connectors.jdbc.source.plugin import JdbcSource  # a load need not wait for it

        written = self.options_for(table)
        window = self.job.window
        target = target_id(self.dialect, written, table)
        if not target.name or (window and not window.column):
            return None
        with self.dialect.client.connect("describe") as connection:
            located = locate_target(self.dialect, connection, table, written, self._every_input())
        query = f"SELECT * FROM {self.dialect.sql.quote_table(located)}"
        if end := end_column(written.table_mode):
            query += f" WHERE {self.dialect.sql.quote(end)} IS NULL"
        if window and window.column:
            kind = table.column(window.column).type if table.columns else pa.string()
            column = Column(cased(written, window.column), kind)
            query += f" WHERE {windows.condition(self.dialect, column, window)}"
        shared = {name: getattr(written, name) for name in ConnectionOptions.model_fields}
        source = JdbcSource(JdbcSourceOptions.model_construct(query=query, **shared), self.job)
        source.dialect.types.written = {cased(written, column.name): column.type for column in table.columns}
        return source

    def prepare(self) -> None:
        self.dialect.client.connect("inspect").close()

    def check_target(self, transaction: Transaction) -> None:
        with self.dialect.client.connect("inspect") as connection:
            targets = self._targets(connection, transaction)
            for marker_table in {markers.table_for(self.dialect, target.id) for target in targets}:
                if not self.dialect.catalog.find_table(connection, marker_table):
                    create = self.dialect.ddl.create_table(marker_table, markers.SHAPE)[-1]
                    self.dialect.staging.check_staging(connection, marker_table, create)

    def inspect_targets(self, transaction: Transaction) -> Mapping[TableId, TargetStatus]:
        with self.dialect.client.connect("inspect") as connection:
            return inspection.inspect(
                self.dialect, connection, self._inputs(), self._every_input(), transaction
            )

    def take_baselines(self, transaction: Transaction, tables: Collection[TableId]) -> Mapping[TableId, str]:
        with self.dialect.client.connect("inspect") as connection:
            return {
                target.first_input: first_row_as_text(connection, baseline_query(self.dialect, target))
                for target in self._targets(connection, transaction)
                if target.found
                and (target.empties or target.recreates or target.is_whole)
                and any(mapping.table.id in tables for mapping in target.mappings)
            }

    def needs_window(self) -> bool:
        return windows.is_named_in(self.dialect, self.options.query, self.options.custom_sql)

    def accept_raw(self, encoding: str, transaction: Transaction) -> Collection[TableId]:
        if encoding != self.dialect.reader.raw_encoding:
            return ()
        with self.dialect.client.connect("inspect") as connection:
            mappings = [
                mapping for target in self._targets(connection, transaction) for mapping in target.mappings
            ]
        return [mapping.table.id for mapping in mappings if takes_raw_rows(self.dialect, mapping)]

    def create_writer(self, context: WriterContext) -> SinkWriter:
        direct = None
        if context.subtask == 0 and context.transaction.may_be_lost and not self.job.distributed:
            self.direct = direct = DirectRows(self.dialect, context.transaction)
        return StagingWriter(self.dialect, context, self.ready_targets(context.transaction), direct)

    def create_aggregated_committer(self, transaction: Transaction) -> SinkAggregatedCommitter:
        return _Committer(self, transaction)

    def can_combine_again(self, transaction: Transaction) -> bool:
        if self.dialect.ddl.transactional_ddl:
            return True
        with self.dialect.client.connect("inspect") as connection:  # a hidden table is made of its stages
            return not any(
                t.is_new or t.may_be_replaced(self.dialect) for t in self._targets(connection, transaction)
            )

    def discard_staged(self, transaction: Transaction) -> None:
        self.release()
        if self.direct:
            self.direct.close()
        self.dialect.staging.discard_staging(transaction)

    def release(self) -> None:
        """Roll back the rehearsed load, if its transaction is still open."""
        held = self.held
        self.held = None
        if held:
            held[1].close()

    def ready_targets(
        self, transaction: Transaction, changed: Mapping[TableId, int] | None = None
    ) -> list[Target]:
        """Plan the targets against the database as it is now, and create the schemas and types they need.

        The gate tells which input tables have `changed`, with their staged rows. Their targets get what only
        a load needs.
        """
        with self.dialect.client.connect("inspect") as connection:
            targets = self._targets(connection, transaction)
            for target in () if changed is None else _touched(targets, changed):
                written = {column.name for one in target.mappings for column in one.columns.values()}
                target.sequences = self.dialect.loader.advance_sequences(connection, target.id, written)
                target.constraints = self.dialect.catalog.find_constraints(connection, target.id)
                if (
                    target.may_be_replaced(self.dialect)
                    and (changed or {}).get(target.first_input, 0) >= BULK_ROWS
                ):
                    with suppress_refusal():
                        target.is_replaceable = self.dialect.staging.can_replace(connection, target.id)
                if self.left_out:
                    others = target.referrers.keys() - {other.id for other in targets}
                    target.left_behind = {
                        child: self.dialect.catalog.find_constraints(connection, child)
                        for child in others
                        if target.referrers[child]
                    }
            for target in targets:
                if not target.options.query:
                    self._create_namespace(connection, target)
            if self.options.staging_schema and targets:
                self.dialect.ddl.create_namespace(
                    connection, self.dialect.staging.location_for(targets[0].id), []
                )
            return targets

    def _create_namespace(self, connection: Connection, target: Target) -> None:
        """Create the schema and the types that the target's new columns need."""
        old = target.found.columns if target.found and not target.recreates else ()
        for mapping in target.mappings:
            if new := [column for column in mapping.table.columns if mapping.columns[column.name] not in old]:
                with about_table(mapping.table.id):
                    self.dialect.ddl.create_namespace(connection, target.id, new)

    def _inputs(self) -> list[tuple[Table, JdbcSinkOptions]]:
        return [(table, self.options_for(table)) for table in self.tables]

    def _every_input(self) -> set[TableId]:
        """With those that this run goes without."""
        return {*(table.id for table in self.tables), *self.left_out}

    def _targets(self, connection: Connection, transaction: Transaction) -> list[Target]:
        named = self.options.table
        return plan_targets(
            self.dialect,
            connection,
            self._inputs(),
            self._every_input(),
            transaction,
            may_share=bool(self.options.query or (named and "${table_" not in named)),
        )


class _Committer(SinkAggregatedCommitter):
    """Plans and rehearses an epoch's load at the gate, and applies it after the decision."""

    def __init__(self, sink: JdbcSink, transaction: Transaction) -> None:
        self._sink = sink
        self._transaction = transaction

    def combine(self, infos: Sequence[Json]) -> Json:
        sink = self._sink
        transaction = self._transaction
        sink.release()
        reports = [WriterReport.from_json(info) for info in infos]
        changed = Counter[TableId]()
        for report in reports:
            changed.update({table: sum(s.count for s in one.stages) for table, one in report.tables.items()})
        if not (targets := sink.ready_targets(transaction, changed)):
            return None
        changes = _merge(sink.dialect, targets, reports)
        stages = [stage.id for one in changes.values() for stage in one.stages]
        load = plan_load(sink.dialect, transaction, targets, changes)
        location = reports[0].location if reports else None
        info = commit.describe(sink.dialect, transaction, load, [t.id for t in targets], location, stages)
        info.has_direct_rows = any(one.direct for one in changes.values())
        begun = sink.direct.connection if sink.direct else None
        if info.has_direct_rows and begun is None:
            raise CommitLostError("the load's transaction has ended before the gate.")
        if connection := commit.rehearse(sink.dialect, transaction, info, begun):
            sink.held = transaction, connection
        return info.to_json()

    def commit(self, info: Json) -> None:
        sink = self._sink
        held = sink.held[1] if sink.held and sink.held[0] == self._transaction else None
        try:
            if info is None:
                return
            decided = commit.CommitInfo.from_json(info)
            commit.commit(dialect_at(decided.url, sink.dialect), self._transaction, decided, held)
        finally:
            sink.release()

    def abort(self, info: Json) -> None:
        self._sink.release()


def _touched(targets: Sequence[Target], changed: Collection[TableId]) -> list[Target]:
    """The existing targets whose rows the load may change, if only by a cascade."""
    children = {child for target in targets for child in target.referrers}
    touched = []
    for target in targets:
        has_changes = any(mapping.table.id in changed for mapping in target.mappings)
        if not target.is_new and (has_changes or target.is_whole or target.empties or target.id in children):
            touched.append(target)
    return touched


def _merge(
    dialect: Dialect, targets: Sequence[Target], reports: Sequence[WriterReport]
) -> dict[TableId, TableChanges]:
    """What all the writers did to each table. Raises if a target is no longer as they found it."""
    mappings = {mapping.table.id: mapping for target in targets for mapping in target.mappings}
    bare = dialect.types.bare_type
    merged: dict[TableId, TableChanges] = {}
    for report in reports:
        for table, changes in report.tables.items():
            # The values were checked against these types, and the server would round them to others.
            if list(map(bare, changes.types)) != list(map(bare, mappings[table].native_types)):
                raise TransientError(f"the target of table {table} changed during the load.")
            if table not in merged:
                merged[table] = changes
            elif changes.has_events or merged[table].has_events:
                raise DataError(f"table {table} was truncated or altered while several subtasks wrote it.")
            else:
                merged[table].stages += changes.stages
                merged[table].direct += changes.direct
    return merged
