"""Staging in MySQL and MariaDB, where a new table is filled under a hidden name and then renamed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection, LockTimeoutError, ensure, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, Part, Rename, Stage, staged_name
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.base.table_staging import TableStaging
from seatunnel_connectors.jdbc.dialects.mysql import bulk as mysql_bulk
from seatunnel_connectors.jdbc.dialects.mysql import successors
from seatunnel_core.api import Key, SeaTunnelError, TableId, Transaction, TransientError

_PROOF = StoredTable((StoredColumn(SEQUENCE, "BIGINT"),), (Key("", (SEQUENCE,)),))
"""The shape of a table that only has to exist. Some servers refuse one with no key."""


class MySqlStaging(TableStaging):
    """Fills stages by LOAD DATA, and reveals new tables with one RENAME TABLE, which is atomic."""

    renames_tables = True
    copies_keys = True

    def location_for(self, table: TableId) -> TableId:
        return replace(table, database=self.staging_schema or table.database)

    def stage_shape(self, stage: Stage) -> StoredTable:
        # InnoDB keeps a key in any case, but must rebuild a table to drop one that has a name.
        return super().stage_shape(replace(stage, paged=not stage.may_become_table))

    def copy_in(self, connection: Connection, stage: Stage, columns: Sequence[pa.Array]) -> None:
        mysql_bulk.load(self.sql, connection, self.sql.quote_table(stage.id), columns, stage.native_types)

    def can_replace(self, connection: Connection, table: TableId) -> bool:
        return successors.can_replace(self.sql, connection, table)

    def create_like(
        self, connection: Connection, stage: Stage, table: TableId, columns: Sequence[str]
    ) -> None:
        name = self.sql.quote_table(stage.id)
        changes = [
            *(
                f"RENAME COLUMN {self.sql.quote(column)} TO {staged_name(n)}"
                for n, column in enumerate(columns)
            ),
            f"AUTO_INCREMENT = {successors.next_number(self.sql, connection, table)}",
        ]
        connection.execute(f"CREATE TABLE {name} LIKE {self.sql.quote_table(table)}")
        try:
            connection.execute(f"ALTER TABLE {name} {', '.join(changes)}")
            connection.execute(f"ALTER TABLE {name} ADD {SEQUENCE} BIGINT, ADD {KIND} SMALLINT DEFAULT 0")
        except SeaTunnelError:
            connection.execute(f"DROP TABLE {name}")
            raise

    def adopt(self, part: Part, hidden: TableId) -> list[str]:
        name = self.sql.quote_table(part.stage)
        names = (f"RENAME COLUMN {staged_name(n)} TO {self.sql.quote(c)}" for n, c in enumerate(part.columns))
        return [
            f"ALTER TABLE {name} DROP {SEQUENCE}, DROP {KIND}",
            f"ALTER TABLE {name} {', '.join(names)}",
            f"RENAME TABLE {name} TO {self.sql.quote_table(hidden)}",
        ]

    def reveal(self, connection: Connection, transaction: Transaction, renames: Sequence[Rename]) -> None:
        """No marker can share a transaction with a rename, so an empty table is renamed too, as proof."""
        pending = replace(renames[0].hidden, name=f"{INTERNAL_PREFIX}{transaction.name}_pending")
        done = replace(pending, name=f"{INTERNAL_PREFIX}{transaction.name}_done")
        if self.catalog.find_table(connection, done) is not None:
            return
        self.attach_staging(connection, None, [rename.hidden for rename in renames])
        if renames[0].succeeds and not self._may_swap(connection, renames):
            return
        [create] = self.ddl.create_table(pending, _PROOF)
        ensure(partial(self.catalog.find_table, connection, pending), partial(connection.execute, create))
        moves = self._moves(connection, renames)
        while True:
            listed = (" TO ".join(map(self.sql.quote_table, move)) for move in [(pending, done), *moves])
            try:
                connection.execute(f"RENAME TABLE {', '.join(listed)}")
                return
            except TransientError as error:
                if renames[0].succeeds and isinstance(error, LockTimeoutError):
                    return
                raise
            except SeaTunnelError:
                tried = moves
                moves = self._moves(connection, renames)
                if moves == tried:  # or else a name was taken since we looked
                    raise

    def _may_swap(self, connection: Connection, renames: Sequence[Rename]) -> bool:
        """Whether successors can take their places unnoticed. If so, the wait for a lock is made short."""
        with suppress_refusal():
            if successors.outwait_snapshots(connection) and all(
                self.can_replace(connection, one.table)
                and successors.are_alike(self.sql, connection, one.table, one.hidden)
                for one in renames
            ):
                for one in renames:
                    successors.catch_up_counter(self.sql, connection, one.table, one.hidden)
                connection.execute("SET lock_wait_timeout = 1")  # new readers queue behind the wait
                return True
        return False

    def _moves(self, connection: Connection, renames: Sequence[Rename]) -> list[tuple[TableId, TableId]]:
        """The old and the new name of each table to rename, by which names are taken now."""
        moves = []
        for rename in renames:
            hidden = rename.hidden
            table = rename.table
            if self.catalog.find_table(connection, table) is None:
                moves.append((hidden, table))
            elif rename.replaces:
                moves += [(table, replace(hidden, name=f"{hidden.name}_old")), (hidden, table)]
        return moves
