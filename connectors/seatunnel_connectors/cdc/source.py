"""What Postgres-CDC and MySQL-CDC share as sources."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import TypeVar, cast

from seatunnel_connectors.cdc.capture import Capture, Log
from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.enumerator import CdcEnumerator, ResumingEnumerator
from seatunnel_connectors.cdc.options import MySqlCdcOptions, PostgresCdcOptions
from seatunnel_connectors.cdc.peeking import peek
from seatunnel_connectors.cdc.plain import PlainSource
from seatunnel_connectors.cdc.position import Tracked
from seatunnel_connectors.cdc.reader import LOG, CdcReader
from seatunnel_connectors.cdc.run import CaptureRun
from seatunnel_connectors.jdbc.source.reads import check_pattern, placeholder
from seatunnel_core.api import (
    Batch,
    Boundedness,
    ConfigError,
    Dataset,
    EnumeratorContext,
    Json,
    Reach,
    ReaderContext,
    RowKind,
    Source,
    SourceReader,
    SourceSplit,
    SourceSplitEnumerator,
    Table,
    TableId,
)
from seatunnel_core.kit.messages import suggest, warn_about_job
from seatunnel_core.kit.sql.table_names import no_table
from seatunnel_core.kit.tables.comparing import FollowsLog
from seatunnel_core.kit.tables.positions import TablePositions

CdcOptionsT = TypeVar("CdcOptionsT", bound=PostgresCdcOptions | MySqlCdcOptions)


class CdcSource(Source[CdcOptionsT], TablePositions, FollowsLog):
    """The base of the change capture sources. A subclass supplies its database and its log."""

    lag_unit = "bytes of log"
    _stored: Json = None

    @abstractmethod
    def create_database(self) -> Database:
        """A new Database, which has not connected yet."""

    @abstractmethod
    def open_log(self, capture: Capture) -> Log:
        """Open the log of `database` at the capture's position."""

    @abstractmethod
    def peek_log(self, capture: Capture, end: int) -> Log | None:
        """As `open_log`, but it disturbs no run and tells the server nothing. None if that cannot be now."""

    @cached_property
    def database(self) -> Database:
        """The Database that the run uses."""
        return self.create_database()

    def check_config(self) -> None:
        if self.job.full_refresh:  # with no snapshot, it would only empty the sinks
            self.options = cast(CdcOptionsT, self.options.model_copy(update={"startup": "initial"}))
        options = self.options
        database = self.database
        schemes = database.schemes
        if not options.url.lower().startswith(tuple(f"jdbc:{scheme}:" for scheme in schemes)):
            raise ConfigError(f"the url must start with jdbc:{schemes[0]}:", option="url")
        if bool(options.table_names) == bool(options.table_pattern):
            raise ConfigError("exactly one of 'table-names' and 'table-pattern' is required.")
        check_pattern(options.database_pattern, "database-pattern")
        for pattern in options.exclude_tables:
            check_pattern(pattern, "exclude_tables")
        self._pattern = options.table_pattern and placeholder(
            database.dialect, options.table_pattern, [], "table-pattern"
        )
        declared = [self._pattern] if self._pattern else database.wanted()
        self._run = CaptureRun(database, {table: Tracked(Table(table)) for table in declared})
        for entry in options.table_options:
            if not self._pattern and not database.configured_table(entry.table, declared):
                raise ConfigError(f"{entry.table!r} is not a captured table.", option="table-names-config")

    def get_reach(self) -> Reach:
        return Reach.ONE_PROCESS  # one connection holds the log, and others its snapshot

    def get_tables(self) -> Sequence[Table]:
        return [tracked.table for tracked in self._run.tables.values()]

    def list_tables(self) -> Sequence[TableId]:
        with closing(self.database) as database:
            return list(database.wanted())

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [self.database.dialect.client.dataset(table.id)]

    def get_row_kinds(self) -> frozenset[RowKind]:
        return frozenset(RowKind)

    def get_boundedness(self) -> Boundedness:
        return Boundedness.UNBOUNDED if self.options.stop == "never" else Boundedness.BOUNDED

    def is_incremental(self) -> bool:
        return True

    def starts_from_now(self) -> bool:
        return self.options.startup in ("latest", "earliest")  # the oldest log is removed as time goes on

    def begin_run(self, state_id: str, splits: Sequence[SourceSplit]) -> None:
        self.database.state_id = state_id
        self._stored = splits[0].position if splits else None

    def reset(self, state_id: str) -> None:
        with closing(self.database) as database:
            database.state_id = state_id
            database.reset()

    def prepare(self) -> None:
        with closing(self.database) as database:
            position = self._run.restore(self._stored)
            for table in database.wanted():
                if table in position.tables and position.tables[table].loaded:
                    continue
                if not (described := database.describe(database.catalog, table)):
                    hint = suggest(str(table), map(str, database.list_tables()))
                    hint = hint or " Check the name and the user's privileges."
                    raise ConfigError(
                        f"the database has no table {str(table)!r}.{hint}", option="table-names"
                    )
                position.tables[table] = described
            if not position.tables:
                hint = suggest("", [*map(str, database.list_tables())][:20], "tables")
                raise ConfigError(f"no table matches the pattern.{hint}", option="table-pattern")
            for entry in self.options.table_options:
                if not database.configured_table(entry.table, position.tables):
                    rule = f"{entry.table!r} in table-names-config"
                    warn_about_job(no_table(rule, position.tables, "table-names-config"))
            database.check(position)
            self._run.tables = position.tables

    def get_lag(self, state: Json, splits: Sequence[SourceSplit]) -> int | None:
        if not splits:
            return None
        position = self._run.restore(splits[0].position)
        if position.at is None:
            return None
        with closing(self.create_database()) as database:
            if (position.at or 0) >= (database.stop() or float("inf")):
                return 0
            return database.lag(position) or int(bool(database.find_changed(position.tables)))

    def positioned_tables(self, state: Json, splits: Sequence[SourceSplit]) -> Collection[str]:
        tables = self._run.restore(splits[0].position).tables if splits else {}
        return {str(table) for table, tracked in tables.items() if tracked.loaded}

    def forget_tables(
        self, state: Json, splits: Sequence[SourceSplit], tables: Collection[str]
    ) -> tuple[Json, list[SourceSplit]]:
        [split] = splits
        kept = [one for one in split.position["tables"] if str(TableId(*one["id"])) not in tables]
        return state, [replace(split, position=split.position | {"tables": kept})]

    def reads_whole_in_one_epoch(self, *, has_position: bool) -> bool:
        return has_position or self.options.startup == "initial"

    def create_plain_source(self) -> PlainSource:
        wanted = (tracked for table, tracked in self._run.tables.items() if table not in self.left_out)
        source = PlainSource(self.database, wanted)
        source.native_text, source.left_out = self.native_text, self.left_out
        return source

    def find_log_end(self) -> int:
        with closing(self.create_database()) as database:
            return database.end()

    def has_reached(self, splits: Sequence[SourceSplit], offset: int) -> bool:
        return bool(splits) and (self._run.restore(splits[0].position).at or 0) >= offset

    def peek(self, splits: Sequence[SourceSplit], receive: Callable[[Batch], None]) -> bool:
        with closing(self.database) as database:
            database.native_text = self.native_text
            return peek(database, self._run.restore(splits[0].position), self.peek_log, receive)

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        lines = []
        for split in (split for split in splits if split.split_id == LOG):
            for table in split.position["tables"]:
                words = "not copied yet" if table["since"] is None else f"changes read up to {split.spec}"
                lines.append(f"{TableId(*table['id'])}: {words}")
        return "\n".join(lines) or "no table read yet"

    def create_enumerator(self, context: EnumeratorContext) -> SourceSplitEnumerator:
        return CdcEnumerator(self._run, context, from_now=self.starts_from_now())

    def restore_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        return CdcEnumerator(self._run, context, from_now=self.starts_from_now())

    def can_resume(self) -> bool:
        return self.options.stop != "specific"

    def resumes_by_default(self) -> bool:
        return True

    def resume_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        return ResumingEnumerator(self._run, context, state.get("left", {}))

    def keep_private(self, table: TableId, columns: frozenset[str]) -> None:
        self.database.dialect.private_columns[table] = columns

    def create_reader(self, context: ReaderContext) -> SourceReader:
        self.database.native_text = self.native_text
        is_bounded = self.get_boundedness() is Boundedness.BOUNDED
        return CdcReader(self._run, self.open_log, context, is_bounded=is_bounded)
