"""Applies updates and deletes to a table that has no key."""

from __future__ import annotations

from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, StagedColumns, staged_name
from seatunnel_connectors.jdbc.sink.rows.stage import REMOVES, TargetSql
from seatunnel_connectors.jdbc.sink.staged import StagedRows
from seatunnel_connectors.jdbc.sink.steps import (
    Execute,
    ExpectNothing,
    Step,
)
from seatunnel_core.api import Column


def apply_changes(into: TargetSql, stage: StagedRows, layout: StagedColumns) -> list[Step]:
    """The steps that apply a stage, in which a removal takes away one row that is equal in every column.

    SQL cannot delete one of two equal rows, so all of them join the stage, and those that are left go back.
    """
    dialect, table, own_rows = into.dialect, into.table, into.own_rows
    source = stage.name
    columns = {
        staged_name(number): Column(name, dialect.types.arrow_type(stage.types[number]))
        for number, name in enumerate(stage.columns)
        if name and name not in into.target.shape.computed
    }
    kept = dialect.sql.fingerprint(list(columns.values()), table)
    staged = dialect.sql.fingerprint([Column(name, column.type) for name, column in columns.items()], "tmp")
    removed = f"(SELECT DISTINCT {staged} AS digest FROM {source} tmp WHERE {REMOVES}) removed"
    is_removal = f"CASE WHEN {REMOVES} THEN 1 ELSE 0 END"
    counted = (
        f"SELECT tmp.*, sum({is_removal}) OVER (PARTITION BY {staged}) AS removals, "
        f"row_number() OVER (PARTITION BY {staged}, {is_removal} ORDER BY {SEQUENCE}) AS turn "
        f"FROM {source} tmp"
    )
    values = ", ".join(f"{table}.{name}" for name in layout.others)
    unmatched = f"SELECT 1 FROM {source} tmp GROUP BY {staged} HAVING 2 * sum({is_removal}) > count(*)"
    return [
        Execute(
            f"INSERT INTO {source} ({SEQUENCE}, {KIND}, {', '.join(columns)}) "
            f"SELECT -{dialect.sql.row_number}, 0, {values} FROM {own_rows} "
            f"JOIN {removed} ON removed.digest = {kept}"
        ),
        ExpectNothing(
            dialect.sql.limited(unmatched, 1),
            "it has no key, and the target has no row equal to one that was updated or deleted. "
            "Set primary_keys, or write every change as a row with primary_keys = []",
        ),
        Execute(f"DELETE FROM {own_rows} WHERE {kept} IN (SELECT removed.digest FROM {removed})"),
        Execute(dialect.loader.insert(table, counted, layout.others, f"NOT {REMOVES} AND turn > removals")),
        Execute(f"DELETE FROM {source} WHERE {SEQUENCE} < 0"),
    ]
