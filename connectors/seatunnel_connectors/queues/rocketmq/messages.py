"""How RocketMQ lays messages out: in a batch that is sent, and as a broker stores and returns them."""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import DataError

MOST_PROPERTY_BYTES = 32_767
_STORED = struct.Struct(">ii12xq8xi")  # its size, its layout, its offset in the queue, and its flags
_IDENTITY = struct.Struct(">8xI8xq12xq")  # its checksum, its offset in the queue, and when it was sent
_SIZE = struct.Struct(">i")
_BODY_SIZE_AT = 84
_LONG_TOPIC_LAYOUT = -626843477
_COMPRESSED, _INNER_BATCH = 0x1, 0x80
_IPV6_HOSTS = (0x10, 0x20)
_CODECS = {1: "lz4", 2: "zstd"}


def pack(bodies: pa.BinaryArray, tag: str | None, keys: pa.StringArray | None) -> pa.LargeBinaryArray:
    """Each message as it stands in a batch, with a new id by which consumers tell it from others."""
    count = len(bodies)
    # A property is a name, the byte 1, a value and the byte 2.
    shared = f"TAGS\1{tag}\2" * bool(tag) + "UNIQ_KEY\1"
    ids = _cut(os.urandom(16 * count).hex().upper().encode(), count)
    keyed = [] if keys is None else [b"\2KEYS\1", keys]
    properties = _join(shared.encode(), ids, *keyed, b"\2")
    body_sizes, property_sizes = (pc.binary_length(part).to_numpy() for part in (bodies, properties))
    heads = np.zeros((count, 5), ">i4")  # the broker fills in the three in the middle
    heads[:, 0] = heads.itemsize * 5 + body_sizes + 2 + property_sizes
    heads[:, 4] = body_sizes
    return _join(
        _cut(heads.tobytes(), count), bodies, _cut(property_sizes.astype(">i2").tobytes(), count), properties
    )


def _cut(data: bytes, count: int) -> pa.Array:
    """The data in that many equal pieces."""
    return pa.Array.from_buffers(pa.binary(len(data) // count), count, [None, pa.py_buffer(data)])


def _join(*parts: pa.Array | bytes) -> pa.LargeBinaryArray:
    kind = pa.large_binary()
    given = [pa.scalar(part, kind) if isinstance(part, bytes) else part.cast(kind) for part in (*parts, b"")]
    return pc.binary_join_element_wise(*given)


def identify(stored: bytes) -> tuple[int, str]:
    """The offset of the first message, and a mark that another message at that offset would not have."""
    checksum, offset, sent_millis = _IDENTITY.unpack_from(stored)
    return offset, f"{sent_millis}-{checksum:x}"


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
