"""Finds the header among the first rows of a CSV file or a sheet."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeAlias

from seatunnel_connectors.formats.inference.base import NamedFile, Reader
from seatunnel_connectors.formats.options import NO_HEADER_MARK
from seatunnel_core.api import ConfigError, DataError, Table

HEAD_ROWS = 50
_MAX_TITLE_ROWS = 20
_WIDEST_TITLE = 2
# A boolean, a number or a date, which no column is likely to be called.
_TYPED = re.compile(
    r"true|false|-?(0|[1-9][\d.,]*)([.,]\d+)?(e[+-]\d+)?|\d{1,4}[-/]\d\d?[-/]\d{1,4}([T ][\d:.]+Z?)?",
    re.IGNORECASE,
)

Record: TypeAlias = Sequence[str | None]


def has_header(reader: Reader) -> bool:
    """Whether the files are to be read as having a header.

    Raises ConfigError if the options leave it unclear.
    """
    chosen = reader.options.csv_use_header_line
    if not reader.declared and chosen is False:
        raise ConfigError("files with no header need a `schema`. Add one.", option="csv_use_header_line")
    if not reader.declared and chosen is None and reader.options.skip_header_row_number:
        message = "if the header follows the skipped lines, set csv_use_header_line = true."
        raise ConfigError(f"{message} If there is none, add a `schema`.", option="skip_header_row_number")
    return not reader.declared if chosen is None else chosen


def find_header(records: Sequence[Record]) -> int | None:
    """The header's index: that of the first row with a value, unless that is plainly a title or a note."""
    if records and len(_filled(records[0])) > _WIDEST_TITLE:
        return 0
    indexes = [index for index, record in enumerate(records) if _filled(record)]
    title_width = 0
    for count, index in enumerate(indexes[:_MAX_TITLE_ROWS]):
        below = [records[later] for later in indexes[count + 1 :]]
        if title_width and _follows_title(records[indexes[0] : index + 1], below, title_width):
            return index
        title_width = max(title_width, len(_filled(records[index])))
        if title_width > _WIDEST_TITLE:
            break
    return indexes[0] if indexes else None


def _follows_title(top: Sequence[Record], below: Sequence[Record], title_width: int) -> bool:
    """Whether the last row of `top` is the header, and the rows before it a title of so many values."""
    previous, record = top[-2:]
    names = _filled(record)
    if len(names) <= title_width or any(map(_TYPED.fullmatch, names)):
        return False
    # A header may lack a name over the rows' labels, which makes it one narrower than they are.
    if previous and not previous[0] and record[0] and len(_filled(previous)) == len(names) - 1:
        return False
    has_typed_rows = any(_TYPED.fullmatch(cell) for row in below for cell in _filled(row))
    is_set_apart = not _filled(previous)
    if title_width == 1:
        has_even_rows = len(names) > 2 and bool(below) and all(len(row) == len(record) for row in below)
        is_title_padded = len(top[0]) == len(record)
        return has_typed_rows or is_set_apart or has_even_rows or is_title_padded
    # Two fields may be a header over ragged rows, so it takes more to pass over them.
    is_much_wider = len(names) >= title_width + 2
    has_wider_rows = any(len(_filled(row)) > title_width for row in below)
    return has_typed_rows and has_wider_rows and (is_set_apart or is_much_wider)


def read_header(reader: Reader, file: NamedFile, records: Sequence[Record]) -> tuple[int, list[str | None]]:
    """Read the header among a file's first records. Returns how many records to pass, and the names.

    None stands for a column with no name and no values. Raises if the header looks like data.
    """
    is_told_where = "skip_header_row_number" in reader.options.model_fields_set
    index = 0 if is_told_where else find_header(records) or 0
    while index < len(records) and not _filled(records[index]):
        index += 1
    if index == len(records):
        return index, []
    if any(map(_filled, records[:index])):
        reader.warn(f"{file}: the header is taken to be row {index + 1}, and the rows above it a title")
    below = records[index + 1 :]
    names = [(cell or "").strip() or None for cell in records[index]]
    unnamed = [
        n for n, name in enumerate(names) if not name and any(_filled(row[n : n + 1]) for row in below)
    ]
    if reader.options.csv_use_header_line is None:
        has_typed_name = any(_TYPED.fullmatch(name) for name in names if name)
        if has_typed_name or (None in names and not below) or NO_HEADER_MARK in file.relative_path:
            raise looks_like_data(file)
        # An unnamed first column is usual: it holds the labels of the rows.
        if unnamed and unnamed[-1] > 0:
            raise looks_like_data(file, f": column {unnamed[-1] + 1} has values but no name")
    names = [f"column_{n + 1}" if n in unnamed else name for n, name in enumerate(names)]
    if len(set(_filled(names))) < len(_filled(names)):
        raise DataError(f"{file}: the header names a column twice. Rename one, or give a `schema`.")
    return index + 1, names


def names_by_position(
    reader: Reader, file: NamedFile, first: Record, table: Table, optional: frozenset[str]
) -> list[str | None]:
    """The names of the columns of a file with no header, whose first row is `first`.

    The file may leave out the columns that its folders give.
    """
    if sorted(cell.lower() for cell in _filled(first)) == sorted(name.lower() for name in table.names):
        reader.warn(
            f"the first row of {file} looks like a header. To skip it, set csv_use_header_line = true"
        )
    own: list[str | None] = [name for name in table.names if name not in optional]
    return own if len(first) == len(own) else list(table.names)


def looks_like_data(file: NamedFile, why: str = "") -> ConfigError:
    """The error for a first line that cannot safely be taken for a header."""
    return ConfigError(
        f"the first line of {file} looks like data, not like column names{why}. If the files have no header, "
        "declare their columns in `schema`. If it is a header, set csv_use_header_line = true, "
        "and if the header is further down, skip_header_row_number too."
    )


def _filled(record: Record) -> list[str]:
    return [cell.strip() for cell in record if cell and not cell.isspace()]
