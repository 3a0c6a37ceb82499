"""Stages one subtask's rows, and notes the truncates and schema changes between them."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc.client import RefusalError
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.staging import Stage, staged_name
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn
from seatunnel_connectors.jdbc.sink.direct import DirectRows
from seatunnel_connectors.jdbc.sink.staged import (
    BULK_ROWS,
    CARRIED,
    MOVES,
    STAYS,
    TIME_COLUMNS,
    StagedRows,
    TableChanges,
    WriterReport,
)
from seatunnel_connectors.jdbc.sink.targets import alterations
from seatunnel_connectors.jdbc.sink.targets.enums import EnumLabels
from seatunnel_connectors.jdbc.sink.targets.target import ColumnMapping, Target, takes_raw_rows
from seatunnel_core.api import (
    BadValueError,
    Batch,
    DataError,
    Event,
    JobMode,
    Json,
    RowKind,
    SeaTunnelError,
    SinkWriter,
    Truncate,
    WriterContext,
)
from seatunnel_core.kit import RawBatch
from seatunnel_core.kit.arrays import row_kinds, row_numbers

log = logging.getLogger("seatunnel")
_BULK_BYTES = 1 << 20
_REMOVALS = pa.array([RowKind.UPDATE_BEFORE, RowKind.DELETE], pa.int16())


@dataclass
class TableWriteState:
    """What a writer knows of one input table in this epoch. Its rows go to a new stage after each event."""

    target: Target
    mapping: ColumnMapping
    changes: TableChanges
    open: Stage | None = None
    flagged: list[str] = field(default_factory=list)
    """The columns that have had unchanged cells."""
    last_row: Sequence[pa.Array] = ()
    """Its kind and its key."""
    taken: int = 0
    """How many rows it has written."""
    is_direct: bool = False
    """Whether the next rows may still go straight into the target."""
    needs_plain_stage: bool = False
    """Whether a stage with the target's keys has refused rows."""

    @property
    def is_emptied(self) -> bool:
        """Whether the input has no row just now, as after a truncate."""
        if self.changes.stages:
            return self.changes.stages[-1].then_truncated
        return self.changes.truncated or self.target.is_new


