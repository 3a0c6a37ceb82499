"""The queries, in DuckDB's dialect, that stand in for old plugins."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def renamed(columns: Sequence[str], names: Sequence[str]) -> str:
    """A query that gives the first columns these names, and drops the rest. With no names, all stay."""
    pairs = zip(columns, names or columns, strict=False)
    return f"select {', '.join(f'{_name(old)} as {_name(new)}' for old, new in pairs)} from input"


def split_columns(source: str, separator: str, fields: Sequence[str], target: object) -> str:
    """The query for Spark's Split: parts are trimmed, missing ones are empty, and extra ones are dropped."""
    parts = f"regexp_split_to_array({_name(source)}, {_text(separator)})"
    values = [
        f"coalesce(regexp_replace(list_extract({parts}, {n}), '^[\\x00- ]+|[\\x00- ]+$', '', 'g'), '')"
        for n in range(1, len(fields) + 1)
    ]
    if target not in (None, "__root__"):
        added = f"map([{', '.join(map(_text, fields))}], [{', '.join(values)}]) as {_name(str(target))}"
    else:
        added = ", ".join(f"{value} as {_name(name)}" for name, value in zip(fields, values, strict=True))
    return f"select *, {added} from input"


def split_row(text: str, separator: str, fields: Sequence[str]) -> str:
    """The expression for Flink's split(): a row whose last field takes the remainder.

    Missing fields are NULL.
    """
    parts = f"regexp_split_to_array({text}, {_text(separator)})"
    before_last = _text(f"(?s)^(?:.*?(?:{separator})){{{len(fields) - 1}}}")
    values = [f"list_extract({parts}, {n})" for n in range(1, len(fields))]
    values.append(
        f"case when len({parts}) >= {len(fields)} then regexp_replace({text}, {before_last}, '') end"
    )
    return (
        "{" + ", ".join(f"{_text(name)}: {value}" for name, value in zip(fields, values, strict=True)) + "}"
    )


def unnest(
    query: str, spark: bool, functions: Mapping[str, Callable[[str], str]], names: Sequence[str]
) -> tuple[str, list[str]]:
    """The table that a query reads, and the query as a chain without subqueries, innermost first."""
    import sqlglot
    from sqlglot import exp
    from sqlglot.dialects.spark import Spark

    from seatunnel_core.kit.sql.calls import parse_keeping_calls

    def expand(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Anonymous) and node.name.lower() in functions and len(node.expressions) == 1:
            return sqlglot.parse_one(
                functions[node.name.lower()](node.expressions[0].sql("duckdb")), read="duckdb"
            )
        return node

    try:
        [statement] = parse_keeping_calls(query, Spark(), {name.upper() for name in functions})
        select = statement.transform(expand)
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError):
        raise ValueError("the query has a syntax error. Correct it.") from None
    if not spark:
        for division in reversed(list(select.find_all(exp.Div))):
            division.replace(exp.IntDiv(this=division.this, expression=division.expression))
    if names and isinstance(select, exp.Select):
        if select.is_star or len(names) != len(select.expressions):
            raise ValueError("field_name needs a query that lists as many columns, without `*`.")
        select.set(
            "expressions", [e.unalias().as_(n) for e, n in zip(select.expressions, names, strict=True)]
        )
    chain: list[str] = []
    while isinstance(source := select.args.get("from_") and select.args["from_"].this, exp.Subquery):
        source.replace(exp.table_(source.alias or "input"))
        chain.insert(0, select.sql("duckdb"))
        select = source.unnest()
    return source.name if source else "", [select.sql("duckdb"), *chain]
