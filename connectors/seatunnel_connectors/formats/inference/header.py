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
_TYPED = re.compile(
    r"true|false|-?(0|[1-9][\d.,]*)([.,]\d+)?(e[+-]\d+)?|\d{1,4}[-/]\d\d?[-/]\d{1,4}([T ][\d:.]+Z?)?",
    re.IGNORECASE,
)

Record: TypeAlias = Sequence[str | None]


def has_header(reader: Reader) -> bool:
    chosen = reader.options.csv_use_header_line
    if not reader.declared and chosen is False:
        raise ConfigError("files with no header need a `schema`. Add one.", option="csv_use_header_line")
    if not reader.declared and chosen is None and reader.options.skip_header_row_number:
        message = "if the header follows the skipped lines, set csv_use_header_line = true."
        raise ConfigError(f"{message} If there is none, add a `schema`.", option="skip_header_row_number")
    return not reader.declared if chosen is None else chosen


def find_header(records: Sequence[Record]) -> int | None:
    """Its place: the first row that is not empty, unless that is plainly a title or a note."""
    if records and len(_filled(records[0])) > 2:
        return 0  # too wide for a title
    places = [n for n, record in enumerate(records) if _filled(record)]
    above = 0
    for count, place in enumerate(places[:_MAX_TITLE_ROWS]):
        record, below = records[place], [records[n] for n in places[count + 1 :]]
        width = len(names := _filled(record))
        if 0 < above < width and not any(map(_TYPED.fullmatch, names)):
            typed = any(_TYPED.fullmatch(cell) for row in below for cell in _filled(row))
            apart = not _filled(records[place - 1])
            # Two fields may be a header over ragged rows, so it takes more to pass over them.
            if above > 1:
                is_title = typed and (apart or width >= above + 2)
            else:
                even = width > 2 and bool(below) and all(len(row) == len(record) for row in below)
                is_title = typed or apart or even or len(records[places[0]]) == len(record)
            # A header may lack a name over the rows' labels, which makes it one narrower than they are.
            previous = records[place - 1]
            is_title &= not (
                previous and not previous[0] and record[0] and len(_filled(previous)) == width - 1
            )
            if is_title and (above == 1 or any(len(_filled(row)) > above for row in below)):
                return place
        if (above := max(above, width)) > 2:
            break
    return places[0] if places else None


def read_header(reader: Reader, file: NamedFile, records: Sequence[Record]) -> tuple[int, list[str | None]]:
    """How many records to pass, and the names. None stands for a column with no name and no values."""
    place = 0 if "skip_header_row_number" in reader.options.model_fields_set else find_header(records) or 0
    place = next((n for n in range(place, len(records)) if _filled(records[n])), len(records))
    if place == len(records):
        return place, []
    if any(map(_filled, records[:place])):
        reader.warn(f"{file}: the header is taken to be row {place + 1}, and the rows above it a title")
    below = records[place + 1 :]
    names = [(cell or "").strip() or None for cell in records[place]]
    used = [n for n, name in enumerate(names) if not name and any(_filled(row[n : n + 1]) for row in below)]
    # An unnamed first column is usual: it holds the labels of the rows.
    if reader.options.csv_use_header_line is None:
        typed = any(_TYPED.fullmatch(name) for name in names if name)
        if typed or (None in names and not below) or NO_HEADER_MARK in file.relative_path:
            raise looks_like_data(file)
        if any(used):
            raise looks_like_data(file, f": column {used[-1] + 1} has values but no name")
    names = [f"column_{n + 1}" if n in used else name for n, name in enumerate(names)]
    if len(set(filter(None, names))) < len(_filled(names)):
        raise DataError(f"{file}: the header names a column twice. Rename one, or give a `schema`.")
    return place + 1, names


def names_by_position(
    reader: Reader, file: NamedFile, first: Record, table: Table, optional: frozenset[str]
) -> list[str | None]:
    """For a file with no header. It may leave out the columns that its folders give."""
    if sorted(cell.lower() for cell in _filled(first)) == sorted(name.lower() for name in table.names):
        reader.warn(
            f"the first row of {file} looks like a header. To skip it, set csv_use_header_line = true"
        )
    own: list[str | None] = [name for name in table.names if name not in optional]
    return own if len(first) == len(own) else list(table.names)


def looks_like_data(file: NamedFile, why: str = "") -> ConfigError:
    return ConfigError(
        f"the first line of {file} looks like data, not like column names{why}. If the files have no header, "
        "declare their columns in `schema`. If it is a header, set csv_use_header_line = true, "
        "and if the header is further down, skip_header_row_number too."
    )


def _filled(record: Record) -> list[str]:
    return [cell.strip() for cell in record if cell and not cell.isspace()]
