"""Applies a load in one transaction of the target, together with a marker that says it is done."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Self, cast

from seatunnel_connectors.jdbc.client import Connection, ReopenError
from seatunnel_connectors.jdbc.dialects.base.catalog import as_json
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.sink import markers
from seatunnel_connectors.jdbc.sink.execution import run_steps
from seatunnel_connectors.jdbc.sink.load import HiddenTable, Load
from seatunnel_connectors.jdbc.sink.steps import Alter, steps_from_json, steps_to_json
from seatunnel_connectors.jdbc.sink.targets import creation
from seatunnel_core.api import (
    Json,
    SeaTunnelError,
    TableId,
    Transaction,
    TransientError,
)
from seatunnel_core.kit.continuity import Marker
from seatunnel_core.kit.staging import CommitLostError

log = logging.getLogger("seatunnel")


@dataclass
class CommitInfo:
    """All that a later run needs to finish a load. It is stored with the decision, so its JSON must stay."""

    url: str
    markers: TableId
    """The table of markers that fences the commit."""
    lineage: str | None
    lineage_markers: Sequence[TableId]
    """The tables of markers, one beside each target, in which an incremental load records itself."""
    location: Json
    """The writers' `StageWriter.location`."""
    stages: Sequence[TableId]
    load: Load
    """Only the steps that run after the decision are stored."""
    follows: int | None = None
    """For an incremental load, the epoch that the target held at the gate."""
    has_direct_rows: bool = False
    """Whether some rows are only in the transaction that the gate has left open."""

    def to_json(self) -> Json:
        """The info as it is stored."""
        renames = [
            {
                "from": as_json(rename.hidden),
                "to": as_json(rename.table),
                "replaces": rename.replaces,
                "otherwise": steps_to_json(rename.otherwise),
                **({"succeeds": True} if rename.succeeds else {}),
            }
            for rename in self.load.renames
        ]
        stored = {
            "url": self.url,
            "markers": as_json(self.markers),
            "lineage": self.lineage,
            "lineage_markers": [as_json(table) for table in self.lineage_markers],
            "staging": self.location,
            "stages": [as_json(stage) for stage in self.stages],
            "alters": steps_to_json(self.load.alters),
            "statements": steps_to_json(self.load.statements),
            "closing": steps_to_json(self.load.closing),
            "renames": renames,
        }
        if self.follows is not None:
            stored["follows"] = self.follows
        if self.has_direct_rows:
            stored["direct"] = True
        return stored

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """Read a stored info. State version 1 has no lineage, no closing steps and no `follows`."""
        renames = [
            HiddenTable(
                TableId(*one["from"]),
                TableId(*one["to"]),
                one["replaces"],
                steps_from_json(one["otherwise"]),
                succeeds=one.get("succeeds", False),
            )
            for one in stored["renames"]
        ]
        load = Load(
            alters=cast(list[Alter], steps_from_json(stored["alters"])),
            statements=steps_from_json(stored["statements"]),
            closing=steps_from_json(stored.get("closing", ())),
            renames=renames,
        )
        return cls(
            stored["url"],
            TableId(*stored["markers"]),
            stored.get("lineage"),
            [TableId(*table) for table in stored.get("lineage_markers", ())],
            stored["staging"],
            [TableId(*stage) for stage in stored["stages"]],
            load,
            stored.get("follows"),
            stored.get("direct", False),
        )


def describe(
    dialect: Dialect,
    transaction: Transaction,
    load: Load,
    targets: Sequence[TableId],
    location: Json,
    stages: Sequence[TableId],
) -> CommitInfo:
    """The commit info for a load. The marker beside the first target, by name, is the fence."""
    tables = list(dict.fromkeys(markers.table_for(dialect, target) for target in sorted(targets, key=str)))
    return CommitInfo(
        dialect.client.url,
        tables[0],
        transaction.lineage,
        tables if transaction.lineage else [],
        location,
        [stage for stage in stages if stage not in load.promoted],
        load,
    )


def rehearse(
    dialect: Dialect, transaction: Transaction, info: CommitInfo, begun: Connection | None = None
) -> Connection | None:
    """Run the whole load, so that a constraint refuses now and not after the decision.

    For an incremental load, it notes in `info` the epoch that the commit follows. `begun` is the transaction
    of the load's direct rows.

    Where the server can end it for us should we stall, the transaction is returned still open, and
    `commit` need not run the load again.
    """
    while True:
        with suppress(ReopenError):
            return _rehearse(dialect, transaction, info, begun)


def _rehearse(
    dialect: Dialect, transaction: Transaction, info: CommitInfo, begun: Connection | None
) -> Connection | None:
    load = info.load
    with ExitStack() as stack:
        connection = stack.enter_context(dialect.client.connect("rehearse"))
        run_steps(dialect, connection, load.ahead)
        if transaction.lineage:
            info.follows = _last_epoch(dialect, connection, transaction, info)
        if load.hidden:
            connection.begin()
            run_steps(dialect, connection, load.hidden)
            connection.commit()
        if begun:
            _create_markers(dialect, connection, info)
            connection.close()
            connection = stack.enter_context(begun)
        else:
            _begin(dialect, connection, info)
        if not _claim(dialect, connection, transaction, info):
            raise TransientError("the database holds a later commit of this job than this run knows of.")
        if load.alters:
            return None  # the statements need columns that cannot be there before the decision
        _apply(dialect, connection, info)
        if not dialect.loader.idle_timeout_sql:
            if not dialect.ddl.transactional_ddl:
                _undo(dialect, connection, transaction, info)
            return None
        connection.execute(dialect.loader.idle_timeout_sql)
        stack.pop_all()
        return connection


