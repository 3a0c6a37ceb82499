"""How one CSV file is laid out, and where it can be cut."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import BinaryIO

from seatunnel_connectors.formats.files.lines import LineReader
from seatunnel_connectors.formats.inference.header import HEAD_ROWS, find_header
from seatunnel_core.api import ConfigError

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Head:
    """The first records of a CSV file, as one delimiter splits them."""

    delimiter: str
    records: list[list[str]]
    lines: list[int]
    """How many lines come before each record, and after the last."""


def one_character(delimiter: str) -> str:
    """The character that a `field_delimiter` means: as in SeaTunnel, its first.

    One that is escaped as in a regex means itself.
    """
    character = "\t" if delimiter == r"\t" else (delimiter.removeprefix("\\") or delimiter)[0]
    if not character.isascii() or character in '"\r\n\0':
        reason = (
            'for CSV it must be an ASCII character, such as ";" or "\\t", and not a quote or a line break.'
        )
        raise ConfigError(reason, option="field_delimiter")
    return character


def read_head(lines: LineReader, delimiter: str | None, width: int | None) -> Head:
    """Read the first records, with the delimiter that fits them best unless one is given.

    It moves only past a `sep=` line. `width` is the number of columns, for a file with no header.
    """
    if named := re.match(rb'"?sep=([\t -~])"?[,;\t]*(\r|\n)', lines.peek(4096), re.IGNORECASE):
        delimiter = delimiter or one_character(named[1].decode())
        lines.skip_lines(1)
    text = lines.utf8(lines.peek(_HEAD_BYTES)).decode()
    candidates = [delimiter] if delimiter else [",", *(mark for mark in ";\t|" if mark in text)]
    heads = [_parse(text, mark) for mark in candidates]
    return max(heads, key=lambda head: _fit(head, width))


def _parse(text: str, delimiter: str) -> Head:
    head = Head(delimiter, [], [0])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    try:
        for record in itertools.islice(reader, HEAD_ROWS):
            head.records.append(record)
            head.lines.append(reader.line_num)
    except csv.Error:
        pass  # the sample ends inside quotes, or the fault will be found with its line
    return head


def _fit(head: Head, width: int | None) -> tuple[int, int]:
    """How many rows are as wide as they should be, then how wide that is."""
    widths = Counter(map(len, head.records))
    if width is not None:
        # SeaTunnel's comma stands unless it fits no row at all.
        return HEAD_ROWS if head.delimiter == "," and (widths[width] or width == 1) else widths[width], 0
    header = find_header(head.records)
    width = 0 if header is None else len(head.records[header])
    return (widths[width], width) if width > 1 else (0, 0)


def row_cuts(stream: BinaryIO, first: int, cuts: list[int], delimiter: str) -> list[int]:
    """Moves each start of a line on to the start of a row, given that `first` is one."""
    found = [first]
    for cut in cuts:
        if cut <= found[-1] or (inside := _is_inside(stream, found[-1], cut, delimiter)) is None:
            continue
        stream.seek(cut)
        while inside and (line := stream.readline(_HEAD_BYTES)).endswith(b"\n"):
            certain, flips = _quotes(b"\n" + line, delimiter)
            inside = flips if certain else not flips
            cut += len(line)
        if not inside:
            found.append(cut)
    return found[1:]


def _is_inside(stream: BinaryIO, row_start: int, stop: int, delimiter: str) -> bool | None:
    """Whether `stop` is inside quotes, by reading back only as far as it takes to be certain."""
    inside, size = False, _HEAD_BYTES
    while stop > row_start:
        start = stream.seek(max(row_start, stop - size))
        data = stream.read(stop - start)
        # A run of quotes at the start may be a part of a longer one, so it is left for the next round.
        whole = b"\n" + data if start == row_start else data.lstrip(b'"')
        if not whole:
            return None
        certain, flips = _quotes(whole, delimiter)
        inside = inside != flips
        stop -= len(whole)
        size = min(size * 2, 4 << 20)
        if certain:
            break
    return inside


def _quotes(data: bytes, delimiter: str) -> tuple[bool, bool]:
    """Whether some point in the data is certainly outside quotes, and whether the state flips after it.

    Doubled quotes change nothing. A lone one in the middle of a field either closes quotes or is just a
    character, so what follows it is outside. One at the start of a field opens or closes them.
    """
    if b'"' not in data:
        return False, False
    backwards = data.replace(b'""', b"")[::-1]
    last = re.search(rf'"[^{re.escape(delimiter)}\r\n]'.encode(), backwards)
    return last is not None, backwards.count(b'"', 0, last.start() if last else None) % 2 == 1
