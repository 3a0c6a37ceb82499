"""Evaluates a query on one batch. Columns that are only copied go around DuckDB, and keep their types."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import BadValueError, Batch, DataError, RowKind, Table
from seatunnel_core.kit.arrays import first_failure, row_numbers, unchunked
from seatunnel_core.transforms.projection import Field, Projection, any_unchanged
from seatunnel_core.transforms.sql.database import SqlError, plain_errors, shared_cursor
from seatunnel_core.transforms.sql.duckdb_types import hand_back, hand_in
from seatunnel_core.transforms.sql.query import ROW, Item, RowQuery, column_alias, refusal
from seatunnel_core.transforms.sql.repeats import pieces
from seatunnel_core.transforms.sql.results import check_type, check_values


class RowEvaluator:
    """For one table."""

    def __init__(self, query: RowQuery, table: Table) -> None:
        self._query = query
        self._table = table
        self._computed = [item for item in query.items if not item.copies]
        types = [item.type for item in self._computed]
        if None in types or (query.condition and query.condition.type is None):
            types = [array.type for array in self._try_out()]
        fields = [
            Field(item.name, self._columns(item), None if item.copies else types.pop(0))
            for item in query.items
        ]
        self.projection = Projection(table if query.exploded is None else replace(table, keys=()), fields)
        self.tested = self._columns(query.condition)
        self.needed = self._columns(*query.items, query.condition, Item("", query.exploded or frozenset()))

    def _try_out(self) -> list[pa.Array]:
        """Run on no rows, to learn the types that DuckDB gives."""
        no_rows = pa.RecordBatch.from_pylist([], schema=self._table.arrow_schema)
        try:
            return self._run(no_rows, self._computed, self._query.condition)[1]
        except SqlError as error:
            raise refusal(f"the query does not fit table {self._table.id}: {error}") from None

    def apply(self, batch: Batch) -> Iterable[Batch]:
        """The output rows: one batch, unless the query explodes. A bad row is raised before any is given."""
        return [self._select(batch)] if self._query.exploded is None else self._explode(batch)

    def _select(self, batch: Batch) -> Batch:
        condition = self._query.condition
        if condition and batch.kinds is None and batch.unchanged:
            batch.refuse_unchanged(self._columns(condition), pa.repeat(True, len(batch)))
        if condition and batch.kinds is not None:
            batch, passes, rows = self._filter_changes(batch, condition)
            with _among(rows):
                _, arrays = self._evaluate(self._masked(batch.data, passes).take(rows), self._computed, None)
        elif condition or self._computed:
            rows, arrays = self._evaluate(batch.data, self._computed, condition)
        else:
            return self.projection.assemble(batch, {})
        with _among(rows):
            kept = batch if len(rows) == len(batch) else batch.take(rows)
            return self.projection.assemble(kept, self._handed_back(arrays))

    def _handed_back(self, arrays: Sequence[pa.Array]) -> dict[str, pa.Array]:
        columns = [self.projection.table.column(item.name) for item in self._computed]
        return {c.name: hand_back(array, c) for c, array in zip(columns, arrays, strict=True)}

    def _explode(self, batch: Batch) -> Iterator[Batch]:
        batch.refuse_unchanged(self.needed)
        parts = [
            partial(evaluator._explode_part, batch.data, part)
            for part in self._parts(batch.data)
            for evaluator in self._windows(batch.data, part)
        ]
        if len(parts) == 1:
            return self._repeat(batch, *parts[0]())
        # The results may be too large to keep, so they are computed once only to find any bad row.
        for compute in parts:
            compute()
        return (output for compute in parts for output in self._repeat(batch, *compute()))

    @cached_property
    def _swelling(self) -> list[str]:
        """The repeated columns that go into a computed value of no fixed size."""
        output = self.projection.table
        sized = (item for item in self._computed if not pa.types.is_primitive(output.column(item.name).type))
        repeated = {name for _, name in self._query.repeated}
        return [name for name in self._columns(*sized) if name in repeated]

    def _parts(self, data: pa.RecordBatch) -> list[range]:
        """Runs of input rows for which the computed columns stay small, or else single rows."""
        if not self._swelling:
            return [range(len(data))]
        rows, bounds = self._output_rows(data), {0, len(data)}
        for offset, length in pieces(data.select(self._swelling), rows):
            if length:
                bounds |= {rows[offset].as_py(), rows[offset + length - 1].as_py() + 1}
        return [range(*ends) for ends in itertools.pairwise(sorted(bounds))]

    def _windows(self, data: pa.RecordBatch, part: range) -> list[RowEvaluator]:
        """Evaluators that share out the items of a single row. Only LATERAL VIEW can be divided so."""
        source = self._query.source
        if len(part) > 1 or not self._swelling or source == "input":
            return [self]
        row = data[part.start : part.stop]
        try:
            windows = list(pieces(row.select(self._swelling), self._run(row, [], None)[0]))
        except SqlError:
            return [self]  # which names the row, unless its condition leaves it out
        sources = (f"(FROM {source} LIMIT {length} OFFSET {offset})" for offset, length in windows)
        return [RowEvaluator(replace(self._query, source=window), self._table) for window in sources]

    def _output_rows(self, data: pa.RecordBatch) -> pa.Array:
        """For each output row the number of its input row, with no value computed that is not needed."""
        condition = self._query.condition
        try:
            return self._run(data, self._computed, condition, rows_only=True)[0]
        except SqlError:
            return self._evaluate(data, self._computed, condition)[0]  # which names the row

    def _explode_part(self, data: pa.RecordBatch, part: range) -> tuple[pa.Array, dict[str, pa.Array]]:
        """For each output row the number of its row in `data`, and the computed columns."""
        with _among(row_numbers(part.stop)[part.start :]):
            rows, arrays = self._evaluate(data[part.start : part.stop], self._computed, self._query.condition)
            with _among(rows):
                return pc.add(rows, part.start), self._handed_back(arrays)

    def _repeat(self, batch: Batch, rows: pa.Array, computed: Mapping[str, pa.Array]) -> Iterator[Batch]:
        """Only the copied columns are repeated, and a piece at a time."""
        names = list(self._columns(*(item for item in self._query.items if item.copies)))
        copied = replace(batch, table=batch.table.select(names), data=batch.data.select(names))
        for offset, length in pieces(copied.data, rows):
            piece = {name: array.slice(offset, length) for name, array in computed.items()}
            yield self.projection.assemble(copied.take(rows.slice(offset, length)), piece)

    def _filter_changes(self, batch: Batch, condition: Item) -> tuple[Batch, pa.Array, pa.Array]:
        """New kinds, the rows that pass, and those that stay: an update that leaves is a delete."""
        kinds, tested = batch.kinds, self.tested
        batch.refuse_unchanged(tested, pc.invert(batch.removals()))
        # A delete that has only its key may be of a row that passed.
        untold = any_unchanged(batch, tested)
        passes = pc.is_in(row_numbers(len(batch)), self._evaluate(batch.data, [], condition)[0])
        passes = pc.or_(passes, untold)
        before, after = pc.equal(kinds, RowKind.UPDATE_BEFORE), pc.equal(kinds, RowKind.UPDATE_AFTER)
        left = pc.and_not(after, passes)
        deleted = pc.and_(pc.and_(before, passes), _shifted(left, -1))
        if self._table.key():  # with no row before it, it stands for that row too
            deleted = pc.or_(deleted, pc.and_not(left, _shifted(before, 1)))
        entered = pc.and_(after, _shifted(pc.and_not(before, passes), 1))
        # The target does not have the row that enters, so it cannot keep any of its cells.
        batch.refuse_unchanged(self.needed, pc.and_(entered, passes))
        for rows, kind in ((deleted, RowKind.DELETE), (entered, RowKind.INSERT)):
            kinds = pc.if_else(rows, pa.scalar(kind, pa.int8()), kinds)
        return replace(batch, kinds=kinds), passes, pc.indices_nonzero(pc.or_(passes, deleted))

    def _masked(self, data: pa.RecordBatch, passes: pa.BooleanArray) -> pa.RecordBatch:
        """Of a row that fails the filter only the key is computed: the filter may guard the other values."""
        keyed = self._columns(*(item for item in self._computed if item.name in self.projection.table.key()))
        for name in {*self._columns(*self._computed)} - {*keyed, *self._table.key()}:
            masked = pc.if_else(passes, data[name], pa.scalar(None, data[name].type))
            data = data.set_column(self._table.names.index(name), name, masked)
        return data

    def _evaluate(
        self, data: pa.RecordBatch, items: Sequence[Item], condition: Item | None
    ) -> tuple[pa.Array, list[pa.Array]]:
        """As `_run`, but a failure names its row and its output column."""
        try:
            return self._run(data, items, condition)
        except SqlError as error:
            whole = error
        self._try_out()  # a query that fails on no rows is at fault itself
        index = first_failure(data, lambda rows: self._run(rows, items, condition), (SqlError,))
        for some in [[], *([item] for item in items)]:
            try:
                self._run(data.slice(index, 1), some, condition)
            except SqlError as own:
                raise BadValueError(str(own), index, some[0].name if some else None) from None
        raise DataError(f"table {self._table.id}: {whole}")

    def _run(
        self, data: pa.RecordBatch, items: Sequence[Item], condition: Item | None, *, rows_only: bool = False
    ) -> tuple[pa.Array, list[pa.Array]]:
        """For each output row the number of its input row, and the values of `items`."""
        needed = self._columns(*items, condition, Item("", self._query.exploded or frozenset()))
        columns = {column_alias(self._table, name): hand_in(data, name) for name in needed}
        selected = ", ".join([ROW, *(f"{item.sql} AS _o{n}_" for n, item in enumerate(items))])
        sql = f"SELECT {selected} FROM {self._query.source}" + (
            f" WHERE {condition.sql}" if condition else ""
        )
        if rows_only:  # the items still count, as any may have an unnest() in it
            sql, items = f"SELECT {ROW} FROM ({sql})", []
        try:
            with plain_errors(), shared_cursor(sql) as cursor:
                cursor.register("input", pa.table({ROW: row_numbers(len(data)), **columns}))
                relation = cursor.sql(sql)
                duck_types = relation.types[1:]
                if len(duck_types) != len(items):
                    raise refusal("unnest() of a struct is not supported here. List its fields.")
                for item, duck_type in zip(items, duck_types, strict=True):
                    check_type(item.name, duck_type)
                result = relation.to_arrow_table()
        except SqlError as error:
            raise SqlError(re.sub(r"_c(\d+)_", lambda m: self._table.names[int(m[1])], str(error))) from None
        rows, *arrays = map(unchunked, result.columns)
        # DuckDB may plan a long IN as a join, which need not keep the order.
        if len(rows) > 1 and pc.any(pc.less(rows[1:], rows[:-1])).as_py():
            order = pc.sort_indices(rows)
            rows, *arrays = (array.take(order) for array in (rows, *arrays))
        with _among(rows):
            for item, duck_type, array in zip(items, duck_types, arrays, strict=True):
                check_values(item.name, duck_type, array)
        return rows, arrays

    def _columns(self, *items: Item | None) -> tuple[str, ...]:
        used = {column for item in items if item for _, column in item.origins}
        return tuple(name for name in self._table.names if name in used)


@contextmanager
def _among(rows: pa.Array) -> Iterator[None]:
    """Turn the index of a bad output row into that of its input row."""
    try:
        yield
    except BadValueError as error:
        error.index = rows[error.index].as_py()
        raise


def _shifted(mask: pa.BooleanArray, by: int) -> pa.BooleanArray:
    """Each row gets the value of the row before it (1) or after it (-1)."""
    parts = [pa.array([False]), mask[:-1]] if by == 1 else [mask[1:], pa.array([False])]
    return pa.concat_arrays(parts)
