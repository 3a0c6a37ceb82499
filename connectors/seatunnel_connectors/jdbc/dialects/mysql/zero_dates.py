"""The URL's `zeroDateTimeBehavior`, which says what to read for a date that is all zeros."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc.dialects.base.client import Client
from seatunnel_connectors.jdbc.dialects.base.server import ServerClient
from seatunnel_core.api import Column, ConfigError

TO_NULL = "converttonull"
_ROUND = "round"
_ZERO = r"^0000-00-00( 00:00:00(\.0+)?Z?)?$"


def behavior(client: Client) -> str | None:
    """What the URL asks for, or None to leave such dates as they are. Raises ConfigError for a wrong word."""
    assert isinstance(client, ServerClient)
    given = client.address.parameters.get("zerodatetimebehavior", "exception")
    asked = given.lower().replace("_", "")
    if asked not in (TO_NULL, _ROUND, "exception") and "${" not in given:
        raise ConfigError(
            f"zeroDateTimeBehavior is {given!r}. Make it CONVERT_TO_NULL, ROUND or EXCEPTION.", option="url"
        )
    return asked if asked in (TO_NULL, _ROUND) else None


def is_dated(column: Column) -> bool:
    """Whether a column of a MySQL source is a date, a datetime or a timestamp, whatever it is read as."""
    return bool(column.native_type and column.native_type[1].startswith(("date", "timestamp")))


def replaced(text: pa.StringArray, client: Client) -> pa.StringArray:
    """Dates as the server spells them, with what the URL asks for in the place of each zero."""
    if not (asked := behavior(client)):
        return text
    instead = None if asked == TO_NULL else pc.replace_substring(text, "0000-00-00", "0001-01-01")
    return pc.if_else(pc.match_substring_regex(text, _ZERO), instead, text)
