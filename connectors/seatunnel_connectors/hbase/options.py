"""The options of the Hbase source and sink."""

from __future__ import annotations

from typing import ClassVar, Literal
from urllib.parse import quote

from seatunnel_core.api import ConfigError, Dataset, SchemaOptions, SchemaSaveMode, Table, option
from seatunnel_core.kit.http.client import Address, ClientOptions, shown

_ALL = "all_columns"


class HbaseOptions(ClientOptions):
    """Where the gateway and the table are."""

    ignored: ClassVar[tuple[str, ...]] = ("zookeeper_quorum", "hbase_extra_config")

    url: Address = option(doc="The REST gateway, such as `http://hbase:8080`.")
    table: str = option(min_length=1, doc="The table, as `name` or `namespace:name`.")

    def dataset(self) -> Dataset:
        """The table's dataset."""
        namespace, _, name = self.table.rpartition(":")
        key = (namespace or "default", name)
        server = shown(self.url).partition("://")[2].lower()
        return Dataset(f"hbase://{server}/{quote('/'.join(key))}", key, ("hbase",))


class HbaseSourceOptions(HbaseOptions):
    """What the source reads."""

    ignored: ClassVar = (*HbaseOptions.ignored, "batch")
    unsupported: ClassVar = {
        **HbaseOptions.unsupported,
        **dict.fromkeys(("start_timestamp", "end_timestamp")),
        "is_binary_rowkey": False,
    }

    declared: SchemaOptions = option(key="schema", doc="The columns: `rowkey`, and each `family:qualifier`.")
    family_name: str | None = option(None, doc="The family of the columns that name none.")
    caching: int = option(-1, doc="The rows in a page, if above 0. The default is 1,000.")
    cache_blocks: bool = option(False, doc="Let the scan fill the servers' block cache.")
    start_rowkey: str = option("", doc="The first key.")
    end_rowkey: str = option("", doc="The key at which to stop.")
    start_row_inclusive: bool = option(True, doc="Read the row with the first key.")
    end_row_inclusive: bool = option(False, doc="Read the row with the last key.")


class HbaseSinkOptions(HbaseOptions):
    """How the sink makes keys and cells of a row."""

    ignored: ClassVar = (*HbaseOptions.ignored, "wal_write", "multi_table_sink_replica")
    unsupported: ClassVar = {
        **HbaseOptions.unsupported,
        "ttl": -1,
        "encoding": "utf8",
        "data_save_mode": "APPEND_DATA",
    }

    rowkey_column: list[str] = option(min_length=1, doc="The columns whose text makes the row key.")
    rowkey_delimiter: str | None = option(None, doc="What is between them. Required if there are several.")
    keep_rowkey_columns: bool = option(False, doc="Write those columns as cells too.")
    family_name: dict[str, str] = option(doc="Each column's family. `all_columns` gives that of the rest.")
    version_column: str | None = option(
        None, doc="A column of milliseconds since 1970, for the cells' timestamp."
    )
    null_mode: Literal["skip", "empty"] = option("skip", doc="NULL gives no cell, or an empty one.")
    write_buffer_size: int = option(8 << 20, ge=1, doc="About the most bytes in one request.")
    schema_save_mode: SchemaSaveMode = option(
        SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST,
        doc="What to do about the table. There is no RECREATE_SCHEMA.",
    )

    def columns(self, table: Table) -> dict[str, str]:
        """The `family:qualifier` of each column that becomes a cell."""
        left_out = [self.version_column, *([] if self.keep_rowkey_columns else self.rowkey_column)]
        families = {
            n: self.family_name.get(n, self.family_name.get(_ALL)) for n in table.names if n not in left_out
        }
        if lacking := [name for name, family in families.items() if not family]:
            raise ConfigError(
                f"the column {lacking[0]!r} has no family. Add it, or {_ALL}.", option="family_name"
            )
        if not families:
            raise ConfigError(
                f"table {table.id} has only its key, which makes no cell. Set keep_rowkey_columns."
            )
        return {name: f"{family}:{name}" for name, family in families.items()}
