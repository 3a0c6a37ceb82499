"""A DataFrame as one end of a job, and its types."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from seatunnel_core import api
from seatunnel_core.api import BadValueError, Batch, Column, Options, SeaTunnelError, SourceSplit, Table
from seatunnel_core.service import Plan, Settings, plan_described, read_job

FRAME = "DataFrame"


def plan_with_frame(
    text: str,
    folder: str,
    name: str,
    settings: Settings,
    table: Table | None = None,
    batches: Iterable[pa.RecordBatch] | None = None,
) -> Plan:
    """The plan of a job in which `DataFrame {}` is the sink or, given its `table`, the source."""

    class FrameSource(api.SimpleSource[Options]):
        def get_tables(self) -> Sequence[Table]:
            assert table
            return [table]

        def list_splits(self) -> list[SourceSplit]:
            return [SourceSplit("partition")]

        def read_split(self, split: SourceSplit) -> api.SplitRows:
            assert table
            if batches is None:
                raise SeaTunnelError("another write took the target over, so this one stops. Write again.")
            for data in batches:
                yield Batch(table, converted(data, table)), None

    plugins = {FRAME: FrameSource if table else _FrameSink}
    description = replace(read_job(text, {}), path=Path(folder, FRAME))
    return plan_described(description, name, replace(settings, engine="spark", plugins=plugins))


class _FrameSink(api.SimpleSink[Options]):
    """Stands for the DataFrame in the plan of a read. It is never written."""

    def get_capabilities(self) -> api.Capabilities:
        return api.Capabilities(api.Guarantee.EXACTLY_ONCE, frozenset({api.RowKind.INSERT}))

    def write_batch(self, batch: Batch) -> None:
        raise NotImplementedError("Spark takes the rows from the reader")


def converted(data: pa.RecordBatch, table: Table) -> pa.RecordBatch:
    """The table's columns, with its types. No value may change."""
    try:
        arrays = [api.convert(data[column.name], column) for column in table.columns]
    except BadValueError as error:
        raise error.at(table.id, f"row {error.index + 1} of a batch") from None
    return pa.record_batch(arrays, table.arrow_schema)


def in_common_types(table: Table) -> Table:
    """The table in the types that both Spark and SeaTunnel have."""
    return Table(table.id, tuple(Column(column.name, _common(column.type)) for column in table.columns))


def _common(kind: pa.DataType) -> pa.DataType:
    """The type that Spark and SeaTunnel both have for these values, or else text."""
    if pa.types.is_map(kind):
        return pa.map_(_common(kind.key_type), _common(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_common(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _common(field.type)) for field in kind])
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_unsigned_integer(kind):
        return pa.int64() if kind.bit_width < 64 else pa.decimal128(20)
    return pa.string() if pa.types.is_time(kind) or pa.types.is_decimal256(kind) else kind
