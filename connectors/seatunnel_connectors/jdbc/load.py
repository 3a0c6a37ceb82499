"""The statements that take staged rows to their targets, as plain data that a later run can replay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from seatunnel_connectors.jdbc import alterations, creation, sql_text, windows
from seatunnel_connectors.jdbc.changes import SOME_ROWS, apply
from seatunnel_connectors.jdbc.dialect import OURS, Dialect, as_json
from seatunnel_connectors.jdbc.stage import SEQUENCE, staged_name
from seatunnel_connectors.jdbc.target import Feed, Target, cased
from seatunnel_core.api import Column, ConfigError, DataSaveMode, Json, TableId, Transaction


@dataclass
class Part:
    """What an epoch did to one input table."""

    stages: list[Json] = field(default_factory=list)
    truncated: bool = False
    alterations: list[Json] = field(default_factory=list)


@dataclass
class Load:
    """A step is a `create`, a `shortcut` and its `otherwise`, a query `if` and its two branches, or `sql`.

    The branches are `then` and `otherwise`. `sql` runs once, or for each row of the query `rows`, or with
    `repeat` until it changes no row. With `problem`, it is a query that must find nothing.
    """

    ahead: list[Json] = field(default_factory=list)
    """DDL that would commit by itself, and so runs at the gate."""
    hidden: list[Json] = field(default_factory=list)
    """Fills new tables under hidden names, at the gate."""
    alters: list[Json] = field(default_factory=list)
    """DDL that would commit by itself and cannot be undone, and so runs after the decision."""
    statements: list[Json] = field(default_factory=list)
    """The transaction."""
    renames: list[Json] = field(default_factory=list)
    """Reveals the hidden tables, just before it commits."""
    promoted: list[Json] = field(default_factory=list)
    """The ids of the stages that become hidden tables at the gate."""


def plan_load(
    dialect: Dialect,
    transaction: Transaction,
    targets: Sequence[Target],
    parts: Mapping[TableId, Part],
) -> Load:
    load = Load()
    changes = load.statements if dialect.transactional_ddl else load.ahead
    filling: list[Json] = []
    custom: dict[str, Json] = {}
    for target in targets:  # first, or two runs that have each deleted would wait for each other
        changes += _about(target.feeds[0], [creation.new_column(dialect, target.id, c) for c in target.added])
    for target in reversed(targets):
        name = dialect.quote_table(target.id)
        part = parts.get(target.feeds[0].table.id, Part())
        if target.empties or (part.truncated and not target.is_new):
            load.statements += _clear(dialect, target)
        elif target.recreates and dialect.transactional_ddl:
            load.statements += _steps(target, [f"DROP TABLE IF EXISTS {name}"])
    for number, target in enumerate(targets):
        part, rows = parts.get(target.feeds[0].table.id, Part()), _fill(dialect, target, target.id, parts)
        if target.is_new:
            target = replace(target, shape=reduce(alterations.altered, part.alterations, target.shape))
        script = _custom_sql(dialect, target) if transaction.first_load else []
        custom = {step["sql"]: step for step in _steps(target, script)} | custom
        if target.options.query or not target.shape.columns:
            filling += rows
        elif not target.is_new:
            steps = [s for one in part.alterations for s in alterations.steps(dialect, target.id, one)]
            (changes if dialect.transactional_ddl else load.alters).extend(
                step | {"table": as_json(target.id)} for step in _about(target.feeds[0], steps)
            )
            filling += rows
        elif dialect.renames_tables and not script:
            hidden = replace(target.id, name=f"{OURS}{transaction.name}_new{number}")
            rename, rest = _promote(dialect, target, hidden, part) if target.is_new_heap else ([], [])
            load.ahead += rename or _steps(target, dialect.create_table(hidden, target.shape))
            load.hidden += rest if rename else _fill(dialect, target, hidden, parts)
            if rename:
                load.promoted.append(_largest_first(part)[0]["id"])
                rows = _copy(dialect, target, hidden)
            load.renames.append(
                {
                    "from": as_json(hidden),
                    "to": as_json(target.id),
                    "replaces": target.recreates,
                    "otherwise": _clear_if_taken(dialect, transaction, target) + rows,
                }
            )
        else:
            create = _about(target.feeds[0], [creation.new_table(dialect, target.id, target.shape)])
            rows = _clear_if_taken(dialect, transaction, target) + rows
            rename, rest = _promote(dialect, target, target.id, part)
            if rename and not script:
                filling.append({"shortcut": rename + rest, "otherwise": create + rows})
            else:
                changes += create
                filling += rows
    load.statements += [*custom.values(), *filling]
    return load


def _clear(dialect: Dialect, target: Target) -> list[Json]:
    return _steps(
        target, [f"DELETE FROM {dialect.quote_table(target.id)}{_only_the_window(dialect, target)}"]
    )


def _clear_if_taken(dialect: Dialect, transaction: Transaction, target: Target) -> list[Json]:
    """Another job may create a new table first, and fill it with rows that this load replaces."""
    overwrites = transaction.first_load and target.options.data_save_mode is DataSaveMode.DROP_DATA
    return _clear(dialect, target) if overwrites else []


def _only_the_window(dialect: Dialect, target: Target) -> str:
    if (window := dialect.job.window) is None:
        return ""
    assert window.column
    feed, name = target.feeds[0], dialect.fold(cased(target.options, window.column))
    stored = next((column for column in target.shape.columns if dialect.fold(column.name) == name), None)
    if stored is None or stored in target.added:
        raise ConfigError(
            f"{target.id} has no column {window.column!r} to find a partition's rows by. Add it."
        )
    held = feed.table.column(window.column).type if feed.table.columns else dialect.arrow_type(stored.native)
    return f" WHERE {windows.condition(dialect, Column(stored.name, held), window)}"


def _custom_sql(dialect: Dialect, target: Target) -> list[str]:
    options = target.options
    applies = options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING and not options.query
    return sql_text.split_statements(dialect, options.custom_sql or "") if applies else []


def _steps(target: Target, statements: Sequence[str]) -> list[Json]:
    return _about(target.feeds[0], [{"sql": sql} for sql in statements])


def _about(feed: Feed, steps: Sequence[Json]) -> list[Json]:
    return [step | {"of": as_json(feed.table.id)} for step in steps]


def _largest_first(part: Part) -> list[Json]:
    return sorted(part.stages, key=lambda stage: -stage["count"])


def _promote(dialect: Dialect, target: Target, into: TableId, part: Part) -> tuple[list[Json], list[Json]]:
    """The steps that make the largest stage the table, and those that add the others.

    A repeated key makes them fail, and the long way is taken.
    """
    own = _largest_first(part)
    if len(target.feeds) > 1 or not own or part.alterations or any(stage["has_changes"] for stage in own):
        return [], []
    rest = [s for stage in own[1:] for s in apply(dialect, target.feeds[0], into, stage | {"keys": []})]
    rename = dialect.promote(TableId(*own[0]["id"]), into, target.shape)
    return _steps(target, rename), _about(target.feeds[0], rest)


def _copy(dialect: Dialect, target: Target, hidden: TableId) -> list[Json]:
    names = dialect.quote_all([column.name for column in target.shape.columns])
    into, source = dialect.quote_table(target.id), dialect.quote_table(hidden)
    return _steps(target, [f"INSERT INTO {into} ({names}) SELECT {names} FROM {source}"])


def _fill(dialect: Dialect, target: Target, into: TableId, parts: Mapping[TableId, Part]) -> list[Json]:
    steps = []
    for feed in target.feeds:
        for stage in parts.get(feed.table.id, Part()).stages:
            if query := feed.options.query:
                steps += _about(feed, [_for_each_row(dialect, feed, query, stage)])
            else:
                steps += _about(feed, apply(dialect, feed, into, stage))
    return steps


def _for_each_row(dialect: Dialect, feed: Feed, query: str, stage: Json) -> Json:
    statement, names = sql_text.bind(dialect, query, feed.table)
    staged = {
        name: dialect.exact(staged_name(number), dialect.arrow_type(column.native))
        for number, (name, column) in enumerate(feed.columns.items())
    }
    selected = ", ".join(staged[name] for name in names)
    rows = f"SELECT {selected} FROM {stage['name']} WHERE {SEQUENCE} > 0 {SOME_ROWS} ORDER BY {SEQUENCE}"
    return {"sql": statement, "rows": rows, "count": stage["count"]}
