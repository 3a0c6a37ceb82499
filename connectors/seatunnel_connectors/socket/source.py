"""The Socket source."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.socket.options import SocketOptions
from seatunnel_connectors.socket.receiver import SocketReceiver
from seatunnel_connectors.socket.spool import Spool
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Batch,
    Boundedness,
    Collector,
    Column,
    Dataset,
    EnumeratorContext,
    Json,
    Reach,
    ReaderContext,
    Receiver,
    Source,
    SourceReader,
    SourceSplit,
    SourceSplitEnumerator,
    Table,
    convert,
    sift,
)
from seatunnel_core.kit import Places
from seatunnel_core.kit.messages import describe_progress
from seatunnel_core.kit.one_split import OneSplit

log = logging.getLogger("seatunnel.socket")
_VALUE = Column("value", pa.string())
_IDLE_SECONDS = 0.02


class SocketSource(Source[SocketOptions]):
    """Reads lines from a TCP server into one column, `value`, by way of a spool on disk."""

    lag_unit = "lines"

    @cached_property
    def _spool(self) -> Spool:
        return Spool(self.job.storage)

    def get_tables(self) -> Sequence[Table]:
        return [Table(self.job.default_table_id, (_VALUE,))]

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [self.options.dataset()]

    def get_reach(self) -> Reach:
        return Reach.SHARED_STORAGE

    def get_boundedness(self) -> Boundedness:
        return Boundedness.UNBOUNDED

    def get_lag(self, state: Json, splits: Sequence[SourceSplit]) -> int:
        extent = self._spool.extent()
        if extent is None:
            return 0
        position = splits[0].position if splits else None
        return extent.stop - extent.offset_of(position)

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        position = splits[0].position
        return describe_progress(position["offset"] if position else 0, 0, self.lag_unit)

    def create_receiver(self) -> Receiver:
        return SocketReceiver(self.options, self._spool)

    def create_enumerator(self, context: EnumeratorContext) -> SourceSplitEnumerator:
        return OneSplit(context, lambda: SourceSplit("spool"))

    def restore_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        return self.create_enumerator(context)

    def create_reader(self, context: ReaderContext) -> SourceReader:
        return _SpoolReader(self._spool, self.get_tables()[0], context)


class _SpoolReader(SourceReader):
    """Reads lines from the spool, and trims it after each commit."""

    def __init__(self, spool: Spool, table: Table, context: ReaderContext) -> None:
        self._spool = spool
        self._table = table
        self._context = context
        self._split: SourceSplit | None = None

    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        [self._split] = splits

    def poll_next(self, collector: Collector) -> None:
        extent = self._spool.extent() if self._split else None
        if not self._split or not extent or extent.offset_of(self._split.position) == extent.stop:
            time.sleep(_IDLE_SECONDS)
            return
        offset = extent.offset_of(self._split.position)
        if self._split.position and self._split.position["spool"] != extent.id:
            log.warning(
                "the spool in %s was removed, with any lines that were not yet read", self._spool.folder
            )
        lines = self._spool.read(offset, self._context.get_row_limit())
        raw = pc.replace_substring_regex(pa.array(lines, pa.binary()), r"\r$", "")

        def where(row: int) -> str:
            return f"line {offset + row + 1}"

        def decode(start: int, stop: int) -> Batch:
            batch = Batch(self._table, pa.record_batch({"value": convert(raw[start:stop], _VALUE)}))
            return batch.placed(Places(where, range(start, stop)))

        def refuse(row: int, error: BadValueError) -> BadRow:
            text = lines[row].decode(errors="backslashreplace")
            return BadRow(
                self._table.id,
                where(row),
                "the line is not UTF-8. To go past it, set env.bad_rows.",
                "value",
                text,
            )

        for element in sift(len(lines), decode, refuse):
            collector.collect(element)
        self._split = replace(self._split, position=extent.position_at(offset + len(lines)))

    def snapshot_state(self) -> Sequence[SourceSplit]:
        return [self._split] if self._split else []

    def notify_checkpoint_complete(self, epoch: int) -> None:
        if self._split:
            self._spool.trim(self._split.position)
