"""Sends one subtask's rows to their indexes."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.elasticsearch import actions, bulk, indexes
from seatunnel_connectors.elasticsearch.client import Client
from seatunnel_connectors.elasticsearch.options import ElasticsearchSinkOptions
from seatunnel_connectors.formats.dates import from_iso
from seatunnel_core import api
from seatunnel_core.api import BadValueError, Batch, RowKind, Table
from seatunnel_core.kit import keys
from seatunnel_core.kit.arrays import row_numbers
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.table_sink import Stage, Target
from seatunnel_core.kit.text import concat

# With a comma or a star a name would stand for several indexes.
ILLEGAL_NAME = r'^$|^[-_+]|^\.\.?$|[A-Z\\/*?"<>| ,#:]'


class BulkWriter(Stage):
    """Writes one target's rows straight to its index or, for an overwrite, to the hidden one that replaces
    it.

    It finishes with a tally for each index: the fewest documents that it can have left, and whether that is
    exact.
    """

    def __init__(
        self,
        client: Client,
        target: Target[ElasticsearchSinkOptions],
        id_prefix: str,
        options_for: Callable[[Table], ElasticsearchSinkOptions],
    ) -> None:
        self._client = client
        self._target = target
        self._id_prefix = id_prefix
        self._options_for = options_for
        self._written: dict[str, int] = {}
        """For a stage, the fewest documents that this writer can have left in it."""
        self._time_series: set[str] = set()
        self._inexact: set[str] = set()
        """Those that may rightly hold more."""
        self._count = 0
        self._refused: set[int] = set()
        self._undecided: dict[api.TableId, tuple[ElasticsearchSinkOptions, pa.StringArray]] = {}
        """The document of an UPDATE_BEFORE that ended a batch. The next row tells if its key has changed."""

    def write(self, batch: Batch) -> None:
        options = self._options_for(batch.table)
        if options.primary_keys:
            ids = actions.keyed_ids(batch, options)
            self._change(batch, options, self._indexes(batch, options), ids)
        else:
            self._add(batch, options)

    def _add(self, batch: Batch, options: ElasticsearchSinkOptions) -> None:
        """Add rows with no key. A row's id is its number in the input, so it can be sent again."""
        while self._count in self._refused:
            self._refused.remove(self._count)
            self._count += 1
        numbers = pc.add(row_numbers(len(batch)), self._count).cast(pa.string())
        ids = concat(f"{self._id_prefix}_", pc.utf8_lpad(numbers, 10, "0"))
        try:
            names = self._indexes(batch, options)
            addresses = targets = actions.address_documents(names, ids)
            if self._time_series:  # these make their own ids, of a row's dimensions and time
                each = pa.repeat(names, len(batch)) if isinstance(names, str) else names
                is_series = pc.is_in(each, pa.array(self._time_series))
                targets = pc.if_else(is_series, actions.without_ids(addresses), addresses)
            lines, has_ids = actions.creates(targets, batch), targets.equals(addresses)
            added = bulk.send(self._client, options, lines, addresses, has_ids=has_ids)
            self._tally(names, added, is_exact=has_ids)
        except BadValueError as error:  # the other rows will be offered again, in order
            self._refused.add(self._count + error.index)
            raise
        self._count += len(batch)

    def _change(
        self,
        batch: Batch,
        options: ElasticsearchSinkOptions,
        names: pa.StringArray | str,
        ids: pa.StringArray,
    ) -> None:
        """Apply rows by key, in order."""
        addresses = actions.address_documents(names, ids)
        lines, rows = actions.upserts(addresses, batch), row_numbers(len(batch))
        self._settle(batch.table.id, unless=addresses[0])
        if batch.kinds is not None:
            lines = pc.if_else(batch.removals(), actions.deletes(addresses), lines)
            stays = pc.equal(addresses, pa.concat_arrays([addresses[1:], addresses[-1:]]))
            rows = rows.filter(pc.invert(pc.and_(stays, pc.equal(batch.kinds, RowKind.UPDATE_BEFORE.value))))
        try:
            added = bulk.send(self._client, options, lines.take(rows), addresses.take(rows))
        except BadValueError as error:
            error.index = rows[error.index].as_py()
            raise
        self._tally(names, added - batch.removals().true_count, is_exact=False)
        if batch.kinds is not None and batch.kinds[-1].as_py() == RowKind.UPDATE_BEFORE:
            self._undecided[batch.table.id] = options, addresses[-1:]

    def _tally(self, names: pa.StringArray | str, count: int, *, is_exact: bool) -> None:
        if isinstance(names, str):
            self._written[names] += count
            if not is_exact:
                self._inexact.add(names)

    def _settle(self, table: api.TableId, unless: pa.Scalar | None = None) -> None:
        """Delete the document of a waiting UPDATE_BEFORE, `unless` the next row is about that same one."""
        if table in self._undecided:
            options, address = self._undecided.pop(table)
            if address[0] != unless:
                bulk.send(self._client, options, actions.deletes(address), address)

    def _indexes(self, batch: Batch, options: ElasticsearchSinkOptions) -> pa.StringArray | str:
        """Each row's index, or the one for all. They exist once this returns."""
        if self._target.modes.overwrites:
            stage = indexes.stage_name(self._target.transaction, options.index)
            if stage not in self._written:
                indexes.create_stage(self._client, self._target)
                self._note(stage)
            return stage
        names = options.index
        if options.placeholders:
            parts = options.index_parts
            names = concat(*(_filled(p, batch, options) if n % 2 else p for n, p in enumerate(parts)))
            reason = "it gives an index name that is not legal. Use lower case, digits, `-`, `_` and `.`."
            refuse_rows(pc.match_substring_regex(names, ILLEGAL_NAME), reason, parts[1])
        for name in {names} if isinstance(names, str) else set(names.unique().to_pylist()):
            if name not in self._written:
                indexes.create_if_missing(self._client, name, batch.table, self._target.modes)
                self._note(name)
        return names

    def _note(self, index: str) -> None:
        self._written[index] = 0
        if indexes.is_time_series(indexes.model_of(self._client, index)):
            self._time_series.add(index)

    def finish(self) -> api.Json:
        for table in list(self._undecided):
            self._settle(table)
        return {index: [count, index not in self._inexact] for index, count in self._written.items()}


def _filled(name: str, batch: Batch, options: ElasticsearchSinkOptions) -> pa.StringArray:
    if name in batch.table.names or name != "now":
        return keys.required_text(batch, name, "index")
    now = from_iso(pa.array([f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"]), options.index_time_format)
    return pa.repeat(now[0], len(batch))
