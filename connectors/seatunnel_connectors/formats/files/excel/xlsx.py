"""The cells of an .xlsx sheet as text, in bounded memory: libraries keep every shared string in it."""

from __future__ import annotations

import posixpath
import re
import zipfile
from array import array
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import BinaryIO

from seatunnel_connectors.formats.files.base import Input
from seatunnel_connectors.formats.files.excel.numbers import NO_RESULT, SheetRow, number_style, number_text
from seatunnel_connectors.formats.files.streams import check_expansion, scratch_file
from seatunnel_connectors.formats.files.xml_parser import feed, new_parser

_MAX_COLUMNS = 16_384
_CHUNK_BYTES = 1 << 15  # small, since a few bytes can make a row of all the columns
_ESCAPE = re.compile(r"_x(?![dD][89a-fA-F])([0-9A-Fa-f]{4})_")


class Xlsx:
    def __init__(self, file: Input, stream: BinaryIO) -> None:
        size = stream.seek(0, 2)
        self._file, self._zip = file, zipfile.ZipFile(stream)
        expanded = sum(member.file_size for member in self._zip.infolist())
        check_expansion(file, size, expanded, "Save its sheet as CSV, or divide it into smaller workbooks.")
        main = self._links("")["officeDocument"]
        self._parts = self._links(main)
        self._sheets: dict[str, str] = {}
        self._from_1904 = False
        for tag, attributes in self._elements(main):
            if tag == "sheet":
                link = next(value for key, value in attributes.items() if key.endswith(":id"))
                self._sheets[attributes["name"]] = self._parts[link]
            elif tag == "workbookPr":
                self._from_1904 |= attributes.get("date1904") in ("1", "true")
        self.sheet_names = list(self._sheets)

    def rows(self, name: str) -> Iterator[SheetRow]:
        with scratch_file() as store:
            bounds = array("Q", [0])
            for _, (text,) in self._read(self._parts.get("sharedStrings"), _Cells([], False)):
                bounds.append(bounds[-1] + store.write((text or "").encode()))

            @lru_cache(4096)
            def shared(number: int) -> str:
                store.seek(bounds[number])
                return store.read(bounds[number + 1] - bounds[number]).decode()

            cells = _Cells(self._styles(), self._from_1904)
            cells.shared = shared
            yield from self._read(self._sheets[name], cells)

    def _read(self, part: str | None, cells: _Cells) -> Iterator[SheetRow]:
        parser = new_parser(self._file)
        parser.StartElementHandler, parser.EndElementHandler = cells.start, cells.end
        parser.CharacterDataHandler = cells.parts.append
        for _ in feed(parser, self._file, self._chunks(part), cells.rows) if part else ():
            yield from cells.rows
            cells.rows.clear()

    def _chunks(self, part: str | None) -> Iterator[bytes]:
        with self._zip.open(part or "") as stream:
            yield from iter(partial(stream.read, _CHUNK_BYTES), b"")

    def _elements(self, part: str) -> Iterator[tuple[str, dict[str, str]]]:
        found: list[tuple[str, dict[str, str]]] = []
        parser = new_parser(self._file)
        parser.StartElementHandler = lambda tag, attributes: found.append((_local(tag), attributes))
        for _ in feed(parser, self._file, self._chunks(part), found):
            yield from found
            found.clear()

    def _links(self, part: str) -> dict[str, str]:
        """The parts that one links to, by id and by kind."""
        folder, name = posixpath.split(part)
        links = {}
        for tag, link in self._elements(posixpath.join(folder, "_rels", f"{name}.rels")):
            if tag == "Relationship":
                target = posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/")
                links[link["Id"]] = links[link["Type"].rpartition("/")[2]] = target
        return links

    def _styles(self) -> list[str]:
        codes: dict[int, str] = {}
        used, section = [], ""
        for tag, attributes in self._elements(self._parts["styles"]) if "styles" in self._parts else ():
            if tag in ("numFmts", "cellXfs", "cellStyleXfs", "dxfs"):
                section = tag
            elif (section, tag) == ("numFmts", "numFmt"):
                codes[int(attributes["numFmtId"])] = attributes["formatCode"]
            elif (section, tag) == ("cellXfs", "xf"):
                used.append(int(attributes.get("numFmtId", 0)))
        return [number_style(number, codes.get(number)) for number in used]


class _Cells:
    """Handlers for a sheet, and for the shared strings, each of which comes out as a row of one cell."""

    def __init__(self, styles: list[str], from_1904: bool) -> None:
        self.rows: list[SheetRow] = []
        self.parts: list[str] = []
        self.shared: Callable[[int], str] = str
        self._styles, self._from_1904 = {str(n): style for n, style in enumerate(styles)}, from_1904
        self._number = self._column = 0
        self._row: list[str | None] = []
        self._cell: dict[str, str] = {}
        self._value: str | None = None
        self._is_formula = self._is_phonetic = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = _local(tag)
        self.parts.clear()
        if tag in ("c", "si"):
            self._cell, self._value, self._is_formula = attributes, None, False
        elif tag == "row":
            self._number, self._column, self._row = int(attributes.get("r", self._number + 1)), 0, []
        elif tag == "f":
            self._is_formula = True
        elif tag == "rPh":
            self._is_phonetic = True

    def end(self, tag: str) -> None:
        tag = _local(tag)
        if tag == "v" or (tag == "t" and not self._is_phonetic):
            self._value = (self._value or "") + "".join(self.parts)
        elif tag == "c":
            place = self._cell.get("r")
            self._column = _column_number(place.rstrip("0123456789")) if place else self._column + 1
            text = self._text()
            # A text cell with nothing in it is how our own sink marks a row of NULLs.
            if text is not None or (self._cell.get("t") == "str" and not self._is_formula):
                if self._column > _MAX_COLUMNS:
                    raise ValueError("too many columns")
                self._row += [None] * (self._column - len(self._row))
                self._row[self._column - 1] = text
        elif tag == "row":
            self.rows.append((self._number, self._row))
        elif tag == "si":
            self.rows.append((0, [_unescape(self._value or "")]))
        elif tag == "rPh":
            self._is_phonetic = False

    def _text(self) -> str | None:
        kind, value = self._cell.get("t", "n"), self._value
        if value is not None and kind in ("str", "inlineStr"):
            return _unescape(value)
        if not value:
            return NO_RESULT if self._is_formula else None
        if kind == "n":
            return number_text(value, self._styles.get(self._cell.get("s", "0"), ""), self._from_1904)
        if kind == "b":
            return "true" if value in ("1", "true") else "false"
        return self.shared(int(value)) if kind == "s" else value


@lru_cache(256)
def _local(tag: str) -> str:
    return tag.rpartition(":")[2]


@lru_cache(_MAX_COLUMNS)
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters[:4])))


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text
