"""The Iceberg source."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import ClassVar

from pyiceberg.table.snapshots import Snapshot, ancestors_of

from seatunnel_connectors.lake.iceberg.catalog import IcebergCatalog
from seatunnel_connectors.lake.iceberg.options import CatalogOptions, locate
from seatunnel_connectors.lake.iceberg.table import IcebergTable, Writing
from seatunnel_connectors.lake.source.plugin import LakeSource, LakeSourceOptions
from seatunnel_connectors.lake.source.views import Reading
from seatunnel_connectors.lake.table import LakeTable
from seatunnel_core.api import ConfigError, Dataset, JobMode, Options, SchemaOptions, Table, TableId, option


class Strategy(enum.Enum):
    """Where a source starts to follow a table."""

    TABLE_SCAN_THEN_INCREMENTAL = enum.auto()
    FROM_LATEST_SNAPSHOT = enum.auto()
    FROM_EARLIEST_SNAPSHOT = enum.auto()
    FROM_SNAPSHOT_ID = enum.auto()
    FROM_SNAPSHOT_TIMESTAMP = enum.auto()


class TableOptions(Options):
    """What to read of one table."""

    table: str | None = option(None, doc="The table's name.")
    query: str | None = option(None, doc="`SELECT columns FROM table WHERE ...`, and no more.")
    declared: SchemaOptions | None = option(None, key="schema", doc="The columns to read, and their types.")
    use_snapshot_id: int | None = option(None, doc="Read this snapshot.")
    use_snapshot_timestamp: int | None = option(None, doc="Read the table as it was then, in milliseconds.")
    start_snapshot_id: int | None = option(None, doc="A batch job starts after it, and a stream with it.")
    start_snapshot_timestamp: int | None = option(None, doc="Start with the first snapshot from then on.")
    end_snapshot_id: int | None = option(None, doc="The last snapshot that a batch job reads.")
    stream_scan_strategy: Strategy | None = option(
        None,
        doc="Where to start. A stream's default is FROM_LATEST_SNAPSHOT, and a batch job's is every row.",
    )


class ListedTable(TableOptions):
    """One block of `table_list`."""

    aliases: ClassVar[dict[str, str]] = {
        "useSnapshotId": "use_snapshot_id",
        "useSnapshotTimestamp": "use_snapshot_timestamp",
        "startSnapshotId": "start_snapshot_id",
        "startSnapshotTimestamp": "start_snapshot_timestamp",
        "endSnapshotId": "end_snapshot_id",
        "streamScanStrategy": "stream_scan_strategy",
    }
    ignored: ClassVar[tuple[str, ...]] = ("splitSize", "splitLookback", "splitOpenFileCost")

    namespace: str | None = option(None, doc="Its namespace, if that is not the source's.")


class IcebergSourceOptions(LakeSourceOptions, TableOptions, CatalogOptions):
    """The options of the Iceberg source."""

    aliases: ClassVar[dict[str, str]] = {"increment.scan-interval": "poll_milliseconds"}

    read_changes: bool = option(False, doc="Pass on updates and deletes. If false, one stops the job.")
    table_list: list[ListedTable] = option([], doc="Several tables, each a block with the options of one.")


class IcebergSource(LakeSource[IcebergSourceOptions]):
    """Reads a snapshot of Iceberg tables, or follows their new ones."""

    branch = "main"
    """A sink sets it, to read back what it has written."""

    def get_caveat(self) -> str | None:
        return self.options.caveat()

    def open_lake(self) -> IcebergCatalog:
        return IcebergCatalog(self.options, self.job, Writing(self.branch))

    def list_readings(self) -> Sequence[Reading]:
        readings = []
        blocks: Sequence[ListedTable | IcebergSourceOptions] = self.options.table_list or [self.options]
        for block in blocks:
            if not block.table:
                raise ConfigError("name a `table`, or several in `table_list`.", option="table")
            location = locate(block.namespace or self.options.namespace, block.table)
            readings.append(Reading(location, location, block, block.query, block.declared))
        return readings

    def check_config(self) -> None:
        super().check_config()
        self.options.properties(self.job)
        if self.options.table and self.options.table_list:
            raise ConfigError("give either `table` or `table_list`, not both.", option="table_list")
        for reading in self.readings.values():
            block: TableOptions = reading.options
            for name in ("use_snapshot_id", "use_snapshot_timestamp", "end_snapshot_id"):
                if getattr(block, name) is not None and self.is_incremental():
                    raise ConfigError(f"a source that follows a table has no {name}. Remove it.", option=name)
            needed = {Strategy.FROM_SNAPSHOT_ID: "id", Strategy.FROM_SNAPSHOT_TIMESTAMP: "timestamp"}
            word = needed.get(block.stream_scan_strategy) if block.stream_scan_strategy else None
            if word and getattr(block, f"start_snapshot_{word}") is None:
                raise ConfigError(
                    f"that strategy needs start_snapshot_{word}.", option="stream_scan_strategy"
                )

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [self.options.dataset(self.job, TableId(table.id.name, table.id.database))]

    def has_start(self) -> bool:
        blocks = [reading.options for reading in self.readings.values()]
        return any(
            one.start_snapshot_id is not None or one.start_snapshot_timestamp is not None for one in blocks
        )

    def starts_from_now(self) -> bool:
        return any(
            self._strategy(one.options) is Strategy.FROM_LATEST_SNAPSHOT for one in self.readings.values()
        )

    def find_end(self, reading: Reading, latest: LakeTable) -> LakeTable:
        assert isinstance(latest, IcebergTable)
        block: TableOptions = reading.options
        for name in ("use_snapshot_id", "end_snapshot_id"):
            if (wanted := getattr(block, name)) is not None:
                return latest.of_snapshot(_snapshot(latest, wanted, name))
        if block.use_snapshot_timestamp is None:
            return latest
        if not (snapshot := latest.table.snapshot_as_of_timestamp(block.use_snapshot_timestamp)):
            raise ConfigError(f"{latest.name} has no snapshot that old.", option="use_snapshot_timestamp")
        return latest.of_snapshot(snapshot)

    def find_start(self, reading: Reading, latest: LakeTable) -> str | None:
        assert isinstance(latest, IcebergTable)
        block: TableOptions = reading.options
        strategy = self._strategy(block)
        if strategy is Strategy.FROM_LATEST_SNAPSHOT:
            return _version_before(latest, latest.snapshot)
        if strategy is Strategy.FROM_SNAPSHOT_ID:
            start = _snapshot(latest, block.start_snapshot_id, "start_snapshot_id")
            return (
                _version_before(latest, start) if self.is_incremental() else latest.of_snapshot(start).version
            )
        if strategy is Strategy.FROM_SNAPSHOT_TIMESTAMP:
            line = ancestors_of(latest.snapshot, latest.table.metadata)
            later = [one for one in line if one.timestamp_ms >= (block.start_snapshot_timestamp or 0)]
            return _version_before(latest, later[-1]) if later else latest.version
        return None

    def _strategy(self, block: TableOptions) -> Strategy | None:
        if self.is_incremental() and (
            chosen := block.stream_scan_strategy or self.options.stream_scan_strategy
        ):
            return chosen
        if block.start_snapshot_id is not None:
            return Strategy.FROM_SNAPSHOT_ID
        if block.start_snapshot_timestamp is not None:
            return Strategy.FROM_SNAPSHOT_TIMESTAMP
        return Strategy.FROM_LATEST_SNAPSHOT if self.job.mode is JobMode.STREAMING else None


def _snapshot(table: IcebergTable, snapshot_id: int | None, option: str) -> Snapshot:
    if not (snapshot := table.table.snapshot_by_id(snapshot_id or 0)):
        raise ConfigError(f"{table.name} has no snapshot {snapshot_id}. It may have expired.", option=option)
    return snapshot


def _version_before(table: IcebergTable, first: Snapshot | None) -> str | None:
    """If its parent has expired, what it did is not known. Reading every row then misses none."""
    parent = table.table.snapshot_by_id(first.parent_snapshot_id or 0) if first else None
    return table.of_snapshot(parent).version if parent else None
