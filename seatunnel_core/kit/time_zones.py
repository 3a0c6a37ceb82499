"""Converts between wall times and instants, also after 2037, where Arrow knows no summer time."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

_UTC = ("UTC", "Etc/UTC")
_LATE = dt.datetime(2037, 12, 1)


def to_wall_times(instants: pa.Array, zone: str) -> pa.Array:
    """What the clocks of a zone show at these instants."""
    unit, rules = instants.type.unit, ZoneInfo(zone)
    in_utc = instants.cast(pa.timestamp(unit))
    if zone in _UTC:
        return in_utc
    walls = pc.local_timestamp(instants.cast(pa.timestamp(unit, zone)))
    return _mended(walls, in_utc, lambda at: rules.fromutc(at.replace(tzinfo=rules)).replace(tzinfo=None))


def to_instants(walls: pa.Array, zone: str) -> pa.Array:
    """The instants at which the clocks of a zone show these times: the earlier, if there are two.

    Raises ValueError for a time that a change of the clocks skips.
    """
    kind, rules = pa.timestamp(walls.type.unit, "UTC"), ZoneInfo(zone)
    if zone in _UTC:
        return walls.cast(kind)

    def in_utc(wall: dt.datetime) -> dt.datetime:
        instant = wall.replace(tzinfo=rules).astimezone(dt.UTC)
        if instant.astimezone(rules).replace(tzinfo=None) != wall:
            raise ValueError("there is no such time")
        return instant.replace(tzinfo=None)

    instants = pc.assume_timezone(walls, zone, ambiguous="earliest")
    return _mended(instants.cast(walls.type), walls, in_utc).cast(kind)


def _mended(result: pa.Array, given: pa.Array, shift: Callable[[dt.datetime], dt.datetime]) -> pa.Array:
    """`result`, with the late ones of `given` shifted anew. Clocks change only on a quarter of an hour."""
    is_late = pc.greater(given, pa.scalar(_LATE, given.type)).fill_null(False)
    if not is_late.true_count:
        return result
    late = given.filter(is_late)
    quarters = pc.floor_temporal(late, 15, "minute").cast(pa.timestamp("s")).dictionary_encode()
    offsets = pa.array(
        [shift(at) - at for at in quarters.dictionary.to_pylist()], pa.duration(given.type.unit)
    )
    return pc.replace_with_mask(result, is_late, pc.add_checked(late, offsets.take(quarters.indices)))
