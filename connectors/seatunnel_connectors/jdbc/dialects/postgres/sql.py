"""PostgreSQL's SQL."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from seatunnel_connectors.jdbc.dialects.base.sql import STRINGS_AND_COMMENTS, Sql
from seatunnel_connectors.jdbc.dialects.postgres import types as postgres_types
from seatunnel_core.api import Column


class PostgresSql(Sql):
    """Spells SQL for PostgreSQL. Bounds travel as text, which the server casts back."""

    sqlglot_name = "postgres"
    strings_and_comments = (
        r"""\b[eE]'(?:[^'\\]|\\.|'')*'|\$(?P<tag>(?:[^\W\d]\w*)?)\$[\s\S]*?\$(?P=tag)\$|"""
        + STRINGS_AND_COMMENTS
    )
    lowers_bare_names = True
    has_row_hash = True

    def without_children(self, table: str) -> str:
        return f"ONLY {table}"

    def timestamp_literal(self, moment: datetime) -> str:
        return self.literal(moment.isoformat(" "))  # the offset applies only to a column with a time zone

    def with_parameters(self, pieces: Sequence[str]) -> str:
        return pieces[0] + "".join(f"${number}{piece}" for number, piece in enumerate(pieces[1:], 1))

    def bound(self, expression: str, column: Column) -> str:
        return f"({expression})::text"

    def bound_literal(self, value: Any, column: Column) -> str:
        return self.literal(str(value))

    def special_values(self, column: Column) -> str | None:
        return postgres_types.special_values(self.quote(column.name), column.type)

    def fingerprint(self, columns: Sequence[Column], of: str = "tmp") -> str:
        row = f"ROW({', '.join(f'{of}.{self.quote(column.name)}' for column in columns)})::text"
        return f"left(encode(sha256(convert_to({row}, 'UTF8')), 'hex'), 16)"

    def checksum(self, columns: Sequence[Column]) -> str:
        return f"sum(hashtext({self.fingerprint(columns)}))"

    def row_hash(self, columns: Sequence[Column]) -> str:
        # The types' own hashes take "a" for "A" in a citext, and one day for 24 hours.
        row = ", ".join(f"tmp.{self.quote(column.name)}" for column in columns)
        return f'hashtextextended(ROW({row})::text COLLATE "C", 0)'
