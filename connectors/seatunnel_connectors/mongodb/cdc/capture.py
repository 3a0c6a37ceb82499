"""Turns snapshots and change events into rows and events, and keeps the position up with them."""

from __future__ import annotations

import datetime as dt
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.mongodb import client
from seatunnel_connectors.mongodb.cdc.log import find_end, read_after, read_snapshot
from seatunnel_connectors.mongodb.cdc.position import Position, Tracked, number_of, token_after
from seatunnel_connectors.mongodb.client import Document
from seatunnel_connectors.mongodb.kinds import JSON, column_for, may_round, respells
from seatunnel_connectors.mongodb.layout import ID, Layout
from seatunnel_core.api import BadRow, Batch, Event, RowKind, SchemaChange, TableId, Truncate
from seatunnel_core.kit.arrays import row_numbers

log = logging.getLogger("seatunnel")

UNKNOWN = "unknown"
"""The kind of `_id` in a collection that has had no document. Its column is text, and stays so."""
Element: TypeAlias = Batch | BadRow | Event
_GONE = "collection %s is gone. Its copies stay, but lack any update that was still to be looked up in it"
_WRITES = ("insert", "update", "replace", "delete")


class _Change(NamedTuple):
    kind: RowKind
    document: Document
    time: dt.datetime


