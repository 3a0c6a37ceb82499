"""The cells of an old .xls sheet as text. One has 65,536 rows at most, and is read whole."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import xlrd

from seatunnel_connectors.formats.files.excel.numbers import SheetRow, number_style, number_text


class Xls:
    def __init__(self, stream: BinaryIO) -> None:
        try:
            self._book = xlrd.open_workbook(
                file_contents=stream.read(), formatting_info=True, on_demand=True, logfile=io.StringIO()
            )
        except Exception as error:  # it meets damage with errors of any kind
            raise ValueError(str(error)) from None
        self.sheet_names: list[str] = self._book.sheet_names()
        codes = {key: known.format_str for key, known in self._book.format_map.items()}
        self._styles = [number_style(xf.format_key, codes.get(xf.format_key)) for xf in self._book.xf_list]

    def rows(self, name: str) -> Iterator[SheetRow]:
        try:
            sheet = self._book.sheet_by_name(name)
        except Exception as error:
            raise ValueError(str(error)) from None
        for number, cells in enumerate(sheet.get_rows(), 1):
            row = [self._text(cell) for cell in cells]
            while row and row[-1] is None:
                row.pop()
            if row:
                yield number, row

    def _text(self, cell: Any) -> str | None:
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            return number_text(repr(cell.value), self._styles[cell.xf_index], bool(self._book.datemode))
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return "true" if cell.value else "false"
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code.get(cell.value, "#N/A"))
        return str(cell.value) if cell.ctype == xlrd.XL_CELL_TEXT else None
