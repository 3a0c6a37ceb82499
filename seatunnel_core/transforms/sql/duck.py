"""Translates a query in DuckDB's own dialect, for `engine = duckdb`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import ClassVar

import pyarrow as pa
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import SqlglotError

from seatunnel_core.api import Table
from seatunnel_core.api.functions import SqlFunction
from seatunnel_core.transforms.sql.database import python_function, shared_cursor
from seatunnel_core.transforms.sql.query import (
    InputNames,
    Item,
    Origin,
    Query,
    RowQuery,
    WholeQuery,
    column_alias,
    name_of,
    refusal,
)


class _Dialect(DuckDB):
    """DuckDB's dialect, in which backticks quote a name too."""

    class Tokenizer(DuckDB.Tokenizer):
        IDENTIFIERS: ClassVar = ['"', "`"]


@cache
def _aggregates() -> set[str]:
    with shared_cursor("") as cursor:
        query = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
        return {name for (name,) in cursor.execute(query).fetchall()}


class DuckQuery(Query):
    """A query in DuckDB's dialect. Only its names are translated, and DuckDB tells the types."""

    def __init__(self, text: str, functions: Mapping[str, SqlFunction]) -> None:
        super().__init__(text, _Dialect)
        for call in self.tree.find_all(exp.Anonymous):
            if own := functions.get(call.name.upper()):
                call.set("this", python_function(own.compute, None, own.returns))

    def is_aggregate(self, node: exp.Expr) -> bool:
        is_unknown = isinstance(node, exp.Anonymous)
        return isinstance(node, exp.AggFunc) or (is_unknown and node.name.lower() in _aggregates())

    def for_rows(self, table: Table) -> RowQuery:
        source = self.tree.args["from_"].this
        if self.tree.args.get("laterals") or self.tree.find(exp.Columns):
            raise refusal(
                "LATERAL VIEW and COLUMNS() are not supported here. Use unnest(), or list the columns."
            )
        self._check_fields(table)
        binder = _Binder(name_of(source), table, {source.name.lower(), source.alias.lower()})
        items = [item for node in self.tree.expressions for item in binder.items(node)]
        where = self.tree.args.get("where")
        explodes = self.tree.find(exp.Explode, exp.Unnest)
        exploded = frozenset().union(*(item.origins for item in items)) if explodes else None
        repeated = frozenset(binder.repeated)  # before the condition adds its columns
        condition = binder.item(where.this) if where else None
        return RowQuery(tuple(items), condition, exploded=exploded, repeated=repeated)

    def for_tables(self, tables: Mapping[str, Table]) -> WholeQuery:
        """Translate the query for whole tables.

        The items serve only for lineage, since only DuckDB can tell which columns a `*` or a PIVOT gives.
        """
        tree = self.tree.copy()
        names = {name: f"_input{number}_" for number, name in enumerate(tables)}
        for node in list(tree.find_all(exp.Table)):
            if isinstance(node.this, exp.Identifier) and name_of(node) in names:
                node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
                node.args.update(this=exp.to_identifier(names[name_of(node)]), db=None, catalog=None)
        for table in tables.values():
            self._check_fields(table)
        stand_ins: dict[str, str] = {}
        needed = {
            name: InputNames(names[name], self._columns(table, stand_ins)) for name, table in tables.items()
        }
        return WholeQuery(_lineage(tree, needed), tree.sql(dialect=DuckDB), needed)

    def _check_fields(self, table: Table) -> None:
        """Refuse to read a field of a struct that DuckDB would take for an earlier one."""
        columns = self.tree.find_all(exp.Column)
        keys = (node for node in self.tree.find_all(exp.Identifier, exp.Literal) if _names_a_field(node))
        named = {node.name for node in keys} | {part.name for node in columns for part in node.parts[1:]}
        for column in table.columns:
            for first, other in _alike_fields(column.type):
                if other in named:
                    raise refusal(
                        f"DuckDB cannot tell the fields {first!r} and {other!r} of column {column.name!r} "
                        f"in table {table.id} apart. Read it in a Sql transform without engine = duckdb."
                    )

    def _columns(self, table: Table, stand_ins: dict[str, str]) -> dict[str, str]:
        """DuckDB's name for each column. One that it would take for an earlier one gets a stand-in."""
        columns: dict[str, str] = {}
        firsts: dict[bytes, str] = {}
        for name in table.names:
            first = firsts.setdefault(_folded(name), name)
            if first == name:
                columns[name] = name
                continue
            spellings = {
                node.name
                for node in self.tree.find_all(exp.Identifier)
                if _folded(node.name) == _folded(name) and _names_a_column(node)
            }
            if spellings - {first} or self.takes_whole_rows():
                raise refusal(
                    f"DuckDB cannot tell the columns {first!r} and {name!r} of table {table.id} apart. "
                    "Rename one in a transform before this one, or remove engine = duckdb."
                )
            columns[name] = stand_ins.setdefault(name, f"_alike{len(stand_ins)}_")
        return columns


