"""XML. A row is an element, and its fields are its attributes or its children. A missing field is NULL."""

from __future__ import annotations

import json
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.files.base import Extent, FormatWriter, Input, OpenFile
from seatunnel_connectors.formats.files.cells import CellReader, Cells, parse_json_cells
from seatunnel_connectors.formats.files.date_text import spell_dates
from seatunnel_connectors.formats.files.lines import LineFile, LineReader, check_encodable, open_lines
from seatunnel_connectors.formats.files.xml_parser import MAX_DEPTH, declared_encoding, feed, new_parser
from seatunnel_connectors.formats.options import WriteOptions
from seatunnel_core.api import BadValueError, Column, ConfigError, DataError, Table, convert
from seatunnel_core.kit.java.floats import render_java_floats
from seatunnel_core.kit.json_text import render_json
from seatunnel_core.kit.text import concat, holds_any

_CHUNK_BYTES = 1 << 20
_MAX_COLUMNS = 16_384
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"}


_Element: TypeAlias = tuple[str, list[str], set[str]]
"""An open element of a row: its field's name, its text so far, and whether it is nil or has children."""


@dataclass
class _Row:
    """The fields of one row's element, and what is wrong with any."""

    line: int
    fields: dict[str, str | None] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, value: str | None) -> None:
        if name in self.fields:
            self.faults[name] = "the field is repeated in one row. Make it the row, with xml_row_tag."
        self.fields[name] = value


class _RowFinder:
    """Parser handlers that collect rows. Elements further down become fields such as `address.city`."""

    def __init__(self, file: Input, tag: str | None, use_attributes: bool | None) -> None:
        self.rows: list[_Row] = []
        self.parser = new_parser(file, "utf-8")
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end
        self.parser.CharacterDataHandler = self._text
        self._file, self._tag, self._use_attributes = file, tag, use_attributes
        self._depth = 0
        self._row = _Row(0)
        self._open: list[_Element] = []
        self._outer: list[tuple[_Row, list[_Element]]] = []

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            line = self.parser.CurrentLineNumber
            raise DataError(f"{self._file} line {line}: elements nest over {MAX_DEPTH} deep. Check the file.")
        local = tag.rpartition(":")[2]
        is_row = self._tag in (tag, local) if self._tag else self._depth == 2
        if is_row:
            self._outer.append((self._row, self._open))
            self._row = _Row(self.parser.CurrentLineNumber)
            self._open = []
            name = ""
        elif self._open:
            parent, _, marks = self._open[-1]
            marks.add("children")
            name = f"{parent}.{local}" if parent else local
        else:
            return
        self._open.append((name, [], {"nil"} if attributes.get("xsi:nil") == "true" else set()))
        if self._use_attributes is False:
            return
        for key, value in attributes.items():
            if not key.startswith(("xmlns", "xsi:", "xml:")):
                self._row.add(f"{name}.{key}" if name else key.rpartition(":")[2], value)

    def _text(self, text: str) -> None:
        if self._open:
            self._open[-1][1].append(text)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if not self._open:
            return
        name, parts, marks = self._open.pop()
        text = "".join(parts)
        if not self._open:
            row = self._row
            self._row, self._open = self._outer.pop()
            # In <id><id>1</id></id>, the inner one is a field and not a row.
            is_field = len(self._open) == 1 and not row.fields and not marks and not self._use_attributes
            if is_field or (text.strip() and not self._use_attributes):
                (self._row if is_field else row).add(tag.rpartition(":")[2], text)
            if not is_field:
                self.rows.append(row)
        elif self._use_attributes:
            return
        elif "children" not in marks:
            self._row.add(name, None if "nil" in marks else text)
        else:
            self._row.faults[name] = (
                f"the field has elements inside. Read them as columns named {name}.<child>."
            )
            if text.strip():
                self._row.add(name, text)


