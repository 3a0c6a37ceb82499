"""The Jdbc source."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property, partial

import pyarrow as pa

from seatunnel_connectors.jdbc import sql_text, windows
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.registry import dialect_for
from seatunnel_connectors.jdbc.options import JdbcSourceOptions
from seatunnel_connectors.jdbc.source import incremental, reads, relay
from seatunnel_connectors.jdbc.source.decoding import decode_rows
from seatunnel_connectors.jdbc.source.enumerator import JdbcEnumerator, Progress, plan_splits
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_connectors.jdbc.source.snapshot import Snapshot
from seatunnel_core.api import (
    Boundedness,
    ConfigError,
    Dataset,
    EnumeratorContext,
    JobMode,
    Json,
    Reach,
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


class JdbcSource(SimpleSource[JdbcSourceOptions]):
    """Reads tables or queries from a database: whole, or only what is new."""

    lag_unit = "rows"
    can_leave_out = True

    @cached_property
    def dialect(self) -> Dialect:
        """The dialect of the source's URL."""
        return dialect_for(self.options, self.job)

    def check_config(self) -> None:
        self.dialect.client.check_url()
        if self.options.where_condition and not re.match(r"(?i)\s*where\b", self.options.where_condition):
            raise ConfigError("the condition must start with `where`.", option="where_condition")
        self._declared = self._reads = reads.declared(self.dialect, self.options)
        self._snapshot = Snapshot(self.dialect)
        cursors = [bool(read.options.cursor_column or self.options.cursor_column) for read in self._declared]
        if any(cursors) and not all(cursors):
            # A sink overwrites only on the first load, so the others would be appended again and again.
            raise ConfigError(
                "some tables have a cursor_column and some have none. Copy those in a job of their own.",
                option="table_list",
            )
        self._has_cursor = any(cursors) and not self.job.window

    def get_reach(self) -> Reach:
        return self.dialect.client.reach

    def needs_window(self) -> bool:
        return windows.is_named_in(self.options)

    def get_raw_encoding(self) -> str | None:
        return self.dialect.reader.raw_encoding

    def get_tables(self) -> Sequence[Table]:
        return [read.table for read in self._reads]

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
        self._reads = self._describe()
        for read in self._reads:
            if read.has_children and read.options.use_regex:
                message = (
                    f"table {read.table.id} is read with the rows of the tables that inherit from it. If the "
                    "pattern matches those too, their rows are copied twice. Name the tables that you want."
                )
                warn_about_job(ConfigError(message, option="table_path"))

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
        equalities = {column: value for one in on_all if one for column, value in one.equalities.items()}
        return RowFilter("\n".join(parts), equalities) if parts else None

    def list_tables(self) -> Sequence[TableId]:
        with self.dialect.client.connect("describe") as connection:
            return [read.table.id for read in self._find(connection)]

    def _find(self, connection: Connection) -> list[Read]:
        """Where a table is named and also matched, or matched twice, its own entry or the first one holds."""
        dialect = self.dialect
        found = [read for read in self._declared if not read.options.use_regex]
        named = {dialect.catalog.locate(connection, r.table.id) for r in found if not r.options.query}
        for pattern in (read for read in self._declared if read.options.use_regex):
            found += [r for r in reads.expand(dialect, connection, pattern) if r.table.id not in named]
            named |= {read.table.id for read in found}
        return found

    def _describe(self, *, sample: bool = True) -> list[Read]:
        dialect = self.dialect
        options = self.options if sample else self.options.model_copy(update={"text_columns": []})
        with dialect.client.connect("describe") as connection:
            found = self._find(connection)
            wanted = (read for read in found if read.table.id not in self.left_out)
            described = [reads.describe(dialect, connection, options, read) for read in wanted]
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
                else:
                    lag += int(
                        connection.value(described[spec["table"]].select(dialect, "count(*)", *spec["where"]))
                    )
        return lag or len(begun)

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        done = Progress.of(state)
        cursors = (f"{table}: {at['column']} up to {at['high']}" for table, at in done.cursors.items())
        return ", ".join([*cursors, *(f"{table}: read" for table in sorted(done.seen))])

    def create_enumerator(self, context: EnumeratorContext) -> SourceSplitEnumerator:
        return self.restore_enumerator(context, None)

    def restore_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        return JdbcEnumerator(self.dialect, self.options, self._reads, self._snapshot, context, state)

    def read_split(self, split: SourceSplit) -> SplitRows:
        dialect = self.dialect
        spec = split.spec
        read = next(read for read in self._reads if str(read.table.id) == spec["table"])
        table = read.table
        wanted = incremental.unpack(spec.get("wanted", ""))
        # The key names a bad row, and a result needs one column to have rows at all.
        needed = {*self.needed_columns.get(table.id, table.names), *table.key()} or {table.names[0]}
        columns = [column for column in table.columns if column.name in needed]
        query = read.select(dialect, "*", *spec["where"]) if spec["where"] else read.query
        is_sifted = bool(wanted)
        if is_sifted:
            fingerprint = dialect.sql.fingerprint(read.table.select(spec["compared"]).columns)
            selected = f"tmp.*, {fingerprint} AS {dialect.sql.quote(incremental.FINGERPRINT.name)}"
            query = read.select(dialect, selected, *spec["where"])
            columns = [*columns, incremental.FINGERPRINT]
        with about_table(table.id), self._snapshot.lend(spec.get("snapshot")) as connection:
            if (
                table.id in self.raw_tables
                and not is_sifted
                and relay.can_read(dialect, connection, query, table)
            ):
                yield from relay.read(dialect, connection, query, table)
                return
            done = 0
            with closing(dialect.reader.fetch(connection, query, columns)) as fetched:
                for arrays in fetched:
                    if is_sifted:
                        is_new = _take(wanted, arrays.pop())
                        arrays = [array.filter(is_new) for array in arrays]
                    by_name = dict(zip((column.name for column in columns), arrays, strict=False))
                    origin = partial(_origin, done, spec["part"])
                    yield decode_rows(dialect, table, by_name, origin, " A `query` can CAST it."), None
                    done += len(arrays[0])


def _origin(done: int, part: int | None, row: int) -> str:
    return f"row {done + row + 1}" + (f" of split {part}" if part else "")


def _take(wanted: Counter[str], fingerprints: pa.Array) -> pa.BooleanArray:
    """Which rows are wanted. A table with no key may hold a row twice, and only one of the two be new."""
    taken = []
    for fingerprint in fingerprints.cast(pa.string()).to_pylist():
        taken.append(wanted[fingerprint] > 0)
        wanted[fingerprint] -= 1
    return pa.array(taken, pa.bool_())
