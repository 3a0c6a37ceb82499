"""Describes how a plugin filters rows. A position is right only for the filter that it was reached with."""

from __future__ import annotations

import re
from itertools import accumulate

from seatunnel_core.api.plugin import RowFilter

__all__ = ["RowFilter", "sql_filter"]

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"[^"]*"|`[^`]*`|[\w.]+|[<>=!|]+|\S""", re.DOTALL)
_LITERAL = re.compile(r"'.*'|\d[\d.]*", re.DOTALL)
_COLUMN = re.compile(r'[^\W\d][\w.]*|".*"|`.*`')
_CLAUSES_AFTER_WHERE = frozenset({"group", "order", "limit"})
# With any of these, a row may pass though it fails one of the conditions that AND joins.
_LOOSENING = frozenset({"or", "xor", "||", "case", "union", "select"})


def sql_filter(sql: str) -> RowFilter | None:
    """The filter of a query, which is all from FROM on, or of a bare WHERE clause. None if there is none."""
    tokens = [token for token in _TOKEN.findall(sql) if not token.startswith(("--", "/*"))]
    words = [token.lower() for token in tokens]
    depths = accumulate((word == "(") - (word == ")") for word in words)
    # Inside brackets, FROM may be part of a function.
    starts = (
        n
        for n, (word, depth) in enumerate(zip(words, depths, strict=True))
        if word == "where" or (word == "from" and not depth)
    )
    if (start := next(starts, None)) is None:
        return None
    where = words.index("where") if "where" in words else len(words)
    is_plain = words[:where].count("select") <= 1 and "\\" not in sql
    text = " ".join(token if token[0] in "'\"`" else token.lower() for token in tokens[start + 1 :])
    return RowFilter(text, _equalities(words[where + 1 :]) if is_plain else {})


def _equalities(words: list[str]) -> dict[str, str]:
    conditions: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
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
    """Spellings that some database takes for one value come out the same: 'EU ' and 'eu', '07' and 7.0."""
    text = literal.strip("' ").casefold()
    if re.fullmatch(r"\d+\.\d*", text):
        text = text.rstrip("0").removesuffix(".")
    return re.sub(r"\b0+(?=\d)", "", text)
