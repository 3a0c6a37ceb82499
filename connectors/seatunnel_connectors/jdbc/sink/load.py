"""Plans a load: the steps that take an epoch's staged rows to their targets, by when each runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from seatunnel_connectors.jdbc import sql_text, windows
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.loading import ROWS
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, Rename, staged_name
from seatunnel_connectors.jdbc.sink import alterations, creation
from seatunnel_connectors.jdbc.sink.changes import apply
from seatunnel_connectors.jdbc.sink.ordering import TargetSteps, in_safe_order
from seatunnel_connectors.jdbc.sink.staged import Alteration, StagedRows, TableChanges
from seatunnel_connectors.jdbc.sink.steps import (
    SOME_ROWS,
    Alter,
    ApplyStage,
    Attempt,
    DeleteAtMost,
    Execute,
    ExpectBaseline,
    ExpectNothing,
    Lock,
    Step,
    about,
)
from seatunnel_connectors.jdbc.sink.target import ColumnMapping, Target, cased
from seatunnel_core.api import Column, ConfigError, DataSaveMode, TableId, Transaction


@dataclass(frozen=True)
class HiddenTable(Rename):
    """A new table that the commit reveals by a rename."""

    otherwise: Sequence[Step]
    """Loads its rows into the table that another program has created under the name meanwhile."""


@dataclass
class Load:
    """The steps of a load, by when they run. The gate is the last check before the job decides to commit."""

    ahead: list[Step] = field(default_factory=list)
    """DDL that would commit by itself, and so runs at the gate."""
    hidden: list[Step] = field(default_factory=list)
    """Fills new tables under hidden names, at the gate."""
    alters: list[Alter] = field(default_factory=list)
    """DDL that would commit by itself and cannot be undone, and so runs after the decision."""
    statements: list[Step] = field(default_factory=list)
    """The transaction."""
    closing: list[Step] = field(default_factory=list)
    """What a rollback would not undo, and so ends the transaction only after the decision."""
    renames: list[HiddenTable] = field(default_factory=list)
    """The tables to reveal just before the transaction commits."""
    promoted: list[TableId] = field(default_factory=list)
    """The stages that become hidden tables at the gate."""


def plan_load(
    dialect: Dialect,
    transaction: Transaction,
    targets: Sequence[Target],
    changes: Mapping[TableId, TableChanges],
) -> Load:
    """Plan one epoch's load. `targets` has each table before those that refer to it."""
    return _Planner(dialect, transaction, changes).plan(targets)


