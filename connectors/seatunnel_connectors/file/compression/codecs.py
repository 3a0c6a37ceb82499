"""Files that are compressed as a whole."""

from __future__ import annotations

import io
import lzma
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import partial
from importlib import import_module
from typing import Any, BinaryIO

import pyarrow as pa

from seatunnel_connectors.formats.files.streams import check_expansion, stream_of
from seatunnel_core.api import DataError

SUFFIXES = {
    "lzo": "lzo",
    "gzip": "gz",
    "bzip2": "bz2",
    "xz": "xz",
    "zstd": "zst",
    "lz4": "lz4",
}
_STARTS = {
    "lzo": rb"\x89LZO\0",
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}
_CHUNK_BYTES = 1 << 20


def open_unpacked(open_file: Callable[[], BinaryIO], name: str, size: int, codec: str | None) -> BinaryIO:
    """Open a file of `size` bytes, decompressing it. With no `codec`, the first bytes tell which."""
    stream = open_file()
    if codec is None:
        head = stream.read(10)
        stream.seek(0)
        codec = next((codec for codec, start in _STARTS.items() if re.match(start, head)), "none")
    if codec == "none":
        return stream
    stream.close()
    return stream_of(_unpacked(open_file, name, size, codec))


def _unpacked(
    open_file: Callable[[], BinaryIO], name: str, size: int, codec: str
) -> Generator[bytes, None, None]:
    total = 0
    with open_file() as stream:
        try:
            for chunk in _chunks(stream, codec):
                total += len(chunk)
                check_expansion(name, size, total)
                yield chunk
        except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):
                raise  # a fault of the disk, not of the file
            reason = f"{name} is not a whole {codec} file ({error})"
            raise DataError(f"{reason}. Replace it, or correct compress_codec.") from None


def _chunks(stream: BinaryIO, codec: str) -> Iterator[bytes]:
    if codec == "lzo":
        from seatunnel_connectors.file.compression import lzop

        yield from lzop.unpack(stream)
        return
    if codec == "zlib":
        yield from _inflated(stream)
        return
    opener = import_module(_MODULES[codec]).open if codec in _MODULES else None
    with opener(stream) if opener else pa.CompressedInputStream(stream, codec) as unpacked:
        yield from iter(partial(unpacked.read, _CHUNK_BYTES), b"")


def _inflated(stream: BinaryIO) -> Iterator[bytes]:
    """Hadoop's default codec: zlib streams, end to end."""
    data = stream.read(_CHUNK_BYTES)
    while data:
        inflater = zlib.decompressobj()
        while not inflater.eof:
            if chunk := inflater.decompress(data, _CHUNK_BYTES):
                yield chunk
            data = inflater.unused_data or inflater.unconsumed_tail or stream.read(_CHUNK_BYTES)
            if not (data or chunk or inflater.eof):
                raise EOFError("it ends too soon")


class Packer(io.RawIOBase):
    """A stream that compresses what is written to it.

    Each megabyte is compressed by itself: every one of these formats allows pieces end to end.
    """

    def __init__(self, stream: BinaryIO, codec: str) -> None:
        self._stream = stream
        self._end = b""
        self._pack: Callable[[bytes], bytes]
        if codec == "lzo":
            from seatunnel_connectors.file.compression import lzop

            self._pack, self._end = lzop.pack, lzop.END
            stream.write(lzop.HEADER)
        elif codec in ("bzip2", "xz"):
            self._pack = import_module(_MODULES[codec]).compress
        else:
            self._pack = partial(pa.Codec(codec, 6 if codec == "gzip" else None).compress, asbytes=True)
        self._waiting = bytearray()

    def write(self, data: Any) -> int:
        self._waiting += data
        if len(self._waiting) >= _CHUNK_BYTES:
            self._stream.write(self._pack(bytes(self._waiting)))
            self._waiting.clear()
        return len(data)

    def finish(self) -> None:
        """Write what is left, and leave the underlying stream open."""
        self._stream.write(self._pack(bytes(self._waiting)) + self._end)
