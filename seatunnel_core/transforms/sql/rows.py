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
from seatunnel_core.transforms.sql.database import SqlError, batch_query, plain_errors
from seatunnel_core.transforms.sql.duckdb_types import from_duckdb, to_duckdb
from seatunnel_core.transforms.sql.query import ROW, Item, RowQuery, column_alias, refusal
from seatunnel_core.transforms.sql.repeats import pieces
from seatunnel_core.transforms.sql.results import check_type, check_values


class RowEvaluator:
    """Runs a RowQuery on the batches of one table. Making one raises ConfigError if the two do not fit."""

    def __init__(self, query: RowQuery, table: Table) -> None:
        self._query = query
        self._table = table
        self._computed = [item for item in query.items if not item.copies]
        self._explosion = Item("", query.exploded or frozenset())
        """Stands for the lists that are exploded, which are read though they may be in no output."""
        types = [item.type for item in self._computed]
        if None in types or (query.condition and query.condition.type is None):
            types = [array.type for array in self._try_out()]
        computed_types = iter(types)
        fields = [
            Field(item.name, self._columns(item), None if item.copies else next(computed_types))
            for item in query.items
        ]
        # Exploding repeats a row's key.
        self.projection = Projection(table if query.exploded is None else replace(table, keys=()), fields)
        self.tested = self._columns(query.condition)
        """The input columns that the WHERE clause reads."""
        self.needed = self._columns(*query.items, query.condition, self._explosion)
        """All the input columns that the query reads."""

    def _try_out(self) -> list[pa.Array]:
        """Run on no rows, to learn the types that DuckDB gives."""
        no_rows = pa.RecordBatch.from_pylist([], schema=self._table.arrow_schema)
        try:
            return self._run(no_rows, self._computed, self._query.condition)[1]
        except SqlError as error:
            raise refusal(f"the query does not fit table {self._table.id}: {error}") from None

    def apply(self, batch: Batch) -> Iterable[Batch]:
        """Run the query on a batch.

        It gives one batch, unless the query explodes rows. A bad row is raised before any batch is given.
        """
        return [self._select(batch)] if self._query.exploded is None else self._explode(batch)

    def _select(self, batch: Batch) -> Batch:
        """Run a query that gives at most one row for each."""
        condition = self._query.condition
        if condition and batch.kinds is None and batch.unchanged:
            batch.refuse_unchanged(self._columns(condition), pa.repeat(True, len(batch)))
        if condition and batch.kinds is not None:
            batch, passes, rows = self._filter_changes(batch, condition)
            with _blaming_input(rows):
                _, arrays = self._evaluate(
                    self._blank_failing(batch.data, passes).take(rows), self._computed, None
                )
        elif condition or self._computed:
            rows, arrays = self._evaluate(batch.data, self._computed, condition)
        else:
            return self.projection.assemble(batch, {})
        with _blaming_input(rows):
            kept = batch if len(rows) == len(batch) else batch.take(rows)
            return self.projection.assemble(kept, self._as_output(arrays))

    def _as_output(self, arrays: Sequence[pa.Array]) -> dict[str, pa.Array]:
        """The computed columns by name, in the output table's types."""
        columns = [self.projection.table.column(item.name) for item in self._computed]
        return {c.name: from_duckdb(array, c) for c, array in zip(columns, arrays, strict=True)}

    def _explode(self, batch: Batch) -> Iterator[Batch]:
        """Run a query that may give many rows for each, in parts that are each small."""
        batch.refuse_unchanged(self.needed)
        parts = [
            partial(evaluator._explode_part, batch.data, part)
            for part in self._parts(batch.data)
            for evaluator in self._split_row(batch.data, part)
        ]
        if len(parts) == 1:
            return self._repeat(batch, *parts[0]())
        # The results may be too large to keep, so they are computed once only to find any bad row.
        for compute in parts:
            compute()
        return (output for compute in parts for output in self._repeat(batch, *compute()))

    @cached_property
    def _growing_columns(self) -> list[str]:
        """The repeated columns that go into a computed value of no fixed size."""
        output = self.projection.table
        sized = (item for item in self._computed if not pa.types.is_primitive(output.column(item.name).type))
        repeated = {name for _, name in self._query.repeated}
        return [name for name in self._columns(*sized) if name in repeated]

    def _parts(self, data: pa.RecordBatch) -> list[range]:
        """Runs of input rows for which the computed columns stay small, or else single rows."""
        if not self._growing_columns:
            return [range(len(data))]
        rows = self._output_rows(data)
        bounds = {0, len(data)}
        for offset, length in pieces(data.select(self._growing_columns), rows):
            if length:
                bounds |= {rows[offset].as_py(), rows[offset + length - 1].as_py() + 1}
        return [range(*ends) for ends in itertools.pairwise(sorted(bounds))]

    def _split_row(self, data: pa.RecordBatch, part: range) -> list[RowEvaluator]:
        """Evaluators that each give some of a single row's output. Only LATERAL VIEW can be divided so."""
        source = self._query.source
        if len(part) > 1 or not self._growing_columns or source == "input":
            return [self]
        row = data[part.start : part.stop]
        try:
            output_rows, _ = self._run(row, [], None)
            windows = list(pieces(row.select(self._growing_columns), output_rows))
        except SqlError:
            return [self]  # evaluating it names the row, unless its condition leaves it out
        sources = (f"(FROM {source} LIMIT {length} OFFSET {offset})" for offset, length in windows)
        return [RowEvaluator(replace(self._query, source=window), self._table) for window in sources]

    def _output_rows(self, data: pa.RecordBatch) -> pa.Array:
        """For each output row the number of its input row, with no value computed that is not needed."""
        condition = self._query.condition
        try:
            return self._run(data, self._computed, condition, rows_only=True)[0]
        except SqlError:
            return self._evaluate(data, self._computed, condition)[0]  # this names the row

    def _explode_part(self, data: pa.RecordBatch, part: range) -> tuple[pa.Array, dict[str, pa.Array]]:
        """For each output row the number of its row in `data`, and the computed columns."""
        with _blaming_input(row_numbers(part.stop)[part.start :]):
            rows, arrays = self._evaluate(data[part.start : part.stop], self._computed, self._query.condition)
            with _blaming_input(rows):
                return pc.add(rows, part.start), self._as_output(arrays)

    def _repeat(self, batch: Batch, rows: pa.Array, computed: Mapping[str, pa.Array]) -> Iterator[Batch]:
        """Build the output batches, a piece at a time, by repeating the copied columns beside `computed`."""
        names = list(self._columns(*(item for item in self._query.items if item.copies)))
        copied = replace(batch, table=batch.table.select(names), data=batch.data.select(names))
        for offset, length in pieces(copied.data, rows):
            piece = {name: array.slice(offset, length) for name, array in computed.items()}
            taken = rows.slice(offset, length)
            places = batch.places.take(taken) if batch.places else None
            yield self.projection.assemble(copied.take(taken), piece).placed(places)

    def _filter_changes(self, batch: Batch, condition: Item) -> tuple[Batch, pa.Array, pa.Array]:
        """Apply the condition to change data.

        An update that leaves the filter becomes a delete, and one that enters it an insert. It returns the
        batch with those kinds, a mask of the rows that pass, and the indexes of the rows to keep.
        """
        batch.refuse_unchanged(self.tested, pc.invert(batch.removals()))
        passing_rows, _ = self._evaluate(batch.data, [], condition)
        passes = pc.is_in(row_numbers(len(batch)), passing_rows)
        # A delete that has only its key may be of a row that passed.
        passes = pc.or_(passes, any_unchanged(batch, self.tested))
        is_before = pc.equal(batch.kinds, RowKind.UPDATE_BEFORE)
        is_after = pc.equal(batch.kinds, RowKind.UPDATE_AFTER)
        left = pc.and_not(is_after, passes)
        deleted = pc.and_(pc.and_(is_before, passes), _of_next_row(left))
        if self._table.key():  # an UPDATE_AFTER with no UPDATE_BEFORE stands for the old row too
            deleted = pc.or_(deleted, pc.and_not(left, _of_previous_row(is_before)))
        entered = pc.and_(is_after, _of_previous_row(pc.and_not(is_before, passes)))
        # The target does not have the row that enters, so it cannot keep any of its cells.
        batch.refuse_unchanged(self.needed, pc.and_(entered, passes))
        kinds = pc.if_else(deleted, pa.scalar(RowKind.DELETE, pa.int8()), batch.kinds)
        kinds = pc.if_else(entered, pa.scalar(RowKind.INSERT, pa.int8()), kinds)
        changed = replace(batch, kinds=kinds).placed(batch.places)
        return changed, passes, pc.indices_nonzero(pc.or_(passes, deleted))

    def _blank_failing(self, data: pa.RecordBatch, passes: pa.BooleanArray) -> pa.RecordBatch:
        """Set all but the key to NULL in the rows that fail the filter, which may guard the other values."""
        keyed = self._columns(*(item for item in self._computed if item.name in self.projection.table.key()))
        for name in {*self._columns(*self._computed)} - {*keyed, *self._table.key()}:
            blanked = pc.if_else(passes, data[name], pa.scalar(None, data[name].type))
            data = data.set_column(self._table.names.index(name), name, blanked)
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
        # The condition is tried alone first, and then with each output column.
        for suspect in (None, *items):
            try:
                self._run(data.slice(index, 1), [suspect] if suspect else [], condition)
            except SqlError as own:
                raise BadValueError(str(own), index, suspect.name if suspect else None) from None
        raise DataError(f"table {self._table.id}: {whole}")

    def _run(
        self, data: pa.RecordBatch, items: Sequence[Item], condition: Item | None, *, rows_only: bool = False
    ) -> tuple[pa.Array, list[pa.Array]]:
        """Ask DuckDB for the number of each output row's input row, and for the values of `items`."""
        needed = self._columns(*items, condition, self._explosion)
        columns = {column_alias(self._table, name): to_duckdb(data, name) for name in needed}
        selected = ", ".join([ROW, *(f"{item.sql} AS _o{n}_" for n, item in enumerate(items))])
        sql = f"SELECT {selected} FROM {self._query.source}"
        if condition:
            sql += f" WHERE {condition.sql}"
        if rows_only:  # the items still count, as any may have an unnest() in it
            sql = f"SELECT {ROW} FROM ({sql})"
            items = []
        given = pa.table({ROW: row_numbers(len(data)), **columns})
        try:
            with plain_errors():
                query = batch_query(sql, given.schema)
                duck_types = query.types[1:]
                if len(duck_types) != len(items):
                    raise refusal("unnest() of a struct is not supported here. List its fields.")
                for item, duck_type in zip(items, duck_types, strict=True):
                    check_type(item.name, duck_type)
                result = query.run(given)
        except SqlError as error:
            raise SqlError(re.sub(r"_c(\d+)_", lambda m: self._table.names[int(m[1])], str(error))) from None
        rows, *arrays = map(unchunked, result.columns)
        # DuckDB may plan a long IN as a join, which need not keep the order.
        if len(rows) > 1 and pc.any(pc.less(rows[1:], rows[:-1])).as_py():
            order = pc.sort_indices(rows)
            rows = rows.take(order)
            arrays = [array.take(order) for array in arrays]
        with _blaming_input(rows):
            for item, duck_type, array in zip(items, duck_types, arrays, strict=True):
                check_values(item.name, duck_type, array)
        return rows, arrays

    def _columns(self, *items: Item | None) -> tuple[str, ...]:
        """The input columns that these items read, in the table's order."""
        used = {column for item in items if item for _, column in item.origins}
        return tuple(name for name in self._table.names if name in used)


@contextmanager
def _blaming_input(rows: pa.Array) -> Iterator[None]:
    """Turn the index of a bad output row into that of its input row, which `rows` has for each."""
    try:
        yield
    except BadValueError as error:
        error.index = rows[error.index].as_py()
        raise


def _of_previous_row(mask: pa.BooleanArray) -> pa.BooleanArray:
    """For each row, the mask's value in the row before it. The first row gets False."""
    return pa.concat_arrays([pa.array([False]), mask[:-1]])


def _of_next_row(mask: pa.BooleanArray) -> pa.BooleanArray:
    """For each row, the mask's value in the row after it. The last row gets False."""
    return pa.concat_arrays([mask[1:], pa.array([False])])
