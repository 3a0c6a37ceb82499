"""What each rule of the Assert sink means."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.assertion.options import CatalogRule, FieldRule, ValueRule
from seatunnel_connectors.assertion.value_types import has_type
from seatunnel_core.api import (
    BadValueError,
    Column,
    ConfigError,
    Table,
    from_json_values,
    type_name,
)
from seatunnel_core.kit.arrays import is_number
from seatunnel_core.kit.java.floats import render_java_floats
from seatunnel_core.kit.json_text import render_json
from seatunnel_core.kit.sql.table_names import fits
from seatunnel_core.kit.text import render_text


def find_failing(array: pa.Array, rules: Iterable[FieldRule]) -> dict[str, pa.BooleanArray]:
    """For each demand of these rules that some value fails, its wording and a mask of those values."""
    demands = (demand for rule in rules for demand in _demands(array, rule))
    failing: dict[str, pa.BooleanArray] = {}
    for wording, passes in demands:
        if passes.true_count < len(passes):
            fails = pc.invert(passes.fill_null(False))
            failing[wording] = pc.or_(failing.get(wording, False), fails)
    return failing


def expected_value(rule: ValueRule, column: Column) -> pa.Array:
    """A rule's `equals_to` as an array of one value of the column's type.

    Raises ConfigError if it is none.
    """
    try:
        return from_json_values([rule.equals_to], column)
    except BadValueError:
        message = f"equals_to of {column.name!r} is not a valid {type_name(column.type)}. Correct it."
        raise ConfigError(message, option="rules.field_rules") from None


def _demands(array: pa.Array, rule: FieldRule) -> Iterator[tuple[str, pa.BooleanArray]]:
    """For each part of a rule, its wording and a mask of the values that meet it."""
    wanted = rule.field_type
    if wanted is not None:
        alike = type_name(wanted) == type_name(array.type)
        fact = "it is or holds a NULL" if alike else f"the column is {type_name(array.type)}"
        yield f"field_type = {type_name(wanted)} ({fact})", has_type(array, wanted)
    for value_rule in rule.field_value:
        if kind := value_rule.rule_type:
            bound = value_rule.rule_value
            wording = kind if bound is None else f"{kind} {bound:.15g}"
            if kind in ("MIN", "MAX") and not is_number(array.type):
                wording += f" (it needs a number, and the column is {type_name(array.type)})"
            yield wording, _meets(array, kind, bound)
        if value_rule.equals_to is not None and array.null_count < len(array):
            expected = expected_value(value_rule, Column(rule.field_name, array.type))
            yield "equals_to", pc.or_(array.is_null(), _equals(array, expected).fill_null(False))


def _meets(array: pa.Array, kind: str, bound: float | None) -> pa.BooleanArray:
    if kind == "NULL":
        return array.is_null()
    if kind == "NOT_NULL":
        return array.is_valid()
    if kind.endswith("LENGTH"):
        text = _java_text(array)
        # SeaTunnel counts UTF-16 units, of which a character past U+FFFF takes two.
        length = pc.add(pc.utf8_length(text), pc.count_substring_regex(text, r"[\x{10000}-\x{10FFFF}]"))
        measure = pc.if_else(array.is_valid(), length, 0)
    elif pa.types.is_decimal(array.type):
        measure = array.cast(pa.string())
    elif is_number(array.type):
        measure = array
    else:
        return pa.repeat(False, len(array))
    compare = pc.greater_equal if kind.startswith("MIN") else pc.less_equal
    return compare(measure.cast(pa.float64(), safe=False), bound)


def _java_text(array: pa.Array) -> pa.StringArray:
    """Text as long as Java's for the value. Containers, which Java mostly shows by address, are JSON."""
    kind = array.type
    if pa.types.is_nested(kind):
        return render_json(array)
    if pa.types.is_binary(kind):
        return pc.binary_repeat("x", pc.binary_length(array))
    if pa.types.is_floating(kind):
        return render_java_floats(array)
    text = render_text(array)
    if pa.types.is_time(kind) or pa.types.is_timestamp(kind):
        # Seconds are left out if they are zero, and a fraction has its digits in threes.
        for pattern, replacement in (
            (r"(\d\d:\d\d):00(Z?)$", r"\1\2"),
            (r"(\.(?:\d{3})*\d)(Z?)$", r"\100\2"),
            (r"(\.(?:\d{3})*\d\d)(Z?)$", r"\10\2"),
        ):
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _equals(array: pa.Array, expected: pa.Array) -> pa.BooleanArray:
    if pa.types.is_floating(array.type) and pc.is_nan(expected)[0].as_py():
        return pc.is_nan(array)
    if not pa.types.is_nested(array.type):
        return pc.equal(array, expected[0])
    # Arrow cannot compare containers, and a map's order must not count. Each distinct value is compared once.
    text = render_json(array)
    distinct = text.unique()
    values = array.take(pc.index_in(distinct, text)).to_pylist()
    wanted = _comparable(expected[0].as_py())
    return pc.is_in(text, distinct.filter(pa.array([_comparable(value) == wanted for value in values])))


