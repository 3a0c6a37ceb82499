"""Merges repeated keys, types the scalars and resolves `${...}`, by SeaTunnel's rules."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from seatunnel_core.api.errors import ConfigError, Location
from seatunnel_core.config.block import Block, members_of
from seatunnel_core.config.hocon.syntax import (
    MAX_BYTES,
    MAX_NESTING,
    Array,
    Field,
    Object,
    Piece,
    Substitution,
    Text,
    Value,
)
from seatunnel_core.config.variables import Variables

_MISSING: Any = object()
_KEYWORDS = {"true": True, "false": False, "null": None}


@dataclass(eq=False)
class _Definition:
    """The last assignment to a key, which may fall back on, or build on, the one before."""

    field: Field
    earlier: _Definition | None
    members: dict[str, _Definition] | None
    """Set if the value is a literal object, so that a substitution can reach inside while it resolves."""
    resolving: bool = False
    done: bool = False
    result: Any = None


def resolve(root: Object, file: str, variables: Variables) -> Block:
    """The values of a parsed file. Raises ConfigError for a substitution that has no value."""
    resolver = _Resolver(root, variables)
    return resolver.block({field.key: resolver.top_level(field.key) for field in root.fields}, Location(file))


def resolve_key(root: Object, key: str, variables: Variables) -> Any:
    """The value of one key of a parsed file, or None. What it does not refer to stays unresolved."""
    value = _Resolver(root, variables).look_up((key,))
    return None if value is _MISSING else value


def _define(fields: Iterable[Field], inherited: Mapping[str, _Definition]) -> dict[str, _Definition]:
    definitions = dict(inherited)
    for field in fields:
        earlier = definitions.get(field.key)
        members = None
        if len(field.value) == 1 and isinstance(field.value[0], Object) and not field.appends:
            members = _define(field.value[0].fields, (earlier and earlier.members) or {})
            earlier = earlier.earlier if earlier and earlier.members is not None else earlier
        definitions[field.key] = _Definition(field, earlier, members)
    return definitions


class _Resolver:
    """Works out each definition when it is first needed, and only once."""

    def __init__(self, root: Object, variables: Variables) -> None:
        self._fields: dict[str, list[Field]] = {}
        for field in root.fields:
            self._fields.setdefault(field.key, []).append(field)
        self._root: dict[str, _Definition] = {}
        self._variables = variables
        self._budget = 2 * MAX_BYTES

    def top_level(self, key: str) -> _Definition | None:
        """The definition of a key of the file. It is made late, since a job uses few of many connections."""
        if key not in self._root:
            self._root |= _define(self._fields.get(key, ()), {})
        return self._root.get(key)

    def block(self, definitions: Mapping[str, _Definition | None], location: Location) -> Block:
        block = Block(location)
        for key, definition in definitions.items():
            if definition and (value := self._definition(definition)) is not _MISSING:
                block.put(key, value, definition.field.location)
        return block

    def _definition(self, definition: _Definition | None) -> Any:
        if definition is None:
            return _MISSING
        if not definition.done:
            definition.resolving = True
            definition.result = self._assign(definition)
            definition.resolving, definition.done = False, True
        return definition.result

    def _assign(self, definition: _Definition) -> Any:
        field = definition.field
        if definition.members is not None:
            value = self.block(definition.members, field.location)
        else:
            value = self._value(field.value, field.location)
        if not (field.appends or value is _MISSING or isinstance(value, Block)):
            return value
        earlier = self._definition(definition.earlier)
        if value is _MISSING:
            return earlier
        if field.appends:
            return self._join([[value]] if earlier is _MISSING else [earlier, [value]], field.location)
        return merge(earlier, value)

    def _value(self, pieces: Value, location: Location) -> Any:
        if len(pieces) == 1 and isinstance(pieces[0], Text) and not pieces[0].quoted:
            return _typed(pieces[0].text)
        values = [(piece, self._piece(piece, location)) for piece in pieces]
        if any(isinstance(value, list | dict) for _, value in values):
            values = [(piece, value) for piece, value in values if not _is_space(piece)]
        return self._join([value for _, value in values if value is not _MISSING], location)

    def _piece(self, piece: Piece, location: Location) -> Any:
        if isinstance(piece, Text):
            return self._variables.fill_string(piece.text)
        if isinstance(piece, Object):
            return self.block(_define(piece.fields, {}), location)
        if isinstance(piece, Array):
            items = (self._value(item, location) for item in piece.items)
            return [item for item in items if item is not _MISSING]
        value = self._substitute(piece)
        self._spend(value, piece.location, depth=0)
        return value

    def _substitute(self, substitution: Substitution) -> Any:
        name = "->".join(substitution.path)
        if (value := self.look_up(substitution.path)) is not _MISSING:
            return value
        if name in self._variables.environ:
            return self._variables.environ[name]
        if substitution.optional:
            return _MISSING
        if name in self._variables.given:
            return self._variables.whole_value(name)
        fix = (
            f"Pass `-i {name}=...`, set that environment variable, or define it in the file without a cycle."
        )
        if "." in name:
            fix += f" To reach inside a block, write ${{{name.replace('.', '->', 1)}}}."
        raise ConfigError(f"${{{name}}} has no value. {fix}", location=substitution.location)

    def look_up(self, path: tuple[str, ...]) -> Any:
        definition, rest = self.top_level(path[0]), list(path[1:])
        while definition:
            if rest and definition.members is not None and not definition.done:
                inner = definition.members.get(rest[0])
                if inner:
                    rest.pop(0)
                definition = inner or definition.earlier
            elif definition.resolving:
                definition = definition.earlier  # a key that refers to itself means its earlier value
            else:
                break
        value = self._definition(definition)
        for key in rest:
            value = value.get(key, _MISSING) if isinstance(value, dict) else _MISSING
        return value

    def _join(self, values: list[Any], location: Location) -> Any:
        if len(values) <= 1:
            return values[0] if values else _MISSING
        if all(isinstance(value, list) for value in values):
            return [item for value in values for item in value]
        if all(isinstance(value, Block) for value in values):
            return merge(self._join(values[:-1], location), values[-1])
        if any(isinstance(value, list | dict) for value in values):
            message = "text, lists and blocks cannot be joined into one value. Separate them."
            raise ConfigError(message, location=location)
        return "".join(value if isinstance(value, str) else json.dumps(value) for value in values)

    def _spend(self, value: Any, location: Location, depth: int) -> None:
        """Count a substituted value against the limits: substitutions that feed each other can make a huge
        one.
        """
        self._budget -= 1 + (len(value) if isinstance(value, str) else 0)
        if self._budget < 0 or depth > MAX_NESTING:
            raise ConfigError(
                "substitutions make the job too large or too deep. Use fewer.", location=location
            )
        for member in members_of(value):
            self._spend(member, location, depth + 1)


def merge(earlier: Any, later: Any) -> Any:
    """Two blocks as one, in which the later's values win. Of any other two values, the later."""
    if not isinstance(earlier, Block) or not isinstance(later, Block):
        return later
    merged = earlier.without()
    merged.location = later.location
    for key, value in later.items():
        merged.put(key, merge(earlier.get(key), value), later.locations[key])
    return merged


def _is_space(piece: Piece) -> bool:
    return isinstance(piece, Text) and not piece.quoted and piece.text.isspace()


def _typed(word: str) -> Any:
    """The value of an unquoted word.

    A number that 64 bits cannot hold exactly stays text, which options and columns convert in full.
    """
    if word in _KEYWORDS:
        return _KEYWORDS[word]
    if not re.fullmatch(r"-?[0-9]{1,40}(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?", word):
        return word
    exact = Decimal(word)
    if exact == exact.to_integral_value() and -(2**63) <= exact < 2**63:
        return int(exact)
    return float(word) if not word.lstrip("-").isdigit() and Decimal(repr(float(word))) == exact else word
