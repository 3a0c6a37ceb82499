"""PostgreSQL's tables, and what its catalog tells of their past.

A table's marks: its `oid`; its entry in the publication; its `files`, which a rewrite replaces; the `numbers`
and `types` of its columns; the `last` number given out; and the columns that a default has `filled`.
Stored marks may lack these: the publication's `rules`; the `links` of its partitions to their parents; the
`versions` of its columns' definitions; and the replica `identities`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from seatunnel_connectors.cdc.position import Tracked
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.postgres.dialect import PostgresDialect
from seatunnel_core.api import Json, TableId

_MOST_DROPS = 10


@dataclass(frozen=True)
class Attribute:
    """A column, dropped or not, as `pg_attribute` has it."""

    number: int
    name: str
    type: list[int]
    is_dropped: bool
    generated: str
    """`s` if it is generated and stored, `v` if it is virtual, and otherwise empty."""
    comment: str | None
    age: int
    """How many transactions began between the one that last changed it and a given one."""

    def is_sent(self, with_stored: bool) -> bool:
        """Whether the log has its values. `with_stored` says if it has stored generated columns."""
        return not self.generated or (with_stored and self.generated == "s")


@dataclass(frozen=True)
class Member:
    """A table, or one of its partitions."""

    oid: int
    name: str
    """As SQL spells it."""
    kind: str
    is_logged: bool
    is_owned: bool
    ancestors: list[int]
    is_full: bool
    identity: list[str]
    """The columns of the index that is its replica identity."""
    primary_key: list[str]
    stored: list[str]
    virtual: list[str]

    def carries(self, key: Collection[str]) -> bool:
        """Whether a removal in the log has this key. No key means the whole row."""
        return self.is_full or (bool(key) and set(key) <= set(self.identity))

    @property
    def identity_is_stored(self) -> bool:
        """If so, PostgreSQL 18 refuses its updates while a publication of it lacks generated columns."""
        return bool(self.stored if self.is_full else set(self.stored) & set(self.identity))

    @property
    def is_unpublishable(self) -> bool:
        """Whether the server refuses its updates and deletes while any publication has them."""
        return self.kind == "r" and bool(self.virtual if self.is_full else not self.identity)


@dataclass(frozen=True)
class Relation:
    """A table's columns, as the log gives them before its rows."""

    names: list[str]
    types: list[list[int]]
    identity: frozenset[str] | None
    """The columns that a removal carries. None for all."""


def find(dialect: PostgresDialect, connection: Connection, table: TableId) -> int | None:
    """A table's id in the catalog, or None if there is no such table."""
    oid: int | None = connection.value(f"""
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p')
            AND nspname = {dialect.sql.literal(table.schema or "")}
            AND relname = {dialect.sql.literal(table.name)}""")
    return oid


def family(oid: int) -> str:
    """A query for the table's id and those of its partitions."""
    return f"SELECT {oid}::oid UNION SELECT relid FROM pg_partition_tree({oid})"


def publishes_generated(connection: Connection) -> bool:
    """Whether a publication can have stored generated columns."""
    return bool(connection.raw.info.server_version >= 180000)


def members(connection: Connection, oid: int) -> list[Member]:
    """A table, and then each of its partitions."""
    indexed = """ARRAY(
        SELECT attname::text FROM pg_index, unnest(indkey) WITH ORDINALITY k(number, ordinal), pg_attribute
        WHERE indrelid = c.oid AND attrelid = c.oid AND attnum = number AND ordinal <= indnkeyatts
            AND indimmediate AND indisvalid AND ({}))""".format
    generated = "ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = '{}')"
    rows = connection.rows(f"""
        SELECT oid, relnamespace::regnamespace || '.' || quote_ident(relname), relkind::text,
            relpersistence = 'p' OR relkind = 'p', pg_has_role(relowner, 'USAGE'),
            ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid) WHERE relid <> c.oid),
            relreplident = 'f', {indexed("relreplident = 'd' AND indisprimary OR indisreplident")},
            {indexed("indisprimary")}, {generated.format("s")}, {generated.format("v")}
        FROM pg_class c WHERE oid IN ({family(oid)}) ORDER BY oid <> {oid}, oid""")
    return [Member(*row) for row in rows]


def related(connection: Connection, oids: str) -> list[TableId]:
    """The tables whose ids a query selects."""
    rows = connection.rows(f"""
        SELECT relname::text, current_database()::text, nspname::text
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid IN ({oids}) ORDER BY 3, 1""")
    return [TableId(*row) for row in rows]


def ancestors(connection: Connection, oid: int) -> list[TableId]:
    """The tables of which it is a partition."""
    return related(connection, f"SELECT relid FROM pg_partition_ancestors({oid}) WHERE relid <> {oid}")


def children(connection: Connection, oid: int) -> list[TableId]:
    """The tables that name it in INHERITS."""
    children = f"SELECT inhrelid FROM pg_inherits JOIN pg_class h ON h.oid = inhrelid WHERE inhparent = {oid}"
    return related(connection, f"{children} AND NOT h.relispartition AND h.relpersistence <> 't'")


def attributes(connection: Connection, oid: int, xid: int = 3) -> list[Attribute]:
    """A table's columns by number, with their ages counted from the transaction `xid`."""
    rows = connection.rows(f"""
        SELECT attnum, attname, ARRAY[atttypid::bigint, atttypmod], attisdropped, attgenerated::text,
            col_description(attrelid, attnum), age(xmin)::bigint - age('{xid}'::xid)
        FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 ORDER BY attnum""")
    return [Attribute(*row) for row in rows]


