"""Evaluates a query that needs its whole input. DuckDB spills what does not fit in memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from seatunnel_core.api import BadValueError, Batch, Column, DataError, Lineage, Table, TableId
from seatunnel_core.api.transform import BlockingInput, BlockingOperator, BlockingOutput
from seatunnel_core.kit.messages import suggest
from seatunnel_core.kit.sql.table_names import best_matches
from seatunnel_core.transforms.sql.database import Database, SqlError, plain_errors, spilling_database
from seatunnel_core.transforms.sql.duckdb_types import computing_type, from_duckdb, to_duckdb
from seatunnel_core.transforms.sql.query import Item, Query, WholeQuery, refusal, shallow_enough
from seatunnel_core.transforms.sql.results import check_type, check_values

_ROWS_IN_A_BATCH = 65_536
_BYTES_IN_A_BATCH = 8 << 20


@dataclass(frozen=True)
class _Binding:
    """One evaluation of the query: which inputs it reads, and the id of the table that it gives."""

    output: TableId
    indexes: Mapping[str, Sequence[int]]
    """For each table that the query names, the indexes of the inputs whose rows it has."""


class _Plan(NamedTuple):
    """A binding's translated query and its output. The query is None while an input's columns are unknown."""

    query: WholeQuery | None
    output: BlockingOutput


class BlockingQuery(BlockingOperator):
    """The blocking operator for a query with a join, an aggregate, a sort or the like."""

    def __init__(self, query: Query, reason: str, output_name: str | None) -> None:
        self.reason = reason
        self._query = query
        self._output_name = output_name

    def get_outputs(self, inputs: Sequence[BlockingInput]) -> Sequence[BlockingOutput]:
        return [self._plan(binding, inputs).output for binding in self._bindings(inputs)]

    def get_needed_columns(self, inputs: Sequence[BlockingInput], position: int) -> Collection[str]:
        needed: set[str] = set()
        for binding in self._bindings(inputs):
            names = [name for name, indexes in binding.indexes.items() if position in indexes]
            if not names:
                continue
            query = self._plan(binding, inputs).query
            if query:
                for name in names:
                    needed.update(query.tables[name].columns)
        return needed

    def run(
        self,
        inputs: Sequence[BlockingInput],
        read: Callable[[int], Iterable[pa.RecordBatch]],
        scratch: Path,
        stop: threading.Event,
    ) -> Iterator[Batch]:
        for binding in self._bindings(inputs):
            query, output = self._plan(binding, inputs)
            tables = _tables(binding, inputs)
            if query is None:
                if any(table.columns for table in tables.values()):
                    empty = next(name for name, table in tables.items() if not table.columns)
                    raise DataError(f"{empty} has no rows, so its columns are not known. Give it a schema.")
                continue
            row_bytes = sum(_row_bytes(read(indexes[0])) for indexes in binding.indexes.values())
            database = spilling_database(scratch, row_bytes)
            with (
                closing(database.connection),
                database.cursor_for(query.sql) as cursor,
                _interrupted_by(stop, cursor),
            ):
                try:
                    for name, indexes in binding.indexes.items():
                        rows = chain.from_iterable(map(read, indexes))
                        _load(cursor, query, name, tables[name], rows)
                    yield from _results(cursor, query, output.table, row_bytes)
                except (SqlError, BadValueError) as error:
                    column = f", column {error.column!r}" if isinstance(error, BadValueError) else ""
                    raise DataError(f"table {output.table.id}{column}: {error}") from None

    def _bindings(self, inputs: Sequence[BlockingInput]) -> list[_Binding]:
        """Match the query's table names to the inputs. Raises ConfigError if they do not fit."""
        names = self._query.table_names
        found = {name: _inputs_named(name, inputs) for name in names}
        if len(names) == 1 and not found[names[0]]:
            # As in any query, the name then stands for the input: each of its tables, or a union of steps.
            if len({given.name for given in inputs}) > 1:
                return [_Binding(inputs[0].table.id, {names[0]: range(len(inputs))})]
            return [_Binding(given.table.id, {names[0]: [n]}) for n, given in enumerate(inputs)]
        for name, indexes in found.items():
            if len(indexes) > 1:
                ids = ", ".join(str(inputs[index].table.id) for index in indexes)
                raise refusal(f"{name!r} fits several input tables: {ids}. Name one by its whole id.")
            if not indexes:
                known = [name for given in inputs for name in (given.name, str(given.table.id)) if name]
                hint = suggest(name, known, "inputs")
                raise refusal(f"{name!r} is not among its inputs. Add it to plugin_input.{hint}")
        used = {inputs[indexes[0]].name for indexes in found.values()}
        if unused := [given.name for given in inputs if given.name not in used]:
            raise refusal(
                f"the query does not read its input {unused[0]!r}. Use it, or remove it from plugin_input."
            )
        if self._output_name and len(names) > 1:
            return [_Binding(TableId.parse(self._output_name), found)]
        [first] = found[names[0]]
        return [_Binding(inputs[first].table.id, found)]

    def _plan(self, binding: _Binding, inputs: Sequence[BlockingInput]) -> _Plan:
        tables = _tables(binding, inputs)
        if not all(table.columns for table in tables.values()):
            unknown: dict[int, Lineage] = {index: {} for index in chain(*binding.indexes.values())}
            return _Plan(None, BlockingOutput(Table(binding.output), unknown))
        with shallow_enough():
            query = self._query.for_tables(tables)
        items = _typed_items(query, tables)
        columns = tuple(_output_column(item, tables) for item in items)
        catalog = next(iter(tables.values())).catalog
        table = Table(binding.output, columns, catalog=catalog)  # with no keys, since a join can repeat any
        return _Plan(query, BlockingOutput(table, _lineage(binding, items)))

    def prepare(self, inputs: Sequence[BlockingInput]) -> None:
        for binding in self._bindings(inputs):
            if query := self._plan(binding, inputs).query:
                _try_out(query, _tables(binding, inputs))


