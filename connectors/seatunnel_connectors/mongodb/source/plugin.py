"""The MongoDB source."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

from pymongo.collection import Collection

from seatunnel_connectors.mongodb import client
from seatunnel_connectors.mongodb.client import Document
from seatunnel_connectors.mongodb.extended_json import parse_query
from seatunnel_connectors.mongodb.layout import ID, SAMPLE_SIZE, Layout, LayoutOptions
from seatunnel_connectors.mongodb.source.splits import find_ranges, within
from seatunnel_core import api
from seatunnel_core.api import ConfigError, DataError, Json, SourceSplit, Table, TableId, option
from seatunnel_core.kit.sql.row_filters import RowFilter
from seatunnel_core.kit.staging import ColumnsChangedError


class MongoSourceOptions(LayoutOptions):
    """The options of the MongoDB source."""

    aliases: ClassVar = {"matchQuery": "match.query"}
    ignored: ClassVar = ("partition.split-key", "cursor.no-timeout")

    uri: str = option(doc="Such as `mongodb://user:password@host:27017/?replicaSet=rs0`.")
    database: str = option(min_length=1, doc="The database.")
    collection: str = option(min_length=1, doc="The collection, or a view.")
    query: str = option("{}", key="match.query", doc='Which documents to read, such as `{status: "paid"}`.')
    projection: str = option("{}", key="match.projection", doc="Which fields, such as `{notes: 0}`.")
    split_size: int = option(64 << 20, key="partition.split-size", ge=1, doc="The bytes in one split.")
    fetch_size: int = option(8192, key="fetch.size", ge=1, doc="The most documents in one reply.")
    max_minutes: int = option(
        0,
        key="max.time-min",
        ge=0,
        doc="The most minutes that the server may work on a split. 0 is no limit.",
    )


class MongoSource(api.SimpleSource[MongoSourceOptions]):
    """Reads a MongoDB collection, in ranges of its ids."""

    keeps_watermarks = False
    as_table: Table | None = None
    """Set by a sink that has written the collection from this table."""

    def check_config(self) -> None:
        options = self.options
        self._hosts = client.hosts_of(options.uri, "uri")
        self._query = parse_query(options.query or "{}", "match.query")
        self._projection = parse_query(options.projection or "{}", "match.projection")
        self._name = TableId(options.collection, options.database)
        self._layout = Layout.of(self._name, options, options.declared)
        if self.as_table:
            self._layout = replace(self._layout, declared=self.as_table)
        self._found = self._layout
        """The layout that the next `prepare` starts from. The readers may have widened it."""
        self._lock = threading.Lock()
        self._must_read_all = self._has_adopted = False

    def get_tables(self) -> Sequence[Table]:
        return [self._layout.table]

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [client.dataset_of(self._hosts, self._name)]

    def get_row_filter(self) -> RowFilter | None:
        return RowFilter(self.options.query) if self._query else None

    def keep_private(self, table: TableId, columns: frozenset[str]) -> None:
        if ID in columns and (self.job.resume or self.is_incremental()):
            raise ConfigError(
                "`_id` is masked, but its values would be stored as the job's position. "
                "Use a batch job without resume."
            )

    def prepare(self) -> None:
        with self._connected() as collection:
            if self._name.name not in client.list_names(collection.database.client, self.options.database):
                raise client.no_collection(collection.database.client, self._name)
            if self._found.is_inferred and not self._has_adopted:
                is_sample = (self.may_start_again or self.is_previewed) and not self._must_read_all
                limit = SAMPLE_SIZE if is_sample else 0
                self._found = self._found.fitted_to(lambda: self._find(collection, limit=limit))
        self._layout = self._found

    def look_closer(self) -> bool:
        if self._must_read_all or not self._layout.is_inferred:
            return False
        self._must_read_all, before = True, self._layout
        self.prepare()
        return self._layout.table != before.table

    def get_findings(self) -> Json:
        return {"kinds": [list(pair) for pair in self._layout.kinds.items()]}

    def adopt_findings(self, findings: Json) -> None:
        if findings:
            self._found, self._has_adopted = replace(self._found, kinds=dict(findings["kinds"])), True

    def list_splits(self) -> Sequence[SourceSplit]:
        return [SourceSplit(str(self._name))]

    def divide(self, split: SourceSplit) -> Sequence[SourceSplit]:
        if self.job.parallelism == 1 and not self.job.resume:
            return ()  # one scan in the collection's own order is quickest
        with self._connected() as collection:
            if collection.name not in client.list_names(
                collection.database.client, self.options.database, "collection"
            ):
                return ()  # a view or a time series has no index of ids
            ranges = find_ranges(collection, self.options.split_size, self.job.parallelism)
        return [SourceSplit(f"{split.split_id} {n}", bounds, position=0) for n, bounds in enumerate(ranges)]

    def read_split(self, split: SourceSplit) -> api.SplitRows:
        """Yield the rows with no positions, since a collection in use never reads the same twice."""
        with self._connected() as collection:
            for documents in self._find(collection, within(split.spec) if split.spec else ()):
                if (wider := self._layout.widened(documents)) is not self._layout:
                    self._start_again(documents, wider)
                yield self._layout.to_rows(documents), None

    def _start_again(self, documents: Sequence[Document], wider: Layout) -> None:
        """Raise for documents that do not fit the columns, and need the `wider` layout."""
        name = next(name for name, kind in wider.kinds.items() if self._layout.kinds.get(name) != kind)
        with self._lock:
            self._found, self._must_read_all = self._found.widened(documents), True
        news = f"the field {name!r} of {self._name} is new, or has another type, in later documents"
        if self.may_start_again:
            raise ColumnsChangedError(f"{news}, so the load starts again with every field")
        raise DataError(f"{news}. Run the job again, or declare the fields in `schema`.")

    def _find(
        self, collection: Collection[Document], conditions: Sequence[Document] = (), limit: int = 0
    ) -> Iterator[list[Document]]:
        cursor = collection.find_raw_batches(
            {"$and": [self._query, *conditions]} if conditions else self._query,
            self._projection or self._layout.projection,
            batch_size=self.options.fetch_size,
            limit=limit,
            max_time_ms=self.options.max_minutes * 60_000 or None,
        )
        return client.decoded(cursor)

    @contextmanager
    def _connected(self) -> Iterator[Collection[Document]]:
        with client.translated_errors(), client.connect(self.options.uri) as connection:
            yield client.collection_of(connection, self._name)
