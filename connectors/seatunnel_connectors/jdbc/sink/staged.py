"""What a writer reports when it has finished: its stages, and the events between them.

A report may be stored and read by a later release, so the keys of its JSON must stay as they are.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

from seatunnel_connectors.jdbc.dialects.base.catalog import as_json
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn
from seatunnel_core.api import Json, TableId

CARRIED, STAYS, MOVES = range(3)
"""A stage's flag for a cell: it has a value, or keeps its row's, or keeps that of the row's earlier key."""
TIME_COLUMNS = 3
"""How many columns of microseconds follow the values, where the table mode keeps removed rows.

The first has the change's time, if it is known. A history works out in the others when its version began
and ended.
"""
_OPTIONAL = ("nulls", "then_truncated", "before", "is_alike", "is_frozen", "may_be_lost")
"""What is stored of a stage only if it is set."""
BULK_ROWS = 5000
"""From this many rows on, a load is worth the ways that take longer to set up."""


@dataclass(frozen=True)
class Alteration:
    """One change to a target's columns. With no `old` it adds one, and with no `new` it drops one."""

    old: str | None
    new: StoredColumn | None
    clears: bool = False
    """Whether the column is set to NULL in the current rows."""

    def to_json(self) -> Json:
        """The alteration as it is stored."""
        stored = {"old": self.old, "new": asdict(self.new) if self.new else None}
        return {**stored, "clears": True} if self.clears else stored

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """The reverse of `to_json`."""
        return cls(
            stored["old"],
            StoredColumn(**stored["new"]) if stored["new"] else None,
            stored.get("clears", False),
        )


@dataclass
class StagedRows:
    """One stage and what it holds. Its columns are known by number, as in `staged_name`."""

    id: TableId
    name: str
    """As SQL spells it."""
    columns: list[str | None]
    """For each, the target's column that takes it. None if that has been dropped since."""
    types: list[str]
    keys: list[int]
    flags: list[list[int]] = field(default_factory=list)
    """Pairs of a column that has unchanged cells and the column of flags that says which they are."""
    count: int = 0
    has_changes: bool = False
    """Whether it holds anything but whole inserted rows."""
    has_removals: bool = False
    nulls: list[int] = field(default_factory=list)
    """The columns that hold a NULL, though the target has them as NOT NULL."""
    then_truncated: bool = False
    """Whether a truncate came after these rows, which a table mode keeps all the same."""
    before: int = 0
    """How many rows of the input its writer had taken when it began this stage."""
    is_alike: bool = False
    """Whether it was made like its target, to take that one's place."""
    is_frozen: bool = False
    may_be_lost: bool = False

    def to_json(self) -> Json:
        """The stage as it is stored. The keys are the names of the fields."""
        stored = {key: value for key, value in vars(self).items() if value or key not in _OPTIONAL}
        return {**stored, "id": as_json(self.id)}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """The reverse of `to_json`."""
        return cls(**{**stored, "id": TableId(*stored["id"])})


@dataclass
class TableChanges:
    """What an epoch did to one input table."""

    types: list[str] = field(default_factory=list)
    """The native types of its columns in the target, as they were when the writer began."""
    stages: list[StagedRows] = field(default_factory=list)
    """In order. Those before a truncate are left out, unless the table mode keeps removed rows."""
    truncated: bool = False
    """Whether a truncate came before these stages."""
    alterations: list[Alteration] = field(default_factory=list)
    direct: int = 0
    """How many rows came before the stages, and went straight into the target."""

    @property
    def has_events(self) -> bool:
        """Whether the table was truncated or altered."""
        return self.truncated or bool(self.alterations) or any(one.then_truncated for one in self.stages)


@dataclass(frozen=True)
class WriterReport:
    """What one writer has staged. As JSON, it is what `prepare_commit` returns."""

    location: Json
    """The writer's `StageWriter.location`."""
    tables: Mapping[TableId, TableChanges]

    def to_json(self) -> Json:
        """The report as it is stored."""
        tables = [
            {
                "of": as_json(table),
                "types": changes.types,
                "stages": [stage.to_json() for stage in changes.stages],
                "truncated": changes.truncated,
                "alterations": [alteration.to_json() for alteration in changes.alterations],
                **({"direct": changes.direct} if changes.direct else {}),
            }
            for table, changes in self.tables.items()
        ]
        return {"staging": self.location, "tables": tables}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """The reverse of `to_json`."""
        tables = {
            TableId(*one["of"]): TableChanges(
                one["types"],
                [StagedRows.from_json(stage) for stage in one["stages"]],
                one["truncated"],
                [Alteration.from_json(alteration) for alteration in one["alterations"]],
                one.get("direct", 0),
            )
            for one in stored["tables"]
        }
        return cls(stored["staging"], tables)
