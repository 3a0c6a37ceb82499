"""Copies a stage's chunks into a table, and decides whether one that was cut short may be sent again.

The table drops a repeated chunk only while it remembers the chunk's token. It forgets that after so many
other inserts and, if it is replicated, after so many seconds.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from seatunnel_connectors.clickhouse.client import (
    STALE,
    Client,
    DeniedError,
    insert_settings,
    literal,
    quoted,
)
from seatunnel_connectors.clickhouse.target import BEGUN, CHUNK, ROW, TableInfo
from seatunnel_core.api import DataError

# A repeated insert is recognised block by block, so a chunk has to make the same one block each time.
_AS_ONE_BLOCK = {"max_threads": 1, "min_insert_block_size_rows": 1 << 40, "min_insert_block_size_bytes": 0}


@dataclass(frozen=True)
class Gauge:
    """How far a table has come at one moment. The last two are 0 if the user may not know."""

    seconds: int
    rows: int
    inserts: int


@dataclass(frozen=True)
class Copier:
    """Copies the chunks of one stage into one table."""

    client: Client
    database: str
    table: str
    found: TableInfo
    stage: str
    columns: Sequence[str]

    def copy(self, chunk: str, rows: int, *, deduplicates: bool) -> None:
        """Insert one chunk, which has that many rows, as one block."""
        columns = ", ".join(map(quoted, self.columns))
        # In the same statement, since the next one may reach another replica.
        is_whole = f"(SELECT throwIf(count() != {rows}, {literal(STALE)}) {self._from(chunk)}) = 0"
        self.client.run(
            f"INSERT INTO {quoted(self.database, self.table)} ({columns}) "
            f"SELECT {columns} {self._from(chunk)} AND {is_whole} ORDER BY {ROW}",
            # Behind another engine, a second try may spread its rows in another way. It gets a new token.
            **insert_settings(f"{self.stage}_{chunk}" if deduplicates else None),
            **_AS_ONE_BLOCK,
            insert_deduplicate=1,
            insert_distributed_sync=1,
            deduplicate_blocks_in_dependent_materialized_views=1,
        )

    def gauge(self) -> Gauge:
        """Measure the table now, so that a later run can tell what has happened to it since."""
        rows = inserts = 0
        with suppress(DeniedError):
            rows = self._number(f"SELECT count() FROM {quoted(self.database, self.table)}")
            # Each insert takes the next number: of the table, or of its partition if it is replicated.
            where = f"database = {literal(self.database)} AND table = {literal(self.table)} AND active"
            lasts = (
                f"SELECT max(max_block_number) + 1 AS n FROM system.parts WHERE {where} GROUP BY partition_id"
            )
            inserts = self._number(f"SELECT {'max' if self.found.is_local_tree else 'sum'}(n) FROM ({lasts})")
        return Gauge(self._number("SELECT toUnixTimestamp(now())"), rows, inserts)

    def check_repeat(self, chunk: str, rows: int, before: Gauge) -> None:
        """Raise unless the chunk is certain to be there once after another copy. `before` is of the first."""
        now = self.gauge()
        is_remembered = now.inserts - before.inserts <= self.found.window(self.client)
        if not self.found.is_local_tree:
            seconds = self.found.setting(self.client, "replicated_deduplication_window_seconds")
            is_remembered &= now.seconds - before.seconds < int(seconds)
        has_no_other_writer = now.rows and now.rows - before.rows in (0, rows)
        if is_remembered or (
            self.found.keeps_every_row and (has_no_other_writer or not self._has_any(chunk))
        ):
            return
        stage = quoted(self.database, self.stage)
        raise DataError(
            f"a copy of {rows} rows into {self.database}.{self.table} was cut short, and the table no longer "
            f"remembers whether it got them. They are in partition {chunk} of {self.stage}. If the table has "
            f"them, run ALTER TABLE {stage} DROP PARTITION ID {literal(chunk)}. To copy them anyway, run "
            f"ALTER TABLE {stage} MODIFY COMMENT {literal(BEGUN)}. Then run the job again."
        )

    def _has_any(self, chunk: str) -> bool:
        row = f"cityHash64(toString(tuple({', '.join(map(quoted, self.columns))})))"
        alike = f"{row} IN (SELECT {row} {self._from(chunk)})"
        return bool(
            self.client.rows(f"SELECT 1 FROM {quoted(self.database, self.table)} WHERE {alike} LIMIT 1")
        )

    def _from(self, chunk: str) -> str:
        return f"FROM {quoted(self.database, self.stage)} WHERE {CHUNK} = {int(chunk)}"

    def _number(self, query: str) -> int:
        return int(self.client.rows(query)[0][0])
