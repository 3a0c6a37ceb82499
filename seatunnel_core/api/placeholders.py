"""`${table_name}` and its kin, which a sink fills in for each table."""

from __future__ import annotations

import re
from typing import Any

from seatunnel_core.api.table import Table
from seatunnel_core.api.table_id import TableId

_PLACEHOLDER = re.compile(r"\$\{(\w+)(?::([^}]*))?\}")


def fill_placeholders(value: Any, table: Table) -> Any:
    """Fill a string, or a list of strings. What is not a placeholder, or names a missing key, stays."""
    if not (isinstance(value, list) or type(value) is str) or "${" not in str(value):
        return value
    known = _values(table)

    def fill(match: re.Match[str]) -> str:
        if match[1] not in known:
            return match[0]
        found = known[match[1]]
        missing = match[0] if isinstance(found, tuple) else ""
        text = ",".join(found) if isinstance(found, tuple) else found
        return text or (missing if match[2] is None else match[2].strip())

    if isinstance(value, list):
        whole = _PLACEHOLDER.fullmatch(str(value[0])) if len(value) == 1 else None
        if whole and isinstance(names := known.get(whole[1]), tuple) and names:
            return list(names)
        return [fill_placeholders(item, table) for item in value]
    return _PLACEHOLDER.sub(fill, value)


def _values(table: Table) -> dict[str, str | tuple[str, ...] | None]:
    return {
        "database_name": table.id.database,
        "schema_name": table.id.schema,
        "table_name": table.id.name,
        "schema_full_name": ".".join(filter(None, (table.id.database, table.id.schema))),
        "table_full_name": str(table.id),
        "primary_key": table.key(),
        "unique_key": table.key("UNIQUE_KEY"),
        "field_names": tuple(table.names),
    }


PLACEHOLDER_NAMES = frozenset(_values(Table(TableId(""))))
