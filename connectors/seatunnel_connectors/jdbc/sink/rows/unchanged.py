"""Fills in the cells that a change did not carry, as PostgreSQL leaves out a long value that has stayed."""

from __future__ import annotations

from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, staged_name
from seatunnel_connectors.jdbc.sink.rows.stage import REMOVALS, REMOVES, StageSql
from seatunnel_connectors.jdbc.sink.staged import CARRIED, MOVES, STAYS
from seatunnel_connectors.jdbc.sink.steps import (
    Execute,
    ExpectNothing,
    Step,
)
from seatunnel_core.api import RowKind


def fill_in(staged: StageSql) -> list[Step]:
    """The steps that give all of a stage's unchanged cells their values."""
    steps = []
    for value, flag in staged.stage.flags:
        name = staged.stage.columns[value]
        if name and name not in staged.into.target.shape.computed:
            steps += _fill_column(staged, name, staged_name(flag))
    return steps


def _fill_column(staged: StageSql, name: str, flag: str) -> list[Step]:
    """Gives unchanged cells their values: from the key's last staged row that has one, or from the target.

    A row whose key changed asks on behalf of its UPDATE_BEFORE, and takes a pass for each earlier move.
    Nothing is kept from before a row left, as it does through a filter: it may have changed unseen. It has
    left at a DELETE, or where one removal follows another.
    """
    dialect, source, layout = staged.into.dialect, staged.name, staged.layout
    table = staged.into.current_rows
    # A table that keeps removed rows may need the values of any row, and not only of a key's last.
    is_used = "1 = 1" if staged.into.end else staged.is_last
    column = dialect.sql.quote(name)
    value = layout.others[column]
    keys = layout.keys.values()
    by_key = f"PARTITION BY {staged.identity} ORDER BY {SEQUENCE}"
    in_turn = (
        f"SELECT {SEQUENCE}, {KIND}, {flag}, {', '.join(keys)}, lag({KIND}) OVER ({by_key}) AS last_kind "
        f"FROM {source}"
    )
    has_left = f"{REMOVES} AND ({KIND} = {RowKind.DELETE.value} OR last_kind IN {REMOVALS})"
    earlier = (
        f"SELECT {SEQUENCE}, {', '.join(keys)}, "
        f"max(CASE WHEN {has_left} OR NOT {REMOVES} AND {flag} <> {STAYS} THEN {SEQUENCE} END) OVER "
        f"({by_key} ROWS UNBOUNDED PRECEDING) AS origin FROM ({in_turn}) in_turn"
    )
    is_gap_used = "1 = 1" if staged.into.end else f"gap.{staged.is_last}"
    needed = f"(gap.{flag} = {MOVES} OR gap.{flag} = {STAYS} AND {is_gap_used})"
    found = (
        f"SELECT gap.{SEQUENCE} AS stage_row, "
        f"CASE WHEN staged.origin IS NULL THEN kept.{column} ELSE giver.{value} END AS cell "
        f"FROM {source} gap JOIN ({earlier}) staged "
        f"ON staged.{SEQUENCE} = gap.{SEQUENCE} - gap.{flag} + {STAYS} "
        f"LEFT JOIN {source} giver ON giver.{SEQUENCE} = staged.origin "
        f"LEFT JOIN {table} kept ON staged.origin IS NULL AND {dialect.loader.same_key('kept', layout)} "
        f"WHERE {needed} AND (giver.{flag} = {CARRIED} AND giver.{KIND} NOT IN {REMOVALS} "
        f"OR kept.{next(iter(layout.keys))} IS NOT NULL)"
    )
    fill = dialect.loader.update_from(source, found, {value: "found.cell", flag: str(CARRIED)})
    unfilled = f"SELECT 1 FROM {source} WHERE {flag} <> {CARRIED} AND {is_used}"
    problem = (
        f"a change does not carry the value of {name!r}, and the target has no such row to "
        "keep it from. Give the source's table REPLICA IDENTITY FULL, and run with --full-refresh."
    )
    return [Execute(fill, repeat=True), ExpectNothing(dialect.sql.limited(unfilled, 1), problem)]
