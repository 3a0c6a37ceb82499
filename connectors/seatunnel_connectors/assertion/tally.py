"""What the Assert sink counts: each table's rows, and those that break the rules of each column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from seatunnel_core.api import TableId
from seatunnel_core.kit import Places
from seatunnel_core.kit.messages import counted

_MOST_PLACES = 5


class Breaches(BaseModel):
    """The rows that break the rules of one column."""

    rows: int = 0
    by_demand: Counter[str] = Counter()
    """By the wording of each demand, the rows that fail it. One row may fail several."""
    places: list[str] = []

    def note(self, failing: Mapping[str, pa.BooleanArray], places: Places | None) -> None:
        """Add a batch, given the rows that fail each demand."""
        rows = pc.indices_nonzero(reduce(pc.or_, failing.values()))
        self.rows += len(rows)
        self.by_demand.update({demand: mask.true_count for demand, mask in failing.items()})
        if places:
            self.places += map(places.of, rows[: _MOST_PLACES - len(self.places)].to_pylist())

    def add(self, other: Breaches) -> None:
        """Add what another writer has found."""
        self.rows += other.rows
        self.by_demand.update(other.by_demand)
        self.places = [*self.places, *other.places][:_MOST_PLACES]

    def describe(self, table: TableId, column: str) -> str:
        """What is wrong, or nothing if no row breaks a rule."""
        if not self.rows:
            return ""
        verb = "breaks" if self.rows == 1 else "break"
        subject = f"table {table}, column {column!r}: {counted(self.rows, 'rows')} {verb}"
        if len(self.by_demand) == 1:
            return f"{subject} the rule {next(iter(self.by_demand))}"
        parts = (f"{demand} ({counted(rows, 'rows')})" for demand, rows in self.by_demand.items())
        return f"{subject} the rules {' and '.join(parts)}"


class Tally(BaseModel):
    """What has been counted of one table. A writer's commit info is a list of these."""

    table: TableId
    rows: int = 0
    columns: dict[str, Breaches] = {}

    def breaches(self, column: str) -> Breaches:
        """The count for one column, which starts empty."""
        return self.columns.setdefault(column, Breaches())

    def add(self, other: Tally) -> None:
        """Add what another writer has counted."""
        self.rows += other.rows
        for column, breaches in other.columns.items():
            self.breaches(column).add(breaches)
