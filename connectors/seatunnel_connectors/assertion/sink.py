"""The Assert sink."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from seatunnel_connectors.assertion.checks import check_catalog, check_field, expected_value
from seatunnel_connectors.assertion.options import AssertOptions, FieldRule, TableRules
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
from seatunnel_core.api.errors import suggest

_CATALOG, _TABLES = "catalog", "table_names"


class AssertSink(Sink[AssertOptions]):
    """Checks rows against rules. If one is broken, no sink of the job commits."""

    def get_capabilities(self) -> Capabilities:
        return Capabilities(Guarantee.EXACTLY_ONCE)

    def rules_for(self, table: Table) -> list[TableRules]:
        rules = self.options.rules
        return [rules, *(own for own in rules.tables_configs if own.table_path == str(table.id))]

    def get_rules(self, table: Table) -> Sequence[Rule]:
        described: dict[str, list[str]] = defaultdict(list)
        for rules in self.rules_for(table):
            for count in rules.row_rules:
                described[count.rule_type.lower()].append(f"{count.rule_type} {count.rule_value:.15g}")
            for rule in rules.field_rules:
                described[_name_of(rule)].append(_describe(rule))
            if rules.catalog_table_rule:
                described[_CATALOG].append("The columns and keys are as declared")
        if names := self.options.rules.table_names:
            described[_TABLES].append(f"The tables with rows are {', '.join(names)}")
        return [Rule(name, f"{'; '.join(parts)}.") for name, parts in described.items()]

    def check_table(self, table: Table) -> None:
        for rules in self.rules_for(table):
            if rules.catalog_table_rule:
                with _judging(_CATALOG):
                    check_catalog(table, rules.catalog_table_rule)
            for rule in rules.field_rules:
                with _judging(_name_of(rule)):
                    column = table.column(rule.field_name, "rules.field_rules")
                    for value_rule in rule.field_value if str(column.type) != "null" else ():
                        expected_value(value_rule, column)

    def prepare(self) -> None:
        ids = [str(table_id) for table_id in (*(table.id for table in self.tables), *self.left_out)]
        for own in self.options.rules.tables_configs:
            if own.table_path not in ids:
                message = f"no table {own.table_path!r} reaches it.{suggest(own.table_path, ids, 'tables')}"
                raise ConfigError(message, option="rules.tables_configs")

    def create_writer(self, context: WriterContext) -> SinkWriter:
        return _RowChecker(self)

    def create_aggregated_committer(self, transaction: Transaction) -> SinkAggregatedCommitter:
        return _CountChecker(self)


class _RowChecker(SinkWriter):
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
    def __init__(self, sink: AssertSink) -> None:
        self._sink = sink

    def combine(self, infos: Sequence[Json]) -> Json:
        counts = sum(map(Counter, infos), Counter[str]())
        for table in self._sink.tables:
            count = counts[str(table.id)]
            for rule in (rule for rules in self._sink.rules_for(table) for rule in rules.row_rules):
                if count < rule.rule_value if rule.rule_type == "MIN_ROW" else count > rule.rule_value:
                    bound = f"{rule.rule_type} {rule.rule_value:.15g}"
                    message = f"table {table.id} has {count} rows, which breaks the rule {bound}."
                    with about_table(table.id), _judging(rule.rule_type.lower()):
                        raise DataError(message, option="rules.row_rules")
        if (names := self._sink.options.rules.table_names) and set(names) - set(
            map(str, self._sink.left_out)
        ) != set(counts):
            message = f"the tables with rows are {sorted(counts)}, not {sorted(names)}."
            with _judging(_TABLES):
                raise DataError(message, option="rules.table-names")

    def commit(self, info: Json) -> None:
        """There is nothing to publish."""


def _name_of(rule: FieldRule) -> str:
    return f"column_{rule.field_name}"


def _describe(rule: FieldRule) -> str:
    parts = [type_name(rule.field_type)] if rule.field_type else []
    for value in rule.field_value:
        bound = "" if value.rule_value is None else f" {value.rule_value:.15g}"
        parts += [value.rule_type + bound] if value.rule_type else []
        parts += [] if value.equals_to is None else ["equal to the given value"]
    return f"{rule.field_name}: {', '.join(parts) or 'is there'}"


@contextmanager
def _judging(rule: str) -> Iterator[None]:
    try:
        yield
    except SeaTunnelError as error:
        error.rule = rule
        raise
