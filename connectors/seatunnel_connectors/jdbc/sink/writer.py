"""Stages one subtask's rows, and notes the truncates and schema changes between them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc.dialects.base.dialect import OURS, Dialect, as_json
from seatunnel_connectors.jdbc.dialects.base.staging import Stage, staged_name
from seatunnel_connectors.jdbc.sink import alterations
from seatunnel_connectors.jdbc.sink.changes import CARRIED, MOVES, STAYS
from seatunnel_connectors.jdbc.sink.target import Feed, Target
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
class _Flow:
    """One input table's part in the epoch. Its rows go to a new stage after each event."""

    target: Target
    feed: Feed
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
        self._flows = {feed.table.id: _Flow(target, feed) for target in targets for feed in target.feeds}
        self._types = {table: flow.feed.native_types for table, flow in self._flows.items()}
        self._names = (f"{OURS}{context.name}_{number}" for number in itertools.count())
        self._staging = dialect.open_staging(context.transaction)

    def write(self, batch: Batch) -> None:
        if (window := self._dialect.job.window) and window.column:
            window.check_rows(batch.data[window.column], window.column)
        flow = self._flows[batch.table.id]
        feed, zeros = flow.feed, pa.repeat(pa.scalar(0, pa.int16()), len(batch))
        kinds = zeros if batch.kinds is None else batch.kinds.cast(pa.int16())
        removes = pc.is_in(kinds, _REMOVALS)
        values = {name: self._storable(feed, batch, name, removes) for name in feed.columns}
        gaps = {name: pc.and_not(mask, removes) for name, mask in batch.unchanged.items() if feed.keys}
        stage = self._stage_for(flow, [name for name, mask in gaps.items() if mask.true_count])
        staged, heads = flow.stages[-1], [kinds, *(values[name] for name in feed.keys)]
        gap = _kinds_of_gap(heads, flow.last_row) if flow.flagged else zeros
        flags = [
            pc.if_else(gaps[n], gap, CARRIED).cast(pa.int16()) if n in gaps else zeros for n in flow.flagged
        ]
        self._load(flow, stage, [kinds, *values.values(), *flags])
        flow.last_row = [array[-1:] for array in heads]
        staged["has_changes"] |= bool(pc.max(kinds).as_py() or flags)
        staged["has_removals"] |= bool(removes.true_count)

    def write_raw(self, batch: RawBatch) -> None:
        flow = self._flows[batch.table.id]
        if not relay.can_write(self._dialect, flow.feed):
            raise SeaTunnelError(
                f"the target of table {batch.table.id} changed during the load. Run it again."
            )
        inserts = pa.repeat(pa.scalar(RowKind.INSERT, pa.int16()), len(batch))
        self._load(flow, self._stage_for(flow, ()), [inserts, batch.rows])

    def _load(self, flow: _Flow, stage: Stage, columns: Sequence[pa.Array]) -> None:
        staged, count = flow.stages[-1], len(columns[0])
        try:
            self._staging.load(stage, [pc.add(row_numbers(count), staged["count"] + 1), *columns])
        except BadValueError as error:
            names = {staged_name(number): name for number, name in enumerate(flow.feed.columns)}
            error.column = names.get(error.column or "")
            raise
        staged["count"] += count

    def _storable(self, feed: Feed, batch: Batch, name: str, removes: pa.Array) -> pa.Array:
        array, place, unchanged = batch.data[name], feed.columns[name], batch.unchanged.get(name)
        is_other = feed.keys and name not in feed.keys
        if unchanged is not None and not is_other:
            # A log takes a removal as it comes.
            lacking = pc.and_not(unchanged, batch.removals()) if feed.is_log else unchanged
            if lacking.true_count:
                reason = (
                    "the change does not carry this value, and there is no key to find it by. "
                    "Set primary_keys, or give the source's table REPLICA IDENTITY FULL."
                )
                raise BadValueError(reason, lacking.index(True).as_py(), name, fatal=True)
        if array.null_count and (place.required or name in feed.keys):
            refused = array.is_null()
            if is_other:  # a removal needs only its key
                refused = pc.and_not(refused, removes if unchanged is None else pc.or_(removes, unchanged))
            if refused.true_count:
                reason = "the value is NULL, but the target has this as a key or NOT NULL column."
                raise BadValueError(reason, refused.index(True).as_py(), name)
        return self._dialect.to_storable(array, batch.table.column(name), place.native)

    def _stage_for(self, flow: _Flow, with_gaps: Sequence[str]) -> Stage:
        feed, names = flow.feed, list(flow.feed.columns)
        if not flow.open:
            place = replace(self._dialect.stage_beside(flow.target.id), name=next(self._names))
            flow.open, flow.flagged, flow.last_row = (
                Stage(place, feed.native_types, bool(feed.options.query), flow.target.is_new_heap),
                [],
                (),
            )
            flow.stages.append(
                {
                    "id": as_json(place),
                    "name": self._staging.create(flow.open),
                    "columns": [column.name for column in feed.columns.values()],
                    "types": feed.native_types,
                    "keys": [names.index(name) for name in feed.keys],
                    "flags": [],
                    "count": 0,
                    "has_changes": False,
                    "has_removals": False,
                }
            )
        for name in (name for name in with_gaps if name not in flow.flagged):
            flow.flagged.append(name)
            flow.stages[-1]["flags"].append([names.index(name), len(flow.open.native_types)])
            flow.open = replace(flow.open, native_types=[*flow.open.native_types, "smallint"])
            self._staging.add_flag(flow.open)
        return flow.open

    def apply_event(self, event: Event) -> None:
        flow, truncates = self._flows[event.table.id], isinstance(event, Truncate)
        if not truncates and event.table == flow.feed.table and not getattr(event, "renamed", None):
            return
        for applies, obstacle in (
            (flow.feed.options.query, "the sink has a `query`"),
            (len(flow.target.feeds) > 1, "it shares its target with other tables"),
            (truncates and flow.feed.is_log, "primary_keys = [] makes its target a log"),
            (
                truncates and flow.target.cascades,
                "a delete from its target would cascade. Run with --full-refresh",
            ),
        ):
            if applies:
                happened = "was truncated" if truncates else "has other columns"
                raise DataError(f"table {event.table.id} {happened}, which cannot be applied: {obstacle}.")
        flow.open = None
        if isinstance(event, Truncate):
            flow.stages, flow.truncated = [], True
            return
        with self._dialect.connect("inspect") as connection:
            flow.feed, made = alterations.follow(self._dialect, connection, flow.target, flow.feed, event)
        flow.alterations += made
        for alteration, stage in itertools.product(made, flow.stages):
            old, new = alteration["old"], alteration["new"] and alteration["new"]["name"]
            stage["columns"] = [new if old and name == old else name for name in stage["columns"]]

    def prepare_commit(self) -> Json:
        self._staging.flush()
        tables = [
            {
                "of": as_json(table),
                "types": self._types[table],
                "stages": flow.stages,
                "truncated": flow.truncated,
                "alterations": flow.alterations,
            }
            for table, flow in self._flows.items()
            if flow.stages or flow.truncated or flow.alterations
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
