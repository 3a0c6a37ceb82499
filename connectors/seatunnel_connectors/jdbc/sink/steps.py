"""Runs the steps of a load. A step is plain data, so that a later run can replay it.

| Its keys | What it does |
|---|---|
| `sql` | Runs once, or with `repeat` until it changes no row |
| `sql`, `count` | Applies a stage of that many rows: at once, or for each row of the query `rows` |
| `sql`, `problem` | A query that must find nothing |
| `sql`, `was` or `deletes` | A query that must give that row, or a delete of at most that many rows |
| `lock` | A query that must find something |
| `create` | Creates a table or a column, unless it is there |
| `if`, `then`, `otherwise` | Chooses by whether a query finds something |
| `shortcut`, `otherwise` | Tries the first steps, and if they fail, undoes them and runs the second |
| `guards`, `steps` | Runs the steps, which must not lower any guard's count |
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Sequence

from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE
from seatunnel_connectors.jdbc.sink import creation
from seatunnel_connectors.jdbc.sink.changes import SOME_ROWS
from seatunnel_core.api import DataError, Json, SeaTunnelError, TableId, TransientError, about_table

_PAGE_ROWS = 2000
_UNSUPPORTED = re.compile(r"(?i)GET_LOCK")
"""Galera refuses named locks, in these words."""


def run_steps(
    dialect: Dialect, connection: Connection, steps: Sequence[Json], *, is_trial: bool = False
) -> None:
    """In a trial, no time is spent on finding the row that the database refuses."""
    for step in steps:
        if "shortcut" in step:
            try:
                with connection.savepoint():
                    run_steps(dialect, connection, step["shortcut"], is_trial=True)
            except TransientError:
                raise
            except SeaTunnelError:
                run_steps(dialect, connection, step["otherwise"], is_trial=is_trial)
        elif "guards" in step:
            counts = [connection.value(guard["sql"]) for guard in step["guards"]]
            run_steps(dialect, connection, step["steps"], is_trial=is_trial)
            for guard, count in zip(step["guards"], counts, strict=True):
                if connection.value(guard["sql"]) < count:
                    raise DataError(f"table {TableId(*guard['of'])}: {guard['problem']}")
        else:
            with about_table(TableId(*step["of"])):
                _run_step(dialect, connection, step, is_trial)


def first_row_as_text(connection: Connection, query: str) -> str:
    return " ".join(map(str, connection.rows(query)[0]))


def _run_step(dialect: Dialect, connection: Connection, step: Json, is_trial: bool) -> None:
    table = TableId(*step["of"])
    if "create" in step:
        creation.run(dialect, connection, step)
    elif "if" in step:
        branch = step["then" if connection.rows(step["if"]) else "otherwise"]
        run_steps(dialect, connection, [inner | {"of": step["of"]} for inner in branch], is_trial=is_trial)
    elif "lock" in step:
        _lock(connection, step)
    elif "count" in step and is_trial:
        _run(connection, step, step["count"])
    elif "count" in step:
        _run_naming_the_row(connection, step)
    elif "problem" in step:
        if connection.rows(step["sql"]):
            raise DataError(f"table {table}: {step['problem']}")
    elif "was" in step:
        if first_row_as_text(connection, step["sql"]) != step["was"]:
            raise _changed_meanwhile(table)
    elif "deletes" in step:
        if connection.execute(step["sql"]) > step["deletes"]:
            raise _changed_meanwhile(table)
    else:
        while connection.execute(step["sql"]) and step.get("repeat"):
            pass


def _lock(connection: Connection, step: Json) -> None:
    try:
        is_ours = bool(connection.rows(step["lock"]))
    except TransientError:
        raise
    except SeaTunnelError as error:
        if not _UNSUPPORTED.search(error.message):
            raise
        return
    if not is_ours:
        raise TransientError(
            f"another job is overwriting {TableId(*step['table'])}. Give each its own table."
        )


def _changed_meanwhile(table: TableId) -> TransientError:
    return TransientError(
        f"the job reads and overwrites the target of table {table}, which another writer has changed since "
        "the run began. The overwrite would lose those changes."
    )


def _run_naming_the_row(connection: Connection, step: Json) -> None:
    def refuses(last_row: int) -> bool:
        try:
            with connection.savepoint(keep=False):
                _run(connection, step, last_row)
        except RefusalError:
            return True
        return False

    try:
        with connection.savepoint():
            _run(connection, step, step["count"])
    except RefusalError as error:
        row = bisect.bisect_left(range(step["count"]), True, key=refuses)
        raise DataError(f"table {TableId(*step['of'])}, row {row}: {error}. Correct the row.") from None


def _run(connection: Connection, step: Json, last_row: int) -> None:
    if "rows" not in step:
        limit = f"AND {SEQUENCE} <= {last_row}" if last_row < step["count"] else ""
        connection.execute(step["sql"].replace(SOME_ROWS, limit))
        return
    for start in range(0, last_row, _PAGE_ROWS):
        page = f"AND {SEQUENCE} > {start} AND {SEQUENCE} <= {min(start + _PAGE_ROWS, last_row)}"
        connection.execute_many(step["sql"], connection.rows(step["rows"].replace(SOME_ROWS, page)))
