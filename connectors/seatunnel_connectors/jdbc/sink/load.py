"""The statements that take staged rows to their targets, as plain data that a later run can replay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from seatunnel_connectors.jdbc import sql_text, windows
from seatunnel_connectors.jdbc.dialects.base.dialect import INTERNAL_PREFIX, ROWS, Dialect, as_json
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, staged_name
from seatunnel_connectors.jdbc.sink import alterations, creation
from seatunnel_connectors.jdbc.sink.changes import SOME_ROWS, apply
from seatunnel_connectors.jdbc.sink.ordering import TargetSteps, in_safe_order
from seatunnel_connectors.jdbc.sink.target import ColumnMapping, Target, cased
from seatunnel_core.api import Column, ConfigError, DataSaveMode, Json, TableId, Transaction


@dataclass
class TableChanges:
    """What an epoch did to one input table."""

    stages: list[Json] = field(default_factory=list)
    truncated: bool = False
    alterations: list[Json] = field(default_factory=list)


@dataclass
class Load:
    """The steps of a load, by when they run. `steps.py` has the kinds of step."""

    ahead: list[Json] = field(default_factory=list)
    """DDL that would commit by itself, and so runs at the gate."""
    hidden: list[Json] = field(default_factory=list)
    """Fills new tables under hidden names, at the gate."""
    alters: list[Json] = field(default_factory=list)
    """DDL that would commit by itself and cannot be undone, and so runs after the decision."""
    statements: list[Json] = field(default_factory=list)
    """The transaction."""
    closing: list[Json] = field(default_factory=list)
    """What a rollback would not undo, and so ends the transaction only after the decision."""
    renames: list[Json] = field(default_factory=list)
    """Reveals the hidden tables, just before it commits."""
    promoted: list[Json] = field(default_factory=list)
    """The ids of the stages that become hidden tables at the gate."""


def plan_load(
    dialect: Dialect,
    transaction: Transaction,
    targets: Sequence[Target],
    parts: Mapping[TableId, TableChanges],
) -> Load:
    load = Load()
    changes = load.statements if dialect.transactional_ddl else load.ahead
    fillings: list[TargetSteps] = []
    custom: dict[str, Json] = {}
    for target in sorted(targets, key=lambda target: str(target.id)):
        load.statements += _overwrite_lock(dialect, transaction, target)
    for target in targets:  # first, or two runs that have each deleted would wait for each other
        changes += _about(
            target.mappings[0], [creation.new_column(dialect, target.id, c) for c in target.added]
        )
    for target in reversed(targets):
        name = dialect.quote_table(target.id)
        part = parts.get(target.mappings[0].table.id, TableChanges())
        baseline = transaction.baselines.get(str(target.mappings[0].table.id))
        if baseline and target.found:
            check = _about(target.mappings[0], [{"sql": baseline_query(dialect, target), "was": baseline}])
            # Where a rename replaces the table, a second try after a crash would find the new one.
            (changes if target.recreates else load.statements).extend(check)
        if target.empties and baseline:
            # Also for the rows that come between the check and the delete.
            clear = _clear(dialect, target, was_read=True)
            load.statements += [step | {"deletes": int(baseline.split()[0])} for step in clear]
        elif target.empties or (part.truncated and not target.is_new):
            load.statements += _clear(dialect, target)
        elif target.recreates and dialect.transactional_ddl:
            load.statements += _steps(target, [f"DROP TABLE IF EXISTS {name}"])
    for number, target in enumerate(targets):
        part, rows = (
            parts.get(target.mappings[0].table.id, TableChanges()),
            _fill(dialect, target, target.id, parts),
        )
        filling: list[Json] = []
        if target.is_new:
            target = replace(target, shape=reduce(alterations.altered, part.alterations, target.shape))
        script = _custom_sql(dialect, target) if transaction.first_load else []
        custom = {step["sql"]: step for step in _steps(target, script)} | custom
        if target.options.query or not target.shape.columns:
            filling += rows
        elif not target.is_new:
            steps = [s for one in part.alterations for s in alterations.steps(dialect, target.id, one)]
            (changes if dialect.transactional_ddl else load.alters).extend(
                step | {"table": as_json(target.id)} for step in _about(target.mappings[0], steps)
            )
            filling += rows
        elif dialect.renames_tables and not script:
            hidden = replace(
                dialect.location_for(target.id), name=f"{INTERNAL_PREFIX}{transaction.name}_new{number}"
            )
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
            create = _about(target.mappings[0], [creation.new_table(dialect, target.id, target.shape)])
            rows = _clear_if_taken(dialect, transaction, target) + rows
            rename, rest = _promote(dialect, target, target.id, part)
            if rename and not script:
                filling.append({"shortcut": rename + rest, "otherwise": create + rows})
            else:
                changes += create
                filling += rows
        staged = [] if target.options.query else _stages(target, parts)
        fillings.append(TargetSteps(target, staged, filling))
        load.closing += [
            step for mapping, stage in staged for step in _advance_sequences(target, mapping, stage)
        ]
    load.statements += [*custom.values(), *in_safe_order(dialect, fillings)]
    counts = [
        (stage, _count_check(mapping, stage))
        for target in targets
        for mapping, stage in _stages(target, parts)
    ]
    load.ahead[:0] = [check for stage, check in counts if stage["id"] in load.promoted]
    load.statements[:0] = [check for stage, check in counts if stage["id"] not in load.promoted]
    return load


def baseline_query(dialect: Dialect, target: Target) -> str:
    """The count and a checksum of the rows that an overwrite of an existing table would replace."""
    assert target.found
    columns = [Column(column.name, dialect.arrow_type(column.native)) for column in target.found.columns]
    rows = f"{dialect.quote_table(target.id)} tmp{_only_the_window(dialect, target)}"
    return f"SELECT count(*), {dialect.checksum(columns)} FROM {rows}"


def _overwrite_lock(dialect: Dialect, transaction: Transaction, target: Target) -> list[Json]:
    """Two overwrites at once would each delete only the old rows, and leave both loads."""
    script = _custom_sql(dialect, target)  # another script may well clear other rows
    overwrites = target.options.data_save_mode is DataSaveMode.DROP_DATA or target.recreates or script
    name = " ".join([str(target.id), dialect.job.window.key if dialect.job.window else "", *script])
    query = dialect.overwrite_lock(name) if transaction.first_load and overwrites else None
    return _about(target.mappings[0], [{"lock": query, "table": as_json(target.id)}] if query else [])


def _stages(target: Target, parts: Mapping[TableId, TableChanges]) -> list[tuple[ColumnMapping, Json]]:
    return [
        (mapping, stage)
        for mapping in target.mappings
        for stage in parts.get(mapping.table.id, TableChanges()).stages
    ]


def _advance_sequences(target: Target, mapping: ColumnMapping, stage: Json) -> list[Json]:
    statements = [
        target.sequences[name].replace(ROWS, f"SELECT {staged_name(number)} AS loaded FROM {stage['name']}")
        for number, name in enumerate(stage["columns"])
        if name in target.sequences
    ]
    return _about(mapping, [{"sql": sql} for sql in statements])


def _count_check(mapping: ColumnMapping, stage: Json) -> Json:
    """A crash or a failover can take rows from a stage after its writer has finished."""
    counted = f"SELECT count(*) AS n FROM {stage['name']}"
    return {
        "sql": f"SELECT 1 FROM ({counted}) counted WHERE n <> {stage['count']}",
        "problem": f"its stage does not hold the {stage['count']:,} rows that were written to it, as after a "
        "crash or a failover of the server. They have to be loaded again.",
        "of": as_json(mapping.table.id),
    }


def _clear(dialect: Dialect, target: Target, *, was_read: bool = False) -> list[Json]:
    """If the target `was_read` by the job, its children' rows are among the new ones, and so go too."""
    only = "ONLY " if target.shape.spares_children and not was_read else ""
    rows = f"{only}{dialect.quote_table(target.id)}{_only_the_window(dialect, target)}"
    return _steps(target, [f"DELETE FROM {rows}"])