class StagingWriter(SinkWriter):
    """Checks each value against its target column, and writes the rows to stages."""

    def __init__(
        self, dialect: Dialect, context: WriterContext, targets: Sequence[Target], direct: DirectRows | None
    ) -> None:
        self._dialect = dialect
        self._transaction = context.transaction
        self._direct = direct
        self._is_prepared = False
        self._states = {
            mapping.table.id: TableWriteState(target, mapping, TableChanges(mapping.native_types))
            for target in targets
            for mapping in target.mappings
        }
        self._names = (
            dialect.staging.name_for(context.transaction, f"{context.name}_{number}")
            for number in itertools.count()
        )
        self._labels = EnumLabels(dialect)
        self._staging = dialect.staging.open_staging(context.transaction)

    def write(self, batch: Batch) -> None:
        if (window := self._dialect.job.window) and window.column:
            window.check_rows(batch.data[window.column], window.column)
        state = self._states[batch.table.id]
        try:
            self._write(state, batch)
        except RefusalError:
            if not (state.open and state.changes.stages[-1].is_alike):
                raise
            state.open = None
            state.needs_plain_stage = True
            self._write(state, batch)

    def _write(self, state: TableWriteState, batch: Batch) -> None:
        mapping = state.mapping
        zeros = pa.repeat(pa.scalar(0, pa.int16()), len(batch))
        kinds = row_kinds(batch).cast(pa.int16())
        removes = pc.is_in(kinds, _REMOVALS)
        nulls = [n for n, name in enumerate(mapping.columns) if self._relaxes(state, batch, name, removes)]
        values = {name: self._storable(state, batch, name) for name in mapping.columns}
        gaps = {name: pc.and_not(mask, removes) for name, mask in batch.unchanged.items() if mapping.keys}
        is_bulk = _is_bulk(len(batch), batch.data.nbytes)
        only_inserts = not (pc.max(kinds).as_py() or batch.unchanged)
        if only_inserts and self._wrote_directly(state, list(values.values()), is_bulk=is_bulk):
            return
        if not only_inserts and state.open and state.changes.stages[-1].is_alike:
            state.open = None
        state.needs_plain_stage |= not only_inserts
        stage = self._stage_for(
            state, [name for name, mask in gaps.items() if mask.true_count], is_bulk=is_bulk
        )
        staged = state.changes.stages[-1]
        heads = [kinds, *(values[name] for name in mapping.keys)]
        gap = _kinds_of_gap(heads, state.last_row) if state.flagged else zeros
        flags = [
            pc.if_else(gaps[n], gap, CARRIED).cast(pa.int16()) if n in gaps else zeros for n in state.flagged
        ]
        times = _times(batch) if state.target.keeps_removed_rows else []
        self._load(state, stage, [kinds, *values.values(), *times, *flags])
        staged.nulls = sorted({*staged.nulls, *nulls})
        state.last_row = [array[-1:] for array in heads]
        staged.has_changes |= bool(pc.max(kinds).as_py() or flags)
        staged.has_removals |= bool(removes.true_count)

    def write_raw(self, batch: RawBatch) -> None:
        state = self._states[batch.table.id]
        if not takes_raw_rows(self._dialect, state.mapping):
            raise SeaTunnelError(
                f"the target of table {batch.table.id} changed during the load. Run it again."
            )
        is_bulk = _is_bulk(len(batch), batch.rows.nbytes)
        if not self._wrote_directly(state, [batch.rows], is_bulk=is_bulk):
            inserts = pa.repeat(pa.scalar(RowKind.INSERT, pa.int16()), len(batch))
            self._load(state, self._stage_for(state, (), is_bulk=is_bulk), [inserts, batch.rows])

    def _wrote_directly(self, state: TableWriteState, values: Sequence[pa.Array], *, is_bulk: bool) -> bool:
        """Try to skip the stage. Once a row has been staged, all later ones must be, to keep their order."""
        if self._direct is None or state.changes.stages or state.changes.has_events:
            return False
        state.is_direct = state.is_direct or (is_bulk and self._direct.suits(state.target))
        state.is_direct = state.is_direct and self._direct.append(state.target, state.mapping, values)
        if state.is_direct:
            state.changes.direct += len(values[0])
            state.taken += len(values[0])
        return state.is_direct

    def _load(self, state: TableWriteState, stage: Stage, columns: Sequence[pa.Array]) -> None:
        staged = state.changes.stages[-1]
        count = len(columns[0])
        try:
            self._staging.load(stage, [pc.add(row_numbers(count), staged.count + 1), *columns])
        except BadValueError as error:
            names = {staged_name(number): name for number, name in enumerate(state.mapping.columns)}
            error.column = names.get(error.column or "")
            raise
        staged.count += count
        staged.is_frozen = self._staging.is_frozen(stage)
        state.taken += count

    def _relaxes(self, state: TableWriteState, batch: Batch, name: str, removes: pa.Array) -> bool:
        """Whether a NOT NULL must go for these rows. Raises for a value that is lacking, and must not be."""
        mapping = state.mapping
        array = batch.data[name]
        stored = mapping.columns[name]
        unchanged = batch.unchanged.get(name)
        is_other = mapping.keys and name not in mapping.keys
        if unchanged is not None and not is_other:
            # A log takes a removal as it comes.
            lacking = pc.and_not(unchanged, batch.removals()) if mapping.is_log else unchanged
            if lacking.true_count:
                reason = (
                    "the change does not carry this value, and there is no key to find it by. "
                    "Set primary_keys, or give the source's table REPLICA IDENTITY FULL."
                )
                raise BadValueError(reason, lacking.index(True).as_py(), name, fatal=True)
        if not (array.null_count and (stored.required or name in mapping.keys)):
            return False
        refused = array.is_null()
        if is_other:  # a removal needs only its key
            refused = pc.and_not(refused, removes if unchanged is None else pc.or_(removes, unchanged))
        if not refused.true_count:
            return False
        if name not in mapping.keys and state.target.may_alter(self._dialect):
            return True
        reason = "the value is NULL, but the target has this as a key or NOT NULL column."
        if name not in mapping.keys and mapping.is_from_a_database:
            reason += self._how_to_allow_null(state.target, stored)
        raise BadValueError(reason, refused.index(True).as_py(), name)

    def _how_to_allow_null(self, target: Target, stored: StoredColumn) -> str:
        dialect = self._dialect
        if not (target.found and stored in target.found.columns and dialect.ddl.alters_columns):
            return ""
        with dialect.client.connect("inspect") as connection:
            fix = dialect.ddl.change_column(
                connection, target.id, target.found, replace(stored, required=False)
            )
        return (
            f" Set table_mode = mirror, or run: {fix[0]};" if len(fix) == 1 else " Set table_mode = mirror."
        )

    def _storable(self, state: TableWriteState, batch: Batch, name: str) -> pa.Array:
        array, column = batch.data[name], batch.table.column(name)
        native = state.mapping.columns[name].native
        self._labels.admit(state.target, column, array, native)
        return self._dialect.types.to_storable(array, column, native)

    def _stage_for(self, state: TableWriteState, with_gaps: Sequence[str], *, is_bulk: bool) -> Stage:
        """The table's open stage, or a new one, with a column of flags for each of these columns."""
        names = list(state.mapping.columns)
        if not state.open:
            state.open = self._new_stage(state, is_bulk=is_bulk)
            state.flagged = []
            state.last_row = ()
        for name in with_gaps:
            if name not in state.flagged:
                state.flagged.append(name)
                state.changes.stages[-1].flags.append([names.index(name), len(state.open.native_types)])
                state.open = replace(state.open, native_types=[*state.open.native_types, "smallint"])
                self._staging.add_flag(state.open)
        return state.open

    def _new_stage(self, state: TableWriteState, *, is_bulk: bool) -> Stage:
        """Create a stage, and add it to the table's changes. A large first batch tells of a large load."""
        target, mapping = state.target, state.mapping
        stage_id = replace(self._dialect.staging.location_for(target.id), name=next(self._names))
        times = ["bigint"] * TIME_COLUMNS if target.keeps_removed_rows else []
        stage = Stage(stage_id, mapping.native_types + times, bool(mapping.options.query), target.is_new_heap)
        job = self._dialect.job
        at_once = is_bulk and job.mode is JobMode.BATCH and not job.sets_rows_aside
        columns = [column.name for column in mapping.columns.values()]
        name = None
        if (
            is_bulk
            and target.may_be_replaced(self._dialect)
            and not (state.needs_plain_stage or state.changes.has_events)
        ):
            name = self._staging.create_like(stage, target.id, columns)
        if name or target.is_new:
            stage = replace(stage, fills_at_once=at_once)
        else:
            stage = replace(stage, may_be_lost=is_bulk and self._transaction.may_be_lost)
        staged = StagedRows(
            stage_id,
            name=name or self._staging.create(stage),
            columns=list(columns),
            types=mapping.native_types,
            keys=[list(mapping.columns).index(key) for key in mapping.keys],
            before=state.taken,
            is_alike=name is not None,
            may_be_lost=stage.may_be_lost,
        )
        state.changes.stages.append(staged)
        return stage

    def apply_event(self, event: Event) -> None:
        state = self._states[event.table.id]
        truncates = isinstance(event, Truncate)
        if not truncates and event.table == state.mapping.table and not getattr(event, "renamed", None):
            return
        if obstacle := _obstacle(state, truncates=truncates):
            happened = "was truncated" if truncates else "has other columns"
            raise DataError(f"table {event.table.id} {happened}, which cannot be applied: {obstacle}.")
        state.open = None
        if isinstance(event, Truncate):
            if state.target.keeps_removed_rows and state.changes.stages:
                state.changes.stages[-1].then_truncated = True
            else:
                state.changes.stages = []
                state.changes.truncated = True
            return
        warned = len(state.target.warnings)
        with self._dialect.client.connect("inspect") as connection:
            state.mapping, made = alterations.follow(
                self._dialect, connection, state.target, state.mapping, event, is_reloaded=state.is_emptied
            )
        state.changes.alterations += made
        for warning in state.target.warnings[warned:]:
            log.warning("%s", warning)
        for alteration, stage in itertools.product(made, state.changes.stages):
            if alteration.old:
                new_name = alteration.new.name if alteration.new and not alteration.clears else None
                stage.columns = [new_name if name == alteration.old else name for name in stage.columns]

    def prepare_commit(self) -> Json:
        self._staging.flush()
        tables = {
            table: state.changes
            for table, state in self._states.items()
            if state.changes.stages or state.changes.has_events or state.changes.direct
        }
        self._is_prepared = True
        return WriterReport(self._staging.location, tables).to_json()

    def close(self) -> None:
        self._staging.close()
        if self._direct and not (self._is_prepared and any(s.changes.direct for s in self._states.values())):
            self._direct.close()


