"""The options of MongoDB-CDC, and the collections that they select."""

from __future__ import annotations

import re
from typing import ClassVar, Literal

from pydantic import SecretStr

from seatunnel_connectors.mongodb import client
from seatunnel_connectors.mongodb.layout import Layout, LayoutOptions
from seatunnel_core.api import ConfigError, Options, SchemaOptions, TableId, option

_NAME = re.compile(r"[^\\^$*+?()\[\]{}|]+")
_SYSTEM_DATABASES = ("admin", "config", "local")
_OWN_COLLECTIONS = ("system.", "_seatunnel_")


class TableOptions(Options):
    """One entry of `tables_configs`."""

    declared: SchemaOptions = option(key="schema", doc="The fields of one collection.")


class MongoCdcOptions(LayoutOptions):
    """The options of MongoDB-CDC."""

    ignored: ClassVar = ("poll.await.time.ms", "incremental.*", "exactly_once", "debezium.*")
    unsupported: ClassVar = {
        "format": "default",
        "debezium.field.exclude.list": "",
        "debezium.field.renames": "",
        "debezium.skipped.operations": "none",
        "debezium.snapshot.collection.filter.overrides": "",
        "debezium.cursor.pipeline": "",
        "debezium.pipeline": "",
        "debezium.copy.existing.pipeline": "",
    }

    hosts: str = option(doc="`host:port`, several of them with commas, or a `mongodb://` URI.")
    username: str | None = option(None, doc="The user.")
    password: SecretStr | None = option(None, doc="The user's password.")
    connection_options: str = option("", key="connection.options", doc="Such as `replicaSet=rs0&tls=true`.")
    databases: list[str] = option([], key="database", doc="Keep the patterns to these databases.")
    collections: list[str] = option(
        key="collection", min_length=1, doc="Each is `database.collection`, or a regular expression for that."
    )
    tables: list[TableOptions] = option(
        [], key="tables_configs", doc="A block with a `schema` for each of `collection`."
    )
    startup: Literal["initial", "latest", "timestamp"] = option(
        "initial", key="startup.mode", doc="A snapshot first; or none, and from now or from that time."
    )
    startup_time: int | None = option(
        None, key="startup.timestamp", ge=0, lt=2**32 * 1000, doc="In milliseconds since 1970."
    )
    stop: Literal["never", "latest", "timestamp"] = option(
        "never", key="stop.mode", doc="With `latest`, a run ends where the log ended when it began."
    )
    stop_time: int | None = option(
        None, key="stop.timestamp", ge=0, lt=2**32 * 1000, doc="In milliseconds since 1970."
    )
    batch_size: int = option(
        8192, key="batch.size", ge=1, doc="The most documents in a reply of the snapshot."
    )
    poll_size: int = option(
        1024, key="poll.max.batch.size", ge=1, doc="The most changes in memory. Lower it for large documents."
    )
    heartbeat: int = option(
        0,
        key="heartbeat.interval.ms",
        ge=0,
        doc="How old an idle position may get before the sensor has a run move it. 0 is 15 minutes.",
    )

    @property
    def uri(self) -> str:
        """The URI, without `username` and `password`."""
        uri = self.hosts if "://" in self.hosts else f"mongodb://{self.hosts.replace(' ', '')}"
        if not self.connection_options:
            return uri
        has_path = "/" in uri.partition("://")[2]
        return uri + ("&" if "?" in uri else "?" if has_path else "/?") + self.connection_options

    def connect(self) -> client.Client:
        """A new client."""
        if not self.username:
            return client.connect(self.uri)
        password = self.password.get_secret_value() if self.password else None
        return client.connect(self.uri, username=self.username, password=password)


class Selection:
    """The collections that a job names, and its patterns for others."""

    def __init__(self, options: MongoCdcOptions) -> None:
        self._options = options
        self.named: list[TableId] = []
        self.patterns: list[str] = []
        for entry in [*options.databases, *options.collections]:
            try:
                re.compile(entry)
            except re.error as error:
                raise ConfigError(
                    f"{entry!r} is not a regular expression: {error}.", option="collection"
                ) from None
        for entry in dict.fromkeys(options.collections):
            if _NAME.fullmatch(entry):
                self.named.append(self._parse(entry))
            else:
                self.patterns.append(entry)
        self._schemas = self._match_schemas()

    def _parse(self, entry: str) -> TableId:
        database, _, name = entry.partition(".")
        if name and database:
            return TableId(name, database)
        if name or len(self._options.databases) != 1:
            raise ConfigError(f"write {entry!r} as `database.collection`.", option="collection")
        return TableId(entry, self._options.databases[0])

    def _match_schemas(self) -> dict[TableId, SchemaOptions]:
        """A block goes with the collection that its `table` names, or else with the one in its place."""
        options, schemas = self._options, [table.declared for table in self._options.tables]
        if not schemas:
            return {}
        if options.declared or self.patterns or len(schemas) != len(self.named):
            raise ConfigError(
                "it needs one block for each of `collection`, no pattern there, and no `schema` beside it.",
                option="tables_configs",
            )
        by_name = {schema.table: schema for schema in schemas}
        if all(str(name) in by_name for name in self.named):
            return {name: by_name[str(name)] for name in self.named}
        return dict(zip(self.named, schemas, strict=True))

    @property
    def database(self) -> str | None:
        """The one database that has all the collections, if the options tell of one."""
        names = {str(name.database) for name in self.named}
        for pattern in self.patterns:
            start = re.match(r"\^?([\w-]+)(?:\\\.|\.(?![*+?{]))[^|]*$", pattern)
            names.update([start[1]] if start else self._options.databases or ["*"])
        return names.pop() if len(names) == 1 and _NAME.fullmatch(min(names)) else None

    def matches(self, name: TableId) -> bool:
        """Whether a pattern takes this collection."""
        if name.database in _SYSTEM_DATABASES or name.name.startswith(_OWN_COLLECTIONS):
            return False
        is_in_database = any(
            re.fullmatch(one, str(name.database)) for one in self._options.databases or [".*"]
        )
        return is_in_database and any(re.fullmatch(pattern, str(name)) for pattern in self.patterns)

    def find(self, connection: client.Client) -> list[TableId]:
        """The named collections, and those that the patterns match now. Views have no changes."""
        found = list(self.named)
        if self.patterns:
            for database in [self.database] if self.database else connection.list_database_names():
                names = (
                    TableId(name, database) for name in client.list_names(connection, database, "collection")
                )
                found += (name for name in names if self.matches(name) and name not in self.named)
        return found

    def layout_of(self, name: TableId) -> Layout:
        """A collection's layout, before any document is seen."""
        schema = self._schemas.get(name, self._options.declared)
        if schema and name not in self._schemas and (self.patterns or len(self.named) > 1):
            schema = schema.model_copy(update={"table": None})  # they share the fields, but not the name
        return Layout.of(name, self._options, schema)
