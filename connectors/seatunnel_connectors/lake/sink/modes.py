"""What some changes do to the rows that a table has for their keys, under each table mode.

The table's rows and the changes are put in one timeline, key by key. All the work is on whole arrays of row
numbers, and values are only ever picked, never computed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seatunnel_connectors.lake.rows.groups import Mask, Numbers, are_alike, group_numbers, uncancelled
from seatunnel_connectors.lake.sink.orders import Orders
from seatunnel_connectors.lake.sink.staging import GAP, KIND, TIME
from seatunnel_core.api import DataError, RowKind
from seatunnel_core.kit import REMOVALS, TableMode
from seatunnel_core.kit.tables.modes import DELETED_AT, VALID_FROM, VALID_TO

SEQUENCE = "_seatunnel_sequence"
"""A change's number in the epoch. It is -1 for a row of the table, and those come first."""
_NEVER = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Outcome:
    """The table's rows that go, and the rows that come."""

    removed: pa.Table
    added: pa.Table


def apply_changes(rows: pa.Table, orders: Orders) -> Outcome:
    """Work out the outcome. `rows` has every row of the table, and every change, for some keys."""
    if not orders.key:
        return _as_a_bag(rows, orders.written)
    timeline = _Timeline(rows, orders)
    return _as_history(timeline) if orders.mode is TableMode.history else _as_last_version(timeline)


def _as_a_bag(rows: pa.Table, columns: Sequence[str]) -> Outcome:
    """With no key, a removal takes away one row that has all its values."""
    removes, is_kept = np.isin(rows[KIND].to_numpy(), REMOVALS), rows[SEQUENCE].to_numpy() < 0
    stays = uncancelled(group_numbers(rows, columns), removes)
    return Outcome(rows.filter(is_kept & ~stays), rows.filter(~is_kept & ~removes & stays))


class _Timeline:
    """The rows in the order of their keys, and for each key in the order in which they happened."""

    def __init__(self, rows: pa.Table, orders: Orders) -> None:
        self.orders = orders
        groups = group_numbers(rows, orders.key)
        sequence = rows[SEQUENCE].to_numpy()
        absent = _last_of_absent_keys(groups, sequence, orders.whole_from)
        # Each absent key gets one more change, a delete, made of its last row.
        picked = np.concatenate([np.arange(len(rows)), absent])
        # A history's current version must come after its ended ones, wherever the table has it.
        is_open = rows[orders.end_column].is_null().to_numpy() if orders.end_column else sequence < 0
        is_later = np.concatenate([is_open | (sequence >= 0), np.ones(len(absent), bool)])
        order = np.argsort(groups[picked] * 2 + is_later, kind="stable")
        is_made_up = order >= len(rows)
        self.rows = rows.take(picked[order])
        self.group: Numbers = groups[picked[order]]
        self.sequence: Numbers = np.where(is_made_up, np.iinfo(np.int64).max, sequence[picked[order]])
        self.kind = np.where(is_made_up, RowKind.DELETE, self.rows[KIND].to_numpy())
        self.time: Numbers = np.where(
            is_made_up, orders.now, self.rows[TIME].fill_null(orders.now).to_numpy()
        )
        self.is_kept: Mask = self.sequence < 0
        self.removes: Mask = np.isin(self.kind, REMOVALS)
        self.starts: Mask = _starts(self.group)
        self.end: Numbers = np.where(self.is_kept, self.instants(orders.end_column), _NEVER)
        self._unfilled: dict[str, Mask] = {}
        self._fill_gaps()

    def instants(self, column: str | None) -> Numbers:
        """A column of times in microseconds, with _NEVER for NULL."""
        if column is None:
            return np.full(len(self.rows), _NEVER)
        times: Numbers = self.rows[column].cast(pa.int64()).fill_null(_NEVER).to_numpy()
        return times

    def are_alike(self, first: Numbers, second: Numbers, wanted: Mask) -> Mask:
        """Whether each wanted pair of rows agrees in the columns that the input has."""
        alike = wanted.copy()
        alike[wanted] = are_alike(self.rows, self.orders.written, first[wanted], second[wanted])
        return alike

    def versions(self, numbers: Numbers, **times: Numbers) -> pa.Table:
        """These rows, to be added, with other values in some columns of times."""
        for name, unfilled in self._unfilled.items():
            if unfilled[numbers].any():
                raise DataError(
                    f"a change does not carry the value of {name!r}, and the target has no such row to keep "
                    "it from. Give the source's table REPLICA IDENTITY FULL, and run with --full-refresh."
                )
        rows = self.rows.take(numbers)
        for name, values in times.items():
            rows = _with(rows, name, pa.array(values, mask=values == _NEVER).cast(rows[name].type))
        return rows

    def _fill_gaps(self) -> None:
        """Give each unchanged cell the value that its row had before, even under another key."""
        marked = [name.removeprefix(GAP) for name in self.rows.column_names if name.startswith(GAP)]
        others = carried_columns(self.orders)
        if not (marked or others):
            return
        numbers = np.arange(len(self.rows))
        before = self._rows_before()
        # A removal has no values of its own, so it passes on those from before it.
        is_open = self.removes | (self.end != _NEVER)
        is_passing = self.kind == RowKind.UPDATE_BEFORE
        for name in dict.fromkeys([*marked, *others]):
            is_gap = self.rows[GAP + name].fill_null(False).to_numpy() if name in marked else ~self.is_kept
            is_gap = is_gap & ~self.removes
            givers = np.where(is_gap | is_passing, before, np.where(is_open, -1, numbers))
            while not np.array_equal(further := np.where(givers < 0, -1, givers[givers]), givers):
                givers = further
            givers = np.where(is_gap, givers, numbers)
            self.rows = _with(self.rows, name, self.rows[name].take(pa.array(givers, mask=givers < 0)))
            if name in marked:
                self._unfilled[name] = givers < 0

    def _rows_before(self) -> Numbers:
        """For each row, the one that it goes on from, or -1."""
        numbers = np.arange(len(self.rows))
        before = np.where(self.starts, -1, numbers - 1)
        # Two removals in a row mean that the row was away, and may have changed unseen.
        before[self.removes & self.removes[before]] = -1
        in_log = np.argsort(self.sequence, kind="stable")
        first, second = in_log[:-1], in_log[1:]
        is_update = (self.kind[first] == RowKind.UPDATE_BEFORE) & (self.kind[second] == RowKind.UPDATE_AFTER)
        is_update &= self.sequence[first] + 1 == self.sequence[second]
        before[second[is_update]] = first[is_update]
        return before


