"""What a verification has found, as plain data and in words."""

from __future__ import annotations

import enum
from collections import Counter
from dataclasses import dataclass, field

from seatunnel_core.api import TableId
from seatunnel_core.kit.messages import counted, readable


class Kind(enum.StrEnum):
    """How a target's row fails to match."""

    missing = "missing"
    extra = "extra"
    differing = "differing"


class Cause(enum.StrEnum):
    """Why a target's row fails to match."""

    damage = "damage"
    """No run will deliver it."""
    lag = "lag"
    """The next run will deliver it, or it changed while it was compared."""
    unknown = "lag or damage"


@dataclass
class Outcome:
    """What was found for one target: a table, or a folder of files."""

    sink: str
    tables: list[TableId]
    """The sink's input tables that go to the target."""
    target: str
    skipped: str | None = None
    """Why it was not compared."""
    rows: int = 0
    """How many the job would give."""
    counts: Counter[tuple[Kind, Cause]] = field(default_factory=Counter)
    """The rows that do not match."""
    keys: dict[tuple[Kind, Cause], list[str]] = field(default_factory=dict)
    """The first few keys of each count. There are none if a key is masked, or the table has none."""
    columns: list[str] = field(default_factory=list)
    """Those in which rows differ."""
    unreadable: int = 0
    """The target's rows with a value that its column's type does not allow."""
    mended: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def is_equal(self) -> bool:
        """Whether it was compared, and nothing is wrong."""
        return not (self.skipped or self.counts or self.unreadable)

    def count(self, wanted: Kind | Cause) -> int:
        """How many rows are of this kind, or have this cause."""
        return sum(rows for labels, rows in self.counts.items() if wanted in labels)

    def describe(self) -> str:
        """A line with the verdict, and indented ones with the details."""
        lines = [f"{self.target}: {self._verdict()}"]
        for (kind, cause), rows in self.counts.items():
            keys = self.keys.get((kind, cause), [])
            shown = "; ".join([*keys, "..."] if len(keys) < rows else keys)
            lines.append(f"{rows:,} {kind} ({cause})" + (f": {shown}" if keys else ""))
        if self.columns:
            lines.append(f"columns that differ: {', '.join(self.columns)}")
        return readable("\n  ".join([*lines, *self.notes]))

    def _verdict(self) -> str:
        if self.skipped:
            return f"not compared, since {self.skipped}"
        after = f", after {count_rows(self.mended)} mended" if self.mended else ""
        if self.is_equal:
            return f"equal, {count_rows(self.rows)}{after}"
        counts = [f"{self.count(kind):,} {kind}" for kind in Kind]
        if self.unreadable:
            counts.append(f"{self.unreadable:,} unreadable")
        return f"{', '.join(counts)}, of {count_rows(self.rows)}{after}"


def count_rows(count: int) -> str:
    """A number of rows, in words."""
    return counted(count, "rows")
