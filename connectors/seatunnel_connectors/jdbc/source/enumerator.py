"""Plans the Jdbc source's splits and keeps its cursors. A split holds all that its reader needs."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.options import JdbcSourceOptions
from seatunnel_connectors.jdbc.source import cursors, incremental
from seatunnel_connectors.jdbc.source.deletes import KeyFiles
from seatunnel_connectors.jdbc.source.ranges import key_ranges, page_ranges
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_connectors.jdbc.source.snapshot import Snapshot
from seatunnel_core.api import (
    EnumeratorContext,
    JobMode,
    Json,
    SourceSplit,
    SourceSplitEnumerator,
    TransientError,
    about_table,
)

log = logging.getLogger("seatunnel")


@dataclass
class Progress:
    """How far each table is read, by its id. A table that is not in the job just now keeps its entry."""

    cursors: dict[str, Json] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)
    """The tables with no cursor that a stream has read."""
    behind: set[str] = field(default_factory=set)
    """The tables that planning has found to lie wholly before their cursors. It is not stored."""

    @classmethod
    def of(cls, state: Json) -> Progress:
        """The progress in an enumerator's stored state, or none for a first run."""
        return cls(dict(state.get("cursors", {})), set(state["seen"])) if state else cls()


def plan_splits(
    dialect: Dialect,
    connection: Connection,
    options: JdbcSourceOptions,
    reads: Sequence[Read],
    done: Progress,
    key_files: KeyFiles | None = None,
    pages: Mapping[str, Sequence[str]] | None = None,
) -> list[SourceSplit]:
    """The splits for all that is unread, which `done` then counts as read.

    Removed rows are looked for only with `key_files`, which that writes to. A table that is in `pages` is
    cut into those.
    """
    splits = []
    for read in reads:
        name = str(read.table.id)
        specs: list[Json] = []
        conditions: list[str] | None = None if name in done.seen else []
        with about_table(read.table.id):
            if read.cursor:
                conditions, specs = _plan_cursor(dialect, connection, options, read, done, key_files)
            elif dialect.job.mode is JobMode.STREAMING:
                done.seen.add(name)
            else:
                conditions = []
            if pages and name in pages:
                specs = [{"where": [], "pages": one} for one in pages[name]] or [{"where": []}]
            elif conditions is not None:
                ranges = key_ranges(dialect, connection, read, conditions, options.split_size)
                specs = [{"where": where} for where in ranges] + specs
        splits += [
            SourceSplit(f"{name}#{n}", {"table": name, "part": n if len(specs) > 1 else None, **spec})
            for n, spec in enumerate(specs, 1)
        ]
    return splits


def _plan_cursor(
    dialect: Dialect,
    connection: Connection,
    options: JdbcSourceOptions,
    read: Read,
    done: Progress,
    key_files: KeyFiles | None,
) -> tuple[list[str] | None, list[Json]]:
    """Move a table's cursor. Returns the conditions for the rows that are all new, and the other splits."""
    name = str(read.table.id)
    last = done.cursors.get(name)
    new_rows = incremental.find_new_rows(dialect, connection, options, read, last)
    position = {key: value for key, value in new_rows.position.items() if key != "keys"}
    done.cursors[name] = position = position | cursors.terms_of(read)
    if new_rows.is_behind:
        done.behind.add(name)
    specs: list[Json] = []
    if key_files and cursors.has_other_filter(read, last):
        log.warning("table %s has another filter, and rows that the earlier one left out are not read", name)
    if key_files and read.detects_deletes:
        if last and "keys" not in last:
            log.warning("rows that have left table %s before now are not found. A full refresh would", name)
        position["keys"], gone = key_files.compare(connection, read, last)
        if gone:
            specs.append({"where": [], "gone": gone})
    if new_rows.wanted:
        wanted = incremental.pack(new_rows.wanted)
        specs.append({"where": [new_rows.edges], "wanted": wanted, "compared": new_rows.compared})
    return new_rows.between, specs


def _of_whole_read(split: SourceSplit) -> SourceSplit:
    return replace(split, spec=split.spec | {"whole": True})


def _without_snapshot(split: SourceSplit) -> SourceSplit:
    return replace(split, spec={key: value for key, value in split.spec.items() if key != "snapshot"})