def _folded(name: str) -> bytes:
    """A name as DuckDB compares it. It ignores the case of ASCII letters only."""
    return name.encode().lower()


def _alike_fields(kind: pa.DataType) -> Iterator[tuple[str, str]]:
    """At any depth, the pairs of a struct's fields whose names differ only in case."""
    firsts: dict[bytes, str] = {}
    for index in range(kind.num_fields):
        field = kind.field(index)
        first = firsts.setdefault(_folded(field.name), field.name)
        if first != field.name:
            yield first, field.name
        yield from _alike_fields(field.type)


def _names_a_field(node: exp.Expr) -> bool:
    return isinstance(node.parent, exp.Dot | exp.Bracket | exp.StructExtract)


def _names_a_column(node: exp.Identifier) -> bool:
    return node.arg_key == "using" or (isinstance(node.parent, exp.Column) and node.arg_key == "this")


def _lineage(tree: exp.Query, tables: Mapping[str, InputNames]) -> tuple[Item, ...]:
    """An item, with only its name and origins, for each output column. There are none if sqlglot fails."""
    from sqlglot.lineage import lineage
    from sqlglot.optimizer.qualify import qualify

    known = {
        f"{alias}.{ours.lower()}": (name, own)
        for name, (alias, columns) in tables.items()
        for own, ours in columns.items()
    }
    schema: dict[str, object] = {
        alias: dict.fromkeys(columns.values(), "UNKNOWN") for alias, columns in tables.values()
    }
    try:
        qualified = qualify(tree.copy(), schema=schema, dialect=DuckDB, validate_qualify_columns=False)
        items = []
        for output in qualified.named_selects:
            leaves = (
                n for n in lineage(output, qualified, schema, dialect=DuckDB).walk() if not n.downstream
            )
            keys = (
                f"{leaf.source.name}.{exp.to_column(leaf.name).name}" for leaf in leaves if "." in leaf.name
            )
            items.append(Item(output, frozenset(known[key] for key in keys if key in known)))
    except (SqlglotError, ValueError):
        return ()
    return tuple(items)


class _Binder:
    """Resolves the column names of a query on one table. `qualifiers` are what may stand before a name."""

    def __init__(self, name: str, table: Table, qualifiers: set[str]) -> None:
        self._name = name
        self._table = table
        self._qualifiers = qualifiers
        self.repeated: set[Origin] = set()
        """The columns that the items so far compute with, outside any unnest()."""

    def items(self, node: exp.Expr) -> list[Item]:
        """The output columns of one entry of the select list: one, or all that a `*` stands for."""
        star = node.this if isinstance(node, exp.Column) and node.table.lower() in self._qualifiers else node
        if not node.is_star:
            return [self.item(node)]
        if not isinstance(star, exp.Star):
            raise refusal(f"{node.sql(dialect=DuckDB)} cannot be expanded. List the fields.")
        nodes: dict[str, exp.Expr] = {name: exp.column(name, quoted=True) for name in self._table.names}
        for dropped in star.args.get("except_") or []:
            del nodes[self._column(dropped.name)]
        nodes |= {self._column(change.alias): change for change in star.args.get("replace") or []}
        nodes |= {self._column(change.this.name): change for change in star.args.get("rename") or []}
        return [self.item(node) for node in nodes.values()]

    def item(self, node: exp.Expr) -> Item:
        """Translate one expression, with each column under its `column_alias`."""
        expression = node.unalias()
        origins: list[Origin] = []

        def resolve(column: exp.Expr) -> exp.Expr:
            if not isinstance(column, exp.Column):
                return column
            parts = [part.name for part in column.parts]
            if len(parts) > 1 and parts[0].lower() in self._qualifiers and parts[0] not in self._table.names:
                del parts[0]
            name = self._column(parts[0])
            origins.append((self._name, name))
            if not isinstance(expression, exp.Column) and not column.find_ancestor(exp.Explode, exp.Unnest):
                self.repeated.add((self._name, name))
            resolved: exp.Expr = exp.column(column_alias(self._table, name))
            for field in parts[1:]:
                resolved = exp.Bracket(this=resolved, expressions=[exp.Literal.string(field)])
            return resolved

        resolved = expression.transform(resolve)
        if node.alias:
            name = node.alias
        elif isinstance(expression, exp.Column):
            name = expression.name
        else:
            name = expression.sql(dialect=DuckDB)
        copies = origins[0] if isinstance(resolved, exp.Column) else None
        return Item(name, frozenset(origins), resolved.sql(dialect=DuckDB), copies=copies)

    def _column(self, name: str) -> str:
        """The table's column of this name, in any letter case unless several would then fit."""
        alike = [other for other in self._table.names if other.lower() == name.lower()]
        return self._table.column(alike[0] if len(alike) == 1 else name, option="query").name
