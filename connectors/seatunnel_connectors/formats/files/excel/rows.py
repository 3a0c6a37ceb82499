"""Turns the values that calamine reads into rows of text, for either kind of workbook."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from types import NoneType
from typing import Any, TypeAlias

from python_calamine import CalamineSheet, CellError

from seatunnel_connectors.formats.files.excel.numbers import number_text

SheetRow: TypeAlias = tuple[int, list[str | None]]
"""A row's number, from 1, and its cells up to the last that has a value."""

NO_RESULT = "\0a formula with no stored result\0"
"""The text of a cell whose formula has never been calculated."""


def filled_rows(
    sheet: CalamineSheet, rows: Iterable[list[Any]], first: int
) -> Iterator[tuple[int, list[Any]]]:
    """The rows that have a value, numbered from `first`, each from column A to its last value."""
    margin = [None] * (sheet.start[1] if sheet.start else 0)
    for number, values in enumerate(rows, first):
        if values[-1] is None and values.count(None) == len(values):
            continue
        while values[-1] is None:
            values.pop()
        yield number, margin + values


def _plain_number(value: float) -> str:
    if not value.is_integer():
        return repr(value)
    return str(int(value)) if -1e15 < value < 1e15 else number_text(repr(value), "", False)


TO_TEXT: dict[type, Callable[[Any], str | None]] = {
    NoneType: lambda _: None,
    str: str,
    int: str,
    float: _plain_number,
    bool: lambda value: "true" if value else "false",
    CellError: lambda error: error.value,
}
"""By its type, what gives the text of a value that has no number format."""
