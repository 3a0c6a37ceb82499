"""Values to text and back, a column at a time, with nothing lost either way."""

from seatunnel_core.api.values.text import (
    concat,
    holds_any,
    parse_text,
    render_text,
    render_uuids,
    text_bytes,
)
from seatunnel_core.api.values.time_text import render_periods

__all__ = ["concat", "holds_any", "parse_text", "render_periods", "render_text", "render_uuids", "text_bytes"]