def _inputs_named(name: str, inputs: Sequence[BlockingInput]) -> list[int]:
    """The indexes of the inputs that `name` means: a step's only table, or else the tables with such an id.

    Letter case is ignored only if nothing matches exactly.
    """
    steps = [given.name or "" for given in inputs]
    ids = [str(given.table.id) for given in inputs]
    return _matches(name, steps, ids) or _matches(
        name.lower(), [step.lower() for step in steps], [table_id.lower() for table_id in ids]
    )


def _matches(name: str, steps: Sequence[str], ids: Sequence[str]) -> list[int]:
    of_step = [index for index, step in enumerate(steps) if step == name]
    if len(of_step) == 1:
        return of_step
    # A bare id has to be the whole name: `hr.staff` must not read the `staff` of another schema.
    candidates = {table_id: table_id for table_id in ids if "." in table_id or table_id == name}
    found = best_matches(name, candidates)
    return [index for index, table_id in enumerate(ids) if table_id in found]


def _typed_items(query: WholeQuery, tables: Mapping[str, Table]) -> Sequence[Item]:
    """The query's output columns. If the dialect could not tell their types, DuckDB is asked."""
    if query.items and all(item.type is not None for item in query.items):
        return query.items
    origins = {item.name: item.origins for item in query.items}
    return [
        Item(query.own_name(field.name), origins.get(field.name.lower(), frozenset()), type=field.type)
        for field in _try_out(query, tables)
    ]


def _output_column(item: Item, tables: Mapping[str, Table]) -> Column:
    if not item.copies:
        return Column(item.name, item.type)
    table, column = item.copies
    # A join or a grouping can make any value NULL.
    return replace(tables[table].column(column), name=item.name, nullable=True, default=None)


