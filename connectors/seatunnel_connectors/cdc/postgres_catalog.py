"""PostgreSQL's tables, and what its catalog tells of their past.

A table's marks: its `oid`; its entry in the publication; its `files`, which a rewrite replaces; the `numbers`
and `types` of its columns; the `last` number given out; and the columns that a default has `filled`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from seatunnel_connectors.cdc.position import Tracked
from seatunnel_connectors.jdbc.connection import Connection
from seatunnel_connectors.jdbc.postgres import PostgresDialect
from seatunnel_core.api import Json, TableId

_MOST_DROPS = 10


@dataclass(frozen=True)
class Attribute:
    number: int
    name: str
    type: list[int]
    is_dropped: bool
    is_generated: bool
    comment: str | None
    age: int
    """How many transactions began between the one that last changed it and a given one."""


@dataclass(frozen=True)
class Relation:
    """A table's columns, as the log gives them before its rows."""

    names: list[str]
    types: list[list[int]]
    identity: frozenset[str] | None
    """The columns that a removal carries. None for all."""


def find(dialect: PostgresDialect, connection: Connection, table: TableId) -> int | None:
    oid: int | None = connection.value(f"""
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p')
            AND nspname = {dialect.literal(table.schema or "")}
            AND relname = {dialect.literal(table.name)}""")
    return oid


def family(oid: int) -> str:
    """Selects the table's id and those of its partitions."""
    return f"SELECT {oid}::oid UNION SELECT relid FROM pg_partition_tree({oid})"


def attributes(connection: Connection, oid: int, xid: int = 3) -> list[Attribute]:
    rows = connection.rows(f"""
        SELECT attnum, attname, ARRAY[atttypid::bigint, atttypmod], attisdropped, attgenerated <> '',
            col_description(attrelid, attnum), age(xmin)::bigint - age('{xid}'::xid)
        FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 ORDER BY attnum""")
    return [Attribute(*row) for row in rows]


def storage(connection: Connection, oid: int) -> Json:
    """The marks that tell if rows have changed with no entry in the log."""
    files = connection.rows(
        f"SELECT oid, relfilenode FROM pg_class WHERE oid IN ({family(oid)}) AND relkind = 'r'"
    )
    filled = connection.rows(f"""
        SELECT attnum FROM pg_attribute WHERE attrelid = {oid} AND attname IN (
            SELECT attname FROM pg_attribute WHERE attrelid IN ({family(oid)}) AND atthasmissing)
        ORDER BY 1""")
    return {"files": {str(part): file for part, file in files}, "filled": [number for (number,) in filled]}


def key(connection: Connection, oid: int) -> list[str]:
    """The columns that a removal carries, or else the primary key. A deferrable one may repeat a value."""
    rows = connection.rows(f"""
        SELECT attname FROM (
            SELECT indkey, indnkeyatts FROM pg_index WHERE indrelid = {oid} AND indimmediate
                AND (indisreplident OR indisprimary) ORDER BY indisreplident DESC LIMIT 1) i,
            unnest(indkey) WITH ORDINALITY k(number, place)
        JOIN pg_attribute ON attrelid = {oid} AND attnum = number
        WHERE place <= indnkeyatts ORDER BY place""")
    return [name for (name,) in rows]


def origins(old: Tracked, now: Tracked) -> dict[str, str] | None:
    before, after = old.marks, now.marks
    if (before["oid"], before["entry"]) != (after["oid"], after["entry"]):
        return None
    rewritten = {part for part, file in before["files"].items() if after["files"].get(part) != file}
    if rewritten - {str(before["oid"])}:  # the log has nothing of a partition that is truncated or taken away
        return None
    names = dict(zip(before["numbers"], old.table.names, strict=True))
    added = set(after["numbers"]) - names.keys()
    if added and (rewritten or added & set(after["filled"])):
        return None
    return {name: names[n] for name, n in zip(now.table.names, after["numbers"], strict=True) if n in names}


def numbers_of(relation: Relation, old: Tracked, today: Sequence[Attribute]) -> list[int] | None:
    """The log names columns but does not number them, and the catalog may be further on than the log.

    So try each way in which today's dropped columns may still have been there. Where several fit, the names
    must favour one, and the order of the transactions must agree with them. If not, None.
    """
    known = dict(zip(old.marks["numbers"], old.table.names, strict=True))
    possible = [
        a for a in today if not a.is_generated and (a.number in known or a.number > old.marks["last"])
    ]
    dropped = [a for a in possible if a.is_dropped]
    alive = {a.number for a in possible if not a.is_dropped}
    scores = {}
    for count in range(len(dropped) + 1 if len(dropped) <= _MOST_DROPS else 0):
        for gone in combinations(dropped, count):
            layout = [a for a in possible if a not in gone][: len(relation.names)]
            numbers = tuple(a.number for a in layout)
            if len(layout) == len(relation.names) and alive & known.keys() <= set(numbers):
                pairs = zip(relation.names, layout, strict=True)
                scores[numbers] = sum(name in (a.name, known.get(a.number)) for name, a in pairs)
    best = [numbers for numbers, score in scores.items() if score == max(scores.values())]
    if len(best) != 1:
        return None
    born = (a for a in dropped if a.number in known or a.number <= best[0][-1])
    agrees = all(a.age <= 0 if a.number in best[0] else a.age >= 0 for a in born)
    return list(best[0]) if agrees or len(scores) == 1 else None


def renamed_key(old: Tracked, numbers: Sequence[int], names: Sequence[str]) -> list[str]:
    """The key under its new names, short of any column that is gone."""
    now, before = (
        dict(zip(numbers, names, strict=True)),
        dict(zip(old.table.names, old.marks["numbers"], strict=True)),
    )
    return [now[before[name]] for name in old.table.key() if before[name] in now]


def with_marks(tracked: Tracked, **marks: Json) -> Tracked:
    return replace(tracked, marks=tracked.marks | marks)
