"""Writes .xlsx workbooks a column at a time. Text is stored as inline strings, which are never formulas."""

from __future__ import annotations

import html
import re
import shutil
import zipfile
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.files.base import FormatWriter, OpenFile
from seatunnel_connectors.formats.files.lines import LineFile
from seatunnel_connectors.formats.files.streams import scratch_file
from seatunnel_connectors.formats.files.xml import cell_text, escape
from seatunnel_connectors.formats.options import WriteOptions
from seatunnel_core.api import BadValueError, ConfigError, Table
from seatunnel_core.kit.arrays import is_number
from seatunnel_core.kit.java.date_patterns import date_tokens
from seatunnel_core.kit.text import concat

_MAX_COLUMNS, _MAX_CELL_LENGTH = 16_384, 32_767
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_SHEET = "worksheets/sheet1.xml"
_NULL = "<c/>"
_UNWRITABLE = [*(chr(code) for code in range(32) if chr(code) not in "\t\n\r"), "\ufffe", "\uffff"]
_DATE_STYLE, _TIMESTAMP_STYLE, _TIME_STYLE = 1, 2, 3
_DAY_MICROSECONDS = 86_400e6


class ExcelWriter(FormatWriter):
    """Writes .xlsx workbooks of one sheet, which starts with the column names."""

    max_rows = 1_048_575

    def __init__(self, options: WriteOptions, table: Table) -> None:
        super().__init__(options, table)
        if not re.fullmatch(r"(?!')[^\\/?*\[\]:\0-\x1f]{1,31}(?<!')", options.sheet_name):
            raise ConfigError(
                r"it must be 1 to 31 characters, with none of \ / ? * [ ] :", option="sheet_name"
            )
        if len(table.columns) > _MAX_COLUMNS:
            raise ConfigError(f"a sheet has {_MAX_COLUMNS} columns at most.", option="file_format_type")

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        cells = concat(*(_cells(data[name], name).fill_null(_NULL) for name in self.table.names))
        # Without one cell that is there, a row of NULLs would be an empty row, which readers pass over.
        cells = pc.if_else(pc.equal(cells, _NULL * data.num_columns), '<c t="str"/>', cells)
        return pa.record_batch({"line": concat("<row>", cells, "</row>")})

    def open(self, stream: BinaryIO) -> OpenFile:
        header = "".join(_text_cells(pa.array(self.table.names), "").to_pylist())
        return _Workbook(stream, self.options, f"<row>{header}</row>")


def _cells(array: pa.Array, name: str) -> pa.StringArray:
    """A column as the XML of its cells.

    A value that Excel's numbers cannot hold exactly is written as text.
    """
    kind, text = array.type, cell_text(array, name)
    if pa.types.is_boolean(kind):
        return pc.if_else(array, '<c t="b"><v>1</v></c>', '<c t="b"><v>0</v></c>')
    if pa.types.is_floating(kind):
        start, numbers, exact = "<c>", text, pc.is_finite(array)
    elif is_number(kind):
        digits = pc.utf8_trim(pc.replace_substring(text, ".", ""), "-0")
        whole = pc.match_substring_regex(text, r"^-?\d{1,15}(\.|$)")
        start, numbers, exact = "<c>", text, pc.and_(whole, pc.less_equal(pc.binary_length(digits), 15))
    elif pa.types.is_date(kind) or pa.types.is_time(kind) or (pa.types.is_timestamp(kind) and not kind.tz):
        is_time = pa.types.is_time(kind)
        dated_style = _DATE_STYLE if pa.types.is_date(kind) else _TIMESTAMP_STYLE
        style = _TIME_STYLE if is_time else dated_style
        moments = array.cast(pa.time64("us") if is_time else pa.timestamp("us"), safe=False)
        days = pc.divide(moments.cast(pa.int64()).cast(pa.float64(), safe=False), _DAY_MICROSECONDS)
        days = days if is_time else pc.add(days, 25_569)
        in_range = pc.and_(pc.greater_equal(days, 0 if is_time else 61), pc.less(days, 2_958_465))
        # A far date may have wrapped around into the range.
        exact = pc.and_not(in_range, pc.match_substring_regex(text, r"\.\d{4}|^(\D|\d{5})"))
        start, numbers = f'<c s="{style}">', days.cast(pa.string())
    else:
        return _text_cells(text, name)
    cells = concat(start, "<v>", numbers, "</v></c>")
    return pc.if_else(exact, cells, _text_cells(text, name)) if exact.false_count else cells


