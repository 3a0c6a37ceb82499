"""Any other database, through a SQLAlchemy URL: row by row, in standard SQL.

We cannot know what such a database does to a value, so every staged batch is read back and compared.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import sqlalchemy as sa

from seatunnel_connectors.jdbc import values
from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.dialect import (
    EVERY_TABLE,
    INTERNAL_PREFIX,
    Dialect,
    Fetched,
    Purpose,
    StoredColumn,
    StoredTable,
)
from seatunnel_connectors.jdbc.dialects.base.server import StagingInTables
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, Stage, StagedColumns, staged_name
from seatunnel_connectors.jdbc.dialects.generic import types as general_types
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_core.api import (
    BadValueError,
    Column,
    ConfigError,
    Dataset,
    Key,
    SeaTunnelError,
    TableId,
    TransientError,
)

_STANDARD = ("db2", "mssql", "oracle", "postgresql")
"""These have MERGE and FETCH NEXT."""
_SAMPLE_ROWS = 1000


class _AlchemyConnection(Connection):
    _in_transaction = False

    @contextmanager
    def explained(self) -> Iterator[None]:
        with super().explained():
            try:
                yield
            except sa.exc.DBAPIError:
                if not self._in_transaction:
                    self.raw.rollback()
                raise
            if not self._in_transaction:
                self.raw.commit()

    def execute(self, sql: str) -> int:
        with self.explained():
            return int(self.run(sql).rowcount)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.explained():
            self.raw.execute(sa.text(sql), [{f"p{n}": value for n, value in enumerate(row)} for row in rows])

    def rows(self, sql: str) -> list[Sequence[Any]]:
        with self.explained():
            return list(self.run(sql))

    def run(self, sql: str, **options: Any) -> Any:
        return self.raw.exec_driver_sql(sql, execution_options={"no_parameters": True, **options})

    def begin(self) -> None:
        self._in_transaction = True

    def commit(self) -> None:
        with self.explained():
            self._in_transaction = False

    def rollback(self) -> None:
        with self.explained():
            self._in_transaction = False
            self.raw.rollback()

    @contextmanager
    def savepoint(self, *, keep: bool = True) -> Iterator[None]:
        with self.explained(), self.raw.begin_nested() as nested:
            yield
            if not keep:
                nested.rollback()


class GenericDialect(StagingInTables):
    kind = "sqlalchemy"
    sqlglot_name = None
    transactional_ddl = alters_columns = False

    @cached_property
    def _address(self) -> sa.URL:
        try:
            url = sa.make_url(self.options.url)
        except (sa.exc.ArgumentError, ValueError):
            raise ConfigError("this is neither a JDBC URL nor a SQLAlchemy one.", option="url") from None
        if url.get_backend_name() == "sqlite":
            raise ConfigError("for SQLite, write jdbc:sqlite:shop.db", option="url")
        password = self.options.password.get_secret_value() if self.options.password else None
        return url.set(username=self.options.user, password=password)

    @cached_property
    def _engine(self) -> sa.Engine:
        try:
            return sa.create_engine(self._address, poolclass=sa.NullPool)
        except ImportError as error:
            raise ConfigError(
                f"the driver is not installed. Run: pip install {error.name}", option="url"
            ) from None
        except sa.exc.NoSuchModuleError:
            problem = (
                f"SQLAlchemy has no dialect {self._address.drivername!r}. Install the package that adds it."
            )
            raise ConfigError(problem, option="url") from None

    @cached_property
    def _arrow_types(self) -> dict[str, pa.DataType]:
        """Of each native type that has been spelled so far: SQLAlchemy cannot parse one."""
        return {}

    @property
    def url(self) -> str:
        at = self._address
        return str(sa.URL.create(at.drivername, host=at.host, port=at.port, database=at.database))

    def at(self, url: str) -> Dialect:
        moved, there = GenericDialect(self.options, self.job), sa.make_url(url)
        moved._address = self._address._replace(host=there.host, port=there.port, database=there.database)
        return moved

    def dataset(self, table: TableId) -> Dataset:
        at, backend = self._address, self._address.get_backend_name()
        names = (at.database, table.schema, table.name)
        key = tuple(name for name in names if name and EVERY_TABLE not in name) or (backend,)
        path = "/".join(quote(name, safe="") for name in key)
        return Dataset(
            f"{backend}://{at.host or ''}{f':{at.port}' if at.port else ''}/{path}", key, (backend,)
        )

    def parse_path(self, path: str) -> TableId:
        return TableId.parse(path, schema_first=True)

    def locate(self, connection: Connection, table: TableId) -> TableId:
        return TableId(table.name, None, table.schema or self._engine.dialect.default_schema_name)

    def quote(self, name: str) -> str:
        quoted = self._engine.dialect.identifier_preparer.quote(name)
        # SQLAlchemy doubles % for some drivers, but our statements are not formatted.
        return quoted.replace("%%", "%") if quoted.count("%") > name.count("%") else quoted

    def literal(self, text: str) -> str:
        doubles_backslashes = getattr(self._engine.dialect, "_backslash_escapes", False)
        return super().literal(text.replace("\\", "\\\\") if doubles_backslashes else text)

    def fold(self, name: str) -> str:
        return name.lower()

    def connect(self, purpose: Purpose) -> Connection:
        try:
            return _AlchemyConnection(self._engine.connect(), self._explain, "")
        except sa.exc.DBAPIError as error:
            reason = _first_line(error)
            lasting = re.search(r"(?i)password|denied|login|authent|does not exist|unknown database", reason)
            kind = ConfigError if lasting else TransientError
            raise kind(
                f"cannot connect to {self.url}: {reason}. Check the url and the account.", option="url"
            ) from None

    def _explain(self, error: Exception) -> SeaTunnelError | None:
        if not isinstance(error, sa.exc.DBAPIError):
            return None
        if error.connection_invalidated:
            return TransientError(f"{self.url}: {_first_line(error)}.")
        if isinstance(error, sa.exc.IntegrityError | sa.exc.DataError):
            reason = "a constraint" if isinstance(error, sa.exc.IntegrityError) else "a column's type"
            return RefusalError(f"{reason} refuses it", str(error.orig))
        return SeaTunnelError(f"{self.url}: {_first_line(error)}.")

    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None:
        with connection.explained():
            catalog = sa.inspect(connection.raw)
            if not catalog.has_table(table.name, table.schema):
                return None
            columns = tuple(
                StoredColumn(column["name"], self._spell(column["type"]), not column["nullable"])
                for column in catalog.get_columns(table.name, table.schema)
            )
            primary = catalog.get_pk_constraint(table.name, table.schema)["constrained_columns"]
            keys = [Key("primary_key", tuple(primary))] if primary else []
            with suppress(NotImplementedError):
                unique = catalog.get_unique_constraints(table.name, table.schema)
                keys += [Key(key["name"] or "", tuple(key["column_names"]), "UNIQUE_KEY") for key in unique]
        return StoredTable(columns, tuple(keys))

    def _spell(self, kind: sa.types.TypeEngine[Any]) -> str:
        native = "" if isinstance(kind, sa.types.NullType) else kind.compile(self._engine.dialect)
        self._arrow_types.setdefault(
            native, general_types.arrow_type(kind.dialect_impl(self._engine.dialect))
        )
        return native

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        with connection.explained():
            return [
                replace(near, name=name) for name in sa.inspect(connection.raw).get_table_names(near.schema)
            ]

    def list_internal(self, connection: Connection) -> list[TableId]:
        tables = self.list_tables(connection, self.locate(connection, TableId("")))
        return [table for table in tables if table.name.startswith(INTERNAL_PREFIX)]

    def location_for(self, table: TableId) -> TableId:
        return TableId(table.name, None, self._engine.dialect.default_schema_name)

    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        if stored:
            return [Column(column.name, self.arrow_type(column.native)) for column in stored.columns]
        assert isinstance(connection, _AlchemyConnection)
        with connection.explained():
            result = connection.run(self.limited(f"SELECT * FROM {self.subquery(query)}", _SAMPLE_ROWS))
            names, rows = list(result.keys()), list(result)
        return [Column(name, general_types.type_of([row[n] for row in rows])) for n, name in enumerate(names)]

    def limited(self, query: str, count: int, skip: int = 0) -> str:
        if self._engine.name not in _STANDARD:
            return super().limited(query, count, skip)
        needs_order = self._engine.name == "mssql" and "ORDER BY" not in query.rpartition("\n")[2]
        return (
            f"{query}{' ORDER BY 1' if needs_order else ''} OFFSET {skip} ROWS FETCH NEXT {count} ROWS ONLY"
        )

    def fingerprint(self, columns: Sequence[Column], of: str = "tmp") -> str:
        if isinstance(self.options, JdbcSinkOptions):
            raise ConfigError("changes to a table with no key need a jdbc: url. Set primary_keys.")
        raise ConfigError(
            "a cursor needs a jdbc: url. Use where_condition with a variable.", option="cursor_column"
        )

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        assert isinstance(connection, _AlchemyConnection)
        selected = f"SELECT {self.quote_all([column.name for column in columns])} FROM {self.subquery(query)}"
        with connection.explained(), closing(connection.run(selected, stream_results=True)) as result:
            size = 16
            while rows := result.fetchmany(size):
                arrays = list(map(general_types.from_driver, zip(*rows, strict=True), columns))
                yield arrays
                size = values.next_size(len(rows), sum(array.nbytes for array in arrays), len(arrays))

    def arrow_type(self, native: str) -> pa.DataType:
        return self._arrow_types[native]

    def native_type(self, connection: Connection, column: Column, table: TableId, key_size: int) -> str:
        return self._spell(general_types.created_type(column, key_size))

    def to_storable(self, array: pa.Array, column: Column, native: str) -> pa.Array:
        is_interval = "interval" in native.lower()
        return values.conform(array, column.name, self.arrow_type(native), is_interval=is_interval)

    def stage_shape(self, stage: Stage) -> StoredTable:
        return super().stage_shape(replace(stage, paged=True))

    def copy_in(self, connection: Connection, stage: Stage, columns: Sequence[pa.Array]) -> None:
        table, sent = self.quote_table(stage.id), [column.to_pylist() for column in columns]
        insert = self.with_parameters([f"INSERT INTO {table} VALUES (", *[", "] * (len(columns) - 1), ")"])
        connection.execute_many(insert, zip(*sent, strict=True))
        kept = connection.rows(f"SELECT * FROM {table} WHERE {SEQUENCE} >= {sent[0][0]} ORDER BY {SEQUENCE}")
        for number, found in enumerate(list(zip(*kept, strict=True))[2:]):
            column = Column(staged_name(number), columns[number + 2].type)
            with suppress(BadValueError):
                back = self.decode(general_types.from_driver(found, column), column).to_pylist()
                if all(a == b or (a != a and b != b) for a, b in zip(back, sent[number + 2], strict=True)):
                    continue
            raise RefusalError(
                "the database would not give the value back unchanged", f"column {column.name}"
            )

    def column_sql(self, column: StoredColumn) -> str:
        native = self._spell(sa.BigInteger()) if column.native == "BIGINT" else column.native
        return super().column_sql(replace(column, native=native))

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        primary = [name for key in shape.keys if key.kind == "PRIMARY_KEY" for name in key.columns]
        columns = tuple(replace(c, required=c.required or c.name in primary) for c in shape.columns)
        return super().create_table(table, replace(shape, columns=columns))

    def upsert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        columns, others = layout.all, layout.others
        if self._engine.name in _STANDARD:
            changes = ", ".join(f"{name} = staged.{value}" for name, value in others.items())
            return [
                f"MERGE INTO {table} kept USING ({rows}) staged ON ({self.same_key('kept', layout)}) "
                + (f"WHEN MATCHED THEN UPDATE SET {changes} " if others else "")
                + f"WHEN NOT MATCHED THEN INSERT ({', '.join(columns)}) "
                + f"VALUES ({', '.join(f'staged.{value}' for value in columns.values())})"
                + (";" if self._engine.name == "mssql" else "")
            ]
        match = f"FROM ({rows}) staged WHERE {self.same_key(table, layout)}"
        changes = ", ".join(f"{name} = (SELECT staged.{value} {match})" for name, value in others.items())
        update = f"UPDATE {table} SET {changes} WHERE EXISTS (SELECT 1 {match})"
        return [*([update] if others else []), self.insert_missing(table, rows, layout)]

    def delete(self, table: str, rows: str, layout: StagedColumns) -> str:
        match = f"FROM ({rows}) staged WHERE {self.same_key(table, layout)}"
        return f"DELETE FROM {table} WHERE EXISTS (SELECT 1 {match})"

    def with_parameters(self, pieces: Sequence[str]) -> str:
        first, *rest = (piece.replace(":", r"\:") for piece in pieces)
        return first + "".join(f":p{number}{piece}" for number, piece in enumerate(rest))


def _first_line(error: sa.exc.DBAPIError) -> str:
    return str(error.orig).partition("\n")[0].rstrip(".")
