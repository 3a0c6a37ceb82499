"""Keeps a job's secrets out of whatever is shown or stored, even where a driver quotes them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from pydantic import BaseModel, SecretStr

from seatunnel_core.api.options import Options
from seatunnel_core.config.block import members_of

_SECRET_NAME = r"password|passwd|pwd|secret|token|credentials?"
_SECRET_NAME += r"|(?:secret|access|api|private)[_.-]?key|auth(?:orization)?|cookie"
_HADOOP_SECRET = r"\.account\.key(?:\.|$)|accessKeySecret$"  # Azure's ends in the account's name
_SECRET_KEY = re.compile(rf"(?:^|[._-])(?:{_SECRET_NAME})$|{_HADOOP_SECRET}", re.IGNORECASE)
_SPELLINGS = (
    r"://[^/:@\s]*:(?!\d+;)([^/\s]+)@",
    r":thin:[^/@\s]+/(?:\"([^\"]+)\"|([^@]+))@",  # Oracle's user/password
    rf";\s*\w*(?:{_SECRET_NAME})\s*=\s*(?:\{{((?:[^}}]|\}}\}})+)\}}|([^;\"]+))",  # SQL Server's
    r"[/,](?:\w*password|logdata)=(?:'((?:[^']|'')+)'|([^,\s\"]+))",  # Teradata's
    rf"[?&;:\s_](?:\w*password|{_SECRET_NAME})=\"?([^&;\s\"]+)",
)
_IN_TEXT = re.compile("|".join(_SPELLINGS), re.IGNORECASE)
_SHORTEST = 4  # masking shorter ones would garble every message, and show what they are


class SecretText(str):
    """A value that is secret whatever its option is called."""


class Secrets:
    """The secret values of one job."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self.keys: set[str] = set()
        """The names of the options that plugins have declared secret."""

    def learn(self, options: object) -> None:
        """Remember every secret in a block or in parsed options."""
        # One that was read from a file may end in a line break, which an error would spell as `\n`.
        values = (value.strip() for value in _find(options, secret=False))
        self._values.update(value for value in values if len(value) >= _SHORTEST)
        self.keys.update(_secret_keys(options))

    def mask(self, text: str) -> str:
        """The text with every known secret replaced by stars."""
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, "******")
        return text


def is_secret_name(name: str) -> bool:
    """Whether a name, such as `db.password`, says that its value is secret."""
    return bool(_SECRET_KEY.search(name))


def _secret_keys(value: object) -> Iterator[str]:
    if isinstance(value, Options):
        for name, field in type(value).model_fields.items():
            member, key = getattr(value, name), field.alias or name
            if any(isinstance(part, SecretStr) for part in members_of(member) or [member]):
                yield from (key, *(alias for alias, meant in value.aliases.items() if meant == key))
            yield from _secret_keys(member)
    for member in members_of(value):
        yield from _secret_keys(member)


def _find(value: object, secret: bool) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | Mapping):
        for key, member in value.items() if isinstance(value, Mapping) else value:
            if member:
                yield from _find(member, is_secret_name(key))
    elif isinstance(value, list):
        for member in value:
            yield from _find(member, secret)
    elif isinstance(value, SecretText) or (
        secret and isinstance(value, str | int) and not isinstance(value, bool)
    ):
        yield str(value)
    elif isinstance(value, str):
        yield from (found for match in _IN_TEXT.finditer(value) for found in match.groups() if found)
