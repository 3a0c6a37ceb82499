"""Reads a result's rows from PyMySQL's socket in large blocks, and cuts them up a column at a time.

A packet is three bytes of length, a sequence number and a payload. A row's payload is its fields, each a
length and then the value as text. PyMySQL's own cursor takes a Python call for every field.
"""

from __future__ import annotations

from collections.abc import Generator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from seatunnel_connectors.formats.blocks import Bytes, Indexes, gather, numbers_at
from seatunnel_connectors.jdbc.values import BATCH_BYTES

_HEADER = 4
_FULL = (1 << 24) - 1
"""The length of a packet whose payload goes on in the next."""
_NULL, _END = 251, 254
_ERROR = b"\xff"
_LENGTH_BYTES = {252: 2, 253: 3, 254: 8}
"""For each first byte that only announces a field's length, how many bytes have it."""
_END_BYTES = _HEADER + 5
_SPARE_BYTES = 8
"""After a block, so that a number near its end can be read as eight bytes."""
_MOST_CELLS = 500_000
_QUIET_SECONDS = 0.1
_LOST = 2013


def stream(link: Any, query: str) -> Generator[list[pa.BinaryArray], None, None]:
    """Run a query on PyMySQL's connection, and give its rows in batches, as the bytes that the server sent.

    It raises PyMySQL's errors. After one, or if it is left unfinished, the connection is of no more use.
    """
    link.query(query, unbuffered=True)
    width = link._result.field_count
    link._result.unbuffered_active = False  # or PyMySQL would try to read the rows too
    step = max(1, _MOST_CELLS // width)
    for data, starts, stops in _Packets(link).rows():
        for first in range(0, len(starts), step):
            yield _columns(data, starts[first : first + step], stops[first : first + step], width)


class _Packets:
    """The packets that follow a result's column definitions."""

    def __init__(self, link: Any) -> None:
        self._link = link
        self._sequence: int = link._next_seq_id
        self._data = np.empty(0, np.uint8)
        self._size = 0

    def rows(self) -> Generator[tuple[Bytes, Indexes, Indexes], None, None]:
        """Blocks, each with where its rows' payloads start and stop. The next block overwrites it."""
        room = BATCH_BYTES
        unfinished: list[bytes] = []
        while True:
            self._receive(room)
            data = self._data
            headers, used = find_packets(data, self._size)
            self._check_order(data[headers + 3])
            starts = headers + _HEADER
            stops = np.append(headers[1:], used)[: len(headers)]
            while len(starts) and (unfinished or stops[0] - starts[0] == _FULL):
                # A block is no larger than such a packet, so it can only be a block's first.
                unfinished.append(data[starts[0] : stops[0]].tobytes())
                starts, stops = starts[1:], stops[1:]
                if len(unfinished[-1]) < _FULL:
                    row = np.frombuffer(b"".join([*unfinished, bytes(_SPARE_BYTES)]), np.uint8)
                    unfinished = []
                    yield row, np.array([0]), np.array([len(row) - _SPARE_BYTES])
            # A row that begins as these do would have a field of over 16 MB.
            if len(others := np.flatnonzero(data[starts] >= _END)):
                last = others[0]
                yield data, starts[:last], stops[:last]
                return self._finish(data[starts[last] : stops[last]].tobytes())
            yield data, starts, stops
            self._size -= used
            data[: self._size] = data[used : used + self._size]
            awaited = _HEADER + _length(data, 0) if self._size >= _HEADER else 0
            room = max(BATCH_BYTES, awaited)

    def _receive(self, room: int) -> None:
        """Read until the block has `room` bytes, or until there is reason to look for the result's end."""
        socket = self._link._sock
        timeout = socket.gettimeout()
        try:
            if len(self._data):
                block = self._block(room)
                count = socket.recv_into(block[self._size :])
            else:
                # PyMySQL has read ahead. Its buffer may be of any size: libraries change Python's default.
                ahead = self._link._rfile.read1()
                count = len(ahead)
                block = self._block(max(room, count))
                block[:count] = ahead
            if not count:
                raise _lost("the server has closed it")
            self._size += count
            # An error is not told by its last bytes, so only the silence after it ends the wait.
            socket.settimeout(_QUIET_SECONDS)
            with suppress(TimeoutError):
                while count and self._size < len(block) and not _looks_ended(block[: self._size]):
                    count = socket.recv_into(block[self._size :])
                    self._size += count
            socket.settimeout(timeout)
        except OSError as error:
            raise _lost(str(error)) from None

    def _block(self, room: int) -> memoryview:
        """So many bytes, which begin with those that are still to be used."""
        if len(self._data) < room + _SPARE_BYTES:
            held = self._data[: self._size]
            self._data = np.empty(room + _SPARE_BYTES, np.uint8)
            self._data[: self._size] = held
        return self._data.data[:room]

    def _check_order(self, numbers: Bytes) -> None:
        expected = np.arange(self._sequence, self._sequence + len(numbers)).astype(np.uint8)
        if not np.array_equal(numbers, expected):  # as of the error with which MariaDB shuts down
            raise _lost("a packet is out of order")
        self._sequence += len(numbers)

    def _finish(self, payload: bytes) -> None:
        # PyMySQL asks for neither progress reports nor an OK in the place of EOF, so it is one of two.
        if payload.startswith(_ERROR):
            from pymysql.err import raise_mysql_exception

            raise_mysql_exception(payload)
        if _HEADER + len(payload) != _END_BYTES:
            raise _lost("a packet is neither a row nor the end")


def find_packets(data: Bytes, size: int) -> tuple[Indexes, int]:
    """Where each whole packet begins among the first `size` bytes, and where the last of them ends.

    Only the header before it tells where a packet is. So this guesses at all the headers at once, and then
    follows them from the first, a whole run of guesses at a step. A wrong guess costs only time.
    """
    guesses = np.flatnonzero(data[2 : max(size - 1, 2)] == 0)  # a length of under 64 KB
    lengths = numbers_at(data, guesses, "<u2")
    nexts = guesses + _HEADER + lengths
    following = np.minimum(nexts, size)
    is_likely = (lengths > 0) & (nexts <= size)
    is_likely &= (data[following + 2] == 0) & (data[following + 3] == data[guesses + 3] + np.uint8(1))
    guesses, nexts = guesses[is_likely], nexts[is_likely]
    run_ends = np.flatnonzero(nexts != np.append(guesses[1:], -1))
    found = [guesses[:0]]
    at = 0
    while at + _HEADER <= size and (stop := at + _HEADER + _length(data, at)) <= size:
        first = guesses.searchsorted(at)
        if first < len(guesses) and guesses[first] == at:
            last = run_ends[run_ends.searchsorted(first)]
            found.append(guesses[first : last + 1])
            at = int(nexts[last])
        else:
            found.append(np.array([at]))
            at = stop
    return np.concatenate(found), at


def _length(data: Bytes, header: int) -> int:
    return int.from_bytes(data.data[header : header + 3], "little")


def _looks_ended(block: memoryview) -> bool:
    """Whether the last bytes could be an EOF packet. They could also be part of a value."""
    tail = block[-_END_BYTES:]
    return len(tail) == _END_BYTES and bytes(tail[:3]) == b"\5\0\0" and tail[_HEADER] == _END


def _columns(data: Bytes, at: Indexes, stops: Indexes, width: int) -> list[pa.BinaryArray]:
    """The fields of the rows that lie from `at` to `stops`."""
    columns = []
    for _ in range(width):
        firsts = data.take(at, mode="clip")
        starts = at + 1
        is_valid = None
        if firsts.max() < _NULL:
            at = starts + firsts
        else:
            is_valid = firsts != _NULL
            lengths = (firsts * is_valid).astype(np.int64)
            for first, size in _LENGTH_BYTES.items():
                rows = np.flatnonzero(firsts == first)
                lengths[rows] = numbers_at(data, starts[rows], "<i8") & (1 << min(8 * size, 63)) - 1
                starts[rows] += size
            at = starts + lengths
        if (at > stops).any():
            raise _lost("a field is longer than its row")
        columns.append(gather(data, starts, at, is_valid))
    if not np.array_equal(at, stops):
        raise _lost("a row is longer than its fields")
    return columns


def _lost(reason: str) -> Exception:
    from pymysql import OperationalError

    error: Exception = OperationalError(_LOST, f"Lost connection to MySQL server during query ({reason})")
    return error
