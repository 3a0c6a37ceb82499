"""Streams over packed data, and the limit on how far it may expand."""

from __future__ import annotations

import io
import shutil
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from seatunnel_connectors.formats.files.base import Input
from seatunnel_core.api import DataError

FREE_BYTES = 256 << 20
MAX_RATIO = 200


def check_expansion(
    name: object, packed: int, expanded: int, advice: str = "If you trust it, unpack it first."
) -> None:
    """Raise DataError if so many `packed` bytes may not expand so far."""
    if expanded > max(FREE_BYTES, packed * MAX_RATIO):
        raise DataError(
            f"{name} expands to over {FREE_BYTES >> 20} MB and over {MAX_RATIO} times its size, "
            f"which is the limit. {advice}"
        )


def stream_of(chunks: Generator[bytes, None, None]) -> BinaryIO:
    """A stream that reads the chunks in turn. Closing it closes the generator."""
    return io.BufferedReader(_Chunks(chunks))


class _Chunks(io.RawIOBase):
    """The raw stream behind `stream_of`."""

    def __init__(self, chunks: Generator[bytes, None, None]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._chunks), b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def close(self) -> None:
        self._chunks.close()
        super().close()


def scratch_file() -> BinaryIO:
    """A temporary file that is in memory while it is small.

    It has no name, so not even a crash leaves it behind.
    """
    return cast(BinaryIO, tempfile.SpooledTemporaryFile(2 << 20))


def chunks_of(file: BinaryIO) -> Generator[bytes, None, None]:
    """Read a file from its start, undisturbed by others that read the same file in turn."""
    offset = 0
    while file.seek(offset) >= 0 and (chunk := file.read(1 << 20)):
        offset += len(chunk)
        yield chunk


@contextmanager
def open_seekable(file: Input) -> Iterator[BinaryIO]:
    """Open a file as a stream that can seek, copying it to a scratch file if need be."""
    with file.open() as stream:
        if stream.seekable():
            yield stream
            return
        with scratch_file() as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
            copy.seek(0)
            yield copy
