"""Writes dates and times in the patterns that a sink's options give."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.dates import from_iso
from seatunnel_connectors.formats.options import WriteOptions, pattern_for
from seatunnel_core.kit.arrays import as_lists, regroup
from seatunnel_core.kit.text import concat, render_text


def spell_dates(array: pa.Array, options: WriteOptions) -> pa.Array:
    """The array with its dates and times, at any depth, as text in the patterns that the options give."""
    kind = array.type
    if not (options.date_format or options.datetime_format or options.time_format):
        return array
    if pa.types.is_struct(kind):
        fields = [spell_dates(member, options) for member in array.flatten()]
        return pa.StructArray.from_arrays(fields, [field.name for field in kind], mask=array.is_null())
    if pa.types.is_nested(kind):
        members = spell_dates(as_lists(array).flatten(), options)
        lists = regroup(as_lists(array), members)
        return lists.view(pa.map_(*(f.type for f in members.type))) if pa.types.is_map(kind) else lists
    if not (pattern := pattern_for(options, kind)):
        return array
    text = render_text(array)
    whole = concat("1970-01-01 ", text) if pa.types.is_time(kind) else text
    # A pattern cannot spell `infinity`, a fifth digit of the year or 24:00, so those stay as they are.
    fits = pc.match_substring_regex(whole, r"^\d{4}-\d\d-\d\d($| ([01]\d|2[0-3]):)")
    if not fits.false_count:
        return from_iso(whole, pattern)
    return pc.coalesce(from_iso(pc.if_else(fits, whole, None), pattern), text)
