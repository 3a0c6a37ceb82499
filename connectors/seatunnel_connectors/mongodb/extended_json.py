"""MongoDB's Extended JSON: values as text and back, and queries as the shell spells them."""

from __future__ import annotations

import json
import re
from typing import Any

from bson import DatetimeConversion, json_util
from bson.errors import BSONError

from seatunnel_core.api import ConfigError

_RELAXED = json_util.RELAXED_JSON_OPTIONS.with_options(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_COMPACT: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":")}
_QUICK = json.JSONEncoder(allow_nan=False, default=lambda v: json_util.default(v, _RELAXED), **_COMPACT)

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_SHELL = re.compile(
    rf"""(?P<string>{_STRING})
    | (?:new\s+)?(?P<call>\w+)\(\s*(?P<argument>{_STRING}|[^()]*?)\s*\)
    | (?P<name>[\w$.]+)(?=\s*:)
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


def render(value: Any) -> str:
    """A BSON value as relaxed Extended JSON."""
    try:
        return _QUICK.encode(value)
    except ValueError:  # for a NaN. The driver's own way knows that, and is several times slower
        return json_util.dumps(value, json_options=_RELAXED, **_COMPACT)


def parse(text: str) -> Any:
    """The BSON value of Extended JSON. Raises ValueError if it is not that."""
    try:
        return json.loads(text, object_hook=_typed)
    except (BSONError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _typed(members: dict[str, Any]) -> Any:
    # The driver would take this operator for a value, and drop the conditions beside it.
    return members if "$regex" in members else json_util.object_hook(members, _RELAXED)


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
    if match["name"]:
        return json.dumps(match["name"])
    if match["pattern"]:
        return json.dumps({"$regularExpression": {"pattern": match["pattern"], "options": match["flags"]}})
    if match["call"] not in _CALLS:
        raise ValueError(f"{match['call']}() is not known here")
    argument = _unquoted(match["argument"])
    if _CALLS[match["call"]] == "$date" and re.fullmatch(r"\d{4}-\d\d-\d\d", argument):
        argument += "T00:00:00Z"
    return json.dumps({_CALLS[match["call"]]: argument})


def _unquoted(text: str) -> str:
    if text.startswith("'"):
        inner = re.sub(r"""\\.|\"""", lambda m: {"\\'": "'", '"': '\\"'}.get(m[0], m[0]), text[1:-1])
        text = f'"{inner}"'
    return str(json.loads(text)) if text.startswith('"') else text
