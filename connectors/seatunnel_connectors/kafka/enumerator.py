"""One split for each partition. Its position is the next offset to read, from the moment it is found."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from seatunnel_connectors.kafka.client import Cluster, Partition
from seatunnel_connectors.kafka.group import acknowledgement
from seatunnel_connectors.kafka.offsets import (
    check_offsets,
    check_topic_ids,
    find_partitions,
    partition_of,
    reads_committed,
    split_id,
    start_offsets,
)
from seatunnel_connectors.kafka.options import KafkaSourceOptions
from seatunnel_core.api import EnumeratorContext, Json, SourceSplit, SourceSplitEnumerator


class KafkaEnumerator(SourceSplitEnumerator):
    def __init__(
        self,
        cluster: Cluster,
        options: KafkaSourceOptions,
        context: EnumeratorContext,
        state: Json,
        *,
        bounded: bool,
        acknowledges: bool,
    ) -> None:
        """With `acknowledges`, the offsets at which the readers end go to the group as part of the commit."""
        self._acknowledges = acknowledges
        self._ends: dict[Partition, int] = {(t, p): end for t, p, end in (state or {}).get("ends", ())}
        self._origins: dict[Partition, Json] = {}
        self._cluster = cluster
        self._options = options
        self._context = context
        self._bounded = bounded
        self._started = state is not None
        self._topic_ids = topic_ids(state)
        # A partition that is gone keeps its offset here: it may only be hidden for a while.
        self._unassigned: dict[Partition, int] = {}
        self.add_splits_back(unassigned_splits(state))
        self._readers: dict[Partition, int] = {}
        self._specs: dict[Partition, Json] = {}
        self._next_look = 0.0

    def run(self) -> None:
        if time.monotonic() < self._next_look:
            return
        tables = self._options.table_list or [self._options]
        new = {
            p: table for p, table in find_partitions(self._cluster, tables).items() if p not in self._readers
        }
        known = {partition: self._unassigned[partition] for partition in new if partition in self._unassigned}
        check_topic_ids(self._cluster, self._topic_ids)
        self._topic_ids |= self._cluster.topic_ids({topic for topic, _ in new} - self._topic_ids.keys())
        check_offsets(self._cluster, known)
        if self._started:
            # Whatever the start mode, all of a partition that has appeared since the start is new.
            self._unassigned |= self._cluster.first_offsets(new.keys() - known.keys())
        else:
            for number, table in enumerate(tables):
                partitions = [partition for partition in new if new[partition] == number]
                self._unassigned |= start_offsets(self._cluster, table, self._options.group, partitions)
        ends = self._cluster.end_offsets(
            new if self._bounded else (), committed=reads_committed(self._cluster)
        )
        for partition, number in new.items():
            self._specs[partition] = {"table": number, "end": ends.get(partition)}
            if origins := self._origins.get(partition):
                self._specs[partition]["origins"] = origins
            if self._acknowledges:
                self._ends[partition] = max(ends[partition], self._unassigned[partition])
            self._readers[partition] = len(self._readers) % self._context.parallelism
        interval = self._options.discovery_millis / 1000
        self._started, self._next_look = True, time.monotonic() + interval if interval > 0 else math.inf
        for reader in range(self._context.parallelism):
            self.register_reader(reader)

    def register_reader(self, reader: int) -> None:
        if not self._next_look:
            return  # `run` will do it
        for partition in [p for p in self._unassigned if self._readers.get(p) == reader]:
            split = SourceSplit(split_id(partition), self._specs[partition], self._unassigned.pop(partition))
            self._context.assign_split(reader, split)
        if self._bounded:
            self._context.signal_no_more_splits(reader)

    def add_splits_back(self, splits: Sequence[SourceSplit]) -> None:
        self._unassigned |= {partition_of(split): split.position for split in splits}
        self._origins |= {partition_of(split): split.spec.get("origins") for split in splits if split.spec}

    def snapshot_state(self) -> Json:
        # librdkafka follows a topic into its next life, so this is asked before each commit.
        check_topic_ids(self._cluster, self._topic_ids)
        unassigned = {split_id(partition): offset for partition, offset in self._unassigned.items()}
        state: Json = {"unassigned": unassigned, "topic_ids": dict(self._topic_ids)}
        if self._ends:  # for another process of this run, which may be the one to commit
            state["ends"] = [[*partition, end] for partition, end in self._ends.items()]
        return state

    def prepare_acknowledgement(self) -> Json:
        if not self._ends:
            return None
        return acknowledgement(self._cluster, self._options.group, self._ends, self._topic_ids)


def topic_ids(state: Json) -> dict[str, str]:
    return dict(state.get("topic_ids", {})) if state else {}


def unassigned_splits(state: Json) -> list[SourceSplit]:
    return [SourceSplit(name, None, offset) for name, offset in state["unassigned"].items()] if state else []
