"""What the clients of database servers share: URLs of the form `host:port/database`, and late drivers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from seatunnel_connectors.jdbc.dialects.base.client import EVERY_TABLE, Client
from seatunnel_core.api import (
    ConfigError,
    Dataset,
)
from seatunnel_core.kit.messages import warn_about_job


@dataclass(frozen=True)
class Address:
    """A server, a database on it and the credentials, from a URL and the options. Its text has no secret."""

    host: str
    port: int
    database: str
    user: str | None
    password: str | None
    parameters: Mapping[str, str]
    """The Java driver's, by lower-case name. Those that we do not know change no data."""

    def is_on(self, parameter: str) -> bool:
        """Whether a parameter, named in lower case, is set to true."""
        return self.parameters.get(parameter, "").lower() in ("true", "yes")

    def time_zone(self) -> str | None:
        """The zone that the URL asks for, by any of the Java drivers' spellings."""
        given = self.parameters
        named = (given.get(name) for name in ("servertimezone", "connectiontimezone", "timezone"))
        settings = f"{given.get('options', '')} {given.get('sessionvariables', '')}"
        setting = re.search(r"(?i)time_?zone\s*=\s*'?([^\s,;']+)", settings)
        return next(filter(None, named), setting[1] if setting else None)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def driver(module: str, extra: str) -> Any:
    """Import a driver. If it is missing, the error names the extra that installs it."""
    try:
        return import_module(module)
    except ImportError:
        command = f"pip install 'seatunnel-dagster[{extra}]'"
        raise ConfigError(f"the driver {module} is not installed. Run: {command}", option="url") from None


class ServerClient(Client):
    """A client for URLs such as `jdbc:postgresql://localhost:5432/shop?ssl=true`."""

    scheme: ClassVar[str]
    """What follows `jdbc:` in a stored URL, and starts a dataset's URI."""
    default_port: ClassVar[int]
    icon: ClassVar[str]

    @cached_property
    def address(self) -> Address:
        """The parsed URL. The options' user and password win over the URL's own."""
        options = self.options
        try:
            # A variable with no value yet may stand for the port.
            url = urlsplit(re.sub(r":\$\{\w+\}(?=/|$)", "", options.url.removeprefix("jdbc:")))
            host, port = url.hostname, url.port or self.default_port
        except ValueError:
            host = None
        if not host or "," in host:
            example = f"jdbc:{self.scheme}://localhost:{self.default_port}/shop"
            raise ConfigError(f"the url must name one host, as in {example}", option="url")
        given = {**dict(parse_qsl(url.query)), **options.properties}
        parameters = {name.lower(): value for name, value in given.items()}
        password = options.password.get_secret_value() if options.password else parameters.get("password")
        return Address(
            host,
            port,
            unquote(url.path[1:]),
            options.user or parameters.get("user") or (url.username and unquote(url.username)),
            password or (url.password and unquote(url.password)),
            parameters,
        )

    @property
    def url(self) -> str:
        return f"jdbc:{self.scheme}://{self.address}/{quote(self.address.database, safe='')}"

    def copy_access(self, other: Self) -> None:
        here = self.address
        self.address = replace(other.address, host=here.host, port=here.port, database=here.database)

    def check_url(self) -> None:
        zone = self.address.time_zone()
        if zone and not re.fullmatch(r"(?i)(etc/)?(utc|gmt|z)?([-+ ]?0?0(:?00)?)?", zone):
            message = (
                f"the time zone {zone!r} is not used: every session runs in UTC. So a time in a query is "
                "taken for UTC, and an instant that goes into a column with no zone becomes its UTC time. "
                "Convert such values in a query, and take the zone out of the url."
            )
            warn_about_job(ConfigError(message, option="url"))

    def check_filled(self) -> None:
        """Raise if the URL still has a variable, as it may until a connection is needed."""
        if "${" in self.options.url:
            raise ConfigError("a ${...} in the url has no value. Pass it with -i.", option="url")

    def dataset_at(self, *names: str | None) -> Dataset:
        """The dataset for a database, a schema and a table on this server, as far as they are given."""
        key = tuple(name for name in names if name and EVERY_TABLE not in name) or (self.address.host,)
        path = "/".join(quote(name, safe="") for name in key)
        return Dataset(f"{self.scheme}://{self.address}/{path}", key, (self.icon,), table_name=".".join(key))
