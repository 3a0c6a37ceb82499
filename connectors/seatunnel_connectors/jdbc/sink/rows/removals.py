"""Removes the rows that an input no longer has: by deleting them, or by marking when they went."""

from __future__ import annotations

from collections.abc import Sequence

from seatunnel_connectors.jdbc.dialects.base.staging import StagedColumns
from seatunnel_connectors.jdbc.sink.rows.stage import StageSql, TargetSql
from seatunnel_connectors.jdbc.sink.steps import (
    Step,
)
from seatunnel_core.kit import TableMode
from seatunnel_core.kit.tables.modes import VALID_FROM

_MOST_IN_A_UNION = 200
"""SQLite takes 500."""


def _remove_all(into: TargetSql) -> list[Step]:
    if not into.end:
        return into.applying([f"DELETE FROM {into.own_rows}"])
    ended = _end_of(into, str(into.now), into.table)
    return into.applying([f"UPDATE {into.own_rows} SET {into.end} = {ended} WHERE {into.end} IS NULL"])


def remove_absent(into: TargetSql, stages: Sequence[StageSql]) -> list[Step]:
    """The steps that remove the rows whose key is in none of the stages."""
    if not stages:
        return _remove_all(into)
    absent, layout = absent_keys(into, stages), stages[0].layout
    if into.end:
        return into.applying([mark(into, absent, layout, str(into.now))])
    loader = into.dialect.loader
    joined = loader.delete_absent(into.own_rows, {one.name: one.layout for one in stages})
    return into.applying([joined or loader.delete(into.own_rows, absent, layout)])


def absent_keys(into: TargetSql, stages: Sequence[StageSql]) -> str:
    """A query of the current keys that no stage has, named as in the first stage.

    It groups, since a stage has no index for a join, and only some databases would build one.
    """
    first = stages[0]
    names = ", ".join(first.layout.keys.values())

    def keys_in(columns: Sequence[str], rows: str, is_staged: int) -> str:
        named = (
            f"{column} AS {name}" for column, name in zip(columns, first.layout.keys.values(), strict=True)
        )
        return f"SELECT {', '.join(named)}, {is_staged} AS is_staged FROM {rows} listed"

    parts = [keys_in(list(first.layout.keys), into.current_rows, 0)]
    parts += [keys_in([one.layout.keys[name] for name in first.layout.keys], one.name, 1) for one in stages]
    while len(parts) > _MOST_IN_A_UNION:
        parts[-_MOST_IN_A_UNION:] = [
            f"SELECT * FROM ({' UNION ALL '.join(parts[-_MOST_IN_A_UNION:])}) some_keys"
        ]
    groups = names if first.identity == names else f"{first.identity}, {names}"
    return (
        f"SELECT {names} FROM ({' UNION ALL '.join(parts)}) every_key "
        f"GROUP BY {groups} HAVING max(is_staged) = 0"
    )


def mark(into: TargetSql, rows: str, layout: StagedColumns, microseconds: str) -> str:
    """The statement that ends the current rows whose key is in `rows`."""
    assert into.end
    changes = {into.end: _end_of(into, microseconds, "kept")}
    return into.dialect.loader.update(into.own_rows, rows, layout, changes, f"kept.{into.end} IS NULL")


def later_of(first: str, second: str) -> str:
    """The greater of two numbers. Only the second may be NULL."""
    return f"CASE WHEN {second} > {first} THEN {second} ELSE {first} END"


def _end_of(into: TargetSql, microseconds: str, row: str) -> str:
    """A version ends after it began, whatever the clocks say."""
    dialect = into.dialect
    if into.target.mode is TableMode.history:
        began = dialect.loader.to_microseconds(f"{row}.{dialect.sql.quote(VALID_FROM)}")
        microseconds = later_of(microseconds, f"{began} + {dialect.loader.tick}")
    return dialect.loader.to_instant(microseconds)
