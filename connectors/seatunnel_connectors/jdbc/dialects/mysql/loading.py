"""The statements of a load into MySQL or MariaDB."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.loading import Loader
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, StagedColumns
from seatunnel_core.api import SeaTunnelError, TransientError

_NO_NAMED_LOCKS = re.compile(r"(?i)GET_LOCK")
"""Galera refuses named locks, in these words."""
_EPOCH = "TIMESTAMP '1970-01-01 00:00:00.000000'"


class MySqlLoader(Loader):
    """Upserts and deletes by joins, and keeps overwrites apart by a named lock."""

    idle_timeout_sql = "SET wait_timeout = 5"
    keeps_versions = True
    restore_checks = "SET foreign_key_checks = 1"

    def append(self, table: str, rows: str, columns: Mapping[str, str]) -> str:
        # InnoDB reads a stage in its order anyway, and a sort with no key fails on long JSON values.
        return super().append(table, rows, columns).removesuffix(f" ORDER BY {SEQUENCE}")

    def upsert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        # ON DUPLICATE KEY would also overwrite another row that shares any unique value.
        return self.update_and_insert(table, rows, layout)

    def update(
        self,
        table: str,
        rows: str,
        layout: StagedColumns,
        changes: Mapping[str, str],
        condition: str = "1 = 1",
    ) -> str:
        settings = ", ".join(f"kept.{name} = {value}" for name, value in changes.items())
        joined = f"({rows}) staged JOIN {table} kept ON {self.same_key('kept', layout)}"
        return f"UPDATE {joined} SET {settings} WHERE {condition}"

    def changed(self, table: str, rows: str, layout: StagedColumns) -> str:
        return _apart(super().changed(table, rows, layout))

    def together(self, statements: Sequence[str]) -> list[str]:
        return ["SET foreign_key_checks = 0", *statements, self.restore_checks] if statements else []

    def same_value(self, left: str, right: str, *, is_text: bool) -> str:
        return (
            f"{self.sql.unfolded(left)} <=> {self.sql.unfolded(right)}" if is_text else f"{left} <=> {right}"
        )

    def to_instant(self, microseconds: str) -> str:
        return f"TIMESTAMPADD(MICROSECOND, {microseconds}, {_EPOCH})"

    def to_microseconds(self, instant: str) -> str:
        return f"TIMESTAMPDIFF(MICROSECOND, {_EPOCH}, {instant})"

    def scrambled(self, value: str, native: str, length: int) -> str | None:
        if not re.match(r"(var)?char|\w*text", native):
            return None
        longer = f"CONCAT(CONVERT(LEFT(SHA2(RAND(), 224), 12) USING ascii), {value})"
        return f"LEFT({longer}, {length})" if length else longer

    def delete(self, table: str, rows: str, layout: StagedColumns) -> str:
        return f"DELETE {table} FROM ({rows}) staged JOIN {table} ON {self.same_key(table, layout)}"

    def update_from(self, stage: str, found: str, changes: Mapping[str, str]) -> str:
        settings = ", ".join(f"{name} = {value}" for name, value in changes.items())
        return f"UPDATE {stage} JOIN ({_apart(found)}) found ON {SEQUENCE} = found.stage_row SET {settings}"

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


def _apart(query: str) -> str:
    """The limit keeps a query from being merged into a statement that changes a table which it reads."""
    return f"{query} LIMIT {2**63}"
