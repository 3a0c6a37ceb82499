"""Applies a load in one transaction of the target, together with a marker that says it is done."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import INTERNAL_PREFIX, Dialect, as_json
from seatunnel_connectors.jdbc.sink import creation, markers
from seatunnel_connectors.jdbc.sink.load import Load
from seatunnel_connectors.jdbc.sink.steps import run_steps
from seatunnel_core.api import (
    Json,
    SeaTunnelError,
    TableId,
    Transaction,
    TransientError,
)


def describe(
    dialect: Dialect,
    transaction: Transaction,
    load: Load,
    targets: Sequence[TableId],
    staging: Json,
    stages: Sequence[Json],
) -> Json:
    """The commit info."""
    homes = dict.fromkeys(markers.beside(dialect.location_for(table)) for table in sorted(targets, key=str))
    return {
        "url": dialect.url,
        "markers": as_json(next(iter(homes))),
        "lineage": transaction.lineage,
        "lineage_markers": [as_json(home) for home in homes if transaction.lineage],
        "staging": staging,
        "stages": [stage["id"] for stage in stages if stage["id"] not in load.promoted],
        "alters": load.alters,
        "statements": load.statements,
        "closing": load.closing,
        "renames": load.renames,
    }


def rehearse(dialect: Dialect, transaction: Transaction, load: Load, info: Json) -> Connection | None:
    """Run the whole load, so that a constraint refuses now and not after the decision.

    For an incremental load, it notes in `info` the epoch that the commit follows.

    Where the server can end it for us should we stall, the transaction is returned still open, and
    `commit` need not run the load again.
    """
    with ExitStack() as stack:
        connection = stack.enter_context(dialect.connect("rehearse"))
        run_steps(dialect, connection, load.ahead)
        if transaction.lineage:
            info["follows"] = _last_epoch(dialect, connection, transaction, info)
        if load.hidden:
            connection.begin()
            run_steps(dialect, connection, load.hidden)
            connection.commit()
        if not _claim(dialect, connection, transaction, info):
            raise TransientError("the database holds a later commit of this job than this run knows of.")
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
        # SQLite's stages outlive a restore of its file, and this commit's marker would hide the gap.
        if (follows := info.get("follows")) and _last_epoch(dialect, connection, transaction, info) < follows:
            raise SeaTunnelError(
                f"the database has lost epoch {follows} of this job, as after a restore from a backup. "
                "Put the current database back."
            )
        if _claim(dialect, connection, transaction, info):
            if info["alters"]:
                # On another connection, so that the marker's lock fences it.
                with dialect.connect("commit") as other:
                    _alter(dialect, other, transaction, info["alters"])
            _apply(dialect, connection, info)
            _finish(dialect, connection, transaction, info)


def _last_epoch(dialect: Dialect, connection: Connection, transaction: Transaction, info: Json) -> int:
    found = markers.read(dialect, connection, TableId(*info["markers"]), transaction)
    return max((marker.epoch for marker in found if marker.scope == transaction.scope), default=0)


def _alter(dialect: Dialect, connection: Connection, transaction: Transaction, steps: Sequence[Json]) -> None:
    """An empty table after each step proves it done. Only the last one is in doubt, and the columns tell."""
    for number, step in enumerate(steps):
        table = TableId(*step["table"])
        proof = replace(
            dialect.location_for(table), name=f"{INTERNAL_PREFIX}{transaction.name}_altered{number}"
        )
        if dialect.find_table(connection, proof) is None:
            found, (name, is_there) = dialect.find_table(connection, table), step["while"]
            if found and any(column.name == name for column in found.columns) == is_there:
                run_steps(dialect, connection, [step])
            markers.create(dialect, connection, proof)


def _claim(dialect: Dialect, connection: Connection, transaction: Transaction, info: Json) -> bool:
    """Begin, and write the marker. False if this transaction or a later one is applied: the fence."""
    fence = TableId(*info["markers"])
    others = [TableId(*table) for table in info.get("lineage_markers", ())]
    # Ahead of a transaction that is held open, or other jobs would wait for it.
    creates_ahead = bool(dialect.hold) or not dialect.transactional_ddl
    if not creates_ahead:
        connection.begin()
    for table in dict.fromkeys([fence, *others]):
        markers.create(dialect, connection, table)
    if creates_ahead:
        connection.begin()
    if not markers.advance(dialect, connection, fence, transaction.scope, transaction):
        return False
    for table in others:
        markers.advance(dialect, connection, table, f"{transaction.scope}:{info['lineage']}", transaction)
    return True


def _apply(dialect: Dialect, connection: Connection, info: Json) -> None:
    if info["stages"]:
        dialect.attach_staging(connection, info["staging"], [TableId(*stage) for stage in info["stages"]])
    run_steps(dialect, connection, info["statements"])
    if dialect.check_deferred:
        connection.execute(dialect.check_deferred)


def _finish(dialect: Dialect, connection: Connection, transaction: Transaction, info: Json) -> None:
    run_steps(dialect, connection, info.get("closing", ()))
    if info["renames"]:
        with dialect.connect("commit") as other:
            late = _reveal(dialect, other, transaction, info["renames"])
        run_steps(dialect, connection, [step for rename in late for step in rename["otherwise"]])
    connection.commit()


def _reveal(dialect: Dialect, connection: Connection, transaction: Transaction, renames: Json) -> list[Json]:
    """Rename the hidden tables into place. Returns those whose name another program has taken meanwhile.

    No marker can share a transaction with a rename, so an empty table is renamed along with them, as proof.
    """
    home = TableId(*renames[0]["from"])
    pending, done = (
        replace(home, name=f"{INTERNAL_PREFIX}{transaction.name}_{word}") for word in ("pending", "done")
    )
    if dialect.find_table(connection, done) is None:
        dialect.attach_staging(connection, None, [TableId(*rename["from"]) for rename in renames])
        markers.create(dialect, connection, pending)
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
