"""The role of a sink that judges its rules over a whole epoch, and not only up to the first broken one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from seatunnel_core.api import Json, TableId


@dataclass(frozen=True)
class Finding:
    """What one rule has found in one table. The gate makes a Verdict of it."""

    table: TableId
    rule: str
    fault: str = ""
    """What is wrong, in a clause that names the table, or nothing if the rule is met."""
    rows: int | None = None
    places: Sequence[str] = ()
    option: str | None = None
    """Where the job file states the rule."""
    is_tables_own: bool = True
    """Whether the other tables may commit without this one."""


class JudgesRules(ABC):
    """A sink whose writers keep a tally of the rows that break its rules.

    A writer adds a whole batch to its tally. If a row of it breaks a rule, it then raises a fatal
    BadValueError that has the `rule`. From there on the job's other sinks get no rows, and this one gets the
    rest of the epoch.
    """

    @abstractmethod
    def judge(self, infos: Sequence[Json]) -> Sequence[Finding]:
        """A finding for each rule and table, from the tallies that the writers' `prepare_commit` gave."""
