"""Describes how a plugin filters rows. A position is right only for the filter that it was reached with."""

from __future__ import annotations

import re

from seatunnel_core.api.plugin import RowFilter

__all__ = ["RowFilter", "sql_filter"]

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"[^"]*"|`[^`]*`|[\w.]+|[<>=!|]+|\S""", re.DOTALL)
_LITERAL = re.compile(r"'.*'|\d[\d.]*", re.DOTALL)
_COLUMN = re.compile(r'[^\W\d][\w.]*|".*"|`.*`')
_DEPTH_CHANGE = {"(": 1, ")": -1}
_CLAUSES_AFTER_WHERE = frozenset({"group", "order", "limit"})
# With any of these, a row may pass though it fails one of the conditions that AND joins.
_LOOSENING = frozenset({"or", "xor", "||", "case", "union", "select"})


def sql_filter(sql: str) -> RowFilter | None:
    """Describe how a query, or a bare WHERE clause, chooses its rows.

    It is None with no FROM or WHERE. The filter's text is all that follows FROM, in one spelling of case and
    spaces, and without comments.
    """
    tokens = [token for token in _TOKEN.findall(sql) if not token.startswith(("--", "/*"))]
    words = [token.lower() for token in tokens]
    start = _filter_start(words)
    if start is None:
        return None
    where = words.index("where") if "where" in words else len(words)
    # A subquery's WHERE need not hold for the result, and a backslash may hide the end of a string.
    is_plain = words[:where].count("select") <= 1 and "\\" not in sql
    text = " ".join(token if token[0] in "'\"`" else token.lower() for token in tokens[start + 1 :])
    return RowFilter(text, _equalities(words[where + 1 :]) if is_plain else {})


def _filter_start(words: list[str]) -> int | None:
    """The index of the first WHERE, or of an earlier FROM that is outside brackets."""
    depth = 0
    for index, word in enumerate(words):
        depth += _DEPTH_CHANGE.get(word, 0)
        # Inside brackets, FROM may be part of a function.
        if word == "where" or (word == "from" and depth == 0):
            return index
    return None


def _equalities(words: list[str]) -> dict[str, str]:
    """The `column = literal` conditions that a WHERE clause demands of every row, by column."""
    conditions: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += _DEPTH_CHANGE.get(word, 0)
        if depth == 0 and word in _LOOSENING:
            return {}
        if depth == 0 and word in _CLAUSES_AFTER_WHERE:
            break
        if depth == 0 and word == "and":
            conditions.append([])
        else:
            conditions[-1].append(word)
    equalities = {}
    for condition in conditions:
        match condition:
            case [column, "=", value] if _COLUMN.fullmatch(column) and _LITERAL.fullmatch(value):
                equalities[column.strip('"`')] = _as_compared(value)
    return equalities


def _as_compared(literal: str) -> str:
    """A literal in a form that is the same for all that some database takes for one value.

    So are 'EU ' and 'eu', and so are '07' and 7.0.
    """
    text = literal.strip("' ").casefold()
    if re.fullmatch(r"\d+\.\d*", text):
        text = text.rstrip("0").removesuffix(".")
    return re.sub(r"\b0+(?=\d)", "", text)