class _Planner:
    """Fills in one Load."""

    def __init__(
        self, dialect: Dialect, transaction: Transaction, changes: Mapping[TableId, TableChanges]
    ) -> None:
        self._dialect = dialect
        self._transaction = transaction
        self._changes = changes
        self._load = Load()
        self._ddl = self._load.statements if dialect.ddl.transactional_ddl else self._load.ahead
        """The list that takes the steps which create a table or a column."""

    def plan(self, targets: Sequence[Target]) -> Load:
        dialect = self._dialect
        load = self._load
        for target in sorted(targets, key=lambda target: str(target.id)):
            self._lock(target)
        for target in targets:  # first, or two runs that have each deleted would wait for each other
            added = (creation.new_column(dialect, target.id, column) for column in target.added)
            self._ddl += about(target.first_input, added)
        for target in reversed(targets):
            self._remove_old_rows(target)
        custom: dict[str, Execute] = {}
        planned = []
        for number, target in enumerate(targets):
            script = _custom_sql(dialect, target) if self._transaction.first_load else []
            custom = {step.sql: step for step in _executing(target, script)} | custom
            planned.append(self._plan_rows(number, target, has_script=bool(script)))
        load.statements += [*custom.values(), *in_safe_order(dialect, planned)]
        self._check_counts(targets)
        return load

    def _changes_of(self, table: TableId) -> TableChanges:
        return self._changes.get(table) or TableChanges()

    def _stages(self, target: Target) -> list[tuple[ColumnMapping, StagedRows]]:
        return [
            (mapping, stage)
            for mapping in target.mappings
            for stage in self._changes_of(mapping.table.id).stages
        ]

    def _lock(self, target: Target) -> None:
        """Two overwrites at once would each delete only the old rows, and leave both loads."""
        dialect = self._dialect
        window = self._dialect.job.window
        script = _custom_sql(dialect, target)  # another script may well clear other rows
        overwrites = target.modes.data is DataSaveMode.DROP_DATA or target.recreates or script
        name = " ".join([str(target.id), window.key if window else "", *script])
        if self._transaction.first_load and overwrites and (query := dialect.loader.overwrite_lock(name)):
            self._load.statements.append(Lock(query, target.id, of=target.first_input))

    def _remove_old_rows(self, target: Target) -> None:
        """Empty or drop the target, if due. If the job has read it, check first that it has not changed."""
        dialect = self._dialect
        statements = self._load.statements
        of = target.first_input
        baseline = self._transaction.baselines.get(str(of))
        if baseline and target.found:
            # Where a rename replaces the table, a second try after a crash would find the new one.
            steps = self._ddl if target.recreates else statements
            steps.append(ExpectBaseline(baseline_query(dialect, target), baseline, of=of))
        if target.empties and baseline:
            # Also for the rows that come between the check and the delete.
            delete = _delete_sql(dialect, target, was_read=True)
            statements.append(DeleteAtMost(delete, int(baseline.split()[0]), of=of))
        elif target.empties or (self._changes_of(of).truncated and not target.is_new):
            statements.append(Execute(_delete_sql(dialect, target), of=of))
        elif target.recreates and dialect.ddl.transactional_ddl:
            statements.append(Execute(dialect.ddl.drop_table(target.id), of=of))

    def _plan_rows(self, number: int, target: Target, *, has_script: bool) -> TargetSteps:
        """Plan the target's DDL, and return the steps that give it its rows within the transaction."""
        made = self._changes_of(target.first_input).alterations
        rows = self._fill(target, target.id)
        if target.is_new:
            target = replace(target, shape=reduce(alterations.altered, made, target.shape))
        if target.options.query or not target.shape.columns:
            steps = rows
        elif not target.is_new:
            self._alter(target, made)
            steps = rows
        elif self._dialect.staging.renames_tables and not has_script:
            self._create_hidden(number, target, rows)
            steps = []
        else:
            steps = self._create(target, rows, may_promote=not has_script)
        stages = [] if target.options.query else self._stages(target)
        for mapping, stage in stages:
            self._load.closing += _advance_sequences(target, mapping, stage)
        return TargetSteps(target, stages, steps)

    def _alter(self, target: Target, made: Sequence[Alteration]) -> None:
        for alteration in made:
            steps = about(target.first_input, alterations.steps(self._dialect, target.id, alteration))
            if self._dialect.ddl.transactional_ddl:
                self._load.statements += steps
            else:
                self._load.alters += steps

    def _create(self, target: Target, rows: list[Step], *, may_promote: bool) -> list[Step]:
        """Plan a new table under its own name, and return the steps that fill it."""
        create = replace(creation.new_table(self._dialect, target.id, target.shape), of=target.first_input)
        rows = self._clear_if_taken(target) + rows
        promotion, rest = self._promote(target, target.id)
        if promotion and may_promote:
            return [Attempt(promotion + rest, otherwise=[create, *rows])]
        self._ddl.append(create)
        return rows

    def _create_hidden(self, number: int, target: Target, rows: list[Step]) -> None:
        """Plan a new table that is filled at the gate under a hidden name."""
        dialect = self._dialect
        load = self._load
        name = f"{INTERNAL_PREFIX}{self._transaction.name}_new{number}"
        hidden = replace(dialect.staging.location_for(target.id), name=name)
        promotion, rest = self._promote(target, hidden) if target.is_new_heap else ([], [])
        if promotion:
            load.ahead += promotion
            load.hidden += rest
            load.promoted.append(self._largest_first(target)[0].id)
            rows = [_copy(dialect, target, hidden)]
        else:
            load.ahead += _executing(target, dialect.ddl.create_table(hidden, target.shape))
            load.hidden += self._fill(target, hidden)
        load.renames.append(
            HiddenTable(hidden, target.id, target.recreates, self._clear_if_taken(target) + rows)
        )

    def _clear_if_taken(self, target: Target) -> list[Step]:
        """Another job may create a new table first, and fill it with rows that this load replaces."""
        if self._transaction.first_load and target.modes.data is DataSaveMode.DROP_DATA:
            return [Execute(_delete_sql(self._dialect, target), of=target.first_input)]
        return []

    def _largest_first(self, target: Target) -> list[StagedRows]:
        return sorted(self._changes_of(target.first_input).stages, key=lambda stage: -stage.count)

    def _promote(self, target: Target, into: TableId) -> tuple[list[Step], list[Step]]:
        """The steps that make the largest stage the table, and those that add the others.

        A repeated key makes them fail, and the long way is taken.
        """
        stages = self._largest_first(target)
        is_altered = self._changes_of(target.first_input).alterations
        if len(target.mappings) > 1 or not stages or is_altered or any(stage.has_changes for stage in stages):
            return [], []
        largest, *others = stages
        rest: list[Step] = []
        for stage in others:
            rest += apply(self._dialect, target.mappings[0], into, replace(stage, keys=[]))
        promotion = self._dialect.ddl.promote(largest.id, into, target.shape)
        return [*_executing(target, promotion)], about(target.first_input, rest)

    def _fill(self, target: Target, into: TableId) -> list[Step]:
        """The steps that apply the target's stages, in turn, to the table `into`."""
        steps: list[Step] = []
        for mapping, stage in self._stages(target):
            if query := mapping.options.query:
                steps.append(_for_each_row(self._dialect, mapping, query, stage))
            else:
                steps += about(mapping.table.id, apply(self._dialect, mapping, into, stage))
        return steps

    def _check_counts(self, targets: Sequence[Target]) -> None:
        """Put a count of each stage before all else that uses it."""
        load = self._load
        stages = [pair for target in targets for pair in self._stages(target)]
        load.ahead[:0] = [_count_check(one, stage) for one, stage in stages if stage.id in load.promoted]
        load.statements[:0] = [
            _count_check(one, stage) for one, stage in stages if stage.id not in load.promoted
        ]