def storage(connection: Connection, oid: int) -> Json:
    """The marks that tell if rows have changed with no entry in the log."""
    parts = connection.rows(f"""
        SELECT oid::text, relkind::text, relfilenode, relreplident::text, i.xmin::text FROM pg_class
        LEFT JOIN pg_inherits i ON inhrelid = oid AND oid <> {oid} WHERE oid IN ({family(oid)})""")
    versions = connection.rows(f"""
        SELECT attnum::text, left(md5((attname, atttypid, atttypmod, attnotnull, atthasdef)::text), 8),
            xmin::text
        FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped""")
    filled = connection.rows(f"""
        SELECT attnum FROM pg_attribute WHERE attrelid = {oid} AND attname IN (
            SELECT attname FROM pg_attribute WHERE attrelid IN ({family(oid)}) AND atthasmissing)
        ORDER BY 1""")
    return {
        "files": {part: file for part, kind, file, _, _ in parts if kind == "r"},
        "links": {part: link for part, *_, link in parts if link},
        "identities": sorted({identity for *_, identity, _ in parts}),
        "versions": {number: version for number, *version in versions},
        "filled": [number for (number,) in filled],
    }


def hides_rows(connection: Connection, oid: int, part: int) -> bool:
    """Whether a partition that is new to us may have gained or lost rows with no entry in the table's log.

    One that was never truncated has a file of its own number. One that was made by PARTITION OF has a column
    that dates from the same command as its system columns, whereas ATTACH PARTITION writes them all anew.
    """
    was_made_here = connection.value(f"""
        SELECT EXISTS (SELECT FROM pg_attribute a JOIN pg_attribute s USING (attrelid)
            WHERE attrelid = {part} AND a.attnum > 0 AND s.attnum = -1
                AND a.xmin = s.xmin AND a.cmin = s.cmin)
        FROM pg_class WHERE oid = {part} AND oid IN ({family(oid)}) AND relfilenode IN (0, oid)""")
    return was_made_here is None or not (was_made_here or is_empty(connection, part))


def is_empty(connection: Connection, oid: int) -> bool:
    """Whether a partition is so empty that it lacks even the space of deleted rows."""
    return not connection.rows(f"SELECT FROM pg_partition_tree({oid}) WHERE pg_relation_size(relid) > 0")


def key(connection: Connection, oid: int, with_stored: bool) -> list[str]:
    """The columns that a removal carries, or else the primary key.

    A deferrable one may repeat a value, and one that the log lacks a column of is of no use either.
    """
    rows = connection.rows(f"""
        SELECT attname, attgenerated <> '' FROM (
            SELECT indkey, indnkeyatts FROM pg_index WHERE indrelid = {oid} AND indimmediate
                AND (indisreplident OR indisprimary) ORDER BY indisreplident DESC LIMIT 1) i,
            unnest(indkey) WITH ORDINALITY k(number, ordinal)
        JOIN pg_attribute ON attrelid = {oid} AND attnum = number
        WHERE ordinal <= indnkeyatts ORDER BY ordinal""")
    return [name for name, _ in rows] if with_stored or not any(generated for _, generated in rows) else []


def origins(connection: Connection, old: Tracked, now: Tracked) -> dict[str, str] | None:
    """The old name of each column that is not new.

    None if the marks show that rows may have changed unseen.
    """
    before, after = old.marks, now.marks
    if any(before[mark] != after[mark] for mark in ("oid", "entry", "rules") if mark in before):
        return None
    rewritten = {part for part, file in before["files"].items() if after["files"].get(part) != file}
    if rewritten - {str(before["oid"])}:  # the log has nothing of a partition that is truncated or taken away
        return None
    for part, link in after["links"].items():
        known = before.get("links", dict.fromkeys(before["files"], link)).get(part)
        if known != link and (known or hides_rows(connection, after["oid"], int(part))):
            return None
    # A USING clause that keeps the type, or a new expression, writes a column's definition again as it was.
    if rewritten:
        for number, (definition, version) in before.get("versions", {}).items():
            later = after["versions"].get(number)
            if later and later[0] == definition and later[1] != version:
                return None
    names = dict(zip(before["numbers"], old.table.names, strict=True))
    added = set(after["numbers"]) - names.keys()
    # A column with an earlier number was there all along, as a generated one.
    if added and (rewritten or added & set(after["filled"]) or min(added) <= before["last"]):
        return None
    return {name: names[n] for name, n in zip(now.table.names, after["numbers"], strict=True) if n in names}


def numbers_of(relation: Relation, old: Tracked, today: Sequence[Attribute]) -> list[int] | None:
    """The catalog's numbers for the columns that the log names, or None if that is in doubt.

    The catalog may be further on than the log. So try each way in which today's dropped columns may still
    have been there. Where several fit, the names must favour one, and the order of the transactions must
    agree with them.
    """
    known = dict(zip(old.marks["numbers"], old.table.names, strict=True))
    possible = [a for a in today if a.number in known or a.number > old.marks["last"]]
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
    now = dict(zip(numbers, names, strict=True))
    before = dict(zip(old.table.names, old.marks["numbers"], strict=True))
    return [now[before[name]] for name in old.table.key() if before[name] in now]


def with_marks(tracked: Tracked, **marks: Json) -> Tracked:
    """A table with some of its marks replaced."""
    return replace(tracked, marks=tracked.marks | marks)
