"""The events that take a table from one set of columns to the next.

No log tells what DDL did to the rows that were already there. So only changes that are known to leave them
alone are passed on as they are. After any other, the table is copied again.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

import pyarrow as pa

from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.position import native_of
from seatunnel_connectors.jdbc import narrowing
from seatunnel_core.api import Column, DataError, SchemaChange, Table

_GROWING = (
    ("varchar", "tinytext", "text", "mediumtext", "longtext"),
    ("character varying", "text"),
    ("varbinary", "tinyblob", "blob", "mediumblob", "longblob"),
)
_LABEL = r"'(?:[^']|'')*'"


def keeps_rows(database: Database, old: Table, new: Table, origins: Mapping[str, str]) -> bool:
    """Whether a change of columns is known to leave a table's rows as they were.

    `origins` has the old name of each column that is not new.
    """
    if tuple(origins.get(name) for name in new.key()) != old.key():
        return False
    pairs = [(old.column(origin), new.column(name)) for name, origin in origins.items()]
    retyped = [pair for pair in pairs if not _is_same_type(database, *pair)]
    # With no key, a row is found by the spelling of its values, which a wider type may change.
    return not retyped or (bool(old.key()) and all(_widens(database, *pair) for pair in retyped))


def _is_same_type(database: Database, old: Column, new: Column) -> bool:
    if old.type != new.type:
        return False
    if pa.types.is_integer(old.type):  # MariaDB's catalog has a display width, which its log leaves out
        bare_type = database.dialect.types.bare_type
        return bare_type(native_of(old)) == bare_type(native_of(new))
    return old.native_type == new.native_type


def _widens(database: Database, old: Column, new: Column) -> bool:
    before, after = native_of(old), native_of(new)
    if any(test(old.type) and test(new.type) for test in (pa.types.is_integer, pa.types.is_decimal)):
        return not narrowing.problem(database.dialect, old, after)
    if old.type != new.type or before.partition(" COLLATE ")[2] != after.partition(" COLLATE ")[2]:
        return False
    if labels := re.findall(_LABEL, before):
        return not before.startswith("set(") and set(labels) <= set(re.findall(_LABEL, after))
    name, size = _parse(before, database.default_size)
    new_name, new_size = _parse(after, database.default_size)
    if name == new_name:
        return name.startswith(("var", "character varying", "time", "datetime")) and size <= new_size
    return any(name in names and new_name in names[names.index(name) :] for names in _GROWING)


def _parse(native: str, default_size: float) -> tuple[str, float]:
    size = re.search(r"\((\d+)\)", native)
    return re.sub(r"\(\d+\)| COLLATE .*", "", native), int(size[1]) if size else default_size


def schema_changes(old: Table, new: Table, origins: Mapping[str, str]) -> list[SchemaChange]:
    """The events that lead from one set of columns to the next.

    Drops come first and alone, since a new column may take the name of a dropped one.
    """
    kept = old.select([name for name in old.names if name in origins.values()])
    renamed = {origin: name for name, origin in origins.items() if origin != name}
    changes = [SchemaChange(kept)] if kept.names != old.names else []
    return changes + ([SchemaChange(new, renamed)] if renamed or new != kept else [])


def origins_when_empty(old: Table, new: Table) -> dict[str, str]:
    """The old name of each column that stays when a table is copied again.

    A column stays by its name, whatever its type. Raises DataError if the key has changed.
    """
    keys = dict(zip(new.key(), old.key(), strict=False))
    moved = any(a != b and (a in old.names or b in new.names) for a, b in keys.items())
    if moved or len(new.key()) != len(old.key()):
        raise DataError(
            f"the key of table {old.id} has changed from ({', '.join(old.key())}) "
            f"to ({', '.join(new.key())}). Drop its copies at the sinks, and run with --full-refresh."
        )
    return {name: name for name in new.names if name in old.names} | keys
