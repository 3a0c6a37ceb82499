"""Keeps the sink's own tables from stopping a target's logical replication.

A publication of all tables, or of a schema, takes in every new table. A subscriber that lacks one stops at
its first row, and its slot then holds the log.
"""

from __future__ import annotations

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_core.api import ConfigError

_SCHEMA_PUBLICATIONS_SINCE = 150000


def covering(connection: Connection, schema_literal: str) -> tuple[str, bool] | None:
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


def check_markers(connection: Connection, schema_literal: str, create: str) -> None:
    """Raise if a subscriber may get a table of markers that it lacks. Markers must outlive a crash."""
    if not (publication := covering(connection, schema_literal)):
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