class JdbcEnumerator(SourceSplitEnumerator):
    """Plans the splits, once for a batch run and at each poll of a stream, and hands them to readers that
    ask.
    """

    def __init__(
        self,
        dialect: Dialect,
        options: JdbcSourceOptions,
        reads: Sequence[Read],
        snapshot: Snapshot,
        key_files: KeyFiles,
        context: EnumeratorContext,
        state: Json,
        *,
        is_resumed: bool = False,
    ) -> None:
        """One that `is_resumed` has the splits that are left in its state."""
        snapshot.is_lost = False
        self._key_files = key_files
        self._is_resumed = is_resumed
        self._dialect = dialect
        self._options = options
        self._reads = reads
        self._snapshot = snapshot
        self._context = context
        self._done = Progress.of(state)
        self._is_stream = dialect.job.mode is JobMode.STREAMING
        self._polls = self._is_stream and any(read.cursor for read in reads)
        self._queue: deque[SourceSplit] = deque()
        self._parked: list[SourceSplit] = []  # of tables that are not in the job just now
        self._waiting: deque[int] = deque()
        self._ended: set[int] = set()
        self._next_poll = 0.0
        self._in_flight = False
        self.add_splits_back([SourceSplit(**split) for split in state["begun"]] if state else [])

    def run(self) -> None:
        # One poll to an epoch: two versions of a row could otherwise reach a sink in the wrong order.
        if not (self._polls and self._in_flight) and time.monotonic() >= self._next_poll:
            self._plan()
            self._next_poll = time.monotonic() + self._options.poll_interval
        self._hand_out()

    def _plan(self) -> None:
        snapshot = self._snapshot
        done = Progress(dict(self._done.cursors), set(self._done.seen))
        with snapshot.take(1 if self._is_stream else self._context.parallelism, self._reads) as connection:
            if self._is_resumed:
                splits = [_without_snapshot(split) for split in self._queue]
                self._queue.clear()
                splits += self._catch_up(connection, splits, done)
            else:
                splits = plan_splits(
                    self._dialect,
                    connection,
                    self._options,
                    self._reads,
                    done,
                    self._key_files,
                    self._pages(connection),
                )
                if self._dialect.job.resume:
                    known = self._done.cursors
                    splits = [one if one.spec["table"] in known else _of_whole_read(one) for one in splits]
        if self._is_stream:
            snapshot.release()
        elif not snapshot.is_shared and any(split.spec["part"] for split in splits):
            log.warning(
                "each split is read in a snapshot of its own, so a row whose key changes meanwhile may be "
                "missed or read twice. If the tables are in use, set partition_num = 1"
            )
        for table in sorted(done.behind - self._done.behind):
            log.warning(
                "every row of table %s is before its position, %s. If the table was restored or reloaded, "
                "its new rows are not read: run with --full-refresh --table %s",
                table,
                done.cursors[table]["high"],
                table,
            )
        self._done = done
        exported = {"snapshot": snapshot.name} if snapshot.name else {}
        self._queue += (replace(split, spec=split.spec | exported) for split in splits)
        self._in_flight |= bool(splits)

    def _pages(self, connection: Connection) -> dict[str, list[str]]:
        """An update moves a row, so pages will do only if all are sure to be read in this snapshot."""
        snapshot = self._snapshot
        is_one_moment = snapshot.name and not (
            self._is_stream or snapshot.may_end_early or self._dialect.job.resume
        )
        if not is_one_moment or self._context.parallelism == 1:
            return {}
        return page_ranges(self._dialect, connection, self._reads, self._options.split_size)

    def _catch_up(
        self, connection: Connection, left: Sequence[SourceSplit], done: Progress
    ) -> list[SourceSplit]:
        """The splits for what is new in the cursor tables whose whole read was interrupted.

        An unread row that has changed since lies beyond the splits that are `left`. A table mode would take
        it for a removed one.
        """
        begun = {split.spec["table"] for split in left if split.spec.get("whole")}
        reads = [read for read in self._reads if read.cursor and str(read.table.id) in begun]
        splits = plan_splits(self._dialect, connection, self._options, reads, done, self._key_files)
        resumed = time.time_ns()  # for ids that no split of the load has had
        return [replace(_of_whole_read(split), split_id=f"{split.split_id}@{resumed}") for split in splits]

    def register_reader(self, reader: int) -> None:
        self._waiting = deque(other for other in self._waiting if other != reader)
        self._ended.discard(reader)

    def handle_split_request(self, reader: int) -> None:
        self._waiting.append(reader)
        self._hand_out()

    def add_splits_back(self, splits: Sequence[SourceSplit]) -> None:
        if splits and not self._is_stream and self._snapshot.is_lost:
            raise TransientError("the run's snapshot is lost, so the run starts again with a new one.")
        names = {str(read.table.id) for read in self._reads}
        for split in reversed(splits):
            if split.spec["table"] in names:
                self._queue.appendleft(SourceSplit(split.split_id, split.spec, split.position))
                self._in_flight = True
            else:
                self._parked.append(split)

    def snapshot_state(self) -> Json:
        self._release_at_the_end()
        if not self._queue and len(self._waiting) == self._context.parallelism:
            self._in_flight = False
        begun = [asdict(split) for split in (*self._queue, *self._parked)]
        return {"cursors": dict(self._done.cursors), "seen": sorted(self._done.seen), "begun": begun}

    def notify_checkpoint_complete(self, epoch: int) -> None:
        for read in self._reads:
            if "keys" in (position := self._done.cursors.get(str(read.table.id), {})):
                self._key_files.remove_older(read, position)

    def close(self) -> None:
        self._snapshot.release()

    def _hand_out(self) -> None:
        # A reader for which the snapshot has no connection gets nothing.
        for reader in [reader for reader in self._waiting if reader < self._snapshot.most_readers]:
            if self._queue:
                self._waiting.remove(reader)
                self._context.assign_split(reader, self._queue.popleft())
        while self._waiting and self._next_poll and not self._polls:
            self._ended.add(self._waiting[0])
            self._context.signal_no_more_splits(self._waiting.popleft())
        if not self._dialect.job.distributed:  # workers elsewhere get their splits before they start
            self._release_at_the_end()

    def _release_at_the_end(self) -> None:
        if len(self._ended) == self._context.parallelism:
            self._snapshot.finish()  # its locks could be in the way of the job's own sink
