"""Finds a sink's targets, and works out how each is compared, or why it cannot be."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from seatunnel_core.api import Batch, Column, ConfigError, JobMode, RowKind, Sink, Table, TableId, about_table
from seatunnel_core.api.continuity import Contents, TargetStatus
from seatunnel_core.kit.tables.positions import TablePositions
from seatunnel_core.plan.lineage import column_origins, varying_columns
from seatunnel_core.plan.plan import Plan, datasets_of, sources_of
from seatunnel_core.plan.privacy import private_columns
from seatunnel_core.plan.rules.checks import overwrites, row_kinds_of
from seatunnel_core.plan.step import SinkStep, SourceStep, Step
from seatunnel_core.runtime.coordinator.publish import transaction_for
from seatunnel_core.verify.outcome import Outcome
from seatunnel_core.verify.values import Pair


@dataclass(eq=False)
class Target:
    """One target of a sink, with all that is needed to compare it."""

    number: int
    tables: list[Table]
    """The sink's input tables that go to it."""
    outcome: Outcome
    source: SourceStep | None = None
    """What reads it back. None if it is missing."""
    pairs: list[Pair] = field(default_factory=list)
    """The columns that are compared."""
    key: tuple[str, ...] = ()
    merges: bool = False
    """Whether a row replaces the one with its key."""
    shows_keys: bool = False
    has_rivals: bool = False
    """Whether the job gives several different rows for a key that does not match."""
    ranges: set[int] | None = None
    """The ranges that the servers have found to differ, if they were asked."""

    @property
    def key_pairs(self) -> list[Pair]:
        """The columns of the key."""
        return [pair for name in self.key for pair in self.pairs if pair.given.name == name]

    @property
    def held_table(self) -> TableId:
        """Its id in `source`."""
        assert self.source
        return self.source.output_tables[0].id

    @property
    def numbered_by(self) -> Pair | None:
        """The first column of the key, if it holds whole numbers on both sides."""
        first = next(iter(self.key_pairs), None)
        if not (first and first.held):
            return None
        types = (first.given.type, first.held.type)
        return first if all(pa.types.is_integer(t) and t != pa.uint64() for t in types) else None

    def arrays_of(self, batch: Batch, *, is_held: bool) -> list[pa.Array]:
        """A batch's values for each pair, from the job or from the target. A lacking column is NULL."""
        columns = (pair.held if is_held else pair.given for pair in self.pairs)
        names = set(batch.table.names)
        return [batch.data[c.name] if c and c.name in names else pa.nulls(len(batch)) for c in columns]


def tables_by_target(sink: SinkStep) -> Iterator[tuple[str, list[Table]]]:
    """The name of each of a sink's targets, with the tables that go to it. A Console has none."""
    grouped: dict[str, list[Table]] = {}
    names = {}
    for table in sink.input_tables:
        for dataset in datasets_of(sink, table)[:1]:
            grouped.setdefault(dataset.uri, []).append(table)
            names[dataset.uri] = dataset.table_name or "/".join(dataset.key)
    return ((names[uri], tables) for uri, tables in grouped.items())


def find_obstacle(plan: Plan, sink: SinkStep) -> str | None:
    """Why none of a sink's targets can be compared, as far as the options tell."""
    if type(sink.plugin).create_source is Sink.create_source:
        return _cannot_read_back(sink)
    if plan.env.landing:
        return "with env.job.landing, consumers may have taken its rows away"
    for source in sources_of(sink):
        try:
            source.plugin.check_full_refresh()
        except ConfigError:
            return f"{source.label} cannot give all its rows again"
    own = {dataset.uri for dataset in datasets_of(sink)}
    for other in plan.sinks:
        if other is not sink and any(dataset.uri in own for dataset in datasets_of(other)):
            return f"{other.label} writes there too"
    return None


def open_targets(plan: Plan, sink: SinkStep, *, has_changes: bool) -> list[Target]:
    """Look at the targets of a sink that has connected. `has_changes` if its sources tell of removals."""
    # A sink tells what a target holds only to a transaction with a lineage.
    transaction = replace(transaction_for(sink, "verify", 0, 0, first_load=False), lineage="0")
    with sink.blamed():
        statuses = sink.plugin.inspect_targets(transaction)
    targets = []
    for number, (name, tables) in enumerate(tables_by_target(sink)):
        target = Target(number, tables, Outcome(sink.id, [table.id for table in tables], name))
        status = statuses.get(tables[0].id) or TargetStatus(name, Contents.ROWS)
        if has_changes and not (status.is_keyed or status.applies_deletes):
            target.outcome.skipped = "it is a log of the changes, and not a copy of the rows"
        else:
            with sink.blamed(), about_table(tables[0].id):
                _open(plan, sink, target, status)
        targets.append(target)
    return targets


