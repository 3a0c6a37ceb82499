"""Stages one subtask's rows, and notes the truncates and schema changes between them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc.dialects.base.dialect import INTERNAL_PREFIX, Dialect, as_json
from seatunnel_connectors.jdbc.dialects.base.staging import Stage, staged_name
from seatunnel_connectors.jdbc.sink import alterations
from seatunnel_connectors.jdbc.sink.changes import CARRIED, MOVES, STAYS
from seatunnel_connectors.jdbc.sink.target import ColumnMapping, Target
from seatunnel_connectors.jdbc.source import relay
from seatunnel_core.api import (
    BadValueError,
    Batch,
    DataError,
    Event,
    Json,
    RowKind,
    SeaTunnelError,
    SinkWriter,
    Truncate,
    WriterContext,
)
from seatunnel_core.kit import RawBatch
from seatunnel_core.kit.arrays import row_numbers

_REMOVALS = pa.array([RowKind.UPDATE_BEFORE, RowKind.DELETE], pa.int16())


@dataclass
class TableWriteState:
    """One input table's part in the epoch. Its rows go to a new stage after each event."""

    target: Target
    mapping: ColumnMapping
    stages: list[Json] = field(default_factory=list)
    open: Stage | None = None
    flagged: list[str] = field(default_factory=list)
    """The columns that have had unchanged cells."""
    last_row: Sequence[pa.Array] = ()
    """Its kind and its key."""
    truncated: bool = False
    alterations: list[Json] = field(default_factory=list)


