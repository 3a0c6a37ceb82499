"""Runs the steps of a load on a connection."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from seatunnel_connectors.jdbc.client import Connection, RefusalError, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE
from seatunnel_connectors.jdbc.sink.steps import (
    SOME_ROWS,
    Alter,
    ApplyStage,
    Attempt,
    Branch,
    BuildSuccessor,
    ChangeColumn,
    Create,
    DeleteAtMost,
    Execute,
    ExpectBaseline,
    ExpectNothing,
    Guarded,
    Lock,
    Step,
)
from seatunnel_connectors.jdbc.sink.targets import alterations, creation
from seatunnel_core.api import DataError, TableId, TransientError, about_table
from seatunnel_core.kit.staging import CommitLostError
from seatunnel_core.kit.timing import NO_TABLE, Phase, lap

_PAGE_ROWS = 2000


def run_steps(
    dialect: Dialect,
    connection: Connection,
    steps: Sequence[Step],
    *,
    of: TableId | None = None,
    is_trial: bool = False,
) -> None:
    """Run steps in order. `of` is the input table to blame for those that name none.

    In a trial, no time is spent on finding the row that the database refuses.
    """
    lap(Phase.committing, of or NO_TABLE)
    for step in steps:
        table = step.of or of
        with about_table(table) if table else nullcontext():
            _run_step(dialect, connection, step, table, is_trial)
        lap(Phase.committing, table or NO_TABLE)


def first_row_as_text(connection: Connection, query: str) -> str:
    """A query's first row, in the form in which a baseline is stored."""
    return " ".join(map(str, connection.rows(query)[0]))


def _run_step(
    dialect: Dialect, connection: Connection, step: Step, of: TableId | None, is_trial: bool
) -> None:
    run = partial(run_steps, dialect, connection, of=of, is_trial=is_trial)
    match step:
        case Execute():
            while connection.execute(step.sql) and step.repeat:
                pass
        case ApplyStage() if is_trial:
            _apply_stage(connection, step, step.count)
        case ApplyStage():
            _apply_naming_the_row(dialect, connection, step, of)
        case ExpectNothing():
            if connection.rows(step.sql):
                raise (CommitLostError if step.is_loss else DataError)(f"table {of}: {step.problem}")
        case ExpectBaseline():
            if first_row_as_text(connection, step.sql) != step.baseline:
                raise _changed_meanwhile(of)
        case DeleteAtMost():
            if connection.execute(step.sql) > step.limit:
                raise _changed_meanwhile(of)
        case Lock():
            if not dialect.loader.take_lock(connection, step.sql):
                raise TransientError(f"another job is overwriting {step.table}. Give each its own table.")
        case Create():
            creation.create(dialect, connection, step)
        case ChangeColumn():
            alterations.change_column(dialect, connection, step)
        case BuildSuccessor():
            dialect.staging.build_successor(connection, step.table, step.hidden, step.parts)
        case Alter():
            run([step.step])
        case Branch():
            run(step.then if connection.rows(step.sql) else step.otherwise)
        case Attempt():
            if not _succeeds(dialect, connection, step.first):
                run(step.otherwise)
        case Guarded():
            counts = [connection.value(guard.sql) for guard in step.guards]
            run(step.steps)
            for guard, count in zip(step.guards, counts, strict=True):
                if connection.value(guard.sql) < count:
                    raise DataError(f"table {guard.of}: {guard.problem}")
        case _:
            raise NotImplementedError(type(step))


def _succeeds(dialect: Dialect, connection: Connection, steps: Sequence[Step]) -> bool:
    """Try steps. False if they were refused and undone, or if the database could not have undone them."""
    if not connection.savepoints:
        return False
    with suppress_refusal():
        with connection.savepoint():
            run_steps(dialect, connection, steps, is_trial=True)
        return True
    return False


def _changed_meanwhile(table: TableId | None) -> TransientError:
    return TransientError(
        f"the job reads and overwrites the target of table {table}, which another writer has changed since "
        "the run began. The overwrite would lose those changes."
    )


def _apply_naming_the_row(
    dialect: Dialect, connection: Connection, step: ApplyStage, of: TableId | None
) -> None:
    """Apply a stage. If the database refuses it, find the first row at fault by halving the range."""

    def refuses(last_row: int) -> bool:
        try:
            with connection.savepoint(keep=False):
                _apply_stage(connection, step, last_row)
        except RefusalError:
            return True
        return False

    try:
        with connection.savepoint() if connection.savepoints else nullcontext():
            _apply_stage(connection, step, step.count)
    except RefusalError as error:
        where = f"table {of}"
        if connection.savepoints and step.count:
            where += f", row {step.before + bisect.bisect_left(range(step.count), True, key=refuses)}"
        raise DataError(f"{where}: {error}. {_advice(dialect, connection, step, error)}") from None


def _advice(dialect: Dialect, connection: Connection, step: ApplyStage, error: RefusalError) -> str:
    if not (step.blames and connection.savepoints):
        return "Correct the row."
    constraints = dialect.catalog.find_constraints(connection, step.blames)
    broken = [one for one in constraints if one.remedy and one.mention in error.message]
    if not broken:
        return f"The source allows this, so alter {step.blames} to allow it too."
    remedy = max(broken, key=lambda one: len(one.mention)).remedy
    return f"The source allows this, and {step.blames} does not. To allow it, run: {remedy};"


def _apply_stage(connection: Connection, step: ApplyStage, last_row: int) -> None:
    if step.rows is None:
        limit = f"AND {SEQUENCE} <= {last_row}" if last_row < step.count else ""
        connection.execute(step.sql.replace(SOME_ROWS, limit))
        return
    for start in range(0, last_row, _PAGE_ROWS):
        page = f"AND {SEQUENCE} > {start} AND {SEQUENCE} <= {min(start + _PAGE_ROWS, last_row)}"
        connection.execute_many(step.sql, connection.rows(step.rows.replace(SOME_ROWS, page)))
