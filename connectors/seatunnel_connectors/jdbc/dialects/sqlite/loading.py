"""The statements of a load into SQLite."""

from __future__ import annotations

from seatunnel_connectors.jdbc.dialects.base.loading import Loader


class SqliteLoader(Loader):
    """Keeps an instant as ISO text with six digits of a second, which sorts as the instants do."""

    keeps_versions = True

    def same_value(self, left: str, right: str, *, is_text: bool) -> str:
        return f"{left} IS {right} COLLATE BINARY"

    def to_instant(self, microseconds: str) -> str:
        seconds = f"datetime(({microseconds}) / 1000000, 'unixepoch')"
        return f"({seconds} || printf('.%06dZ', ({microseconds}) % 1000000))"

    def to_microseconds(self, instant: str) -> str:
        seconds = f"strftime('%s', substr({instant}, 1, 19))"
        return f"({seconds} * 1000000 + CAST(substr({instant}, 21, 6) AS INTEGER))"

    def scrambled(self, value: str, native: str, length: int) -> str | None:
        return f"hex(randomblob(6)) || {value}"
