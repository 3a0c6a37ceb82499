"""The Iceberg sink."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from seatunnel_connectors.lake.iceberg.catalog import IcebergCatalog
from seatunnel_connectors.lake.iceberg.layout import parse_partition_keys
from seatunnel_connectors.lake.iceberg.options import CatalogOptions, locate
from seatunnel_connectors.lake.iceberg.source import IcebergSource, IcebergSourceOptions
from seatunnel_connectors.lake.iceberg.table import Writing
from seatunnel_connectors.lake.settings import Settings
from seatunnel_connectors.lake.sink.plugin import LakeSink, LakeSinkOptions
from seatunnel_core.api import ConfigError, Dataset, Table, TableId, option
from seatunnel_core.kit.messages import warn_about_job

_WRITE, _CREATE = "iceberg.table.write-props", "iceberg.table.auto-create-props"


class IcebergSinkOptions(LakeSinkOptions, CatalogOptions):
    """The options of the Iceberg sink."""

    aliases: ClassVar[dict[str, str]] = {
        "iceberg.table.primary-keys": "primary_keys",
        "iceberg.table.partition-keys": "partition_by",
        "iceberg.table.schema-evolution-enabled": "schema_evolution",
    }
    ignored: ClassVar[tuple[str, ...]] = (*CatalogOptions.ignored, "multi_table_sink_replica")

    table: str = option("${table_name}", doc="The table's name.")
    upserts: bool = option(
        False, key="iceberg.table.upsert-mode-enabled", doc="With no `primary_keys`, go by the input's key."
    )
    branch: str = option(
        "main", key="iceberg.table.commit-branch", min_length=1, doc="The branch to commit to."
    )
    write_properties: Settings = option(
        {}, key=_WRITE, doc="They take the place of the table's own properties."
    )
    create_properties: Settings = option(
        {}, key=_CREATE, doc="The properties of a table that the job creates."
    )


class IcebergSink(LakeSink[IcebergSinkOptions]):
    """Writes Iceberg tables, with one snapshot for an epoch. Rows are removed by position deletes."""

    def get_caveat(self) -> str | None:
        return self.options.caveat()

    def check_config(self) -> None:
        super().check_config()
        if self.options.properties(self.job)["type"] == "hadoop":
            self.options.s3_server().check_can_commit()
        parse_partition_keys(self.options.partition_by)
        for key, properties in (
            (_WRITE, self.options.write_properties),
            (_CREATE, self.options.create_properties),
        ):
            if properties.get("format-version", "2") not in ("1", "2"):
                raise ConfigError("only versions 1 and 2 of the format can be written.", option=key)
            if properties.get("write.format.default", "parquet").lower() != "parquet":
                message = "the files are Parquet, whatever write.format.default says. A table may have both."
                warn_about_job(ConfigError(message, option=key))

    def options_for(self, table: Table) -> IcebergSinkOptions:
        options = super().options_for(table)
        if options.upserts and not options.primary_keys:
            return options.model_copy(update={"primary_keys": list(table.key())})
        return options

    def check_table(self, table: Table) -> None:
        super().check_table(table)
        if self.options.upserts and not self.key_of(table):
            raise ConfigError(
                f"table {table.id} has no key to upsert by. Set primary_keys.",
                option="iceberg.table.upsert-mode-enabled",
            )

    def replaces_by_key(self) -> bool:
        return self.options.upserts or super().replaces_by_key()

    def is_case_sensitive(self) -> bool:
        return self.options.case_sensitive

    def locate(self, table: Table) -> TableId:
        options = self.options_for(table)
        return locate(options.namespace or "default", options.table)

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        options = self.options_for(table)
        return [options.dataset(self.job, TableId(options.table, options.namespace or "default"))]

    def open_lake(self) -> IcebergCatalog:
        writing = Writing(self.options.branch, self.options.write_properties)
        return IcebergCatalog(self.options, self.job, writing, self.options.create_properties)

    def source_of(self, table: Table) -> IcebergSource:
        target = self.locate(table)
        shared = {name: getattr(self.options, name) for name in CatalogOptions.model_fields}
        shared |= {"namespace": target.database, "table": target.name}
        source = IcebergSource(IcebergSourceOptions.model_construct(**shared), self.job)
        source.branch = self.options.branch
        return source
