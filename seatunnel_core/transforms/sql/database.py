"""DuckDB, shut off from files and the network, with the Python functions that queries call."""

from __future__ import annotations

import inspect
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from seatunnel_core.api import type_name
from seatunnel_core.transforms.sql.query import TOO_DEEP, refusal

_LEAST_MEMORY = 512 << 20
_ROWS_IN_MEMORY = 600_000  # DuckDB cannot merge a sort with room for much fewer
_KEPT_QUERIES = 8
_TYPES = {
    pa.string(): "VARCHAR",
    pa.binary(): "BLOB",
    pa.bool_(): "BOOLEAN",
    pa.null(): "INTEGER",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.uint8(): "UTINYINT",
    pa.uint16(): "USMALLINT",
    pa.uint32(): "UINTEGER",
    pa.uint64(): "UBIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.date32(): "DATE",
    pa.time64("us"): "TIME",
}


class SqlError(Exception):
    """DuckDB refused a query or a value."""


def sql_type(data_type: pa.DataType) -> str:
    """DuckDB's name for an Arrow type. Raises ConfigError if it has none."""
    if pa.types.is_decimal(data_type):
        return f"DECIMAL({data_type.precision}, {data_type.scale})"
    if pa.types.is_map(data_type):
        return f"MAP({sql_type(data_type.key_type)}, {sql_type(data_type.item_type)})"
    if pa.types.is_list(data_type):
        return f"{sql_type(data_type.value_type)}[]"
    if pa.types.is_struct(data_type):
        fields = ", ".join(f"{quote_name(field.name)} {sql_type(field.type)}" for field in data_type)
        return f"STRUCT({fields})"
    if data_type in _TYPES:
        return _TYPES[data_type]
    if pa.types.is_timestamp(data_type):
        name = "TIMESTAMPTZ" if data_type.tz else "TIMESTAMP"
        return f"{name}_NS" if data_type.unit == "ns" else name
    raise refusal(f"a query cannot compute with the type {type_name(data_type)}. Copy the column as it is.")


def quote_name(name: str) -> str:
    """A name as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class _Function:
    """A Python function that SQL may call, with its parameters as DuckDB's type names."""

    compute: Callable[..., Any]
    parameters: tuple[str, ...] | None
    returns: pa.DataType


_function_names: dict[_Function, str] = {}
_lock = threading.Lock()


def python_function(
    compute: Callable[..., Any], parameters: Sequence[str] | None, returns: pa.DataType
) -> str:
    """Register a function of Arrow arrays, and return the name that SQL can call it by.

    With None for `parameters`, it takes arguments of any number and type.
    """
    function = _Function(compute, None if parameters is None else tuple(parameters), returns)
    with _lock:
        return _function_names.setdefault(function, f"_python{len(_function_names)}_")


class Database:
    """A DuckDB database in memory, which works in UTC and can reach no file, network or extension."""

    def __init__(self, **settings: object) -> None:
        import duckdb

        closed = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.connection = duckdb.connect(config={**closed, "python_enable_replacements": False, **settings})  # type: ignore[dict-item]
        # The host's zone shows only where a query asks for it.
        [(zone,)] = self.connection.sql("SELECT current_setting('TimeZone')").fetchall()
        zone = zone.replace("'", "")
        self.connection.execute(f"CREATE MACRO host_zone() AS '{zone}'")
        for setting in ("TimeZone = 'UTC'", "enable_external_access = false", "lock_configuration = true"):
            self.connection.execute(f"SET GLOBAL {setting}")
        self._defined: set[str] = set()

    def cursor_for(self, sql: str) -> Any:
        """Open a cursor, after defining the Python functions that `sql` calls."""
        with _lock:
            for function, name in _function_names.items():
                if name not in self._defined and name in sql.lower():
                    self._define(name, function)
                    self._defined.add(name)
            return self.connection.cursor()

    def _define(self, name: str, function: _Function) -> None:
        def call(*columns: Any) -> pa.Array:
            result = function.compute(*(column.combine_chunks() for column in columns))
            if not isinstance(result, pa.Array | pa.ChunkedArray):
                result = pa.array(result, function.returns)
            return result.cast(function.returns)

        parameters = None
        if function.parameters is not None:
            parameters = [self.connection.sqltype(parameter) for parameter in function.parameters]
            # DuckDB counts the parameters in the function's signature.
            positional = inspect.Parameter.POSITIONAL_ONLY
            call.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
                [inspect.Parameter(f"a{n}", positional) for n in range(len(parameters))]
            )
        returns = self.connection.sqltype(sql_type(function.returns))
        self.connection.create_function(
            name, call, parameters, returns, type="arrow", null_handling="special"
        )  # type: ignore[call-overload]


@cache
def _shared() -> Database:
    return Database(threads=1)  # the subtasks are the parallelism


def shared_cursor(sql: str) -> Any:
    """Open a cursor on the process's shared database, to run `sql` on one batch. The caller closes it."""
    with _lock:
        database = _shared()
    return database.cursor_for(sql)


class _CurrentRows:
    """A table to DuckDB, whose rows can be changed between two runs of a query."""

    def __init__(self, schema: pa.Schema) -> None:
        self.rows = schema.empty_table()

    def __arrow_c_schema__(self) -> object:
        return self.rows.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.rows.__arrow_c_stream__(requested_schema)


class BatchQuery:
    """A query on the table `input`, for one thread to run on batch after batch."""

    def __init__(self, sql: str, schema: pa.Schema) -> None:
        self._input = _CurrentRows(schema)
        self._cursor = shared_cursor(sql)
        self._cursor.register("input", self._input)
        self._relation = self._cursor.sql(sql)
        self.types: list[Any] = self._relation.types
        """DuckDB's types of the result's columns."""

    def run(self, rows: pa.Table) -> pa.Table:
        """The result for these rows."""
        nothing, self._input.rows = self._input.rows, rows
        try:
            return self._relation.to_arrow_table()
        finally:
            self._input.rows = nothing


class _ThreadQueries(threading.local):
    """The queries that a thread has run last."""

    def __init__(self) -> None:
        self.get = lru_cache(_KEPT_QUERIES)(BatchQuery)


_thread_queries = _ThreadQueries()


def batch_query(sql: str, schema: pa.Schema) -> BatchQuery:
    """This thread's query on rows of this schema. Making one anew would take a third of a batch's time."""
    return _thread_queries.get(sql, schema)


def spilling_database(folder: Path, row_bytes: int) -> Database:
    """Make a database for whole tables with rows of about `row_bytes`, which spills to `folder`."""
    import psutil

    memory = max(_LEAST_MEMORY, min(row_bytes * _ROWS_IN_MEMORY, psutil.virtual_memory().total // 2))
    return Database(temp_directory=str(folder), memory_limit=f"{memory}B", threads=2)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn DuckDB's errors inside the block into a SqlError of one line, with no value: it may be private."""
    import duckdb

    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        line = re.split(r"\n| Use TRY| in expression \(| with value | of \w+ \(", str(error))[0]
        line = re.sub(r"^(.*executing the UDF: (ValueError: )?|.*?Invalid Input Error: )", "", line)
        if re.search("Overflow|is out of range|can't be cast because", str(error).partition("\n")[0]):
            line = "the result does not fit its type. CAST an operand to a wider one"
        elif "expression depth" in line:
            line = TOO_DEEP
        elif "Conversion Error" in line:
            line = re.sub(r""" ?(['"]).*\1| value [-\d.e+]+""", "", line)
        raise SqlError(line.rstrip(". ") + ".") from None
