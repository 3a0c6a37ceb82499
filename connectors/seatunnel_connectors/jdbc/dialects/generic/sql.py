"""Standard SQL, with names quoted as SQLAlchemy would."""

from __future__ import annotations

from collections.abc import Sequence

from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient


class GenericSql(Sql):
    """Spells standard SQL. It has no fingerprints, so it refuses cursors and changes with no key."""

    client: GenericClient

    def quote(self, name: str) -> str:
        quoted = self.client.engine.dialect.identifier_preparer.quote(name)
        # SQLAlchemy doubles % for some drivers, but our statements are not formatted.
        return quoted.replace("%%", "%") if quoted.count("%") > name.count("%") else quoted

    def literal(self, text: str) -> str:
        doubles_backslashes = getattr(self.client.engine.dialect, "_backslash_escapes", False)
        return super().literal(text.replace("\\", "\\\\") if doubles_backslashes else text)

    def fold(self, name: str) -> str:
        return name.lower()

    def with_parameters(self, pieces: Sequence[str]) -> str:
        first, *rest = (piece.replace(":", r"\:") for piece in pieces)
        return first + "".join(f":p{number}{piece}" for number, piece in enumerate(rest))

    def limited(self, query: str, count: int, skip: int = 0) -> str:
        if not self.client.has_standard_sql:
            return super().limited(query, count, skip)
        needs_order = self.client.engine.name == "mssql" and "ORDER BY" not in query.rpartition("\n")[2]
        return (
            f"{query}{' ORDER BY 1' if needs_order else ''} OFFSET {skip} ROWS FETCH NEXT {count} ROWS ONLY"
        )