def _lineage(binding: _Binding, items: Sequence[Item]) -> Mapping[int, Lineage]:
    """For each input, which of its columns go into each output column."""
    lineage: dict[int, dict[str, list[str]]] = {}
    for name, indexes in binding.indexes.items():
        for index in indexes:
            for item in items:
                feeding = lineage.setdefault(index, {}).setdefault(item.name, [])
                feeding += sorted(column for table, column in item.origins if table == name)
    return lineage


def _tables(binding: _Binding, inputs: Sequence[BlockingInput]) -> dict[str, Table]:
    """The table that each of the query's names stands for. Inputs that share a name must be alike."""
    tables = {}
    for name, indexes in binding.indexes.items():
        bound = [inputs[index].table for index in indexes]
        known = [table for table in bound if table.columns] or bound[:1]
        if any(not table.arrow_schema.equals(known[0].arrow_schema) for table in known):
            raise refusal(
                f"its inputs have different columns, so {name!r} cannot stand for them all. Name each."
            )
        tables[name] = known[0]
    return tables


def _row_bytes(batches: Iterable[pa.RecordBatch]) -> int:
    """The average size of a row in the first batch, or 0 if there is no batch."""
    return sum(data.nbytes // max(1, len(data)) for data in islice(batches, 1))


def _load(cursor: Any, query: WholeQuery, name: str, table: Table, rows: Iterable[pa.RecordBatch]) -> None:
    """Copy one input's rows into a table of DuckDB's, which it can read twice and plan joins on."""
    target, aliases = query.tables[name]
    schema = pa.schema(
        [(alias, computing_type(table.column(column).type)) for column, alias in aliases.items()]
    )
    refused: list[BadValueError] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from (pa.record_batch([to_duckdb(data, name) for name in aliases], schema) for data in rows)
        except BadValueError as error:
            refused.append(error)  # raised through DuckDB, it would lose its column

    with plain_errors():
        cursor.register("_arriving_", pa.RecordBatchReader.from_batches(schema, batches()))
        cursor.execute(f"CREATE TABLE {target} AS FROM _arriving_")
    if refused:
        raise refused[0]


def _results(cursor: Any, query: WholeQuery, table: Table, row_bytes: int) -> Iterator[Batch]:
    """Run the query, and give its rows as batches of `table`."""
    batch_rows = max(1, min(_ROWS_IN_A_BATCH, _BYTES_IN_A_BATCH // (row_bytes + 1)))
    with plain_errors():
        relation = cursor.sql(query.sql)
        duck_types = relation.types
        for data in relation.to_arrow_reader(batch_rows):
            for name, duck_type, array in zip(table.names, duck_types, data.columns, strict=True):
                check_values(name, duck_type, array)
            arrays = [
                from_duckdb(array, column) for array, column in zip(data.columns, table.columns, strict=True)
            ]
            yield Batch(table, pa.record_batch(arrays, table.arrow_schema))


def _try_out(query: WholeQuery, tables: Mapping[str, Table]) -> pa.Schema:
    """Run the query on empty tables, and return the schema of its result. Raises ConfigError if it fails."""
    database = Database(threads=1)
    try:
        with closing(database.connection), database.cursor_for(query.sql) as cursor, plain_errors():
            for name, table in tables.items():
                _load(cursor, query, name, table, ())
            relation = cursor.sql(query.sql)
            for name, duck_type in zip(relation.columns, relation.types, strict=True):
                check_type(name, duck_type)
            return _as_written(relation.limit(0).to_arrow_table().schema, relation.columns)
    except SqlError as error:
        raise refusal(f"the query does not fit its input: {query.readable(str(error))}") from None


def _as_written(schema: pa.Schema, written: Sequence[str]) -> pa.Schema:
    """Restore the names that DuckDB numbered because they differ from an earlier one only in case."""
    for index, name in enumerate(written):
        if schema.field(index).name != name and name not in schema.names:
            schema = schema.set(index, schema.field(index).with_name(name))
    return schema


@contextmanager
def _interrupted_by(stop: threading.Event, cursor: Any) -> Iterator[None]:
    """Interrupt the cursor's query if `stop` is set while the block runs."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            if stop.is_set():
                cursor.interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