def _comparable(value: Any) -> Any:
    """A container's value with each map as a dict, so that the order of its entries does not count."""
    if isinstance(value, dict):
        return {name: _comparable(member) for name, member in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        return {repr(key): _comparable(member) for key, member in value}
    return [_comparable(item) for item in value] if isinstance(value, list) else value


def check_catalog(table: Table, full_name: str, rule: CatalogRule) -> None:
    """Raise ConfigError if a table's keys, columns or name are not as the rule says.

    `full_name` is its id, after any database and schema that its source adds.
    """
    for name, expected, actual in _comparisons(table, full_name, rule):
        if expected is not None and expected != actual:
            message = f"table {table.id} breaks {name}: it has {actual}, not {expected}."
            raise ConfigError(message, option=f"rules.catalog_table_rule.{name}")


def _comparisons(table: Table, full_name: str, rule: CatalogRule) -> Iterator[tuple[str, object, object]]:
    """For each part of a rule: its option, what it expects (None for anything), and what is there."""
    primary = next((key for key in table.keys if key.kind == "PRIMARY_KEY"), None)
    if key_rule := rule.primary_key_rule:
        yield "primary_key_rule", key_rule.primary_key_name, primary and primary.name
        columns = key_rule.primary_key_columns
        yield "primary_key_rule", columns and sorted(columns), primary and sorted(primary.columns)
    if rule.constraint_key_rule is not None:
        expected = [
            _describe_constraint(
                key.constraint_key_name,
                key.constraint_key_type.upper(),
                {
                    c.constraint_key_column_name: c.constraint_key_sort_type
                    for c in key.constraint_key_columns
                },
            )
            for key in rule.constraint_key_rule
        ]
        actual = [
            _describe_constraint(
                key.name, key.kind, {c: "DESC" if c in key.descending else "ASC" for c in key.columns}
            )
            for key in table.keys
            if key is not primary
        ]
        yield "constraint_key_rule", sorted(expected), sorted(actual)
    if rule.column_rule is not None:
        yield "column_rule", sorted(column.name for column in rule.column_rule), sorted(table.names)
        for column in rule.column_rule:
            yield (
                "column_rule",
                _describe_column(Column(**dict(column))),
                _describe_column(table.column(column.name)),
            )
    if identifier := rule.table_identifier_rule:
        if not fits(identifier.table, full_name):
            yield "table_identifier_rule", identifier.table, str(table.id)
        yield "table_identifier_rule", identifier.catalog_name, table.catalog


def _describe_constraint(name: str, kind: str, orders: dict[str, str]) -> str:
    return f"{kind} {name} ({', '.join(f'{column} {order}' for column, order in sorted(orders.items()))})"


def _describe_column(column: Column) -> str:
    """All that a rule can say of a column, as text, which is how a database gives its defaults."""
    default = column.default if isinstance(column.default, str) else json.dumps(column.default, default=str)
    return (
        f"{column.name} {type_name(column.type)} (length {column.length}, nullable {column.nullable}, "
        f"default {default}, comment {column.comment or ''!r})"
    )
