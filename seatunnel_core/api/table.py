"""Tables, and what flows from a source to a sink: batches of rows, with events between them."""

from __future__ import annotations

import copy
import enum
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api.errors import BadValueError, ConfigError, suggest
from seatunnel_core.api.places import Places
from seatunnel_core.api.table_id import TableId


@dataclass(frozen=True)
class Column:
    """A name and an Arrow type, with what a sink needs to create it. A `length` of 0 is no limit."""

    name: str
    type: pa.DataType
    nullable: bool = True
    length: int = 0
    default: object = None
    comment: str | None = None
    native_type: tuple[str, str] | None = None
    """The kind of database that it comes from and its type there, such as ("postgresql", "uuid").

    A sink of the same kind keeps that type. Whoever changes `type` or the values must clear it.
    """
    sink_type: str | None = None
    """The type that the job has chosen for it in a table that a sink creates, in that database's SQL."""


@dataclass(frozen=True)
class Key:
    """A primary key, or one of SeaTunnel's constraints: UNIQUE_KEY, INDEX_KEY and so on."""

    name: str
    columns: tuple[str, ...]
    kind: str = "PRIMARY_KEY"
    descending: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Table:
    """A table's id and schema. It has no columns while they cannot be known without connecting."""

    id: TableId
    columns: tuple[Column, ...] = ()
    keys: tuple[Key, ...] = ()
    comment: str | None = None
    catalog: str | None = field(default=None, compare=False)
    """Where it comes from. The planner fills in the source's name."""

    def __post_init__(self) -> None:
        for name, count in Counter(self.names).items():
            if count > 1:
                raise ConfigError(f"table {self.id} has {count} columns named {name!r}. Rename all but one.")

    @cached_property
    def arrow_schema(self) -> pa.Schema:
        """The columns as an Arrow schema."""
        return pa.schema([(column.name, column.type) for column in self.columns])

    @cached_property
    def names(self) -> list[str]:
        """The columns' names, in order."""
        return [column.name for column in self.columns]

    @property
    def same_columns(self) -> dict[str, tuple[str]]:
        """The lineage of a transform that changes no column."""
        return {name: (name,) for name in self.names}

    def key(self, kind: str = "PRIMARY_KEY") -> tuple[str, ...]:
        """The columns of the first key of this kind; none if there is no such key."""
        return next((key.columns for key in self.keys if key.kind == kind), ())

    def column(self, name: str, option: str | None = None) -> Column:
        """The named column. If there is none, a ConfigError blames `option` and suggests another."""
        for column in self.columns:
            if column.name == name:
                return column
        hint = suggest(name, self.names, "columns")
        raise ConfigError(f"table {self.id} has no column {name!r}.{hint}", option=option)

    def select(self, names: list[str], option: str | None = None) -> Self:
        """Only these columns, in this order, with the keys that are still whole."""
        columns = tuple(self.column(name, option) for name in names)
        keys = tuple(key for key in self.keys if set(key.columns) <= set(names))
        return replace(self, columns=columns, keys=keys)


class RowKind(enum.IntEnum):
    """What a row does to its table. The numbers are those in `Batch.kinds`."""

    INSERT = 0
    UPDATE_BEFORE = 1
    UPDATE_AFTER = 2
    DELETE = 3


REMOVALS = (RowKind.UPDATE_BEFORE, RowKind.DELETE)
"""The kinds that take a row away."""


