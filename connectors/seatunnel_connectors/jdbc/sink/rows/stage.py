"""A stage and its target, as the statements of a load name them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, StagedColumns, staged_name
from seatunnel_connectors.jdbc.sink.staged import StagedRows
from seatunnel_connectors.jdbc.sink.steps import SOME_ROWS, ApplyStage, Step, about
from seatunnel_connectors.jdbc.sink.targets.target import ColumnMapping, Target
from seatunnel_core.api import RowKind, TableId
from seatunnel_core.kit.tables.modes import end_column

REMOVALS = f"({RowKind.UPDATE_BEFORE.value}, {RowKind.DELETE.value})"
REMOVES = f"{KIND} IN {REMOVALS}"
_IN_RANGE = f"{SEQUENCE} > 0 {SOME_ROWS}"


@dataclass(frozen=True)
class StageSteps:
    """The steps that apply one stage. They may run in this order, or with the `deletes` last."""

    ready: list[Step] = field(default_factory=list)
    """They change only the stage."""
    deletes: list[Step] = field(default_factory=list)
    writes: list[Step] = field(default_factory=list)
    """They insert and update, and none depends on another's result."""
    rest: list[Step] = field(default_factory=list)


class TargetSql:
    """A target's names in SQL. `into` is the table, or the hidden one that is to become it."""

    def __init__(self, dialect: Dialect, target: Target, into: TableId, now: int) -> None:
        self.dialect = dialect
        self.target = target
        self.now = now
        """The load's time, in microseconds since 1970."""
        self.table = dialect.sql.quote_table(into)
        self.own_rows = (
            dialect.sql.without_children(self.table) if target.shape.spares_children else self.table
        )
        end = end_column(target.mode)
        self.end = dialect.sql.quote(end) if end else None
        """The column that is NULL in the current rows, if the table has others too."""
        self.current_rows = (
            f"(SELECT * FROM {self.own_rows} WHERE {self.end} IS NULL)" if end else self.own_rows
        )

    def clear(self, column: str) -> str:
        """The statement that sets a column to NULL in the current rows."""
        name = self.dialect.sql.quote(column)
        is_current = f" AND {self.end} IS NULL" if self.end else ""
        return f"UPDATE {self.own_rows} SET {name} = NULL WHERE {name} IS NOT NULL{is_current}"

    def applying(self, statements: Iterable[str], count: int = 0, before: int = 0) -> list[Step]:
        """Steps whose refusal says what to do. With the `count` of a stage, it names the row."""
        target = self.target
        is_trusted = target.mode or all(mapping.is_from_a_database for mapping in target.mappings)
        blames = target.id if is_trusted and not target.is_new else None
        return [
            ApplyStage(sql, count, blames=blames, before=before, of=target.first_input) for sql in statements
        ]


class StageSql:
    """One stage's names in SQL, and the queries that pick its rows."""

    def __init__(self, into: TargetSql, mapping: ColumnMapping, stage: StagedRows) -> None:
        self.into = into
        self.mapping = mapping
        self.stage = stage
        self.name = stage.name
        self.layout = _layout(into.dialect, into.target, stage)
        self.identity = into.dialect.loader.identity(self.layout)
        self.rows = f"SELECT * FROM {self.name} WHERE {_IN_RANGE}"
        self.is_last = f"{SEQUENCE} IN (SELECT max({SEQUENCE}) FROM {self.name} GROUP BY {self.identity})"
        self.last = into.dialect.loader.last_rows(self.name, self.identity, "", _IN_RANGE)
        """Each key's last row."""

    @property
    def merges(self) -> bool:
        """Whether its rows are applied by key, and not just added."""
        return bool(self.layout.keys) and (self.stage.has_changes or self.mapping.upserts)

    @property
    def repeats(self) -> str:
        """A query that finds a row if a key comes twice. That costs far less than picking `last`."""
        repeated = f"SELECT 1 FROM {self.name} GROUP BY {self.identity} HAVING count(*) > 1"
        return self.into.dialect.sql.limited(repeated, 1)

    @property
    def surviving(self) -> str:
        """The row that each key is left with, if any."""
        if not self.into.end:
            return f"{self.last} AND NOT {REMOVES}"
        return self.into.dialect.loader.last_rows(self.name, self.identity, f"WHERE NOT {REMOVES}", _IN_RANGE)

    def changed(self, rows: str) -> str:
        """Those of the stage's `rows` that are not current in the target as they are."""
        return self.into.dialect.loader.changed(self.into.current_rows, rows, self.layout)

    def time_column(self, number: int = 0) -> str:
        """One of the stage's TIME_COLUMNS."""
        return staged_name(len(self.stage.columns) + number)

    def applying(self, statements: Iterable[str]) -> list[Step]:
        """Steps whose refusal names the row."""
        return about(
            self.mapping.table.id, self.into.applying(statements, self.stage.count, self.stage.before)
        )


def _layout(dialect: Dialect, target: Target, stage: StagedRows) -> StagedColumns:
    quote = dialect.sql.quote
    keys = {quote(stage.columns[number] or ""): staged_name(number) for number in sorted(stage.keys)}
    others = {
        quote(name): staged_name(number)
        for number, name in enumerate(stage.columns)
        if name and number not in stage.keys and name not in target.shape.computed
    }
    # A column may have become text since these rows were staged.
    now = {column.name: column.native for column in target.shape.columns}
    pairs = enumerate(zip(stage.columns, stage.types, strict=True))
    natives = {staged_name(number): now.get(name or "", native) for number, (name, native) in pairs}
    types = {name: dialect.types.arrow_type(native) for name, native in natives.items()}
    text = (name for name, data_type in types.items() if pa.types.is_string(data_type))
    identities = frozenset(map(quote, target.shape.identities))
    return StagedColumns(keys, others, frozenset(text), identities, natives, types)
