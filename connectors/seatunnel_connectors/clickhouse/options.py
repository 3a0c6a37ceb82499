"""The Clickhouse sink's options."""

from __future__ import annotations

from typing import ClassVar

from seatunnel_connectors.clickhouse.client import ClickhouseOptions
from seatunnel_core.api import DataSaveMode, SchemaSaveMode, option


class ClickhouseSinkOptions(ClickhouseOptions):
    ignored: ClassVar = ("split_mode", "retry", "retry_codes", "multi_table_sink_replica")
    unsupported: ClassVar = {
        **ClickhouseOptions.unsupported,
        **dict.fromkeys(("sharding_key", "cluster", "custom_sql", "save_mode_create_template")),
    }

    table: str = option(min_length=1, doc="The table. It may hold `${table_name}` and the like.")
    fields: list[str] = option([], doc="Write only these columns.")
    bulk_size: int = option(500_000, ge=1, doc="The most rows in one insert. It also ends at 32 MB.")
    primary_key: list[str] = option([], doc="The columns by which rows are updated and deleted.")
    support_upsert: bool = option(False, doc="An inserted row also replaces those with its `primary_key`.")
    allow_experimental_lightweight_delete: bool = option(
        False, doc="Remove rows with `DELETE FROM`, not `ALTER TABLE DELETE`."
    )
    schema_save_mode: SchemaSaveMode = option(
        SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST, doc="What to do about the table."
    )
    data_save_mode: DataSaveMode = option(
        DataSaveMode.APPEND_DATA, doc="What to do about its rows. There is no CUSTOM_PROCESSING."
    )
    table_engine: str | None = option(
        None,
        pattern=r"^\s*(|Replacing|Summing|Coalescing|Aggregating|Collapsing|VersionedCollapsing)MergeTree\b",
        doc="What follows `ENGINE =` in a new table. The default is a MergeTree, ordered by the key.",
    )
    is_exactly_once: bool = option(
        True, doc="If false, a table that cannot recognise a repeated insert is written at least once."
    )
