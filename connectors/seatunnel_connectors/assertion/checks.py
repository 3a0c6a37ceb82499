"""What each rule of the Assert sink means."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.assertion.options import CatalogRule, FieldRule, ValueRule
from seatunnel_core.api import (
    BadValueError,
    Column,
    ConfigError,
    Key,
    Table,
    convert,
    from_json_values,
    type_name,
)
from seatunnel_core.api.json_text import render_json


def check_field(array: pa.Array, rule: FieldRule) -> None:
    """Raise BadValueError for the first value that breaks the rule."""
    for wording, passes in _verdicts(array, rule):
        if (index := passes.fill_null(False).index(False).as_py()) >= 0:
            raise BadValueError(f"the value breaks the rule {wording}.", index, rule.field_name)


def expected_value(rule: ValueRule, column: Column) -> pa.Array:
    try:
        return from_json_values([rule.equals_to], column)
    except BadValueError:
        message = f"equals_to of {column.name!r} is not a valid {type_name(column.type)}. Correct it."
        raise ConfigError(message, option="rules.field_rules") from None


def _verdicts(array: pa.Array, rule: FieldRule) -> Iterator[tuple[str, pa.BooleanArray]]:
    if (wanted := rule.field_type) is not None:
        fits = _same_type(wanted, array.type)
        wording = (
            f"field_type = {type_name(wanted)} ({'it is NULL' if fits else f'it is {type_name(array.type)}'})"
        )
        yield wording, array.is_null() if pa.types.is_null(wanted) else pc.and_(array.is_valid(), fits)
        if fits and not pa.types.is_null(wanted):
            convert(array, Column(rule.field_name, wanted))  # a decimal may have too many digits
    for value_rule in rule.field_value:
        if kind := value_rule.rule_type:
            bound = value_rule.rule_value
            yield (
                kind if bound is None else f"{kind} {bound:.15g}",
                _meets(array, kind, bound, rule.field_name),
            )
        if value_rule.equals_to is not None and array.null_count < len(array):
            expected = expected_value(value_rule, Column(rule.field_name, array.type))
            yield "equals_to", pc.or_(array.is_null(), _equals(array, expected).fill_null(False))


def _same_type(wanted: pa.DataType, actual: pa.DataType) -> bool:
    if pa.types.is_decimal(wanted) and pa.types.is_decimal(actual):
        return bool(wanted.scale == actual.scale)
    return type_name(wanted) == type_name(actual)


def _meets(array: pa.Array, kind: str, bound: float | None, name: str) -> pa.BooleanArray:
    if kind in ("NULL", "NOT_NULL"):
        return array.is_null() if kind == "NULL" else array.is_valid()
    if kind.endswith("LENGTH"):
        text = (
            render_json(array)
            if pa.types.is_nested(array.type)
            else convert(array, Column(name, pa.string()))
        )
        # SeaTunnel counts UTF-16 units, of which a character past U+FFFF takes two.
        length = pc.add(pc.utf8_length(text), pc.count_substring_regex(text, r"[\x{10000}-\x{10FFFF}]"))
        measure = pc.if_else(array.is_valid(), length, 0)
    elif pa.types.is_decimal(array.type):
        measure = array.cast(pa.string())
    elif pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        measure = array
    else:
        return pa.repeat(False, len(array))
    compare = pc.greater_equal if kind.startswith("MIN") else pc.less_equal
    return compare(measure.cast(pa.float64(), safe=False), bound)


def _equals(array: pa.Array, expected: pa.Array) -> pa.BooleanArray:
    if not pa.types.is_nested(array.type):
        return pc.equal(array, expected[0])
    # Arrow cannot compare containers, and a map's order must not count. Each distinct value is compared once.
    text = render_json(array)
    distinct = text.unique()
    values = array.take(pc.index_in(distinct, text)).to_pylist()
    wanted = _comparable(expected[0].as_py())
    return pc.is_in(text, distinct.filter(pa.array([_comparable(value) == wanted for value in values])))


def _comparable(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _comparable(member) for name, member in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        return {repr(key): _comparable(member) for key, member in value}
    return [_comparable(item) for item in value] if isinstance(value, list) else value


def check_catalog(table: Table, rule: CatalogRule) -> None:
    for name, expected, actual in _comparisons(table, rule):
        if expected is not None and expected != actual:
            message = f"table {table.id} breaks {name}: it has {actual}, not {expected}."
            raise ConfigError(message, option=f"rules.catalog_table_rule.{name}")


def _comparisons(table: Table, rule: CatalogRule) -> Iterator[tuple[str, object, object]]:
    primary = next((key for key in table.keys if key.kind == "PRIMARY_KEY"), None)
    if key_rule := rule.primary_key_rule:
        yield "primary_key_rule", key_rule.primary_key_name, primary and primary.name
        columns = key_rule.primary_key_columns
        yield "primary_key_rule", columns and sorted(columns), primary and sorted(primary.columns)
    if rule.constraint_key_rule is not None:
        expected = [
            Key(
                constraint.constraint_key_name,
                tuple(column.constraint_key_column_name for column in constraint.constraint_key_columns),
                constraint.constraint_key_type.upper(),
                frozenset(
                    column.constraint_key_column_name
                    for column in constraint.constraint_key_columns
                    if column.constraint_key_sort_type == "DESC"
                ),
            )
            for constraint in rule.constraint_key_rule
        ]
        yield "constraint_key_rule", set(expected), {key for key in table.keys if key is not primary}
    if rule.column_rule is not None:
        yield "column_rule", sorted(column.name for column in rule.column_rule), sorted(table.names)
        for column in rule.column_rule:
            yield "column_rule", Column(**dict(column)), table.column(column.name)
    if identifier := rule.table_identifier_rule:
        yield "table_identifier_rule", identifier.table, str(table.id)
        yield "table_identifier_rule", identifier.catalog_name, table.catalog
