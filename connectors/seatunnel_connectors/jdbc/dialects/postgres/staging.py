"""Staging in PostgreSQL, where the sink's own tables must not stop a target's logical replication.

A publication of all tables, or of a schema, takes in every new table. A subscriber that lacks one stops at
its first row, and its slot then holds the log.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.staging import (
    KIND,
    SEQUENCE,
    Part,
    Rename,
    Stage,
    StageWriter,
    staged_name,
)
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn
from seatunnel_connectors.jdbc.dialects.base.table_staging import TableStageWriter, TableStaging
from seatunnel_connectors.jdbc.dialects.postgres import copy as postgres_copy
from seatunnel_connectors.jdbc.dialects.postgres import open_loads
from seatunnel_connectors.jdbc.dialects.postgres.ddl import PostgresDdl
from seatunnel_connectors.jdbc.dialects.postgres.successors import Successors
from seatunnel_core.api import BadValueError, ConfigError, TableId, Transaction, TransientError

_SCHEMA_PUBLICATIONS_SINCE = 150000
_DROPPED_AT_ONCE = 50


class PostgresStaging(TableStaging):
    """Fills stages by COPY, and keeps them out of publications."""

    ddl: PostgresDdl

    def location_for(self, table: TableId) -> TableId:
        return replace(table, schema=self.staging_schema or table.schema)

    def create_stage(self, connection: Connection, stage: Stage) -> None:
        create, *rest = self.ddl.create_table(stage.id, self.stage_shape(stage))
        if stage.may_be_lost or self._is_published(connection, stage.id):
            create = create.replace("CREATE TABLE", "CREATE UNLOGGED TABLE", 1)  # which is never published
        for statement in (create, *rest):
            connection.execute(statement)

    def _is_published(self, connection: Connection, table: TableId) -> bool:
        return bool(_covering(connection, self.sql.literal(table.schema or "")))

    def open_staging(self, transaction: Transaction) -> StageWriter:
        return _FreezingWriter(self, transaction)

    def copy_in(
        self, connection: Connection, stage: Stage, columns: Sequence[pa.Array], *, freeze: bool = False
    ) -> None:
        names = [SEQUENCE, KIND, *map(staged_name, range(len(stage.native_types)))]
        arrays = list(columns)
        native_types = ["bigint", "smallint", *stage.native_types]
        if not pc.max(arrays[1]).as_py():  # all are inserts, which is the default
            del names[1], arrays[1], native_types[1]
        with connection.explained():
            into = f"{self.sql.quote_table(stage.id)} ({', '.join(names)})"
            postgres_copy.copy_in(connection.raw, into, arrays, native_types, freeze=freeze)

    def flush(self, connection: Connection, stage: Stage) -> None:
        # A commit that writes something, and waits, puts all earlier ones on disk too.
        connection.begin()
        connection.execute("SET LOCAL synchronous_commit = on")
        connection.execute(
            f"COMMENT ON TABLE {self.sql.quote_table(stage.id)} IS 'Rows waiting for a commit'"
        )
        connection.commit()

    def check_staging(self, connection: Connection, markers: TableId, create: str) -> None:
        _check_markers(connection, self.sql.literal(markers.schema or ""), create)

    def discard_staging(self, transaction: Transaction) -> None:
        with self.client.connect("commit") as connection:
            open_loads.end_all(self.sql, connection, transaction)
            names = [self.sql.quote_table(table) for table in self.find_leftovers(connection, transaction)]
            for start in range(0, len(names), _DROPPED_AT_ONCE):
                connection.execute(f"DROP TABLE {', '.join(names[start : start + _DROPPED_AT_ONCE])}")

    def can_replace(self, connection: Connection, table: TableId) -> bool:
        if any(self._is_published(connection, one) for one in {table, self.location_for(table)}):
            return False
        return Successors(self, self.ddl).can_replace(connection, table)

    def create_like(
        self, connection: Connection, stage: Stage, table: TableId, columns: Sequence[str]
    ) -> None:
        Successors(self, self.ddl).create_stage(connection, stage.id, table, columns)

    def build_successor(
        self, connection: Connection, table: TableId, hidden: TableId, parts: Sequence[Part]
    ) -> None:
        Successors(self, self.ddl).build(connection, table, hidden, parts)

    def reveal(self, connection: Connection, transaction: Transaction, renames: Sequence[Rename]) -> None:
        Successors(self, self.ddl).swap(connection, renames)

    def begin_direct(self, transaction: Transaction) -> Connection:
        connection = self.client.connect("rehearse")
        with ExitStack() as on_failure:
            on_failure.enter_context(connection)
            open_loads.begin(self.sql, connection, transaction)
            on_failure.pop_all()
        return connection

    def takes_direct(self, connection: Connection, table: TableId, key: Sequence[str]) -> bool:
        names = f"ARRAY[{', '.join(map(self.sql.literal, key))}]::name[]"
        has_key = f"""EXISTS (
            SELECT FROM pg_index WHERE indrelid = t.oid AND indisunique AND indisvalid AND indimmediate
                AND indpred IS NULL AND indexprs IS NULL AND indnatts = {len(key)} AND indnatts = (
                    SELECT count(*) FROM pg_attribute
                    WHERE attrelid = t.oid AND attnum = ANY (indkey) AND attname = ANY ({names})))"""
        query = f"""
            SELECT 1 FROM pg_class t WHERE oid = {self.sql.literal(self.sql.quote_table(table))}::regclass
                AND relkind = 'r' AND NOT (relhastriggers OR relhasrules OR relhassubclass OR relrowsecurity)
                AND {has_key if key else "true"}"""
        return bool(connection.rows(query))

    def copy_direct(
        self,
        connection: Connection,
        table: TableId,
        columns: Sequence[StoredColumn],
        values: Sequence[pa.Array],
    ) -> None:
        into = f"{self.sql.quote_table(table)} ({self.sql.quote_all([column.name for column in columns])})"
        with connection.explained():
            postgres_copy.copy_in(connection.raw, into, values, [column.native for column in columns])


class _FreezingWriter(TableStageWriter):
    """Fills a stage that may become a table in one transaction, so that COPY can freeze its rows.

    The transaction ends when another stage's turn comes. It locks nothing but its stage.
    """

    _staging: PostgresStaging

    def __init__(self, staging: PostgresStaging, transaction: Transaction) -> None:
        super().__init__(staging)
        self._transaction = transaction
        self._filling: TableId | None = None
        self._frozen: dict[TableId, bool] = {}
        """For each stage that has rows, whether all are frozen."""

    def create(self, stage: Stage) -> str:
        self._stop_filling()
        return super().create(stage)

    def create_like(self, stage: Stage, table: TableId, columns: Sequence[str]) -> str | None:
        self._stop_filling()
        return super().create_like(stage, table, columns)

    def is_frozen(self, stage: Stage) -> bool:
        return self._frozen.get(stage.id, False)

    def load(self, stage: Stage, columns: Sequence[pa.Array]) -> None:
        if self._filling != stage.id:
            self._stop_filling()
            if stage.fills_at_once and stage.id not in self._frozen:
                self._start_filling(stage)
        self._frozen[stage.id] = self._filling is not None
        if self._filling is None:
            return super().load(stage, columns)
        try:
            return self._staging.copy_in(self._connection, stage, columns, freeze=True)
        except RefusalError:
            self._connection.rollback()
            self._filling = None
        try:
            super().load(stage, columns)  # only to name the row: the earlier batches are gone
        except BadValueError as error:
            error.fatal = True
            raise
        raise TransientError("the database has refused some rows, and then taken them.")

    def _start_filling(self, stage: Stage) -> None:
        open_loads.begin(self._staging.sql, self._connection, self._transaction)
        self._connection.execute(f"TRUNCATE {self._staging.sql.quote_table(stage.id)}")
        self._filling = stage.id

    def _stop_filling(self) -> None:
        if self._filling:
            self._connection.commit()
            self._filling = None

    def flush(self) -> None:
        self._stop_filling()
        super().flush()


def _covering(connection: Connection, schema_literal: str) -> tuple[str, bool] | None:
    """A publication that takes in new tables of the schema, and whether it is one of all tables."""
    condition = "puballtables"
    if connection.raw.info.server_version >= _SCHEMA_PUBLICATIONS_SINCE:
        condition += f""" OR oid IN (
            SELECT pnpubid FROM pg_publication_namespace JOIN pg_namespace n ON n.oid = pnnspid
            WHERE nspname = {schema_literal})"""
    rows = connection.rows(
        f"SELECT pubname, puballtables FROM pg_publication WHERE {condition} ORDER BY 2 DESC"
    )
    return (rows[0][0], rows[0][1]) if rows else None


def _check_markers(connection: Connection, schema_literal: str, create: str) -> None:
    """Raise if a subscriber may get a table of markers that it lacks. Markers must outlive a crash."""
    if not (publication := _covering(connection, schema_literal)):
        return
    slot = connection.value("""
        SELECT slot_name FROM pg_replication_slots
        WHERE database = current_database() AND plugin = 'pgoutput'
            AND NOT starts_with(slot_name, 'seatunnel')""")
    if slot:
        name, takes_all = publication
        raise ConfigError(
            f"the publication {name!r} would take in the sink's table of commit markers, and a subscriber "
            f"that lacks it, such as that of the slot {slot!r}, would stop. "
            + ("Make" if takes_all else "Set staging_schema to a schema that is not published, or make")
            + f" the table yourself, first on each subscriber and then here: {create}",
            option="url",
        )
