"""A table that the sink writes: what it is now, and how rows can get into it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from seatunnel_connectors.clickhouse.client import Client, literal, quoted
from seatunnel_connectors.clickhouse.options import ClickhouseSinkOptions
from seatunnel_core.api import ConfigError
from seatunnel_core.kit.table_sink import Target

STAGING = "_seatunnel_"
CHUNK, ROW, KIND = "_seatunnel_chunk", "_seatunnel_row", "_seatunnel_kind"
CHUNK_ROWS = 500_000
BEGUN = "the target is cleared"
"""How a stage's comment starts once its rows may have begun to leave it."""


@dataclass(frozen=True)
class TableInfo:
    """What `system.tables` tells of a table."""

    uuid: str
    engine: str
    statement: str
    comment: str
    has_views: bool
    partition_key: str

    @property
    def is_local_tree(self) -> bool:
        """Whether it is a MergeTree of any kind that lives on one server."""
        return self.engine.endswith("MergeTree") and not self.engine.startswith(("Replicated", "Shared"))

    @property
    def holds_rows(self) -> bool:
        """Whether it keeps rows itself, and is no view of a queue or of other tables."""
        return bool(re.search("MergeTree$|Log$|^Memory$", self.engine))

    @property
    def keeps_every_row(self) -> bool:
        """Whether no merge or insert folds rows together or drops them."""
        is_plain = self.engine in ("MergeTree", "ReplicatedMergeTree", "SharedMergeTree")
        return is_plain and " TTL " not in self.statement

    @property
    def window_setting(self) -> str:
        """The name of the setting that says how many inserts it remembers."""
        return (
            "non_replicated_deduplication_window" if self.is_local_tree else "replicated_deduplication_window"
        )

    def window(self, client: Client) -> int:
        """How many inserts it remembers, and so would recognise if they were repeated."""
        return int(self.setting(client, self.window_setting)) if self.engine.endswith("MergeTree") else 0

    def setting(self, client: Client, name: str) -> str:
        """A MergeTree's own value of a setting, or else the server's. Empty if there is no such setting."""
        if own := re.search(rf"\b{name} = '?(\w+)", self.statement):
            return own[1]
        rows = client.rows(f"SELECT value FROM system.merge_tree_settings WHERE name = '{name}'")
        return str(rows[0][0]) if rows else ""


def find(client: Client, database: str, name: str) -> TableInfo | None:
    """Look a table up."""
    rows = client.rows(
        "SELECT toString(uuid), engine, create_table_query, comment, notEmpty(dependencies_table), "
        f"partition_key FROM system.tables WHERE database = {literal(database)} AND name = {literal(name)}"
    )
    return TableInfo(*rows[0]) if rows else None


class Route:
    """How rows get into a target: staged parts are moved in, or else staged rows are copied.

    Making one raises ConfigError if the target's engine cannot do what the job asks.
    """

    def __init__(
        self, client: Client, target: Target[ClickhouseSinkOptions], found: TableInfo | None
    ) -> None:
        self.client = client
        self.target = target
        self.options = target.options
        self.name = self.beside(self.options.table)
        self.found = None if target.creates else found
        """None if the commit creates the table, or creates it anew."""
        self.moves_parts = self.found is None or (self.found.is_local_tree and not self.found.has_views)
        """Views would not see moved parts, and need a copy."""
        self.window = self.found.window(client) if self.found and not self.moves_parts else 0
        if found:
            self._check(found)

    @property
    def shape(self) -> str:
        """What follows the name in a CREATE TABLE that makes a table like the target."""
        if self.found:
            return f"AS {self.name}"
        table, types = self.target.table, self.target.types
        columns = ", ".join(
            f"{quoted(c.name)} {types[c.name]}" + (f" COMMENT {literal(c.comment)}" if c.comment else "")
            for c in table.columns
        )
        order = ", ".join(map(quoted, self.target.key or table.key()))
        return f"({columns}) ENGINE = {self.options.table_engine or f'MergeTree ORDER BY tuple({order})'}"

    def beside(self, name: str) -> str:
        """The quoted name of another table in the target's database."""
        return quoted(self.options.database, name)

    def create_stage(self, name: str, *, as_log: bool) -> None:
        """Create a table like the target or, `as_log`, one that keeps rows as they came, in chunks."""
        database = quoted(self.options.database)
        if self.found is None and not self.client.rows(f"EXISTS DATABASE {database}")[0][0]:
            self.client.run(f"CREATE DATABASE IF NOT EXISTS {database}")
        columns = "".join(f"{quoted(column)} {kind}, " for column, kind in self.target.types.items())
        columns += f"{CHUNK} UInt64, {ROW} UInt64, {KIND} Int8"
        log = f"({columns}) ENGINE = MergeTree PARTITION BY {CHUNK} ORDER BY {ROW}"
        self.client.run(f"CREATE TABLE {self.beside(name)} {log if as_log else self.shape}")

    def _check(self, found: TableInfo) -> None:
        label, engine, modes = self.target.id, found.engine, self.target.modes
        if modes.recreates:
            if found.is_local_tree and not found.has_views and found.uuid.strip("0-"):
                return
            raise ConfigError(
                f"{label} is not a plain MergeTree without views in an Atomic database, so it cannot be "
                "swapped for a new table. Use data_save_mode = DROP_DATA.",
                option="schema_save_mode",
            )
        if modes.overwrites and not found.holds_rows:
            raise ConfigError(
                f"{label} is a {engine} table, which cannot be emptied.", option="data_save_mode"
            )
        # A replica would look for the staged keys on its own server, and its queue would stall.
        if self.target.key and (engine.startswith("Replicated") or "MergeTree" not in engine):
            raise ConfigError(
                f"rows of the {engine} table {label} cannot be changed by key. Remove primary_key, and "
                "have a ReplacingMergeTree keep the last row of each key.",
                option="primary_key",
            )
        if self.options.is_exactly_once and not (self.moves_parts or self.window):
            fix = f"Run ALTER TABLE {label} MODIFY SETTING {found.window_setting} = 1000, or set"
            raise ConfigError(
                f"the {engine} table {label} would not recognise an insert that is repeated after a crash. "
                f"{fix if found.is_local_tree else 'Set'} is_exactly_once = false.",
                option="table",
            )
