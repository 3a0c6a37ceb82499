"""Job variables: `-i name=value`, and `${name:default}` inside strings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from seatunnel_core.api.placeholders import PLACEHOLDER_NAMES

_IN_STRING = re.compile(r"\$\{([^{}:]+)(?::([^{}]*))?\}")
_NEXT_PAIR = re.compile(r'"[^"]*"|\[[^\]]*\]|(,)(?=\s*[\w.-]+=)')


def parse_assignments(arguments: Iterable[str]) -> dict[str, str]:
    """Read `-i` arguments. One may hold several pairs, with commas outside quotes and brackets between."""
    variables = {}
    for argument in arguments:
        cuts = [match.start() for match in _NEXT_PAIR.finditer(argument) if match[1]]
        for start, end in zip([-1, *cuts], [*cuts, None], strict=True):
            name, equals, value = argument[start + 1 : end].partition("=")
            if not equals or not name.strip():
                raise ValueError("write each variable as name=value")
            variables[name.strip()] = _unquote(value)
    return variables


def as_job_value(value: object) -> object:
    """What an unquoted `${name}` gives: `[a,b]` is a list of strings."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        return [_unquote(item.strip()) for item in re.findall(r'(?:"[^"]*"|[^,])+', value[1:-1])]
    return value


def fill_string(text: str, variables: Mapping[str, object]) -> str:
    """Fill in what is known. The rest stays, for the sinks and the connectors' own templates."""

    def fill(match: re.Match[str]) -> str:
        value, default = variables.get(match[1]), match[2]
        if match[1] in PLACEHOLDER_NAMES or (value is None and default is None):
            return match[0]
        return default.strip() if default is not None and value in (None, "") else str(value)

    return _IN_STRING.sub(fill, text)


def _unquote(value: str) -> str:
    return value[1:-1] if re.fullmatch(r'"[^"]*"', value) else value
