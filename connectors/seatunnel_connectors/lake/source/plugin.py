"""The base class of both sources."""

from __future__ import annotations

import hashlib
import tempfile
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from seatunnel_connectors.lake.rows.selections import Selection
from seatunnel_connectors.lake.source import differences
from seatunnel_connectors.lake.source.following import VersionEnumerator
from seatunnel_connectors.lake.source.views import Reading, View
from seatunnel_connectors.lake.table import Difference, Lake, LakeTable
from seatunnel_core import api
from seatunnel_core.api import (
    Batch,
    ConfigError,
    DataError,
    Json,
    RowKind,
    SourceSplit,
    Table,
    option,
)
from seatunnel_core.kit.sql.row_filters import RowFilter, sql_filter


class LakeSourceOptions(api.Options):
    """The options of both sources."""

    incremental: bool = option(False, doc="Have each batch run read only what is new. A stream always does.")
    read_changes: bool = option(True, doc="Pass on updates and deletes. If false, one stops the job.")
    poll_milliseconds: int = option(2000, ge=1, doc="The time between two looks at a table that is followed.")


_OptionsT = TypeVar("_OptionsT", bound=LakeSourceOptions)


class LakeSource(api.SimpleSource[_OptionsT]):
    """Reads a version file by file. Or else follows a table, with a split for each step between versions."""

    lag_unit = "tables"
    selection: Selection | None = None
    """A sink sets it, to read back only some of its rows."""

    def __init__(self, options: _OptionsT, job: api.JobContext) -> None:
        super().__init__(options, job)
        self._versions: dict[str, LakeTable] = {}
        """The version whose columns each table has in the job."""
        self._altered: dict[str, LakeTable] = {}
        """Later versions with other columns, which wait for the next epoch."""

    @abstractmethod
    def open_lake(self) -> Lake:
        """Connect to where the tables are."""

    @abstractmethod
    def list_readings(self) -> Sequence[Reading]:
        """The tables, by the options alone."""

    @abstractmethod
    def find_end(self, reading: Reading, latest: LakeTable) -> LakeTable:
        """The version that the options name, or else the latest."""

    @abstractmethod
    def find_start(self, reading: Reading, latest: LakeTable) -> str | None:
        """The version after which the options say to start. With None, every row is read."""

    @cached_property
    def readings(self) -> Mapping[str, Reading]:
        """The tables, by their ids in the job."""
        return {str(reading.id): reading for reading in self.list_readings()}

    def check_config(self) -> None:
        if len(self.readings) < len(self.list_readings()):
            raise ConfigError("a table is listed twice.")
        for reading in self.readings.values():
            reading.parse_query()

    def prepare(self) -> None:
        self._versions = {name: self.find_end(one, self._latest(one)) for name, one in self.readings.items()}
        self.get_tables()

    def get_tables(self) -> Sequence[Table]:
        self._versions |= self._altered
        self._altered = {}
        tables = []
        for name, reading in self.readings.items():
            if name in self._versions:
                tables.append(View(reading, self._versions[name], self.selection).table)
            else:
                declared = reading.schema.to_table(reading.id) if reading.schema else Table(reading.id)
                tables.append(Table(reading.id, declared.columns, declared.keys))
        return tables

    def is_incremental(self) -> bool:
        return (self.options.incremental and not self.job.window) or super().is_incremental()

    def get_boundedness(self) -> api.Boundedness:
        return (
            api.Boundedness.UNBOUNDED if self.job.mode is api.JobMode.STREAMING else api.Boundedness.BOUNDED
        )

    def get_row_kinds(self) -> frozenset[RowKind]:
        has_changes = self.options.read_changes and self._reads_steps()
        return frozenset(RowKind if has_changes else [RowKind.INSERT])

    def get_row_filter(self) -> RowFilter | None:
        queries = [reading.query for reading in self.readings.values() if reading.query]
        return sql_filter(" union ".join(queries)) if queries else None

    def has_start(self) -> bool:
        """Whether the options name a version to start after."""
        return False

    def can_resume(self) -> bool:
        return not self._reads_steps()

    def _reads_steps(self) -> bool:
        return self.is_incremental() or self.has_start()

    def _latest(self, reading: Reading) -> LakeTable:
        with closing(self.open_lake()) as lake, api.about_table(reading.id):
            if (table := lake.load(reading.location)) is None:
                raise ConfigError(f"there is no table {reading.location}. Correct the name, or create it.")
            return table

    # One version

    def list_splits(self) -> Iterable[SourceSplit]:
        for name, reading in self.readings.items():
            table = self._versions.get(name) or self.find_end(reading, self._latest(reading))
            for number, file in enumerate(table.files()):
                # A resumed load must notice rows that were deleted since. A path may show a value.
                deleted = len(table.deleted_rows(file)) if self.job.resume else 0
                split_id = f"{name}/{hashlib.sha256(file.path.encode()).hexdigest()[:16]}/{deleted}"
                yield SourceSplit(split_id, {"table": name, "until": table.version, "file": number})

    def read_split(self, split: SourceSplit) -> api.SplitRows:
        reading, planned = self.readings[split.spec["table"]], self._versions[split.spec["table"]]
        view = View(reading, planned, self.selection)
        with api.about_table(reading.id):
            until = self._version(reading, split.spec["until"])
            if "file" in split.spec:
                yield from view.read_files(until, [until.files()[split.spec["file"]]], split.position)
                return
            if split.spec["since"] is None:
                yield from view.read_files(until, until.files(), split.position)
                return
            since = self._version(reading, split.spec["since"])
            feed = until.change_feed(since) if self.options.read_changes else None
            if not feed and (added := differences.added_files(since, until)) is not None:
                yield from view.read_files(until, added, split.position)
                return
            steps = feed or [differences.difference_of_files(since, until, view.needed)]
            yield self._changes(view, steps, until.name), None

    def _version(self, reading: Reading, version: str) -> LakeTable:
        known = self._versions[str(reading.id)]
        if found := known if known.version == version else self._latest(reading).at(version):
            return found
        raise DataError(
            f"{known.name} no longer has the version {version}, which this job must go on from. It has "
            "expired, or the table has been replaced. Run with --full-refresh, and keep versions for longer."
        )

    # Following

    def create_enumerator(self, context: api.EnumeratorContext) -> api.SourceSplitEnumerator:
        return (
            self.restore_enumerator(context, None)
            if self._reads_steps()
            else super().create_enumerator(context)
        )

    def restore_enumerator(self, context: api.EnumeratorContext, state: Json) -> api.SourceSplitEnumerator:
        if not self._reads_steps():
            return super().restore_enumerator(context, state)
        is_stream = self.job.mode is api.JobMode.STREAMING
        seconds = self.options.poll_milliseconds / 1000 if is_stream else None
        columns = {name: reading.columns() for name, reading in self.readings.items()}
        return VersionEnumerator(context, state, columns, self._look, seconds)

    def _look(self, name: str, since: str | None) -> tuple[str | None, str] | None:
        reading = self.readings[name]
        until = planned = self._versions[name]
        if self.job.mode is api.JobMode.STREAMING:
            latest = self._latest(reading)
            if View(reading, latest, None).table != View(reading, planned, None).table:
                self._altered[name] = latest
                return None
            until = self._versions[name] = latest
        if since is None and not self.job.full_refresh:
            since = self.find_start(reading, until)
        return since, until.version

    def _changes(self, view: View, steps: Iterable[Difference], table: str) -> Iterator[Batch]:
        with tempfile.TemporaryDirectory(prefix="seatunnel-") as folder:
            for step in steps:
                for batch in view.read_changes(step, Path(folder)):
                    if batch.removals().true_count and not self.options.read_changes:
                        raise DataError(
                            f"rows of {table} have been updated or deleted, and this source passes on only "
                            "new ones. Set read_changes = true, or run with --full-refresh.",
                            option="read_changes",
                        )
                    yield batch

    def get_lag(self, state: Json, splits: Sequence[SourceSplit]) -> int | None:
        if not state:
            return None
        begun = {split.spec["table"] for split in splits} | {
            split["spec"]["table"] for split in state["begun"]
        }
        versions = state["versions"]
        return sum(
            name in begun or self._latest(reading).version != versions.get(name)
            for name, reading in self.readings.items()
        )

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        if "versions" not in state:
            return super().describe_position(state, splits)
        begun = {split.spec["table"] for split in splits} | {one["spec"]["table"] for one in state["begun"]}
        # What follows a version's slash tells tables or schemas apart, and means nothing to a person.
        lines = (
            f"{name}: {'partly read' if name in begun else 'read'} up to version {version.partition('/')[0]}"
            for name, version in state["versions"].items()
        )
        return "\n".join(lines) or "no table read yet"
