"""MongoDB's Extended JSON: values as text and back, and queries as the shell spells them."""

from __future__ import annotations

import datetime as dt
import json
import re
from dataclasses import dataclass
from typing import Any

from bson import Code, DatetimeConversion, json_util
from bson.errors import BSONError

from seatunnel_core.api import ConfigError

_RELAXED = json_util.RELAXED_JSON_OPTIONS.with_options(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_COMPACT: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":")}
# The names by which an object stands for a value of another type.
_TYPE_NAME = (
    r"\$(?:binary|code|date|dbPointer|maxKey|minKey|number\w+|oid|regularExpression|symbol|timestamp"
    r"|undefined|uuid)"
)
_TYPE_KEY = re.compile(rf'[{{,]"{_TYPE_NAME}":')
_MARK = "\ud800"  # no text has it
_ESCAPED_DOLLAR = '"\\u0024'
_ESCAPED_KEY = re.compile(rf"(?<=[{{,]){re.escape(_ESCAPED_DOLLAR)}")

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_SHELL = re.compile(
    rf"""(?P<string>{_STRING})
    | (?:new\s+)?(?P<call>\w+)\(\s*(?P<argument>{_STRING}|[^()]*?)\s*\)
    | (?P<name>[\w$.]+)(?=\s*:)
    | (?P<last_comma>,(?=\s*[]}}]))
    | /(?P<pattern>(?:[^/\\]|\\.)+)/(?P<flags>\w*)""",
    re.VERBOSE,
)
_CALLS = {
    "ObjectId": "$oid",
    "ISODate": "$date",
    "Date": "$date",
    "NumberInt": "$numberInt",
    "NumberLong": "$numberLong",
    "NumberDecimal": "$numberDecimal",
    "UUID": "$uuid",
}


@dataclass(frozen=True)
class Script:
    """JavaScript. The driver's own class is a `str`, and would pass for a string."""

    code: Code


def _as_object(value: Any) -> Any:
    return json_util.default(value.code if isinstance(value, Script) else value, _RELAXED)


_QUICK = json.JSONEncoder(allow_nan=False, default=_as_object, **_COMPACT)
_WITHOUT_TYPES = json.JSONEncoder(default=lambda value: None, **_COMPACT)


def render(value: Any) -> str:
    """A BSON value as relaxed Extended JSON.

    A field that is really called `$oid`, or the like, has its dollar escaped. JSON reads that the same, and
    `parse` does not take it for a type.
    """
    text = _encode(value)
    if '"$' in text and _TYPE_KEY.search(_WITHOUT_TYPES.encode(value)):
        return _encode(_marked(value)).replace(f'"{_MARK}', _ESCAPED_DOLLAR)
    return text


def _encode(value: Any) -> str:
    try:
        return _QUICK.encode(value)
    except ValueError:  # for a NaN. The driver's own way knows that, and is several times slower
        return json_util.dumps(value, json_options=_RELAXED, default=_as_object, **_COMPACT)


def _marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {re.sub(r"^\$", _MARK, name): _marked(member) for name, member in value.items()}
    return list(map(_marked, value)) if isinstance(value, list) else value


def parse(text: str) -> Any:
    """The BSON value of Extended JSON. Raises ValueError if it is not that."""
    try:
        if _ESCAPED_DOLLAR not in text:
            return json.loads(text, object_hook=_typed)
        return json.loads(_ESCAPED_KEY.sub(f'"{_MARK}', text), object_hook=_unmarked)
    except (BSONError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _typed(members: dict[str, Any]) -> Any:
    # The driver would take this operator for a value, and drop the conditions beside it.
    return members if "$regex" in members else json_util.object_hook(members, _RELAXED)


def _unmarked(members: dict[str, Any]) -> Any:
    value = _typed(members)
    return {name.replace(_MARK, "$"): one for name, one in members.items()} if value is members else value


def parse_query(text: str, option: str) -> dict[str, Any]:
    """A filter or a projection, in Extended JSON or with the shell's bare names, calls and patterns."""
    try:
        query = parse(_SHELL.sub(_as_json, text))
    except ValueError as error:
        reason = getattr(error, "msg", error)
        raise ConfigError(
            f'it is not a document such as {{status: "paid"}}: {reason}.', option=option
        ) from None
    if not isinstance(query, dict):
        raise ConfigError('it must be a document, such as {status: "paid"}.', option=option)
    return query


def _as_json(match: re.Match[str]) -> str:
    if match["string"]:
        return json.dumps(_unquoted(match["string"]))
    if match["last_comma"]:
        return ""
    if match["name"]:
        return json.dumps(match["name"])
    if match["pattern"]:
        return json.dumps({"$regularExpression": {"pattern": match["pattern"], "options": match["flags"]}})
    if match["call"] not in _CALLS:
        raise ValueError(f"{match['call']}() is not known here")
    argument = _unquoted(match["argument"])
    if _CALLS[match["call"]] == "$date" and re.fullmatch(r"-?\d+", match["argument"]):
        return json.dumps({"$date": int(argument)})
    if _CALLS[match["call"]] == "$date":
        time = dt.datetime.fromisoformat(argument)
        return render(time if time.tzinfo else time.replace(tzinfo=dt.UTC))
    return json.dumps({_CALLS[match["call"]]: argument})


def _unquoted(text: str) -> str:
    if text.startswith("'"):
        inner = re.sub(r"""\\.|\"""", lambda m: {"\\'": "'", '"': '\\"'}.get(m[0], m[0]), text[1:-1])
        text = f'"{inner}"'
    return str(json.loads(text)) if text.startswith('"') else text
