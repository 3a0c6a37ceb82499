"""Parses SQL with sqlglot, and keeps chosen function calls as they are written.

sqlglot gives a function that it knows the meaning that it has in some database. The usual way round that,
a subclass of its parser, is not possible in its compiled build, which dagster-dbt installs. So the names
are disguised while the parser runs.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import zip_longest

from sqlglot import Dialect, TokenType, exp

# Unicode reserves this code point for the private use of programs, so no name ends with it.
_DISGUISE = "\ufdd0"


def parse_keeping_calls(text: str, dialect: Dialect, names: Collection[str]) -> list[exp.Expr]:
    """Parse `text` into statements, in which each call of the upper-case `names` is an `exp.Anonymous`."""
    parser = dialect.parser()
    tokens = dialect.tokenize(text)
    for token, following in zip_longest(tokens, tokens[1:]):
        name = token.text.upper()
        has_arguments = following is not None and following.token_type == TokenType.L_PAREN
        is_call = has_arguments or name in parser.NO_PAREN_FUNCTION_PARSERS
        if is_call and name in names and token.token_type != TokenType.STRING:
            token.text += _DISGUISE

    statements = [statement for statement in parser.parse(tokens, text) if statement]
    for statement in statements:
        for node in statement.find_all(exp.Anonymous, exp.Identifier, exp.Var):
            if isinstance(node.this, str):
                node.set("this", node.this.removesuffix(_DISGUISE))
    return statements
