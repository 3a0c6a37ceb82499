"""Connects through SQLAlchemy."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

import sqlalchemy as sa

from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.client import EVERY_TABLE, Client, Purpose
from seatunnel_core.api import ConfigError, Dataset, SeaTunnelError, TableId, TransientError


class AlchemyConnection(Connection):
    """A SQLAlchemy connection, made to commit each statement until `begin`, as the others do."""

    _in_transaction = False

    @contextmanager
    def explained(self) -> Iterator[None]:
        with super().explained():
            try:
                yield
            except sa.exc.DBAPIError:
                if not self._in_transaction:
                    self.raw.rollback()
                raise
            if not self._in_transaction:
                self.raw.commit()

    def execute(self, sql: str) -> int:
        with self.explained():
            return int(self.run(sql).rowcount)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.explained():
            self.raw.execute(sa.text(sql), [{f"p{n}": value for n, value in enumerate(row)} for row in rows])

    def rows(self, sql: str) -> list[Sequence[Any]]:
        with self.explained():
            return list(self.run(sql))

    def run(self, sql: str, **options: Any) -> Any:
        """Send a statement as it is, with no parameters, and return SQLAlchemy's result."""
        return self.raw.exec_driver_sql(sql, execution_options={"no_parameters": True, **options})

    def begin(self) -> None:
        self._in_transaction = True

    def commit(self) -> None:
        with self.explained():
            self._in_transaction = False

    def rollback(self) -> None:
        with self.explained():
            self._in_transaction = False
            self.raw.rollback()

    @contextmanager
    def savepoint(self, *, keep: bool = True) -> Iterator[None]:
        with self.explained(), self.raw.begin_nested() as nested:
            yield
            if not keep:
                nested.rollback()


class GenericClient(Client):
    """Connects to a SQLAlchemy URL, with no pool."""

    @cached_property
    def _address(self) -> sa.URL:
        try:
            url = sa.make_url(self.options.url)
        except (sa.exc.ArgumentError, ValueError):
            raise ConfigError("this is neither a JDBC URL nor a SQLAlchemy one.", option="url") from None
        if url.get_backend_name() == "sqlite":
            raise ConfigError("for SQLite, write jdbc:sqlite:shop.db", option="url")
        password = self.options.password.get_secret_value() if self.options.password else None
        return url.set(username=self.options.user, password=password)

    @cached_property
    def engine(self) -> sa.Engine:
        """The engine. Making it imports the driver, and does not connect."""
        try:
            return sa.create_engine(self._address, poolclass=sa.NullPool)
        except ImportError as error:
            raise ConfigError(
                f"the driver is not installed. Run: pip install {error.name}", option="url"
            ) from None
        except sa.exc.NoSuchModuleError:
            problem = (
                f"SQLAlchemy has no dialect {self._address.drivername!r}. Install the package that adds it."
            )
            raise ConfigError(problem, option="url") from None

    @property
    def has_standard_sql(self) -> bool:
        """Whether the database has MERGE and FETCH NEXT."""
        return self.engine.name in ("db2", "mssql", "oracle", "postgresql")

    @property
    def url(self) -> str:
        at = self._address
        return str(sa.URL.create(at.drivername, host=at.host, port=at.port, database=at.database))

    def copy_access(self, other: Self) -> None:
        here = self._address
        self._address = other._address._replace(host=here.host, port=here.port, database=here.database)

    def dataset(self, table: TableId) -> Dataset:
        at = self._address
        backend = self._address.get_backend_name()
        names = (at.database, table.schema, table.name)
        key = tuple(name for name in names if name and EVERY_TABLE not in name) or (backend,)
        path = "/".join(quote(name, safe="") for name in key)
        return Dataset(
            f"{backend}://{at.host or ''}{f':{at.port}' if at.port else ''}/{path}", key, (backend,)
        )

    def connect(self, purpose: Purpose) -> Connection:
        try:
            return AlchemyConnection(self.engine.connect(), self._explain, "")
        except sa.exc.DBAPIError as error:
            reason = _first_line(error)
            lasting = re.search(r"(?i)password|denied|login|authent|does not exist|unknown database", reason)
            kind = ConfigError if lasting else TransientError
            raise kind(
                f"cannot connect to {self.url}: {reason}. Check the url and the account.", option="url"
            ) from None

    def _explain(self, error: Exception) -> SeaTunnelError | None:
        if not isinstance(error, sa.exc.DBAPIError):
            return None
        if error.connection_invalidated:
            return TransientError(f"{self.url}: {_first_line(error)}.")
        if isinstance(error, sa.exc.IntegrityError | sa.exc.DataError):
            reason = "a constraint" if isinstance(error, sa.exc.IntegrityError) else "a column's type"
            return RefusalError(f"{reason} refuses it", str(error.orig))
        return SeaTunnelError(f"{self.url}: {_first_line(error)}.")


def _first_line(error: sa.exc.DBAPIError) -> str:
    return str(error.orig).partition("\n")[0].rstrip(".")