class XmlReader(CellReader):
    """Reads the rows of XML files. A position is the number of rows before it."""

    has_header_row = False

    def cells(
        self, file: Input, table: Table | None, extent: Extent, optional: frozenset[str]
    ) -> Generator[Cells, None, None]:
        finder = _RowFinder(file, self.options.xml_row_tag, self.options.xml_use_attr_format)
        start = extent.start or 0
        count = done = 0
        with open_lines(file, self.options.encoding or declared_encoding(file)) as lines:
            for _ in feed(finder.parser, file, _chunks(lines), finder.rows):
                rows = finder.rows[max(0, start - count) :]
                count += len(finder.rows)
                finder.rows.clear()
                if rows:
                    cells = self._cells(file, rows, table)
                    cells.position = count
                    cells.size = max(1, lines.offset - done)
                    done = lines.offset
                    yield cells
        if not count:
            self.warn(f"{file} has no <{self.options.xml_row_tag or 'row'}> elements. Check xml_row_tag")

    def parse(self, text: pa.StringArray, column: Column) -> pa.Array:
        if pa.types.is_nested(column.type):
            return parse_json_cells(text, column, self.options.field_delimiter)
        return super().parse(text, column)

    def _cells(self, file: Input, rows: list[_Row], table: Table | None) -> Cells:
        present = dict.fromkeys(name for row in rows for name in row.fields)
        if not table and len(present) > _MAX_COLUMNS:
            raise DataError(f"{file} has over {_MAX_COLUMNS} different fields. Check xml_row_tag.")
        names = table.names if table else list(present)
        if table and self.declared and not present.keys() & names:
            self.warn(f"rows of {file} have none of the declared fields. Check xml_use_attr_format")
        known = set(self.wanted(table).names if table else ())
        strict = table is not None and not self.declared and not self.options.read_columns
        faults: dict[int, tuple[str, str | None] | None] = {}
        for index, row in enumerate(rows):
            if name := next((name for name in row.faults if name in known), None):
                faults[index] = row.faults[name], name
            elif strict and (extra := row.fields.keys() - known):
                faults[index] = (
                    "the field is not in the first rows. Declare the columns in `schema`.",
                    min(extra),
                )
        good = [row.fields for index, row in enumerate(rows) if index not in faults]
        texts = [pa.array([fields.get(name) for fields in good], pa.string()) for name in names]
        for number, text in enumerate(texts):
            if not table or table.columns[number].type not in (pa.string(), pa.binary()):
                texts[number] = pc.if_else(pc.equal(pc.utf8_trim_whitespace(text), ""), None, text)
        return Cells(names, texts, locate=partial(_locate, file, rows), faults=faults)


def _locate(file: Input, rows: list[_Row], index: int) -> tuple[str, str]:
    return f"{file} line {rows[index].line}", json.dumps(rows[index].fields, ensure_ascii=False)


def _chunks(lines: LineReader) -> Iterator[bytes]:
    while block := lines.peek_bytes(_CHUNK_BYTES):
        text = lines.utf8(block)
        lines.consume(block)
        yield text


class XmlWriter(FormatWriter):
    """Writes an element for each row, with its fields as children or as attributes."""

    def __init__(self, options: WriteOptions, table: Table) -> None:
        super().__init__(options, table)
        for name in (options.xml_root_tag, options.xml_row_tag, *table.names):
            if not re.fullmatch(r"[^\W\d][\w.-]*", name):
                raise ConfigError(f"{name!r} cannot be a name in XML. Rename it.", option="file_format_type")

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        as_attributes, tag, fields = self.options.xml_use_attr_format, self.options.xml_row_tag, []
        for name, array in zip(self.table.names, data.columns, strict=True):
            text = cell_text(spell_dates(array, self.options), name)
            check_encodable(text, self.options.encoding, name)
            illegal = pc.match_substring_regex(text, r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]")
            if (index := illegal.index(True).as_py()) >= 0:
                raise BadValueError(
                    "XML cannot hold a control character. Remove it, or use json.", index, name
                )
            before, after = (f' {name}="', '"') if as_attributes else (f"<{name}>", f"</{name}>")
            fields.append(concat(before, escape(text), after).fill_null(""))
        before, after = (f"  <{tag}", "/>\n") if as_attributes else (f"  <{tag}>", f"</{tag}>\n")
        return pa.record_batch({"line": concat(before, *fields, after)})

    def open(self, stream: BinaryIO) -> OpenFile:
        root, encoding = self.options.xml_root_tag, self.options.encoding
        label = re.sub(r"^cp(?=125)", "windows-", encoding.replace("iso8859", "iso-8859")).upper()
        label = re.sub(r"(?<=^UTF-\d\d)-|^(?=ASCII)", lambda match: "" if match[0] else "US-", label)
        header = f'<?xml version="1.0" encoding="{label.replace("EUC_", "EUC-")}"?>\n<{root}>\n'
        return LineFile(stream, encoding, header, f"</{root}>\n")


def cell_text(array: pa.Array, name: str) -> pa.StringArray:
    """A column as the text of XML or Excel cells. Nested values are JSON."""
    if pa.types.is_nested(array.type):
        return pc.if_else(array.is_valid(), render_json(array), None)
    if pa.types.is_floating(array.type):
        return render_java_floats(array)
    return convert(array, Column(name, pa.string()))


def escape(text: pa.StringArray) -> pa.StringArray:
    """Replace markup characters, tabs and line breaks with XML's references."""
    for character, entity in _ESCAPES.items():
        if holds_any(text, character.encode()):
            text = pc.replace_substring(text, character, entity)
    return text
