"""Translates a whole query. Every table and column gets a name of ours, as DuckDB ignores their case."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from seatunnel_core.api import Table
from seatunnel_core.api.functions import SqlFunction
from seatunnel_core.transforms.sql.duckdb_types import computing_type
from seatunnel_core.transforms.sql.query import (
    Item,
    Origin,
    Query,
    RowQuery,
    WholeQuery,
    column_alias,
    name_of,
    refusal,
)
from seatunnel_core.transforms.sql.zeta.aggregates import AGGREGATES
from seatunnel_core.transforms.sql.zeta.casts import unify
from seatunnel_core.transforms.sql.zeta.expressions import Translator, compare
from seatunnel_core.transforms.sql.zeta.functions.general import item_type
from seatunnel_core.transforms.sql.zeta.scope import Relation, Scope
from seatunnel_core.transforms.sql.zeta.syntax import Zeta, text_of, unsupported
from seatunnel_core.transforms.sql.zeta.values import NULL, Value, as_key, build, settled

_KNOWN_CLAUSES = {"expressions", "from_", "joins", "laterals", "where", "group", "having", "qualify"}
_KNOWN_CLAUSES |= {"distinct", "order", "limit", "offset", "with_", "windows", "this", "expression", "alias"}

Columns = list[tuple[str, Value]]


class ZetaQuery(Query):
    def __init__(self, text: str, functions: Mapping[str, SqlFunction]) -> None:
        self._functions = functions
        super().__init__(text, Zeta)

    def is_aggregate(self, node: exp.Expr) -> bool:
        return (
            isinstance(node, exp.Anonymous)
            and node.name.upper() in AGGREGATES.keys() - self._functions.keys()
        )

    def for_rows(self, table: Table) -> RowQuery:
        node, translation = self.tree.args["from_"].this, _Translation({}, self._functions)
        scope = Scope(
            [Relation(_qualifiers(node), _columns_of(name_of(node), table, ""))],
            any_qualifier=True,
            title=f"table {table.id}",
        )
        source, exploded = "input", frozenset[Origin]()
        for lateral in self.tree.args.get("laterals") or []:
            # In a select list, unlike a join, it keeps the order of the rows.
            items, column = translation.explode(lateral, scope, qualified=False)
            source, exploded = (
                f"(SELECT *, unnest({items.sql}) AS {column} FROM {source})",
                exploded | items.origins,
            )
        where = self.tree.args.get("where")
        test = where and translation.expressions(scope).condition(where.this)
        outputs = _items(translation.outputs(self.tree, scope))
        return RowQuery(
            outputs,
            Item("WHERE", test.origins, test.sql, test.type) if test else None,
            source,
            None if source == "input" else exploded,
            # The origins of an exploded item are those of its list, which is not repeated.
            frozenset(
                origin
                for item in outputs
                for origin in item.origins
                if not item.copies and column_alias(table, origin[1]) in item.sql
            ),
        )

    def for_tables(self, tables: Mapping[str, Table]) -> WholeQuery:
        translation = _Translation(tables, self._functions)
        result = translation.query(self.tree, None)
        needed = {
            name: (
                f"_input{number}_",
                {c: column_alias(table, c) for c in translation.needed(name, result.sql)},
            )
            for number, (name, table) in enumerate(tables.items())
        }
        return WholeQuery(_items(result.columns), result.sql, needed)


@dataclass(frozen=True)
class _Result:
    sql: str
    """It names its columns `_o0_`, `_o1_` and so on."""
    columns: Columns


class _Translation:
    def __init__(self, tables: Mapping[str, Table], functions: Mapping[str, SqlFunction]) -> None:
        self._tables = tables
        self._functions = functions
        self._common: dict[str, _Result] = {}
        self._aliases: dict[str, str] = {}
        self._numbers = itertools.count()

    def needed(self, name: str, sql: str) -> list[str]:
        """The columns of an input that `sql` uses. There is always one, so that its rows can be counted."""
        table, aliases = self._tables[name], [alias for alias, of in self._aliases.items() if of == name]
        used = [
            c for c in table.names if any(f"{alias}.{column_alias(table, c)}" in sql for alias in aliases)
        ]
        return used or table.names[:1]

    def expressions(self, scope: Scope) -> Translator:
        def subquery(node: exp.Expr, outer: Scope) -> tuple[str, Sequence[Value]]:
            result = self.query(node, outer)
            return result.sql, [value for _, value in result.columns]

        return Translator(scope, self._functions, subquery)

    def query(self, node: Any, outer: Scope | None) -> _Result:
        for key in (key for key, value in node.args.items() if value and key not in _KNOWN_CLAUSES):
            raise refusal(f"{key.rstrip('_').upper()} is not supported. Remove it, or set engine = duckdb.")
        visible, definitions = dict(self._common), []
        if (common := node.args.get("with_")) and common.recursive:
            raise refusal("WITH RECURSIVE is not supported. Set engine = duckdb.")
        for table in common.expressions if common else ():
            result, name = _named(self.query(table.this, outer), table), self._new_name()
            self._common[table.alias.lower()] = _Result(f"FROM {name}", result.columns)
            definitions.append(f"{name} AS ({result.sql})")
        result = self._select(node, outer) if isinstance(node, exp.Select) else self._combination(node, outer)
        self._common = visible
        prefix = f"WITH {', '.join(definitions)} " if definitions else ""
        return replace(result, sql=f"{prefix}{result.sql}{_limits(node)}")

    def _combination(self, node: Any, outer: Scope | None) -> _Result:
        """UNION and its like, or a query in brackets."""
        sides = [self._derived(self.query(part, outer)) for part in (node.this, node.expression) if part]
        if len({len(columns) for _, columns in sides}) > 1:
            raise refusal(f"both sides of {node.key.upper()} must have the same number of columns.")
        pairs = [
            unify([value for _, value in pair], node.key.upper())
            for pair in zip(*(columns for _, columns in sides), strict=True)
        ]
        operator = f" {node.key.upper()}{'' if node.args.get('distinct') else ' ALL'} "
        sql = operator.join(
            f"SELECT {_listed([pair[side] for pair in pairs])} FROM {source}"
            for side, (source, _) in enumerate(sides)
        )
        columns = [
            (name, Value(f"_o{n}_", pair[0].type, pair[0].origins | pair[-1].origins))
            for n, ((name, _), pair) in enumerate(zip(sides[0][1], pairs, strict=True))
        ]
        translator = self.expressions(Scope(aliases=dict(columns)))
        order = translator.ordering(node.args.get("order"), lambda key: _key(key, columns, translator))
        return _Result(f"FROM ({sql}){order.sql}", columns)

    def _select(self, node: exp.Select, outer: Scope | None) -> _Result:
        scope = Scope(outer=outer)
        translator = self.expressions(scope)
        sql = f" FROM {self._source(node.args['from_'].this, scope)}" if node.args.get("from_") else ""
        for join in node.args.get("joins") or []:
            sql += self._join(join, scope)
        for lateral in node.args.get("laterals") or []:
            items, column = self.explode(lateral, scope, qualified=True)
            sql += " CROSS JOIN unnest({}) AS {}({})".format(items.sql, *column.split("."))
        if where := node.args.get("where"):
            sql += f" WHERE {translator.condition(where.this).sql}"
        columns = self.outputs(node, scope)
        scope.aliases = dict(columns)
        if group := node.args.get("group"):
            if any(value for key, value in group.args.items() if key != "expressions"):
                raise unsupported(group)
            keys = [_key(key, columns, translator, aliases_first=False) for key in group.expressions]
            sql += f" GROUP BY {', '.join(as_key(key).sql for key in keys)}"
        for name in ("having", "qualify"):
            if test := node.args.get(name):
                sql += f" {name.upper()} {translator.condition(test.this).sql}"
        sql += translator.ordering(node.args.get("order"), lambda key: _key(key, columns, translator)).sql
        if (distinct := node.args.get("distinct")) and distinct.args.get("on"):
            raise unsupported(distinct)
        return _Result(
            f"SELECT {'DISTINCT ' if distinct else ''}{_listed([v for _, v in columns])}{sql}", columns
        )

    def outputs(self, node: Any, scope: Scope) -> Columns:
        columns: Columns = []
        for item in node.expressions:
            if not item.is_star:
                expression = item.unalias()
                is_named = isinstance(expression, exp.Column | exp.Dot)
                name = item.alias or (expression.name if is_named else text_of(expression))
                columns.append((name, self.expressions(scope).value(expression)))
            elif any(value for star in item.find_all(exp.Star) for value in star.args.values()):
                raise unsupported(item)
            else:
                columns += scope.star(
                    item.text("table") if isinstance(item, exp.Column | exp.Star) else text_of(item.this)
                )
        if node.parent is None and not (node.args.get("group") or node.args.get("distinct")):
            # SeaTunnel adds an exploded column even if the query does not select it.
            used = {
                column.name for column in node.find_all(exp.Column) if not column.find_ancestor(exp.Lateral)
            }
            exploded = [_exploded_name(lateral) for lateral in node.args.get("laterals") or []]
            is_aggregate = any(call.name.upper() in AGGREGATES for call in node.find_all(exp.Anonymous))
            missing = [
                name for name in exploded if name not in used | dict(columns).keys() and not is_aggregate
            ]
            columns += [(name, scope.shared[name]) for name in missing]
        return columns

    def explode(self, lateral: exp.Lateral, scope: Scope, *, qualified: bool) -> tuple[Value, str]:
        """The list that a LATERAL VIEW unnests, and the SQL name that its items must get."""
        call, name = lateral.this, self._new_name()
        if call.name.upper() != "EXPLODE" or len(call.expressions) != 1 or not _exploded_name(lateral):
            raise refusal("write LATERAL VIEW [OUTER] EXPLODE(array) AS name.")
        items = self.expressions(scope).value(call.expressions[0])
        column = Value(f"{name}.item" if qualified else name, item_type(items, "EXPLODE"), items.origins)
        scope.shared[_exploded_name(lateral)] = column
        if lateral.args.get("outer"):
            items = build("CASE WHEN len($0) > 0 THEN $0 ELSE [NULL] END", items.type, items)
        return items, column.sql

    def _source(self, node: Any, scope: Scope) -> str:
        """Add a table or a subquery to the scope, and give its SQL."""
        extras = [
            key for key, value in node.args.items() if value and key not in ("this", "db", "catalog", "alias")
        ]
        if isinstance(node, exp.Subquery) and not extras and isinstance(node.this, exp.Query):
            sql, columns = self._derived(_named(self.query(node.this, scope.outer), node))
        elif not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier) or extras:
            raise unsupported(node)
        elif common := self._common.get(name_of(node).lower()):
            sql, columns = self._derived(common)
        else:
            name, alias = name_of(node), self._new_name()
            self._aliases[alias] = name
            sql = f"_input{list(self._tables).index(name)}_ AS {alias}"
            columns = list(_columns_of(name, self._tables[name], f"{alias}.").items())
        if len(dict(columns)) < len(columns):
            raise refusal("a subquery has two columns of one name. Rename one with AS.")
        scope.relations.append(Relation(_qualifiers(node), dict(columns)))
        return sql

    def _derived(self, result: _Result) -> tuple[str, Columns]:
        name = self._new_name()
        columns = [
            (column, Value(f"{name}._o{n}_", value.type, value.origins, copies=value.copies))
            for n, (column, value) in enumerate(result.columns)
        ]
        return f"({result.sql}) AS {name}", columns

    def _join(self, join: exp.Join, scope: Scope) -> str:
        if join.method or join.kind not in ("", "INNER", "OUTER", "CROSS"):
            raise unsupported(join)
        before = replace(scope, relations=list(scope.relations), shared=dict(scope.shared))
        source = self._source(join.this, scope)
        tests = [self.expressions(scope).condition(join.args["on"]).sql] if join.args.get("on") else []
        for name in (column.name for column in join.args.get("using") or []):
            left, right = before.resolve([name]), Scope(scope.relations[-1:]).resolve([name])
            tests.append(compare("=", left, right).sql)
            pair = unify([left, right], "USING")
            scope.shared[name] = build("coalesce($0, $1)", pair[0].type, *pair)
        return f" {join.side} JOIN {source} ON {' AND '.join(tests) or 'true'}"

    def _new_name(self) -> str:
        return f"_t{next(self._numbers)}_"


def _columns_of(name: str, table: Table, prefix: str) -> dict[str, Value]:
    return {
        column.name: Value(
            "NULL" if column.type == NULL else prefix + column_alias(table, column.name),
            computing_type(column.type),
            frozenset({(name, column.name)}),
            copies=(name, column.name),
        )
        for column in table.columns
    }


def _qualifiers(node: exp.Expr) -> set[str]:
    return {(node.alias or node.name).lower()}


def _exploded_name(lateral: exp.Lateral) -> str:
    return next(iter(lateral.alias_column_names), lateral.alias)


def _named(result: _Result, node: exp.Expr) -> _Result:
    """Apply the column names of `AS t(a, b)`."""
    names = [*node.alias_column_names, *(name for name, _ in result.columns[len(node.alias_column_names) :])]
    return replace(result, columns=[(name, v) for name, (_, v) in zip(names, result.columns, strict=False)])


def _listed(values: Sequence[Value]) -> str:
    return ", ".join(f"{settled(value).sql} AS _o{number}_" for number, value in enumerate(values))


def _key(node: exp.Expr, columns: Columns, translator: Translator, *, aliases_first: bool = True) -> Value:
    """A key to group or sort by: the position or the name of an output column, or an expression."""
    if node.is_int:
        if not 1 <= node.to_py() <= len(columns):
            raise refusal(f"the query has no output column {node.name} to group or sort by.")
        return settled(columns[int(node.name) - 1][1])
    if aliases_first and isinstance(node, exp.Column) and not node.table and node.name in dict(columns):
        return settled(dict(columns)[node.name])
    return translator.value(node)


def _limits(node: exp.Expr) -> str:
    sql = ""
    for name in ("limit", "offset"):
        if clause := node.args.get(name):
            if not (count := clause.expression) or not count.is_int or clause.args.get("limit_options"):
                raise refusal(f"{name.upper()} takes a whole number.")
            sql += f" {name.upper()} {count.to_py()}"
    return sql


def _items(columns: Columns) -> tuple[Item, ...]:
    return tuple(
        Item(name, value.origins, settled(value).sql, value.type, value.copies) for name, value in columns
    )
