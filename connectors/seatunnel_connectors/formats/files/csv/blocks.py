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
from seatunnel_connectors.formats.files.csv.dialect import Layout
from seatunnel_connectors.formats.files.lines import BLOCK_BYTES, LineReader
from seatunnel_core.kit.arrays import unchunked

# A row added after each block. If it does not come out as a row, the block ended inside quotes.
_END = "end-of-block-7c1f9a52"


@dataclass
class CsvBlock:
    """Some whole rows of a CSV file, parsed into columns of text."""

    data: bytes
    """As UTF-8, with the file's own quoting."""
    size: int
    """Its length in the file."""
    layout: Layout
    texts: list[pa.StringArray]
    ragged: dict[int, int]
    """The rows that are not in `texts`: the number of fields in each, by its index in the block.

    A line of spaces has none.
    """

    def splitter(self) -> Callable[[], list[tuple[int, str]]]:
        """A function for every row's text, with the number of lines before it. Slow: only for bad rows."""
        return cache(partial(_split_rows, self.data, self.layout))


def read_blocks(lines: LineReader, layout: Layout) -> Iterator[CsvBlock]:
    """Parse the rest of a file in blocks. `lines` moves past each block after it is yielded."""
    size = BLOCK_BYTES
    breaks_in_quotes = False
    while data := lines.peek(size):
        last = lines.is_last(data)
        data = _cut_outside_quotes(data) if breaks_in_quotes and not last else data
        text = _unpad(data, layout.delimiter) if layout.padded else data
        if block := _parse(lines, text, len(data), layout):
            yield block
            lines.consume(data)
            size = BLOCK_BYTES
        elif last:
            line = _split_rows(lines.utf8(text), layout)[-1][0]
            raise lines.error("a quote is never closed. Correct the row.", line)
        else:
            if breaks_in_quotes:
                size *= 2
            breaks_in_quotes = True


def _unpad(data: bytes, delimiter: str) -> bytes:
    mark = re.escape(delimiter)
    return re.sub(rf'(?:({mark}) ?|(?<![^\r\n]))("(?:[^"]|"")*+"?)?'.encode(), rb"\1\2", data)


def _parse(lines: LineReader, data: bytes, size: int, layout: Layout) -> CsvBlock | None:
    """Parse one block. None if the data ends inside quotes."""
    delimiter, width = layout.delimiter, len(layout.names)
    standard = data
    if not layout.quoting.is_standard:
        data = lines.utf8(data)
        standard = layout.quoting.standardised(data.decode(), delimiter).encode()
    ragged: dict[int, pyarrow.csv.InvalidRow] = {}

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row
        return "skip"

    is_closed = b'"' not in standard or _quotes_only_enclose(standard, delimiter)
    try:
        texts = _columns(standard, delimiter, width, is_closed=is_closed)
    except pa.ArrowInvalid:
        # First, since Arrow decodes a row to hand it to the handler.
        data, standard = lines.utf8(data), lines.utf8(standard)
        texts = _columns(standard, delimiter, width, on_ragged=on_ragged)
    if texts is None:
        return None
    if not is_closed:
        _refuse_text_after_quotes(lines, standard, delimiter)
    counts = {index: row.actual_columns if row.text.strip() else 0 for index, row in ragged.items()}
    block = CsvBlock(data, size, layout, texts, counts)
    if any(count in layout.widths for count in counts.values()):
        _take_in(block, {index: row.text for index, row in ragged.items()})
    return block


def _columns(
    data: bytes, delimiter: str, width: int, *, is_closed: bool = False, on_ragged: object = None
) -> list[pa.StringArray] | None:
    """Standard CSV as columns of text. None if the data ends inside quotes, as it does not if `is_closed`."""
    names = [str(n) for n in range(width)]
    ending = "" if data.endswith((b"\n", b"\r")) else "\n"
    if not is_closed:
        ending += _END + delimiter * (width - 1) + "\n"
    whole = data + ending.encode()
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(whole),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(whole) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=width > 1,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            check_utf8=not data.isascii(),
        ),
    )
    if is_closed:
        return list(map(unchunked, parsed.columns))
    if not parsed.num_rows or parsed.column(0)[-1].as_py() != _END:
        return None
    return [unchunked(column)[:-1] for column in parsed.columns]


def _take_in(block: CsvBlock, rows: dict[int, str]) -> None:
    """Move the ragged rows that the layout allows to their places in the block's columns."""
    delimiter, width = block.layout.delimiter, len(block.texts)
    indexes = np.delete(np.arange(len(block.texts[0]) + len(rows)), list(rows))
    fitted: dict[int, str] = {}
    for index, row in rows.items():
        count = block.ragged[index]
        surplus = delimiter * (count - width)
        if count in block.layout.widths and row.endswith(surplus):
            fitted[index] = row.removesuffix(surplus) + delimiter * (width - count) + "\n"
            del block.ragged[index]
    if fitted and (added := _columns("".join(fitted.values()).encode(), delimiter, width)):
        order = np.argsort(np.concatenate((indexes, list(fitted))))
        block.texts = [pa.concat_arrays(pair).take(order) for pair in zip(block.texts, added, strict=True)]


def _refuse_text_after_quotes(lines: LineReader, block: bytes, delimiter: str) -> None:
    """Raise if text follows a closing quote.

    Arrow lets it pass, but `"5 inch` would then swallow every row up to the next quote in the file.
    """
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
        fix = 'Write a quote inside a field as "", or set escape_char or quote_char.'
        raise lines.error(f"text follows a closing quote. {fix}", line)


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


def _split_rows(block: bytes, layout: Layout) -> list[tuple[int, str]]:
    separator = re.escape(layout.delimiter)
    field = layout.quoting.field_regex(layout.delimiter)
    rows, line = [], 0
    for row in re.finditer(rf"(?=[\s\S]){field}(?:{separator}{field})*(?:\r\n?|\n|\Z)", block.decode()):
        if (text := row[0].rstrip("\r\n")) or len(layout.names) == 1:
            rows.append((line, text))
        line += len(io.StringIO(row[0], newline="").readlines())
    return rows