def _clear_if_taken(dialect: Dialect, transaction: Transaction, target: Target) -> list[Json]:
    """Another job may create a new table first, and fill it with rows that this load replaces."""
    overwrites = transaction.first_load and target.options.data_save_mode is DataSaveMode.DROP_DATA
    return _clear(dialect, target) if overwrites else []


def _only_the_window(dialect: Dialect, target: Target) -> str:
    if (window := dialect.job.window) is None:
        return ""
    assert window.column
    mapping, name = target.mappings[0], dialect.fold(cased(target.options, window.column))
    stored = next((column for column in target.shape.columns if dialect.fold(column.name) == name), None)
    if stored is None or stored in target.added:
        raise ConfigError(
            f"{target.id} has no column {window.column!r} to find a partition's rows by. Add it."
        )
    held = (
        mapping.table.column(window.column).type
        if mapping.table.columns
        else dialect.arrow_type(stored.native)
    )
    return f" WHERE {windows.condition(dialect, Column(stored.name, held), window)}"


def _custom_sql(dialect: Dialect, target: Target) -> list[str]:
    options = target.options
    applies = options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING and not options.query
    return sql_text.split_statements(dialect, options.custom_sql or "") if applies else []


def _steps(target: Target, statements: Sequence[str]) -> list[Json]:
    return _about(target.mappings[0], [{"sql": sql} for sql in statements])


