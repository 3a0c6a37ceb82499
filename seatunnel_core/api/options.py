"""Typed options: one class gives a plugin its parsing, its checks, its secrets and its docs."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationInfo, model_validator
from pydantic.fields import FieldInfo

from seatunnel_core.api.errors import ConfigError, suggest


def option(default: Any = ..., *, doc: str, key: str | None = None, **limits: Any) -> Any:
    """Declare an option. With no default it is required.

    `key` is its name in a job file where that is not the attribute's, such as `row.num`.
    `limits` are pydantic's: `ge`, `le`, `min_length` and so on.
    """
    return Field(default, description=doc, alias=key, **limits)


class Options(BaseModel):
    """The base of every options class. Values are found and coerced as SeaTunnel does it.

    Give a password or a token the type `SecretStr`, and it is kept out of logs and errors.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)

    aliases: ClassVar[Mapping[str, str]] = {}
    """Other names for options: alias to key."""
    ignored: ClassVar[tuple[str, ...]] = ()
    """SeaTunnel options that change no data here. `name.*` covers a family."""
    unsupported: ClassVar[Mapping[str, object]] = {}
    """SeaTunnel options that would change the data, each with the one value that is still accepted."""

    @classmethod
    def fields_by_key(cls) -> dict[str, FieldInfo]:
        """The options, by their names in a job file."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _read_as_seatunnel_does(cls, block: Any, info: ValidationInfo) -> Any:
        block = _coerce(block, dict)
        if not isinstance(block, Mapping):
            return block
        fields = cls.fields_by_key()
        known = {*fields, *cls.aliases, *cls.ignored, *cls.unsupported}
        found: dict[str, Any] = {}
        for key, value, parent, name in _flatten(block, known):
            if key in fields:
                found[key] = _coerce(value, fields[key].annotation)
            elif key in cls.aliases:
                found.setdefault(cls.aliases[key], _coerce(value, fields[cls.aliases[key]].annotation))
            elif key in cls.unsupported:
                if str(value).lower() != str(cls.unsupported[key]).lower():
                    raise ConfigError(f"the option {key!r} is not supported here. Remove it.", option=key)
            elif (group := key.partition("."))[0] in fields and is_options(fields[group[0]].annotation):
                found[group[0]] = {**found.get(group[0], {}), group[2]: value}
            elif info.context is not None and not cls._ignores(key):
                info.context.append((parent, name, f"unknown option {key!r}.{suggest(key, fields)}"))
        return found

    @classmethod
    def _ignores(cls, key: str) -> bool:
        return key in cls.ignored or f"{key.partition('.')[0]}.*" in cls.ignored


def _flatten(
    block: Mapping[str, Any], known: set[str], prefix: str = ""
) -> Iterator[tuple[str, Any, Mapping[str, Any], str]]:
    """Spell `row { num = 5 }` as `row.num`. An exact key comes last, so that it wins."""
    for name, value in sorted(block.items(), key=lambda item: not isinstance(item[1], Mapping)):
        key = prefix + name
        if isinstance(value, Mapping) and key not in known and any(k.startswith(f"{key}.") for k in known):
            yield from _flatten(value, known, f"{key}.")
        elif value is not None:
            yield key, value, block, name


def bare_type(annotation: Any) -> Any:
    """The type under `Annotated` and `| None`."""
    if get_origin(annotation) is Annotated:
        return bare_type(get_args(annotation)[0])
    members = [member for member in get_args(annotation) if member is not NoneType]
    if get_origin(annotation) in (Union, UnionType) and len(members) == 1:
        return bare_type(members[0])
    return annotation


def is_options(annotation: Any) -> bool:
    """Whether an option's type is itself a block of options."""
    wanted = bare_type(annotation)
    return get_origin(wanted) is None and isinstance(wanted, type) and issubclass(wanted, Options)


def choices(annotation: Any) -> list[str]:
    """The words that a Literal or an enum accepts."""
    wanted = bare_type(annotation)
    if get_origin(wanted) is Literal:
        return [str(choice) for choice in get_args(wanted)]
    return list(wanted.__members__) if isinstance(wanted, enum.EnumMeta) else []


def _coerce(value: Any, annotation: Any) -> Any:
    wanted = bare_type(annotation)
    container = get_origin(wanted) or wanted
    if wanted in (str, SecretStr) and isinstance(value, int | float | dict | list):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    if wanted in (int, float) and isinstance(value, bool):
        return str(value)  # pydantic would take true for 1
    for word in choices(wanted):
        if word.lower() == str(value).lower():
            return wanted[word] if isinstance(wanted, enum.EnumMeta) else word
    if container in (list, dict) and isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = [item.strip() for item in value.split(",")] if container is list else value
    if container is list:
        items = value if isinstance(value, list | tuple) else [value]
        return [_coerce(item, get_args(wanted)[0]) for item in items]
    if container is dict and get_args(wanted) and isinstance(value, Mapping):
        return {key: _coerce(item, get_args(wanted)[1]) for key, item in value.items()}
    return value
