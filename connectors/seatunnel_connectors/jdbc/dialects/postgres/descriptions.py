"""Describes PostgreSQL's tables, in four queries however many there are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_core.api import Key, TableId

TABLES = """
    SELECT relname::text, current_database()::text, nspname::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"""

# The trigger type 7 is BEFORE INSERT FOR EACH ROW.
_RELATIONS = """
    SELECT ordinal, c.oid, obj_description(c.oid, 'pg_class'),
        EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid),
        relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
        relhasrules OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 7 = 7),
        relkind = 'p'
    FROM (VALUES {}) asked(ordinal, space, title)
    JOIN pg_namespace n ON nspname = space
    JOIN pg_class c ON relnamespace = n.oid AND relname = title::name AND relname::text = title
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f')"""
_COLUMNS = """
    SELECT attrelid, attname,
        CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
            ELSE format_type(atttypid, atttypmod) END,
        attnotnull, col_description(attrelid, attnum), attgenerated <> '', attidentity = 'a'
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = ANY ({0}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_KEYS = """
    SELECT indrelid, relname, array(
            SELECT attname::text FROM unnest(indkey) WITH ORDINALITY k(number, ordinal)
            JOIN pg_attribute ON attrelid = indrelid AND attnum = number
            WHERE ordinal <= indnkeyatts ORDER BY ordinal),
        CASE WHEN indisprimary THEN 'PRIMARY_KEY' WHEN indisunique THEN 'UNIQUE_KEY' ELSE 'INDEX_KEY' END
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
    WHERE indrelid = ANY ({0}) AND indisvalid AND amname = 'btree' AND indexprs IS NULL AND indpred IS NULL
    ORDER BY indisprimary DESC, c.oid"""
# A foreign key to a partition, or to the table that this is a partition of, binds these rows too.
_REFERRERS = f"""
    WITH RECURSIVE links AS (
            SELECT inhrelid, inhparent FROM pg_inherits
            JOIN pg_class p ON p.oid = inhparent AND relkind = 'p'),
        asked(root) AS (SELECT unnest({{0}})),
        own(root, id) AS (
            SELECT root, root FROM asked UNION SELECT root, inhrelid FROM links JOIN own ON id = inhparent),
        above(root, id) AS (
            SELECT root, root FROM asked UNION SELECT root, inhparent FROM links JOIN above ON id = inhrelid)
    SELECT root, r.*, confdeltype IN ('c', 'n', 'd')
    FROM (TABLE own UNION TABLE above) bound JOIN pg_constraint ON confrelid = id,
        LATERAL ({TABLES} WHERE c.oid = conrelid) r
    WHERE (root, conrelid) NOT IN (TABLE own) AND conparentid = 0 ORDER BY 5"""


def describe(sql: Sql, connection: Connection, tables: Sequence[TableId]) -> dict[TableId, StoredTable]:
    """Those of these located tables and views that are there."""
    asked = (f"({n}, {sql.literal(t.schema or '')}, {sql.literal(t.name)})" for n, t in enumerate(tables))
    relations = connection.rows(_RELATIONS.format(", ".join(asked))) if tables else []
    if not relations:
        return {}
    oids = f"ARRAY[{', '.join(str(row[1]) for row in relations)}]::oid[]"
    columns, keys, referrers = (
        _by_table(connection.rows(query.format(oids))) for query in (_COLUMNS, _KEYS, _REFERRERS)
    )
    found = {}
    for number, oid, comment, refers_to_itself, has_children, may_route_rows, is_partitioned in relations:
        found[tables[number]] = StoredTable(
            tuple(StoredColumn(*row[:4]) for row in columns[oid]),
            tuple(Key(name, tuple(names), kind) for name, names, kind in keys[oid]),
            comment,
            {TableId(*row[:3]): row[3] for row in referrers[oid]},
            refers_to_itself=refers_to_itself,
            has_children=has_children,
            spares_children=has_children and not may_route_rows,
            is_partitioned=is_partitioned,
            computed=frozenset(row[0] for row in columns[oid] if row[4]),
            identities=frozenset(row[0] for row in columns[oid] if row[5]),
        )
    return found


def _by_table(rows: Sequence[Sequence[Any]]) -> dict[int, list[Sequence[Any]]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row[0]].append(row[1:])
    return grouped
