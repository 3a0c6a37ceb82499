"""Cuts a sheet's XML into pieces, and has calamine read each as a workbook of its own.

calamine holds a whole sheet in memory, with 32 bytes for every cell between its corners, empty or not.
"""

from __future__ import annotations

import html
import io
import re
import string
import zipfile
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from python_calamine import load_workbook

from seatunnel_connectors.formats.files.base import Input
from seatunnel_connectors.formats.files.excel.rows import filled_rows
from seatunnel_connectors.formats.files.lines import MAX_ROW_BYTES, open_lines
from seatunnel_connectors.formats.files.xml_parser import declared_encoding, refuse_entities
from seatunnel_core.api import DataError

_PIECE_BYTES = 1 << 16
_MAX_COLUMNS = 16_384
_MOST_CELLS = 1 << 18
_ROW = re.compile(r"""<row(?=[\s/>])(?:[^>]*?\sr\s*=\s*["']([^"']*))?""")
_ADDRESS = r"""<c\s(?:r="|(?:[^>]*?\s)?r\s*=\s*["'])"""
_CELL_ADDRESS = re.compile(rf"""{_ADDRESS}([^"']*)""")
_UP_TO_ROW = re.compile(rf"""({_ADDRESS}[A-Za-z]*)[^"']*""")
_NO_LETTERS = str.maketrans("", "", string.ascii_letters)
_NO_DIGITS = str.maketrans("", "", string.digits)
_TEXT_TAG = re.compile(r"<t\s[^>]*(?<!/)>")
_COMMENT_OR_CDATA = re.compile(
    r"<(?=[!?])(?:!--.*?-->|\?.*?\?>|!\[CDATA\[(?P<text>.*?)\]\]>|(?P<open>!--|\?|!\[))", re.DOTALL
)
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_LINK = f'<Relationships><Relationship Id="a" Type="{_LINKS}/%s" Target="%s"/></Relationships>'
_EMPTY_WORKBOOK = {
    "_rels/.rels": _LINK % ("officeDocument", "xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": _LINK % ("worksheet", "worksheets/sheet.xml"),
    "xl/workbook.xml": f'<workbook xmlns:r="{_LINKS}"><sheets><sheet name="a" r:id="a"/></sheets></workbook>',
}


def pieces(part: Input, container: str, item: str) -> Iterator[str]:
    """Runs of whole `item` elements from inside `container`, in which every `<` starts a tag with no prefix.

    Raises ValueError if the part ends too early.
    """
    prefix = None
    waiting = ""
    with open_lines(part, declared_encoding(part)) as lines:
        # A long row is taken in ever larger steps.
        while block := lines.peek_bytes(max(_PIECE_BYTES, len(waiting))):
            text, unfinished = _without_comments(waiting + block.decode())
            lines.consume(block)
            if prefix is None and (opening := re.search(rf"<([^\s<>:/]+:|){container}(\s[^>]*)?/?>", text)):
                refuse_entities(part, text[: opening.start()])
                if opening[0].endswith("/>"):
                    return
                prefix = opening[1]
                text = text[opening.end() :]
            if prefix is not None:
                whole, end, text = text.partition(f"</{prefix}{container}")
                if not end:
                    whole, last_tag, text = whole.rpartition(f"</{prefix}{item}>")
                    whole += last_tag
                yield whole.replace(f"<{prefix}", "<").replace(f"</{prefix}", "</") if prefix else whole
                if end:
                    break
            waiting = text + unfinished
            if len(waiting) > MAX_ROW_BYTES:
                raise DataError(f"{part}: no row ends within {MAX_ROW_BYTES >> 20} MB. Check the file.")
        else:
            if prefix is not None or not waiting.rstrip().endswith(">"):
                raise ValueError("it is cut short")
        while block := lines.peek_bytes(_PIECE_BYTES):
            lines.consume(block)  # a zip's checksum comes at the end


def _without_comments(xml: str) -> tuple[str, str]:
    """The XML without comments and instructions and with CDATA as text, and any such that is still open."""
    parts = []
    done = 0
    for found in _COMMENT_OR_CDATA.finditer(xml):
        parts.append(xml[done : found.start()])
        if found["open"]:
            return "".join(parts), xml[found.start() :]
        parts.append(html.escape(found["text"] or ""))
        done = found.end()
    return "".join([*parts, xml[done:]]), ""


def row_numbers(piece: str, previous: int) -> list[int]:
    """The number of each row in a piece that follows the row `previous`. Raises ValueError if one falls."""
    numbers = []
    for stated in _ROW.findall(piece):
        if stated and int(stated) <= previous:
            raise ValueError("the rows are out of order")
        previous = int(stated) if stated else previous + 1
        numbers.append(previous)
    return numbers


def read_piece(piece: str, numbers: list[int]) -> Iterator[tuple[int, list[Any]]]:
    """The `filled_rows` of a piece whose rows have these numbers."""
    if not numbers:
        return
    addresses = _CELL_ADDRESS.findall(piece)
    listed = " ".join(addresses)
    if not set(listed.translate(_NO_LETTERS).split()) <= set(map(str, numbers)):
        piece = _readdressed(piece, numbers)
    width = max(map(_column_number, set(listed.translate(_NO_DIGITS).split())), default=0)
    if width > _MAX_COLUMNS:
        raise ValueError("too many columns")
    # A cell with no address follows the one before it.
    unaddressed = piece.count("<c") - len(addresses)
    if unaddressed:
        width += max(row.count("<c") for row in piece.split("<row"))
    if (numbers[-1] - numbers[0] + 1) * width <= _MOST_CELLS:
        yield from _read(piece, numbers[0])
    elif len(numbers) == 1:
        raise ValueError("too many columns")
    else:
        half = len(numbers) // 2
        cut = [row.start() for row in _ROW.finditer(piece)][half]
        yield from read_piece(piece[:cut], numbers[:half])
        yield from read_piece(piece[cut:], numbers[half:])


def _readdressed(piece: str, numbers: list[int]) -> str:
    """The piece with each cell's address in the row that holds the cell, since calamine goes by addresses."""
    bounds = pairwise([*(row.start() for row in _ROW.finditer(piece)), len(piece)])
    return "".join(
        _UP_TO_ROW.sub(rf"\g<1>{number}", piece[start:end])
        for number, (start, end) in zip(numbers, bounds, strict=True)
    )


def _read(piece: str, first: int) -> Iterator[tuple[int, list[Any]]]:
    # calamine would trim the spaces around a text, and count rows with no number from 1.
    piece = _TEXT_TAG.sub("<t>", piece).replace("<t>", '<t xml:space="preserve">')
    before = f'<row r="{first - 1}"></row>' if first > 1 else ""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as book:
        for name, content in _EMPTY_WORKBOOK.items():
            book.writestr(name, content)
        sheet_xml = f"<worksheet><sheetData>{before}{piece}</sheetData></worksheet>"
        book.writestr("xl/worksheets/sheet.xml", sheet_xml)
    stream.seek(0)
    sheet = load_workbook(stream).get_sheet_by_index(0, load_merged_cells=False)
    rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
    return filled_rows(sheet, rows, sheet.start[0] + 1 if sheet.start else first)


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters[:4].upper())))
