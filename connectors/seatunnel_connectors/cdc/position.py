"""Where a capture stands: a log offset in the log, and each table as it is there."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa

from seatunnel_connectors.jdbc.dialects.base.catalog import as_json
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_core.api import Column, Json, Key, Table, TableId


@dataclass(frozen=True)
class Tracked:
    """A captured table as it is at the position. Two are equal if their columns and marks are."""

    table: Table
    marks: Json = None
    """What else its kind of database must remember, to tell what a later change did."""
    since: int | None = field(default=None, compare=False)
    """The offset from which the log counts for it: its snapshot holds all before. None while it needs one."""
    loaded: bool = field(default=False, compare=False)
    """Whether the sinks may have rows of it."""


@dataclass
class Position:
    """A log offset, and the captured tables as they are there. It is all that a capture stores."""

    tables: dict[TableId, Tracked]
    at: int | None = None
    """The offset of the next transaction. Offsets rise along the log."""
    described_at: int = 0
    """Where the tables were first described. A capture that starts in the past knows no earlier columns."""
    origin: dict[str, Json] = field(default_factory=dict)
    """What tells this log from another, whose offsets would mean something else."""
    changes: int = 0
    """How many rows the log has given up to here."""

    def to_json(self) -> Json:
        """The position as it is stored."""
        tables = [
            {
                "id": as_json(tracked.table.id),
                "columns": list(map(_column_json, tracked.table.columns)),
                "key": list(tracked.table.key()),
                "comment": tracked.table.comment,
                "marks": tracked.marks,
                "since": tracked.since,
                "loaded": tracked.loaded,
            }
            for tracked in self.tables.values()
        ]
        numbers = {"at": self.at, "described_at": self.described_at, "changes": self.changes}
        return {**numbers, "origin": {**self.origin}, "tables": tables}

    @classmethod
    def from_json(cls, dialect: Dialect, stored: Json) -> Self:
        """The reverse of `to_json`."""
        tables = {}
        for one in stored["tables"]:
            columns = tuple(_column(dialect, *column) for column in one["columns"])
            table = Table(TableId(*one["id"]), columns, primary_key(*one["key"]), one["comment"])
            tables[table.id] = Tracked(table, one["marks"], one["since"], one["loaded"])
        return cls(
            tables, stored["at"], stored["described_at"], {**stored["origin"]}, stored.get("changes", 0)
        )


def primary_key(*names: str) -> tuple[Key, ...]:
    """A table's keys, if these columns are its primary key. With no columns it has none."""
    return (Key("primary_key", names),) if names else ()


def native_of(column: Column) -> str:
    """A captured column's type in its database."""
    assert column.native_type
    return column.native_type[1]


def _column_json(column: Column) -> Json:
    return [column.name, native_of(column), pa.types.is_string(column.type), column.length, column.comment]


def _column(
    dialect: Dialect, name: str, native: str, is_text: bool, length: int, comment: str | None
) -> Column:
    data_type = pa.string() if is_text else dialect.types.arrow_type(native)
    return Column(name, data_type, length=length, comment=comment, native_type=(dialect.types.kind, native))
