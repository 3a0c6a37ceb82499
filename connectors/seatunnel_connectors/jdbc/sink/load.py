"""Plans a load: the steps that take an epoch's staged rows to their targets, by when each runs."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from seatunnel_connectors.jdbc import sql_text, windows
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.loading import ROWS
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, Part, Rename, staged_name
from seatunnel_connectors.jdbc.sink.rows import ordering
from seatunnel_connectors.jdbc.sink.rows.stage import StageSql, TargetSql
from seatunnel_connectors.jdbc.sink.rows.target_rows import TargetRows
from seatunnel_connectors.jdbc.sink.staged import BULK_ROWS, Alteration, StagedRows, TableChanges
from seatunnel_connectors.jdbc.sink.steps import (
    SOME_ROWS,
    Alter,
    ApplyStage,
    Attempt,
    BuildSuccessor,
    DeleteAtMost,
    Execute,
    ExpectBaseline,
    ExpectNothing,
    Lock,
    Step,
    about,
)
from seatunnel_connectors.jdbc.sink.targets import alterations, creation
from seatunnel_connectors.jdbc.sink.targets.target import ColumnMapping, Target, cased
from seatunnel_core.api import Column, ConfigError, DataSaveMode, TableId, Transaction

log = logging.getLogger("seatunnel")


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
        self._now = round((transaction.began or time.time()) * 1e6)

    def plan(self, targets: Sequence[Target]) -> Load:
        dialect = self._dialect
        load = self._load
        for target in sorted(targets, key=lambda target: str(target.id)):
            self._lock(target)
        for target in targets:  # first, or two runs that have each deleted would wait for each other
            added = (creation.new_column(dialect, target.id, column) for column in target.added)
            self._ddl += about(target.first_input, added)
            self._follow(target)
        replaced = self._to_replace(targets)
        self._remove_old_rows([target for target in targets if target.id not in replaced])
        custom: dict[str, Execute] = {}
        steps: list[Step] = []
        bound = []
        for number, target in enumerate(targets):
            script = _custom_sql(dialect, target) if target.starts else []
            custom = {step.sql: step for step in _executing(target, script)} | custom
            if target.options.query:
                steps += [_for_each_row(dialect, mapping, stage) for mapping, stage in self._stages(target)]
            elif target.id in replaced:
                steps += self._plan_successor(number, target)
            elif target.is_new:
                steps += self._plan_new_table(number, target, has_script=bool(script))
            else:
                rows = self._plan_old_table(target)
                if ordering.needs_ordering(rows):
                    bound.append(rows)
                else:
                    steps += rows.in_turn()
        load.statements += [*custom.values(), *steps, *ordering.in_safe_order(dialect, bound)]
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
        overwrites = target.modes.overwrites or target.is_whole or (script and target.starts)
        name = " ".join([str(target.id), window.key if window else "", *script])
        if overwrites and (query := dialect.loader.overwrite_lock(name)):
            self._load.statements.append(Lock(query, target.id, of=target.first_input))

    def _follow(self, target: Target) -> None:
        """Plan what the input's columns demand from the start. Only a drop must wait for the decision."""
        for alteration in target.alterations:
            step = replace(alterations.step(self._dialect, target.id, alteration), of=target.first_input)
            if alteration.new or self._dialect.ddl.transactional_ddl:
                self._ddl.append(step)
            else:
                self._load.alters.append(step)
        for warning in target.warnings:
            log.warning("%s", warning)

    def _remove_old_rows(self, targets: Sequence[Target]) -> None:
        """Empty or drop the targets, if due. If the job has read one, check first that it has not changed."""
        dialect = self._dialect
        statements = self._load.statements
        removals: list[Step] = []
        for target in reversed(targets):
            of = target.first_input
            baseline = self._transaction.baselines.get(str(of))
            if baseline and target.found:
                # Where a rename replaces the table, a second try after a crash would find the new one.
                steps = self._ddl if target.recreates else statements
                steps.append(ExpectBaseline(baseline_query(dialect, target), baseline, of=of))
            if target.empties and baseline:
                # Also for the rows that come between the check and the delete.
                delete = _delete_sql(dialect, target, was_read=True)
                removals.append(DeleteAtMost(delete, int(baseline.split()[0]), of=of))
            elif self._rows(target, target.id).is_emptied:
                removals.append(Execute(_delete_sql(dialect, target), of=of))
            elif target.recreates and dialect.ddl.transactional_ddl:
                removals.append(Execute(dialect.ddl.drop_table(target.id), of=of))
        only_deletes = not (self._transaction.baselines or any(target.recreates for target in targets))
        statements += ordering.in_any_order(dialect, removals, targets) if only_deletes else removals

    def _rows(self, target: Target, into: TableId) -> TargetRows:
        return TargetRows(TargetSql(self._dialect, target, into, self._now), self._changes)

    def _plan_old_table(self, target: Target) -> TargetRows:
        """Plan an existing target's schema changes and sequences, and return its rows."""
        dialect, load = self._dialect, self._load
        made = self._changes_of(target.first_input).alterations
        target = self._altered(target)
        for alteration in [*made, *self._relaxations(target)]:
            step = replace(alterations.step(dialect, target.id, alteration), of=target.first_input)
            if made and not dialect.ddl.transactional_ddl:
                load.alters.append(step)
            else:
                self._ddl.append(step)
        rows = self._rows(target, target.id)
        for alteration in (*target.alterations, *made):
            if alteration.clears and alteration.old:
                load.statements.append(Execute(rows.into.clear(alteration.old), of=target.first_input))
        for mapping, stage in self._stages(target):
            load.closing += _advance_sequences(target, mapping, stage)
        if self._changes_of(target.first_input).direct:
            load.closing += _advance_sequences_past_all(dialect, target)
        return rows

    def _to_replace(self, targets: Sequence[Target]) -> set[TableId]:
        """The targets that are overwritten by a successor, and not by a delete and an insert."""
        if self._transaction.baselines or any(_custom_sql(self._dialect, target) for target in targets):
            return set()
        chosen = {target.id for target in targets if self._is_worth_replacing(target)}
        # A rename commits by itself there, so no other change could be made together with it.
        return chosen if self._dialect.ddl.transactional_ddl or len(chosen) == len(targets) else set()

    def _is_worth_replacing(self, target: Target) -> bool:
        changes = self._changes_of(target.first_input)
        if not target.is_replaceable or changes.has_events or self._relaxations(target):
            return False
        stages = changes.stages
        if any(stage.has_changes for stage in stages):
            return False
        if not self._dialect.ddl.transactional_ddl:
            return any(stage.is_alike for stage in stages)
        # The successor's own index must refuse a repeated key, which the long way would merge.
        mapping = target.mappings[0]
        if mapping.upserts and not target.has_unique_key(
            {mapping.columns[name].name for name in mapping.keys}
        ):
            return False
        return sum(stage.count for stage in stages) >= BULK_ROWS

    def _plan_successor(self, number: int, target: Target) -> list[Step]:
        """Plan a table that takes the target's place, and return the steps within the transaction.

        If it cannot be swapped in after the decision, its rows are copied.
        """
        dialect, load, of = self._dialect, self._load, target.first_input
        hidden = self._hidden_name(number, target)
        stages = self._changes_of(of).stages
        delete = Execute(_delete_sql(dialect, target), of=of)
        copy = [delete, _copy(dialect, target, hidden)]
        load.renames.append(HiddenTable(hidden, target.id, True, copy, succeeds=True))
        load.closing += _advance_sequences_past_all(dialect, target)
        if dialect.ddl.transactional_ddl:
            copy.append(Execute(dialect.ddl.drop_table(hidden), of=of))
            build = BuildSuccessor(target.id, hidden, [_part(stage) for stage in stages], of=of)
            return [Attempt([build], otherwise=[delete, *self._rows(target, target.id).in_turn()])]
        adopted = next(stage for stage in self._largest_first(target) if stage.is_alike)
        load.ahead += _executing(target, dialect.staging.adopt(_part(adopted), hidden))
        load.promoted.append(adopted.id)
        others = {of: TableChanges(stages=[stage for stage in stages if stage is not adopted])}
        load.hidden += TargetRows(TargetSql(dialect, target, hidden, self._now), others).in_turn()
        return []

    def _hidden_name(self, number: int, target: Target) -> TableId:
        name = self._dialect.staging.name_for(self._transaction, f"{self._transaction.name}_new{number}")
        return replace(self._dialect.staging.location_for(target.id), name=name)

    def _plan_new_table(self, number: int, target: Target, *, has_script: bool) -> list[Step]:
        """Plan a target that the load creates, and return the steps that fill it within the transaction."""
        target = self._altered(target)
        target.shape = reduce(alterations.altered, self._relaxations(target), target.shape)
        if not target.shape.columns:
            return []
        rows = self._rows(target, target.id).in_turn()
        if self._dialect.staging.hides(replaces=target.recreates) and not has_script:
            self._create_hidden(number, target, rows)
            return []
        return self._create(target, rows, may_promote=not has_script)

    def _altered(self, target: Target) -> Target:
        """The target after the epoch's schema changes."""
        made = self._changes_of(target.first_input).alterations
        return replace(target, shape=reduce(alterations.altered, made, target.shape))

    def _relaxations(self, target: Target) -> list[Alteration]:
        """A NOT NULL goes only when a NULL has come."""
        names = {stage.columns[number] for _, stage in self._stages(target) for number in stage.nulls}
        columns = (column for column in target.shape.columns if column.required and column.name in names)
        return [Alteration(column.name, replace(column, required=False)) for column in columns]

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
        hidden = self._hidden_name(number, target)
        promotion, rest = self._promote(target, hidden) if target.is_new_heap else ([], [])
        if promotion:
            load.ahead += promotion
            load.hidden += rest
            load.promoted.append(self._largest_first(target)[0].id)
            rows = [_copy(dialect, target, hidden)]
        else:
            load.ahead += _executing(target, dialect.ddl.create_table(hidden, target.shape))
            load.hidden += self._rows(target, hidden).in_turn()
        load.renames.append(
            HiddenTable(hidden, target.id, target.recreates, self._clear_if_taken(target) + rows)
        )

    def _clear_if_taken(self, target: Target) -> list[Step]:
        """Another job may create a new table first, and fill it with rows that this load replaces."""
        replaces = target.is_whole and not target.keeps_removed_rows
        if replaces or (target.starts and target.modes.data is DataSaveMode.DROP_DATA):
            return [Execute(_delete_sql(self._dialect, target), of=target.first_input)]
        return []

    def _largest_first(self, target: Target) -> list[StagedRows]:
        return sorted(self._changes_of(target.first_input).stages, key=lambda stage: -stage.count)

    def _promote(self, target: Target, into: TableId) -> tuple[list[Step], list[Step]]:
        """The steps that make the largest stage the table, and those that add the others.

        A repeated key makes them fail, and the long way is taken.
        """
        stages = self._largest_first(target)
        is_altered = self._changes_of(target.first_input).alterations or target.keeps_removed_rows
        if len(target.mappings) > 1 or not stages or is_altered or any(stage.has_changes for stage in stages):
            return [], []
        largest, *others = stages
        table = TargetSql(self._dialect, target, into, self._now)
        rest: list[Step] = []
        for staged in (StageSql(table, target.mappings[0], stage) for stage in others):
            rest += staged.applying(
                [self._dialect.loader.append(table.table, staged.rows, staged.layout.all)]
            )
        promotion = self._dialect.ddl.promote(largest.id, into, target.shape)
        return [*_executing(target, promotion)], rest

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


