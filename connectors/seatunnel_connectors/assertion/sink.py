"""The Assert sink."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType

import pyarrow as pa

from seatunnel_connectors.assertion.checks import check_catalog, expected_value, find_failing
from seatunnel_connectors.assertion.options import AssertOptions, FieldRule, RowRule, TableRules
from seatunnel_connectors.assertion.tally import Tally
from seatunnel_core.api import (
    BadValueError,
    Batch,
    Capabilities,
    ConfigError,
    Event,
    Guarantee,
    Json,
    Rule,
    SeaTunnelError,
    Sink,
    SinkWriter,
    Table,
    TableId,
    WriterContext,
    type_name,
)
from seatunnel_core.kit import ColumnChange
from seatunnel_core.kit.messages import counted, suggest
from seatunnel_core.kit.rules import Finding, JudgesRules
from seatunnel_core.kit.sql.table_names import KnownTables, NamesTables, find_table, fits

_CATALOG_RULE = "catalog"
_TABLES_RULE = "table_names"
_CONFIGS = "rules.tables_configs"


class AssertSink(Sink[AssertOptions], NamesTables, JudgesRules):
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

    def create_writer(self, context: WriterContext) -> SinkWriter:
        return _RowChecker(self)

    def field_rules_for(self, table: Table) -> dict[str, list[FieldRule]]:
        """The rules for a table's values, by column."""
        by_column = defaultdict(list)
        for rules in self.rules_for(table):
            for rule in rules.field_rules:
                by_column[rule.field_name].append(rule)
        return by_column

    def judge(self, infos: Sequence[Json]) -> Sequence[Finding]:
        planned = {table.id: table for table in self.tables}
        tallies = {table: Tally(table=table) for table in planned}
        for info in infos:
            for tally in map(Tally.model_validate, info):
                tallies.setdefault(tally.table, Tally(table=tally.table)).add(tally)
        findings: list[Finding] = []
        for table, tally in tallies.items():
            findings += self._judge_values(planned.get(table, Table(table)), tally)
        for table, described in planned.items():
            findings += self._judge_table(described, tallies[table].rows)
        return [*findings, *self._judge_names(tallies)]

    def _judge_values(self, table: Table, tally: Tally) -> Iterator[Finding]:
        for column, [rule, *_] in self.field_rules_for(table).items():
            found = tally.breaches(column)
            fault = found.describe(table.id, column)
            yield Finding(table.id, _name_of(rule), fault, found.rows, found.places, "rules.field_rules")

    def _judge_table(self, table: Table, rows: int) -> Iterator[Finding]:
        faults: dict[str, str] = {}
        for rules in self.rules_for(table):
            for rule in rules.row_rules:
                name = rule.rule_type.lower()
                faults[name] = faults.get(name) or _fault_of_count(table, rows, rule)
            if rules.catalog_table_rule:
                faults[_CATALOG_RULE] = ""  # or `check_table` would have raised
        for name, fault in faults.items():
            yield Finding(table.id, name, fault, option="rules.row_rules")

    def _judge_names(self, tallies: Mapping[TableId, Tally]) -> Iterator[Finding]:
        if not (names := self.options.rules.table_names):
            return
        with_rows = sorted(str(table) for table, tally in tallies.items() if tally.rows)
        is_met = self.has_rows_as_listed(with_rows)
        found, wanted = ", ".join(with_rows) or "none", ", ".join(sorted(names))
        fault = "" if is_met else f"the tables with rows are {found}, but should be {wanted}"
        # The rule is broken even if no table reaches the sink.
        for table in tallies or [TableId.parse(names[0])]:
            yield Finding(table, _TABLES_RULE, fault, option="rules.table-names", is_tables_own=False)


class _RowChecker(SinkWriter):
    """Counts each table's rows, and those whose values break a rule."""

    def __init__(self, sink: AssertSink) -> None:
        self._sink = sink
        self._tallies: dict[TableId, Tally] = {}

    def write(self, batch: Batch) -> None:
        tally = self._tallies.setdefault(batch.table.id, Tally(table=batch.table.id))
        tally.rows += len(batch)
        first = None
        for column, rules in self._sink.field_rules_for(batch.table).items():
            if failing := find_failing(batch.data[column], rules):
                tally.breaches(column).note(failing, batch.places)
                first = first or _first_breach(rules[0], failing)
        if first:
            raise first

    def apply_event(self, event: Event) -> None:
        self._sink.check_table(event.table)

    def prepare_commit(self) -> Json:
        return [tally.model_dump(mode="json") for tally in self._tallies.values()]


def _first_breach(rule: FieldRule, failing: Mapping[str, pa.BooleanArray]) -> BadValueError:
    demand, rows = next(iter(failing.items()))
    reason = f"the value breaks the rule {demand}."
    # It is fatal: a rule guards the whole load, so its row is never set aside.
    error = BadValueError(reason, rows.index(True).as_py(), rule.field_name, fatal=True)
    error.rule = _name_of(rule)
    return error


def _fault_of_count(table: Table, rows: int, rule: RowRule) -> str:
    is_broken = rows < rule.rule_value if rule.rule_type == "MIN_ROW" else rows > rule.rule_value
    bound = f"{rule.rule_type} {rule.rule_value:.15g}"
    return f"table {table.id} has {counted(rows, 'rows')}, which breaks the rule {bound}" if is_broken else ""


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