def _undo(dialect: Dialect, connection: Connection, transaction: Transaction, info: CommitInfo) -> None:
    """Roll a rehearsal back. If its marker stayed, the commit would take the load for done."""
    connection.rollback()
    ours = Marker(transaction.scope, transaction.token, transaction.epoch)
    if ours in markers.read(dialect, connection, info.markers, transaction):
        raise SeaTunnelError(
            "the database has kept a trial load that was rolled back, so it cannot load exactly once. Look "
            f"at what its targets hold, turn autocommit off, and give them and {info.markers} transactions."
        )


def commit(
    dialect: Dialect, transaction: Transaction, info: CommitInfo, held: Connection | None = None
) -> None:
    """Apply a decided load, unless its marker is there already. `held` is what `rehearse` has returned."""
    if held:
        with held, suppress(TransientError):  # the marker will tell how far it got
            held.execute("SELECT 1")
            _finish(dialect, held, transaction, info)
            return None
    while True:
        with suppress(ReopenError):
            return _commit_anew(dialect, transaction, info)


def _commit_anew(dialect: Dialect, transaction: Transaction, info: CommitInfo) -> None:
    with dialect.client.connect("commit") as connection:
        # SQLite's stages outlive a restore of its file, and this commit's marker would hide the gap.
        if info.follows and _last_epoch(dialect, connection, transaction, info) < info.follows:
            raise SeaTunnelError(
                f"the database has lost epoch {info.follows} of this job, as after a restore from a backup. "
                "Put the current database back."
            )
        _begin(dialect, connection, info)
        if _claim(dialect, connection, transaction, info):
            if info.has_direct_rows:
                raise CommitLostError("the load's transaction has ended before its commit.")
            if info.load.alters:
                # On another connection, so that the marker's lock fences it.
                with dialect.client.connect("commit") as other:
                    _alter(dialect, other, transaction, info.load.alters)
            _apply(dialect, connection, info)
            _finish(dialect, connection, transaction, info)


def _last_epoch(dialect: Dialect, connection: Connection, transaction: Transaction, info: CommitInfo) -> int:
    found = markers.read(dialect, connection, info.markers, transaction)
    return max((marker.epoch for marker in found if marker.scope == transaction.scope), default=0)


def _alter(
    dialect: Dialect, connection: Connection, transaction: Transaction, steps: Sequence[Alter]
) -> None:
    """Make the alterations that commit by themselves, each once.

    An empty table after each proves it done. Only the last one is in doubt, and there the columns tell.
    """
    for number, step in enumerate(steps):
        table = step.table
        name = dialect.staging.name_for(transaction, f"{transaction.name}_altered{number}")
        proof = replace(dialect.staging.location_for(table), name=name)
        if dialect.catalog.find_table(connection, proof) is None:
            found = dialect.catalog.find_table(connection, table)
            if found and any(column.name == step.column for column in found.columns) == step.while_present:
                run_steps(dialect, connection, [step])
            markers.create(dialect, connection, proof)


def _begin(dialect: Dialect, connection: Connection, info: CommitInfo) -> None:
    """Begin a load's transaction, with its tables of markers there."""
    # Ahead of a transaction that is held open, or other jobs would wait for it.
    creates_ahead = bool(dialect.loader.idle_timeout_sql) or not dialect.ddl.transactional_ddl
    if not creates_ahead:
        connection.begin()
    _create_markers(dialect, connection, info)
    if creates_ahead:
        connection.begin()


def _create_markers(dialect: Dialect, connection: Connection, info: CommitInfo) -> None:
    for table in dict.fromkeys([info.markers, *info.lineage_markers]):
        markers.create(dialect, connection, table)


def _claim(dialect: Dialect, connection: Connection, transaction: Transaction, info: CommitInfo) -> bool:
    """Write the marker. False if this transaction or a later one is applied: the fence."""
    if not markers.advance(dialect, connection, info.markers, transaction.scope, transaction):
        return False
    for table in info.lineage_markers:
        markers.advance(dialect, connection, table, f"{transaction.scope}:{info.lineage}", transaction)
    return True


def _apply(dialect: Dialect, connection: Connection, info: CommitInfo) -> None:
    if info.stages:
        dialect.staging.attach_staging(connection, info.location, info.stages)
    run_steps(dialect, connection, info.load.statements)
    if dialect.loader.check_deferred:
        connection.execute(dialect.loader.check_deferred)


def _finish(dialect: Dialect, connection: Connection, transaction: Transaction, info: CommitInfo) -> None:
    """Do what cannot be undone, and commit."""
    swapped = []
    if renames := info.load.renames:
        # Elsewhere DDL would commit the transaction.
        is_within = dialect.ddl.transactional_ddl
        with nullcontext(connection) if is_within else dialect.client.connect("commit") as renaming:
            dialect.staging.reveal(renaming, transaction, renames)
            hidden = _still_hidden(dialect, renaming, renames)
        run_steps(dialect, connection, [step for rename in hidden for step in rename.otherwise])
        swapped = [str(rename.table) for rename in renames if rename.succeeds and rename not in hidden]
    run_steps(dialect, connection, info.load.closing)
    connection.commit()
    if swapped:
        log.info("swapped in a successor for %s", ", ".join(swapped))


def _still_hidden(
    dialect: Dialect, connection: Connection, renames: Sequence[HiddenTable]
) -> list[HiddenTable]:
    """Successors that could not be swapped in, and new tables whose name another program has taken meanwhile.

    Raises if the table that has the name does not fit.
    """
    taken = []
    for rename in renames:
        if hidden := dialect.catalog.find_table(connection, rename.hidden):
            theirs = dialect.catalog.find_table(connection, rename.table)
            creation.check_fit(dialect, rename.table, hidden.columns, theirs)
            taken.append(rename)
    return taken
