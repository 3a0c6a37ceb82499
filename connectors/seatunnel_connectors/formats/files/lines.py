"""Text files, read and written in blocks of whole lines."""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from seatunnel_connectors.formats.files.base import Extent, Input, log
from seatunnel_core.api import BadValueError, ConfigError, DataError, Json, SeaTunnelError
from seatunnel_core.kit.arrays import first_failure
from seatunnel_core.kit.decoding import western_text, wide_encoding
from seatunnel_core.kit.text import text_bytes

BLOCK_BYTES = 3 << 20
MAX_ROW_BYTES = 128 << 20
LINE_ENDS = ("\n", "\r\n", "\r")
_LINE_END = re.compile(rb"\r\n?|\n")
_CAPITAL_INSIDE_A_WORD = re.compile("[a-z][À-ÖØ-ÞŠŽŸŒ]")
_SMALL_ACCENTED_LETTER = re.compile("[ß-öø-ÿ]")


class LineReader:
    """Reads a text file as UTF-8 bytes, with a position that can be stored and resumed.

    A caller peeks at a block, works on it, and then consumes it, so that errors can name their line.
    """

    encoding_setting = "`encoding`"
    """For messages: where the user states the encoding."""

    def __init__(
        self, stream: BinaryIO, file: Input, encoding: str | None, row_end: str = "\n", errors: str = "strict"
    ) -> None:
        self.file = file
        self.offset = 0
        self._stream = stream
        self._head = stream.read(4096)
        self._encoding = encoding or wide_encoding(self._head, latin_characters=4)
        self._decoder = (
            None
            if self._encoding in (None, "utf-8")
            else codecs.getincrementaldecoder(str(self._encoding))(errors)
        )
        self._row_end = None if row_end in LINE_ENDS else row_end.encode()
        self._buffer = b""
        self._stop: int | None = None
        # Lines are counted only once one is asked for, unless the file might by then not open again:
        # the member of an archive does so only until the next is taken.
        self._wants_lines = not stream.seekable()
        self._line = 1 if self._wants_lines else None
        self._exhausted = False
        self._fill(4096)
        if self._buffer.startswith(codecs.BOM_UTF8):
            self._encoding = self._encoding or "utf-8"
            self.consume(codecs.BOM_UTF8)

    @property
    def can_seek(self) -> bool:
        """Whether positions are the file's own."""
        return self._decoder is None and self._stream.seekable()

    def position_after(self, block: bytes) -> Json:
        """The position that follows a block that was just peeked at."""
        return self.offset + len(block)

    def resume(self, extent: Extent) -> None:
        """Go on to the extent's start, unless that is behind, and end at its stop."""
        start = max(extent.start or 0, self.offset)
        self._stop = extent.stop
        if self.can_seek and (start > self.offset or self._stop is not None):
            self.offset = self._stream.seek(start)
            self._buffer = b""
            self._exhausted = False
            self._line = None
        while self.offset < start and self._fill(BLOCK_BYTES):
            self._line = None  # these blocks may cut a line end in two
            self.consume(self._buffer[: start - self.offset])

    def skip_lines(self, count: int) -> None:
        """Move past so many lines, or to the end."""
        ends = re.compile(re.escape(self._row_end)) if self._row_end else _LINE_END
        while count and (block := self.peek(1 << 16)):
            stops = [end.end() for end in itertools.islice(ends.finditer(block), count)] or [len(block)]
            self.consume(block[: stops[-1]])
            count -= len(stops)

    def peek(self, size: int = BLOCK_BYTES) -> bytes:
        """The next whole lines, about `size` bytes of them and at least one. Empty at the end."""
        while size <= MAX_ROW_BYTES:
            self._fill(size + 1)
            if len(self._buffer) <= size:
                return self._buffer
            if self._row_end:
                cut = size - len(self._buffer[:size].split(self._row_end)[-1])
            else:
                cut = self._buffer.rfind(b"\n", 0, size + 1) + 1 or self._buffer.rfind(b"\r", 0, size) + 1
            if cut:
                return self._buffer[:cut]
            size *= 2
        raise self.error(
            f"the row is longer than {MAX_ROW_BYTES >> 20} MB, or has a quote that is never closed."
        )

    def peek_bytes(self, size: int) -> bytes:
        """About `size` bytes, for text whose lines do not matter. No character or line end is cut."""
        self._fill(size + 8)
        if len(self._buffer) < size + 8:
            return self._buffer
        ends = (n for n in range(size, size + 4) if self._buffer[n] & 0xC0 != 0x80 and self._buffer[n] != 10)
        return self._buffer[: next(ends, size)]

    def is_last(self, block: bytes) -> bool:
        """Whether a block that was just peeked at ends the file, or the extent."""
        return self._exhausted and len(block) == len(self._buffer)

    def consume(self, block: bytes) -> None:
        """Move past a block that was just peeked at."""
        self._buffer = self._buffer[len(block) :]
        self.offset += len(block)
        if self._line is not None:
            self._line += self.count_lines(block)

    def utf8(self, block: bytes) -> bytes:
        """A block as valid UTF-8. With no known encoding, Windows-1252 is recoded. Anything else raises."""
        try:
            block.decode()
        except UnicodeDecodeError as error:
            if self._encoding is None and (text := western_text(block, error)) and not _is_garbled(text):
                _note_western(self.file.name)
                return text.encode()
            raise self._not_decodable(self.count_lines(block[: error.start])) from None
        return block

    def count_lines(self, block: bytes) -> int:
        """The number of line ends in a block."""
        if self._row_end:
            return block.count(self._row_end)
        data = np.frombuffer(block, np.uint8)  # several times as fast as `bytes.count`
        ends = data == ord("\n")
        if b"\r" in block:
            returns = data == ord("\r")
            returns[:-1] &= ~ends[1:]
            ends |= returns
        return int(np.count_nonzero(ends))

    def where(self, lines_ahead: int = 0) -> str:
        """The current line, or one further on."""
        self._wants_lines = True
        return self.mark()(lines_ahead)

    def mark(self) -> Callable[[int], str]:
        """`where` as it is now, for use on any thread after the reader has moved on."""
        if self._line is None and self._wants_lines:
            self._line = 1 + self._lines_before(self.offset)
        known, offset = self._line, self.offset

        @cache
        def first_line() -> int:
            self._wants_lines = True  # so that later blocks need not each read the file again
            return known or 1 + self._lines_before(offset)

        def where(lines_ahead: int) -> str:
            try:
                return f"{self.file} line {first_line() + lines_ahead}"
            except (OSError, SeaTunnelError):  # the file has gone since
                return f"{self.file}, line {lines_ahead + 1} counted from byte {offset}"

        return where

    def error(self, message: str, lines_ahead: int = 0) -> DataError:
        """An error that names the current line, or one further on."""
        return DataError(f"{self.where(lines_ahead)}: {message}")

    def _lines_before(self, offset: int) -> int:
        if not offset:
            return 0
        with self.file.open() as stream:
            row_end = (self._row_end or b"\n").decode()
            again = LineReader(stream, self.file, self._encoding, row_end, "replace")
            count = 0
            peek = again.peek if self._row_end else again.peek_bytes
            while (left := offset - again.offset) > 0 and (block := peek(BLOCK_BYTES)[:left]):
                count += self.count_lines(block)
                again.consume(block)
        return count

    def _fill(self, size: int) -> bool:
        while len(self._buffer) < size and not self._exhausted:
            wanted = max(size - len(self._buffer), 4096)
            if self._stop is not None:
                wanted = max(0, min(wanted, self._stop - self.offset - len(self._buffer)))
            data = self._head or self._stream.read(wanted)
            self._head = b""
            self._exhausted = not data
            try:
                self._buffer += self._decoder.decode(data, not data).encode() if self._decoder else data
            except UnicodeError as error:
                before = data[: getattr(error, "start", 0)]
                raise self._not_decodable(self._buffer.count(b"\n") + before.count(b"\n")) from None
        return bool(self._buffer)

    def _not_decodable(self, lines_ahead: int) -> DataError:
        advice = f'Set {self.encoding_setting}, as in "windows-1251", "MacRoman" or "GBK".'
        return self.error(f"the text is in another encoding. {advice}", lines_ahead)