class StagingWriter(SinkWriter):
    def __init__(self, dialect: Dialect, context: WriterContext, targets: Sequence[Target]) -> None:
        self._dialect = dialect
        self._states = {
            mapping.table.id: TableWriteState(target, mapping)
            for target in targets
            for mapping in target.mappings
        }
        self._types = {table: state.mapping.native_types for table, state in self._states.items()}
        self._names = (f"{INTERNAL_PREFIX}{context.name}_{number}" for number in itertools.count())
        self._staging = dialect.open_staging(context.transaction)

    def write(self, batch: Batch) -> None:
        if (window := self._dialect.job.window) and window.column:
            window.check_rows(batch.data[window.column], window.column)
        state = self._states[batch.table.id]
        mapping, zeros = state.mapping, pa.repeat(pa.scalar(0, pa.int16()), len(batch))
        kinds = zeros if batch.kinds is None else batch.kinds.cast(pa.int16())
        removes = pc.is_in(kinds, _REMOVALS)
        values = {name: self._storable(mapping, batch, name, removes) for name in mapping.columns}
        gaps = {name: pc.and_not(mask, removes) for name, mask in batch.unchanged.items() if mapping.keys}
        stage = self._stage_for(state, [name for name, mask in gaps.items() if mask.true_count])
        staged, heads = state.stages[-1], [kinds, *(values[name] for name in mapping.keys)]
        gap = _kinds_of_gap(heads, state.last_row) if state.flagged else zeros
        flags = [
            pc.if_else(gaps[n], gap, CARRIED).cast(pa.int16()) if n in gaps else zeros for n in state.flagged
        ]
        self._load(state, stage, [kinds, *values.values(), *flags])
        state.last_row = [array[-1:] for array in heads]
        staged["has_changes"] |= bool(pc.max(kinds).as_py() or flags)
        staged["has_removals"] |= bool(removes.true_count)

    def write_raw(self, batch: RawBatch) -> None:
        state = self._states[batch.table.id]
        if not relay.can_write(self._dialect, state.mapping):
            raise SeaTunnelError(
                f"the target of table {batch.table.id} changed during the load. Run it again."
            )
        inserts = pa.repeat(pa.scalar(RowKind.INSERT, pa.int16()), len(batch))
        self._load(state, self._stage_for(state, ()), [inserts, batch.rows])

    def _load(self, state: TableWriteState, stage: Stage, columns: Sequence[pa.Array]) -> None:
        staged, count = state.stages[-1], len(columns[0])
        try:
            self._staging.load(stage, [pc.add(row_numbers(count), staged["count"] + 1), *columns])
        except BadValueError as error:
            names = {staged_name(number): name for number, name in enumerate(state.mapping.columns)}
            error.column = names.get(error.column or "")
            raise
        staged["count"] += count

    def _storable(self, mapping: ColumnMapping, batch: Batch, name: str, removes: pa.Array) -> pa.Array:
        array, place, unchanged = batch.data[name], mapping.columns[name], batch.unchanged.get(name)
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
        if array.null_count and (place.required or name in mapping.keys):
            refused = array.is_null()
            if is_other:  # a removal needs only its key
                refused = pc.and_not(refused, removes if unchanged is None else pc.or_(removes, unchanged))
            if refused.true_count:
                reason = "the value is NULL, but the target has this as a key or NOT NULL column."
                raise BadValueError(reason, refused.index(True).as_py(), name)
        return self._dialect.to_storable(array, batch.table.column(name), place.native)

    def _stage_for(self, state: TableWriteState, with_gaps: Sequence[str]) -> Stage:
        mapping, names = state.mapping, list(state.mapping.columns)
        if not state.open:
            place = replace(self._dialect.location_for(state.target.id), name=next(self._names))
            state.open, state.flagged, state.last_row = (
                Stage(place, mapping.native_types, bool(mapping.options.query), state.target.is_new_heap),
                [],
                (),
            )
            state.stages.append(
                {
                    "id": as_json(place),
                    "name": self._staging.create(state.open),
                    "columns": [column.name for column in mapping.columns.values()],
                    "types": mapping.native_types,
                    "keys": [names.index(name) for name in mapping.keys],
                    "flags": [],
                    "count": 0,
                    "has_changes": False,
                    "has_removals": False,
                }
            )
        for name in (name for name in with_gaps if name not in state.flagged):
            state.flagged.append(name)
            state.stages[-1]["flags"].append([names.index(name), len(state.open.native_types)])
            state.open = replace(state.open, native_types=[*state.open.native_types, "smallint"])
            self._staging.add_flag(state.open)
        return state.open

    def apply_event(self, event: Event) -> None:
        state, truncates = self._states[event.table.id], isinstance(event, Truncate)
        if not truncates and event.table == state.mapping.table and not getattr(event, "renamed", None):
            return
        for applies, obstacle in (
            (state.mapping.options.query, "the sink has a `query`"),
            (len(state.target.mappings) > 1, "it shares its target with other tables"),
            (truncates and state.mapping.is_log, "primary_keys = [] makes its target a log"),
            (
                truncates and state.target.cascades,
                "a delete from its target would cascade. Run with --full-refresh",
            ),
        ):
            if applies:
                happened = "was truncated" if truncates else "has other columns"
                raise DataError(f"table {event.table.id} {happened}, which cannot be applied: {obstacle}.")
        state.open = None
        if isinstance(event, Truncate):
            state.stages, state.truncated = [], True
            return
        with self._dialect.connect("inspect") as connection:
            state.mapping, made = alterations.follow(
                self._dialect, connection, state.target, state.mapping, event
            )
        state.alterations += made
        for alteration, stage in itertools.product(made, state.stages):
            old, new = alteration["old"], alteration["new"] and alteration["new"]["name"]
            stage["columns"] = [new if old and name == old else name for name in stage["columns"]]

    def prepare_commit(self) -> Json:
        self._staging.flush()
        tables = [
            {
                "of": as_json(table),
                "types": self._types[table],
                "stages": state.stages,
                "truncated": state.truncated,
                "alterations": state.alterations,
            }
            for table, state in self._states.items()
            if state.stages or state.truncated or state.alterations
        ]
        return {"staging": self._staging.location, "tables": tables}

    def close(self) -> None:
        self._staging.close()


def _kinds_of_gap(heads: Sequence[pa.Array], last_row: Sequence[pa.Array]) -> pa.Array:
    """For each row, MOVES if it ends an update that changed the key, or else STAYS."""
    firsts = last_row or [array[:1] for array in heads]
    before = [pa.concat_arrays([first.cast(a.type), a[:-1]]) for first, a in zip(firsts, heads, strict=True)]
    is_update = pc.and_(pc.equal(before[0], RowKind.UPDATE_BEFORE), pc.equal(heads[0], RowKind.UPDATE_AFTER))
    has_moved = reduce(pc.or_, map(pc.not_equal, before[1:], heads[1:]))
    return pc.if_else(pc.and_(is_update, has_moved), MOVES, STAYS)
