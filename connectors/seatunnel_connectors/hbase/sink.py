"""The Hbase sink."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from typing import ClassVar, Literal

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.hbase import cell_sets
from seatunnel_connectors.hbase import types as cells
from seatunnel_connectors.hbase.client import Gateway, HbaseOptions
from seatunnel_core import api
from seatunnel_core.api import Batch, ConfigError, RowKind, SchemaSaveMode, Table, option
from seatunnel_core.kit import keys
from seatunnel_core.kit.arrays import row_numbers
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.continuity import Contents, TargetStatus, inspect_each
from seatunnel_core.kit.text import text_bytes

_ALL = "all_columns"
_LONGEST_KEY = 32_767
_creating = threading.Lock()  # two writers would race to create one table


class HbaseSinkOptions(HbaseOptions):
    ignored: ClassVar = (*HbaseOptions.ignored, "wal_write", "multi_table_sink_replica")
    unsupported: ClassVar = {
        **HbaseOptions.unsupported,
        "ttl": -1,
        "encoding": "utf8",
        "data_save_mode": "APPEND_DATA",
    }

    rowkey_column: list[str] = option(min_length=1, doc="The columns whose text makes the row key.")
    rowkey_delimiter: str | None = option(None, doc="What is between them. Required if there are several.")
    keep_rowkey_columns: bool = option(False, doc="Write those columns as cells too.")
    family_name: dict[str, str] = option(doc="Each column's family. `all_columns` gives that of the rest.")
    version_column: str | None = option(
        None, doc="A column of milliseconds since 1970, for the cells' timestamp."
    )
    null_mode: Literal["skip", "empty"] = option("skip", doc="NULL gives no cell, or an empty one.")
    write_buffer_size: int = option(8 << 20, ge=1, doc="About the most bytes in one request.")
    schema_save_mode: SchemaSaveMode = option(
        SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST,
        doc="What to do about the table. There is no RECREATE_SCHEMA.",
    )

    def columns(self, table: Table) -> dict[str, str]:
        """The `family:qualifier` of each column that becomes a cell."""
        left_out = [self.version_column, *([] if self.keep_rowkey_columns else self.rowkey_column)]
        families = {
            n: self.family_name.get(n, self.family_name.get(_ALL)) for n in table.names if n not in left_out
        }
        if lacking := [name for name, family in families.items() if not family]:
            raise ConfigError(
                f"the column {lacking[0]!r} has no family. Add it, or {_ALL}.", option="family_name"
            )
        if not families:
            raise ConfigError(
                f"table {table.id} has only its key, which makes no cell. Set keep_rowkey_columns."
            )
        return {name: f"{family}:{name}" for name, family in families.items()}


class HbaseSink(api.Sink[HbaseSinkOptions]):
    """Writes rows to an HBase table, by key."""

    def check_config(self) -> None:
        if self.options.rowkey_column[1:] and self.options.rowkey_delimiter is None:
            raise ConfigError(
                "keys such as 1, 23 and 12, 3 would become one row. "
                'Set rowkey_delimiter, to "" if the parts have fixed widths.',
                option="rowkey_column",
            )

    def get_capabilities(self) -> api.Capabilities:
        # A delete has the server's time, and would hide every later row with a lower version.
        kinds = {RowKind.INSERT} if self.options.version_column else set(RowKind)
        modes = frozenset({SchemaSaveMode.ERROR_WHEN_SCHEMA_NOT_EXIST})
        return api.Capabilities(api.Guarantee.REPEAT_SAFE, frozenset(kinds), modes)

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [self.options_for(table).dataset()]

    def check_table(self, table: Table) -> None:
        options = self.options_for(table)
        table.select(options.rowkey_column, "rowkey_column")
        if options.version_column:
            table.column(options.version_column, "version_column")
        options.columns(table)

    def check_target(self, transaction: api.Transaction) -> None:
        self.ready_tables(create=False)

    def ready_tables(self, *, create: bool) -> None:
        for table in (table for table in self.tables if table.columns and table.id not in self.left_out):
            options = self.options_for(table)
            families = {column.partition(":")[0] for column in options.columns(table).values()}
            with api.about_table(table.id), closing(Gateway(options, self.job)) as gateway, _creating:
                if (
                    options.schema_save_mode is not SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST
                    or gateway.exists()
                ):
                    gateway.check_families(families, "family_name")
                elif create:
                    gateway.create(families)

    def inspect_targets(self, transaction: api.Transaction) -> dict[api.TableId, TargetStatus]:
        return inspect_each(self, transaction, self._inspect)

    def _inspect(self, table: Table, transaction: api.Transaction) -> TargetStatus:
        options = self.options_for(table)
        with closing(Gateway(options, self.job)) as gateway:
            contents = Contents.MISSING
            if gateway.exists():
                contents = Contents.EMPTY if gateway.is_empty() else Contents.ROWS
        return TargetStatus(options.table, contents, is_keyed=True)

    def create_writer(self, context: api.WriterContext) -> api.SinkWriter:
        self.ready_tables(create=True)
        return _Writer(self)


class _Writer(api.SinkWriter):
    def __init__(self, sink: HbaseSink) -> None:
        self._sink = sink
        self._gateways: dict[api.TableId, Gateway] = {}

    def write(self, batch: Batch) -> None:
        options = self._sink.options_for(batch.table)
        if batch.table.id not in self._gateways:
            self._gateways[batch.table.id] = Gateway(options, self._sink.job)
        gateway, row_keys = self._gateways[batch.table.id], _row_keys(batch, options)
        values = {cell: cells.encode(batch.data[name]) for name, cell in options.columns(batch.table).items()}
        if options.null_mode == "empty":
            values = {cell: array.fill_null(b"") for cell, array in values.items()}
        stays = pc.invert(batch.removals())
        reason = "every value is NULL, so HBase has no cell to keep. Set keep_rowkey_columns, or null_mode."
        refuse_rows(pc.and_(stays, pc.coalesce(*values.values()).is_null()), reason)
        rows = cell_sets.pack(row_keys, values, _versions(batch, options))
        if batch.kinds is not None:
            last = _last_of_each(row_keys)
            changes = pa.table(
                {"key": row_keys, "kind": batch.kinds, **{c: v.is_null() for c, v in values.items()}}
            )
            _delete(gateway, changes.take(last))
            rows = rows.take(last).filter(stays.take(last))
        requests = pc.divide(pc.cumulative_sum(pc.binary_length(rows)), options.write_buffer_size)
        for start, stop in pairwise([0, *pc.run_end_encode(requests).run_ends.to_pylist()]):
            gateway.put(text_bytes(rows[start:stop]).to_pybytes())

    def apply_event(self, event: api.Event) -> None:
        if not isinstance(event, api.SchemaChange) or event.renamed:  # a new qualifier needs no preparation
            super().apply_event(event)
        self._sink.check_table(event.table)

    def close(self) -> None:
        for gateway in self._gateways.values():
            gateway.close()


def _row_keys(batch: Batch, options: HbaseSinkOptions) -> pa.BinaryArray:
    first, *others = names = options.rowkey_column
    if not others and pa.types.is_binary(batch.data[first].type):
        row_keys = keys.required(batch, first, "rowkey_column")
    else:
        row_keys = keys.joined(batch, names, options.rowkey_delimiter or "", "rowkey_column").cast(
            pa.binary()
        )
    keys.check_lengths(row_keys, _LONGEST_KEY, first)
    return row_keys


def _versions(batch: Batch, options: HbaseSinkOptions) -> pa.Int64Array | None:
    if not (name := options.version_column):
        return None
    versions = api.convert(keys.required(batch, name, "version_column"), api.Column(name, pa.int64()))
    refuse_rows(pc.less(versions, 0), "a cell's timestamp cannot be negative. Correct it.", name)
    return versions


def _last_of_each(row_keys: pa.BinaryArray) -> pa.Int64Array:
    numbered = pa.table({"key": row_keys, "row": row_numbers(len(row_keys))})
    return numbered.group_by("key").aggregate([("row", "max")])["row_max"].combine_chunks()


def _delete(gateway: Gateway, changes: pa.Table) -> None:
    """Rows that are gone, and cells that are now NULL. The gateway takes them only a row at a time."""
    columns = changes.column_names[2:]
    is_due = pc.is_in(changes["kind"], pa.array([RowKind.DELETE, RowKind.UPDATE_BEFORE], pa.int8()))
    for column in columns:
        is_due = pc.or_(is_due, changes[column])
    for row in (due := changes.filter(is_due).to_pylist()):
        # Cells of other writers outlast an UPDATE_BEFORE, since the row may come back in the next batch.
        gone = [column for column in columns if row[column] or row["kind"] == RowKind.UPDATE_BEFORE]
        gateway.delete(row["key"], [] if row["kind"] == RowKind.DELETE else gone)
    if due:
        time.sleep(0.002)  # a delete also hides what is put later in the same millisecond
