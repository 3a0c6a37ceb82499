"""The DeltaLake source."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from seatunnel_connectors.lake.delta.options import StorageOptions, dataset_at
from seatunnel_connectors.lake.delta.store import DeltaStore
from seatunnel_connectors.lake.delta.table import DeltaTable
from seatunnel_connectors.lake.paths import resolve_location
from seatunnel_connectors.lake.source.plugin import LakeSource, LakeSourceOptions
from seatunnel_connectors.lake.source.views import Reading
from seatunnel_connectors.lake.table import LakeTable
from seatunnel_core.api import ConfigError, Dataset, SchemaOptions, Table, TableId, option


class DeltaSourceOptions(LakeSourceOptions, StorageOptions):
    """The options of the DeltaLake source."""

    path: str = option(min_length=1, doc="The table's folder, or its URL in a store.")
    tables: list[str] = option([], doc="To read several tables: their folders within `path`.")
    query: str | None = option(None, doc="`SELECT columns FROM table WHERE ...`, and no more.")
    declared: SchemaOptions | None = option(None, key="schema", doc="The columns to read, and their types.")
    version: int | None = option(None, ge=0, doc="Read this version.")
    start_version: int | None = option(None, ge=0, doc="Read only the changes from this version on.")


class DeltaSource(LakeSource[DeltaSourceOptions]):
    """Reads a version of Delta tables, or follows their changes."""

    def get_caveat(self) -> str | None:
        return self.options.caveat(self.options.path)

    def open_lake(self) -> DeltaStore:
        return DeltaStore(self.options.storage_options)

    def list_readings(self) -> Sequence[Reading]:
        options, readings = self.options, []
        for path in [f"{options.path.rstrip('/')}/{name}" for name in options.tables] or [options.path]:
            location = resolve_location(self.job, path, "path")
            table = TableId(PurePath(location).name)
            readings.append(Reading(table, TableId(location), path, options.query, options.declared))
        return readings

    def check_config(self) -> None:
        super().check_config()
        if self.options.version is not None and self.is_incremental():
            raise ConfigError(
                "a source that follows a table has no `version`. Use start_version.", option="version"
            )

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [dataset_at(self.job, self.readings[str(table.id)].options)]

    def has_start(self) -> bool:
        return self.options.start_version is not None

    def find_end(self, reading: Reading, latest: LakeTable) -> LakeTable:
        return latest if self.options.version is None else _numbered(latest, self.options.version, "version")

    def find_start(self, reading: Reading, latest: LakeTable) -> str | None:
        assert isinstance(latest, DeltaTable)
        if not (start := self.options.start_version):
            return None
        if start > latest.log.number + 1:
            raise ConfigError(
                f"{latest.name} is only at version {latest.log.number}.", option="start_version"
            )
        return _numbered(latest, start - 1, "start_version").version


def _numbered(latest: LakeTable, number: int, option: str) -> DeltaTable:
    assert isinstance(latest, DeltaTable)
    if not (table := latest.numbered(number)):
        raise ConfigError(f"{latest.name} has no version {number}. It may have expired.", option=option)
    return table
