"""Adds a stage's changes to a history, in which each version of a row has the times between which it held.

The changes of one transaction have one time, and clocks can go back. So each change to a key is put at least
one `Loader.tick` after the one before it.
"""

from __future__ import annotations

from dataclasses import replace

from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE
from seatunnel_connectors.jdbc.sink.rows.removals import later_of, mark
from seatunnel_connectors.jdbc.sink.rows.stage import REMOVALS, REMOVES, StageSql
from seatunnel_connectors.jdbc.sink.steps import (
    Branch,
    Execute,
    Step,
)
from seatunnel_core.api import RowKind
from seatunnel_core.kit.tables.modes import VALID_FROM


def add_versions(staged: StageSql) -> list[Step]:
    """The steps that end the current versions, and add the new ones. A row that is as it was adds none."""
    into, layout = staged.into, staged.layout
    dialect, loader = into.dialect, into.dialect.loader
    assert into.end
    begins, ends = staged.time_column(1), staged.time_column(2)
    keys = ", ".join(layout.keys.values())

    def timing(changes: str) -> Step:
        times = {begins: "found.begins", ends: "found.ends"}
        return Execute(loader.update_from(staged.name, _timed(staged, changes), times))

    timings = [timing(_changes(staged))]
    if not staged.stage.has_changes:
        timings = [Branch(staged.repeats, timings, [timing(staged.changed(staged.rows))])]
    firsts = (
        f"SELECT {keys}, min({begins}) AS begins FROM {staged.name} WHERE {begins} IS NOT NULL "
        f"GROUP BY {staged.identity}, {keys}"
    )
    times = {dialect.sql.quote(VALID_FROM): loader.to_instant(begins), into.end: loader.to_instant(ends)}
    is_version = f"{begins} IS NOT NULL AND NOT {REMOVES}"
    insert = loader.insert(into.table, staged.rows, layout.all | times, is_version)
    return [*timings, Execute(mark(into, firsts, layout, "staged.begins")), *staged.applying([insert])]


def add_first_versions(staged: StageSql) -> list[Step]:
    """The short way for a new table, and a stage of inserts. A key that comes twice is refused."""
    into = staged.into
    began = {into.dialect.sql.quote(VALID_FROM): into.dialect.loader.to_instant(str(into.now))}
    return staged.applying([into.dialect.loader.append(into.table, staged.rows, staged.layout.all | began)])


def _changes(staged: StageSql) -> str:
    """The stage's rows that leave their key other than the row before did, in the stage or in the target."""
    into, layout, name = staged.into, staged.layout, staged.name
    loader = into.dialect.loader
    keys = ", ".join(layout.keys.values())
    by_key = f"OVER (PARTITION BY {staged.identity} ORDER BY {SEQUENCE})"
    followed = f"SELECT {SEQUENCE}, {KIND}, {keys}, lead({KIND}) {by_key} AS next_kind FROM {name}"
    is_half_an_update = f"{KIND} = {RowKind.UPDATE_BEFORE.value} AND next_kind = {RowKind.UPDATE_AFTER.value}"
    turns = (
        f"SELECT {SEQUENCE} AS stage_row, lag({SEQUENCE}) {by_key} AS row_before FROM ({followed}) followed "
        f"WHERE {_flag(is_half_an_update)} = 0"
    )
    before = replace(layout, others={value: value for value in layout.others.values()})
    changes_target = f"staged.{REMOVES} OR NOT ({loader.same_values('kept', 'staged', layout)})"
    changes_earlier = f"staged.{REMOVES} OR NOT ({loader.same_values('earlier', 'staged', before)})"
    return (
        f"SELECT staged.* FROM ({turns}) turns JOIN {name} staged ON staged.{SEQUENCE} = turns.stage_row "
        f"LEFT JOIN {name} earlier ON earlier.{SEQUENCE} = turns.row_before "
        f"LEFT JOIN {into.current_rows} kept "
        f"ON turns.row_before IS NULL AND {loader.same_key('kept', layout)} "
        f"WHERE CASE WHEN kept.{next(iter(layout.keys))} IS NOT NULL "
        f"THEN {_flag(changes_target)} WHEN earlier.{KIND} NOT IN {REMOVALS} THEN {_flag(changes_earlier)} "
        f"ELSE {_flag(f'staged.{KIND} NOT IN {REMOVALS}')} END = 1"
    )


def _flag(condition: str) -> str:
    """A condition as 1 or 0, since not every database takes a condition for a value."""
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def _timed(staged: StageSql, changes: str) -> str:
    """For each of the `changes`, its `stage_row`, and when it `begins` and `ends`."""
    into, layout = staged.into, staged.layout
    dialect, loader = into.dialect, into.dialect.loader
    keys = ", ".join(layout.keys.values())
    by_key = f"PARTITION BY {staged.identity} ORDER BY {SEQUENCE}"
    latest = loader.to_microseconds(f"max(coalesce(kept.{into.end}, kept.{dialect.sql.quote(VALID_FROM)}))")
    numbered = (
        f"SELECT {SEQUENCE}, {keys}, coalesce({staged.time_column()}, {into.now}) AS happened, "
        f"(SELECT {latest} + {loader.tick} FROM {into.own_rows} kept "
        f"WHERE {loader.same_key('kept', layout)}) AS earliest, "
        f"row_number() OVER ({by_key}) * {loader.tick} AS turn FROM ({changes}) staged"
    )
    # With each time less its turn, a running maximum makes the times rise by at least a tick a turn.
    rising = f"turn + max({later_of('happened', 'earliest')} - turn) OVER ({by_key})"
    begun = f"SELECT {SEQUENCE}, {keys}, {rising} AS begins FROM ({numbered}) numbered"
    return (
        f"SELECT {SEQUENCE} AS stage_row, begins, lead(begins) OVER ({by_key}) AS ends FROM ({begun}) begun"
    )
