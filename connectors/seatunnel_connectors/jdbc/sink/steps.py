"""The steps of a load. They are stored as JSON with the commit, so that a later run can replay them.

The JSON has no tag: its keys tell the kind, and only `step_from_json` looks at them. They must stay as they
are. State version 1 has the same keys, and fewer kinds. `execution.py` runs the steps.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

from seatunnel_connectors.jdbc.dialects.base.catalog import as_json
from seatunnel_connectors.jdbc.dialects.base.staging import Part
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn
from seatunnel_core.api import Json, TableId

SOME_ROWS = "/*last row*/"
"""Marks where a statement can be kept to a range of a stage's rows."""


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """One thing that a load does."""

    of: TableId | None = None
    """The input table that an error is blamed on. Without one, that of the step around it."""

    def to_json(self) -> Json:
        """The step as it is stored."""
        stored = self._stored()
        if self.of is not None:
            stored["of"] = as_json(self.of)
        return stored

    @abstractmethod
    def _stored(self) -> dict[str, Json]: ...


@dataclass(frozen=True)
class Execute(Step):
    """Runs a statement once or, with `repeat`, until it changes no row."""

    sql: str
    repeat: bool = False

    def _stored(self) -> dict[str, Json]:
        return {"sql": self.sql, "repeat": True} if self.repeat else {"sql": self.sql}


@dataclass(frozen=True)
class ApplyStage(Step):
    """Applies a stage of `count` rows. If the database refuses a row, the error names it."""

    sql: str
    count: int
    rows: str | None = None
    """A query. With one, `sql` has parameters and runs for each of its rows."""
    blames: TableId | None = None
    """The target, if a refusal is its fault and not the row's, since a database holds that row."""
    before: int = 0
    """How many rows came before the stage's first."""

    def _stored(self) -> dict[str, Json]:
        stored = {"sql": self.sql, "count": self.count}
        if self.before:
            stored["before"] = self.before
        if self.blames:
            stored["blames"] = as_json(self.blames)
        return stored if self.rows is None else {**stored, "rows": self.rows}


@dataclass(frozen=True)
class ExpectNothing(Step):
    """Fails with `problem` if a query finds a row."""

    sql: str
    problem: str
    is_loss: bool = False
    """Whether the problem is the loss of rows that may be read again."""

    def _stored(self) -> dict[str, Json]:
        return {"sql": self.sql, "problem": self.problem, **({"loss": True} if self.is_loss else {})}


@dataclass(frozen=True)
class ExpectBaseline(Step):
    """Fails unless a query still gives the row that it gave when the run began."""

    sql: str
    baseline: str

    def _stored(self) -> dict[str, Json]:
        return {"sql": self.sql, "was": self.baseline}


@dataclass(frozen=True)
class DeleteAtMost(Step):
    """Runs a delete, and fails if it takes more rows than the run has read."""

    sql: str
    limit: int

    def _stored(self) -> dict[str, Json]:
        return {"sql": self.sql, "deletes": self.limit}


@dataclass(frozen=True)
class Lock(Step):
    """Waits until no other load is overwriting `table`, by a query from `Loader.overwrite_lock`."""

    sql: str
    table: TableId

    def _stored(self) -> dict[str, Json]:
        return {"lock": self.sql, "table": as_json(self.table)}


@dataclass(frozen=True)
class Create(Step):
    """Creates a table, or one `column` of it. If that is there already, its types must fit."""

    statements: Sequence[str]
    table: TableId
    types: Mapping[str, str]
    """By column, the native type that the staged values were checked against."""
    column: str | None = None

    def _stored(self) -> dict[str, Json]:
        types = [[name, native] for name, native in self.types.items()]
        stored = {"create": list(self.statements), "table": as_json(self.table), "types": types}
        return stored if self.column is None else {**stored, "column": self.column}


@dataclass(frozen=True)
class ChangeColumn(Step):
    """Makes a column like `new`, or with None drops it. The statements depend on what then stands on it."""

    table: TableId
    column: str
    new: StoredColumn | None

    def _stored(self) -> dict[str, Json]:
        return {
            "change": self.column,
            "in": as_json(self.table),
            "to": asdict(self.new) if self.new else None,
        }


@dataclass(frozen=True)
class BuildSuccessor(Step):
    """Makes `hidden` a table like `table`, of the rows of `parts`. Its SQL is built as it runs."""

    table: TableId
    hidden: TableId
    parts: Sequence[Part]

    def _stored(self) -> dict[str, Json]:
        parts = [[as_json(part.stage), list(part.columns), part.is_ready] for part in self.parts]
        return {"succeed": as_json(self.table), "as": as_json(self.hidden), "parts": parts}


