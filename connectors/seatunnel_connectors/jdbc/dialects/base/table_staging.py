"""Staging in tables of the target's own database."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection, RefusalError, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.staging import (
    KIND,
    SEQUENCE,
    Stage,
    StageWriter,
    Staging,
    staged_name,
)
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_core.api import BadValueError, Json, Key, TableId, Transaction
from seatunnel_core.kit.arrays import first_failure
from seatunnel_core.kit.staging import StagingLostError, leftovers


class TableStaging(Staging):
    """Keeps each stage in a table. A dialect adds its bulk path, `copy_in`."""

    copies_keys: ClassVar[bool] = False
    """Whether a stage from `create_like` has its table's keys from the start."""

    @property
    def staging_schema(self) -> str | None:
        """The sink's option of that name."""
        return (
            self.client.options.staging_schema if isinstance(self.client.options, JdbcSinkOptions) else None
        )

    @abstractmethod
    def copy_in(self, connection: Connection, stage: Stage, columns: Sequence[pa.Array]) -> None:
        """Append rows by the bulk path. Raises RefusalError if one would not be kept as it is."""

    def refused_column(
        self, connection: Connection, stage: Stage, row: Sequence[pa.Array], refusal: RefusalError
    ) -> str | None:
        """The staged column for which `copy_in` has refused this one row, if that can be told."""
        named = re.search(r"""(?i)column (?:\S*\.)?['"`]?(c\d+)\b""", refusal.context)
        return named[1] if named else None

    def flush(self, connection: Connection, stage: Stage) -> None:
        """Make all that this connection has staged durable."""

    def stage_shape(self, stage: Stage) -> StoredTable:
        """The table for a stage. It has a key only if it will be read in pages."""
        values = (StoredColumn(staged_name(n), native) for n, native in enumerate(stage.native_types))
        columns = (
            StoredColumn(SEQUENCE, "BIGINT", stage.paged),
            StoredColumn(KIND, "SMALLINT DEFAULT 0"),
            *values,
        )
        return StoredTable(columns, (Key("", (SEQUENCE,)),) if stage.paged else ())

    def create_stage(self, connection: Connection, stage: Stage) -> None:
        """Create a stage's table."""
        for statement in self.ddl.create_table(stage.id, self.stage_shape(stage)):
            connection.execute(statement)

    def create_like(
        self, connection: Connection, stage: Stage, table: TableId, columns: Sequence[str]
    ) -> None:
        """Create a stage's table like one that `can_replace` allows. If it raises, none is left."""
        raise NotImplementedError

    def open_staging(self, transaction: Transaction) -> StageWriter:
        return TableStageWriter(self)

    def attach_staging(self, connection: Connection, location: Json, stages: Sequence[TableId]) -> None:
        if missing := set(stages) - set(self.catalog.list_internal(connection)):
            raise StagingLostError(self.client.url, missing.pop())

    def leftovers(self, transaction: Transaction, names: Sequence[str]) -> set[str]:
        """Those of these names that `name_for` has given to this transaction's run or to an older one."""
        return set(leftovers(transaction, names, INTERNAL_PREFIX))

    def discard_staging(self, transaction: Transaction) -> None:
        with self.client.connect("commit") as connection:
            for table in self.find_leftovers(connection, transaction):
                connection.execute(f"DROP TABLE {self.sql.quote_table(table)}")

    def find_leftovers(self, connection: Connection, transaction: Transaction) -> list[TableId]:
        """The tables of this transaction's run and of older runs."""
        tables = self.catalog.list_internal(connection)
        names = self.leftovers(transaction, [table.name for table in tables])
        return [table for table in tables if table.name in names]


class TableStageWriter(StageWriter):
    """Writes stages that are tables. Each batch commits by itself, so a stalled writer holds no lock."""

    def __init__(self, staging: TableStaging) -> None:
        self._staging = staging
        self._connection = staging.client.connect("stage")
        self._last: Stage | None = None
        self._alike: set[TableId] = set()

    def create(self, stage: Stage) -> str:
        self._staging.create_stage(self._connection, stage)
        self._last = stage
        return self._staging.sql.quote_table(stage.id)

    def create_like(self, stage: Stage, table: TableId, columns: Sequence[str]) -> str | None:
        with suppress_refusal():
            if self._staging.can_replace(self._connection, table):
                self._staging.create_like(self._connection, stage, table, columns)
                self._last = stage
                self._alike.add(stage.id)
                return self._staging.sql.quote_table(stage.id)
        return None

    def add_flag(self, stage: Stage) -> None:
        flag = staged_name(len(stage.native_types) - 1)
        self._connection.execute(
            f"ALTER TABLE {self._staging.sql.quote_table(stage.id)} ADD {flag} SMALLINT DEFAULT 0"
        )

    def load(self, stage: Stage, columns: Sequence[pa.Array]) -> None:
        refusals: list[RefusalError] = []

        def attempt(rows: range, keep: bool = False) -> None:
            self._connection.begin()
            try:
                self._staging.copy_in(self._connection, stage, [c[rows.start : rows.stop] for c in columns])
            except RefusalError as error:
                refusals.append(error)
                self._connection.rollback()
                raise
            if keep:
                self._connection.commit()
            else:
                self._connection.rollback()

        try:
            attempt(range(len(columns[0])), keep=True)
        except RefusalError:
            if stage.id in self._alike and self._staging.copies_keys:
                raise
            row = first_failure(range(len(columns[0])), attempt, (RefusalError,))
            cells = [column[row : row + 1] for column in columns]
            named = self._staging.refused_column(self._connection, stage, cells, refusals[-1])
            reason = f"{refusals[-1].message}. Correct the value, or give the column another type."
            raise BadValueError(reason, row, named) from None

    def flush(self) -> None:
        if self._last:
            self._staging.flush(self._connection, self._last)

    def close(self) -> None:
        self._connection.close()
