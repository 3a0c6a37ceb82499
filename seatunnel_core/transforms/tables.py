"""Transforms that work on whole tables."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from seatunnel_core.api import Batch, Lineage, Options, Table, TableId, Transform, option
from seatunnel_core.api.plugin import OptionsT
from seatunnel_core.kit.java.patterns import Regex, java_pattern
from seatunnel_core.kit.messages import warn_about_job
from seatunnel_core.kit.sql.row_filters import RowFilter
from seatunnel_core.kit.sql.table_names import KnownTables, NamesTables, no_table


class RelabellingTransform(Transform[OptionsT]):
    """A transform that gives a table another id or drops it, and leaves its rows as they are."""

    def suits_any_parallelism(self) -> bool:
        return True

    @abstractmethod
    def relabel(self, table: TableId) -> TableId | None:
        """The table's new id, or None to drop it."""

    def get_output_tables(self, table: Table) -> Sequence[Table]:
        new_id = self.relabel(table.id)
        return [replace(table, id=new_id)] if new_id else []

    def get_column_lineage(self, table: Table) -> Lineage:
        return table.same_columns

    def passes_unread(self, table: Table, column: str) -> bool:
        return not self.merges_tables

    def apply(self, batch: Batch) -> Sequence[Batch]:
        tables = self.get_output_tables(batch.table)
        return [replace(batch, table=table).placed(batch.places) for table in tables]


class TableMergeOptions(Options):
    """The options of the TableMerge transform."""

    table: str = option(min_length=1, doc="The merged table's name.")
    database: str | None = option(None, doc="Its database.")
    schema_name: str | None = option(None, key="schema", doc="Its schema.")


class TableMergeTransform(RelabellingTransform[TableMergeOptions]):
    """Gives tables with the same columns one id."""

    merges_tables = True

    def relabel(self, table: TableId) -> TableId:
        return TableId(self.options.table, self.options.database, self.options.schema_name)


class TableFilterOptions(Options):
    """The options of the TableFilter transform."""

    database_pattern: Regex | None = option(None, doc="A regular expression for the whole database name.")
    schema_pattern: Regex | None = option(None, doc="One for the schema.")
    table_pattern: Regex | None = option(None, doc="One for the table.")
    pattern_mode: Literal["INCLUDE", "EXCLUDE"] = option(
        "INCLUDE", doc="What to do with tables that match all."
    )


class TableFilterTransform(RelabellingTransform[TableFilterOptions], NamesTables):
    """Keeps or drops whole tables."""

    def match_tables(self, tables: KnownTables, *, complete: bool) -> None:
        if complete and not any(self._matches(table) for table in tables):
            patterns = self.options.model_dump(exclude={"pattern_mode"}, exclude_none=True)
            rule = " with ".join(f"{key} '{pattern}'" for key, pattern in patterns.items())
            warn_about_job(no_table(rule or "it", tables, next(iter(patterns), "")))

    def get_row_filter(self) -> RowFilter:
        return RowFilter(self.options.model_dump_json(exclude_defaults=True))

    def relabel(self, table: TableId) -> TableId | None:
        if table.is_pattern:  # some of the tables that it stands for may pass
            return table
        if self.options.pattern_mode == "INCLUDE":
            return table if self._matches(table) else None
        return None if self._matches(table) else table

    def _matches(self, table: TableId) -> bool:
        options = self.options
        pairs = [
            (options.database_pattern, table.database),
            (options.schema_pattern, table.schema),
            (options.table_pattern, table.name),
        ]
        return all(java_pattern(pattern).matches(part or "") for pattern, part in pairs if pattern)
