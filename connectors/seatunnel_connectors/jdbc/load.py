"""The statements that take staged rows to their targets, as plain data that a later run can replay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from seatunnel_connectors.jdbc import sql_text
from seatunnel_connectors.jdbc.dialect import KIND, OURS, SEQUENCE, Dialect, Placed, as_json, staged_name
from seatunnel_connectors.jdbc.target import Feed, Target
from seatunnel_core.api import DataSaveMode, Json, RowKind, TableId, Transaction

SOME_ROWS = "/*last row*/"
"""Marks where a statement can be kept to a range of a stage's rows."""
_REMOVES = f"({RowKind.UPDATE_BEFORE.value}, {RowKind.DELETE.value})"


@dataclass
class Load:
    """A step is `sql`, run once or for each row of the query `rows`; or a `shortcut` and its `otherwise`."""

    ahead: list[Json] = field(default_factory=list)
    """DDL that would commit by itself, and so runs at the gate."""
    hidden: list[Json] = field(default_factory=list)
    """Fills new tables under hidden names, at the gate."""
    statements: list[Json] = field(default_factory=list)
    """The transaction."""
    renames: list[Json] = field(default_factory=list)
    """Reveals the hidden tables, just before it commits."""


def plan_load(
    dialect: Dialect,
    transaction: Transaction,
    targets: Sequence[Target],
    stages: Mapping[TableId, Sequence[Json]],
) -> Load:
    load = Load()
    changes = load.statements if dialect.transactional_ddl else load.ahead
    filling: list[Json] = []
    custom: dict[str, Json] = {}
    for target in reversed(targets):
        name = dialect.quote_table(target.id)
        if target.empties:
            load.statements += _steps(target, [f"DELETE FROM {name}"])
        elif target.recreates and dialect.transactional_ddl:
            load.statements += _steps(target, [f"DROP TABLE IF EXISTS {name}"])
    for number, target in enumerate(targets):
        rows = _fill(dialect, target, target.id, stages)
        script = _custom_sql(dialect, target) if transaction.first_load else []
        custom = {step["sql"]: step for step in _steps(target, script)} | custom
        if target.options.query or not target.shape.columns:
            filling += rows
        elif not target.is_new:
            changes += _steps(target, [sql for c in target.added for sql in dialect.add_column(target.id, c)])
            filling += rows
        elif dialect.renames_tables and not script:
            hidden = replace(target.id, name=f"{OURS}{transaction.name}_new{number}")
            load.ahead += _steps(target, dialect.create_table(hidden, target.shape))
            load.hidden += _fill(dialect, target, hidden, stages)
            load.renames.append(
                {
                    "from": as_json(hidden),
                    "to": as_json(target.id),
                    "replaces": target.recreates,
                    "otherwise": rows,
                }
            )
        else:
            create = _steps(target, dialect.create_table(target.id, target.shape))
            if not script and (shortcut := _promote(dialect, target, stages)):
                filling.append({"shortcut": shortcut, "otherwise": create + rows})
            else:
                changes += create
                filling += rows
    load.statements += [*custom.values(), *filling]
    return load


def _custom_sql(dialect: Dialect, target: Target) -> list[str]:
    options = target.options
    applies = options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING and not options.query
    return sql_text.split_statements(dialect, options.custom_sql or "") if applies else []


def _steps(target: Target, statements: Sequence[str]) -> list[Json]:
    return [{"sql": sql, "of": as_json(target.feeds[0].table.id)} for sql in statements]


def _promote(dialect: Dialect, target: Target, stages: Mapping[TableId, Sequence[Json]]) -> list[Json]:
    """The largest stage becomes the table. A repeated key makes that fail, and the long way is taken."""
    feed = target.feeds[0]
    own = sorted(stages.get(feed.table.id, ()), key=lambda stage: -stage["count"])
    if len(target.feeds) > 1 or not own or any(stage["has_changes"] for stage in own):
        return []
    statements = dialect.promote(TableId(*own[0]["id"]), target.id, target.shape)
    rest = [sql for stage in own[1:] for sql in _apply(dialect, replace(feed, keys=()), target.id, stage)]
    return _steps(target, statements + rest) if statements else []


def _fill(
    dialect: Dialect, target: Target, into: TableId, stages: Mapping[TableId, Sequence[Json]]
) -> list[Json]:
    steps = []
    for feed in target.feeds:
        for stage in stages.get(feed.table.id, ()):
            about = {"of": as_json(feed.table.id), "count": stage["count"]}
            if feed.options.query:
                steps.append(_for_each_row(dialect, feed, feed.options.query, stage) | about)
            else:
                steps += [{"sql": sql} | about for sql in _apply(dialect, feed, into, stage)]
    return steps


def _for_each_row(dialect: Dialect, feed: Feed, query: str, stage: Json) -> Json:
    statement, names = sql_text.bind(dialect, query, feed.table)
    staged = {
        name: dialect.exact(staged_name(number), dialect.arrow_type(column.native))
        for number, (name, column) in enumerate(feed.columns.items())
    }
    selected = ", ".join(staged[name] for name in names)
    rows = f"SELECT {selected} FROM {stage['name']} WHERE {SEQUENCE} > 0 {SOME_ROWS} ORDER BY {SEQUENCE}"
    return {"sql": statement, "rows": rows}


def _apply(dialect: Dialect, feed: Feed, into: TableId, stage: Json) -> list[str]:
    table, keys, others = dialect.quote_table(into), dict[str, str](), dict[str, str]()
    for number, (name, column) in enumerate(feed.columns.items()):
        (keys if name in feed.keys else others)[dialect.quote(column.name)] = staged_name(number)
    text = (staged_name(n) for n, c in enumerate(feed.table.columns) if pa.types.is_string(c.type))
    placed = Placed(keys, others, frozenset(text))
    rows = f"SELECT * FROM {stage['name']} WHERE {SEQUENCE} > 0 {SOME_ROWS}"
    if not keys or not (stage["has_changes"] or feed.options.enable_upsert):
        return [dialect.insert(table, rows, placed.all)]
    last_of_each_key = f"SELECT max({SEQUENCE}) FROM {stage['name']} GROUP BY {dialect.identity(placed)}"
    last = f"{rows} AND {SEQUENCE} IN ({last_of_each_key})"
    deletes = (
        [dialect.delete(table, f"{last} AND {KIND} IN {_REMOVES}", placed)] if stage["has_changes"] else []
    )
    return deletes + dialect.upsert(table, f"{last} AND {KIND} NOT IN {_REMOVES}", placed)
