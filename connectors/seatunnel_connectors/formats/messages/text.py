"""SeaTunnel's delimited text: no quoting, and control characters between the members of nested values.

`parse_lines` and `render_lines` know nothing of where a line is kept, so they suit files as well.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.messages.base import MessageFormat, MessageOptions
from seatunnel_core.api import BadValueError, Batch, Column, ConfigError, Table, convert, type_name
from seatunnel_core.kit.arrays import as_lists, first_failure, regroup
from seatunnel_core.kit.java.floats import render_java_floats
from seatunnel_core.kit.text import concat, holds_any, parse_text, render_text

# By level. The delimiter stands in for the first.
_SEPARATORS = "\1\2\3\4\5\6\7\10"
_REFUSALS = (ValueError, pa.ArrowNotImplementedError)


class TextFormat(MessageFormat):
    """Messages that are each one line of delimited text."""

    def __init__(self, options: MessageOptions, table: Table) -> None:
        super().__init__(options, table)
        check_text(table, options.field_delimiter)

    def decode(self, messages: Sequence[bytes]) -> Batch:
        return self._batch(parse_lines(as_text(messages), self.table, self.options.field_delimiter))

    def encode(self, batch: Batch) -> pa.BinaryArray:
        return render_lines(batch.data, self.options.field_delimiter).cast(pa.binary())


def as_text(messages: Sequence[bytes]) -> pa.StringArray:
    """The messages as text. Raises BadValueError for one that is not UTF-8."""
    try:
        return convert(pa.array(messages, pa.binary()), Column("", pa.string()))
    except BadValueError as error:
        raise BadValueError(
            "the message is not UTF-8. Correct its producer, or `format`.", error.index
        ) from None


def check_text(table: Table, delimiter: str) -> None:
    """Raise ConfigError if the delimiter is unusable, or a column nests too deeply for text."""
    try:
        _split(pa.array([""]), delimiter)
    except ValueError:
        reason = "the delimiter is not a usable regular expression. Correct it."
        raise ConfigError(reason, option="field_delimiter") from None
    for column in table.columns:
        if _levels(column.type) >= len(_SEPARATORS):
            raise ConfigError(
                f"the column {column.name!r} nests too deeply for text. Use json.", option="format"
            )


def parse_lines(lines: pa.StringArray, table: Table, delimiter: str) -> list[pa.Array]:
    """Split lines into the table's columns.

    A blank or missing field is NULL. Raises BadValueError with a line's index.
    """
    count = len(table.columns)
    parts = _split(lines, delimiter)
    reason = f"there are more than {count} fields. Add columns to `schema`, or correct `field_delimiter`."
    fields = _locating(parts, partial(_fields, count=count), reason, None)
    return [parse_field(field, column) for field, column in zip(fields, table.columns, strict=True)]


def count_fields(lines: pa.StringArray, delimiter: str) -> pa.Int32Array:
    """The number of fields in each line."""
    return pc.list_value_length(_split(lines, delimiter))


def parse_field(text: pa.StringArray, column: Column) -> pa.Array:
    """Convert one field of each line to its column's type. Raises BadValueError."""
    reason = (
        f"the value is not a valid {type_name(column.type)}, or does not fit one unchanged. "
        "Correct it, or give the column another type."
    )
    return _locating(text, partial(_parse, target=column.type, level=1), reason, column.name)


def render_field(array: pa.Array, name: str, on_blank: Callable[[], None] | None = None) -> pa.StringArray:
    """Write a column as one field of each line.

    `on_blank` is told of a member that is blank, and so looks like NULL. Without it, that is refused.
    """
    reason = "the value holds a separator of nested values, or is not UTF-8. Use json or parquet."
    try:
        return _locating(array, partial(_render, level=1, on_blank=on_blank or _refuse_blank), reason, name)
    except _BlankError:
        index = first_failure(
            array, partial(_render, level=1, on_blank=_refuse_blank), (_BlankError, *_REFUSALS)
        )
    reason = "the value has an empty member or a lone NULL, and these look alike here. Use json or parquet."
    raise BadValueError(reason, index, name)


class _BlankError(Exception):
    """A member of a nested value is blank, and would be read back as NULL."""


def _refuse_blank() -> None:
    raise _BlankError


def render_lines(data: pa.RecordBatch, delimiter: str) -> pa.StringArray:
    """A line for each row, without its end. Raises BadValueError for a value that holds a separator."""

    def render(array: pa.Array) -> pa.StringArray:
        return _member(array, 1, delimiter if data.num_columns > 1 else None)

    reason = "the value holds a separator, or is not UTF-8. Choose another `field_delimiter`, or json."
    fields = [_locating(data[name], render, reason, name) for name in data.schema.names]
    return pc.binary_join_element_wise(*fields, delimiter)


