"""Reads a query, and checks that it works on one row at a time."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB

from seatunnel_core.api import ConfigError, Table

_CLAUSES = {"joins": "JOIN", "group": "GROUP BY", "order": "ORDER BY", "laterals": "LATERAL VIEW"}
_ROW_WISE = ("expressions", "from_", "where")

# It would warn of a statement that it does not know, which is refused here anyway.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


class _JobSql(DuckDB):
    class Tokenizer(DuckDB.Tokenizer):
        IDENTIFIERS: ClassVar = ['"', "`"]


@dataclass(frozen=True)
class Item:
    """An output column: a copy of the input column `copies`, or else computed by `sql`."""

    name: str
    inputs: tuple[str, ...]
    copies: str | None = None
    sql: str = ""


@dataclass(frozen=True)
class BoundQuery:
    items: tuple[Item, ...]
    condition: Item | None


def parse_query(text: str, *, integer_division: bool) -> exp.Select:
    try:
        statements = [statement for statement in sqlglot.parse(text, dialect=_JobSql) if statement]
    except sqlglot.ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise _refusal(
            f"the query has a syntax error{f' near {near!r}' if near else ''}. Correct it."
        ) from None
    except (sqlglot.TokenError, RecursionError):
        raise _refusal("the query has an unclosed quote, or nests too deeply. Correct it.") from None
    if len(statements) != 1 or not isinstance(select := statements[0], exp.Select):
        raise _refusal("the query must be one SELECT ... FROM input [WHERE ...].")
    source = select.args.get("from_")
    if (
        not source
        or not isinstance(source.this, exp.Table)
        or not isinstance(source.this.this, exp.Identifier)
    ):
        raise _refusal("the query must select FROM its input, by name.")
    clauses = [key for key, value in select.args.items() if value and key not in _ROW_WISE]
    clauses += [key for key, value in source.this.args.items() if value and key not in ("this", "alias")]
    beyond = [_CLAUSES.get(key, key.rstrip("_").upper()) for key in clauses]
    for node in select.find_all(exp.Select, exp.AggFunc, exp.Window):
        if node is not select:
            beyond.append("a subquery" if isinstance(node, exp.Select) else node.sql(dialect=DuckDB))
    if beyond:
        raise _refusal(f"only projections and filters are supported. Remove {beyond[0]} from the query.")
    # DuckDB's // divides whole numbers as SeaTunnel's / does, and other numbers as usual.
    for division in reversed(list(select.find_all(exp.Div))) if integer_division else ():
        division.replace(exp.IntDiv(this=division.this, expression=division.expression))
    return select


def bind(select: exp.Select, table: Table) -> BoundQuery:
    """Resolve the query's names against `table`. Any name after FROM means the input, as in SeaTunnel."""
    source = select.args["from_"].this
    qualifiers = {source.name.lower(), source.alias.lower()}
    items: list[Item] = []
    for node in select.expressions:
        if not node.is_star:
            items.append(_item(node, table, qualifiers))
        elif any(value for star in node.find_all(exp.Star) for value in star.args.values()):
            raise _refusal("`*` takes no EXCLUDE, REPLACE or RENAME here. List the columns.")
        elif isinstance(node, exp.Star) or (
            isinstance(node, exp.Column) and node.table.lower() in qualifiers
        ):
            items += [Item(name, (name,), copies=name) for name in table.names]
        else:
            raise _refusal(f"{node.sql(dialect=DuckDB)} cannot be expanded. List the fields.")
    where = select.args.get("where")
    return BoundQuery(tuple(items), _item(where.this, table, qualifiers, copy=False) if where else None)


def _item(node: exp.Expr, table: Table, qualifiers: set[str], copy: bool = True) -> Item:
    expression = node.unalias()
    name = node.alias or (
        expression.name if isinstance(expression, exp.Column) else expression.sql(dialect=DuckDB)
    )
    name = node.alias or name.replace(" // ", " / ")
    inputs: list[str] = []

    def resolve(column: exp.Expr) -> exp.Expr:
        if not isinstance(column, exp.Column):
            return column
        parts = [part.name for part in column.parts]
        if len(parts) > 1 and parts[0].lower() in qualifiers and parts[0] not in table.names:
            del parts[0]
        alike = [other for other in table.names if other.lower() == parts[0].lower()]
        inputs.append(table.column(alike[0] if len(alike) == 1 else parts[0], option="query").name)
        # DuckDB ignores case in names, so it gets each column by number.
        resolved: exp.Expr = exp.column(input_alias(table, inputs[-1]))
        for field in parts[1:]:
            resolved = exp.Bracket(this=resolved, expressions=[exp.Literal.string(field)])
        return resolved

    resolved = expression.transform(resolve)
    if copy and isinstance(resolved, exp.Column):
        return Item(name, tuple(inputs), copies=inputs[0])
    return Item(name, tuple(dict.fromkeys(inputs)), sql=resolved.sql(dialect=DuckDB))


def input_alias(table: Table, column: str) -> str:
    return f"_c{table.names.index(column)}_"


def _refusal(message: str) -> ConfigError:
    return ConfigError(message, option="query")