def _text_cells(text: pa.StringArray, name: str) -> pa.StringArray:
    if (index := pc.greater(pc.utf8_length(text), _MAX_CELL_LENGTH).index(True).as_py()) >= 0:
        reason = f"a cell holds {_MAX_CELL_LENGTH:,} characters at most. Shorten the value, or use csv."
        raise BadValueError(reason, index, name)
    if pc.match_substring_regex(text, r"_x|[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]").true_count:
        text = pc.replace_substring_regex(text, "_(x[0-9A-Fa-f]{4})", r"_x005F_\1")
        for character in _UNWRITABLE:
            text = pc.replace_substring(text, character, f"_x{ord(character):04X}_")
    return concat('<c t="inlineStr"><is><t xml:space="preserve">', escape(text), "</t></is></c>")


class _Workbook:
    """A workbook that is being written.

    The sheet waits in a scratch file: only with its size known can the zip be one that Excel opens.
    """

    def __init__(self, stream: BinaryIO, options: WriteOptions, header: str) -> None:
        self._stream, self._options, self._scratch = stream, options, scratch_file()
        start, end = f"<worksheet {_MAIN}><sheetData>{header}", "</sheetData></worksheet>"
        self._sheet = LineFile(self._scratch, "utf-8", start, end)

    def write(self, encoded: pa.Table) -> None:
        self._sheet.write(encoded)

    def close(self) -> None:
        with self._scratch, zipfile.ZipFile(self._stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
            self._sheet.close()
            for name, content in _parts(self._options).items():
                book.writestr(name, f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n{content}')
            is_large = self._scratch.tell() > zipfile.ZIP64_LIMIT * 0.9
            self._scratch.seek(0)
            with book.open(f"xl/{_SHEET}", "w", force_zip64=is_large) as sheet:
                shutil.copyfileobj(self._scratch, sheet, 1 << 20)


def _parts(options: WriteOptions) -> dict[str, str]:
    def links(**targets: str) -> str:
        each = (f'<Relationship Id="{k}" Type="{_LINKS}/{k}" Target="{v}"/>' for k, v in targets.items())
        return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{"".join(each)}</Relationships>'

    prefix = "application/vnd.openxmlformats-"
    types = "".join(
        f'<Override PartName="/xl/{part}" ContentType="{prefix}officedocument.spreadsheetml.{kind}+xml"/>'
        for part, kind in (("workbook.xml", "sheet.main"), ("styles.xml", "styles"), (_SHEET, "worksheet"))
    )
    patterns = (
        options.date_format or "yyyy-MM-dd",
        options.datetime_format or "yyyy-MM-dd HH:mm:ss",
        options.time_format or "HH:mm:ss",
    )
    codes = "".join(f'<numFmt numFmtId="{n}" formatCode="{_code(p)}"/>' for n, p in enumerate(patterns, 164))
    styles = "".join(f'<xf numFmtId="{n}" xfId="0" applyNumberFormat="1"/>' for n in (0, 164, 165, 166))
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{prefix}package.relationships+xml"/>{types}</Types>',
        "_rels/.rels": links(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": links(worksheet=_SHEET, styles="styles.xml"),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_LINKS}"><sheets>'
        f'<sheet name="{html.escape(options.sheet_name)}" sheetId="1" r:id="worksheet"/></sheets></workbook>',
        "xl/styles.xml": f"<styleSheet {_MAIN}><numFmts>{codes}</numFmts>"
        '<fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills><fill><patternFill patternType="none"/></fill></fills><borders><border/></borders>'
        f"<cellStyleXfs><xf/></cellStyleXfs><cellXfs>{styles}</cellXfs>"
        '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>',
    }


def _code(pattern: str) -> str:
    """A Java pattern as Excel's number format."""
    parts = []
    for token in date_tokens(pattern):
        spelling = token.spelling
        if not token.is_field:
            parts.append(f'"{token.text}"' if spelling.startswith("'") else spelling)
        elif spelling[0] == "S":
            parts.append("0" * min(3, len(spelling)))
        else:
            parts.append("AM/PM" if spelling == "a" else spelling.lower())
    return html.escape("".join(parts))
