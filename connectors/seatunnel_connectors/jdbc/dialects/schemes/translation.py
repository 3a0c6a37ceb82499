"""Turns a JDBC URL into what one of our dialects, or a Python driver, takes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from seatunnel_connectors.jdbc.dialects.schemes.syntaxes import Parts
from seatunnel_connectors.jdbc.dialects.schemes.table import SCHEMES, Relative, Translated
from seatunnel_connectors.jdbc.options import ConnectionOptions, compatible_mode
from seatunnel_core.api import ConfigError

_TIMEOUTS = ("logintimeout", "connecttimeout", "sockettimeout")
_FROM_MYSQL = ("useunicode", "characterencoding", "zerodatetimebehavior", "rewritebatchedstatements")
"""People copy these into any URL, and the other databases' Java drivers pass over them."""
_USED = {
    "mysql": ("sslmode", "usessl", "requiressl", "verifyservercertificate", "serversslcert"),
    "postgresql": ("ssl", "sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword"),
}
"""By dialect, those of the weighty properties that its client acts on."""
_WEIGHTY = re.compile(r"ssl|tls|trust|keystore|gss|kerberos|crypt|binding|^auth|sessionvariables|initsql")
_MODES = {
    "mysql": ("mysql", "starrocks", "doris", "tidb"),
    "postgresql": ("postgres", "postgresql", "postgreslow"),
}
_STAND_INS = {"mysql": "MySQL and MariaDB", "postgresql": "PostgreSQL"}


@dataclass(frozen=True)
class Translation:
    """A JDBC URL in a Python driver's terms."""

    scheme: Translated
    host: str
    port: int | None
    database: str | None
    user: str | None
    password: str | None = field(repr=False)
    arguments: Mapping[str, object] = field(repr=False)


def find_scheme(url: str) -> tuple[str, Relative | Translated] | None:
    """A URL's entry in the table of schemes, with its name."""
    return next((pair for pair in SCHEMES.items() if url.lower().startswith(f"jdbc:{pair[0]}:")), None)


def translate(options: ConnectionOptions, name: str, scheme: Translated) -> Translation:
    """The options' URL and properties, for the scheme's driver. Raises ConfigError for what would be lost."""
    if compatible_mode(options) not in ("", name):
        raise ConfigError(f"{scheme.title} has no such mode here. Remove it.", option="compatible_mode")
    parts = _parse(options, name, scheme, scheme.example)
    given = dict(parts.properties)
    users = [given.pop(key, None) for key in ("user", "username")]
    own_password = given.pop("password", None)
    password = (options.password.get_secret_value() if options.password else None) or own_password or None
    arguments = {**scheme.defaults, **(scheme.with_password if password else {}), **parts.arguments}
    for key, value in given.items():
        rule = scheme.rules.get(key, None if key in (*_TIMEOUTS, *_FROM_MYSQL) else {})
        if isinstance(rule, str):
            arguments[rule] = value
        elif rule is not None and value.lower() in rule:
            arguments.update(rule[value.lower()])
        elif rule is not None:
            fix = f"Set it to {' or '.join(rule)}" if rule else "Remove it"
            raise _refusal(key, f"{fix}, or use a {scheme.driver}:// URL with that driver's own parameters.")
    return Translation(
        scheme,
        parts.host,
        parts.port or scheme.port,
        parts.database,
        options.user or next(filter(None, users), None),
        password,
        arguments,
    )


def as_relative(options: ConnectionOptions, name: str, scheme: Relative) -> ConnectionOptions:
    """The options, with the URL that the scheme's dialect has for the same server."""
    if compatible_mode(options) not in ("", name, *scheme.modes, *_MODES[scheme.dialect]):
        raise ConfigError(
            f"{scheme.title} is reached by the protocol and the SQL of {_STAND_INS[scheme.dialect]}, and not "
            "in this mode. Use a database in that mode, or a SQLAlchemy URL of its makers' driver.",
            option="compatible_mode",
        )
    parts = _parse(options, name, scheme, f"//localhost:{scheme.port}/shop")
    for key in parts.properties:
        if _WEIGHTY.search(key) and key not in _USED[scheme.dialect]:
            raise _refusal(key, f"Remove it. For TLS there are {', '.join(_USED[scheme.dialect])}.")
    host = f"[{parts.host}]" if ":" in parts.host else parts.host
    url = f"jdbc:{scheme.dialect}://{host}:{parts.port or scheme.port}/{parts.database or ''}"
    unfilled = "".join(
        re.findall(r"\$\{\w+\}", options.url)
    )  # so that the dialect will not connect without them
    url += f"?{urlencode(parts.properties)}#{unfilled}"
    return options.model_copy(update={"url": url, "properties": {}})


def caveat(options: ConnectionOptions) -> str | None:
    """What stood in for the options' database, if the connector has never run on it."""
    found = find_scheme(options.url)
    scheme = found[1] if found else SCHEMES.get(compatible_mode(options))
    if isinstance(scheme, Relative):
        stand_in = f"It is taken for {_STAND_INS[scheme.dialect]}, which stood in, and may lack their SQL."
        return f"this has never been run on {scheme.title}. {stand_in}"
    scheme = scheme if found else scheme_of_driver(options.url.partition(":")[0])
    if scheme and scheme.stand_in:
        return f"this has never been run on {scheme.title}. {scheme.stand_in}"
    return None


def scheme_of_driver(driver: str) -> Translated | None:
    """The scheme of the database that a SQLAlchemy URL names, by what that starts with."""
    translated = (one for one in SCHEMES.values() if isinstance(one, Translated))
    return next((one for one in translated if one.driver.partition("+")[0] == driver.partition("+")[0]), None)


def _parse(options: ConnectionOptions, name: str, scheme: Relative | Translated, example: str) -> Parts:
    # A variable with no value yet may stand for the port.
    text = re.sub(r":\$\{\w+\}(?=[/;:?]|$)", ":0", options.url[len(f"jdbc:{name}:") :])
    try:
        parts = scheme.syntax(text)
    except ValueError:
        message = f"the url must name one server, as in jdbc:{name}:{example}"
        raise ConfigError(message, option="url") from None
    given = {**parts.properties, **{key.lower(): value for key, value in options.properties.items()}}
    databases = [given.pop(key, None) for key in ("databasename", "database", "db")]
    return replace(parts, database=next(filter(None, databases), parts.database), properties=given)


def _refusal(key: str, fix: str) -> ConfigError:
    return ConfigError(f"the property {key!r} cannot be honoured without Java's driver. {fix}", option="url")
