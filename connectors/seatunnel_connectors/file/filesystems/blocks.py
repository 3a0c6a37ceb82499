"""Streams that can seek, over a file of which a server gives ranges."""

from __future__ import annotations

import io
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

BLOCK_BYTES = 1 << 20
_MOST_AT_ONCE = 16
_MOST_KEPT = 32


class Blocks:
    """A remote file, fetched in blocks.

    It keeps the last ones read: formats open a file several times, and Parquet reads at many offsets.
    """

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        """`fetch` takes a start and a length, and gives exactly those bytes."""
        self.size = size
        self._fetch = fetch
        self._kept: dict[int, bytes] = {}
        self._next = -1
        self._at_once = 1
        self._lock = threading.Lock()

    def open(self) -> BinaryIO:
        """A new stream from the start of the file."""
        return io.BufferedReader(_Stream(self))

    def rest_of_block(self, start: int) -> memoryview:
        """The bytes from `start` to the end of the block that holds it."""
        number, offset = divmod(start, BLOCK_BYTES)
        with self._lock:
            if number not in self._kept:
                self._load(number)
            block = self._kept[number] = self._kept.pop(number)  # the least recently read is first
        return memoryview(block)[offset:]

    def _load(self, number: int) -> None:
        # A reader that goes straight on gets more with each request.
        self._at_once = min(2 * self._at_once, _MOST_AT_ONCE) if number == self._next else 1
        self._next = number + self._at_once
        start = number * BLOCK_BYTES
        data = self._fetch(start, min(self._at_once * BLOCK_BYTES, self.size - start))
        for later, offset in enumerate(range(0, len(data), BLOCK_BYTES), number):
            self._kept.pop(later, None)
            self._kept[later] = data[offset : offset + BLOCK_BYTES]
        for old in list(self._kept)[:-_MOST_KEPT]:
            del self._kept[old]


class _Stream(io.RawIOBase):
    """One reader's offset in a file's blocks."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + (0, self._offset, self._blocks.size)[whence]
        if target < 0:
            # As a local file does, which zipfile expects.
            raise OSError("an offset before the start of the file")
        self._offset = target
        return target

    def readinto(self, buffer: Any) -> int:
        if self._offset >= self._blocks.size:
            return 0
        data = self._blocks.rest_of_block(self._offset)[: len(buffer)]
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)
