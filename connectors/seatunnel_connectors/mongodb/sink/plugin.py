"""The MongoDB sink."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from seatunnel_connectors.mongodb import client
from seatunnel_connectors.mongodb.kinds import MIXED, kind_of
from seatunnel_connectors.mongodb.layout import ID
from seatunnel_connectors.mongodb.sink.destination import Collections
from seatunnel_connectors.mongodb.sink.options import MongoSinkOptions
from seatunnel_connectors.mongodb.sink.values import stored_type
from seatunnel_connectors.mongodb.source.plugin import MongoSource, MongoSourceOptions
from seatunnel_core import api
from seatunnel_core.api import ConfigError, Table, TableId
from seatunnel_core.kit import ColumnChange, TableMode
from seatunnel_core.kit.table_sink import TableSink
from seatunnel_core.kit.tables.modes import end_column


class MongoSink(TableSink[MongoSinkOptions]):
    """Writes a document for each row to MongoDB, exactly once."""

    noun = "collection"
    targets_appear_by_writing = True
    stages_take_every_change = True

    def check_config(self) -> None:
        self._hosts = client.hosts_of(self.options.uri, "uri")
        if "${" in self.options.uri:
            raise ConfigError(
                "it cannot depend on the table. Put that in `database` or `collection`.", option="uri"
            )

    def get_capabilities(self) -> api.Capabilities:
        return replace(
            super().get_capabilities(),
            column_changes=frozenset(ColumnChange) - {ColumnChange.RENAME},
            table_modes=frozenset(TableMode),
        )

    def can_combine_again(self, transaction: api.Transaction) -> bool:
        return True

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [client.dataset_of(self._hosts, self.locate(table))]

    def locate(self, table: Table) -> TableId:
        options = self.options_for(table)
        return TableId(options.collection, options.database)

    def check_table(self, table: Table) -> None:
        super().check_table(table)
        options, key = self.options_for(table), self.key_of(table)
        if options.upsert and not key:
            raise ConfigError("it needs primary-key. Add that.", option="upsert-enable")
        if options.table_mode is TableMode.history and ID in table.names:
            raise ConfigError(
                f"the versions of a row of table {table.id} cannot share an `_id`. Rename that column.",
                option="table_mode",
            )
        # An update takes a dot for a path, and a `$` for an operator.
        for name in table.names if key and not options.table_mode else key:
            if not name or "." in name or name.startswith("$"):
                raise ConfigError(f"the column {name!r} cannot be updated by that name. Rename it.")
        for column in table.columns:
            if kind_of(column) == MIXED:
                raise ConfigError(
                    f"the field {column.name!r} of table {table.id} has several types, which would all "
                    "become strings. Set mixed_types = json on the source."
                )

    def create_source(self, table: Table) -> MongoSource:
        options, ended = self.options_for(table), end_column(self.get_table_mode(table))
        given = {name: getattr(options, name) for name in ("uri", "database", "collection")}
        given["match.query"] = json.dumps({ended: None} if ended else {})
        source = MongoSource(MongoSourceOptions.model_validate(given), self.job)
        source.as_table = replace(
            table, columns=tuple(replace(c, type=stored_type(c.type)) for c in table.columns)
        )
        return source

    def connect(self) -> Collections:
        return Collections(self)
