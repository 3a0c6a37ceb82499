"""The Hbase source."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from typing import ClassVar

import pyarrow as pa

from seatunnel_connectors.hbase import cell_sets
from seatunnel_connectors.hbase import types as cells
from seatunnel_connectors.hbase.client import Gateway, HbaseOptions
from seatunnel_core import api
from seatunnel_core.api import BadRow, Batch, ConfigError, Table, TableId, option

_KEY = "rowkey"


class HbaseSourceOptions(HbaseOptions):
    ignored: ClassVar = (*HbaseOptions.ignored, "batch")
    unsupported: ClassVar = {
        **HbaseOptions.unsupported,
        **dict.fromkeys(("start_timestamp", "end_timestamp")),
        "is_binary_rowkey": False,
    }

    declared: api.SchemaOptions = option(
        key="schema", doc="The columns: `rowkey`, and each `family:qualifier`."
    )
    family_name: str | None = option(None, doc="The family of the columns that name none.")
    caching: int = option(-1, doc="The rows in a page, if above 0. The default is 1,000.")
    cache_blocks: bool = option(False, doc="Let the scan fill the servers' block cache.")
    start_rowkey: str = option("", doc="The first key.")
    end_rowkey: str = option("", doc="The key at which to stop.")
    start_row_inclusive: bool = option(True, doc="Read the row with the first key.")
    end_row_inclusive: bool = option(False, doc="Read the row with the last key.")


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
        with closing(Gateway(self.options, self.job)) as gateway:
            gateway.check_families((column.partition(":")[0] for column in self._columns.values()), "schema")

    def list_splits(self) -> Sequence[api.SourceSplit]:
        options = self.options
        start = options.start_rowkey + "\0" * bool(options.start_rowkey and not options.start_row_inclusive)
        end = options.end_rowkey + "\0" * bool(options.end_rowkey and options.end_row_inclusive)
        if end and start >= end:
            return []
        # A stream remembers what it has read by these names, which a region that splits would change.
        with closing(Gateway(options, self.job)) as gateway:
            regions = [] if self.is_incremental() else gateway.region_starts()
        inner = [key for key in regions if start < key and (not end or key < end)]
        return [api.SourceSplit(json.dumps(bounds)) for bounds in pairwise([start, *inner, end])]

    def read_split(self, split: api.SourceSplit) -> api.SplitRows:
        options, columns = self.options, list(self._columns.values())
        low, end = json.loads(split.split_id)
        start = bytes.fromhex(split.position) if split.position else low.encode()
        size = options.caching if options.caching > 0 else 1000
        with closing(Gateway(options, self.job)) as gateway:
            while not end or start < end.encode():
                page = gateway.scan(start, end, columns, size, options.cache_blocks)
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

        def attempt(start: int, stop: int) -> Batch:
            arrays = [
                cells.from_text(keys[start:stop], c)
                if c.name == _KEY
                else cells.decode(found[c.name][start:stop], c)
                for c in table.columns
            ]
            return Batch(table, pa.record_batch(arrays, table.arrow_schema))

        def refuse(row: int, error: api.BadValueError) -> BadRow:
            raw = repr({name: values[row].as_py() for name, values in found.items()})
            return BadRow(
                table.id, f"row key {repr(keys[row].as_py())[1:]}", error.message, error.column, raw
            )

        return api.sift(len(keys), attempt, refuse)
