"""Standard SQL, with names quoted as SQLAlchemy would."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient
from seatunnel_connectors.jdbc.dialects.mysql.sql import MySqlSql
from seatunnel_connectors.jdbc.dialects.postgres.sql import PostgresSql
from seatunnel_connectors.jdbc.dialects.sqlite.sql import SqliteSql
from seatunnel_core.api import Column

_QUOTES_LIKE: dict[str, type[Sql]] = {
    "mysql": MySqlSql,
    "mariadb": MySqlSql,
    "postgresql": PostgresSql,
    "sqlite": SqliteSql,
    "mssql": SqliteSql,  # both put names in square brackets
}
"""By SQLAlchemy's name for a database, the dialect that has the same strings and comments."""


class GenericSql(Sql):
    """Spells standard SQL. It has no fingerprints, so it refuses changes with no key."""

    client: GenericClient

    def __init__(self, client: GenericClient) -> None:
        super().__init__(client)
        like = _QUOTES_LIKE.get(client.backend, Sql)
        self.sqlglot_name = client.traits.sqlglot_name
        self.strings_and_comments = like.strings_and_comments
        self.nests_comments = like.nests_comments

    def quote(self, name: str) -> str:
        preparer = self.client.engine.dialect.identifier_preparer
        if self.client.has_exact_names:  # Db2's own quoting would turn it into capitals
            end = preparer.final_quote
            return preparer.initial_quote + name.replace(end, end * 2) + end
        quoted = preparer.quote(name)
        # SQLAlchemy doubles % for some drivers, but our statements are not formatted.
        return quoted.replace("%%", "%") if quoted.count("%") > name.count("%") else quoted

    def own_name(self, name: str) -> str:
        """It also turns a name from SQLAlchemy's inspector into the one that jobs use."""
        dialect = self.client.engine.dialect
        if not self.client.has_exact_names:
            return name
        return str(dialect.denormalize_name(name) if dialect.requires_name_normalize else name)

    def literal(self, text: str) -> str:
        doubles_backslashes = getattr(self.client.engine.dialect, "_backslash_escapes", False)
        return super().literal(text.replace("\\", "\\\\") if doubles_backslashes else text)

    def fold(self, name: str) -> str:
        return name.lower()

    def with_parameters(self, pieces: Sequence[str]) -> str:
        first, *rest = (piece.replace(":", r"\:") for piece in pieces)
        return first + "".join(f":p{number}{piece}" for number, piece in enumerate(rest))

    def limited(self, query: str, count: int, skip: int = 0) -> str:
        traits = self.client.traits
        # A user's own SQL ends on an earlier line, so only our ORDER BY is found.
        found = re.fullmatch(r"(?s)(.*?)(?: (ORDER BY [^\n]*))?", query)
        assert found
        return traits.limit.format(rows=found[1], order=found[2] or traits.any_order, count=count, skip=skip)

    def bound(self, expression: str, column: Column) -> str:
        traits = self.client.traits
        if _is_instant(column):
            expression = traits.in_utc.format(expression)
        if not (traits.fine_times and has_seconds(column)):
            return expression
        is_time = pa.types.is_time(column.type)
        return (traits.fine_times.time if is_time else traits.fine_times.timestamp).format(expression)

    def special_values(self, column: Column) -> str | None:
        fine = self.client.traits.fine_times
        if not (fine and fine.beyond_six and has_seconds(column)):
            return None
        return fine.beyond_six.format(self.quote(column.name))

    def plain_bound(self, value: Any) -> Any:
        if isinstance(value, dt.datetime) and value.tzinfo:
            value = value.astimezone(dt.UTC).replace(tzinfo=None)
        if isinstance(value, Decimal):
            return f"{value:f}"
        return value if value is None or isinstance(value, int | float) else str(value)

    def bound_literal(self, value: Any, column: Column) -> str:
        traits = self.client.traits
        if not pa.types.is_temporal(column.type):
            literal = super().bound_literal(value, column)
            return traits.text.format(literal) if literal.startswith("'") else literal
        if pa.types.is_timestamp(column.type):
            kind = traits.instant if _is_instant(column) else traits.timestamp
        else:
            kind = traits.date if pa.types.is_date(column.type) else traits.time
        # A literal may have no more digits of a second than its type keeps.
        return kind.format(self.literal(re.sub(r"(\.\d+?)0+$", r"\1", value)))

    def unfolded(self, text: str) -> str | None:
        template = self.client.traits.unfolded
        return template.format(text) if template else None


def has_seconds(column: Column) -> bool:
    """Whether a column is read as a time or a timestamp."""
    return bool(pa.types.is_timestamp(column.type) or pa.types.is_time(column.type))


def _is_instant(column: Column) -> bool:
    return bool(getattr(column.type, "tz", None))
