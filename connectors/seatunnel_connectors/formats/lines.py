"""Text files, read and written in blocks of whole lines."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from seatunnel_core.api import BadValueError, DataError, Json
from seatunnel_core.api.convert import first_failure
from seatunnel_core.api.text import text_bytes

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 128 << 20
_LINE_END = re.compile(rb"\r\n?|\n")


class LineReader:
    """A file as UTF-8 bytes, with a position that can be stored and resumed."""

    def __init__(self, stream: BinaryIO, path: Path, encoding: str, errors: str = "strict") -> None:
        self.path = path
        self._encoding = encoding
        self._stream = stream
        self._decoder = None if encoding == "utf-8" else codecs.getincrementaldecoder(encoding)(errors)
        self._buffer = b""
        self._offset = 0
        self._line: int | None = None
        self._exhausted = False
        self._fill(4096)
        if self._buffer.startswith(codecs.BOM_UTF8):
            self.consume(codecs.BOM_UTF8)

    def position_after(self, block: bytes) -> Json:
        return self._offset + len(block)

    def resume(self, position: Json) -> None:
        if position is not None and self._decoder is None:
            self._offset, self._buffer, self._exhausted = self._stream.seek(position), b"", False
            self._line = None
        while self._offset < (position or 0) and self._fill(BLOCK_BYTES):
            self.consume(self._buffer[: position - self._offset])

    def read_line(self) -> str:
        block = self.peek(4096)
        line = block[: end.end()] if (end := _LINE_END.search(block)) else block
        self.check_encoding(line)
        self.consume(line)
        return line.decode()

    def peek(self, size: int = BLOCK_BYTES) -> bytes:
        """The next whole lines, about `size` bytes of them and at least one. Empty at the end."""
        while size <= MAX_ROW_BYTES:
            self._fill(size + 1)
            if len(self._buffer) <= size:
                return self._buffer
            if cut := self._buffer.rfind(b"\n", 0, size + 1) + 1 or self._buffer.rfind(b"\r", 0, size) + 1:
                return self._buffer[:cut]
            size *= 2
        raise self.error(
            f"the row is longer than {MAX_ROW_BYTES >> 20} MB, or has a quote that is never closed."
        )

    def is_last(self, block: bytes) -> bool:
        return self._exhausted and len(block) == len(self._buffer)

    def consume(self, block: bytes) -> None:
        self._buffer = self._buffer[len(block) :]
        self._offset += len(block)
        if self._line is not None:
            self._line += _count_lines(block)

    def check_encoding(self, block: bytes) -> None:
        try:
            block.decode()
        except UnicodeDecodeError as error:
            raise self._not_decodable(block.count(b"\n", 0, error.start)) from None

    def where(self, lines_ahead: int = 0) -> str:
        """The current line. Lines are counted only once one is asked for, so that clean files do not pay."""
        if self._line is None:
            self._line = 1
            with self.path.open("rb") as stream:
                again = (
                    LineReader(stream, self.path, self._encoding, errors="replace") if self._offset else self
                )
                while (left := self._offset - again._offset) > 0 and again._fill(min(left, BLOCK_BYTES)):
                    self._line += _count_lines(block := again._buffer[:left])
                    again.consume(block)
        return f"{self.path} line {self._line + lines_ahead}"

    def error(self, message: str, lines_ahead: int = 0) -> DataError:
        return DataError(f"{self.where(lines_ahead)}: {message}")

    def _fill(self, size: int) -> bool:
        while len(self._buffer) < size and not self._exhausted:
            data = self._stream.read(max(size - len(self._buffer), 4096))
            self._exhausted = not data
            try:
                self._buffer += self._decoder.decode(data, not data).encode() if self._decoder else data
            except UnicodeError as error:
                before = data[: getattr(error, "start", 0)]
                raise self._not_decodable(self._buffer.count(b"\n") + before.count(b"\n")) from None
        return bool(self._buffer)

    def _not_decodable(self, lines_ahead: int) -> DataError:
        return self.error(
            'the text is in another encoding. Set `encoding`, as in "windows-1252".', lines_ahead
        )


def _count_lines(block: bytes) -> int:
    return block.count(b"\n") or block.count(b"\r")


@contextmanager
def open_lines(path: Path, encoding: str) -> Iterator[LineReader]:
    with path.open("rb") as stream:
        yield LineReader(stream, path, encoding)


class LineFile:
    """Writes a column of finished lines."""

    def __init__(self, stream: BinaryIO, encoding: str, header: str = "") -> None:
        self._stream = stream
        self._encoder = None if encoding == "utf-8" else codecs.getincrementalencoder(encoding)()
        self._write(header.encode())

    def write(self, encoded: pa.Table) -> None:
        for lines in encoded.column(0).chunks:
            self._write(text_bytes(lines))

    def close(self) -> None:
        if self._encoder:
            self._stream.write(self._encoder.encode("", final=True))

    def _write(self, data: bytes) -> None:
        self._stream.write(self._encoder.encode(bytes(data).decode()) if self._encoder else data)


def check_encodable(text: pa.StringArray, encoding: str, column: str) -> None:
    def encode(values: pa.StringArray) -> None:
        text_bytes(values).to_pybytes().decode().encode(encoding)

    try:
        if encoding != "utf-8":
            encode(text)
    except UnicodeError:
        reason = f"the value has a character that {encoding} lacks. Choose another `encoding`."
        raise BadValueError(reason, first_failure(text, encode, (UnicodeError,)), column) from None
