"""The enumerators. They take the first snapshot, and assign it and the log to the readers."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import closing

from seatunnel_connectors.cdc.catch_up import check_same_tables
from seatunnel_connectors.cdc.position import Position
from seatunnel_connectors.cdc.reader import LOG, SNAPSHOT
from seatunnel_connectors.cdc.run import CaptureRun
from seatunnel_connectors.cdc.snapshot import Snapshot
from seatunnel_core.api import (
    EnumeratorContext,
    Json,
    SourceSplit,
    SourceSplitEnumerator,
    TransientError,
)

log = logging.getLogger("seatunnel")


class CdcEnumerator(SourceSplitEnumerator):
    """Assigns the first snapshot and the log.

    The whole position is in the log's split, which reader 0 always holds.
    """

    def __init__(self, run: CaptureRun, context: EnumeratorContext, *, from_now: bool) -> None:
        self._run = run
        self._from_now = from_now
        self._context = context
        self._has_begun = False

    def run(self) -> None:
        if self._has_begun:
            return
        self._has_begun = True
        database = self._run.database
        readers = self._context.parallelism
        position = Position(dict(self._run.tables))
        if database.state_id is None:  # a check, which wants a few rows
            connection = database.dialect.client.connect("read")
            self._run.snapshot = Snapshot(database, 0, [*self._run.tables.values()], [connection])
            self._share(self._run.snapshot, pauses=False)
            return
        start = {}
        pauses = database.dialect.job.resume is not False
        if self._from_now:
            with closing(Snapshot.take(database, position, list(self._run.tables), 1)) as snapshot:
                self._begin_at(snapshot, position)
            start = {"startup": database.options.startup}
        # A run that stops at a given offset has one epoch, in which changes must follow the snapshot.
        elif (readers > 1 or pauses) and database.options.startup == "initial" and not database.stop():
            self._run.snapshot = snapshot = Snapshot.take(database, position, list(self._run.tables), readers)
            log.info("taking a snapshot of %s", ", ".join(map(str, self._run.tables)))
            self._share(snapshot, pauses=pauses)
            self._begin_at(snapshot, position)
        spec = database.format_offset(position.at) if position.at else ""
        self._context.assign_split(0, SourceSplit(LOG, spec, position.to_json() | start))

    def _begin_at(self, snapshot: Snapshot, position: Position) -> None:
        self._check_as_planned(snapshot)
        snapshot.begin(position)
        position.tables = {tracked.table.id: tracked for tracked in snapshot.tables}

    def _check_as_planned(self, snapshot: Snapshot) -> None:
        if [tracked.table for tracked in snapshot.tables] != [one.table for one in self._run.tables.values()]:
            raise TransientError("a table was altered as the snapshot began.")

    def _share(self, snapshot: Snapshot, *, pauses: bool) -> None:
        snapshot.divide(pauses=pauses, left=self._run.left)
        for reader in range(len(snapshot.connections)):
            self._context.assign_split(reader, SourceSplit(f"{SNAPSHOT} {reader}", reader))

    def register_reader(self, reader: int) -> None:
        self._context.signal_no_more_splits(reader)  # all are assigned before a reader polls

    def add_splits_back(self, splits: Sequence[SourceSplit]) -> None:
        for split in splits:
            if split.split_id != LOG:
                raise TransientError("the snapshot was interrupted, and is taken again.")
            self._has_begun = True
            self._context.assign_split(0, split)

    def snapshot_state(self) -> Json:
        left = self._run.snapshot.left() if self._run.snapshot else None
        return {"left": left} if left else {}  # only a savepoint has any

    def close(self) -> None:
        snapshot = self._run.snapshot
        self._run.snapshot = self._run.left = None
        if snapshot:
            snapshot.close()
        self._run.database.close()


class ResumingEnumerator(CdcEnumerator):
    """Takes a new snapshot for what an unfinished first one has `left`. Reader 0 catches up with it."""

    def __init__(self, run: CaptureRun, context: EnumeratorContext, left: Json) -> None:
        super().__init__(run, context, from_now=False)
        self._left = left
        self._saved: list[SourceSplit] = []

    def add_splits_back(self, splits: Sequence[SourceSplit]) -> None:
        if self._has_begun:
            super().add_splits_back(splits)
        else:
            self._saved += (split for split in splits if split.split_id == LOG)

    def run(self) -> None:
        if self._has_begun:
            return
        self._has_begun = True
        run = self._run
        [split] = self._saved
        position = run.restore(split.position)
        run.snapshot = Snapshot.take(run.database, position, list(run.tables), self._context.parallelism)
        run.left = self._left
        self._check_as_planned(run.snapshot)
        check_same_tables(position, run.snapshot, self._left)
        self._share(run.snapshot, pauses=True)
        self._context.assign_split(0, split)
