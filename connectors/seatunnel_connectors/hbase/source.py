"""The Hbase source."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import pairwise

import pyarrow as pa

from seatunnel_connectors.hbase import cell_sets, types
from seatunnel_connectors.hbase.client import Client
from seatunnel_connectors.hbase.options import HbaseSourceOptions
from seatunnel_core import api
from seatunnel_core.api import BadRow, Batch, ConfigError, Table, TableId
from seatunnel_core.kit import Places

_KEY = "rowkey"


class HbaseSource(api.SimpleSource[HbaseSourceOptions]):
    """Reads an HBase table, a split for each region."""

    def check_config(self) -> None:
        options = self.options
        self._table = options.declared.to_table(TableId(*reversed(options.table.split(":", 1))))
        if not self._table.columns:
            raise ConfigError("the schema has no columns. Add them.", option="schema")
        self._columns: dict[str, str] = {}
        for name in (name for name in self._table.names if name != _KEY):
            if ":" not in name and not options.family_name:
                raise ConfigError(
                    f'write the column {name!r} as "family:{name}", or set family_name.', option="schema"
                )
            self._columns[name] = name if ":" in name else f"{options.family_name}:{name}"

    def get_tables(self) -> Sequence[Table]:
        return [self._table]

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [self.options.dataset()]

    def prepare(self) -> None:
        with closing(Client(self.options, self.job)) as client:
            client.check_families((column.partition(":")[0] for column in self._columns.values()), "schema")

    def list_splits(self) -> Sequence[api.SourceSplit]:
        options = self.options
        start, end = options.start_rowkey, options.end_rowkey
        # A zero byte makes the very next key.
        if start and not options.start_row_inclusive:
            start += "\0"
        if end and options.end_row_inclusive:
            end += "\0"
        if end and start >= end:
            return []
        # A stream remembers what it has read by these names, which a region that splits would change.
        with closing(Client(options, self.job)) as client:
            regions = [] if self.is_incremental() else client.region_starts()
        inner = [key for key in regions if start < key and (not end or key < end)]
        return [api.SourceSplit(json.dumps(bounds)) for bounds in pairwise([start, *inner, end])]

    def read_split(self, split: api.SourceSplit) -> api.SplitRows:
        options, columns = self.options, list(self._columns.values())
        low, end = json.loads(split.split_id)
        start = bytes.fromhex(split.position) if split.position else low.encode()
        size = options.caching if options.caching > 0 else 1000
        with closing(Client(options, self.job)) as client:
            while not end or start < end.encode():
                page = client.scan(start, end, columns, size, options.cache_blocks)
                keys, found = cell_sets.unpack(page, columns)
                if not len(keys):
                    return
                if keys[0].as_py() < start:
                    raise api.DataError(
                        "the gateway sends the same rows again, so they would never end. Check `url`."
                    )
                start = keys[-1].as_py() + b"\0"
                yield self._batches(keys, dict(zip(self._columns, found, strict=True))), start.hex()

    def _batches(self, keys: pa.BinaryArray, found: dict[str, pa.BinaryArray]) -> Iterator[Batch | BadRow]:
        table = self._table

        def where(row: int) -> str:
            return f"row key {repr(keys[row].as_py())[1:]}"

        def attempt(start: int, stop: int) -> Batch:
            arrays = [
                types.from_text(keys[start:stop], c)
                if c.name == _KEY
                else types.decode(found[c.name][start:stop], c)
                for c in table.columns
            ]
            batch = Batch(table, pa.record_batch(arrays, table.arrow_schema))
            return batch.placed(Places(where, range(start, stop), has_key=True))

        def refuse(row: int, error: api.BadValueError) -> BadRow:
            raw = repr({name: values[row].as_py() for name, values in found.items()})
            return BadRow(table.id, where(row), error.message, error.column, raw, origin_has_key=True)

        return api.sift(len(keys), attempt, refuse)
