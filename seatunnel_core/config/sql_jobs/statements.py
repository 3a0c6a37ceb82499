"""Cuts a SQL job file into statements, and finds the tables that a query reads."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seatunnel_core.api.errors import ConfigError, Location

_TOKEN = re.compile(
    r"""(?P<config>^[^\S\n]*/\*[^\S\n]*config[^\S\n]*$[\s\S]*?^[^\S\n]*\*/[^\S\n]*$)
      | (?P<space>[^\S\n]+|\n|--[^\n]*|/\*(?![^\S\n]*config[^\S\n]*$)[\s\S]*?\*/)
      | (?P<string>'(?:[^']|'')*+')
      | (?P<name>"[^"]*"|`[^`]*`)
      | (?P<word>(?:[\w.]|\$\{[^{}\n]*\})+)
      | (?P<unclosed>['"`]|/\*)
      | (?P<mark>.)""",
    re.VERBOSE | re.MULTILINE,
)
_CLAUSES = {"SELECT", "WHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "LIMIT", "LATERAL"}


class Token(NamedTuple):
    """A word, a quoted name, a string, a mark or a `/* config` comment."""

    kind: str
    text: str
    location: Location
    gap: str
    """What to put before it when the query is written out. Comments are left out."""

    @property
    def upper(self) -> str:
        """Its text in upper case, to compare with keywords."""
        return self.text.upper()

    @property
    def is_name(self) -> bool:
        """Whether it can name a table."""
        return self.kind in ("word", "name")

    @property
    def value(self) -> str:
        """Its text without the quotes of a string or a name."""
        if self.kind == "string":
            return self.text[1:-1].replace("''", "'")
        return self.text[1:-1] if self.kind == "name" else self.text


def split_statements(text: str, file: str) -> tuple[list[Token], list[list[Token]]]:
    """The `/* config` comments, and the statements without their semicolons."""
    configs: list[Token] = []
    statements: list[list[Token]] = [[]]
    line, gap = 1, ""
    for match in _TOKEN.finditer(text):
        token = Token(match.lastgroup or "mark", match[0], Location(file, line), gap)
        line += token.text.count("\n")
        gap = " " if token.kind in ("space", "config") else ""
        if token.kind == "unclosed":
            closer = "a line with only */" if token.text == "/*" else "the closing quote"
            raise ConfigError(f"this {token.text} is never closed. Add {closer}.", location=token.location)
        if token.kind == "config":
            configs.append(token)
        elif token.text == ";":
            statements.append([])
        elif token.kind != "space":
            statements[-1].append(token)
    return configs, [statement for statement in statements if statement]


def query_text(query: Sequence[Token]) -> str:
    """Write tokens out as one line of SQL."""
    return "".join(token.gap + token.text for token in query).lstrip()


def tables_read(query: Sequence[Token]) -> Iterator[Token]:
    """The names in FROM clauses at any depth, apart from functions and the query's own WITH tables."""
    words = [*(token.upper for token in query), "", ""]
    own = {token.value.upper() for n, token in enumerate(query) if words[n + 1 : n + 3] == ["AS", "("]}
    clauses = [""]  # for each open bracket. In `extract(year FROM t)` there is no SELECT, and so no clause
    for n, token in enumerate(query):
        if words[n] in ("(", "["):
            clauses.append("")
        elif words[n] in (")", "]") and len(clauses) > 1:
            clauses.pop()
        elif words[n] in _CLAUSES:
            clauses[-1] = words[n]
        elif words[n] == "FROM" and clauses[-1] == "SELECT" and words[n - 1] != "DISTINCT":
            clauses[-1] = "FROM"
        elif clauses[-1] == "FROM" and words[n - 1] in ("FROM", "JOIN", ",") and words[n + 1] != "(":
            is_table = token.is_name and token.value.upper() not in own
            if is_table:
                yield token
