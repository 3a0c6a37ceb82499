"""Applies a load in one transaction of the target, together with a marker that says it is done."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from seatunnel_connectors.jdbc import creation
from seatunnel_connectors.jdbc.changes import SOME_ROWS
from seatunnel_connectors.jdbc.connection import Connection, RefusalError, ensure
from seatunnel_connectors.jdbc.dialect import OURS, Dialect, StoredColumn, StoredTable, as_json
from seatunnel_connectors.jdbc.load import Load
from seatunnel_connectors.jdbc.stage import SEQUENCE
from seatunnel_core.api import (
    DataError,
    Json,
    Key,
    SeaTunnelError,
    TableId,
    Transaction,
    TransientError,
    about_table,
)

MARKER_FORMAT = 1
_MARKERS = f"{OURS}commits"
_MARKER_TYPES = {"scope": "VARCHAR(200)", "token": "BIGINT", "epoch": "BIGINT", "format": "INTEGER"}
_MARKER_SHAPE = StoredTable(
    tuple(StoredColumn(name, native, True) for name, native in _MARKER_TYPES.items()), (Key("", ("scope",)),)
)
_PAGE_ROWS = 2000


def describe(dialect: Dialect, load: Load, home: TableId, staging: Json, stages: Sequence[Json]) -> Json:
    """The commit info. The marker goes beside `home`."""
    return {
        "url": dialect.url,
        "markers": as_json(replace(home, name=_MARKERS)),
        "staging": staging,
        "stages": [stage["id"] for stage in stages if stage["id"] not in load.promoted],
        "alters": load.alters,
        "statements": load.statements,
        "renames": load.renames,
    }


def rehearse(dialect: Dialect, transaction: Transaction, load: Load, info: Json) -> Connection | None:
    """Run the whole load, so that a constraint refuses now and not after the decision.

    Where the server can end it for us should we stall, the transaction is returned still open, and
    `commit` need not run the load again.
    """
    with ExitStack() as stack:
        connection = stack.enter_context(dialect.connect("rehearse"))
        _run_all(dialect, connection, load.ahead)
        if load.hidden:
            connection.begin()
            _run_all(dialect, connection, load.hidden)
            connection.commit()
        if not _claim(dialect, connection, transaction, info):
            raise SeaTunnelError(
                "the database holds a later commit than the job's state knows of, as after a restore from a "
                "backup. Put the current state back, or run `seatunnel state reset`."
            )
        if load.alters:
            return None  # the statements need columns that cannot be there before the decision
        _apply(dialect, connection, info)
        if not dialect.hold:
            return None
        connection.execute(dialect.hold)
        stack.pop_all()
        return connection


def commit(dialect: Dialect, transaction: Transaction, info: Json, held: Connection | None = None) -> None:
    if held:
        with held, suppress(TransientError):  # the marker will tell how far it got
            held.execute("SELECT 1")
            _finish(dialect, held, transaction, info)
            return
    with dialect.connect("commit") as connection:
        if _claim(dialect, connection, transaction, info):
            if info["alters"]:
                # On another connection, so that the marker's lock fences it.
                with dialect.connect("commit") as other:
                    _alter(dialect, other, transaction, info["alters"])
            _apply(dialect, connection, info)
            _finish(dialect, connection, transaction, info)


def _alter(dialect: Dialect, connection: Connection, transaction: Transaction, steps: Sequence[Json]) -> None:
    """An empty table after each step proves it done. Only the last one is in doubt, and the columns tell."""
    for number, step in enumerate(steps):
        table = TableId(*step["table"])
        proof = replace(dialect.stage_beside(table), name=f"{OURS}{transaction.name}_altered{number}")
        if dialect.find_table(connection, proof) is None:
            found, (name, is_there) = dialect.find_table(connection, table), step["while"]
            if found and any(column.name == name for column in found.columns) == is_there:
                _run_all(dialect, connection, [step])
            _create(dialect, connection, proof)


def _claim(dialect: Dialect, connection: Connection, transaction: Transaction, info: Json) -> bool:
    """Begin, and write the marker. False if this transaction or a later one is applied: the fence."""
    table = TableId(*info["markers"])
    if not dialect.hold and dialect.transactional_ddl:
        connection.begin()
        _create(dialect, connection, table)
    else:
        # Ahead of a transaction that is held open, or other jobs would wait for it.
        _create(dialect, connection, table)
        connection.begin()
    markers, token, epoch = dialect.quote_table(table), transaction.token, transaction.epoch
    scope_is, token_is, epoch_is, format_is = map(dialect.quote, _MARKER_TYPES)
    ours = f"{scope_is} = {dialect.literal(transaction.scope)}"
    if connection.rows(f"SELECT 1 FROM {markers} WHERE {ours} AND {format_is} > {MARKER_FORMAT}"):
        raise SeaTunnelError(f"this job's marker in {table} is from a later release. Upgrade.")
    older = f"({token_is} < {token} OR ({token_is} = {token} AND {epoch_is} < {epoch}))"
    if connection.execute(
        f"UPDATE {markers} SET {token_is} = {token}, {epoch_is} = {epoch} WHERE {ours} AND {older}"
    ):
        return True
    if connection.rows(f"SELECT 1 FROM {markers} WHERE {ours} AND NOT {older}"):
        return False
    try:
        marker = f"{dialect.literal(transaction.scope)}, {token}, {epoch}, {MARKER_FORMAT}"
        connection.execute(f"INSERT INTO {markers} VALUES ({marker})")
    except RefusalError:
        raise TransientError("another run of this job committed at the same moment.") from None
    return True


def _create(dialect: Dialect, connection: Connection, table: TableId) -> None:
    """A table for markers, or an empty one that serves as proof."""
    ensure(
        lambda: dialect.find_table(connection, table),
        lambda: [connection.execute(statement) for statement in dialect.create_table(table, _MARKER_SHAPE)],
    )


def _apply(dialect: Dialect, connection: Connection, info: Json) -> None:
    if info["stages"]:
        dialect.attach_staging(connection, info["staging"], [TableId(*stage) for stage in info["stages"]])
    _run_all(dialect, connection, info["statements"])
    if dialect.check_deferred:
        connection.execute(dialect.check_deferred)


def _finish(dialect: Dialect, connection: Connection, transaction: Transaction, info: Json) -> None:
    if info["renames"]:
        with dialect.connect("commit") as other:
            late = _reveal(dialect, other, transaction, info["renames"])
        _run_all(dialect, connection, [step for rename in late for step in rename["otherwise"]])
    connection.commit()


def _reveal(dialect: Dialect, connection: Connection, transaction: Transaction, renames: Json) -> list[Json]:
    """Rename the hidden tables into place. Returns those whose name another program has taken meanwhile.

    No marker can share a transaction with a rename, so an empty table is renamed along with them, as proof.
    """
    home = TableId(*renames[0]["from"])
    pending, done = (replace(home, name=f"{OURS}{transaction.name}_{word}") for word in ("pending", "done"))
    if dialect.find_table(connection, done) is None:
        dialect.attach_staging(connection, None, [TableId(*rename["from"]) for rename in renames])
        _create(dialect, connection, pending)
        _rename(dialect, connection, (pending, done), renames)
    late = []
    for rename in renames:
        if hidden := dialect.find_table(connection, TableId(*rename["from"])):
            table = TableId(*rename["to"])
            creation.check_fit(dialect, table, hidden.columns, dialect.find_table(connection, table))
            late.append(rename)
    return late


def _rename(dialect: Dialect, connection: Connection, proof: tuple[TableId, TableId], renames: Json) -> None:
    moves = _moves(dialect, connection, renames)
    while True:
        listed = (" TO ".join(map(dialect.quote_table, move)) for move in [proof, *moves])
        try:
            connection.execute(f"RENAME TABLE {', '.join(listed)}")
            return
        except TransientError:
            raise
        except SeaTunnelError:
            tried, moves = moves, _moves(dialect, connection, renames)
            if moves == tried:  # or else a name was taken since we looked
                raise


def _moves(dialect: Dialect, connection: Connection, renames: Json) -> list[tuple[TableId, TableId]]:
    moves = []
    for rename in renames:
        hidden, table = TableId(*rename["from"]), TableId(*rename["to"])
        if dialect.find_table(connection, table) is None:
            moves.append((hidden, table))
        elif rename["replaces"]:
            moves += [(table, replace(hidden, name=f"{hidden.name}_old")), (hidden, table)]
    return moves


def _run_all(dialect: Dialect, connection: Connection, steps: Sequence[Json]) -> None:
    for step in steps:
        if "shortcut" in step:
            try:
                with connection.savepoint():
                    for part in step["shortcut"]:
                        connection.execute(part["sql"])
            except TransientError:
                raise
            except SeaTunnelError:
                _run_all(dialect, connection, step["otherwise"])
        else:
            with about_table(TableId(*step["of"])):
                if "create" in step:
                    creation.run(dialect, connection, step)
                elif "if" in step:
                    branch = step["then" if connection.rows(step["if"]) else "otherwise"]
                    _run_all(dialect, connection, [inner | {"of": step["of"]} for inner in branch])
                elif "count" in step:
                    _run_naming_the_row(connection, step)
                elif "problem" in step:
                    if connection.rows(step["sql"]):
                        raise DataError(f"table {TableId(*step['of'])}: {step['problem']}")
                else:
                    while connection.execute(step["sql"]) and step.get("repeat"):
                        pass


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
