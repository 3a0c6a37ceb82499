"""A source that plays a script of changes, for the suite's tests of row kinds, schema changes and tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seatunnel_core import api
from seatunnel_core.api import Batch, Column, RowKind, SchemaChange, SourceSplit, Table, TableId, option


def table_with(name: str, *text_columns: str) -> Table:
    """A table of a bigint `id` and these columns of text."""
    return Table(TableId(name), (Column("id", pa.int64()), *(Column(n, pa.string()) for n in text_columns)))


class ScriptOptions(api.Options):
    """What the source emits."""

    tables: dict[str, list[str]] = option(doc="Each table's columns of text, which follow its `id`.")
    steps: list[Any] = option(doc="Each is a row kind or ADD_COLUMN, a table, and a row or a column's name.")


class ScriptedSource(api.SimpleSource[ScriptOptions]):
    """Emits each row of its script as a batch of its own, from one reader."""

    def get_tables(self) -> Sequence[Table]:
        return [table_with(name, *columns) for name, columns in self.options.tables.items()]

    def get_row_kinds(self) -> frozenset[RowKind]:
        return frozenset(RowKind[action] for action, _, _ in self.options.steps if action != "ADD_COLUMN")

    def list_splits(self) -> Sequence[SourceSplit]:
        return [SourceSplit("script")]

    def read_split(self, split: SourceSplit) -> api.SplitRows:
        raise NotImplementedError("its own reader plays the script, since that has events too")

    def create_reader(self, context: api.ReaderContext) -> api.SourceReader:
        return _Player(context, self._elements())

    def _elements(self) -> Iterator[Batch | SchemaChange]:
        tables = {table.id.name: table for table in self.get_tables()}
        for action, name, value in self.options.steps:
            table = tables[name]
            if action == "ADD_COLUMN":
                tables[name] = replace(table, columns=(*table.columns, Column(value, pa.string())))
                yield SchemaChange(tables[name])
            else:
                kinds = None if action == "INSERT" else pa.array([RowKind[action]], pa.int8())
                yield Batch(table, pa.RecordBatch.from_pylist([value], table.arrow_schema), kinds)


class _Player(api.SourceReader):
    """Emits all the elements at its first poll."""

    def __init__(self, context: api.ReaderContext, elements: Iterator[Batch | SchemaChange]) -> None:
        self._context = context
        self._elements = elements

    def poll_next(self, collector: api.Collector) -> None:
        for element in self._elements:
            collector.collect(element)
        self._context.signal_no_more_element()

    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        """Do nothing: it never asks for one."""

    def snapshot_state(self) -> Sequence[SourceSplit]:
        return []
