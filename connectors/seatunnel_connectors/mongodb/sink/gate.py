"""Proves one collection's load before the decision, and does all of the work that no reader can see."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import bson
import pyarrow as pa
import pyarrow.compute as pc
from pymongo.collection import Collection
from pymongo.errors import DuplicateKeyError

from seatunnel_connectors.mongodb import client
from seatunnel_connectors.mongodb.client import Document
from seatunnel_connectors.mongodb.layout import ID, Layout
from seatunnel_connectors.mongodb.sink import writes
from seatunnel_connectors.mongodb.sink.options import MongoSinkOptions
from seatunnel_connectors.mongodb.sink.orders import Orders, pieces, staged_rows
from seatunnel_connectors.mongodb.sink.stage import DocumentStage, encode_keys
from seatunnel_core.api import Batch, ConfigError, DataError
from seatunnel_core.kit import TableMode
from seatunnel_core.kit.table_sink import Load, Staged, Target
from seatunnel_core.kit.tables.modes import VALID_FROM, end_column


class Gate:
    """A new or replaced collection is built under a hidden name. A load into any other is rehearsed."""

    def __init__(
        self, connection: client.Client, storage: Path, target: Target[MongoSinkOptions], load: Load
    ) -> None:
        self._client = connection
        self._storage = storage
        self._target = target
        self._load = load
        self._collection = client.collection_of(connection, target.id)
        self._ended = end_column(target.options.table_mode)
        digest = hashlib.sha256(str(target.id).encode()).hexdigest()[:12]
        self._hidden = replace(target.id, name=f"_seatunnel_{target.transaction.name}_{digest}")
        listed = None if target.modes.recreates else client.look_up(connection, target.id)
        self._settings: Mapping[str, Any] = listed["options"] if listed else {}
        indexes = self._collection.list_indexes() if listed else ()
        self._indexes = [index for index in indexes if index["name"] != "_id_"]

    def prove(self) -> Load:
        """The load with its orders. Raises for whatever the server would refuse."""
        target, mode = self._target, self._target.options.table_mode
        truncated_at = self._find_truncate()
        is_whole = self._load.overwrites or truncated_at is not None
        replaces = is_whole and not self._ended and self._must_replace(truncated_at)
        is_new = replaces or not target.exists
        orders = Orders(
            key=list(target.key),
            mode=mode.value if mode else None,
            now=int((target.transaction.began or time.time()) * 1000),
            only_adds=self._only_adds(is_new=is_new),
            id_base=None if ID in target.table.names else f"{int(time.time()):08x}00{os.urandom(7).hex()}",
            has_unique_index=any(index.get("unique") for index in self._indexes),
            first_row=(truncated_at or 0) if replaces else 0,
        )
        if is_whole and self._ended:
            removals = self._stage_removals(truncated_at or 0)
            self._load = replace(self._load, stages=[*self._load.stages, removals])
        if is_new:
            orders = replace(orders, built=[self._hidden.name, self._build(orders)])
        else:
            _index_key(self._collection, orders)
            self._rehearse(orders)
        return replace(self._load, overwrites=replaces, details=asdict(orders))

    def _find_truncate(self) -> int | None:
        """The number of the first row after the last truncate, if there was one."""
        points = [stage.details["truncated_at"] for stage in self._load.stages]
        if len(points) > 1 and any(point is not None for point in points):
            raise DataError("the table was truncated while several subtasks wrote it. Set parallelism = 1.")
        return points[0] if points else None

    def _only_adds(self, *, is_new: bool) -> bool:
        has_changes = any(stage.details["has_changes"] for stage in self._load.stages)
        if self._ended or (self._target.key and has_changes):
            return False
        if not (self._target.key and self._target.options.upserts):
            return True
        if not is_new:
            return False
        keys = self._staged_keys()  # an insert is several times quicker than an upsert
        return bool(pc.count_distinct(keys).as_py() == len(keys))

    def _staged_keys(self) -> pa.ChunkedArray:
        # They are copied, or each would keep its batch's documents in memory.
        keys = [pa.concat_arrays([rows["key"]]) for rows in staged_rows(self._storage, self._load)]
        return pa.chunked_array(keys, pa.large_binary())

    def _stage_removals(self, start: int) -> Staged:
        """A last stage, with a delete for each key that the rows from number `start` on lack."""
        name = f"{self._hidden.name}_removals"
        with closing(DocumentStage(self._storage / name, self._target, is_shared=False)) as stage:
            # An input with no columns has no key, and every document matches an empty one.
            every = pa.chunked_array([[bson.encode({})]], pa.large_binary())
            stage.remove_all(self._absent_keys(start) if self._target.key else every)
            return Staged(name, {}, stage.finish())

    def _absent_keys(self, start: int) -> pa.ChunkedArray:
        target, staged = self._target, self._staged_keys()
        layout = Layout(target.id, target.table.select(list(target.key)))
        held = staged[:start].chunks
        cursor = self._collection.find_raw_batches({str(self._ended): None}, layout.projection)
        for documents in client.decoded(cursor):
            for rows in layout.to_rows(documents):
                if not isinstance(rows, Batch):
                    raise DataError(f"in {target.id}, {rows.origin} has a key of another type. Remove it.")
                held.append(encode_keys(rows, target.options))
        keys = pa.chunked_array(held, pa.large_binary())
        return keys.filter(pc.invert(pc.is_in(keys, staged[start:])))

    def _must_replace(self, truncated_at: int | None) -> bool:
        """A rename would end a collection's sharding, so such a one can be filled only while it is empty."""
        name, database = self._target.id, self._collection.database
        is_routed = self._target.exists and self._client.is_mongos
        if not (is_routed and database.command("collStats", name.name).get("sharded")):
            return True
        if truncated_at or self._collection.find_one({}, {ID: 1}):
            raise ConfigError(f"{name} is sharded, and cannot be replaced in one step. Empty it first.")
        return False

    def _build(self, orders: Orders) -> str:
        """Apply the load to a hidden collection with the target's settings and indexes. Returns its UUID."""
        hidden = client.collection_of(self._client, self._hidden)
        hidden.drop()
        hidden.database.command("create", hidden.name, **self._settings)
        if not orders.only_adds:  # if not, the indexes are quicker to make afterwards
            self._index(hidden, orders)
        for start, rows in pieces(self._storage, self._load, orders.first_row):
            writes.apply(hidden, orders, start, rows)
        self._index(hidden, orders)
        return str(client.identity_of(client.look_up(self._client, self._hidden)))

    def _index(self, hidden: Collection[Document], orders: Orders) -> None:
        try:
            if self._indexes:
                hidden.database.command("createIndexes", hidden.name, indexes=self._indexes)
        except DuplicateKeyError as error:
            raise DataError(f"a row for {self._target.id} {writes.describe_fault(error.details)}") from None
        _index_key(hidden, orders)

    def _rehearse(self, orders: Orders) -> None:
        """Have the server refuse now what it would refuse in the commit."""
        has_rules = self._settings.get("validator") or orders.has_unique_index
        ids_may_clash = orders.id_base is None and (orders.only_adds or list(orders.key) != [ID])
        if not (has_rules or ids_may_clash):
            return
        if orders.only_adds:  # for rows that clash with each other
            self._build(orders)
            client.collection_of(self._client, self._hidden).drop()
        has_transactions = client.has_transactions(self._client)
        for start, rows in pieces(self._storage, self._load, 0):
            if has_transactions:
                # An earlier piece may free the very value that seems to be taken.
                excused = [writes.DuplicateError] if start and not orders.only_adds else []
                with self._client.start_session() as session, suppress(*excused):
                    session.start_transaction()  # which ends with the session, undone
                    writes.apply(self._collection, orders, start, rows, session)
            elif orders.only_adds and ids_may_clash:
                writes.refuse_known_ids(self._collection, start, rows)


def _index_key(collection: Collection[Document], orders: Orders) -> None:
    """Create an index of the key if none serves. Without one, each change would scan the collection."""
    key: Sequence[str] = orders.key
    if not key or ID in key:
        return
    whole = (index for index in collection.list_indexes() if "partialFilterExpression" not in index)
    if not any(set(list(index["key"])[: len(key)]) == set(key) for index in whole):
        collection.create_index([*key, VALID_FROM] if orders.mode == TableMode.history else list(key))
