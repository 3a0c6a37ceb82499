"""Cuts a CSV file into blocks of whole rows, and parses each into columns of text."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from seatunnel_connectors.formats.blocks import as_one_value
from seatunnel_connectors.formats.files.lines import BLOCK_BYTES, LineReader
from seatunnel_core.kit.arrays import unchunked

# A row added after each block. If it does not come out as a row, the block ended inside quotes.
_END = "end-of-block-7c1f9a52"


@dataclass
class CsvBlock:
    """Some whole rows of a CSV file, parsed into columns of text."""

    data: bytes
    """As it was parsed."""
    size: int
    """Its length in the file."""
    delimiter: str
    texts: list[pa.StringArray]
    ragged: dict[int, int]
    """The rows that are not in `texts`: the number of fields in each, by its index in the block.

    A line of spaces has none.
    """

    def splitter(self) -> Callable[[], list[tuple[int, str]]]:
        """A function for every row's text, with the number of lines before it. Slow: only for bad rows."""
        return cache(partial(_split_rows, self.data, self.delimiter, len(self.texts)))


def read_blocks(lines: LineReader, delimiter: str, width: int, padded: bool) -> Iterator[CsvBlock]:
    """Parse the rest of a file in blocks of `width` columns.

    `lines` moves past each block after it is yielded. If `padded`, a space follows each delimiter.
    """
    size = BLOCK_BYTES
    breaks_in_quotes = False
    while data := lines.peek(size):
        last = lines.is_last(data)
        data = _cut_outside_quotes(data) if breaks_in_quotes and not last else data
        text = _unpad(data, delimiter) if padded else data
        if block := _parse(lines, text, len(data), delimiter, width):
            _refuse_text_after_quotes(lines, text, delimiter)
            yield block
            lines.consume(data)
            size = BLOCK_BYTES
        elif last:
            line = _split_rows(lines.utf8(text), delimiter, width)[-1][0]
            raise lines.error("a quote is never closed. Correct the row.", line)
        else:
            if breaks_in_quotes:
                size *= 2
            breaks_in_quotes = True


def _unpad(data: bytes, delimiter: str) -> bytes:
    mark = re.escape(delimiter)
    return re.sub(rf'(?:({mark}) ?|(?<![^\r\n]))("(?:[^"]|"")*+"?)?'.encode(), rb"\1\2", data)


def _parse(lines: LineReader, data: bytes, size: int, delimiter: str, width: int) -> CsvBlock | None:
    """Parse one block. None if the data ends inside quotes."""
    names = [str(n) for n in range(width)]
    ragged: dict[int, int] = {}

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.actual_columns if row.text.strip() else 0
        return "skip"

    def read(handler: object) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(whole),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(whole) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
                invalid_row_handler=handler,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=not data.isascii(),
            ),
        )

    ending = ("" if data.endswith((b"\n", b"\r")) else "\n") + _END + delimiter * (width - 1) + "\n"
    whole = data + ending.encode()
    try:
        parsed = read(None)
    except pa.ArrowInvalid:
        data = lines.utf8(data)  # first, since Arrow decodes a row to hand it to the handler
        whole = data + ending.encode()
        parsed = read(on_ragged)
    if not parsed.num_rows or parsed.column(0)[-1].as_py() != _END:
        return None
    texts = [unchunked(column)[:-1] for column in parsed.columns]
    return CsvBlock(data, size, delimiter, texts, ragged)


def _refuse_text_after_quotes(lines: LineReader, block: bytes, delimiter: str) -> None:
    """Raise if text follows a closing quote.

    Arrow lets it pass, but `"5 inch` would then swallow every row up to the next quote in the file.
    """
    if b'"' not in block or _quotes_only_enclose(block, delimiter):
        return
    # Only the characters beside each quote matter, and checking those alone is much faster.
    pieces = pc.split_pattern(as_one_value(block), '"')
    edges = (pc.binary_slice(pieces.values, 0, 1), pc.binary_slice(pieces.values, -1, len(block)))
    outline = pc.binary_join(
        pa.ListArray.from_arrays(pieces.offsets, pc.binary_join_element_wise(*edges, b"")), b'"'
    )
    ends = rf"\x{ord(delimiter):02x}\r\n"
    field = rf'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
    if not pc.match_substring_regex(outline, rf"\A(?:{field}[{ends}])*{field}\z")[0].as_py():
        sound = re.match(rf"(?:{field}[{ends}])*+".encode(), block)
        line = lines.count_lines(block[: sound.end() if sound else 0])
        raise lines.error('text follows a closing quote. Write a quote inside a field as "".', line)


def _quotes_only_enclose(block: bytes, delimiter: str) -> bool:
    """Whether the quotes open and close fields in turn. A doubled one counts as a close and an open."""
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    # At either end of the block, the quote itself stands in for its neighbour.
    outside = data.take(np.concatenate((quotes[::2] - 1, quotes[1::2] + 1)), mode="clip")
    return len(quotes) % 2 == 0 and not outside.tobytes().translate(None, f'{delimiter}\r\n"'.encode())


def _cut_outside_quotes(block: bytes) -> bytes:
    """The block up to the last line that ends after an even number of quotes. Only a likely row end."""
    cut, odd = len(block), block.count(b'"') % 2
    for _ in range(1000):
        if not odd:
            return block[:cut]
        if not (previous := block.rfind(b"\n", 0, cut - 1) + 1):
            break
        cut, odd = previous, (odd + block.count(b'"', previous, cut)) % 2
    return block


def _split_rows(block: bytes, delimiter: str, width: int) -> list[tuple[int, str]]:
    separator = re.escape(delimiter)
    field = rf'(?:"(?:[^"]|"")*+"?)?[^{separator}\r\n]*'
    rows, line = [], 0
    for row in re.finditer(rf"(?=[\s\S]){field}(?:{separator}{field})*(?:\r\n?|\n|\Z)", block.decode()):
        if (text := row[0].rstrip("\r\n")) or width == 1:
            rows.append((line, text))
        line += len(io.StringIO(row[0], newline="").readlines())
    return rows