def baseline_query(dialect: Dialect, target: Target) -> str:
    """The count and a checksum of the rows that an overwrite of an existing table would replace."""
    assert target.found
    columns = [
        Column(column.name, dialect.types.arrow_type(column.native)) for column in target.found.columns
    ]
    rows = f"{dialect.sql.quote_table(target.id)} tmp{_only_the_window(dialect, target)}"
    return f"SELECT count(*), {dialect.sql.checksum(columns)} FROM {rows}"


def _advance_sequences(target: Target, mapping: ColumnMapping, stage: StagedRows) -> Iterator[Step]:
    for number, name in enumerate(stage.columns):
        if name and name in target.sequences:
            loaded = f"SELECT {staged_name(number)} AS loaded FROM {stage.name}"
            yield Execute(target.sequences[name].replace(ROWS, loaded), of=mapping.table.id)


def _count_check(mapping: ColumnMapping, stage: StagedRows) -> Step:
    """A crash or a failover can take rows from a stage after its writer has finished."""
    counted = f"SELECT count(*) AS n FROM {stage.name}"
    return ExpectNothing(
        f"SELECT 1 FROM ({counted}) counted WHERE n <> {stage.count}",
        f"its stage does not hold the {stage.count:,} rows that were written to it, as after a "
        "crash or a failover of the server. They have to be loaded again.",
        of=mapping.table.id,
    )


def _delete_sql(dialect: Dialect, target: Target, *, was_read: bool = False) -> str:
    """If the target `was_read` by the job, its children's rows are among the new ones, and so go too."""
    table = dialect.sql.quote_table(target.id)
    if target.shape.spares_children and not was_read:
        table = dialect.sql.without_children(table)
    return f"DELETE FROM {table}{_only_the_window(dialect, target)}"


def _only_the_window(dialect: Dialect, target: Target) -> str:
    if (window := dialect.job.window) is None:
        return ""
    assert window.column
    mapping = target.mappings[0]
    name = dialect.sql.fold(cased(target.options, window.column))
    stored = next((column for column in target.shape.columns if dialect.sql.fold(column.name) == name), None)
    if stored is None or stored in target.added:
        raise ConfigError(
            f"{target.id} has no column {window.column!r} to find a partition's rows by. Add it."
        )
    data_type = (
        mapping.table.column(window.column).type
        if mapping.table.columns
        else dialect.types.arrow_type(stored.native)
    )
    return f" WHERE {windows.condition(dialect, Column(stored.name, data_type), window)}"


def _custom_sql(dialect: Dialect, target: Target) -> list[str]:
    options = target.options
    applies = options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING and not options.query
    return sql_text.split_statements(dialect, options.custom_sql or "") if applies else []


def _executing(target: Target, statements: Sequence[str]) -> list[Execute]:
    return [Execute(sql, of=target.first_input) for sql in statements]


def _copy(dialect: Dialect, target: Target, hidden: TableId) -> Step:
    names = dialect.sql.quote_all([column.name for column in target.shape.columns])
    into = dialect.sql.quote_table(target.id)
    source = dialect.sql.quote_table(hidden)
    return Execute(f"INSERT INTO {into} ({names}) SELECT {names} FROM {source}", of=target.first_input)


def _for_each_row(dialect: Dialect, mapping: ColumnMapping, query: str, stage: StagedRows) -> Step:
    statement, names = sql_text.bind(dialect, query, mapping.table)
    staged = {
        name: dialect.sql.exact(staged_name(number), dialect.types.arrow_type(column.native))
        for number, (name, column) in enumerate(mapping.columns.items())
    }
    selected = ", ".join(staged[name] for name in names)
    rows = f"SELECT {selected} FROM {stage.name} WHERE {SEQUENCE} > 0 {SOME_ROWS} ORDER BY {SEQUENCE}"
    return ApplyStage(statement, stage.count, rows, of=mapping.table.id)