def _advance_sequences_past_all(dialect: Dialect, target: Target) -> Iterator[Step]:
    """For rows that no stage holds by then."""
    for name, statement in target.sequences.items():
        loaded = f"SELECT {dialect.sql.quote(name)} AS loaded FROM {dialect.sql.quote_table(target.id)}"
        yield Execute(statement.replace(ROWS, loaded), of=target.first_input)


def _part(stage: StagedRows) -> Part:
    return Part(stage.id, [name or "" for name in stage.columns], stage.is_alike and stage.is_frozen)


def _count_check(mapping: ColumnMapping, stage: StagedRows) -> Step:
    """A crash or a failover can take rows from a stage after its writer has finished."""
    counted = f"SELECT count(*) AS n FROM {stage.name}"
    return ExpectNothing(
        f"SELECT 1 FROM ({counted}) counted WHERE n <> {stage.count}",
        f"its stage does not hold the {stage.count:,} rows that were written to it, as after a "
        "crash or a failover of the server. They have to be loaded again.",
        is_loss=stage.may_be_lost,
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
    applies = target.modes.data is DataSaveMode.CUSTOM_PROCESSING and not options.query
    return sql_text.split_statements(dialect, options.custom_sql or "") if applies else []


def _executing(target: Target, statements: Sequence[str]) -> list[Execute]:
    return [Execute(sql, of=target.first_input) for sql in statements]


def _copy(dialect: Dialect, target: Target, hidden: TableId) -> Step:
    names = dialect.sql.quote_all(
        [c.name for c in target.shape.columns if c.name not in target.shape.computed]
    )
    into = dialect.sql.quote_table(target.id)
    source = dialect.sql.quote_table(hidden)
    return Execute(f"INSERT INTO {into} ({names}) SELECT {names} FROM {source}", of=target.first_input)


def _for_each_row(dialect: Dialect, mapping: ColumnMapping, stage: StagedRows) -> Step:
    statement, names = sql_text.bind(dialect, mapping.options.query or "", mapping.table)
    staged = {
        name: dialect.sql.exact(staged_name(number), dialect.types.arrow_type(column.native))
        for number, (name, column) in enumerate(mapping.columns.items())
    }
    selected = ", ".join(staged[name] for name in names)
    rows = f"SELECT {selected} FROM {stage.name} WHERE {SEQUENCE} > 0 {SOME_ROWS} ORDER BY {SEQUENCE}"
    return ApplyStage(statement, stage.count, rows, of=mapping.table.id)
