"""A SQLAlchemy connection in the shape of ours, and its errors in our terms."""

from __future__ import annotations

import datetime as dt
import random
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_core.api import SeaTunnelError, TransientError

_UNFIT = "a column's type refuses it"
_CONFLICT = "update conflicts with concurrent update"
_CONFLICT_SECONDS = 10
_PASSING = re.compile(r"(?i)deadlock|lock time-?out|lock conflict|is in use")


class AlchemyConnection(Connection):
    """A SQLAlchemy connection, made to commit each statement until `begin`, as the others do."""

    _in_transaction = False

    @contextmanager
    def explained(self) -> Iterator[None]:
        with super().explained():
            try:
                yield
                if not self._in_transaction:
                    self.raw.commit()
            except sa.exc.DBAPIError:
                if not self._in_transaction:
                    self.raw.rollback()
                    # SQLAlchemy takes a failed commit for ended. Firebird, which runs DDL then, does not.
                    with suppress(Exception):
                        if not self.raw.invalidated:
                            self.raw.dialect.do_rollback(self.raw.connection)
                raise

    def execute(self, sql: str) -> int:
        give_up = time.monotonic() + _CONFLICT_SECONDS
        while True:
            try:
                with self.explained():
                    return int(self.run(sql).rowcount)
            except TransientError as error:
                # Writers that create their stages side by side collide in Firebird's catalog.
                if self._in_transaction or _CONFLICT not in error.message or time.monotonic() > give_up:
                    raise
            time.sleep(random.uniform(0, 0.2))

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        parameters = [{f"p{n}": value for n, value in enumerate(row)} for row in rows]
        statement = sa.text(sql)
        if (
            self.raw.dialect.name == "oracle"
        ):  # whose driver would send a datetime as a DATE, with no fraction
            timed = {
                name for row in parameters for name, cell in row.items() if isinstance(cell, dt.datetime)
            }
            statement = statement.bindparams(*(sa.bindparam(name, type_=sa.TIMESTAMP()) for name in timed))
        with self.explained():
            try:
                self.raw.execute(statement, parameters)
            except (ValueError, OverflowError) as error:  # some drivers check a value before they send it
                raise RefusalError(_UNFIT, str(error)) from None

    def rows(self, sql: str) -> list[Sequence[Any]]:
        with self.explained():
            return list(self.run(sql))

    def run(self, sql: str, **options: Any) -> Any:
        """Send a statement as it is, with no parameters, and return SQLAlchemy's result."""
        return self.raw.exec_driver_sql(sql, execution_options={"no_parameters": True, **options})

    def type_codes(self, sql: str) -> list[Any]:
        """The driver's code for the type of each of a query's columns."""
        with self.explained(), closing(self.run(sql)) as result:
            return [column[1] for column in result.cursor.description]

    def begin(self) -> None:
        self._in_transaction = True
        if self._begin:
            self.execute(self._begin)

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


class ConnectionWithoutSavepoints(AlchemyConnection):
    """A connection to a database that cannot undo a part of a transaction."""

    savepoints = None


def explain(url: str, error: Exception) -> SeaTunnelError | None:
    """Our error for one of SQLAlchemy's. Some drivers tell faults apart only by their SQLSTATE."""
    if isinstance(error, sa.exc.PendingRollbackError):
        return TransientError(f"{url}: the connection was lost.")
    # Drivers that speak HTTP connect only for a statement.
    if isinstance(error, OSError) or "Connection" in type(getattr(error, "orig", None)).__name__:
        return TransientError(f"cannot connect to {url}: {reason_of(error)}.")
    if not isinstance(error, sa.exc.DBAPIError):
        return None
    state, reason = str(getattr(error.orig, "sqlstate", "")), reason_of(error)
    if error.connection_invalidated or state.startswith(("08", "40")) or _PASSING.search(reason):
        return TransientError(f"{url}: {reason}.")
    if isinstance(error, sa.exc.IntegrityError) or state.startswith("23"):
        return RefusalError("a constraint refuses it", str(error.orig))
    if isinstance(error, sa.exc.DataError) or state.startswith("22"):
        return RefusalError(_UNFIT, str(error.orig))
    return SeaTunnelError(f"{url}: {reason}.")


def reason_of(error: BaseException) -> str:
    """A driver's message as one line: its first, with any that go on from it after a dash or a colon."""
    first, *others = str(getattr(error, "orig", error)).splitlines() or [type(error).__name__]
    rest = (line for line in others if line.startswith("-") or first.endswith(":"))
    return ": ".join(line.strip("-.: ") for line in [first, *rest])
