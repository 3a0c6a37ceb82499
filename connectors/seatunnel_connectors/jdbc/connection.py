"""One shape for every driver's connection, with its errors turned into ours."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Self, TypeVar

from seatunnel_core.api import DataError, SeaTunnelError, TransientError

_T = TypeVar("_T")


class RefusalError(DataError):
    """The database refused a row, as opposed to the statement."""

    def __init__(self, message: str, context: str = "") -> None:
        super().__init__(message)
        self.context = context
        """The driver's own words, which may name the column. They may hold values, so are never shown."""


class Connection:
    """Each statement commits by itself until `begin`. Closing rolls back."""

    def __init__(self, raw: Any, explain: Callable[[Exception], SeaTunnelError | None], begin: str) -> None:
        self.raw = raw
        self._explain = explain
        self._begin = begin

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if ours := self._explain(error):
                raise ours from None
            raise

    def execute(self, sql: str) -> int:
        """Returns how many rows it changed."""
        with self.explained(), closing(self.raw.cursor()) as cursor:
            cursor.execute(sql)
            return int(cursor.rowcount)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.explained(), closing(self.raw.cursor()) as cursor:
            cursor.executemany(sql, rows)

    def rows(self, sql: str) -> list[Sequence[Any]]:
        with self.explained(), closing(self.raw.cursor()) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def value(self, sql: str) -> Any:
        """The first value of a result, or None if it has no rows."""
        return next((row[0] for row in self.rows(sql)), None)

    def begin(self) -> None:
        self.execute(self._begin)

    def commit(self) -> None:
        self.execute("COMMIT")

    def rollback(self) -> None:
        self.execute("ROLLBACK")

    @contextmanager
    def savepoint(self, *, keep: bool = True) -> Iterator[None]:
        """Undoes its body if that fails, so that the transaction can go on."""
        self.execute("SAVEPOINT attempt")
        try:
            yield
        except SeaTunnelError:
            # A lost connection or a deadlock has taken the savepoint with it.
            with suppress(SeaTunnelError):
                self.execute("ROLLBACK TO SAVEPOINT attempt")
                self.execute("RELEASE SAVEPOINT attempt")
            raise
        if not keep:
            self.execute("ROLLBACK TO SAVEPOINT attempt")
        self.execute("RELEASE SAVEPOINT attempt")

    def close(self) -> None:
        with suppress(Exception):  # some drivers refuse to close what is already broken
            self.raw.close()


def ensure(find: Callable[[], _T | None], create: Callable[[], object]) -> _T | None:
    """Create what `find` does not find. Returns it if it was there, or if another session was quicker.

    IF NOT EXISTS will not do: it asks for the right to create, and in PostgreSQL fails when two race.
    """
    if found := find():
        return found
    try:
        create()
    except TransientError:
        raise
    except SeaTunnelError:
        if found := find():
            return found
        raise
    return None
