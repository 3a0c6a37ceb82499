"""The errors that users see. Each is one message that says what to change, with no traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from seatunnel_core.api.table_id import TableId
from seatunnel_core.api.words import readable


@dataclass(frozen=True)
class Location:
    """A line of a job file."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Verdict:
    """Provisional. What one rule of a sink has found in all of an epoch's rows of one table."""

    step: str
    table: str
    rule: str
    fault: str = ""
    """What is wrong, or nothing if the rule is met."""
    rows: int | None = None
    """How many rows break it, if it is a rule about single rows."""
    places: Sequence[str] = ()
    """Where a person finds the first few of those."""


class SeaTunnelError(Exception):
    """The job cannot go on, and trying again will not help.

    A plugin gives the message, and the `option` at fault if there is one. The runtime adds the line.
    """

    table: TableId | None = None
    """Set by `about_table` if the fault is one table's alone."""
    rule: str | None = None
    """The name of the sink's rule that is broken, if that is the fault."""
    step: str | None = None
    """The id of the step that raised it. The runtime sets it."""
    verdicts: Sequence[Verdict] = ()
    """Provisional. If rules are broken: one for each rule and table that was judged, the met ones too."""

    def __init__(self, message: str, *, option: str | None = None, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.option = option
        self.location = location

    def __str__(self) -> str:
        return readable(f"{self.location}: {self.message}" if self.location else self.message)


class ConfigError(SeaTunnelError):
    """The job file, or something that it names, has to change."""


class DataError(SeaTunnelError):
    """A row cannot be carried unchanged, or breaks a rule."""


class TransientError(SeaTunnelError):
    """A fault that may pass, such as a lost connection. The subtask is tried again."""


class BadValueError(DataError):
    """A DataError about row `index` (from 0) of the batch in hand.

    Raise it from a transform or a writer that has done nothing with the batch yet. The runtime names the
    table and the row or, unless it is `fatal`, may set the row aside and offer the others again.
    Leave the value itself out of `reason`: it may be private.
    """

    def __init__(self, reason: str, index: int, column: str | None = None, *, fatal: bool = False) -> None:
        super().__init__(reason)
        self.fatal = fatal
        self.index = index
        self.column = column

    def at(self, table: object, row: str) -> DataError:
        """The same fault, placed for a person: `row` reads like "row 7" or "a.csv line 8"."""
        column = f", column {self.column!r}" if self.column else ""
        placed = DataError(f"table {table}{column}, {row}: {self.message}")
        placed.rule = self.rule
        return placed


@contextmanager
def about_table(table: TableId | None) -> Iterator[None]:
    """Mark what is raised inside as this table's fault, so that a job may go on without it.

    The innermost mark holds. None marks it as no single table's.
    """
    try:
        yield
    except Exception as error:
        error.__dict__.setdefault("table", table)
        raise


def suggest(name: str, known: Iterable[str], noun: str | None = None) -> str:
    """A sentence with the likeliest of the `known` names, or else with all of them if `noun` is given."""
    by_folded = {candidate.lower(): candidate for candidate in known}
    if close := difflib.get_close_matches(name.lower(), by_folded, n=1, cutoff=0.7):
        return f" Did you mean {by_folded[close[0]]!r}?"
    return f" The {noun} are: {', '.join(by_folded.values())}." if noun and by_folded else ""