@dataclass(frozen=True)
class Batch:
    """Rows of one table, in order. `data` has exactly the table's schema."""

    table: Table
    data: pa.RecordBatch
    kinds: pa.Int8Array | None = None
    """A RowKind for each row. None means that all are inserts."""
    unchanged: Mapping[str, pa.BooleanArray] = field(default_factory=dict)
    """By column, the cells that a change did not carry. They hold NULL, but mean "keep what is there"."""
    event_times: pa.Int64Array | None = None
    """When each change happened at its source, in milliseconds since 1970, if that is known."""
    logged_kinds: pa.Int8Array | None = None
    """The kinds that the rows had, once a change log has made them all inserts."""
    sequences: pa.Int64Array | None = None
    """Provisional. A number for each change, which rises along the source's log, if that is known."""
    places: Places | None = field(default=None, init=False, compare=False, repr=False)
    """Provisional. Where its rows are in their source, if that is known. Set it with `placed`.

    `dataclasses.replace` drops it, so that rows which were put in another order never get a wrong place.
    """

    def __post_init__(self) -> None:
        if not self.data.schema.equals(self.table.arrow_schema):
            raise ValueError(
                f"a batch does not have the schema of its table, {self.table.id}. Use its `arrow_schema`."
            )

    def __len__(self) -> int:
        return int(self.data.num_rows)

    def placed(self, places: Places | None) -> Batch:
        """Provisional. The same batch with these places, which have a number for each of its rows."""
        if places is self.places:
            return self
        if places and len(places.numbers) != len(self):
            raise ValueError(f"a batch of {len(self)} rows was given {len(places.numbers)} places.")
        batch = copy.copy(self)
        object.__setattr__(batch, "places", places)
        return batch

    def removals(self) -> pa.BooleanArray:
        """The rows that only say what is gone, also in a change log. They may have no more than a key."""
        kinds = self.logged_kinds if self.kinds is None else self.kinds
        if kinds is None:
            return pa.repeat(False, len(self))
        return pc.is_in(kinds, pa.array(REMOVALS, pa.int8()))

    def refuse_unchanged(self, columns: Iterable[str], rows: pa.BooleanArray | None = None) -> None:
        """Fail if a row, or one of `rows`, lacks one of these columns."""
        for name in filter(self.unchanged.__contains__, columns):
            lacking = self.unchanged[name] if rows is None else pc.and_(self.unchanged[name], rows)
            if lacking.true_count:
                reason = (
                    "the change does not carry this value, which this step needs. Go by the source's own "
                    "key, or have it log whole rows (in PostgreSQL, REPLICA IDENTITY FULL), and run with "
                    "--full-refresh."
                )
                raise BadValueError(reason, lacking.index(True).as_py(), name, fatal=True)

    def slice(self, offset: int, length: int) -> Batch:
        """A run of the rows, with all that belongs to them."""
        is_whole = offset == 0 and length == len(self)
        return self if is_whole else self._each(lambda rows: rows.slice(offset, length))

    def filter(self, keep: pa.BooleanArray) -> Batch:
        """The rows for which `keep` is true, with all that belongs to them."""
        return self if keep.true_count == len(self) else self._each(lambda rows: rows.filter(keep))

    def take(self, indices: pa.Array) -> Batch:
        """The rows with these numbers, with all that belongs to them."""
        return self._each(lambda rows: rows.take(indices))

    def _each(self, pick: Callable[[Any], Any]) -> Batch:
        beside = (self.kinds, self.event_times, self.logged_kinds, self.sequences, self.places)
        kinds, times, logged, sequences, places = (None if rows is None else pick(rows) for rows in beside)
        unchanged = {name: pick(mask) for name, mask in self.unchanged.items()}
        return Batch(self.table, pick(self.data), kinds, unchanged, times, logged, sequences).placed(places)


@dataclass(frozen=True)
class RawBatch:
    """Inserted rows that go from a source to a sink as the server's own bytes, and are never parsed.

    A source emits one only for its `raw_tables`, which nothing but one sink's `write_raw` looks at.
    """

    table: Table
    rows: pa.LargeBinaryArray
    """One value for each row, in the encoding that the two have agreed on."""
    read_key: Callable[[bytes], pa.RecordBatch | None] | None = field(default=None, compare=False)
    """Provisional. Parses just the key of one row, if it can, so that an error can name the row."""

    def __len__(self) -> int:
        return len(self.rows)

    def slice(self, offset: int, length: int) -> RawBatch:
        """A run of the rows."""
        return replace(self, rows=self.rows.slice(offset, length))


class ColumnChange(enum.Enum):
    """One of the things that a SchemaChange can do to a table's columns."""

    ADD = enum.auto()
    DROP = enum.auto()
    RENAME = enum.auto()
    RETYPE = enum.auto()


@dataclass(frozen=True)
class SchemaChange:
    """An event: from here on, the batches of this table have the schema of `table`."""

    table: Table
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Old name to new name: a comparison of schemas cannot tell a rename from a drop and an add."""


@dataclass(frozen=True)
class Truncate:
    """An event: every row of this table up to here is gone."""

    table: Table


Event: TypeAlias = SchemaChange | Truncate
"""What happens to a whole table. It travels in order with the batches."""