def carried_columns(orders: Orders) -> list[str]:
    """The columns that the input lacks, and whose values a replaced row keeps."""
    if orders.mode is TableMode.history:
        return []
    own = {*orders.written, orders.end_column, *orders.shape.cleared}
    return [name for name in orders.shape.origins if name not in own]


def compares(orders: Orders) -> bool:
    """Whether the table's rows are read whole, so that one which comes again as it was is left alone."""
    return orders.whole_from is not None or orders.end_column is not None


def _as_last_version(timeline: _Timeline) -> Outcome:
    """One row for each key. Under soft_delete a removed one stays, with the time at which it went."""
    numbers = np.arange(len(timeline.rows))
    first = np.flatnonzero(timeline.starts)
    last = np.append(first[1:], len(numbers)) - 1
    latest = np.maximum.accumulate(np.where(timeline.removes, -1, numbers))[last]
    is_touched = ~timeline.is_kept[last]
    is_soft = timeline.orders.mode is TableMode.soft_delete
    stays = is_touched & ((latest >= first) if is_soft else (latest == last))
    went = np.where(latest < last, timeline.time[np.minimum(latest + 1, last)], _NEVER)
    went = np.where(timeline.end[latest] != _NEVER, timeline.end[latest], went)

    has_one_row = np.bincount(timeline.group, timeline.is_kept) == 1
    may_be_same = stays & has_one_row & (timeline.end[first] == went) & compares(timeline.orders)
    is_same = timeline.are_alike(first, latest, may_be_same)
    comes = stays & ~is_same
    times = {DELETED_AT: went[comes]} if is_soft else {}
    removed = timeline.rows.filter(timeline.is_kept & (is_touched & ~is_same)[timeline.group])
    return Outcome(removed, timeline.versions(latest[comes], **times))


def _as_history(timeline: _Timeline) -> Outcome:
    """A row for each version. A change that leaves its key as it was adds none."""
    kind, group, removes = timeline.kind, timeline.group, timeline.removes
    began = timeline.instants(VALID_FROM)
    earliest = np.full(group[-1] + 1, _NEVER)
    np.maximum.at(earliest, group, np.where(timeline.is_kept, np.maximum(began, timeline.end) + 1, _NEVER))

    is_half = np.append((kind[:-1] == RowKind.UPDATE_BEFORE) & (kind[1:] == RowKind.UPDATE_AFTER), False)
    is_half &= ~np.roll(timeline.starts, -1)
    turns = np.flatnonzero(~is_half & (timeline.end == _NEVER))
    before = np.roll(turns, 1)
    was_there = ~_starts(group[turns]) & ~removes[before]
    is_same = timeline.are_alike(before, turns, was_there & ~removes[turns]) | (~was_there & removes[turns])
    turns = turns[~is_same | timeline.is_kept[turns]]

    is_kept, starts = timeline.is_kept[turns], _starts(group[turns])
    wanted = np.where(is_kept, began[turns], np.maximum(timeline.time[turns], earliest[group[turns]]))
    begins = _rising(wanted, group[turns])
    ends = np.where(np.roll(starts, -1), _NEVER, np.roll(begins, -1))
    is_ended = is_kept & (ends != _NEVER)
    comes = is_ended | (~is_kept & ~removes[turns])
    added = timeline.versions(turns[comes], **{VALID_FROM: begins[comes], VALID_TO: ends[comes]})
    return Outcome(timeline.rows.take(turns[is_ended]), added)


def _rising(times: Numbers, groups: Numbers) -> Numbers:
    """The times, each put at least a microsecond after the one before it in its group."""
    turn = np.arange(len(times))
    # With each time less its turn, a running maximum does that. Ranks let one run cover every group.
    values, ranks = np.unique(times - turn, return_inverse=True)
    offsets = groups * len(values)
    rising: Numbers = values[np.maximum.accumulate(ranks + offsets) - offsets] + turn
    return rising


def _last_of_absent_keys(groups: Numbers, sequence: Numbers, whole_from: int | None) -> Numbers:
    if whole_from is None:
        return np.empty(0, np.int64)
    last = np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(last, groups, np.arange(len(groups)))
    return last[sequence[last] < whole_from]


def _starts(groups: Numbers) -> Mask:
    starts: Mask = np.diff(groups, prepend=-1) != 0
    return starts


def _with(rows: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, values)
