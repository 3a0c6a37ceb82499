"""Connects through SQLAlchemy, to a URL of its own or to one that is translated from JDBC's."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Self
from urllib.parse import quote

import sqlalchemy as sa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.client import EVERY_TABLE, Client, Purpose
from seatunnel_connectors.jdbc.dialects.generic import firebird
from seatunnel_connectors.jdbc.dialects.generic.connection import (
    AlchemyConnection,
    ConnectionWithoutSavepoints,
    explain,
    reason_of,
)
from seatunnel_connectors.jdbc.dialects.generic.traits import TRAITS, Traits
from seatunnel_connectors.jdbc.dialects.schemes.table import Translated
from seatunnel_connectors.jdbc.dialects.schemes.translation import (
    Translation,
    find_scheme,
    scheme_of_driver,
    translate,
)
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_core.api import ConfigError, Dataset, TableId, TransientError
from seatunnel_core.kit.messages import warn_about_job

_POOL = "seatunnel"
_LASTING = re.compile(
    r"(?i)password|denied|login failed|authent|does not exist|unknown database|no such file|certificate"
    r"|client library|load the driver"
)


class GenericClient(Client):
    """Connects with no pool."""

    @cached_property
    def _translation(self) -> Translation | None:
        found = find_scheme(self.options.url)
        return (
            translate(self.options, found[0], found[1])
            if found and isinstance(found[1], Translated)
            else None
        )

    @property
    def has_exact_names(self) -> bool:
        """Whether names are the database's own, as in JDBC. SQLAlchemy spells Oracle's `ID` as `id`."""
        return self._translation is not None

    @cached_property
    def backend(self) -> str:
        """SQLAlchemy's name for the database."""
        found = find_scheme(self.options.url)
        start = found[1].driver if found and isinstance(found[1], Translated) else self.options.url
        return re.split(r"[+:]", start)[0]

    @property
    def traits(self) -> Traits:
        """What is known of the database's SQL."""
        return TRAITS.get(self.backend, Traits())

    @cached_property
    def address(self) -> sa.URL:
        """The URL for SQLAlchemy, with the credentials."""
        if at := self._translation:
            database = at.database
            if self.traits.database == "several" and isinstance(self.options, JdbcSinkOptions):
                named = self.options.database
                database = database or (named if named and "${" not in named else None)
            query = {
                name: str(value) for name, value in at.arguments.items() if at.scheme.has_connection_string
            }
            return sa.URL.create(at.scheme.driver, at.user, at.password, at.host, at.port, database, query)
        try:
            url = sa.make_url(self.options.url)
        except (sa.exc.ArgumentError, ValueError):
            raise ConfigError("this is neither a JDBC URL nor a SQLAlchemy one.", option="url") from None
        if self.backend == "sqlite":
            raise ConfigError("for SQLite, write jdbc:sqlite:shop.db", option="url")
        password = self.options.password.get_secret_value() if self.options.password else None
        return url.set(username=self.options.user, password=password)

    @cached_property
    def engine(self) -> sa.Engine:
        """The engine. Making it imports the driver, and does not connect."""
        address, at = self.address, self._translation
        arguments = firebird.arguments(address) if self.backend == "firebird" else {}
        if at and not at.scheme.has_connection_string:
            arguments |= at.arguments
        try:
            return _create_engine(address, arguments)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            scheme = scheme_of_driver(address.drivername)
            is_ours = scheme and address.drivername in (scheme.driver, self.backend)
            if packages := scheme.packages if scheme and is_ours else getattr(error, "name", None):
                problem = f"the driver is not installed. Run: pip install {packages}"
            else:
                problem = (
                    f"SQLAlchemy has no dialect {address.drivername!r}. Install the package that adds it."
                )
        except (ValueError, sa.exc.SQLAlchemyError) as error:
            problem = f"the driver does not take this url: {reason_of(error)}."
        raise ConfigError(problem, option="url")

    @property
    def url(self) -> str:
        at = self.address
        return str(sa.URL.create(at.drivername, host=at.host, port=at.port, database=at.database))

    def check_url(self) -> None:
        super().check_url()
        at = self._translation
        if at and at.scheme.instead_of_sink and isinstance(self.options, JdbcSinkOptions):
            message = f"{at.scheme.title} has no transactions to commit a load in, so Jdbc only reads it."
            raise ConfigError(f"{message} {at.scheme.instead_of_sink}", option="url")
        if not at and self.options.properties:
            message = "with a SQLAlchemy URL these are not used. Put the driver's parameters in the url."
            warn_about_job(ConfigError(message, option="properties"))

    def copy_access(self, other: Self) -> None:
        here = self.address
        if other._translation and other.url != self.url:
            # Its arguments may name the server too, and without them a connection could lose its TLS.
            raise ConfigError(
                f"a commit is waiting for {self.url}. Put that url back to finish it.", option="url"
            )
        self._translation = other._translation
        self.address = other.address._replace(host=here.host, port=here.port, database=here.database)

    def dataset(self, table: TableId) -> Dataset:
        at = self.address
        names = (at.database, table.schema or self.schema_named_by(table), table.name)
        key = tuple(name for name in names if name and EVERY_TABLE not in name) or (self.backend,)
        path = "/".join(quote(name, safe="") for name in key)
        server = (at.host or "").replace("\\", "%5C") + (f":{at.port}" if at.port else "")
        return Dataset(f"{self.backend}://{server}/{path}", key, (self.backend,))

    def schema_named_by(self, table: TableId) -> str | None:
        """The table's `database`, where SeaTunnel takes that for a schema."""
        return table.database if self._translation and self.traits.database == "schema" else None

    def connect(self, purpose: Purpose) -> Connection:
        if self._translation and "${" in self.options.url:
            raise ConfigError("a ${...} in the url has no value. Pass it with -i.", option="url")
        engine, traits, timeout = self.engine, self.traits, self.options.timeout
        try:
            raw = _within(timeout, engine.connect)
        except Exception as error:  # a driver may raise those of its transport, or of its C library
            reason = reason_of(error)
            kind = ConfigError if _LASTING.search(reason) else TransientError
            raise kind(
                f"cannot connect to {self.url}: {reason}. Check the url and the account.", option="url"
            ) from None
        reads = purpose in ("read", "describe")
        kind_of_connection = AlchemyConnection if traits.has_savepoints else ConnectionWithoutSavepoints
        connection = kind_of_connection(
            raw, partial(explain, self.url), traits.snapshot or "" if reads else ""
        )
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            if self.backend == "firebird":
                firebird.set_up(raw, timeout, reads=reads)
            for statement in traits.session:
                connection.execute(statement)
            on_failure.pop_all()
        return connection


def _create_engine(address: sa.URL, arguments: dict[str, object]) -> sa.Engine:
    engine = sa.create_engine(address, poolclass=sa.NullPool, pool_logging_name=_POOL, connect_args=arguments)
    # It would log a traceback for each lost connection that it fails to close. The loss itself is reported.
    logging.getLogger(f"sqlalchemy.pool.impl.NullPool.{_POOL}").disabled = True
    if address.drivername == "mssql+mssqlpython" and not address.database:

        @sa.event.listens_for(engine, "do_connect")
        def leave_the_database_out(_: object, __: object, positional: list[str], ___: object) -> None:
            positional[0] = positional[0].replace(";Database=;", ";", 1)  # the driver takes no empty value

    return engine


def _within(seconds: float, connect: Callable[[], sa.Connection]) -> sa.Connection:
    """Connect on another thread, since each driver has its own timeout, and some have none."""
    outcome: Future[sa.Connection] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(connect())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        outcome.add_done_callback(lambda late: None if late.exception() else late.result().close())
        raise TimeoutError(f"it has not answered in {seconds:g} seconds")
    return outcome.result()
