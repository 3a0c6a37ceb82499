"""The commit markers, and the steps by which a commit moves one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pymongo import ReadPreference, WriteConcern
from pymongo.client_session import ClientSession
from pymongo.errors import CollectionInvalid
from pymongo.read_concern import ReadConcern

from seatunnel_connectors.mongodb.client import Client, Document, has_transactions
from seatunnel_core.api import TableId
from seatunnel_core.kit.continuity import check_marker_format
from seatunnel_core.kit.table_sink import Marker

COLLECTION = "_seatunnel_commits"
FORMAT_VERSION = 1


class Markers:
    """The markers of one collection, one for each scope. They are in the same database."""

    def __init__(self, connection: Client, target: TableId) -> None:
        self._connection = connection
        self._target = target
        self._held = connection[str(target.database)][COLLECTION]

    def create(self) -> None:
        """Create their collection if it is missing. A transaction over several shards cannot."""
        if self._connection.is_mongos:
            with suppress(CollectionInvalid):
                self._held.database.create_collection(COLLECTION)

    def read(self) -> list[Marker]:
        """Those of the commits that are complete."""
        found = map(self._checked, self._held.find({"_id.collection": self._target.name}))
        complete = (one for one in found if "commit" in one)
        return [
            Marker(one["_id"]["scope"], one["commit"][0], one["commit"][1], one["lineage"])
            for one in complete
        ]

    def rows_done(self, marker: Marker, session: ClientSession | None = None) -> int | None:
        """How many rows of a commit are applied. None if it is complete, or a later one has begun."""
        one = self._checked(self._held.find_one(self._id_of(marker), session=session) or {})
        own = [marker.token, marker.epoch]
        if one.get("commit", []) >= own or one.get("begun", []) > own:
            return None
        return int(one["rows"]) if one.get("begun") == own else 0

    def advance(
        self, marker: Marker, start: int, stop: int | None, work: Callable[[ClientSession | None], None]
    ) -> bool:
        """Do the work that takes a commit from row `start` to row `stop`, or with None to its end.

        Where the server has transactions, the work and its record are one. Returns False, having done
        nothing, if another run has got further.
        """
        own = [marker.token, marker.epoch]
        record = {"commit": own, "lineage": marker.lineage} if stop is None else {"begun": own, "rows": stop}

        def step(session: ClientSession | None) -> bool:
            if self.rows_done(marker, session) != start:
                return False
            work(session)
            change = {"$set": {**record, "format": FORMAT_VERSION}}
            self._held.update_one(self._id_of(marker), change, upsert=True, session=session)
            return True

        if not has_transactions(self._connection):
            return step(None)
        with self._connection.start_session() as session:
            return session.with_transaction(
                step, ReadConcern("local"), WriteConcern("majority"), ReadPreference.PRIMARY
            )

    def _id_of(self, marker: Marker) -> Document:
        return {"_id": {"collection": self._target.name, "scope": marker.scope}}

    def _checked(self, one: dict[str, Any]) -> dict[str, Any]:
        check_marker_format(
            one.get("format", FORMAT_VERSION), FORMAT_VERSION, f"{self._target.database}.{COLLECTION}"
        )
        return one
