"""Rows that a step cannot carry: how they are found, and how they are told of."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from seatunnel_core.api.errors import BadValueError, DataError
from seatunnel_core.api.table_id import TableId

_GoodT = TypeVar("_GoodT")
_BadT = TypeVar("_BadT")


@dataclass(frozen=True)
class BadRow:
    """A row that cannot be parsed or converted. A source emits it in the row's place, and the job decides."""

    table: TableId
    origin: str
    """Where a person can find it: "a.csv line 8", "topic t partition 0 offset 41"."""
    reason: str
    """What is wrong and what to change, without the value."""
    column: str | None = None
    raw: str | None = None
    """The row as it came. It is never logged."""
    skip: bool = False
    """The source's own options say to skip such rows, so it is only counted."""
    origin_has_key: bool = False
    """Provisional. Whether `origin` quotes the row's key, which a job with a Mask then does not show."""

    def as_error(self) -> DataError:
        """The error with which this row fails a job."""
        return BadValueError(self.reason, 0, self.column).at(self.table, self.origin)


def sift(
    count: int, attempt: Callable[[int, int], _GoodT], refuse: Callable[[int, BadValueError], _BadT]
) -> Iterator[_GoodT | _BadT]:
    """Sort `count` rows into runs of good ones and single bad ones, and yield an outcome for each, in order.

    It calls `attempt(start, stop)` on a run and `refuse(row, error)` on a bad row. `attempt` raises
    BadValueError, with an index from `start`, and then has done nothing.
    """
    todo: list[tuple[int, int] | tuple[int, BadValueError]] = [(0, count)]
    while todo:
        start, stop = todo.pop()
        if isinstance(stop, BadValueError):
            yield refuse(start, stop)
        elif start < stop:
            try:
                result = attempt(start, stop)
            except BadValueError as error:
                row = start + error.index
                if error.fatal:  # nothing more is tried, so a sink may have sent the rows before it
                    refuse(row, error)
                    raise
                middle = (row + 1 + stop) // 2  # in halves, so that many bad rows do not cost a pass each
                todo += [(middle, stop), (row + 1, middle), (row, error), (start, row)]
            else:
                yield result
