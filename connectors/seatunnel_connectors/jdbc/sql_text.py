"""The little that we need to know about SQL that users wrote."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_core.api import ConfigError, Table, TableId

_BYTE_ORDER_MARK = "\ufeff"
_COMMENT = re.compile(r"--|#|/\*(?!\+|M?!)")
"""The start of a comment. A hint, and code that only MySQL runs, look like one but mean something."""
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_FIRST_WORD = re.compile(r"(?s)(?:\s|\(|/\*\+.*?\*/)*+(\w+|\S)")
_ENDS_A_TRANSACTION = {"begin", "start", "commit", "end", "rollback", "abort", "prepare"}
_CHANGES_ROWS = {"insert", "update", "delete", "replace", "merge", "upsert", "with", "select"}


def _without_comments(dialect: Dialect, sql: str) -> str:
    """The text with spaces for its comments, so that everything else keeps its line and its column."""
    scanner = re.compile(dialect.sql.strings_and_comments)
    pieces, position = [], 0
    while match := scanner.search(sql, position):
        start, end = match.span()
        if dialect.sql.nests_comments and match[0].startswith("/*"):
            if (closed_at := _end_of_nested_comment(sql, start)) is None:
                break  # the server will say that the comment never ends
            end = closed_at
        text = sql[start:end]
        pieces += [sql[position:start], re.sub(r"[^\r\n]", " ", text) if _COMMENT.match(text) else text]
        position = end
    return "".join(pieces) + sql[position:]


def _end_of_nested_comment(sql: str, start: int) -> int | None:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(sql, start):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    return None


def _in_code(dialect: Dialect, pattern: str, sql: str) -> list[re.Match[str]]:
    """Matches outside strings, quoted names and comments."""
    scanner = f"{dialect.sql.strings_and_comments}|::|(?P<code>{pattern})"
    found = re.finditer(scanner, _without_comments(dialect, sql))
    return [match for match in found if match["code"]]


def _between(matches: list[re.Match[str]], sql: str) -> list[str]:
    starts, ends = [0, *(m.end() for m in matches)], [*(m.start() for m in matches), len(sql)]
    return [sql[start:end] for start, end in zip(starts, ends, strict=True)]


def has_in_code(dialect: Dialect, pattern: str, sql: str) -> bool:
    """Whether a pattern matches outside strings, quoted names and comments."""
    return bool(_in_code(dialect, pattern, sql))


def replace_in_code(dialect: Dialect, pattern: str, sql: str, replacement: Callable[[str], str]) -> str:
    """Replace each match of a pattern that is outside strings, quoted names and comments."""
    found = _in_code(dialect, pattern, sql)
    fillings = [*(replacement(match[0]) for match in found), ""]
    return "".join(text + filling for text, filling in zip(_between(found, sql), fillings, strict=True))


def split_statements(dialect: Dialect, script: str) -> list[str]:
    """A script's statements, without those that are empty or only a comment."""
    script = script.removeprefix(_BYTE_ORDER_MARK)
    statements: list[str] = []
    for piece in _between(_in_code(dialect, ";", script), script):
        if statements and not dialect.sql.is_whole_statement(statements[-1]):
            statements[-1] += f";{piece}"
        else:
            statements.append(piece)
    return [statement for statement in statements if _first_word(dialect, statement)]


def _first_word(dialect: Dialect, statement: str) -> str:
    """In lower case, or empty if the statement is only comments."""
    match = _FIRST_WORD.match(_without_comments(dialect, statement))
    return match[1].lower() if match else ""


def one_statement(dialect: Dialect, sql: str, option: str) -> str:
    """A statement or a clause as someone pasted it, without its comments and its closing semicolon.

    The result can stand inside another statement. Raises ConfigError if there are several, or none.
    """
    statements = split_statements(dialect, sql)
    if not statements:
        raise ConfigError("it holds no SQL outside its comments. Write some, or remove it.", option=option)
    if len(statements) > 1:
        second = _first_word(dialect, statements[1]).upper()
        raise ConfigError(
            f"it holds {len(statements)} statements, and only one can run. The second starts with "
            f"{second}, after a semicolon. Keep one.",
            option=option,
        )
    return _without_comments(dialect, statements[0]).strip()


def check_undoable(dialect: Dialect, script: str, option: str) -> None:
    """Raise ConfigError if a statement could commit by itself, since a load is tried before the decision."""
    for statement in split_statements(dialect, script):
        word = _first_word(dialect, statement)
        if word in _ENDS_A_TRANSACTION:
            raise ConfigError(
                "it runs inside the load's transaction. Remove BEGIN and COMMIT.", option=option
            )
        if reason := dialect.sql.refused_statements.get(word):
            raise ConfigError(f"{reason}. Remove {word.upper()}.", option=option)
        if not dialect.ddl.transactional_ddl and word not in _CHANGES_ROWS:
            raise ConfigError(
                f"{word.upper()} could commit by itself in this database, even if the job then failed. "
                "Use only INSERT, UPDATE and DELETE.",
                option=option,
            )


def bind(dialect: Dialect, query: str, table: Table) -> tuple[str, list[str]]:
    """The query with the driver's parameters, and the columns that go in them."""
    query = one_statement(dialect, query, "query")
    found = _in_code(dialect, r"\?|:[^\W\d]\w*", query)
    if found and all(match[0] != "?" for match in found):
        names = [table.column(match[0][1:], "query").name for match in found]
    elif len(found) == len(table.names) and all(match[0] == "?" for match in found):
        names = table.names
    else:
        raise ConfigError(
            f"the query needs one ? for each of the {len(table.names)} columns of table {table.id}, "
            "or else :name parameters.",
            option="query",
        )
    return dialect.sql.with_parameters(_between(found, query)), names


def _parse(dialect: Dialect, sql: str) -> Any:
    """A statement as sqlglot parses it, or None if it cannot."""
    import sqlglot

    sql = one_statement(dialect, sql, "query")
    try:
        return sqlglot.parse_one(
            re.sub(r"(?i)^\s*replace\b", "INSERT", sql), dialect=dialect.sql.sqlglot_name
        )
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None


def made_up_columns(dialect: Dialect, query: str) -> set[str]:
    """The columns of a result that come from no table, as in `now() AS loaded_at`, in lower case."""
    from sqlglot import exp

    statement = _parse(dialect, query)
    selected = statement.expressions if isinstance(statement, exp.Select) else []
    return {one.alias.lower() for one in selected if one.alias and not one.find(exp.Column, exp.Star)}


def tables_in(dialect: Dialect, sql: str, *, written: bool = False) -> list[TableId]:
    """The tables that a statement reads, or the one that it writes. Empty if it cannot be parsed."""
    import sqlglot

    if (statement := _parse(dialect, sql)) is None:
        return []
    if dialect.sql.lowers_bare_names:
        for name in statement.find_all(sqlglot.exp.Identifier):
            name.set("this", name.name if name.quoted else name.name.lower())
    local = {cte.alias.lower() for cte in statement.find_all(sqlglot.exp.CTE)}
    tables = [t for t in statement.find_all(sqlglot.exp.Table) if t.name and t.name.lower() not in local]
    return [TableId(t.name, t.catalog or None, t.db or None) for t in tables[: 1 if written else None]]
