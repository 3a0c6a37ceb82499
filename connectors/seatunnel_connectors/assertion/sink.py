"""The Assert sink."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from seatunnel_connectors.assertion.checks import check_catalog, check_field, expected_value
from seatunnel_connectors.assertion.options import AssertOptions, TableRules
from seatunnel_core.api import (
    BadValueError,
    Batch,
    Capabilities,
    ConfigError,
    DataError,
    Event,
    Guarantee,
    Json,
    Sink,
    SinkAggregatedCommitter,
    SinkWriter,
    Table,
    Transaction,
    WriterContext,
    about_table,
)
from seatunnel_core.api.errors import suggest


class AssertSink(Sink[AssertOptions]):
    """Checks rows against rules. If one is broken, no sink of the job commits."""

    def get_capabilities(self) -> Capabilities:
        return Capabilities(Guarantee.EXACTLY_ONCE)

    def rules_for(self, table: Table) -> list[TableRules]:
        rules = self.options.rules
        return [rules, *(own for own in rules.tables_configs if own.table_path == str(table.id))]

    def check_table(self, table: Table) -> None:
        for rules in self.rules_for(table):
            if rules.catalog_table_rule:
                check_catalog(table, rules.catalog_table_rule)
            for rule in rules.field_rules:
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
                    with about_table(table.id):
                        raise DataError(message, option="rules.row_rules")
        if (names := self._sink.options.rules.table_names) and set(names) - set(
            map(str, self._sink.left_out)
        ) != set(counts):
            raise DataError(
                f"the tables with rows are {sorted(counts)}, not {sorted(names)}.", option="rules.table-names"
            )

    def commit(self, info: Json) -> None:
        """There is nothing to publish."""
