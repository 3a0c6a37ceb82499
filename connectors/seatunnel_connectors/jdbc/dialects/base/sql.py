"""The part of a dialect that spells names, values and expressions, and knows how its SQL is read."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar

import pyarrow as pa

from seatunnel_connectors.jdbc.dialects.base.client import Client
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_core.api import Column, ConfigError, TableId

STRINGS_AND_COMMENTS = r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\r\n]*|/\*[\s\S]*?\*/"""
ESCAPE_STRING = r"\b[eE]'(?:[^'\\]|\\[\s\S]|'')*'"
"""A string with an E before it, in which a backslash escapes."""


class Sql:
    """Builds pieces of SQL text, and runs nothing. The defaults suit PostgreSQL and SQLite."""

    sqlglot_name: str | None = None
    """The sqlglot dialect in which a user's query is parsed."""
    strings_and_comments: str = STRINGS_AND_COMMENTS
    """A regular expression for the strings, quoted names and comments in a user's SQL."""
    nests_comments: bool = False
    """Whether a `/* */` comment may hold another."""
    lowers_bare_names: ClassVar[bool] = False
    """Whether a name without quotes means the same name in lower case."""
    row_number: ClassVar[str] = "row_number() OVER ()"
    """An expression that numbers a result's rows from 1, in any order."""
    refused_statements: ClassVar[Mapping[str, str]] = {}
    """By their first word, the statements that a user's SQL may not have, and why."""
    has_row_hash: ClassVar[bool] = False
    """Whether it has `row_hash`, so that `seatunnel verify` can leave the comparing to the servers."""

    def __init__(self, client: Client) -> None:
        self.client = client

    def quote(self, name: str) -> str:
        """A name in quotes."""
        return '"' + name.replace('"', '""') + '"'

    def own_name(self, name: str) -> str:
        """The name that a column of one of our own tables has, as if it had been written with no quotes."""
        return name

    def quote_all(self, names: Sequence[str]) -> str:
        """Names in quotes, with commas between them."""
        return ", ".join(map(self.quote, names))

    def quote_table(self, table: TableId) -> str:
        """A table's name in quotes, after that of its schema or else its database."""
        return ".".join(self.quote(part) for part in (table.schema or table.database, table.name) if part)

    def without_children(self, table: str) -> str:
        """A quoted table as a FROM item that leaves out the tables that inherit from it."""
        return table

    def literal(self, text: str) -> str:
        """Text as a string literal."""
        return "'" + text.replace("'", "''") + "'"

    def fold(self, name: str) -> str:
        """A form in which column names that the database takes for the same are equal."""
        return name

    def with_parameters(self, pieces: Sequence[str]) -> str:
        """A statement for `execute_many`, with a parameter between each two pieces."""
        return "?".join(pieces)

    def is_whole_statement(self, text: str) -> bool:
        """Whether a semicolon after this text ends a statement, rather than a line of a trigger's body."""
        return True

    def subquery(self, query: str) -> str:
        """A query as a FROM item that is called `tmp`. The query may end in a comment."""
        return f"(\n{query}\n) tmp"

    def limited(self, query: str, count: int, skip: int = 0) -> str:
        """A query kept to `count` rows, after the first `skip`."""
        return f"{query} LIMIT {count} OFFSET {skip}"

    def exact(self, expression: str, data_type: pa.DataType) -> str:
        """An expression that selects a value with no digit lost."""
        return expression

    def bound(self, expression: str, column: Column) -> str:
        """An expression that selects a split's bound or a cursor as JSON data, which `bound_literal` turns
        back exactly.
        """
        return expression

    def plain_bound(self, value: Any) -> Any:
        """What the driver gives for `bound`, as JSON data, if the SQL cannot see to that."""
        return value

    def bound_literal(self, value: Any, column: Column) -> str:
        """The literal for a value that `bound` has selected."""
        is_number = pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)
        plain = not isinstance(value, str) or (is_number and re.fullmatch(r"-?[\d.]+", value))
        return str(value) if plain else self.literal(value)

    def as_timestamp(self, expression: str, data_type: pa.DataType) -> str:
        """A date, a timestamp or its ISO text, in a form that compares with `'2024-01-02 03:04:05'`."""
        return f"CAST({expression} AS TIMESTAMP)" if pa.types.is_string(data_type) else expression

    def timestamp_literal(self, moment: datetime) -> str:
        """A literal that compares rightly with a date and with a timestamp."""
        return self.literal(f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00"))

    def special_values(self, column: Column) -> str | None:
        """A condition for the values that the column's Arrow type cannot hold, if there can be any."""
        return None

    def unfolded(self, text: str) -> str | None:
        """An expression that tells "a" from "A" and "a ", where the usual collations do not."""
        return None

    def fingerprint(self, columns: Sequence[Column], of: str = "tmp") -> str:
        """An expression for 16 hexadecimal digits that depend on every one of these values.

        `of` names their table. Cursors need it, and so do changes to a table with no key.
        """
        if isinstance(self.client.options, JdbcSinkOptions):
            raise ConfigError(
                "changes to a table with no key need a jdbc: url whose dialect has fingerprints. "
                "Set primary_keys."
            )
        raise ConfigError(
            "a cursor needs a jdbc: url whose dialect has fingerprints. Use where_condition with a variable.",
            option="cursor_column",
        )

    def checksum(self, columns: Sequence[Column]) -> str:
        """An aggregate over `tmp` that changes when any of these values does."""
        return "0"

    def row_hash(self, columns: Sequence[Column]) -> str:
        """A 64-bit integer that depends on exactly these values of `tmp`, whatever their collations.

        It is never NULL, and is the same on every server of this kind. Unlike a fingerprint it is not stored.
        """
        raise NotImplementedError
