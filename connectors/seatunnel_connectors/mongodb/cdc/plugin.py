"""The MongoDB-CDC source."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from seatunnel_connectors.mongodb import client
from seatunnel_connectors.mongodb.cdc.capture import UNKNOWN, Capture, collections_of
from seatunnel_connectors.mongodb.cdc.log import Log, check_server, describe_time, find_end
from seatunnel_connectors.mongodb.cdc.options import MongoCdcOptions, Selection
from seatunnel_connectors.mongodb.cdc.position import Position, Tracked, recipe_of, time_of, token_after
from seatunnel_connectors.mongodb.cdc.reader import CdcReader, stop_time, time_at
from seatunnel_connectors.mongodb.layout import ID, SAMPLE_SIZE, Layout
from seatunnel_core import api
from seatunnel_core.api import Batch, ConfigError, Json, SourceSplit, Table, TableId
from seatunnel_core.kit.messages import warn_about_job
from seatunnel_core.kit.one_split import OneSplit
from seatunnel_core.kit.tables.comparing import FollowsLog
from seatunnel_core.kit.tables.positions import TablePositions

_HEARTBEAT_SECONDS = 15 * 60
_PEEK_SECONDS = 60


class MongoCdcSource(api.Source[MongoCdcOptions], TablePositions, FollowsLog):
    """Copies MongoDB collections, and then follows their changes."""

    lag_unit = "changes"
    _stored: Json = None

    def check_config(self) -> None:
        if self.job.full_refresh:  # with no snapshot, it would only empty the sinks
            self.options = self.options.model_copy(update={"startup": "initial"})
        options = self.options
        self._hosts = client.hosts_of(options.uri, "hosts")
        for mode, value, name in (
            (options.startup, options.startup_time, "startup"),
            (options.stop, options.stop_time, "stop"),
        ):
            if mode == "timestamp" and value is None:
                raise ConfigError(f"it needs {name}.timestamp. Add that.", option=f"{name}.mode")
        self._selection = selection = Selection(options)
        names = [TableId("*", selection.database)] if selection.patterns else selection.named
        self._layouts = [selection.layout_of(name) for name in names]
        for layout in self._layouts:
            if not (layout.is_inferred or ID in layout.declared.names):
                raise ConfigError(
                    "a delete has only the field `_id`. Add that to the fields.", option="schema"
                )

    def get_reach(self) -> api.Reach:
        return api.Reach.ONE_PROCESS  # the reader tells it of the columns that each commit has left

    def get_tables(self) -> Sequence[Table]:
        return [layout.table for layout in self._layouts]

    def list_tables(self) -> Sequence[TableId]:
        with self._connected() as connection:
            return [self._selection.layout_of(name).table.id for name in self._selection.find(connection)]

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        name = next((layout.collection for layout in self._layouts if layout.table.id == table.id), table.id)
        return [client.dataset_of(self._hosts, name)]

    def get_row_kinds(self) -> frozenset[api.RowKind]:
        return frozenset(api.RowKind)

    def get_boundedness(self) -> api.Boundedness:
        return api.Boundedness.UNBOUNDED if self.options.stop == "never" else api.Boundedness.BOUNDED

    def is_incremental(self) -> bool:
        return True

    def starts_from_now(self) -> bool:
        return self.options.startup == "latest"

    def keep_private(self, table: TableId, columns: frozenset[str]) -> None:
        if ID in columns:
            raise ConfigError("`_id` cannot be masked, since the stored resume token spells a document's id.")

    def begin_run(self, state_id: str, splits: Sequence[SourceSplit]) -> None:
        self._stored = splits[0].position if splits else None

    def prepare(self) -> None:
        with self._connected() as connection:
            check_server(connection)
            layouts = map(self._selection.layout_of, self._selection.find(connection))
            position = Position.restore(self._stored, layouts)
            if not position.tables:
                raise ConfigError(
                    "no collection matches the pattern. Check it, and the user's privileges.",
                    option="collection",
                )
            self._layouts = [self._layout_now(connection, tracked) for tracked in position.tables.values()]

    def _layout_now(self, connection: client.Client, tracked: Tracked) -> Layout:
        # A loaded collection has no columns if the job has lost its `schema`.
        if tracked.is_loaded and tracked.layout.table.columns:
            return tracked.layout
        return self._describe(connection, tracked.layout)

    def _describe(self, connection: client.Client, layout: Layout) -> Layout:
        """All of a collection is looked at before its copy, since some sinks take no new column midway."""
        name = layout.collection
        if not (listed := client.look_up(connection, name)):
            raise client.no_collection(connection, name)
        if listed["type"] != "collection":
            raise ConfigError(
                f"{name} is a {listed['type']}, which has no changes. Use the MongoDB source.",
                option="collection",
            )
        has_images = listed["options"].get("changeStreamPreAndPostImages", {}).get("enabled")
        if self.options.stop == "timestamp" and not has_images:
            message = (
                f"an updated document of {name} is read as it is now, and not as it was at stop.timestamp. "
                "Enable changeStreamPreAndPostImages on the collection."
            )
            warn_about_job(ConfigError(message, option="stop.mode"))
        if not layout.is_inferred:
            return layout
        limit = SAMPLE_SIZE if self.is_previewed or self.options.startup != "initial" else 0
        collection = client.collection_of(connection, name)
        layout = layout.fitted_to(
            lambda: client.decoded(
                collection.find_raw_batches(limit=limit, batch_size=self.options.batch_size)
            )
        )
        return layout if layout.kinds else replace(layout, kinds={ID: UNKNOWN})

    @contextmanager
    def _connected(self) -> Iterator[client.Client]:
        with client.translated_errors(), self.options.connect() as connection:
            yield connection

    # Runs

    def create_enumerator(self, context: api.EnumeratorContext) -> api.SourceSplitEnumerator:
        return OneSplit(context, self._first_split)

    def restore_enumerator(self, context: api.EnumeratorContext, state: Json) -> api.SourceSplitEnumerator:
        return OneSplit(context, self._first_split)

    def _first_split(self) -> SourceSplit:
        position = self._restore(None)
        if self.options.startup != "initial" and not self.is_previewed:
            with self._connected() as connection:
                is_from_now = self.options.startup == "latest"
                start = self._find_end(connection) if is_from_now else time_at(self.options.startup_time or 0)
                position.token = token_after(start)
                for name, tracked in position.tables.items():
                    identity = client.identity_of(client.look_up(connection, name))
                    position.tables[name] = Tracked(tracked.layout, start, identity, is_loaded=True)
        return position.to_split()

    def _restore(self, stored: Json) -> Position:
        """A stored position, with the columns that the sinks have been told of."""
        position = Position.restore(stored, self._layouts)
        for layout in self._layouts:
            position.tables[layout.collection] = replace(position.tables[layout.collection], layout=layout)
        return position

    def _follow_commit(self, position: Position) -> None:
        self._layouts = [tracked.layout for tracked in position.tables.values()]

    def create_reader(self, context: api.ReaderContext) -> api.SourceReader:
        may_start_again = self.may_start_again and self.job.mode is api.JobMode.STREAMING
        return CdcReader(
            self.options, context, self._restore, self._follow_commit, may_start_again=may_start_again
        )

    def get_lag(self, state: Json, splits: Sequence[SourceSplit]) -> int | None:
        if not splits or not (token := splits[0].position["token"]):
            return None
        with self._connected() as connection:
            position = Position.restore(
                splits[0].position, map(self._selection.layout_of, self._selection.find(connection))
            )
            if not position.tables or Capture(connection, position, 1).due:
                return None
            end = find_end(connection, next(iter(position.tables)))
            stop = stop_time(self.options, end)
            if self.options.stop == "timestamp" and time_of(token) >= stop:
                return 0
            with closing(Log(connection, self._selection, token)) as log:
                while not log.has_reached(end):
                    events = log.read(self.options.poll_size, end)
                    if count := sum(
                        any(name in position.tables for name in collections_of(e)) for e in events
                    ):
                        return count
        # With no run, an idle position would one day be older than the oplog.
        idle_seconds = (end - time_of(token)) >> 32
        return None if idle_seconds > (self.options.heartbeat / 1000 or _HEARTBEAT_SECONDS) else 0

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        lines = []
        for split in splits:
            for table, one in split.position["tables"].items():
                reached = one["since"] and max(one["since"], time_of(split.position["token"]))
                lines.append(
                    f"{table}: "
                    + (f"changes read up to {describe_time(reached)}" if reached else "not copied")
                )
        return "\n".join(lines) or "no collection read yet"

    # Positions of single tables

    def positioned_tables(self, state: Json, splits: Sequence[SourceSplit]) -> Collection[str]:
        position = Position.restore(splits[0].position if splits else None, self._layouts)
        return {str(tracked.layout.table.id) for tracked in position.tables.values() if tracked.is_loaded}

    def forget_tables(
        self, state: Json, splits: Sequence[SourceSplit], tables: Collection[str]
    ) -> tuple[Json, list[SourceSplit]]:
        [split] = splits
        kept = {table: one for table, one in split.position["tables"].items() if table not in tables}
        token = split.position["token"] if kept else None  # which may have expired
        return state, [replace(split, position=split.position | {"tables": kept, "token": token})]

    def reads_whole_in_one_epoch(self, *, has_position: bool) -> bool:
        return has_position or self.options.startup == "initial"

    def find_outdated(self, state: Json) -> Mapping[str, str]:
        stored = self._stored["tables"] if self._stored else {}
        recipes = {str(layout.table.id): recipe_of(layout) for layout in self._layouts}
        changed = (
            table for table, one in stored.items() if recipes.get(table, one["recipe"]) != one["recipe"]
        )
        return dict.fromkeys(changed, "its fields are now read in another way")

    # For `seatunnel verify`

    def create_plain_source(self) -> api.Source[MongoCdcOptions]:
        plain = _PlainSource(self.options, replace(self.job, mode=api.JobMode.BATCH))
        plain.left_out = self.left_out
        plain.layouts = [layout for layout in self._layouts if layout.table.id not in self.left_out]
        return plain

    def find_log_end(self) -> int:
        with self._connected() as connection:
            return self._find_end(connection)

    def _find_end(self, connection: client.Client) -> int:
        return find_end(connection, self._layouts[0].collection)

    def has_reached(self, splits: Sequence[SourceSplit], offset: int) -> bool:
        return any(time_of(split.position["token"] or token_after(0)) >= offset for split in splits)

    def peek(self, splits: Sequence[SourceSplit], receive: Callable[[Batch], None]) -> bool:
        position, deadline = self._restore(splits[0].position), time.monotonic() + _PEEK_SECONDS
        with self._connected() as connection:
            capture, end = Capture(connection, position, self.options.batch_size), self._find_end(connection)
            if capture.due or not position.token:
                return False
            with closing(Log(connection, self._selection, position.token)) as log:
                while not log.has_reached(end):
                    for element in capture.apply(log.read(self.options.poll_size, end)):
                        if not isinstance(element, Batch):
                            return False
                        receive(element)
                    if capture.due or time.monotonic() > deadline:
                        return False
        return True


class _PlainSource(api.SimpleSource[MongoCdcOptions]):
    """Reads the captured collections as they are now."""

    layouts: Sequence[Layout] = ()

    def get_tables(self) -> Sequence[Table]:
        return [layout.table for layout in self.layouts]

    def list_splits(self) -> Sequence[SourceSplit]:
        return [SourceSplit(str(layout.collection), number) for number, layout in enumerate(self.layouts)]

    def read_split(self, split: SourceSplit) -> api.SplitRows:
        layout = self.layouts[split.spec]
        with client.translated_errors(), self.options.connect() as connection:
            collection = client.collection_of(connection, layout.collection)
            for documents in client.decoded(collection.find_raw_batches(batch_size=self.options.batch_size)):
                yield layout.to_rows(documents), None
