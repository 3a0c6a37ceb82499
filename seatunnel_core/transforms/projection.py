"""The base of most transforms, whose output is a list of columns that are each copied or computed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import Batch, Column, Key, Lineage, SimpleTransform, Table
from seatunnel_core.api.plugin import OptionsT

_T = TypeVar("_T")


@dataclass(frozen=True)
class Field:
    """An output column, and the input columns that it is made from. With no type it is a copy of the one."""

    name: str
    inputs: tuple[str, ...]
    type: pa.DataType | None = None


def copy_of(source: str, name: str | None = None) -> Field:
    """The field that copies the column `source`, under the same name or under `name`."""
    return Field(source if name is None else name, (source,))


def with_added(table: Table, added: Sequence[Field]) -> list[Field]:
    """The fields for all of a table's columns, and then `added`.

    One whose name is taken replaces that column.
    """
    fields = {name: copy_of(name) for name in table.names}
    fields |= {field.name: field for field in added}
    return list(fields.values())


class Projection:
    """What a list of fields makes of one input table: the output `table`, its `lineage`, and its batches."""

    def __init__(self, table: Table, fields: Sequence[Field]) -> None:
        self.fields = fields
        self.lineage = {field.name: field.inputs for field in fields}
        columns = tuple(_output_column(table, field) for field in fields)
        self.table = replace(table, columns=columns, keys=_output_keys(table, fields))

    def assemble(self, batch: Batch, computed: Mapping[str, pa.Array]) -> Batch:
        """Build an output batch from the copied columns of `batch` and the `computed` ones, by name."""
        arrays = []
        unchanged = {}
        for field in self.fields:
            array = batch.data[field.inputs[0]] if field.type is None else computed[field.name]
            mask = _unchanged_outputs(batch, field.inputs)
            if mask is not None:
                array = pc.if_else(mask, pa.scalar(None, array.type), array)
                unchanged[field.name] = mask
            arrays.append(array)
        data = pa.RecordBatch.from_arrays(arrays, schema=self.table.arrow_schema)
        return replace(batch, table=self.table, data=data, unchanged=unchanged).placed(batch.places)


def _output_column(table: Table, field: Field) -> Column:
    if field.type is None:
        return replace(table.column(field.inputs[0]), name=field.name)
    return Column(field.name, field.type)


def _output_keys(table: Table, fields: Sequence[Field]) -> tuple[Key, ...]:
    """The table's keys whose columns are all in the output, by their names there."""
    # A key's column is the output of the same name that is made from it, or else its first copy.
    new_names = {field.inputs[0]: field.name for field in reversed(fields) if field.type is None}
    new_names |= {field.name: field.name for field in fields if field.name in field.inputs}
    return tuple(
        replace(
            key,
            columns=tuple(new_names[name] for name in key.columns),
            descending=frozenset(new_names[name] for name in key.descending),
        )
        for key in table.keys
        if set(key.columns) <= new_names.keys()
    )


def any_unchanged(batch: Batch, columns: Collection[str]) -> pa.BooleanArray:
    """A mask of the rows in which any of these columns is unchanged, so that the change does not carry it."""
    masks = (batch.unchanged[name] for name in columns if name in batch.unchanged)
    return reduce(pc.or_, masks, pa.repeat(False, len(batch)))


def _unchanged_outputs(batch: Batch, inputs: Sequence[str]) -> pa.BooleanArray | None:
    """A mask of the rows in which a value made from `inputs` is unchanged, or None if there are none.

    What is computed from unchanged cells alone is unchanged. From a mix of unchanged and carried cells it
    cannot be known, which raises BadValueError unless the row is a removal.
    """
    if batch.unchanged.keys().isdisjoint(inputs):
        return None
    wholly = reduce(pc.and_, (any_unchanged(batch, [name]) for name in inputs))
    batch.refuse_unchanged(inputs, pc.invert(pc.or_(wholly, batch.removals())))
    return any_unchanged(batch, inputs)


class ByTable(Generic[_T]):
    """Calls `make` once for each table, and remembers the result until the table's schema changes."""

    def __init__(self, make: Callable[[Table], _T]) -> None:
        self._make = make
        self._made: dict[str, tuple[Table, _T]] = {}

    def __call__(self, table: Table) -> _T:
        known = self._made.get(str(table.id))
        if known is None or known[0] != table:
            known = (table, self._make(table))
            self._made[str(table.id)] = known
        return known[1]


class ProjectingTransform(SimpleTransform[OptionsT]):
    """A transform that only has to list its output columns, and to compute those that are not copies."""

    def suits_any_parallelism(self) -> bool:
        return True

    @abstractmethod
    def get_fields(self, table: Table) -> Sequence[Field]:
        """The output columns. Raise ConfigError if the options do not fit `table`."""

    def compute(self, batch: Batch) -> Mapping[str, pa.Array]:
        """The values of the fields that are not copies."""
        return {}

    @cached_property
    def projection(self) -> ByTable[Projection]:
        """Gives the Projection for an input table."""
        return ByTable(lambda table: Projection(table, self.get_fields(table)))

    def get_output_table(self, table: Table) -> Table:
        return self.projection(table).table

    def get_column_lineage(self, table: Table) -> Lineage:
        return self.projection(table).lineage

    def get_needed_columns(self, table: Table) -> Collection[str]:
        return {name for field in self.projection(table).fields for name in field.inputs}

    def passes_unread(self, table: Table, column: str) -> bool:
        return all(field.type is None for field in self.projection(table).fields if column in field.inputs)

    def transform(self, batch: Batch) -> Batch:
        return self.projection(batch.table).assemble(batch, self.compute(batch))