def refresh_command(plan: Plan, target: Target) -> str:
    """The command that loads a target anew."""
    flags = shlex.join(word for table in target.tables for word in ("--table", str(table.id)))
    return f"`seatunnel run --full-refresh {flags} {plan.command_arguments}`"


def _open(plan: Plan, sink: SinkStep, target: Target, status: TargetStatus) -> None:
    held: Sequence[Column] = ()
    if status.contents is Contents.MISSING:
        target.outcome.notes.append("The target does not exist.")
    elif source := _read_back(plan, sink, target.tables[0]):
        target.source, held = source, source.output_tables[0].columns
    else:
        target.outcome.skipped = _cannot_read_back(sink)
        return
    _pair_columns(sink, target, held)
    first = target.tables[0]
    key = sink.plugin.get_key(first) or first.key()
    # The key of one table does not tell its rows from those of another.
    is_key = len(target.tables) == 1 or status.is_keyed
    if is_key and set(key) <= {pair.given.name for pair in target.pairs}:
        target.key = key
    target.merges = bool(target.key) and status.is_keyed
    target.shows_keys = bool(target.key) and not _is_masked(sink, target)


def _cannot_read_back(sink: SinkStep) -> str:
    return f"{sink.label} cannot read back what it writes"


def _read_back(plan: Plan, sink: SinkStep, table: Table) -> SourceStep | None:
    if (plugin := sink.plugin.create_source(table)) is None:
        return None
    plugin.job = replace(plugin.job, mode=JobMode.BATCH, resume=False)
    plugin.check_config()
    plugin.prepare()
    plugin.native_text = lambda _table, _column: True  # `infinity` and the like are compared as text
    return Step(sink.id, sink.block, plugin, plan.secrets, output_tables=list(plugin.get_tables()))


def _pair_columns(sink: SinkStep, target: Target, held: Sequence[Column]) -> None:
    given: dict[str, Column] = {}
    varying: set[str] = set()
    for table in target.tables:
        varying |= varying_columns(sink, table.id)
        for column in sink.plugin.written_part(table).columns if table.columns else ():
            given.setdefault(column.name, column)
    if not given:  # as with an empty folder: every row of the target is then extra
        given = {column.name: column for column in held}
    exact = {column.name: column for column in held}
    loose = {column.name.lower(): column for column in held if column.name not in given}
    for name, column in given.items():
        if name not in varying:
            target.pairs.append(Pair(column, exact.get(name) or loose.get(name.lower())))
    notes = target.outcome.notes
    if left_out := [name for name in given if name in varying]:
        notes.append(f"Left out, since they differ in each run: {', '.join(left_out)}.")
    if held and (lacking := [pair.given.name for pair in target.pairs if not pair.held]):
        notes.append(f"The target lacks these columns, which count as NULL: {', '.join(lacking)}.")
    if not target.pairs:
        target.outcome.skipped = "it has no column to compare"


def _is_masked(sink: SinkStep, target: Target) -> bool:
    """Whether the key comes from a masked column. The target may still have it as it was before the Mask."""
    return any(
        column in private_columns(source, origin)
        for table in target.tables
        for name in target.key
        for source, origin, column in column_origins(sink, table.id, name)
    )


def carries_removals(sink: SinkStep) -> bool:
    """Whether a source of this sink tells of the rows that are removed."""
    return any(RowKind.DELETE in source.plugin.get_row_kinds() for source in sources_of(sink))


def find_use_of_extras(plan: Plan, sink: SinkStep) -> str | None:
    """Why a sink's targets may be meant to hold rows that the job would not give now, if they may."""
    for source in sources_of(sink):
        if source.plugin.is_incremental() and not isinstance(source.plugin, TablePositions):
            return f"{source.label} may have given them once, and need not have them any more"
    if carries_removals(sink) and not any(RowKind.DELETE in row_kinds_of(step) for step in sink.inputs):
        return "a transform keeps the source's deletes from the target"
    is_filtered = any(step.plugin.get_row_filter() for step in sink.upstream())
    if is_filtered and plan.variables.keys() - plan.secret_variables() and not overwrites(sink):
        return "they may come from runs with other variables"
    return None
