"""The framing of lzop, which Hadoop's LZO codec uses too, around blocks that a library packs."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from lzallright import LZOCompressor, LZOError

MAGIC = b"\x89LZO\0\r\n\x1a\n"
END = bytes(4)
_BLOCK_BYTES = 256 << 10
_MAX_BLOCK_BYTES = 4 << 20
_ADLER, _PACKED_ADLER, _EXTRA, _CRC, _PACKED_CRC, _FILTER = 1, 2, 0x40, 0x100, 0x200, 0x800
# Versions of the writer, the library and the reader; method, level, flags, mode, time; a name's length.
_FIELDS = struct.pack(">HHHBBIIQB", 0x1010, 0x2050, 0x0940, 1, 5, _ADLER, 0o100644, 0, 0)
HEADER = MAGIC + _FIELDS + zlib.adler32(_FIELDS).to_bytes(4)


def pack(data: bytes) -> bytes:
    """Compress data as lzop blocks, which belong between HEADER and END."""
    compressor, parts = LZOCompressor(), []
    for start in range(0, len(data), _BLOCK_BYTES):
        block = data[start : start + _BLOCK_BYTES]
        packed = min(block, compressor.compress(block), key=len)
        parts += [struct.pack(">III", len(block), len(packed), zlib.adler32(block)), packed]
    return b"".join(parts)


def unpack(stream: BinaryIO) -> Iterator[bytes]:
    """Decompress an lzop file block by block. Raises ValueError or EOFError for damage."""

    def take(count: int) -> bytes:
        if count > _MAX_BLOCK_BYTES or len(data := stream.read(count)) < count:
            raise EOFError("it ends too early")
        return data

    def number(size: int = 4) -> int:
        return int.from_bytes(take(size))

    while magic := stream.read(len(MAGIC)):
        if magic != MAGIC:
            raise ValueError("it does not start as an lzop file does")
        is_recent = number(2) >= 0x0940
        take(6 if is_recent else 3)
        if (flags := number()) & _FILTER:
            raise ValueError("it was packed with a filter")
        take(12 if is_recent else 8)
        take(number(1) + 4)
        if flags & _EXTRA:
            take(number() + 4)
        while size := number():
            if size > _MAX_BLOCK_BYTES or (packed_size := number()) > size:
                raise ValueError("a block has an impossible size")
            sums = [
                (check, number())
                for flag, check in ((_ADLER, zlib.adler32), (_CRC, zlib.crc32))
                if flags & flag
            ]
            if packed_size < size:
                take(4 * (flags & (_PACKED_ADLER | _PACKED_CRC)).bit_count())
            block = take(packed_size)
            try:
                block = LZOCompressor.decompress(block, size) if packed_size < size else block
            except LZOError:
                raise ValueError("a block cannot be unpacked") from None
            if len(block) != size or any(check(block) != expected for check, expected in sums):
                raise ValueError("a checksum is wrong")
            yield block