def _is_bulk(rows: int, size: int) -> bool:
    return rows >= BULK_ROWS or size >= _BULK_BYTES


def _obstacle(state: TableWriteState, *, truncates: bool) -> str | None:
    """Why a truncate, or else a schema change, cannot be applied to this table's target."""
    if state.mapping.options.query:
        return "the sink has a `query`"
    if len(state.target.mappings) > 1:
        return "it shares its target with other tables"
    if truncates and state.mapping.is_log:
        return "primary_keys = [] makes its target a log"
    if truncates and state.target.cascades and not (state.target.mode and state.mapping.keys):
        return "a delete from its target would cascade. Run with --full-refresh"
    return None


def _times(batch: Batch) -> list[pa.Array]:
    """A batch's part of the stage's TIME_COLUMNS."""
    unknown = pa.nulls(len(batch), pa.int64())
    happened = unknown if batch.event_times is None else pc.multiply(batch.event_times, 1000)
    return [happened] + [unknown] * (TIME_COLUMNS - 1)


def _kinds_of_gap(heads: Sequence[pa.Array], last_row: Sequence[pa.Array]) -> pa.Array:
    """For each row, MOVES if it ends an update that changed the key, or else STAYS."""
    firsts = last_row or [array[:1] for array in heads]
    if any(first.type != array.type for first, array in zip(firsts, heads, strict=True)):
        firsts = [array[:1] for array in heads]  # a key is native text in only one of the two batches
    before = [pa.concat_arrays([first.cast(a.type), a[:-1]]) for first, a in zip(firsts, heads, strict=True)]
    is_update = pc.and_(pc.equal(before[0], RowKind.UPDATE_BEFORE), pc.equal(heads[0], RowKind.UPDATE_AFTER))
    has_moved = reduce(pc.or_, map(pc.not_equal, before[1:], heads[1:]))
    return pc.if_else(pc.and_(is_update, has_moved), MOVES, STAYS)
