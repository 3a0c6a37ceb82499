"""The Jdbc source."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from seatunnel_connectors.jdbc.dialect import Dialect, dialect_for
from seatunnel_connectors.jdbc.options import JdbcSourceOptions, ReadOptions
from seatunnel_core.api import (
    Batch,
    ConfigError,
    Dataset,
    Key,
    SimpleSource,
    SourceSplit,
    SplitRows,
    Table,
    TableId,
)
from seatunnel_core.api.errors import suggest


class JdbcSource(SimpleSource[JdbcSourceOptions]):
    """Reads tables or queries from a database. Each is one split, read from one snapshot."""

    @cached_property
    def _dialect(self) -> Dialect:
        return dialect_for(self.options, self.job)

    @property
    def _reads(self) -> list[ReadOptions]:
        return self.options.table_list or [self.options]

    def check_config(self) -> None:
        _ = self._dialect.url
        if not all(read.query or read.table_path for read in self._reads):
            raise ConfigError("one of 'query', 'table_path' and 'table_list' is required. Add it.")
        if self.options.where_condition and not re.match(r"(?i)\s*where\b", self.options.where_condition):
            raise ConfigError("the condition must start with `where`.", option="where_condition")
        default = self.job.default_table_id
        self._tables = [Table(TableId.parse(r.table_path) if r.table_path else default) for r in self._reads]

    def get_tables(self) -> Sequence[Table]:
        return self._tables

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        read = self._reads[[known.id for known in self._tables].index(table.id)]
        return [
            self._dialect.dataset(name)
            for name in (self._dialect.tables_in(read.query) if read.query else [table.id])
        ]

    def prepare(self) -> None:
        with self._dialect.connect("read") as connection:
            self._tables = [
                self._describe(connection, r, t.id) for r, t in zip(self._reads, self._tables, strict=True)
            ]

    def list_splits(self) -> Iterator[SourceSplit]:
        return (SourceSplit(str(table.id), number) for number, table in enumerate(self._tables))

    def read_split(self, split: SourceSplit) -> SplitRows:
        table, read = self._tables[split.spec], self._reads[split.spec]
        with self._dialect.connect("read") as connection:
            for data in self._dialect.read(connection, self._query(read, table.id), table):
                yield Batch(table, data), None

    def _describe(self, connection: Any, read: ReadOptions, table_id: TableId) -> Table:
        stored = None if read.query else self._dialect.find_table(connection, table_id)
        if not read.query and not stored:
            hint = suggest(table_id.name, self._dialect.list_tables(connection), "tables")
            raise ConfigError(f"the database has no table {table_id.name!r}.{hint}", option="table_path")
        columns = self._dialect.describe_query(connection, self._query(read, table_id))
        table = Table(
            table_id, tuple(replace(c, nullable=not stored or c.name not in stored.required) for c in columns)
        )
        if read.partition_column:
            table.column(read.partition_column, "partition_column")
        return (
            replace(table, keys=(Key("primary_key", stored.primary_key),))
            if stored and stored.primary_key
            else table
        )

    def _query(self, read: ReadOptions, table_id: TableId) -> str:
        query = (read.query or f"SELECT * FROM {self._dialect.quote_table(table_id)}").strip().rstrip(";")
        conditions = [self.options.where_condition] if self.options.where_condition else []
        for operator, bound in ((">=", read.partition_lower_bound), ("<=", read.partition_upper_bound)):
            if read.partition_column and bound is not None:
                conditions.append(f"WHERE {self._dialect.quote(read.partition_column)} {operator} {bound:f}")
        for condition in conditions:
            query = f"SELECT * FROM (\n{query}\n) AS tmp {condition}"
        return query