def _about(mapping: ColumnMapping, steps: Sequence[Json]) -> list[Json]:
    return [step | {"of": as_json(mapping.table.id)} for step in steps]


def _largest_first(part: TableChanges) -> list[Json]:
    return sorted(part.stages, key=lambda stage: -stage["count"])


def _promote(
    dialect: Dialect, target: Target, into: TableId, part: TableChanges
) -> tuple[list[Json], list[Json]]:
    """The steps that make the largest stage the table, and those that add the others.

    A repeated key makes them fail, and the long way is taken.
    """
    own = _largest_first(part)
    if len(target.mappings) > 1 or not own or part.alterations or any(stage["has_changes"] for stage in own):
        return [], []
    rest = [s for stage in own[1:] for s in apply(dialect, target.mappings[0], into, stage | {"keys": []})]
    rename = dialect.promote(TableId(*own[0]["id"]), into, target.shape)
    return _steps(target, rename), _about(target.mappings[0], rest)


def _copy(dialect: Dialect, target: Target, hidden: TableId) -> list[Json]:
    names = dialect.quote_all([column.name for column in target.shape.columns])
    into, source = dialect.quote_table(target.id), dialect.quote_table(hidden)
    return _steps(target, [f"INSERT INTO {into} ({names}) SELECT {names} FROM {source}"])


def _fill(
    dialect: Dialect, target: Target, into: TableId, parts: Mapping[TableId, TableChanges]
) -> list[Json]:
    steps = []
    for mapping, stage in _stages(target, parts):
        if query := mapping.options.query:
            steps += _about(mapping, [_for_each_row(dialect, mapping, query, stage)])
        else:
            steps += _about(mapping, apply(dialect, mapping, into, stage))
    return steps


def _for_each_row(dialect: Dialect, mapping: ColumnMapping, query: str, stage: Json) -> Json:
    statement, names = sql_text.bind(dialect, query, mapping.table)
    staged = {
        name: dialect.exact(staged_name(number), dialect.arrow_type(column.native))
        for number, (name, column) in enumerate(mapping.columns.items())
    }
    selected = ", ".join(staged[name] for name in names)
    rows = f"SELECT {selected} FROM {stage['name']} WHERE {SEQUENCE} > 0 {SOME_ROWS} ORDER BY {SEQUENCE}"
    return {"sql": statement, "rows": rows, "count": stage["count"]}
