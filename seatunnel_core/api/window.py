"""The span of time that one run of a partitioned job loads."""

from __future__ import annotations

import itertools
import os
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api.errors import BadValueError
from seatunnel_core.api.table import Column
from seatunnel_core.api.values.convert import convert

WINDOW_VARIABLE = re.compile(r"\$\{partition_(key|start|end|year|month|day|hour)\}")


@dataclass(frozen=True)
class Window:
    """The span of one partition, from `start` up to but not including `end`, in the job's time zone."""

    key: str
    start: datetime
    end: datetime
    column: str | None = None
    """The column that tells which window a row of a table belongs to."""

    @property
    def is_hourly(self) -> bool:
        """Whether it is an hour long, and not a day or more."""
        return self.end - self.start < timedelta(hours=2)

    def fill(self, text: str) -> str:
        """Put in `${partition_key}` and its kin."""
        forms = {"start": "%Y-%m-%d %H:%M:%S", "year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}
        values = {name: self.start.strftime(form) for name, form in forms.items()}
        values |= {"key": self.key, "end": self.end.strftime(forms["start"])}
        return WINDOW_VARIABLE.sub(lambda match: values[match[1]], text)

    def is_named_by(self, text: str) -> bool:
        """Whether `text` is filled in differently for every window of this length."""
        used = set(WINDOW_VARIABLE.findall(text))
        needed = {"year", "month"}
        if self.end - self.start < timedelta(days=27):
            needed.add("day")
        if self.is_hourly:
            needed.add("hour")
        return bool(used & {"key", "start", "end"}) or used >= needed

    def check_rows(self, times: pa.Array, column: str) -> None:
        """Raise BadValueError for a row outside the window, which no later run of it would replace."""
        zone = getattr(times.type, "tz", None)
        start, end = (moment if zone else moment.replace(tzinfo=None) for moment in (self.start, self.end))
        times = (
            times if pa.types.is_timestamp(times.type) else convert(times, Column(column, pa.timestamp("us")))
        )
        inside = pc.and_(
            pc.greater_equal(times, pa.scalar(start, times.type)), pc.less(times, pa.scalar(end, times.type))
        )
        if (inside := inside.fill_null(False)).false_count:
            reason = f"the row is not in the partition {self.key}. Make the source read only that window."
            raise BadValueError(reason, inside.index(False).as_py(), column)


def above_partitions(path: str) -> PurePath:
    """A path up to the first part that depends on the window."""
    parts = PurePath(os.path.normpath(path)).parts
    return PurePath(*itertools.takewhile(lambda part: not WINDOW_VARIABLE.search(part), parts))
