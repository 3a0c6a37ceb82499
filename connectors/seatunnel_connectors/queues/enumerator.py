"""Finds a queue's partitions, and hands them to the readers."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from typing import Any

from seatunnel_connectors.queues.partitions import Broker
from seatunnel_connectors.queues.tables import QueueTable, find_partitions
from seatunnel_core.api import EnumeratorContext, Json, SourceSplit, SourceSplitEnumerator
from seatunnel_core.kit.messages import first_few

log = logging.getLogger("seatunnel.queues")


class QueueEnumerator(SourceSplitEnumerator):
    """Makes one split for each partition. Its position is fixed the moment that the partition is found."""

    def __init__(
        self,
        connect: Callable[[], Broker[Any]],
        tables: Mapping[str, QueueTable[Any]],
        context: EnumeratorContext,
        state: Json,
        discovery_seconds: float,
        *,
        holds: bool,
    ) -> None:
        """Start afresh, or from a stored `state`. With `holds`, the broker is told to keep the messages."""
        self._connect = connect
        self._tables = tables
        self._context = context
        self._holds = holds
        self._is_bounded = all(table.is_bounded for table in tables.values())
        self._discovery_seconds = math.inf if self._is_bounded else discovery_seconds
        self._next_discovery: float | None = None
        self._has_started = state is not None
        self._unassigned = {split.split_id: split for split in stored_splits(state)}
        """The splits that no reader has. A partition that is gone stays here: it may only be hidden."""
        self._readers: dict[str, int] = {}

    def run(self) -> None:
        if self._next_discovery is not None and time.monotonic() < self._next_discovery:
            return
        with closing(self._connect()) as broker:
            found = find_partitions(broker, self._tables)
            new = [self._split(broker, *pair) for pair in found.items() if pair[0] not in self._readers]
        if self._next_discovery is None and (gone := sorted(self._unassigned.keys() - found.keys())):
            log.warning("the broker no longer lists %s. The job keeps its position there", first_few(gone))
        for split in new:
            self._unassigned[split.split_id] = split
            self._readers[split.split_id] = len(self._readers) % self._context.parallelism
        self._has_started = True
        self._next_discovery = time.monotonic() + self._discovery_seconds
        for reader in range(self._context.parallelism):
            self.register_reader(reader)

    def _split(self, broker: Broker[Any], name: str, table_id: str) -> SourceSplit:
        table = self._tables[table_id]
        partition = broker.partition(name, table.options)
        if name in self._unassigned:
            position = self._unassigned[name].position
        else:
            # Whatever the start mode, all of a partition that has appeared since the start is new.
            position = partition.first() if self._has_started else partition.start()
        partition.count_after(position)  # which raises if the position has expired
        if self._holds:
            partition.hold(position)
        end = partition.end() if table.is_bounded else None
        return SourceSplit(name, {"table": table_id, "end": end}, position)

    def register_reader(self, reader: int) -> None:
        if self._next_discovery is None:
            return  # `run` will do it
        for name in [name for name in self._unassigned if self._readers.get(name) == reader]:
            self._context.assign_split(reader, self._unassigned.pop(name))
        if self._is_bounded:
            self._context.signal_no_more_splits(reader)

    def add_splits_back(self, splits: Sequence[SourceSplit]) -> None:
        self._unassigned |= {split.split_id: split for split in splits}

    def snapshot_state(self) -> Json:
        return {"unassigned": list(map(asdict, self._unassigned.values()))}


def stored_splits(state: Json) -> list[SourceSplit]:
    """The splits in an enumerator's stored state, which no reader had."""
    return [SourceSplit(**split) for split in state["unassigned"]] if state else []
