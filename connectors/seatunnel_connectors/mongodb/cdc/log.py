"""Reads a change stream from a token on, and documents as they were at a time."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pymongo.change_stream import ChangeStream
from pymongo.collection import Collection
from pymongo.errors import OperationFailure

from seatunnel_connectors.mongodb import client
from seatunnel_connectors.mongodb.cdc.options import Selection
from seatunnel_connectors.mongodb.cdc.position import cluster_time, number_of, time_of, token_after
from seatunnel_connectors.mongodb.client import Document
from seatunnel_connectors.mongodb.source.splits import compare_id
from seatunnel_core.api import ConfigError, DataError, TableId

log = logging.getLogger("seatunnel")

_POLL_SECONDS = 0.2
_HISTORY_LOST = (136, 286)
_SNAPSHOT_GONE = (239, 246)
_OLDEST_WIRE_VERSION = 17  # that of MongoDB 6.0


def check_server(connection: client.Client) -> None:
    """Raise ConfigError unless the server has the change streams that we need."""
    if not client.has_transactions(connection):
        raise ConfigError(
            "a standalone server has no change streams. Start it with --replSet: one member is enough.",
            option="hosts",
        )
    if connection.admin.command("hello")["maxWireVersion"] < _OLDEST_WIRE_VERSION:
        raise ConfigError("change capture needs MongoDB 6.0 or later.", option="hosts")


def find_end(connection: client.Client, name: TableId) -> int:
    """The time of the last write that a majority has. `name` is any collection that the user may read."""
    reply = connection[str(name.database)].command(
        "find", name.name, filter={"_id": {"$in": []}}, readConcern={"level": "snapshot"}
    )
    if connection.is_mongos:  # the shard that has answered may be behind the others
        return number_of(reply["$clusterTime"]["clusterTime"])
    return number_of(reply["cursor"].get("atClusterTime") or reply["operationTime"])  # if it is missing


def read_snapshot(collection: Collection[Document], at: int, batch_size: int) -> Iterator[list[Document]]:
    """The documents as they were at a time, for as long as the server keeps that, and then as they are."""
    by_id: list[Document] = [{"$sort": {"_id": 1}}]
    rest = by_id
    try:
        concern = {"level": "snapshot", "atClusterTime": cluster_time(at)}
        cursor = collection.aggregate_raw_batches(by_id, batchSize=batch_size, readConcern=concern)
        for documents in client.decoded(cursor):
            yield documents
            rest = [{"$match": compare_id("$gt", documents[-1]["_id"])}, *by_id]
    except OperationFailure as error:
        if error.code not in _SNAPSHOT_GONE:
            raise
        log.info(
            "the server has let the snapshot of %s go, so its changes will be applied again",
            collection.full_name,
        )
        yield from read_after(collection, rest, at, batch_size)


def read_after(
    collection: Collection[Document], pipeline: Sequence[Document], after: int, batch_size: int
) -> Iterator[list[Document]]:
    """Documents that have every change up to a time, even if a secondary gives them."""
    concern = {"level": "majority", "afterClusterTime": cluster_time(after)}
    return client.decoded(
        collection.aggregate_raw_batches(pipeline, batchSize=batch_size, readConcern=concern)
    )


class Log:
    """An open change stream.

    It starts at its token's time and passes over what is read, since the server would refuse a token whose
    event is of a collection that the job no longer names.
    """

    def __init__(self, connection: client.Client, selection: Selection, token: str) -> None:
        self.token = token
        self._watched = (
            connection.get_database(selection.database, client.CODEC) if selection.database else connection
        )
        self._is_sharded = connection.is_mongos
        self._pipeline = _pipeline(selection)
        self._ahead: Document | None = None
        """The next event, by which a transaction's end is known."""
        with self._refusing_gaps():
            self._stream = self._watch(start_at_operation_time=cluster_time(time_of(token)))

    def _watch(self, **start: object) -> ChangeStream[Document]:
        wait = int(_POLL_SECONDS * 1000)
        return self._watched.watch(self._pipeline, "whenAvailable", max_await_time_ms=wait, **start)  # type: ignore[arg-type]

    @property
    def in_transaction(self) -> bool:
        """Whether more of the last event's transaction is to come. All its events have one time."""
        return self._ahead is not None and time_of(_token_of(self._ahead)) == time_of(self.token)

    def has_reached(self, end: int) -> bool:
        """Whether every change up to and including this time is read."""
        if self._is_sharded:  # another shard may still have an event of the very same time
            return self.token >= token_after(end)
        return time_of(self.token) > end or (time_of(self.token) == end and not self.in_transaction)

    def read(self, limit: int, until: float = math.inf) -> list[Document]:
        """The next events that come within a moment, none of them later than `until`."""
        events: list[Document] = []
        # An epoch can end only between transactions, so a read that began inside one stops at its end.
        until = min(until, time_of(self.token)) if self.in_transaction else until
        deadline = time.monotonic() + _POLL_SECONDS
        with self._refusing_gaps():
            while event := self._ahead or self._next():
                self._ahead = event
                if time_of(_token_of(event)) > until:
                    self.token = max(self.token, token_after(int(until)))
                    return events
                if len(events) >= limit or (events and time.monotonic() > deadline):
                    return events
                events.append(event)
                self.token, self._ahead = _token_of(event), None
        # The log moves on with other collections' writes, and a position that stayed would fall off its end.
        if scanned := self._stream.resume_token:
            beyond = token_after(int(until)) if until < math.inf else scanned["_data"]
            self.token = max(self.token, min(scanned["_data"], beyond))
        return events

    def _next(self) -> Document | None:
        while event := self._stream.try_next():
            if event["operationType"] == "invalidate":  # the database is dropped, which ends the stream
                self._stream = self._watch(start_after=event["_id"])
            elif _token_of(event) > self.token:
                return event
        return None

    def close(self) -> None:
        """Close the stream."""
        self._stream.close()

    @contextmanager
    def _refusing_gaps(self) -> Iterator[None]:
        try:
            yield
        except OperationFailure as error:
            if error.code not in _HISTORY_LOST:
                raise
            raise DataError(
                f"the oplog no longer goes back to {describe_time(time_of(self.token))}, so the changes "
                "since then cannot be read. Take a new snapshot with `seatunnel run --full-refresh`, and "
                "give the oplog more room."
            ) from None


def describe_time(number: int) -> str:
    """A time for people."""
    return f"{cluster_time(number).as_datetime():%Y-%m-%d %H:%M:%S} UTC"


def _token_of(event: Document) -> str:
    return str(event["_id"]["_data"])


def _pipeline(selection: Selection) -> list[Document]:
    # The description of an update could take an event with a large document past 16 MB.
    pipeline: list[Document] = [{"$project": {"updateDescription": 0}}]
    if selection.patterns:  # they are Python's, so we match them ourselves
        return pipeline
    names = {"$in": [name.name for name in selection.named]}
    return [
        {"$match": {"$or": [{"ns.coll": names}, {"to.coll": names}, {"operationType": "invalidate"}]}},
        *pipeline,
    ]
