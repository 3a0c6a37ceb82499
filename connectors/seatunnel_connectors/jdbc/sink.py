"""The Jdbc sink."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc import commit
from seatunnel_connectors.jdbc.dialect import Dialect, dialect_for
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_connectors.jdbc.target import Target, target_id
from seatunnel_core.api import (
    BadValueError,
    Batch,
    Capabilities,
    ConfigError,
    DataSaveMode,
    Dataset,
    Guarantee,
    Json,
    RowKind,
    SchemaSaveMode,
    Sink,
    SinkAggregatedCommitter,
    SinkWriter,
    Table,
    Transaction,
    WriterContext,
)

_ENDS_A_TRANSACTION = re.compile(r"(?is)(\s|--[^\n]*|/\*.*?\*/)*+(begin|commit|end|rollback)\b")


class JdbcSink(Sink[JdbcSinkOptions]):
    """Writes to a database. Rows are staged, then all its tables change in one transaction."""

    @cached_property
    def dialect(self) -> Dialect:
        return dialect_for(self.options, self.job)

    def get_capabilities(self) -> Capabilities:
        return Capabilities(Guarantee.EXACTLY_ONCE, save_modes=frozenset({*SchemaSaveMode, *DataSaveMode}))

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        options = self.options_for(table)
        names = (
            self.dialect.tables_in(options.query, written=True)
            if options.query
            else [target_id(options, table)]
        )
        return [self.dialect.dataset(name) for name in names]

    def check_config(self) -> None:
        options, _ = self.options, self.dialect.url
        if not (options.query or options.table or options.generate_sink_sql):
            raise ConfigError("one of 'table', 'generate_sink_sql = true' and 'query' is required. Add it.")
        if options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING and not options.custom_sql:
            raise ConfigError(
                "CUSTOM_PROCESSING needs the option 'custom_sql'. Add it.", option="data_save_mode"
            )
        if any(map(_ENDS_A_TRANSACTION.match, self.dialect.split_statements(options.custom_sql or ""))):
            raise ConfigError(
                "it runs inside the load's transaction. Remove BEGIN and COMMIT.", option="custom_sql"
            )

    def check_table(self, table: Table) -> None:
        Target.of(self.dialect, self.options_for(table), table)

    def check_target(self, transaction: Transaction) -> None:
        self.targets(transaction)

    def create_writer(self, context: WriterContext) -> SinkWriter:
        return _StagingWriter(self.dialect, context, self.targets(context.transaction))

    def create_aggregated_committer(self, transaction: Transaction) -> SinkAggregatedCommitter:
        return _Committer(self, transaction)

    def discard_staged(self, transaction: Transaction) -> None:
        self.dialect.discard_staging(transaction)

    def targets(self, transaction: Transaction) -> dict[str, Target]:
        """By input table id, each checked against the database as it is now."""
        with self.dialect.connect("inspect") as connection:
            return {str(table.id): self._target(connection, table, transaction) for table in self.tables}

    def _target(self, connection: Any, table: Table, transaction: Transaction) -> Target:
        options = self.options_for(table)
        target = Target.of(self.dialect, options, table)
        if options.query or (
            transaction.first_load and options.schema_save_mode is SchemaSaveMode.RECREATE_SCHEMA
        ):
            return target
        if "${" in target.id.name:
            raise ConfigError(
                f"the name {target.id.name!r} has a variable with no value. Pass it with -i.", option="table"
            )
        if (stored := self.dialect.find_table(connection, target.id)) is None:
            if options.schema_save_mode in (
                SchemaSaveMode.ERROR_WHEN_SCHEMA_NOT_EXIST,
                SchemaSaveMode.IGNORE,
            ):
                raise ConfigError(
                    f"there is no table {target.id.name!r}. Create it.", option="schema_save_mode"
                )
            return target
        if (
            transaction.first_load
            and options.data_save_mode is DataSaveMode.ERROR_WHEN_DATA_EXISTS
            and connection.execute(f"SELECT 1 FROM {target.sql_name} LIMIT 1").fetchone()
        ):
            raise ConfigError(
                f"the table {target.id.name!r} already holds rows. Empty it.", option="data_save_mode"
            )
        return target.into(stored)


class _StagingWriter(SinkWriter):
    def __init__(self, dialect: Dialect, context: WriterContext, targets: dict[str, Target]) -> None:
        self._dialect = dialect
        self._context = context
        self._targets = targets
        self._staging = dialect.open_staging(context.transaction)
        self._stages: dict[str, Json] = {}

    def write(self, batch: Batch) -> None:
        table_id = str(batch.table.id)
        target = self._targets[table_id]
        kinds = pa.repeat(pa.scalar(0, pa.int8()), len(batch)) if batch.kinds is None else batch.kinds
        # A removal needs only its key.
        removes = pc.and_(
            pc.is_in(kinds, pa.array([RowKind.UPDATE_BEFORE, RowKind.DELETE], pa.int8())), bool(target.keys)
        )
        columns = [kinds]
        for name, array in zip(batch.table.names, batch.data.columns, strict=True):
            native_type, required = target.column_rules(name)
            if array.null_count and (required or name in target.keys):
                refused = array.is_null() if name in target.keys else pc.and_not(array.is_null(), removes)
                if refused.true_count:
                    reason = f"the value is NULL, but this is a key or NOT NULL column of {target.id.name!r}."
                    raise BadValueError(reason, refused.index(True).as_py(), name)
            columns.append(self._dialect.to_storable(array, name, native_type))
        name = self._staging.load(f"{self._context.name}_{list(self._targets).index(table_id)}", columns)
        stage = self._stages.setdefault(table_id, {"name": name, "count": 0, "has_changes": False})
        stage["count"] += len(batch)
        stage["has_changes"] |= bool(pc.max(kinds).as_py())

    def prepare_commit(self) -> Json:
        return {"staging": self._staging.location, "stages": self._stages}

    def close(self) -> None:
        self._staging.close()


class _Committer(SinkAggregatedCommitter):
    def __init__(self, sink: JdbcSink, transaction: Transaction) -> None:
        self._sink = sink
        self._transaction = transaction

    def combine(self, infos: Sequence[Json]) -> Json:
        dialect, targets = self._sink.dialect, self._sink.targets(self._transaction)
        # Every table is made ready before any is loaded, since several inputs may share one.
        by_name = {dialect.fold(target.sql_name): target for target in reversed(targets.values())}
        readying = dict.fromkeys(
            sql for target in reversed(by_name.values()) for sql in self._make_ready(target)
        )
        statements = [{"sql": sql} for sql in readying] + [
            statement | {"table": table_id, "count": stage["count"]}
            for table_id, target in targets.items()
            for stage in (info["stages"][table_id] for info in infos if table_id in info["stages"])
            for statement in target.load(stage["name"], has_changes=stage["has_changes"])
        ]
        load = {
            "url": dialect.url,
            "staging": infos[0]["staging"] if infos else None,
            "statements": statements,
        }
        commit.rehearse(dialect, self._transaction, load)
        return load

    def commit(self, info: Json) -> None:
        dialect = dialect_for(self._sink.options.model_copy(update={"url": info["url"]}), self._sink.job)
        commit.commit(dialect, self._transaction, info)

    def _make_ready(self, target: Target) -> list[str]:
        options, first_load = target.options, self._transaction.first_load
        if options.query:
            return []
        statements = []
        if first_load and options.schema_save_mode is SchemaSaveMode.RECREATE_SCHEMA:
            statements.append(f"DROP TABLE IF EXISTS {target.sql_name}")
        if target.stored is None and target.table.columns:
            statements += target.create()
        if first_load and target.stored and options.data_save_mode is DataSaveMode.DROP_DATA:
            statements.append(f"DELETE FROM {target.sql_name}")
        if first_load and options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING:
            statements += target.dialect.split_statements(options.custom_sql or "")
        return statements
