"""What most transforms are: a list of output columns, each copied or computed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import Batch, Column, Lineage, SimpleTransform, Table
from seatunnel_core.api.plugin import OptionsT

_T = TypeVar("_T")


@dataclass(frozen=True)
class Field:
    """An output column. With no type it is a copy of its one input."""

    name: str
    inputs: tuple[str, ...]
    type: pa.DataType | None = None


def copy_of(source: str, name: str | None = None) -> Field:
    return Field(source if name is None else name, (source,))


def with_added(table: Table, added: Sequence[Field]) -> list[Field]:
    """A new column goes last, and one with a name that is there takes its place."""
    return list({field.name: field for field in (*map(copy_of, table.names), *added)}.values())


class Projection:
    def __init__(self, table: Table, fields: Sequence[Field]) -> None:
        self.fields = fields
        self.lineage = {field.name: field.inputs for field in fields}
        columns = tuple(
            replace(table.column(field.inputs[0]), name=field.name)
            if field.type is None
            else Column(field.name, field.type)
            for field in fields
        )
        # A key follows its columns' names, or else their copies.
        heirs = {field.inputs[0]: field.name for field in reversed(fields) if field.type is None}
        heirs |= {field.name: field.name for field in fields if field.name in field.inputs}
        keys = tuple(
            replace(
                key,
                columns=tuple(heirs[name] for name in key.columns),
                descending=frozenset(heirs[name] for name in key.descending),
            )
            for key in table.keys
            if set(key.columns) <= heirs.keys()
        )
        self.table = replace(table, columns=columns, keys=keys)

    def assemble(self, batch: Batch, computed: Mapping[str, pa.Array]) -> Batch:
        arrays, unchanged = [], {}
        for field in self.fields:
            array = batch.data[field.inputs[0]] if field.type is None else computed[field.name]
            if (mask := _not_carried(batch, field.inputs)) is not None:
                array, unchanged[field.name] = pc.if_else(mask, pa.scalar(None, array.type), array), mask
            arrays.append(array)
        data = pa.RecordBatch.from_arrays(arrays, schema=self.table.arrow_schema)
        return replace(batch, table=self.table, data=data, unchanged=unchanged)


def any_unchanged(batch: Batch, columns: Collection[str]) -> pa.BooleanArray:
    masks = (batch.unchanged[name] for name in columns if name in batch.unchanged)
    return reduce(pc.or_, masks, pa.repeat(False, len(batch)))


def _not_carried(batch: Batch, inputs: Sequence[str]) -> pa.BooleanArray | None:
    """What is computed from unchanged cells alone is unchanged. From a mix of the two it cannot be known."""
    if batch.unchanged.keys().isdisjoint(inputs):
        return None
    wholly = reduce(pc.and_, (any_unchanged(batch, [name]) for name in inputs))
    batch.refuse_unchanged(inputs, pc.invert(pc.or_(wholly, batch.removals())))
    return any_unchanged(batch, inputs)


class ByTable(Generic[_T]):
    """Remembers what was made for each table, until its schema changes."""

    def __init__(self, make: Callable[[Table], _T]) -> None:
        self._make = make
        self._made: dict[str, tuple[Table, _T]] = {}

    def __call__(self, table: Table) -> _T:
        known = self._made.get(str(table.id))
        if known is None or known[0] != table:
            known = self._made[str(table.id)] = (table, self._make(table))
        return known[1]


class ProjectingTransform(SimpleTransform[OptionsT]):
    @abstractmethod
    def get_fields(self, table: Table) -> Sequence[Field]:
        """The output columns. Raise ConfigError if the options do not fit `table`."""

    def compute(self, batch: Batch) -> Mapping[str, pa.Array]:
        """The values of the fields that are not copies."""
        return {}

    @cached_property
    def projection(self) -> ByTable[Projection]:
        return ByTable(lambda table: Projection(table, self.get_fields(table)))

    def get_output_table(self, table: Table) -> Table:
        return self.projection(table).table

    def get_column_lineage(self, table: Table) -> Lineage:
        return self.projection(table).lineage

    def get_needed_columns(self, table: Table) -> Collection[str]:
        return {name for field in self.projection(table).fields for name in field.inputs}

    def transform(self, batch: Batch) -> Batch:
        return self.projection(batch.table).assemble(batch, self.compute(batch))
