"""Finds the variables that stand inside a secret, whatever their values are or will be.

It errs toward secrecy, unlike `secrets.py`: to hide a harmless variable garbles no message.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

_SECRET_NAME = re.compile(
    r"(?:passw(?:or)?d|pwd|passphrase|secret|token|credentials?|auth(?:orization|entication)?|cookie|signature"
    r"|(?:secret|access|api|app|private|account|encryption|subscription|functions|license|keystore|ssl)[_.-]?key"
    r"|(?:^|[._-])(?:pass|sig|salt|jwt|bearer)|(?:headers?|params)\.(?:.*[_-])?key"
    r"|jaas\.config|oauthbearer\.config|key\.pem|user\.info)$",
    re.IGNORECASE,
)
_VALUE = r"""(?:\\?"[^"]*"|'[^']*'|[^&;,\s]+)"""
# In a URL's query, a connection string or JSON. The value is only looked at, since it may hold more pairs.
_PAIR = re.compile(rf"""([?&]?)(?<![\w.-])([\w.-]++)\\?["']?\s*[=:]\s*(?=({_VALUE}))""")
_LOGIN = re.compile(r"://[^/\s]*@|:[^/:@\s]+/[^/:@\s]+@|\b(?:Bearer|Basic) (?:\$|\S{8})\S*")
_VARIABLE = re.compile(r"\$\{([^{}:]+)(?::[^{}]*)?\}")


def secret_variables(template: object, secret_keys: Collection[str]) -> set[str]:
    """The names of the variables that stand inside a secret.

    `template` is a job with its variables unfilled. `secret_keys` are the options that plugins call secret.
    """
    endings = tuple(f".{key}" for key in secret_keys)
    return {name for part in _secret_parts(template, "", endings) for name in _VARIABLE.findall(part)}


def holds_secret(text: str) -> bool:
    """Whether a value, such as a URL, has a secret in it."""
    return any(_secret_parts(text, "", ()))


def _secret_parts(value: object, path: str, endings: tuple[str, ...], inside: bool = False) -> Iterator[str]:
    inside = inside or path.endswith(endings) or bool(_SECRET_NAME.search(path))
    if isinstance(value, Mapping):
        for key, member in value.items():
            yield from _secret_parts(member, f"{path}.{key}", endings, inside)
    elif isinstance(value, list):
        for member in value:
            yield from _secret_parts(member, path, endings, inside)
    elif isinstance(value, str) and inside:
        yield value
    elif isinstance(value, str):
        yield from _LOGIN.findall(value)
        for in_query, name, text in _PAIR.findall(value):
            if _SECRET_NAME.search(f"params.{name}" if in_query else f"{path}.{name}"):
                yield text
