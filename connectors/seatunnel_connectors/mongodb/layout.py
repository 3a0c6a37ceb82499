"""How the documents of one collection become the rows of a table, for both sources."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import pyarrow as pa

from seatunnel_connectors.mongodb import extended_json
from seatunnel_connectors.mongodb.client import Document
from seatunnel_connectors.mongodb.kinds import JSON, MIXED, Kinds, column_for, may_round, values_of, widen
from seatunnel_connectors.mongodb.values import to_array
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Batch,
    ConfigError,
    Key,
    Options,
    SchemaOptions,
    Table,
    TableId,
    option,
    sift,
)
from seatunnel_core.kit import Places

ID = "_id"
SAMPLE_SIZE = 1000
_BY_ID = (Key("primary_key", (ID,)),)


class LayoutOptions(Options):
    """The options by which both sources make columns."""

    declared: SchemaOptions | None = option(
        None, key="schema", doc="The fields to read, and their types. By default every field is read."
    )
    is_flat: bool = option(
        False, key="flat.sync-string", doc="Read each document as Extended JSON, into one column."
    )
    mixed_types: Literal["text", "json"] = option(
        "text", doc="How a field with values of several types is read. Only `json` keeps each one's type."
    )


@dataclass(frozen=True)
class Layout:
    """A collection's columns: declared ones, or those that its documents have had so far."""

    collection: TableId
    declared: Table
    """The table as the job has it. Without columns, they are inferred."""
    whole: str | None = None
    """The column that holds the whole document, if one does."""
    mixture: str = MIXED
    kinds: Kinds = field(default_factory=dict)

    @classmethod
    def of(cls, collection: TableId, options: LayoutOptions, schema: SchemaOptions | None) -> Self:
        """The layout before any document is seen."""
        table = (schema or SchemaOptions()).to_table(collection)
        if not options.is_flat:
            return cls(collection, table, mixture=JSON if options.mixed_types == "json" else MIXED)
        table = table if table.columns else replace(table, columns=_FLAT_COLUMNS)
        others = [column for column in table.columns if column.name != ID]
        if [column.type for column in others] != [pa.string()]:
            raise ConfigError(
                "with flat.sync-string it must have one string field, and may have `_id`.", option="schema"
            )
        return cls(collection, table, whole=others[0].name)

    @property
    def is_inferred(self) -> bool:
        """Whether the columns depend on the documents."""
        return not self.declared.columns

    @cached_property
    def table(self) -> Table:
        """The table. Its key is `_id`, unless the job declares another."""
        columns = self.declared.columns or tuple(column_for(*known) for known in self.kinds.items())
        has_id = any(column.name == ID for column in columns)
        keys = self.declared.keys if columns else ()
        return replace(
            self.declared,
            columns=columns,
            keys=(*_BY_ID, *keys) if has_id and not self.declared.key() else keys,
        )

    @property
    def projection(self) -> dict[str, int] | None:
        """The fields that the server need send, if it can be told. It would take a dot for a path."""
        names = self.declared.names
        is_plain = all(name and "." not in name and not name.startswith("$") for name in names)
        return dict.fromkeys(names, 1) if names and is_plain and not self.whole else None

    def widened(self, documents: Sequence[Document]) -> Self:
        """The layout that also holds these documents. It is this very one if they fit."""
        kinds = widen(self.kinds, documents, mixture=self.mixture) if self.is_inferred else self.kinds
        return self if kinds == self.kinds else replace(self, kinds=kinds)

    def fitted_to(self, read: Callable[[], Iterable[Sequence[Document]]]) -> Self:
        """The layout that holds all the documents that `read` gives."""
        layout, is_settled = self, False
        while not is_settled:
            is_settled = True
            for documents in read():
                earlier, layout = layout, layout.widened(documents)
                is_settled &= not may_round(earlier.kinds, layout.kinds)
        return layout

    def to_rows(
        self, documents: Sequence[Document], finish: Callable[[Batch, slice], Batch] | None = None
    ) -> Iterator[Batch | BadRow]:
        """The documents as batches and bad rows, in order. `finish` may add to a batch, given its slice."""
        table, ids = self.table, values_of(documents, ID)
        describe = partial(_place, ids)

        def attempt(start: int, stop: int) -> Batch:
            some = documents[start:stop]
            arrays = [
                to_array(some if column.name == self.whole else values_of(some, column.name), column)
                for column in table.columns
            ]
            batch = Batch(table, pa.record_batch(arrays, table.arrow_schema))
            batch = finish(batch, slice(start, stop)) if finish else batch
            return batch.placed(Places(describe, range(start, stop), has_key=True))

        def refuse(row: int, error: BadValueError) -> BadRow:
            raw = _printable(documents[row])
            return BadRow(table.id, describe(row), error.message, error.column, raw, origin_has_key=True)

        return sift(len(documents), attempt, refuse)


_FLAT_COLUMNS = (column_for(ID, JSON), column_for("document", JSON))


def _place(ids: Sequence[Any], row: int) -> str:
    return f"the document with _id {_printable(ids[row])[:200]}"


def _printable(value: Any) -> str:
    return extended_json.render(value).encode(errors="backslashreplace").decode()
