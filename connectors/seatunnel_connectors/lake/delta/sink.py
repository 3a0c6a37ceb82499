"""The DeltaLake sink."""

from __future__ import annotations

from collections.abc import Sequence

from seatunnel_connectors.lake.delta.features import check_settings
from seatunnel_connectors.lake.delta.options import StorageOptions, access_to, dataset_at
from seatunnel_connectors.lake.delta.source import DeltaSource, DeltaSourceOptions
from seatunnel_connectors.lake.delta.store import DeltaStore
from seatunnel_connectors.lake.paths import check_name, resolve_location
from seatunnel_connectors.lake.settings import Settings
from seatunnel_connectors.lake.sink.plugin import LakeSink, LakeSinkOptions
from seatunnel_connectors.lake.storage import S3Access
from seatunnel_core.api import ConfigError, Dataset, Table, TableId, option


class DeltaSinkOptions(LakeSinkOptions, StorageOptions):
    """The options of the DeltaLake sink."""

    path: str = option(
        min_length=1, doc="The table's folder, or its URL in a store. It may have `${table_name}`."
    )
    table_properties: Settings = option({}, doc="The settings of a table that the job creates.")


class DeltaSink(LakeSink[DeltaSinkOptions]):
    """Writes Delta tables. A file that loses rows is written again."""

    def check_config(self) -> None:
        super().check_config()
        resolve_location(self.job, self.options.path, "path")
        if "${partition_" in self.options.path:
            raise ConfigError(
                "all partitions go to one table. Take the partition out of the path.", option="path"
            )
        check_settings(self.options.table_properties)
        if isinstance(access := access_to(self.options.path, self.options.storage_options), S3Access):
            access.check_can_commit()

    def get_caveat(self) -> str | None:
        return self.options.caveat(self.options.path)

    def locate(self, table: Table) -> TableId:
        for name, part in vars(table.id).items():
            if part and "${" in self.options.path:
                check_name(part, name)
        path = self.options_for(table).path
        check_name(path.replace("/", "_").replace("\\", "_"), "path")
        return TableId(resolve_location(self.job, path, "path"))

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [dataset_at(self.job, self.options_for(table).path)]

    def open_lake(self) -> DeltaStore:
        return DeltaStore(self.options.storage_options, self.options.table_properties)

    def source_of(self, table: Table) -> DeltaSource:
        storage, path = self.options.storage_options, self.locate(table).name
        return DeltaSource(DeltaSourceOptions.model_construct(path=path, storage_options=storage), self.job)
