"""The Socket source's store of received lines."""

from __future__ import annotations

from seatunnel_core.kit.spool import ChunkSpool


class Spool(ChunkSpool):
    """A spool whose chunks are whole lines, as they came."""

    def append(self, lines: bytes) -> None:
        """Add whole lines, each ending in a line break. They are durable on return."""
        self.add(lines, lines.count(b"\n"))

    def unpack(self, chunk: bytes) -> list[bytes]:
        return chunk.split(b"\n")[:-1]