def _locating(
    rows: pa.Array, change: Callable[[pa.Array], pa.Array], reason: str, column: str | None
) -> pa.Array:
    try:
        return change(rows)
    except _REFUSALS:
        raise BadValueError(reason, first_failure(rows, change, _REFUSALS), column) from None


def _levels(data_type: pa.DataType) -> int:
    if pa.types.is_map(data_type):
        return 1 + max(1, _levels(data_type.key_type), _levels(data_type.item_type))
    members = [data_type.field(number).type for number in range(data_type.num_fields)]
    return 1 + max(map(_levels, members)) if members else 0


def _split(lines: pa.StringArray, delimiter: str) -> pa.ListArray:
    """SeaTunnel reads the delimiter as a pattern. Here it must look like one, so `|` is just a bar."""
    if len(delimiter) == 1 or not re.search(r"\\|\[.+\]", delimiter):
        return pc.split_pattern(lines, delimiter)
    if pc.match_substring_regex("", delimiter).as_py():
        raise ValueError("it would split everywhere")
    return pc.split_pattern_regex(lines, delimiter)


def _fields(parts: pa.ListArray, count: int) -> list[pa.StringArray]:
    if pc.any(pc.not_equal(pc.list_slice(parts, count).flatten(), "")).as_py():
        raise ValueError("a field would be dropped")
    starts, ends, fields = parts.offsets[:-1], parts.offsets[1:], []
    for number in range(count):
        indexes = pc.add(starts, number)
        fields.append(parts.values.take(pc.if_else(pc.less(indexes, ends), indexes, None)))
    return fields


def _parse(text: pa.StringArray, target: pa.DataType, level: int) -> pa.Array:
    text = pc.if_else(pc.or_(pc.equal(text, ""), pc.ascii_is_space(text)), None, text)
    if pa.types.is_string(target) or pa.types.is_binary(target):
        return text.cast(target)
    if not pa.types.is_nested(target):
        return parse_text(text, target)
    parts = pc.split_pattern(text, _SEPARATORS[level])
    if pa.types.is_struct(target):
        fields = _fields(parts, target.num_fields)
        members = [_parse(field, f.type, level + 1) for field, f in zip(fields, target, strict=True)]
        return pa.StructArray.from_arrays(members, fields=list(target), mask=text.is_null())
    if pa.types.is_list(target):
        return regroup(parts, _parse(parts.flatten(), target.value_type, level + 1))
    keys, items = _fields(pc.split_pattern(parts.flatten(), _SEPARATORS[level + 1], max_splits=1), 2)
    if (keys := _parse(keys, target.key_type, level + 1)).null_count:
        raise ValueError("a map key is null")
    members = [keys, _parse(items, target.item_type, level + 1)]
    entries = pa.StructArray.from_arrays(members, fields=[target.key_field, target.item_field])
    return regroup(parts, entries).view(target)


def _member(
    array: pa.Array, level: int, separator: str | None, on_blank: Callable[[], None] | None = None
) -> pa.StringArray:
    """Text that is safe to join with `separator`."""
    text = _render(array, level, on_blank)
    if on_blank and pc.equal(text, "").true_count:
        on_blank()
    text = text.fill_null("")
    if not separator or not holds_any(text, separator.encode()):
        return text
    # With a part of the separator added: "a|" before "||" would be read as "a".
    if pc.any(pc.match_substring(concat(text, separator[:-1]), separator)).as_py():
        raise ValueError("it holds the separator")
    return text


def _render(array: pa.Array, level: int, on_blank: Callable[[], None] | None) -> pa.StringArray:
    if not pa.types.is_nested(array.type):
        return render_java_floats(array) if pa.types.is_floating(array.type) else render_text(array)
    separator = _SEPARATORS[level]
    if pa.types.is_struct(array.type):
        members = [_member(member, level + 1, separator, on_blank) for member in array.flatten()]
        return pc.if_else(array.is_valid(), pc.binary_join_element_wise(*members, separator), None)
    lists = as_lists(array)
    items = lists.flatten()
    if pa.types.is_map(array.type):
        keys, values = items.flatten()
        inner = _SEPARATORS[level + 1]
        keys = _member(keys, level + 1, inner, on_blank)
        items = concat(keys, inner, _member(values, level + 1, None, on_blank))
    text = pc.binary_join(regroup(lists, _member(items, level + 1, separator, on_blank)), separator)
    if on_blank and items.null_count:
        lone_nulls = pc.and_(pc.equal(text, ""), pc.equal(pc.list_value_length(lists), 1))
        if lone_nulls.true_count:
            on_blank()
    return text
