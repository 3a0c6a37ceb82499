"""The options of the MongoDB sink."""

from __future__ import annotations

from typing import ClassVar

from seatunnel_core.api import option
from seatunnel_core.kit.table_sink import TableSinkOptions


class MongoSinkOptions(TableSinkOptions):
    """The options of the MongoDB sink."""

    aliases: ClassVar = {"primary-key": "primary_keys", "upsert-key": "primary_keys"}
    ignored: ClassVar = ("schema", "transaction", "buffer-flush.*", "retry.*")

    uri: str = option(doc="Such as `mongodb://user:password@host:27017/?replicaSet=rs0`.")
    database: str = option(min_length=1, doc="The database.")
    collection: str = option("${table_name}", min_length=1, doc="The collection.")
    upsert: bool = option(
        False, key="upsert-enable", doc="Whether an insert, too, goes to the document with its key."
    )
    write_nulls: bool = option(
        True, doc="If false, a NULL gives no field. A key with no table mode always writes them."
    )
    cut_to_milliseconds: bool = option(
        False,
        doc="Drop the rest of a finer timestamp, which a date in BSON cannot hold. If false, it is refused.",
    )

    @property
    def upserts(self) -> bool:
        """Whether there is one document for each key."""
        return self.upsert or self.table_mode is not None
