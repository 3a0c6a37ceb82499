"""What a source's enumerator and readers share during one run."""

from __future__ import annotations

from dataclasses import dataclass, replace

from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.position import Position, Tracked
from seatunnel_connectors.cdc.snapshot import Snapshot
from seatunnel_core.api import Json, TableId


@dataclass
class CaptureRun:
    """The database, the tables and the first snapshot. All who use it are in one process."""

    database: Database
    tables: dict[TableId, Tracked]
    """The captured tables, as the sinks know them."""
    snapshot: Snapshot | None = None
    """The first one, if the enumerator has taken it for the readers."""
    left: Json = None
    """If the run resumes that one, what earlier runs had yet to copy, as `Snapshot.left` gave it."""

    def restore(self, stored: Json) -> Position:
        """A stored position, without the tables that the job no longer names.

        A table whose `text_columns` have changed since is marked as needing a snapshot.
        """
        database = self.database
        mode = database.options.startup
        # A start from which nothing was committed is forgotten once the job asks for another.
        if not stored or stored.get("startup", mode) != mode:
            return Position({})
        position = Position.from_json(database.dialect, stored)
        position.tables = {table: one for table, one in position.tables.items() if database.wants(table)}
        for table, one in position.tables.items():
            if any(database.as_asked(column) != column for column in one.table.columns):
                position.tables[table] = replace(one, since=None)
        return position

    def starting_position(self, stored: Json) -> Position:
        """Where a reader starts: a stored position, with the tables that this run has added."""
        position = self.restore(stored)
        position.tables = self.tables | {table: one for table, one in position.tables.items() if one.loaded}
        return position
