"""How RocketMQ lays messages out: in a batch that is sent, and as a broker stores and returns them."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Collection, Iterator

import pyarrow as pa

from seatunnel_core.api import DataError

MOST_PROPERTY_BYTES = 32_767
_SENT = struct.Struct(">i12xi")  # its size, three numbers that the broker fills in, and its body's size
_STORED = struct.Struct(">ii12xq8xi")  # its size, its layout, its offset in the queue, and its flags
_SIZE = struct.Struct(">i")
_BODY_SIZE_AT = 84
_LONG_TOPIC_LAYOUT = -626843477
_COMPRESSED, _INNER_BATCH = 0x1, 0x80
_IPV6_HOSTS = (0x10, 0x20)
_CODECS = {1: "lz4", 2: "zstd"}


def pack(body: bytes, properties: bytes) -> bytes:
    """One message of a batch. Each of its properties is a name, the byte 1, a value and the byte 2."""
    size = _SENT.size + len(body) + 2 + len(properties)
    return b"%b%b%b%b" % (_SENT.pack(size, len(body)), body, len(properties).to_bytes(2), properties)


def unpack(stored: bytes, tags: Collection[bytes]) -> Iterator[tuple[int, bytes]]:
    """The offset and the body of each message or, with `tags`, of each that has one of them."""
    at = 0
    while at < len(stored):
        size, layout, offset, flags = _STORED.unpack_from(stored, at)
        start = at + _BODY_SIZE_AT + 4
        if flags:
            start += sum(12 for flag in _IPV6_HOSTS if flags & flag)
        stop = start + _SIZE.unpack_from(stored, start - 4)[0]
        at += size
        if not tags or _tag(stored[stop:at], layout) in tags:
            yield offset, _plain(stored[start:stop], flags, offset) if flags else stored[start:stop]


def _tag(after_body: bytes, layout: int) -> bytes:
    width = 2 if layout == _LONG_TOPIC_LAYOUT else 1
    properties = after_body[width + int.from_bytes(after_body[:width]) + 2 :]
    return (b"\2" + properties).partition(b"\2TAGS\1")[2].partition(b"\2")[0]


def _plain(body: bytes, flags: int, offset: int) -> bytes:
    if flags & _INNER_BATCH:
        raise DataError("the topic stores batches as one message (BatchCQ), which the source cannot read.")
    if not flags & _COMPRESSED:
        return body
    try:
        if codec := _CODECS.get(flags >> 8 & 7):
            return bytes(pa.CompressedInputStream(pa.BufferReader(body), codec).read())
        return zlib.decompress(body)
    except (OSError, zlib.error):
        raise DataError(f"the message at offset {offset} is marked as compressed, and is damaged.") from None
