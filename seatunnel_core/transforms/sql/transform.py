"""The Sql transform."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import ClassVar, Literal

from seatunnel_core.api import (
    Batch,
    ConfigError,
    Event,
    Lineage,
    Options,
    RowKind,
    SchemaChange,
    SimpleTransform,
    Table,
    option,
)
from seatunnel_core.api.functions import SqlFunction
from seatunnel_core.api.transform import BlockingOperator
from seatunnel_core.kit.sql.row_filters import RowFilter
from seatunnel_core.kit.user_code import load_function
from seatunnel_core.transforms.projection import ByTable
from seatunnel_core.transforms.sql.blocking import BlockingQuery
from seatunnel_core.transforms.sql.query import Query, shallow_enough
from seatunnel_core.transforms.sql.rows import RowEvaluator

# In the SQL for DuckDB, the functions of the clock and of chance.
_VARYING = re.compile(
    r"(?i)\b(now|today|random|uuid(v\d)?|gen_random_uuid)\(\)|\bcurrent_(date|time|timestamp)\b"
)


class SqlOptions(Options):
    """The options of the Sql transform."""

    unsupported: ClassVar = {"where_rejected_update_as_delete": True}  # it is always so here

    query: str = option(doc="One `SELECT`.", max_length=100_000)
    engine: Literal["ZETA", "INTERNAL", "DUCKDB"] = option(
        "ZETA", doc="The query's dialect: SeaTunnel's (also called INTERNAL), or DuckDB's."
    )
    functions: dict[str, str] = option({}, doc="Your own functions: for each name, `file.py:function`.")


class SqlTransform(SimpleTransform[SqlOptions]):
    """Selects, computes, filters, joins and aggregates with SQL. It can reach no file and no network."""

    def suits_any_parallelism(self) -> bool:
        return True

    def check_config(self) -> None:
        self.may_quote_values = self.options.engine == "DUCKDB"
        self._query = self._parse()
        self._evaluator = ByTable(self._compile)

    def create_blocking_operator(self) -> BlockingOperator | None:
        reason = self._query.whole_input_reason
        return BlockingQuery(self._query, reason, self.job.output_name) if reason else None

    def get_output_table(self, table: Table) -> Table:
        return self._evaluator(table).projection.table

    def get_column_lineage(self, table: Table) -> Lineage:
        return self._evaluator(table).projection.lineage

    def get_needed_columns(self, table: Table) -> Collection[str]:
        return self._evaluator(table).needed

    def get_varying_columns(self, table: Table) -> Collection[str]:
        if self._query.whole_input_reason:
            return ()
        return [item.name for item in self._query.for_rows(table).items if _VARYING.search(item.sql)]

    def get_row_kinds(self, kinds: frozenset[RowKind]) -> frozenset[RowKind]:
        # An update that crosses the WHERE clause becomes an insert or a delete.
        crosses_filter = RowKind.UPDATE_AFTER in kinds and self._query.tree.args.get("where")
        return kinds | {RowKind.INSERT, RowKind.DELETE} if crosses_filter else kinds

    def get_row_filter(self) -> RowFilter | None:
        return self._row_filter

    @cached_property
    def _row_filter(self) -> RowFilter | None:
        text = self._query.filter_text()
        return RowFilter(text) if text else None

    def transform(self, batch: Batch) -> Batch:
        """Run the query on a batch. Use `apply` for one with EXPLODE, which may give several batches."""
        [output] = self.apply(batch)
        return output

    def apply(self, batch: Batch) -> Iterable[Batch]:
        return self._evaluator(batch.table).apply(batch)

    def apply_event(self, event: Event) -> Sequence[Event]:
        new_names = event.renamed.values() if isinstance(event, SchemaChange) else ()
        if any(name in new_names for name in self._evaluator(event.table).tested):
            raise ConfigError(f"a name in its WHERE now means another column of table {event.table.id}.")
        return super().apply_event(event)

    def _compile(self, table: Table) -> RowEvaluator:
        with shallow_enough():
            return RowEvaluator(self._query.for_rows(table), table)

    def _own_functions(self) -> dict[str, SqlFunction]:
        """The user's functions by upper-case name: the job's, and installed ones that the query mentions."""
        text = self.options.query.lower()
        functions = {point.name: point.load() for point in _installed() if point.name.lower() in text}
        functions |= {
            name: load_function(reference, self.job, "functions")
            for name, reference in self.options.functions.items()
        }
        for name, function in functions.items():
            if not isinstance(function, SqlFunction):
                message = (
                    f'the function {name} does not say what it returns. Mark it @sql_function(returns="...").'
                )
                raise ConfigError(message, option="functions")
        return {name.upper(): function for name, function in functions.items()}

    def _parse(self) -> Query:
        text = self.options.query
        functions = self._own_functions()
        if self.options.engine == "DUCKDB":
            from seatunnel_core.transforms.sql.duck import DuckQuery

            return DuckQuery(text, functions)
        from seatunnel_core.transforms.sql.zeta.select import ZetaQuery

        return ZetaQuery(text, functions)


@cache
def _installed() -> list[EntryPoint]:
    return list(entry_points(group="seatunnel.functions"))
