"""The sink's primitives for the table-sink kit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

from pymongo.collection import Collection

from seatunnel_connectors.mongodb import client
from seatunnel_connectors.mongodb.client import Document, translated_errors
from seatunnel_connectors.mongodb.layout import ID
from seatunnel_connectors.mongodb.sink import writes
from seatunnel_connectors.mongodb.sink.gate import Gate
from seatunnel_connectors.mongodb.sink.markers import Markers
from seatunnel_connectors.mongodb.sink.options import MongoSinkOptions
from seatunnel_connectors.mongodb.sink.orders import Orders, pieces
from seatunnel_connectors.mongodb.sink.stage import DocumentStage
from seatunnel_core.api import (
    ConfigError,
    Table,
    TableId,
    Transaction,
    WriterContext,
)
from seatunnel_core.kit import TableMode
from seatunnel_core.kit.staging import StagingLostError
from seatunnel_core.kit.table_sink import Destination, Load, Marker, Stage, TableSink, Target

_Target = Target[MongoSinkOptions]


class Collections(Destination[MongoSinkOptions]):
    """A collection that the gate has built is published by a rename. Any other is written in pieces."""

    def __init__(self, sink: TableSink[MongoSinkOptions]) -> None:
        super().__init__(sink.options, sink.job)
        self._sink = sink
        self._client = client.connect(sink.options.uri, w="majority", readPreference="primary")

    @cached_property
    def _inputs(self) -> dict[TableId, list[Table]]:
        """The tables that go to each target."""
        inputs = defaultdict(list)
        for table in self._sink.tables:
            inputs[self._sink.locate(table)].append(table)
        return inputs

    def close(self) -> None:
        self._client.close()

    def _collection(self, name: TableId) -> Collection[Document]:
        return client.collection_of(self._client, name)

    # Looking at a target

    @translated_errors()
    def describe(self, target: TableId) -> dict[str, str] | None:
        return {} if client.look_up(self._client, target) else None

    @translated_errors()
    def has_rows(self, target: TableId) -> bool:
        return self._collection(target).find_one({}, {ID: 1}) is not None

    @translated_errors()
    def read_markers(self, target: TableId, transaction: Transaction) -> Sequence[Marker]:
        return Markers(self._client, target).read()

    def keeps_one_row_per_key(self, target: TableId, key: Sequence[str]) -> bool:
        return bool(key) and all(self._sink.options_for(table).upserts for table in self._inputs[target])

    @translated_errors()
    def check(self, target: _Target) -> None:
        if target.options.table_mode is TableMode.history and not client.has_transactions(self._client):
            raise ConfigError(
                "a history needs transactions, and so a replica set. One member is enough.",
                option="table_mode",
            )
        shapes = {(self._sink.key_of(one), ID in one.names) for one in self._inputs[target.id] if one.columns}
        if len(shapes) > 1:
            raise ConfigError(
                f"the tables that share {target.id} differ in their key, or in having an `_id`. "
                "Put ${table_name} in the collection's name."
            )
        if not (listed := client.look_up(self._client, target.id)):
            return
        if listed["type"] != "collection" or listed["options"].get("capped"):
            raise ConfigError(
                f"{target.id} is a view, a time series or capped, and takes no transaction. Write another.",
                option="collection",
            )

    # Staging

    def open_stage(self, target: _Target, name: str, context: WriterContext) -> Stage:
        return DocumentStage(self.job.storage / name, target, is_shared=len(self._inputs[target.id]) > 1)

    @translated_errors()
    def list_stages(self, prefix: str) -> Iterable[str]:
        hidden = (
            name for database in self._databases() for name in client.list_names(self._client, database)
        )
        return {*super().list_stages(prefix), *(name for name in hidden if name.startswith(prefix))}

    @translated_errors()
    def drop_stages(self, names: Sequence[str]) -> None:
        for database in self._databases():
            for name in set(names).intersection(client.list_names(self._client, database)):
                self._client[database].drop_collection(name)
        super().drop_stages(names)

    def _databases(self) -> set[str]:
        named = {str(target.database) for target in self._inputs} | {self.options.database}
        return {name for name in named if not set(name) & set("$*")}

    # Committing

    @translated_errors()
    def prepare(self, target: _Target, load: Load) -> Load:
        Markers(self._client, target.id).create()
        return Gate(self._client, self.job.storage, target, load).prove()

    @translated_errors()
    def publish(self, load: Load, marker: Marker) -> None:
        orders, markers = Orders(**load.details), Markers(self._client, load.target)
        if (done := markers.rows_done(marker)) is None:
            return
        if orders.built and self._rename(load, *orders.built):
            markers.advance(marker, 0, None, lambda session: None)
            return
        apply = partial(
            writes.apply,
            self._collection(load.target),
            orders,
            may_be_applied=not client.has_transactions(self._client),
        )
        waiting = pieces(self.job.storage, load, done)
        piece = next(waiting, None)
        if piece is None:
            markers.advance(marker, done, None, lambda session: None)
        while piece:
            (start, rows), piece = piece, next(waiting, None)
            if not markers.advance(marker, start, piece[0] if piece else None, partial(apply, start, rows)):
                self.publish(load, marker)  # another run has done this piece, and may have died after it
                return

    def _rename(self, load: Load, hidden_name: str, identity: str) -> bool:
        """Put a built collection in its target's place. False if another job has created that meanwhile."""
        listed = client.look_up(self._client, load.target)
        if client.identity_of(listed) == identity:
            return True
        if listed and not load.overwrites:
            return False
        hidden = replace(load.target, name=hidden_name)
        if client.identity_of(client.look_up(self._client, hidden)) != identity:
            raise StagingLostError(load.target, hidden)
        self._collection(hidden).rename(load.target.name, dropTarget=load.overwrites)
        return True
