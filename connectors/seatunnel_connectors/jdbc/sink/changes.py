"""The statements that apply one stage to a table: appends, changes by key, and changes with no key."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, StagedColumns, staged_name
from seatunnel_connectors.jdbc.sink.staged import CARRIED, MOVES, STAYS, StagedRows
from seatunnel_connectors.jdbc.sink.steps import SOME_ROWS, ApplyStage, Branch, Execute, ExpectNothing, Step
from seatunnel_connectors.jdbc.sink.target import ColumnMapping
from seatunnel_core.api import Column, RowKind, TableId

_REMOVALS = f"({RowKind.UPDATE_BEFORE.value}, {RowKind.DELETE.value})"
_REMOVES = f"{KIND} IN {_REMOVALS}"


def apply(dialect: Dialect, mapping: ColumnMapping, into: TableId, stage: StagedRows) -> list[Step]:
    """The steps that apply a stage to the table `into`: first its deletes, and then its other rows."""
    before, deletes, rows = _steps_by_kind(dialect, mapping, into, stage, later=())
    return before + deletes + rows


def apply_apart(
    dialect: Dialect, mapping: ColumnMapping, into: TableId, stage: StagedRows, later: Sequence[StagedRows]
) -> tuple[list[Step], list[Step]]:
    """The steps of `apply` in two lists: all but the deletes by key, and those deletes.

    The deletes may run even after the `later` stages of the same table.
    """
    before, deletes, rows = _steps_by_kind(dialect, mapping, into, stage, later)
    return before + rows, deletes


def count_untouched(dialect: Dialect, table: TableId, stages: Sequence[StagedRows]) -> str:
    """A query that counts the rows whose key is in none of the stages."""
    absent = []
    for stage in stages:
        same_key = dialect.loader.same_key("kept", _layout(dialect, stage))
        absent.append(f"NOT EXISTS (SELECT 1 FROM {stage.name} staged WHERE {same_key})")
    return (
        f"SELECT count(*) FROM {dialect.sql.quote_table(table)} kept WHERE {' AND '.join(absent) or '1 = 1'}"
    )


def _steps_by_kind(
    dialect: Dialect, mapping: ColumnMapping, into: TableId, stage: StagedRows, later: Sequence[StagedRows]
) -> tuple[list[Step], list[Step], list[Step]]:
    """The steps that get the stage ready, those that delete by key, and those that write the other rows."""
    table = dialect.sql.quote_table(into)
    layout = _layout(dialect, stage)
    own_rows = dialect.sql.without_children(table) if mapping.spares_children else table
    rows = f"SELECT * FROM {stage.name} WHERE {SEQUENCE} > 0 {SOME_ROWS}"
    if stage.has_removals and not layout.keys and not mapping.is_log:
        return [], [], _without_a_key(dialect, table, own_rows, stage, layout)
    if not layout.keys or not (stage.has_changes or mapping.options.enable_upsert):
        return [], [], _applying(stage, [dialect.loader.append(table, rows, layout.all)])
    is_last = f"IN (SELECT max({SEQUENCE}) FROM {stage.name} GROUP BY {dialect.loader.identity(layout)})"
    last = f"{rows} AND {SEQUENCE} {is_last}"
    if not stage.has_changes:
        # Keys seldom repeat, and asking costs far less than picking each key's last row.
        repeats = f"SELECT 1 FROM {stage.name} GROUP BY {dialect.loader.identity(layout)} HAVING count(*) > 1"
        then = _applying(stage, dialect.loader.upsert(table, last, layout))
        otherwise = _applying(stage, dialect.loader.upsert(table, rows, layout))
        return [], [], [Branch(dialect.sql.limited(repeats, 1), then, otherwise)]
    steps: list[Step] = [Execute(sql) for sql in dialect.loader.analyze(stage.name)]
    for value, flag in stage.flags:
        if name := stage.columns[value]:
            steps += _fill_in(dialect, own_rows, stage, layout, name, staged_name(flag), is_last)
    removed = " AND ".join([last, _REMOVES, *(_is_not_in(stage, other) for other in later if other.keys)])
    deletes = [dialect.loader.delete(own_rows, removed, layout)] if stage.has_removals else []
    upserts = dialect.loader.upsert(table, f"{last} AND NOT {_REMOVES}", layout)
    return steps, _applying(stage, deletes), _applying(stage, upserts)


def _is_not_in(stage: StagedRows, other: StagedRows) -> str:
    """The condition on a row of `stage` that `other` has no change to its key."""
    pairs = zip(stage.keys, other.keys, strict=True)
    same = " AND ".join(f"later.{staged_name(b)} = {stage.name}.{staged_name(a)}" for a, b in pairs)
    return f"NOT EXISTS (SELECT 1 FROM {other.name} later WHERE {same})"


def _layout(dialect: Dialect, stage: StagedRows) -> StagedColumns:
    keys, others = {}, {}
    for number, name in enumerate(stage.columns):
        if name and number in stage.keys:
            keys[dialect.sql.quote(name)] = staged_name(number)
        elif name:
            others[dialect.sql.quote(name)] = staged_name(number)
    text = (n for n, native in enumerate(stage.types) if pa.types.is_string(dialect.types.arrow_type(native)))
    return StagedColumns(keys, others, frozenset(map(staged_name, text)))


def _applying(stage: StagedRows, statements: list[str]) -> list[Step]:
    return [ApplyStage(sql, stage.count) for sql in statements]


def _fill_in(
    dialect: Dialect, table: str, stage: StagedRows, layout: StagedColumns, name: str, flag: str, is_last: str
) -> list[Step]:
    """Gives unchanged cells their values: from the key's last staged row that has one, or from the target.

    A row whose key changed asks on behalf of its UPDATE_BEFORE, and takes a pass for each earlier move.
    Nothing is kept from before a row left, as it does through a filter: it may have changed unseen. It has
    left at a DELETE, or where one removal follows another.
    """
    source = stage.name
    column = dialect.sql.quote(name)
    value = layout.others[column]
    keys = layout.keys.values()
    by_key = f"PARTITION BY {dialect.loader.identity(layout)} ORDER BY {SEQUENCE}"
    in_turn = (
        f"SELECT {SEQUENCE}, {KIND}, {flag}, {', '.join(keys)}, lag({KIND}) OVER ({by_key}) AS last_kind "
        f"FROM {source}"
    )
    has_left = f"{_REMOVES} AND ({KIND} = {RowKind.DELETE.value} OR last_kind IN {_REMOVALS})"
    earlier = (
        f"SELECT {SEQUENCE}, {', '.join(keys)}, "
        f"max(CASE WHEN {has_left} OR NOT {_REMOVES} AND {flag} <> {STAYS} THEN {SEQUENCE} END) OVER "
        f"({by_key} ROWS UNBOUNDED PRECEDING) AS origin FROM ({in_turn}) in_turn"
    )
    needed = f"(gap.{flag} = {MOVES} OR gap.{flag} = {STAYS} AND gap.{SEQUENCE} {is_last})"
    found = (
        f"SELECT gap.{SEQUENCE} AS stage_row, "
        f"CASE WHEN staged.origin IS NULL THEN kept.{column} ELSE giver.{value} END AS cell "
        f"FROM {source} gap JOIN ({earlier}) staged "
        f"ON staged.{SEQUENCE} = gap.{SEQUENCE} - gap.{flag} + {STAYS} "
        f"LEFT JOIN {source} giver ON giver.{SEQUENCE} = staged.origin "
        f"LEFT JOIN {table} kept ON staged.origin IS NULL AND {dialect.loader.same_key('kept', layout)} "
        f"WHERE {needed} AND (giver.{flag} = {CARRIED} AND giver.{KIND} NOT IN {_REMOVALS} "
        f"OR kept.{next(iter(layout.keys))} IS NOT NULL)"
    )
    fill = dialect.loader.update_from(source, found, {value: "found.cell", flag: str(CARRIED)})
    unfilled = f"SELECT 1 FROM {source} WHERE {flag} <> {CARRIED} AND {SEQUENCE} {is_last}"
    problem = (
        f"a change does not carry the value of {name!r}, and the target has no such row to "
        "keep it from. Give the source's table REPLICA IDENTITY FULL, and run with --full-refresh."
    )
    return [Execute(fill, repeat=True), ExpectNothing(dialect.sql.limited(unfilled, 1), problem)]


def _without_a_key(
    dialect: Dialect, table: str, own_rows: str, stage: StagedRows, layout: StagedColumns
) -> list[Step]:
    """A removal takes away one row that is equal in every column.

    SQL cannot delete one of two equal rows, so all of them join the stage, and those that are left go back.
    """
    source = stage.name
    columns = {
        staged_name(number): Column(name, dialect.types.arrow_type(stage.types[number]))
        for number, name in enumerate(stage.columns)
        if name
    }
    kept = dialect.sql.fingerprint(list(columns.values()), table)
    staged = dialect.sql.fingerprint([Column(name, column.type) for name, column in columns.items()], "tmp")
    removed = f"(SELECT DISTINCT {staged} AS digest FROM {source} tmp WHERE {_REMOVES}) removed"
    is_removal = f"CASE WHEN {_REMOVES} THEN 1 ELSE 0 END"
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
        Execute(dialect.loader.insert(table, counted, layout.others, f"NOT {_REMOVES} AND turn > removals")),
        Execute(f"DELETE FROM {source} WHERE {SEQUENCE} < 0"),
    ]
