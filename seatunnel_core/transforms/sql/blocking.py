"""Evaluates a query that needs its whole input. DuckDB spills what does not fit in memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from seatunnel_core.api import BadValueError, Batch, Column, DataError, Table, TableId
from seatunnel_core.api.transform import BlockingInput, BlockingOperator, BlockingOutput
from seatunnel_core.kit.messages import suggest
from seatunnel_core.kit.table_names import ends_with
from seatunnel_core.transforms.sql.database import Database, SqlError, plain_errors, spilling_database
from seatunnel_core.transforms.sql.duckdb_types import computing_type, hand_back, hand_in
from seatunnel_core.transforms.sql.query import Item, Query, WholeQuery, refusal, shallow_enough
from seatunnel_core.transforms.sql.results import check_type, check_values

_ROWS_IN_A_BATCH = 65_536
_BYTES_IN_A_BATCH = 8 << 20


@dataclass(frozen=True)
class _Binding:
    """One evaluation of the query."""

    output: TableId
    positions: Mapping[str, Sequence[int]]
    """For each table that the query names, the inputs whose rows it has."""


class BlockingQuery(BlockingOperator):
    def __init__(self, query: Query, reason: str, output_name: str | None) -> None:
        self.reason = reason
        self._query = query
        self._output_name = output_name

    def get_outputs(self, inputs: Sequence[BlockingInput]) -> Sequence[BlockingOutput]:
        return [self._plan(binding, inputs)[1] for binding in self._bindings(inputs)]

    def get_needed_columns(self, inputs: Sequence[BlockingInput], position: int) -> Collection[str]:
        needed: set[str] = set()
        for binding in self._bindings(inputs):
            for name in (name for name, positions in binding.positions.items() if position in positions):
                query = self._plan(binding, inputs)[0]
                needed.update(query.tables[name][1] if query else ())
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
            firsts = (data for ns in binding.positions.values() for data in islice(read(ns[0]), 1))
            row_bytes = sum(data.nbytes // max(1, len(data)) for data in firsts)
            database = spilling_database(scratch, row_bytes)
            with closing(database.connection), database.cursor_for(query.sql) as cursor, _until(stop, cursor):
                try:
                    for name, positions in binding.positions.items():
                        _load(
                            cursor, query, name, tables[name], (data for n in positions for data in read(n))
                        )
                    yield from _results(cursor, query, output.table, row_bytes)
                except (SqlError, BadValueError) as error:
                    column = f", column {error.column!r}" if isinstance(error, BadValueError) else ""
                    raise DataError(f"table {output.table.id}{column}: {error}") from None

    def _bindings(self, inputs: Sequence[BlockingInput]) -> list[_Binding]:
        names = self._query.table_names
        found = {name: _named(name, inputs) for name in names}
        if len(names) == 1 and not found[names[0]]:
            # As in any query, the name then stands for the input: each of its tables, or a union of steps.
            if len({given.name for given in inputs}) > 1:
                return [_Binding(inputs[0].table.id, {names[0]: range(len(inputs))})]
            return [_Binding(given.table.id, {names[0]: [n]}) for n, given in enumerate(inputs)]
        for name, positions in found.items():
            if len(positions) > 1:
                ids = ", ".join(str(inputs[position].table.id) for position in positions)
                raise refusal(f"{name!r} fits several input tables: {ids}. Name one by its whole id.")
            if not positions:
                known = [name for given in inputs for name in (given.name, str(given.table.id)) if name]
                hint = suggest(name, known, "inputs")
                raise refusal(f"{name!r} is not among its inputs. Add it to plugin_input.{hint}")
        used = {inputs[positions[0]].name for positions in found.values()}
        if unused := [given.name for given in inputs if given.name not in used]:
            raise refusal(
                f"the query does not read its input {unused[0]!r}. Use it, or remove it from plugin_input."
            )
        first = inputs[found[names[0]][0]].table.id
        return [
            _Binding(TableId.parse(self._output_name) if self._output_name and names[1:] else first, found)
        ]

    def _plan(
        self, binding: _Binding, inputs: Sequence[BlockingInput]
    ) -> tuple[WholeQuery | None, BlockingOutput]:
        tables = _tables(binding, inputs)
        if not all(table.columns for table in tables.values()):
            return None, BlockingOutput(
                Table(binding.output), {n: {} for ns in binding.positions.values() for n in ns}
            )
        with shallow_enough():
            query = self._query.for_tables(tables)
        items = query.items
        if not items or any(item.type is None for item in items):
            followed = {item.name: item.origins for item in items}
            items = tuple(
                Item(
                    query.own_name(field.name),
                    followed.get(field.name.lower(), frozenset()),
                    type=field.type,
                )
                for field in _try_out(query, tables)
            )
        # A join or a grouping can make any value NULL, and repeat any key.
        columns = tuple(
            replace(
                tables[item.copies[0]].column(item.copies[1]), name=item.name, nullable=True, default=None
            )
            if item.copies
            else Column(item.name, item.type)
            for item in items
        )
        lineage: dict[int, dict[str, list[str]]] = {}
        for name, positions in binding.positions.items():
            for position in positions:
                for item in items:
                    feeding = lineage.setdefault(position, {}).setdefault(item.name, [])
                    feeding += sorted(column for table, column in item.origins if table == name)
        catalog = next(iter(tables.values())).catalog
        return query, BlockingOutput(Table(binding.output, columns, catalog=catalog), lineage)

    def prepare(self, inputs: Sequence[BlockingInput]) -> None:
        for binding in self._bindings(inputs):
            if query := self._plan(binding, inputs)[0]:
                _try_out(query, _tables(binding, inputs))


def _named(name: str, inputs: Sequence[BlockingInput]) -> list[int]:
    """The positions of the tables that `name` means: a step's only one, or else those with such an id."""
    for fold in (str, str.lower):
        of_step = [n for n, given in enumerate(inputs) if fold(given.name or "") == fold(name)]
        ids = [fold(str(given.table.id)) for given in inputs]
        by_id = (
            [n for n, table_id in enumerate(ids) if table_id == fold(name)]
            or [n for n, table_id in enumerate(ids) if ends_with(table_id, fold(name))]
            # Not a bare id: `hr.staff` must not read the `staff` of another schema.
            or [n for n, table_id in enumerate(ids) if "." in table_id and ends_with(fold(name), table_id)]
        )
        if len(of_step) == 1 or by_id:
            return of_step if len(of_step) == 1 else by_id
    return []


