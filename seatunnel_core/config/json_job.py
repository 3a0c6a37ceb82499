"""Jobs as plain data: a JSON file, or a Python mapping of the same shape."""

from __future__ import annotations

import datetime as dt
import enum
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal

from seatunnel_core.api.errors import ConfigError, Location
from seatunnel_core.config.hocon.files import Files
from seatunnel_core.config.hocon.syntax import MAX_NESTING, MAX_TOKENS, Array, Field, Object, Text, Value


def parse_json(text: str, file: str, files: Files) -> Object:
    """Parse a JSON job.

    JSON is also HOCON, whose parser keeps the lines, so this only has to refuse what is not strict.
    """
    try:
        with suppress(RecursionError):  # the parser words that
            json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        message = f"this is not JSON ({error.msg.removesuffix(' at')}). Correct it, or name the file .conf."
        raise ConfigError(message, location=Location(file, error.lineno)) from None
    if not text.lstrip().startswith("{"):
        message = 'a JSON job is one object: {"source": [...], "sink": [...]}.'
        raise ConfigError(message, location=Location(file, 1))
    root = files.parse_text(text, Location(file, 1))
    _refuse_repeats((root,))
    return root


def _refuse_repeats(value: Value) -> None:
    match value:
        case (Array(items=items),):
            for item in items:
                _refuse_repeats(item)
        case (Object(fields=fields),):
            seen: dict[str, Field] = {}
            for field in fields:
                if (first := seen.setdefault(field.key, field)) is not field:
                    message = f"the key {field.key!r} is already on line {first.location.line}. Remove one."
                    raise ConfigError(message, location=field.location)
                _refuse_repeats(field.value)


def from_mapping(job: Mapping[str, object], name: str) -> Object:
    """Turn a Python mapping into a parsed job.

    It has no lines, so each value's location is its subscripts: `job['sink'][0]['path']`.
    """
    return _Converter().block(job, name, depth=0)


class _Converter:
    """Turns Python values into syntax, within the limits that a file has."""

    def __init__(self) -> None:
        self._values_left = MAX_TOKENS

    def block(self, mapping: Mapping[str, object], where: str, depth: int) -> Object:
        fields = []
        for key, member in mapping.items():
            inner = f"{where}[{key!r}]"
            fields.append(Field(str(key), (self._piece(member, inner, depth + 1),), Location(inner)))
        return Object(tuple(fields))

    def _piece(self, value: object, where: str, depth: int) -> Text | Object | Array:
        self._values_left -= 1
        if self._values_left < 0 or depth > MAX_NESTING:
            message = f"a job may hold {MAX_TOKENS:,} values, nested {MAX_NESTING} levels deep. Split it."
            raise ConfigError(message, location=Location(where))
        match value:
            case Mapping():
                return self.block(value, where, depth)
            case list() | tuple():
                return Array(
                    tuple((self._piece(v, f"{where}[{n}]", depth + 1),) for n, v in enumerate(value))
                )
            case enum.Enum():
                return Text(value.value if isinstance(value, str) else value.name, quoted=True)
            case None | int() | float():
                return Text(json.dumps(value))
            case str() | Decimal() | dt.date() | dt.time():
                return Text(str(value), quoted=True)
            case os.PathLike():
                return Text(os.fsdecode(value), quoted=True)
        message = f"a {type(value).__name__} cannot be in a job. Use text, a number, a list or a mapping."
        raise ConfigError(message, location=Location(where))