class Capture:
    """The captured collections, as one reader follows them."""

    def __init__(self, connection: client.Client, position: Position, batch_size: int) -> None:
        self.position = position
        self.due = dict.fromkeys(name for name in position.tables if self._needs_copy(connection, name))
        """The collections to copy before the next change is read."""
        self._connection = connection
        self._batch_size = batch_size

    def _needs_copy(self, connection: client.Client, name: TableId) -> bool:
        """One that has another UUID was dropped and made again, or is on another server."""
        tracked, identity = self.position.tables[name], client.identity_of(client.look_up(connection, name))
        return identity is not None and (tracked.since is None or identity != tracked.identity)

    def copy(self, name: TableId) -> Iterator[Element]:
        """Take a snapshot of a due collection, after a truncate if the sinks have rows of it."""
        del self.due[name]
        position, at = self.position, find_end(self._connection, name)
        if not (identity := client.identity_of(client.look_up(self._connection, name))):
            return
        earlier = position.tables[name]
        position.token = position.token or token_after(at)
        position.tables[name] = Tracked(earlier.layout, at, identity, is_loaded=True)
        collection = client.collection_of(self._connection, name)
        if earlier.is_loaded:
            log.warning(
                "collection %s has changed in a way that the log does not show, and is copied again", name
            )
            yield Truncate(earlier.layout.table)
            if earlier.layout.is_inferred and earlier.layout.kinds.get(ID) != UNKNOWN:
                read = partial(read_after, collection, [], at, self._batch_size)
                yield from self._reshape(name, earlier.layout.fitted_to(read))
        log.info("taking a snapshot of %s", name)
        for documents in read_snapshot(collection, at, self._batch_size):
            yield from self._widen(name, documents)
            if name in self.due:
                return
            yield from position.tables[name].layout.to_rows(documents)

    def apply(self, events: Sequence[Document]) -> Iterator[Element]:
        """The rows of some events, table by table."""
        writes: dict[TableId, list[Document]] = defaultdict(list)
        for event in events:
            for name in collections_of(event):
                if (tracked := self.position.tables.get(name)) is None:
                    continue
                if tracked.since is not None and number_of(event["clusterTime"]) <= tracked.since:
                    continue
                if tracked.since is not None and event["operationType"] in _WRITES:
                    writes[name].append(event)
                    continue
                if event["operationType"] in ("drop", "rename") and name == collections_of(event)[0]:
                    log.warning(_GONE, name)
                self._copy_again(name)
        for name, own in writes.items():
            changes = self._changes_of(name, own)
            documents = [change.document for change in changes]
            yield from self._widen(name, documents)
            layout = self.position.tables[name].layout
            if name not in self.due or layout.widened(documents) is layout:  # or else its copy brings them
                yield from self._rows_of(layout, changes, documents)

    def _copy_again(self, name: TableId) -> None:
        self.position.tables[name] = replace(self.position.tables[name], since=None)
        self.due[name] = None

    def _changes_of(self, name: TableId, events: Sequence[Document]) -> list[_Change]:
        lacking = [
            event for event in events if event["operationType"] == "update" and not event.get("fullDocument")
        ]
        current = self._look_up(name, lacking) if lacking else {}
        changes = []
        for event in events:
            key, time = {ID: event["documentKey"][ID]}, event["wallTime"]
            document = event.get("fullDocument") or current.get(repr(key[ID]))
            if event["operationType"] == "insert":
                changes.append(_Change(RowKind.INSERT, event["fullDocument"], time))
            elif event["operationType"] == "delete":
                changes.append(_Change(RowKind.DELETE, key, time))
            elif document:  # if not, its delete is still to come
                changes += [
                    _Change(RowKind.UPDATE_BEFORE, key, time),
                    _Change(RowKind.UPDATE_AFTER, document, time),
                ]
        return changes

    def _look_up(self, name: TableId, events: Sequence[Document]) -> dict[str, Document]:
        """The documents as they are now, for updates of which the server has kept no image."""
        pipeline = [{"$match": {ID: {"$in": [event["documentKey"][ID] for event in events]}}}]
        collection, after = client.collection_of(self._connection, name), number_of(events[-1]["clusterTime"])
        replies = read_after(collection, pipeline, after, self._batch_size)
        return {repr(document[ID]): document for documents in replies for document in documents}

    def _widen(self, name: TableId, documents: Sequence[Document]) -> Iterator[SchemaChange]:
        """Make room for these documents, or else have the collection copied again."""
        earlier = self.position.tables[name].layout
        layout = widened(earlier, documents)
        known = {field: kind for field, kind in earlier.kinds.items() if kind != UNKNOWN}
        if respells(known, layout.kinds) or may_round(known, layout.kinds):
            self._copy_again(name)
        else:
            yield from self._reshape(name, layout)

    def _reshape(self, name: TableId, layout: Layout) -> Iterator[SchemaChange]:
        tracked = self.position.tables[name]
        if layout is not tracked.layout:
            self.position.tables[name] = replace(tracked, layout=layout)
            yield SchemaChange(layout.table)

    def _rows_of(
        self, layout: Layout, changes: Sequence[_Change], documents: Sequence[Document]
    ) -> Iterator[Element]:
        kinds = pa.array([change.kind for change in changes], pa.int8())
        times = pa.array([change.time for change in changes], pa.timestamp("ms")).cast(pa.int64())
        sequences = pc.add(row_numbers(len(changes)), self.position.changes + 1)
        self.position.changes += len(changes)

        def finish(batch: Batch, rows: slice) -> Batch:
            batch = replace(batch, kinds=kinds[rows], event_times=times[rows], sequences=sequences[rows])
            removals, data = batch.removals(), batch.data
            if not removals.true_count:
                return batch
            if layout.whole:
                index = data.schema.get_field_index(layout.whole)
                data = data.set_column(index, layout.whole, pc.if_else(removals, None, data[index]))
            return replace(
                batch, data=data, unchanged={name: removals for name in layout.table.names if name != ID}
            )

        return layout.to_rows(documents, finish)


def widened(layout: Layout, documents: Sequence[Document]) -> Layout:
    """Do as `Layout.widened`, but keep a key as text that began so. Few sinks can give a key another type."""
    if layout.kinds.get(ID) != UNKNOWN or not documents:
        return layout.widened(documents)
    found = replace(layout, kinds={}).widened(documents)
    is_text = pa.types.is_string(column_for(ID, found.kinds[ID]).type)
    return found if is_text else replace(found, kinds={**found.kinds, ID: JSON})


def collections_of(event: Document) -> list[TableId]:
    """The collection that an event is about and, after a rename, its new name."""
    places = (event.get(side, {}) for side in ("ns", "to"))
    return [TableId(place["coll"], place["db"]) for place in places if "coll" in place]
