"""The Jdbc source."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from seatunnel_connectors.jdbc import sql_text, windows
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.registry import caveat_for, dialect_for
from seatunnel_connectors.jdbc.options import JdbcSourceOptions, SourceTableEntry
from seatunnel_connectors.jdbc.source import checksums, cursors, incremental, ranges, reads
from seatunnel_connectors.jdbc.source.deletes import KeyFiles
from seatunnel_connectors.jdbc.source.enumerator import JdbcEnumerator, Progress, plan_splits
from seatunnel_connectors.jdbc.source.per_table import OwnOptions
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_connectors.jdbc.source.snapshot import Snapshot
from seatunnel_connectors.jdbc.source.split_reader import SplitReader
from seatunnel_core.api import (
    Boundedness,
    ConfigError,
    Dataset,
    EnumeratorContext,
    JobMode,
    Json,
    Reach,
    RowKind,
    SimpleSource,
    SourceSplit,
    SourceSplitEnumerator,
    SplitRows,
    Table,
    TableId,
    about_table,
)
from seatunnel_core.kit.messages import warn_about_job
from seatunnel_core.kit.sql.row_filters import RowFilter, sql_filter
from seatunnel_core.kit.sql.table_names import by_ids_alone
from seatunnel_core.kit.tables.comparing import ServerTables
from seatunnel_core.kit.tables.per_table import match_entries
from seatunnel_core.kit.tables.positions import TablePositions

_ROWS_FOR_A_READER = 250_000


class JdbcSource(SimpleSource[JdbcSourceOptions], TablePositions, ServerTables):
    """Reads tables or queries from a database: whole, or only what is new."""

    state_version = 2  # a split may be a file of removed keys
    lag_unit = "rows"
    can_leave_out = True

    @cached_property
    def dialect(self) -> Dialect:
        """The dialect of the source's URL."""
        return dialect_for(self.options, self.job)

    def check_config(self) -> None:
        self.dialect.client.check_url()
        options = self.options
        for option, sql in self._own_sql().items():
            statement = sql_text.one_statement(self.dialect, sql, option)
            if option.endswith("where_condition") and not re.match(r"(?i)where\b", statement):
                raise ConfigError("the condition must start with `where`.", option=option)
        for pattern in options.exclude_tables:
            reads.check_pattern(pattern, "exclude_tables")
        self._declared = reads.declared(self.dialect, options)
        self._snapshot = Snapshot(self.dialect)
        if not any(read.options.use_regex for read in self._declared):
            self._declared = self._not_excluded(self._declared)
            self._match_entries(self._declared)
        self._set_reads(self._declared)
        blocks = [options, *options.table_list, *options.per_table]
        has_cursor = any(getattr(block, "cursor_column", None) for block in blocks)
        self._has_cursor = has_cursor and not self.job.window
        self._detects_deletes = any(getattr(block, "detect_deletes", False) for block in blocks)
        if self._detects_deletes and not has_cursor:
            message = "with no cursor_column every table is read whole, so this option does nothing."
            warn_about_job(ConfigError(message, option="detect_deletes"))

    def _own_sql(self) -> dict[str, str]:
        """The queries and the conditions in the job file, by their options."""
        options = self.options
        texts = {"query": options.query, "where_condition": options.where_condition}
        texts |= {f"table_list.{n}.query": entry.query for n, entry in enumerate(options.table_list)}
        texts |= {
            f"per_table.{n}.where_condition": e.where_condition for n, e in enumerate(options.per_table)
        }
        return {option: sql for option, sql in texts.items() if sql}

    def _set_reads(self, described: Sequence[Read]) -> None:
        self._reads = {str(read.table.id): read for read in described}

    @cached_property
    def _key_files(self) -> KeyFiles:
        own_filter = self.get_row_filter()
        return KeyFiles(self.dialect, repr(sorted(own_filter.equalities.items())) if own_filter else "")

    def get_caveat(self) -> str | None:
        return caveat_for(self.options)

    def get_reach(self) -> Reach:
        job = self.job
        if job.in_processes and job.mode is JobMode.BATCH and not self.dialect.reader.exports_snapshots:
            return Reach.ONE_PROCESS  # its readers can share a snapshot only by their connections
        reach = self.dialect.client.reach
        return Reach.SHARED_STORAGE if self._detects_deletes and reach is Reach.ANY_HOST else reach

    def count_useful_readers(self) -> int:
        if not self.dialect.reader.exports_snapshots:  # several readers would have to lock the tables
            return 1
        with self.dialect.client.connect("describe") as connection:
            sizes = ranges.estimates(self.dialect, connection, list(self._reads.values()))
        is_all_known = len(sizes) == len(self._reads)
        return sum(sizes.values()) // _ROWS_FOR_A_READER if is_all_known else 1

    def set_parallelism(self, parallelism: int) -> None:
        super().set_parallelism(parallelism)
        self.dialect.job = self.job

    def get_row_kinds(self) -> frozenset[RowKind]:
        removes = self._detects_deletes and self._has_cursor
        return frozenset({RowKind.INSERT, RowKind.DELETE} if removes else {RowKind.INSERT})

    def needs_window(self) -> bool:
        return windows.is_named_in(self.dialect, *self._own_sql().values())

    def get_raw_encoding(self) -> str | None:
        return self.dialect.reader.raw_encoding

    def get_tables(self) -> Sequence[Table]:
        return [read.table for read in self._reads.values()]

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        if query := next((read.options.query for read in self._declared if read.table.id == table.id), None):
            return [self.dialect.client.dataset(name) for name in sql_text.tables_in(self.dialect, query)]
        return [self.dialect.client.dataset(table.id)]

    def is_incremental(self) -> bool:
        return self._has_cursor or super().is_incremental()

    def get_boundedness(self) -> Boundedness:
        polls = self._has_cursor and self.job.mode is JobMode.STREAMING
        return Boundedness.UNBOUNDED if polls else Boundedness.BOUNDED

    def prepare(self) -> None:
        self._set_reads(self._describe())
        for read in self._reads.values():
            if read.has_children and read.options.use_regex:
                message = (
                    f"table {read.table.id} is read with the rows of the tables that inherit from it. If the "
                    "pattern matches those too, their rows are copied twice. Name the tables that you want."
                )
                warn_about_job(ConfigError(message, option="table_path"))

    def keep_private(self, table: TableId, columns: frozenset[str]) -> None:
        self.dialect.private_columns[table] = columns
        if not (read := self._reads.get(str(table))):  # a pattern that is not yet matched
            return
        if read.cursor and read.cursor.name in columns:
            raise ConfigError(
                f"the column {read.cursor.name!r} of table {table} is masked, but a cursor's value is stored "
                "and shown as the job's position. Choose another cursor, or do not mask this one.",
                option="cursor_column",
            )
        if read.detects_deletes and (masked := [name for name in read.table.key() if name in columns]):
            raise ConfigError(
                f"the column {masked[0]!r} of table {table} is masked, but detect_deletes stores every key "
                "among the job's state. In per_table, give the table cursor_column = null to read it whole.",
                option="detect_deletes",
            )
        if (read.options.partition_column or "").lower() in map(str.lower, columns):
            raise ConfigError(
                f"this column of table {table} is masked, but the bounds of splits may be stored. "
                "Split by another column.",
                option="partition_column",
            )

    def _warn_of_hidden_rows(self, connection: Connection, described: Sequence[Read]) -> None:
        for table in self.dialect.reader.find_hidden_rows(connection, [read.query for read in described]):
            message = (
                f"row-level security is on for {table}, so only the rows that this user's policies allow "
                "are read. Read as a user with BYPASSRLS or, if this is meant, set row_security = true."
            )
            warn_about_job(ConfigError(message, option="user"))

    def get_row_filter(self) -> RowFilter | None:
        entries = [read.options for read in self._declared]
        shared = sql_filter(self.options.where_condition or "")
        own = [sql_filter(entry.query or "") for entry in entries]
        parts = [one.text for one in (shared, *own) if one]
        for entry in entries:
            if (bounds := (entry.partition_lower_bound, entry.partition_upper_bound)) != (None, None):
                parts.append(str(bounds))
        # Only a filter on every table can tell that this run shares no row with another.
        on_all = [shared, *own] if len(entries) == 1 else [shared]
        if any("where_condition" in entry.overrides() for entry in self.options.per_table):
            on_all = []
        equalities = {column: value for one in on_all if one for column, value in one.equalities.items()}
        return RowFilter("\n".join(parts), equalities) if parts else None

    def list_tables(self) -> Sequence[TableId]:
        with self.dialect.client.connect("describe") as connection:
            return [read.table.id for read in self._not_excluded(self._find(connection))]

    def _find(self, connection: Connection) -> list[Read]:
        """Where a table is named and also matched, or matched twice, its own entry or the first one holds."""
        dialect = self.dialect
        found = [read for read in self._declared if not read.options.use_regex]
        named = {dialect.catalog.locate(connection, r.table.id) for r in found if not r.options.query}
        for pattern in (read for read in self._declared if read.options.use_regex):
            found += [r for r in reads.expand(dialect, connection, pattern) if r.table.id not in named]
            named |= {read.table.id for read in found}
        return found

    def _not_excluded(self, found: Sequence[Read]) -> list[Read]:
        patterns = self.options.exclude_tables
        kept = [r for r in found if not any(reads.is_matched(self.dialect, p, r.table.id) for p in patterns)]
        if not kept:
            raise ConfigError("it leaves no table to read. Exclude fewer.", option="exclude_tables")
        return kept

    def _match_entries(self, found: Sequence[Read]) -> dict[TableId, SourceTableEntry]:
        tables = by_ids_alone(read.table.id for read in found)
        return match_entries(self.options.per_table, tables, complete=True)

    def _describe(self, *, sample: bool = True) -> list[Read]:
        dialect = self.dialect
        options = self.options if sample else self.options.model_copy(update={"text_columns": []})
        with dialect.client.connect("describe") as connection:
            found = self._not_excluded(self._find(connection))
            entries = self._match_entries(found)
            wanted = [
                (read, OwnOptions.of(entries.get(read.table.id), options.per_table))
                for read in found
                if read.table.id not in self.left_out
            ]
            described = reads.describe_all(dialect, connection, options, wanted)
            if sample and not options.row_security:
                self._warn_of_hidden_rows(connection, described)
            return described

    def list_splits(self, state: Json = None) -> Sequence[SourceSplit]:
        """The splits that a run from this state would read."""
        with self.dialect.client.connect("read") as connection:
            described = self._describe()
            connection.begin()
            return plan_splits(self.dialect, connection, self.options, described, Progress.of(state))

    def get_lag(self, state: Json, splits: Sequence[SourceSplit]) -> int | None:
        dialect = self.dialect
        described = {str(read.table.id): read for read in self._describe(sample=False)}
        begun = list(splits)
        if state:
            begun += [SourceSplit(**split) for split in state["begun"]]
        lag = 0
        with dialect.client.connect("read") as connection:
            connection.begin()
            new = plan_splits(dialect, connection, self.options, list(described.values()), Progress.of(state))
            for spec in (split.spec for split in begun + new if split.spec["table"] in described):
                if "wanted" in spec:
                    lag += incremental.unpack(spec["wanted"]).total()
                elif "gone" not in spec:
                    rows = described[spec["table"]].select(dialect, "count(*)", *spec["where"])
                    lag += int(connection.value(rows))
            if lag or begun:
                return lag or len(begun)
            at = Progress.of(state).cursors
            watched = [name for name, read in described.items() if read.detects_deletes]
            return sum(self._key_files.has_changed(connection, described[t], at.get(t)) for t in watched)

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        done = Progress.of(state)
        words = dict.fromkeys(done.seen, "read whole")
        for table, at in done.cursors.items():
            reached = (
                f"no {at['column']} read yet" if at["high"] is None else f"{at['column']} up to {at['high']}"
            )
            words[table] = reached
        return "\n".join(f"{table}: {words[table]}" for table in sorted(words)) or "no table read yet"

    def reset(self, state_id: str) -> None:
        self._key_files.remove_all()

    # Each table's position

    def keeps_position(self, table: TableId) -> bool:
        return self.has_cursor(table) or self.job.mode is JobMode.STREAMING

    def has_cursor(self, table: TableId) -> bool:
        return bool((read := self._reads.get(str(table))) and read.cursor)

    def reads_whole_in_one_epoch(self, *, has_position: bool) -> bool:
        return self.job.mode is JobMode.BATCH

    def positioned_tables(self, state: Json, splits: Sequence[SourceSplit]) -> Collection[str]:
        done = Progress.of(state)
        known = {*done.cursors, *done.seen}
        return {
            name for name, read in self._reads.items() if name in known and self.keeps_position(read.table.id)
        }

    def forget_tables(
        self, state: Json, splits: Sequence[SourceSplit], tables: Collection[str]
    ) -> tuple[Json, list[SourceSplit]]:
        kept = {
            "cursors": {table: at for table, at in state.get("cursors", {}).items() if table not in tables},
            "seen": [table for table in state["seen"] if table not in tables],
            "begun": [split for split in state["begun"] if split["spec"]["table"] not in tables],
        }
        return kept, [split for split in splits if split.spec["table"] not in tables]

    def find_outdated(self, state: Json) -> Mapping[str, str]:
        dialect, causes = self.dialect, {}
        for name, last in Progress.of(state).cursors.items():
            if not ((read := self._reads.get(name)) and read.cursor):
                continue
            cause = cursors.find_changed_terms(dialect, read, last)
            if not cause and read.detects_deletes:
                cause = self._key_files.find_obstacle(read, last)
            if not cause and cursors.new_columns(read, last):
                with dialect.client.connect("read") as connection:
                    if cursors.has_values_behind(dialect, connection, read, last):
                        cause = "its old rows have values in a new column"
            if cause:
                causes[name] = cause
        return causes

    def set_cursor(self, state: Json, table: TableId, value: str) -> Json:
        if not self.has_cursor(table):
            return super().set_cursor(state, table, value)
        state = state or {"cursors": {}, "seen": [], "begun": []}
        at = state.get("cursors", {})
        moved = cursors.moved_to(self.dialect, self._reads[str(table)], at.get(str(table)), value)
        return state | {"cursors": at | {str(table): moved}}

    # Comparing

    def get_checksum_kind(self) -> str | None:
        return self.dialect.types.kind if self.dialect.sql.has_row_hash else None

    def sum_ranges(
        self, table: TableId, key: Sequence[str], columns: Sequence[str]
    ) -> Mapping[int, tuple[int, int]]:
        return checksums.sum_ranges(self.dialect, self._reads[str(table)], key, columns)

    def keep_ranges(self, table: TableId, key: Sequence[str], ranges: Collection[int]) -> None:
        self._reads[str(table)] = checksums.within_ranges(self.dialect, self._reads[str(table)], key, ranges)

    def keep_numbers(self, table: TableId, column: str, numbers: Collection[int]) -> None:
        read = self._reads[str(table)]
        self._reads[str(table)] = checksums.with_numbers(self.dialect, read, column, numbers)

    # Reading

    def create_enumerator(self, context: EnumeratorContext) -> SourceSplitEnumerator:
        return self.restore_enumerator(context, None)

    def restore_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        return self._enumerator(context, state, is_resumed=False)

    def resume_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        return self._enumerator(context, state, is_resumed=True)

    def _enumerator(self, context: EnumeratorContext, state: Json, *, is_resumed: bool) -> JdbcEnumerator:
        described = list(self._reads.values())
        return JdbcEnumerator(
            self.dialect,
            self.options,
            described,
            self._snapshot,
            self._key_files,
            context,
            state,
            is_resumed=is_resumed,
        )

    def read_split(self, split: SourceSplit) -> SplitRows:
        spec = split.spec
        read = self._reads[spec["table"]]
        read = read.within(spec["pages"]) if "pages" in spec else read
        table = read.table
        with about_table(table.id):
            if "gone" in spec:
                yield self._key_files.read_removals(read, spec["gone"], self.native_text), None
                return
            needed = self.needed_columns.get(table.id, table.names)
            with self._snapshot.lend(spec.get("snapshot")) as connection:
                reader = SplitReader(
                    self.dialect,
                    connection,
                    read,
                    needed,
                    is_raw=table.id in self.raw_tables,
                    native_text=self.native_text,
                )
                yield from reader.read(split)
