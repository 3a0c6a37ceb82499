"""Staging in PostgreSQL, where the sink's own tables must not stop a target's logical replication.

A publication of all tables, or of a schema, takes in every new table. A subscriber that lacks one stops at
its first row, and its slot then holds the log.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, Stage, staged_name
from seatunnel_connectors.jdbc.dialects.base.table_staging import TableStaging
from seatunnel_connectors.jdbc.dialects.postgres import copy as postgres_copy
from seatunnel_core.api import ConfigError, TableId

_SCHEMA_PUBLICATIONS_SINCE = 150000


class PostgresStaging(TableStaging):
    """Fills stages by COPY, and keeps them out of publications."""

    def location_for(self, table: TableId) -> TableId:
        return replace(table, schema=self.staging_schema or table.schema)

    def create_stage(self, connection: Connection, stage: Stage) -> None:
        create, *rest = self.ddl.create_table(stage.id, self.stage_shape(stage))
        if _covering(connection, self.sql.literal(stage.id.schema or "")):
            create = create.replace("CREATE TABLE", "CREATE UNLOGGED TABLE", 1)  # which is never published
        for statement in (create, *rest):
            connection.execute(statement)

    def copy_in(self, connection: Connection, stage: Stage, columns: Sequence[pa.Array]) -> None:
        names = [SEQUENCE, KIND, *map(staged_name, range(len(stage.native_types)))]
        arrays = list(columns)
        native_types = ["bigint", "smallint", *stage.native_types]
        if not pc.max(arrays[1]).as_py():  # all are inserts, which is the default
            del names[1], arrays[1], native_types[1]
        with connection.explained():
            into = f"{self.sql.quote_table(stage.id)} ({', '.join(names)})"
            postgres_copy.copy_in(connection.raw, into, arrays, native_types)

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
