"""Evaluates a query on each batch. Columns that are only copied go around DuckDB, and keep their types."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, ClassVar, Literal

import pyarrow as pa

from seatunnel_core.api import BadValueError, Batch, Column, ConfigError, Options, Table, Transform, option
from seatunnel_core.api.convert import first_failure, row_numbers
from seatunnel_core.transforms.sql.query import BoundQuery, Item, bind, input_alias, parse_query


class SqlOptions(Options):
    unsupported: ClassVar = {"table_match_regex": ".*", "table_transform": None}

    query: str = option(doc="One `SELECT ... FROM input [WHERE ...]`.", max_length=100_000)
    engine: Literal["ZETA", "INTERNAL", "DUCKDB"] = option("ZETA", doc="With DUCKDB, `7 / 2` is 3.5.")


@dataclass(frozen=True)
class _Compiled:
    source: Table
    query: BoundQuery
    output: Table


class SqlTransform(Transform[SqlOptions]):
    """Selects, computes and filters with SQL. It can reach no file and no network."""

    def check_config(self) -> None:
        self._select = parse_query(self.options.query, integer_division=self.options.engine != "DUCKDB")

    @cached_property
    def _compiled(self) -> dict[str, _Compiled]:
        return {}

    def get_output_table(self, table: Table) -> Table:
        return self._compile(table).output

    def get_column_lineage(self, table: Table) -> Mapping[str, Sequence[str]]:
        return {item.name: item.inputs for item in self._compile(table).query.items}

    def transform(self, batch: Batch) -> Batch:
        compiled = self._compile(batch.table)
        items, condition = compiled.query.items, compiled.query.condition
        _refuse_unchanged_inputs(batch, compiled.query)
        try:
            rows, computed = _evaluate(batch.table, batch.data, items, condition)
        except _SqlError as error:
            raise _locate(batch, compiled.query, error) from None

        def kept(array: pa.Array) -> pa.Array:
            return array if rows is None else array.take(rows)

        arrays = [
            kept(batch.data[item.copies]) if item.copies is not None else computed.pop(0) for item in items
        ]
        return Batch(
            compiled.output,
            pa.RecordBatch.from_arrays(arrays, schema=compiled.output.arrow_schema),
            None if batch.kinds is None else kept(batch.kinds),
            {
                item.name: kept(batch.unchanged[item.copies])
                for item in items
                if item.copies and item.copies in batch.unchanged
            },
        )

    def _compile(self, table: Table) -> _Compiled:
        known = self._compiled.get(str(table.id))
        if known is None or known.source != table:
            query = bind(self._select, table)
            known = self._compiled[str(table.id)] = _Compiled(table, query, _output_table(table, query))
        return known


class _SqlError(Exception):
    pass


def _output_table(table: Table, query: BoundQuery) -> Table:
    no_rows = pa.RecordBatch.from_pylist([], schema=table.arrow_schema)
    try:
        _, computed = _evaluate(table, no_rows, query.items, query.condition)
    except _SqlError as error:
        raise ConfigError(f"the query does not fit table {table.id}: {error}", option="query") from None
    columns = tuple(
        Column(item.name, computed.pop(0).type)
        if item.copies is None
        else replace(table.column(item.copies), name=item.name)
        for item in query.items
    )
    # A key holds only while its values do, under whatever names.
    renamed = {item.copies: item.name for item in query.items if item.copies is not None}
    renamed |= {item.name: item.name for item in query.items if item.copies == item.name}
    keys = tuple(
        replace(key, columns=tuple(renamed[name] for name in key.columns))
        for key in table.keys
        if set(key.columns) <= renamed.keys()
    )
    return replace(table, columns=columns, keys=keys)


def _evaluate(
    table: Table, data: pa.RecordBatch, items: Sequence[Item], condition: Item | None
) -> tuple[pa.Array | None, list[pa.Array]]:
    """The numbers of the rows that stay (None if no SQL was needed), and the computed columns for them."""
    computed = [item for item in items if item.copies is None]
    if not computed and not condition:
        return None, []
    import duckdb

    needed = {name for item in [*computed, *filter(None, [condition])] for name in item.inputs}
    columns = {input_alias(table, name): data[name] for name in needed}
    selected = ", ".join(["_row_", *(f"{item.sql} AS _o{n}_" for n, item in enumerate(computed))])
    where = f" WHERE {condition.sql}" if condition else ""
    try:
        with _database_lock:
            cursor = _database().cursor()
        with cursor:
            cursor.register("input", pa.table({"_row_": row_numbers(data.num_rows), **columns}))
            result = cursor.sql(f"SELECT {selected} FROM input{where}").to_arrow_table()
    except (duckdb.Error, pa.ArrowException) as error:
        first_line = re.split(r"\n| Use TRY", str(error))[0].replace(" // ", " / ")
        raise _SqlError(re.sub(r"_c(\d+)_", lambda match: table.names[int(match[1])], first_line)) from None
    rows, *arrays = (column.combine_chunks() for column in result.columns)
    return rows, arrays


_database_lock = threading.Lock()


@cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(
        config={
            "enable_external_access": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "threads": 1,  # the subtasks are the parallelism
        }
    )
    # The host's zone must not show in a result.
    for setting in ("TimeZone = 'UTC'", "lock_configuration = true"):
        database.execute(f"SET GLOBAL {setting}")
    return database


def _refuse_unchanged_inputs(batch: Batch, query: BoundQuery) -> None:
    for item in filter(None, [*query.items, query.condition]):
        for name in item.inputs if item.copies is None else ():
            if name in batch.unchanged and batch.unchanged[name].true_count:
                reason = "the change does not carry this value, so the query cannot compute with it."
                raise BadValueError(reason, batch.unchanged[name].index(True).as_py(), name, fatal=True)


def _locate(batch: Batch, query: BoundQuery, error: _SqlError) -> BadValueError:
    """Find the row and the output column behind a failure."""
    table, condition = batch.table, query.condition
    index = first_failure(
        batch.data, lambda rows: _evaluate(table, rows, query.items, condition), (_SqlError,)
    )
    for items in [[], *([item] for item in query.items)]:
        try:
            _evaluate(table, batch.data.slice(index, 1), items, condition)
        except _SqlError as own:
            return BadValueError(str(own), index, items[0].name if items else None)
    return BadValueError(str(error), index)
