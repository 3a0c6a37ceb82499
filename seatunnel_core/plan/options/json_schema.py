"""An options class as JSON Schema, in every spelling that `Options` reads."""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, TypeAlias, Union, get_args, get_origin

from pydantic import WrapValidator
from pydantic.fields import FieldInfo

from seatunnel_core.api import Options
from seatunnel_core.api.options import bare_type, choices, is_options
from seatunnel_core.kit import entry_points

Schema: TypeAlias = dict[str, Any]

# Any value may be given as text, which is how a variable arrives.
_VARIABLE = r"\$\{"
_INTEGER = r"^\s*[-+]?\d[\d_]*(\.0*)?\s*$"
_NUMBER = r"^\s*[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_JSON = r"^\s*[\[{]"
_TRUTHS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_LIMITS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_FORMAT_GROUPS = ("seatunnel.file_formats", "seatunnel.message_formats")
_NO_EFFECT = {"description": "An option of SeaTunnel that has no effect here."}


class Definitions:
    """The `definitions` of one schema. Each options class is described there once, and referred to."""

    def __init__(self) -> None:
        self.schemas: dict[str, Schema] = {}
        self._names: dict[type[Options], str] = {}

    def refer(self, options_class: type[Options]) -> Schema:
        """A reference to the schema of a block with these options."""
        if options_class not in self._names:
            name = options_class.__name__
            while name in self._names.values():
                name += "_"
            self._names[options_class] = name
            self.schemas[name] = {**self.block(options_class), **required(options_class)}
        return {"$ref": f"#/definitions/{self._names[options_class]}"}

    def block(self, *classes: type[Options]) -> Schema:
        """The schema of a block that takes only the options of these classes, and requires none."""
        options: dict[str, Schema] = {}
        for options_class in classes:
            options |= self._options(options_class)
        families = {family for options_class in classes for family in _open_families(options_class)}
        schema = {**_typed("object", _JSON), **_members(options, "", families)}
        if families:
            schema["patternProperties"] = {rf"^({'|'.join(map(_escaped, sorted(families)))})(\.|$)": {}}
        return schema

    def _options(self, options_class: type[Options]) -> dict[str, Schema]:
        """The schema of each option, by its whole dotted key."""
        options: dict[str, Schema] = {key: _NO_EFFECT for key in options_class.ignored if "*" not in key}
        for key, accepted in options_class.unsupported.items():
            description = f"Not supported here. Only the value {json.dumps(accepted)} is accepted."
            options[key] = {"description": description, **_one_of([str(accepted)])}
        for key, field in options_class.fields_by_key().items():
            options[key] = self._field(field)
            if is_options(field.annotation) and (inner := bare_type(field.annotation)) is not Options:
                # A block's members may also be written beside it, as in "dagster.schedule".
                place = self.refer(inner)["$ref"]
                names = self.schemas.get(self._names[inner], {}).get("properties", ())
                members = {f"{key}.{name}": {"$ref": f"{place}/properties/{name}"} for name in names}
                options = members | options
        for alias, key in options_class.aliases.items():
            options.setdefault(alias, {**options[key], "description": f"Another name for `{key}`."})
        return options

    def _field(self, field: FieldInfo) -> Schema:
        schema: Schema = {"description": field.description} if field.description else {}
        default = field.default.name if isinstance(field.default, enum.Enum) else field.default
        if default not in (None, [], {}, ""):
            with suppress(TypeError):  # there is none, or JSON cannot spell it
                schema["default"] = json.loads(json.dumps(default))
        value = self._value(field.annotation, field.metadata)
        # Draft 7 overlooks whatever stands beside a reference.
        return schema | ({"allOf": [value]} if "$ref" in value else value)

    def _value(self, annotation: Any, metadata: Iterable[Any] = ()) -> Schema:
        """The schema of a value of this type. `null` always fits, since it leaves an option unset."""
        origin, members = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return self._value(members[0], [*metadata, *members[1:]])
        if origin in (Union, UnionType):
            each = [self._value(member, metadata) for member in members if member is not NoneType]
            return each[0] if len(each) == 1 else {"anyOf": each}
        if words := choices(annotation):
            return _one_of(words + _registered_words(metadata), _values_of(annotation))
        if annotation is bool:
            return {**_typed(["boolean", "integer"], any_case(_TRUTHS)), "minimum": 0, "maximum": 1}
        if annotation in (int, float, Decimal):
            limits = {
                word: getattr(m, name) for m in metadata for name, word in _LIMITS.items() if hasattr(m, name)
            }
            return (_typed("integer", _INTEGER) if annotation is int else _typed("number", _NUMBER)) | limits
        if origin is list:
            return self._list(members[0])
        if origin is dict:
            return {**_typed("object", _JSON), "additionalProperties": self._value(members[1])}
        if is_options(annotation):
            # With the base class, the block's options depend on another option.
            return _typed("object", _JSON) if annotation is Options else self.refer(annotation)
        return {}  # text, for which a number or a block is written out as JSON

    def _list(self, member: Any) -> Schema:
        """A list may also be its only item. One of plain values may be text with commas."""
        if not (item := self._value(member)):
            return {}
        whole = ["array"] if is_options(member) else ["array", "string"]
        return {"items": item, "if": {"type": whole}, "else": item}


def required(options_class: type[Options]) -> Schema:
    """What makes a block give each required option, in any of its spellings."""
    plain, others = [], []
    for key, field in options_class.fields_by_key().items():
        if not field.is_required():
            continue
        names = [key, *(alias for alias, target in options_class.aliases.items() if target == key)]
        ways = [way for name in names for way in _ways_to_give(name)]
        if is_options(field.annotation):
            ways.append({"not": {"propertyNames": {"not": {"pattern": rf"^{_escaped(key)}\."}}}})
        if len(ways) == 1:
            plain.append(key)
        else:  # this form has a validator name the usual spelling
            others.append({"if": {"anyOf": ways[1:]}, "else": ways[0]})
    return {word: value for word, value in (("required", plain), ("allOf", others)) if value}


def any_case(words: Iterable[str]) -> str:
    """A pattern for these words in any letter case. JSON Schema's patterns have no flag for that."""
    spelled = (
        "".join(f"[{c.upper()}{c.lower()}]" if c.isalpha() else _escaped(c) for c in word) for word in words
    )
    return f"^({'|'.join(spelled)})$"


def _members(options: Mapping[str, Schema], prefix: str, open_families: set[str]) -> Schema:
    """The options whose keys start with `prefix`. Any dot in a key may be a block: `row { num = 5 }`."""
    properties = {key.removeprefix(prefix): one for key, one in options.items() if key.startswith(prefix)}
    groups = {name[: dot.start()] for name in properties for dot in re.finditer(r"\.", name)}
    for group in sorted(groups - properties.keys()):
        inner = _members(options, f"{prefix}{group}.", open_families)
        is_open = (prefix + group).partition(".")[0] in open_families
        properties[group] = inner if is_open else {"type": ["object", "null"], **inner}
    return {"properties": properties, "additionalProperties": prefix.partition(".")[0] in open_families}


def _open_families(options_class: type[Options]) -> set[str]:
    """The first words of the keys after which anything may follow."""
    families = {key.removesuffix(".*") for key in options_class.ignored if key.endswith(".*")}
    validators = options_class.__pydantic_decorators__.model_validators.values()
    if sum(validator.info.mode == "before" for validator in validators) > 1:
        # It rearranges its block, as when `kafka.acks` is moved into the map `kafka.config`.
        fields = options_class.fields_by_key().items()
        maps = (key for key, field in fields if get_origin(bare_type(field.annotation)) is dict)
        families |= {key.partition(".")[0] for key in maps if "." in key}
    return families


def _ways_to_give(key: str) -> list[Schema]:
    ways: list[Schema] = [{"required": [key]}]
    for dot in re.finditer(r"\.", key):
        group, rest = key[: dot.start()], key[dot.end() :]
        ways.append({"required": [group], "properties": {group: {"anyOf": _ways_to_give(rest)}}})
    return ways


def _typed(kind: str | list[str], as_text: str) -> Schema:
    kinds = [kind] if isinstance(kind, str) else kind
    return {"type": [*kinds, "string", "null"], "pattern": f"{as_text}|{_VARIABLE}"}


def _one_of(words: list[str], more: Iterable[object] = ()) -> Schema:
    """One of some words, in any case. Editors offer the `examples`, and validators list the `enum`."""
    unquoted = [
        json.loads(word.lower()) for word in words if re.fullmatch(r"(?i)true|false|-?[1-9]\d*|0", word)
    ]
    other_case = {"type": "string", "pattern": f"{any_case(words)}|{_VARIABLE}"}
    return {"if": other_case, "else": {"enum": [*words, *unquoted, *more, None]}, "examples": words}


def _values_of(annotation: Any) -> list[object]:
    """An enum's values that are not its names, which pydantic takes too."""
    members = annotation if isinstance(annotation, enum.EnumMeta) else ()
    values = {member.value: member.name for member in members}  # type: ignore[var-annotated]
    return [v for v, name in values.items() if isinstance(v, str | int) and str(v).lower() != name.lower()]


def _registered_words(metadata: Iterable[Any]) -> list[str]:
    """Other packages' formats that an option's validator lets through, beside its own choices."""
    checks = [item.func for item in metadata if isinstance(item, WrapValidator)]
    names = {name for group in _FORMAT_GROUPS for name in entry_points.registered(group)}
    return [name for name in sorted(names) for check in checks if _lets_through(check, name)]


def _lets_through(check: Any, name: str) -> bool:
    try:
        return bool(check(name, lambda _: None))
    except (TypeError, ValueError):
        return False


def _escaped(text: str) -> str:
    """As `re.escape`, which escapes characters that JavaScript's strict patterns do not allow to be."""
    return re.sub(r"[.*+?^$(){}|\[\]\\]", r"\\\g<0>", text)
