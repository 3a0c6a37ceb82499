"""Finds the dialect for a URL, among those that installed packages have registered."""

from __future__ import annotations

import re

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.schemes import translation
from seatunnel_connectors.jdbc.dialects.schemes.table import ROUTES, Relative
from seatunnel_connectors.jdbc.options import ConnectionOptions
from seatunnel_core.api import ConfigError, JobContext
from seatunnel_core.kit import entry_points

GROUP = "seatunnel.dialects"
"""The entry point group. An entry's name is what follows `jdbc:` in a URL."""


def dialect_for(options: ConnectionOptions, job: JobContext) -> Dialect:
    """The dialect that the options' URL asks for: its own, that of a relative, or else the general one."""
    registered = entry_points.registered(GROUP)
    name = _scheme_name(options.url)
    if name in registered:
        dialect_class: type[Dialect] = entry_points.load(registered[name], "dialect")
        return dialect_class(options, job)
    found = translation.find_scheme(options.url)
    if found and isinstance(found[1], Relative):
        return dialect_for(translation.as_relative(options, found[0], found[1]), job)
    if found or re.match(r"[\w+]+://", options.url):
        from seatunnel_connectors.jdbc.dialects.generic.dialect import GenericDialect  # slow to import

        return GenericDialect(options, job)
    problem = f"there is no dialect for jdbc:{name}:" if name else "this is not a JDBC URL"
    known = ", ".join(f"jdbc:{one}:" for one in registered)
    advice = ROUTES.get(name) or (
        "If the database has a dialect for SQLAlchemy, install that and use its URL. Otherwise start the url "
        f"with {known} or another scheme in docs/connectors/other-databases.md."
    )
    raise ConfigError(f"{problem}. {advice}", option="url")


def caveat_for(options: ConnectionOptions) -> str | None:
    """As `Plugin.get_caveat`. A package that brings its own dialect answers for it."""
    is_taken = _scheme_name(options.url) in entry_points.registered(GROUP)
    return None if is_taken and translation.find_scheme(options.url) else translation.caveat(options)


def _scheme_name(url: str) -> str:
    found = re.match(r"jdbc:([\w-]+):", url)
    return found[1].lower() if found else ""


def dialect_at(url: str, current: Dialect) -> Dialect:
    """The dialect for the URL that a commit was stored with, using the job's current credentials."""
    earlier = dialect_for(current.options.model_copy(update={"url": url}), current.job)
    if type(earlier) is type(current):
        earlier.client.copy_access(current.client)
    return earlier
