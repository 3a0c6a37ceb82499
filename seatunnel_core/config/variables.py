"""Job variables: `-i name=value`, and `${name:default}` inside strings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from seatunnel_core.api.placeholders import PLACEHOLDER_NAMES
from seatunnel_core.config.block import members_of
from seatunnel_core.config.description import PluginBlock

_IN_STRING = re.compile(r"\$\{([^{}:]+)(?::([^{}]*))?\}")
_NAME = re.compile(r"[A-Za-z_][\w.-]*")
# What connectors fill in: these names in a `*_expression`, and a column's or any other in these sink options.
_TEMPLATE_NAME = re.compile(r"transactionId|now|uuid|[kv]\d+")
_TEMPLATE_OPTION = re.compile(r"topic|index|.*_template")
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


def _as_job_value(value: object) -> object:
    """What an unquoted `${name}` gives: `[a,b]` is a list of strings."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        return [_unquote(item.strip()) for item in re.findall(r'(?:"[^"]*"|[^,])+', value[1:-1])]
    return value


class Variables:
    """Gives out the values of a job's variables, and notes which are asked for."""

    def __init__(self, given: Mapping[str, object], environ: Mapping[str, str]) -> None:
        self.given = given
        self.environ = environ
        """The environment variables, which an unquoted `${name}` also sees."""
        self.used: dict[str, str | None] = {}

    def whole_value(self, name: str) -> object:
        """The value of a given variable that stands unquoted, where it may be a list."""
        self.used[name] = None
        return _as_job_value(self.given[name])

    def given_and_used(self) -> dict[str, str]:
        """The given values of the variables that have been asked for."""
        return {name: str(self.given[name]) for name in self.used if name in self.given}

    def fill_string(self, text: str) -> str:
        """Fill in what is known. The rest stays, for the sinks and the connectors' own templates."""
        return _IN_STRING.sub(self._fill, text)

    def _fill(self, match: re.Match[str]) -> str:
        name, default = match[1], match[2] and match[2].strip()
        value = self.given.get(name)
        if name in PLACEHOLDER_NAMES or (value is None and default is None):
            return match[0]
        self.used[name] = None if default is None else self.used.get(name, default)
        return default if default is not None and value in (None, "") else str(value)

    def note_unfilled(self, env: Mapping[str, object], plugins: Iterable[PluginBlock]) -> None:
        """Note the variables that were left as `${name}`.

        Whether such a name is a variable, or a connector's own template, depends on its option.
        """
        names = list(_names_in(env))
        for plugin in plugins:
            for key, value in plugin.options.items():
                if key.endswith("_expression"):
                    names += (name for name in _names_in(value) if not _TEMPLATE_NAME.fullmatch(name))
                elif not (plugin.role == "sink" and _TEMPLATE_OPTION.fullmatch(key)):
                    names += _names_in(value)
        self.used |= dict.fromkeys(name for name in names if name not in PLACEHOLDER_NAMES)


class UnfilledVariables(Variables):
    """Leaves each variable as `${name}`, which shows where it ends up."""

    def whole_value(self, name: str) -> object:
        return [f"${{{name}}}"] if isinstance(super().whole_value(name), list) else f"${{{name}}}"

    def _fill(self, match: re.Match[str]) -> str:
        return f"${{{match[1]}}}"


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from (name for name, _ in _IN_STRING.findall(value) if _NAME.fullmatch(name))
    for member in members_of(value):
        yield from _names_in(member)


def _unquote(value: str) -> str:
    return value[1:-1] if re.fullmatch(r'"[^"]*"', value) else value
