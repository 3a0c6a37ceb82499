"""The Assert sink."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from types import MappingProxyType

import pyarrow as pa

from seatunnel_connectors.assertion.checks import check_catalog, check_field, expected_value
from seatunnel_connectors.assertion.options import AssertOptions, FieldRule, RowRule, TableRules
from seatunnel_core.api import (
    BadValueError,
    Batch,
    Capabilities,
    ConfigError,
    DataError,
    Event,
    Guarantee,
    Json,
    Rule,
    SeaTunnelError,
    Sink,
    SinkAggregatedCommitter,
    SinkWriter,
    Table,
    Transaction,
    WriterContext,
    about_table,
    type_name,
)
from seatunnel_core.kit import ColumnChange
from seatunnel_core.kit.messages import suggest
from seatunnel_core.kit.sql.table_names import KnownTables, NamesTables, find_table, fits

_CATALOG_RULE = "catalog"
_TABLES_RULE = "table_names"
_CONFIGS = "rules.tables_configs"


class AssertSink(Sink[AssertOptions], NamesTables):
    """Checks rows against rules. If one is broken, no sink of the job commits."""

    _known: KnownTables = MappingProxyType({})
    """The tables that reach it, and those that this run leaves out."""

    def get_capabilities(self) -> Capabilities:
        return Capabilities(Guarantee.EXACTLY_ONCE, column_changes=frozenset(ColumnChange))

    def match_tables(self, tables: KnownTables, *, complete: bool) -> None:
        self._known = tables

    def rules_for(self, table: Table) -> list[TableRules]:
        """The rules that hold for a table: those for every table, and then its own."""
        rules = self.options.rules
        known = self._known
        if table.id not in known:  # a change stream can bring a new table before the plan has it
            known = {table.id: str(table.id), **known}
        own_rules = [
            own
            for own in rules.tables_configs
            if fits(own.table_path, str(table.id)) and find_table(own.table_path, known, _CONFIGS) == table.id
        ]
        return [rules, *own_rules]

    def has_rows_as_listed(self, with_rows: Collection[str]) -> bool:
        """Whether the tables `with_rows` are just those of `table-names`, apart from any left out."""
        names = self.options.rules.table_names
        listed = {str(find_table(name, self._known, "rules.table-names") or name) for name in names}
        left_out = {str(table) for table in self._known} - {str(table.id) for table in self.tables}
        return len(listed) == len(set(names)) and listed - left_out == set(with_rows)

    def get_rules(self, table: Table) -> Sequence[Rule]:
        described: dict[str, list[str]] = defaultdict(list)
        for rules in self.rules_for(table):
            for count in rules.row_rules:
                described[count.rule_type.lower()].append(f"{count.rule_type} {count.rule_value:.15g}")
            for rule in rules.field_rules:
                described[_name_of(rule)].append(_describe(rule))
            if rules.catalog_table_rule:
                described[_CATALOG_RULE].append("The columns and keys are as declared")
        if names := self.options.rules.table_names:
            described[_TABLES_RULE].append(f"The tables with rows are {', '.join(names)}")
        return [Rule(name, f"{'; '.join(parts)}.") for name, parts in described.items()]

    def check_table(self, table: Table) -> None:
        for rules in self.rules_for(table):
            if rules.catalog_table_rule:
                with _blaming_rule(_CATALOG_RULE):
                    check_catalog(table, self._known.get(table.id, str(table.id)), rules.catalog_table_rule)
            for rule in rules.field_rules:
                with _blaming_rule(_name_of(rule)):
                    column = table.column(rule.field_name, "rules.field_rules")
                    if not pa.types.is_null(column.type):
                        for value_rule in rule.field_value:
                            expected_value(value_rule, column)  # raises if the column cannot hold it

    def prepare(self) -> None:
        # An error, not a warning: a check that is never made must not pass.
        for own in self.options.rules.tables_configs:
            if not find_table(own.table_path, self._known, _CONFIGS):
                hint = suggest(own.table_path, map(str, self._known), "tables")
                raise ConfigError(f"no table {own.table_path!r} reaches it.{hint}", option=_CONFIGS)

    def can_combine_again(self, transaction: Transaction) -> bool:
        return True

    def create_writer(self, context: WriterContext) -> SinkWriter:
        return _RowChecker(self)

    def create_aggregated_committer(self, transaction: Transaction) -> SinkAggregatedCommitter:
        return _CountChecker(self)


class _RowChecker(SinkWriter):
    """Checks the values of each batch, and counts each table's rows."""

    def __init__(self, sink: AssertSink) -> None:
        self._sink = sink
        self._counts: Counter[str] = Counter()

    def write(self, batch: Batch) -> None:
        for rules in self._sink.rules_for(batch.table):
            for rule in rules.field_rules:
                try:
                    check_field(batch.data[rule.field_name], rule)
                except BadValueError as error:
                    error.rule = _name_of(rule)
                    error.fatal = True  # a rule guards the whole load, so its row is never set aside
                    raise
        self._counts[str(batch.table.id)] += len(batch)

    def apply_event(self, event: Event) -> None:
        self._sink.check_table(event.table)

    def prepare_commit(self) -> Json:
        return dict(self._counts)


class _CountChecker(SinkAggregatedCommitter):
    """Checks the row counts of all subtasks together, before any sink commits."""

    def __init__(self, sink: AssertSink) -> None:
        self._sink = sink

    def combine(self, infos: Sequence[Json]) -> Json:
        counts = sum(map(Counter, infos), Counter[str]())
        for table in self._sink.tables:
            for rules in self._sink.rules_for(table):
                for rule in rules.row_rules:
                    _check_count(table, counts[str(table.id)], rule)
        names = self._sink.options.rules.table_names
        if names and not self._sink.has_rows_as_listed(counts):
            message = f"the tables with rows are {sorted(counts)}, not {sorted(names)}."
            with _blaming_rule(_TABLES_RULE):
                raise DataError(message, option="rules.table-names")

    def commit(self, info: Json) -> None:
        """Do nothing, since there is nothing to publish."""


def _check_count(table: Table, count: int, rule: RowRule) -> None:
    is_broken = count < rule.rule_value if rule.rule_type == "MIN_ROW" else count > rule.rule_value
    if is_broken:
        bound = f"{rule.rule_type} {rule.rule_value:.15g}"
        message = f"table {table.id} has {count} rows, which breaks the rule {bound}."
        with about_table(table.id), _blaming_rule(rule.rule_type.lower()):
            raise DataError(message, option="rules.row_rules")


def _name_of(rule: FieldRule) -> str:
    return f"column_{rule.field_name}"


def _describe(rule: FieldRule) -> str:
    parts = [type_name(rule.field_type)] if rule.field_type else []
    for value in rule.field_value:
        bound = "" if value.rule_value is None else f" {value.rule_value:.15g}"
        if value.rule_type:
            parts.append(value.rule_type + bound)
        if value.equals_to is not None:
            parts.append("equal to the given value")
    return f"{rule.field_name}: {', '.join(parts) or 'is there'}"


@contextmanager
def _blaming_rule(rule: str) -> Iterator[None]:
    """Mark an error inside the block as the breach of this rule, for Dagster's asset checks."""
    try:
        yield
    except SeaTunnelError as error:
        error.rule = rule
        raise