@dataclass(frozen=True)
class Alter(Step):
    """Follows a schema change by another step.

    Where DDL commits by itself, the step may have run before a crash. It is still due while whether `table`
    has `column` equals `while_present`.
    """

    step: Step
    table: TableId
    column: str
    while_present: bool

    def _stored(self) -> dict[str, Json]:
        condition = [self.column, self.while_present]
        return {**self.step.to_json(), "table": as_json(self.table), "while": condition}


@dataclass(frozen=True)
class Branch(Step):
    """Runs `then` if a query finds a row, and else `otherwise`."""

    sql: str
    then: Sequence[Step]
    otherwise: Sequence[Step]

    def _stored(self) -> dict[str, Json]:
        return {"if": self.sql, "then": steps_to_json(self.then), "otherwise": steps_to_json(self.otherwise)}


@dataclass(frozen=True)
class Attempt(Step):
    """Tries `first`. If the database refuses any of it, undoes that and runs `otherwise`."""

    first: Sequence[Step]
    otherwise: Sequence[Step]

    def _stored(self) -> dict[str, Json]:
        return {"shortcut": steps_to_json(self.first), "otherwise": steps_to_json(self.otherwise)}


@dataclass(frozen=True)
class Guard:
    """A query that counts rows that must not be lost, and what to say of the input `of` if some are."""

    sql: str
    of: TableId
    problem: str


@dataclass(frozen=True)
class Guarded(Step):
    """Runs steps, and fails if they lower any guard's count."""

    guards: Sequence[Guard]
    steps: Sequence[Step]

    def _stored(self) -> dict[str, Json]:
        guards = [{"sql": one.sql, "of": as_json(one.of), "problem": one.problem} for one in self.guards]
        return {"guards": guards, "steps": steps_to_json(self.steps)}


StepT = TypeVar("StepT", bound=Step)


def about(table: TableId, steps: Iterable[StepT]) -> list[StepT]:
    """The steps, with their errors blamed on this input table."""
    return [replace(step, of=table) for step in steps]


def steps_to_json(steps: Iterable[Step]) -> list[Json]:
    """Steps as they are stored."""
    return [step.to_json() for step in steps]


def steps_from_json(stored: Iterable[Json]) -> list[Step]:
    """The steps that this release or an earlier one has stored."""
    return [step_from_json(one) for one in stored]


def step_from_json(stored: Json) -> Step:
    """The step that this release or an earlier one has stored."""
    of = TableId(*stored["of"]) if "of" in stored else None
    match stored:
        case {"while": [column, while_present], "table": table}:
            inner = {key: value for key, value in stored.items() if key not in ("while", "of")}
            return Alter(step_from_json(inner), TableId(*table), column, while_present, of=of)
        case {"shortcut": first, "otherwise": otherwise}:
            return Attempt(steps_from_json(first), steps_from_json(otherwise), of=of)
        case {"guards": listed, "steps": steps}:
            guards = [Guard(one["sql"], TableId(*one["of"]), one["problem"]) for one in listed]
            return Guarded(guards, steps_from_json(steps), of=of)
        case {"if": sql, "then": then, "otherwise": otherwise}:
            return Branch(sql, steps_from_json(then), steps_from_json(otherwise), of=of)
        case {"create": statements, "table": table, "types": types}:
            return Create(statements, TableId(*table), dict(types), stored.get("column"), of=of)
        case {"succeed": table, "as": hidden, "parts": listed}:
            parts = [Part(TableId(*stage), columns, is_ready) for stage, columns, is_ready in listed]
            return BuildSuccessor(TableId(*table), TableId(*hidden), parts, of=of)
        case {"lock": sql, "table": table}:
            return Lock(sql, TableId(*table), of=of)
        case {"sql": sql, "count": count}:
            blames = TableId(*stored["blames"]) if "blames" in stored else None
            return ApplyStage(sql, count, stored.get("rows"), blames, stored.get("before", 0), of=of)
        case {"change": column, "in": table, "to": new}:
            return ChangeColumn(TableId(*table), column, StoredColumn(**new) if new else None, of=of)
        case {"sql": sql, "problem": problem}:
            return ExpectNothing(sql, problem, stored.get("loss", False), of=of)
        case {"sql": sql, "was": baseline}:
            return ExpectBaseline(sql, baseline, of=of)
        case {"sql": sql, "deletes": limit}:
            return DeleteAtMost(sql, limit, of=of)
    return Execute(stored["sql"], stored.get("repeat", False), of=of)