def _tables(binding: _Binding, inputs: Sequence[BlockingInput]) -> dict[str, Table]:
    tables = {}
    for name, positions in binding.positions.items():
        known = [inputs[n].table for n in positions if inputs[n].table.columns] or [
            inputs[positions[0]].table
        ]
        if any(not table.arrow_schema.equals(known[0].arrow_schema) for table in known):
            raise refusal(
                f"its inputs have different columns, so {name!r} cannot stand for them all. Name each."
            )
        tables[name] = known[0]
    return tables


def _load(cursor: Any, query: WholeQuery, name: str, table: Table, rows: Iterable[pa.RecordBatch]) -> None:
    """Into a table of DuckDB's, which it can read twice and plan joins on."""
    target, aliases = query.tables[name]
    schema = pa.schema(
        [(alias, computing_type(table.column(column).type)) for column, alias in aliases.items()]
    )
    refused: list[BadValueError] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from (pa.record_batch([hand_in(data, name) for name in aliases], schema) for data in rows)
        except BadValueError as error:
            refused.append(error)  # raised through DuckDB, it would lose its column

    with plain_errors():
        cursor.register("_arriving_", pa.RecordBatchReader.from_batches(schema, batches()))
        cursor.execute(f"CREATE TABLE {target} AS FROM _arriving_")
    if refused:
        raise refused[0]


def _results(cursor: Any, query: WholeQuery, table: Table, row_bytes: int) -> Iterator[Batch]:
    batch_rows = max(1, min(_ROWS_IN_A_BATCH, _BYTES_IN_A_BATCH // (row_bytes + 1)))
    with plain_errors():
        relation = cursor.sql(query.sql)
        duck_types = relation.types
        for data in relation.to_arrow_reader(batch_rows):
            for name, duck_type, array in zip(table.names, duck_types, data.columns, strict=True):
                check_values(name, duck_type, array)
            arrays = [
                hand_back(array, column) for array, column in zip(data.columns, table.columns, strict=True)
            ]
            yield Batch(table, pa.record_batch(arrays, table.arrow_schema))


def _try_out(query: WholeQuery, tables: Mapping[str, Table]) -> pa.Schema:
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
    """DuckDB numbers a name that it has seen in any letter case. Only a true repeat needs that."""
    for place, name in enumerate(written):
        if schema.field(place).name != name and name not in schema.names:
            schema = schema.set(place, schema.field(place).with_name(name))
    return schema


@contextmanager
def _until(stop: threading.Event, cursor: Any) -> Iterator[None]:
    """Interrupt DuckDB if `stop` is set."""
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
