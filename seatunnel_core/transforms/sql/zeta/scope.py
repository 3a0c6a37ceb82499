"""The names that an expression can use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from seatunnel_core.api import type_name
from seatunnel_core.kit.messages import suggest
from seatunnel_core.transforms.sql.query import refusal
from seatunnel_core.transforms.sql.zeta.casts import cast
from seatunnel_core.transforms.sql.zeta.values import Value, build, literal


@dataclass
class Relation:
    """A table or a subquery after FROM."""

    names: set[str]
    """What may qualify its columns, in lower case."""
    columns: dict[str, Value]


@dataclass
class Scope:
    relations: list[Relation] = field(default_factory=list)
    outer: Scope | None = None
    shared: dict[str, Value] = field(default_factory=dict)
    """Columns that stand for those of that name in every relation: USING's, and LATERAL VIEW's."""
    aliases: dict[str, Value] = field(default_factory=dict)
    """Output columns, for the clauses that may name them."""
    any_qualifier: bool = False
    """Whether any name before a column's means the one relation, as any name after FROM does."""
    title: str = "the query's input"

    def star(self, qualifier: str = "") -> list[tuple[str, Value]]:
        if qualifier:
            if (relation := self._relation(qualifier)) is None:
                raise refusal(
                    f"{qualifier}.* cannot be expanded: the query has no such table. List the fields."
                )
            return list(relation.columns.items())
        columns, waiting = [], dict(self.shared)
        for name, value in (pair for relation in self.relations for pair in relation.columns.items()):
            if name not in self.shared or name in waiting:
                columns.append((name, waiting.pop(name, value)))
        return [*columns, *waiting.items()]

    def resolve(self, path: Sequence[str]) -> Value:
        """A column, maybe after its table, then fields of rows and keys of maps."""
        found = self._find(path, exact=True) or self._find(path, exact=False)
        if found is None and self.any_qualifier and path[1:]:
            found = self._find(path[1:], exact=True) or self._find(path[-1:], exact=True)
        if found is None:
            qualified = len(path) > 1 and self._relation(path[0])
            name, known = path[1] if qualified else path[0], [name for name, _ in self.star()]
            raise refusal(f"{self.title} has no column {name!r}.{suggest(name, known, 'columns')}")
        value, rest = found
        for name in rest:
            value = member(value, literal(name))
        return value

    def _find(self, path: Sequence[str], *, exact: bool) -> tuple[Value, Sequence[str]] | None:
        def named(name: str, columns: dict[str, Value]) -> list[Value]:
            return [v for n, v in columns.items() if n == name or (not exact and n.lower() == name.lower())]

        own = [value for relation in self.relations for value in named(path[0], relation.columns)]
        matches, rest = named(path[0], self.shared) or own or named(path[0], self.aliases), path[1:]
        if rest and not (matches and pa.types.is_nested(matches[0].type)):
            relation = self._relation(path[0])
            matches, rest = named(path[1], relation.columns) if relation else [], path[2:]
        if len(matches) > 1:
            raise refusal(
                f"the name {path[0]!r} fits several columns. Put its table before it, in its exact case."
            )
        return (matches[0], rest) if matches else self.outer._find(path, exact=exact) if self.outer else None

    def _relation(self, name: str) -> Relation | None:
        return next((relation for relation in self.relations if name.lower() in relation.names), None)


def member(value: Value, key: Value) -> Value:
    """A field of a row, or the value for a key of a map."""
    if pa.types.is_map(value.type):
        return build("map_extract_value($0, $1)", value.type.item_type, value, cast(key, value.type.key_type))
    if not pa.types.is_struct(value.type):
        raise refusal(
            f"the query asks a {type_name(value.type)} value for a field. Only rows and maps have any."
        )
    names = [field.name for field in value.type]
    if key.constant not in names:
        raise refusal(f"the row has no field {key.constant!r}.{suggest(str(key.constant), names, 'fields')}")
    position = names.index(key.constant)
    # DuckDB would fetch an input's field by its name, in any letter case. A list around the row hides it.
    row = "[$0][1]" if len({name.lower() for name in names}) < len(names) else "$0"
    return build(f"struct_extract_at({row}, {position + 1})", value.type.field(position).type, value)
