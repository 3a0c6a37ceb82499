"""The statements of a load into MySQL or MariaDB."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.loading import Loader
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, StagedColumns
from seatunnel_core.api import SeaTunnelError, TransientError

_NO_NAMED_LOCKS = re.compile(r"(?i)GET_LOCK")
"""Galera refuses named locks, in these words."""


class MySqlLoader(Loader):
    """Upserts and deletes by joins, and keeps overwrites apart by a named lock."""

    idle_timeout_sql = "SET wait_timeout = 5"

    def append(self, table: str, rows: str, columns: Mapping[str, str]) -> str:
        # InnoDB reads a stage in its order anyway, and a sort with no key fails on long JSON values.
        return super().append(table, rows, columns).removesuffix(f" ORDER BY {SEQUENCE}")

    def upsert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        # ON DUPLICATE KEY would also overwrite another row that shares any unique value.
        changes = ", ".join(f"kept.{name} = staged.{value}" for name, value in layout.others.items())
        update = f"UPDATE ({rows}) staged JOIN {table} kept ON {self.same_key('kept', layout)} SET {changes}"
        insert = self.insert_missing(table, rows, layout)
        return [update, insert] if changes else [insert]

    def delete(self, table: str, rows: str, layout: StagedColumns) -> str:
        return f"DELETE {table} FROM ({rows}) staged JOIN {table} ON {self.same_key(table, layout)}"

    def update_from(self, stage: str, found: str, changes: Mapping[str, str]) -> str:
        settings = ", ".join(f"{name} = {value}" for name, value in changes.items())
        # The limit keeps the query from being merged into an update of the table that it reads.
        rows = f"({found} LIMIT {2**63})"
        return f"UPDATE {stage} JOIN {rows} found ON {SEQUENCE} = found.stage_row SET {settings}"

    def overwrite_lock(self, name: str) -> str | None:
        # The lock ends with the connection, which closes after the commit.
        seconds = math.ceil(self.client.options.timeout)
        lock = f"GET_LOCK(SHA2({self.sql.literal(INTERNAL_PREFIX + name)}, 224), {seconds})"
        return f"SELECT 1 FROM DUAL WHERE {lock} = 1"

    def take_lock(self, connection: Connection, query: str) -> bool:
        try:
            return super().take_lock(connection, query)
        except TransientError:
            raise
        except SeaTunnelError as error:
            if not _NO_NAMED_LOCKS.search(error.message):
                raise
            return True
