"""How Java's drivers spell an address. No error here quotes the URL, which may hold a secret."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, unquote

_HOST = r"(?P<host>\[[\da-fA-F:.]+\]|[^\s:/?;,@\\()\[\]=]+)"
_SERVER = rf"//(?:(?P<user>[^:/@?;=]+)(?::(?P<password>[^/?;]*))?@)?{_HOST}(?::(?P<port>\d+))?"
_BRACED_PAIR = re.compile(r"[;\s]*([^=;]+?)\s*=\s*(?:\{((?:[^}]|\}\})*)\}\s*|([^;{][^;]*|))(?:;|$)")
_QUOTED_PAIR = re.compile(r"[,\s]*([^=,]+?)\s*=\s*(?:'((?:[^']|'')*)'\s*|([^,'][^,]*|))(?:,|$)")


@dataclass(frozen=True)
class Parts:
    """What a JDBC URL says. Each syntax is a function of the text after the scheme, and raises ValueError."""

    host: str
    port: int | None = None
    database: str | None = None
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By lower-case name, with the user and the password among them."""
    arguments: Mapping[str, str] = field(default_factory=dict)
    """What the Python driver needs to find a server that a host and a port do not describe."""


def web(text: str) -> Parts:
    """`//host:port/database?name=value&name=value`."""
    found = _match(rf"{_SERVER}(?:/(?P<database>[^?;]*))?(?:\?(?P<rest>.*))?", text)
    return _parts(found, _query(found["rest"]))


def semicolons(text: str) -> Parts:
    """`//host:port/database;name=value;name=value`. Db2 has a colon before the first name."""
    found = _match(rf"{_SERVER}(?:/(?P<database>[^?;:#]*))?(?:[;:](?P<rest>.*))?", text)
    return _parts(found, _pairs(found["rest"], ";"))


def sql_server(text: str) -> Parts:
    r"""`//host\instance:port;name=value;name={a value;with a semicolon}`."""
    found = _match(
        rf"//{_HOST}?(?:\\(?P<instance>[^:;]+))?(?::(?P<port>\d+))?(?:/(?P<database>[^;]*))?(?:;(?P<rest>.*))?",
        text,
    )
    given = _pairs(found["rest"], ";")
    host = _take(given, "servername", "server") or found["host"]
    instance = _take(given, "instancename", "instance") or found["instance"]
    port = _take(given, "portnumber", "port") or found["port"]
    if not host:
        raise ValueError
    host += f"\\{instance}" if instance and not port else ""  # as in Java, a port wins over an instance
    return Parts(host, int(port) if port else None, found["database"], given)


def teradata(text: str) -> Parts:
    """`//host/NAME=value,NAME='a value,with a comma'`."""
    found = _match(rf"{_SERVER}(?:/(?P<rest>.*))?", text)
    given = _pairs(found["rest"], ",")
    port = _take(given, "dbs_port") or found["port"]
    return replace(_parts(found, given), port=int(port) if port else None)


def firebird(text: str) -> Parts:
    """`//host:port/path?name=value`, or the older `host/port:path`. A semicolon parts properties too."""
    place, mark, rest = re.sub(r"(?i)^(?:native|java):", "", text).partition("?")
    text = place + mark + rest.replace(";", "&")
    if re.match(
        r"(?i)(?:embedded|local|oo|[a-z]):", text
    ):  # it names no server, and must not be taken for one
        raise ValueError
    if not text.startswith("//"):
        old = _match(rf"{_HOST}(?:/(?P<port>\d+))?:(?P<database>[^?]+)(?:\?(?P<rest>.*))?", text)
        return _parts(old, _query(old["rest"]))
    parts = web(text)
    if not parts.database:
        raise ValueError
    is_rooted = re.match(r"/|\w:", parts.database) or "/" not in parts.database  # or else an alias
    return parts if is_rooted else replace(parts, database=f"/{parts.database}")


def snowflake(text: str) -> Parts:
    """`//account.region.snowflakecomputing.com/?name=value`."""
    parts = web(text)
    return replace(parts, arguments={"account": parts.host.partition(".")[0]})


def phoenix(text: str) -> Parts:
    """`thin:url=http://host:port;name=value`."""
    return semicolons(_match(r"thin:url=http:(?P<rest>.*)", text)["rest"])


def oracle(text: str) -> Parts:
    """`thin:user/password@`, and then `host:port:SID`, `//host:port/service`, a descriptor or an alias."""
    found = _match(
        r'thin:(?:(?P<user>[^/@]+)/(?P<password>"[^"]*"|[^@]*))?@(?P<place>[^?]+)(?:\?(?P<rest>.*))?', text
    )
    place = found["place"].strip()
    if by_sid := re.fullmatch(rf"(?://)?{_HOST}:(?P<port>\d+):(?P<database>[\w$#{{}}.]+)", place):
        address = f"(PROTOCOL=TCP)(HOST={by_sid['host'].strip('[]')})(PORT={by_sid['port']})"
        place = f"(DESCRIPTION=(ADDRESS={address})(CONNECT_DATA=(SID={by_sid['database']})))"
    if place.startswith("("):
        host, port, database = (_described(place, name) for name in ("HOST", "PORT", "SERVICE_NAME|SID"))
        if not host or place.count("(") != place.count(")"):
            raise ValueError
        parts = Parts(host, int(port) if port else None, database)
    else:
        easy = rf"(?:tcps?:)?(?://)?{_HOST}(?::(?P<port>\d+))?(?:/(?P<database>[^:/@]*)(?:[:/][\w:/]+)?)?"
        parts = _parts(_match(easy, place), {})
    given = {name: found[name].strip('"') for name in ("user", "password") if found[name]}
    return replace(parts, properties=given | _query(found["rest"]), arguments={"dsn": place.lstrip("/")})


def _described(descriptor: str, name: str) -> str | None:
    found = re.search(rf"(?i)\(\s*(?:{name})\s*=\s*([^()\s]+)", descriptor)
    return found[1] if found else None


def _match(pattern: str, text: str) -> re.Match[str]:
    if not (found := re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL)):
        raise ValueError
    return found


def _parts(found: re.Match[str], properties: Mapping[str, str]) -> Parts:
    groups = found.groupdict()
    access = {name: unquote(groups[name]) for name in ("user", "password") if groups.get(name)}
    port = int(groups["port"]) if groups["port"] else None
    return Parts(groups["host"].strip("[]"), port, groups.get("database") or None, {**access, **properties})


def _query(text: str | None) -> dict[str, str]:
    return {name.lower(): value for name, value in parse_qsl(text or "", keep_blank_values=True)}


def _pairs(text: str | None, separator: str) -> dict[str, str]:
    pair, closer = (_BRACED_PAIR, "}") if separator == ";" else (_QUOTED_PAIR, "'")
    text, pairs = text or "", {}
    while text.strip(f"{separator} "):
        if not (found := pair.match(text)):
            raise ValueError
        pairs[found[1].lower()] = (
            found[3].strip() if found[2] is None else found[2].replace(closer * 2, closer)
        )
        text = text[found.end() :]
    return pairs


def _take(properties: dict[str, str], *names: str) -> str | None:
    """Remove a property under all its names, and return its value."""
    return next(filter(None, [properties.pop(name, None) for name in names]), None)