def _is_garbled(text: str) -> bool:
    """Whether text looks as Mac Roman does in Windows-1252, with capitals for its accents and quotes."""
    return len(_CAPITAL_INSIDE_A_WORD.findall(text)) > len(_SMALL_ACCENTED_LETTER.findall(text))


@lru_cache(256)
def _note_western(name: str) -> None:
    log.warning("%s is not UTF-8, and is read as Windows-1252. If that is wrong, set `encoding`", name)


@contextmanager
def open_lines(file: Input, encoding: str | None, row_end: str = "\n") -> Iterator[LineReader]:
    """Open a text file. With no `encoding`, it is detected."""
    with file.open() as stream:
        yield LineReader(stream, file, encoding, row_end)


def line_cuts(lines: LineReader, size: int, count: int) -> list[int]:
    """The starts of lines that divide the rest of a file evenly."""
    if not lines.can_seek:
        return []
    first, cuts = lines.offset, []
    for number in range(1, count):
        offset = first + (size - first) * number // count
        if offset > lines.offset:
            lines.resume(Extent(offset))
            lines.skip_lines(1)
            if lines.offset < size:
                cuts.append(lines.offset)
    return cuts


class LineFile:
    """A text file that is being written, from a column of finished lines."""

    def __init__(self, stream: BinaryIO, encoding: str, header: str = "", footer: str = "") -> None:
        self._stream = stream
        self._encoder = None if encoding == "utf-8" else codecs.getincrementalencoder(encoding)()
        self._footer = footer
        try:
            self._write(header.encode())
        except UnicodeError:
            reason = f"a column's name has a character that {encoding} lacks. Choose another."
            raise ConfigError(reason, option="encoding") from None

    def write(self, encoded: pa.Table) -> None:
        """Append the lines in the first column, which have their ends."""
        for lines in encoded.column(0).chunks:
            self._write(text_bytes(lines))

    def close(self) -> None:
        """Write the footer, and leave the stream open."""
        self._write(self._footer.encode())
        if self._encoder:
            self._stream.write(self._encoder.encode("", final=True))

    def _write(self, data: bytes) -> None:
        self._stream.write(self._encoder.encode(bytes(data).decode()) if self._encoder else data)


def check_encodable(text: pa.StringArray, encoding: str, column: str) -> None:
    """Raise BadValueError for a value with a character that the encoding lacks."""

    def encode(values: pa.StringArray) -> None:
        text_bytes(values).to_pybytes().decode().encode(encoding)

    try:
        if encoding != "utf-8":
            encode(text)
    except UnicodeError:
        reason = f"the value has a character that {encoding} lacks. Choose another `encoding`."
        raise BadValueError(reason, first_failure(text, encode, (UnicodeError,)), column) from None
