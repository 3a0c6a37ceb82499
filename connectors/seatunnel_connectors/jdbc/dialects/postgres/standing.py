"""What stands on a PostgreSQL table: whether a successor can take all of it over, and how.

A `table` is SQL of the type regclass.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.postgres.views import GRANT_OPTION, GRANTEE

_INDEXES = """
    pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
    LEFT JOIN pg_constraint k ON (conindid, conrelid) = (indexrelid, indrelid)"""
_UNIQUE = "CASE WHEN indisunique THEN 'UNIQUE ' ELSE '' END"
_METHOD_AND_COLUMNS = f"""substr(pg_get_indexdef(indexrelid), 1 + length(
    format('CREATE %sINDEX %I ON %s.%I ', {_UNIQUE}, i.relname, t.relnamespace::regnamespace, t.relname)))"""
_TWIN = f"'{INTERNAL_PREFIX}index' || indexrelid"
"""The name of a successor's index, for as long as the table's own has the real one."""
_COLUMNS = "pg_attribute WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped"
_VIEWS = """
    pg_class v WHERE oid IN (
        SELECT ev_class FROM pg_depend JOIN pg_rewrite r ON (classid, objid) = ('pg_rewrite'::regclass, r.oid)
        WHERE (refclassid, refobjid) = ('pg_class'::regclass, {}))"""
_FIRST_OID = "Its first OID was "


def first_oid(alias: str) -> str:
    """The SQL for the OID, as text, that the table in a row of `pg_class` had before any swap.

    A successor has it in a comment on its row type. No dump has that, so a restored table is still a new one.
    """
    noted = f"substring(obj_description({alias}.reltype, 'pg_type') FROM '^{_FIRST_OID}([0-9]+)$')"
    return f"coalesce({noted}, {alias}.oid::text)"


def can_be_handed_over(connection: Connection, table: str) -> bool:
    """Whether a table is plain, is the user's own, and has nothing on it that the functions here leave out.

    Its dependents are held against a list of the kinds that we know, so a trigger, a policy, a foreign key,
    a publication or a kind that a later PostgreSQL adds is in the way.
    """
    return bool(
        connection.value(f"""
        SELECT (relkind, relpersistence, amname, t.reltablespace, reloftype) = ('r', 'p', 'heap', 0, 0)
            AND NOT (relrowsecurity OR relforcerowsecurity) AND pg_has_role(relowner, 'USAGE')
            AND current_setting('default_tablespace') = ''
            AND NOT EXISTS (SELECT FROM pg_class WHERE oid = t.reltoastrelid AND reloptions IS NOT NULL)
            AND NOT EXISTS (SELECT FROM pg_inherits WHERE t.oid IN (inhrelid, inhparent))
            AND NOT EXISTS (SELECT FROM pg_seclabel WHERE objoid = t.oid)
            AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = t.oid)
            AND NOT EXISTS (SELECT FROM pg_replication_slots
                WHERE database = current_database() AND plugin <> 'pgoutput')
            AND NOT EXISTS (SELECT FROM aclexplode(relacl) WHERE grantor <> relowner)
            AND NOT EXISTS (SELECT FROM {_COLUMNS.format("t.oid")} AND (attidentity <> ''
                OR EXISTS (SELECT FROM aclexplode(attacl) WHERE grantor <> relowner)))
            AND NOT EXISTS (SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid
                WHERE indrelid = t.oid AND NOT (indisvalid AND indimmediate AND i.reltablespace = 0
                    AND NOT EXISTS (SELECT FROM {_COLUMNS.format("i.oid")} AND attstattarget >= 0)))
            AND NOT EXISTS (SELECT FROM pg_depend
                WHERE (classid, objid) = ('pg_class'::regclass, t.oid) AND deptype <> 'n')
            AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass
                AND refobjid IN (reltype, typarray) AND deptype <> 'i')
            AND NOT EXISTS (SELECT FROM pg_depend
                WHERE (refclassid, refobjid) = ('pg_class'::regclass, t.oid) AND deptype <> 'i'
                AND NOT CASE classid::regclass::text
                    WHEN 'pg_attrdef' THEN EXISTS (SELECT FROM pg_attrdef
                        WHERE oid = objid AND adrelid = t.oid)
                    WHEN 'pg_class' THEN EXISTS (SELECT FROM pg_class
                        WHERE oid = objid AND relkind IN ('i', 'S'))
                    WHEN 'pg_constraint' THEN EXISTS (SELECT FROM pg_constraint WHERE oid = objid
                        AND conrelid = t.oid AND contype IN ('c', 'n', 'p', 'u') AND convalidated)
                    WHEN 'pg_rewrite' THEN EXISTS (SELECT FROM pg_rewrite r, pg_class v
                        WHERE v.oid = ev_class AND r.oid = objid AND rulename = '_RETURN'
                        AND (v.relkind, v.relpersistence) = ('v', 'p') AND pg_has_role(v.relowner, 'USAGE'))
                    ELSE false END)
        FROM pg_class t JOIN pg_am a ON a.oid = relam JOIN pg_type y ON y.oid = reltype
        WHERE t.oid = {table}""")
    )


def definition(connection: Connection, table: str) -> Sequence[Any]:
    """A table's columns, constraints and indexes, in a form that is equal for it and for its successor."""
    return connection.rows(f"""
        SELECT array(
                SELECT concat_ws(' ', attname, atttypid, atttypmod, attcollation, attnotnull, attgenerated,
                    attstorage, to_jsonb(pg_attribute) -> 'attcompression', col_description(attrelid, attnum),
                    (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                        WHERE (adrelid, adnum) = (attrelid, attnum)))
                FROM {_COLUMNS.format(table)} ORDER BY attnum),
            array(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = {table} ORDER BY 1),
            array(SELECT {_UNIQUE} || {_METHOD_AND_COLUMNS} FROM {_INDEXES} WHERE indrelid = {table}
                ORDER BY 1)""")[0]


def rules(connection: Connection, table: str, successor: str) -> list[str]:
    """The statements that give a successor a table's constraints and indexes."""
    alter = f"'ALTER TABLE ' || {successor} || ' '"
    rows = connection.rows(f"""
        SELECT {alter} || string_agg(clause, ', ') FROM (
            SELECT format('ADD CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)) FROM pg_constraint
            WHERE conrelid = {table} AND contype IN ('c', 'n')
            UNION ALL SELECT format('ALTER %I SET NOT NULL', attname) FROM {_COLUMNS.format(table)}
                AND attnotnull
                AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'n')
        ) in_one_scan(clause)
        UNION ALL
        SELECT concat_ws('; ',
            format('CREATE %sINDEX %I ON %s %s', {_UNIQUE}, {_TWIN}, {successor}, {_METHOD_AND_COLUMNS}),
            {alter} || CASE contype WHEN 'p' THEN 'ADD PRIMARY KEY' WHEN 'u' THEN 'ADD UNIQUE' END
                || ' USING INDEX ' || {_TWIN})
        FROM {_INDEXES} WHERE indrelid = {table}""")
    return [statement for (statement,) in rows if statement]


def locks(connection: Connection, table: str) -> list[str]:
    """The statements that lock a table, after the views on it, as their readers do."""
    # LOCK on a view would lock all its other tables too.
    no_change = "format('ALTER VIEW %s OWNER TO %s', oid::regclass, relowner::regrole)"
    views = connection.rows(f"SELECT {no_change} FROM {_VIEWS.format(table)}")
    return [*(statement for (statement,) in views), connection.value(f"SELECT 'LOCK TABLE ' || {table}")]


def hand_over(connection: Connection, table: str, successor: str, name: str) -> tuple[list[str], list[str]]:
    """The statements that give a successor the rest, once it has the `name` that this literal spells.

    The first must run while the old table is there, and the others when it has gone.
    """
    alter = f"'ALTER TABLE ' || {name} || ' '"
    before, after = connection.rows(f"""
        SELECT ARRAY[{alter} || 'OWNER TO ' || relowner::regrole]
            || array(
                SELECT format('CREATE OR REPLACE VIEW %s %s AS %s', oid::regclass,
                    'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(oid))
                FROM {_VIEWS.format("own.oid")})
            || array(
                SELECT format('ALTER SEQUENCE %s OWNED BY %s.%I', objid::regclass, {name}, attname)
                FROM pg_depend JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
                JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
                WHERE (refclassid, refobjid) = ('pg_class'::regclass, own.oid)),
            ARRAY[
                format('COMMENT ON TABLE %s IS %L', {name}, obj_description(own.oid, 'pg_class')),
                format('COMMENT ON TYPE %s IS %L', {name}, '{_FIRST_OID}' || {first_oid("own")}),
                {alter} || 'SET (' || array_to_string(reloptions, ', ') || ')',
                {alter} || CASE relreplident WHEN 'f' THEN 'REPLICA IDENTITY FULL'
                    WHEN 'n' THEN 'REPLICA IDENTITY NOTHING' END]
            || array(
                SELECT format('REVOKE ALL ON %s FROM %s', {name}, {GRANTEE}) FROM (
                    SELECT grantee FROM pg_class s, aclexplode(s.relacl) WHERE s.oid = {successor}
                    UNION SELECT own.relowner WHERE own.relacl IS NOT NULL) by_default)
            || array(
                SELECT format('GRANT %s ON %s TO %s%s', privilege_type, {name}, {GRANTEE}, {GRANT_OPTION})
                FROM aclexplode(coalesce(own.relacl,
                    (SELECT acldefault('r', own.relowner) FROM pg_class WHERE oid = {successor}
                        AND relacl IS NOT NULL))))
            || array(
                SELECT concat_ws('; ',
                    {alter} || format('ALTER %I SET STATISTICS ', attname) || nullif(attstattarget, -1),
                    {alter} || format('ALTER %I SET (', attname) || array_to_string(attoptions, ', ') || ')',
                    (SELECT string_agg(format('GRANT %s (%I) ON %s TO %s%s', privilege_type, attname, {name},
                        {GRANTEE}, {GRANT_OPTION}), '; ') FROM aclexplode(attacl)))
                FROM {_COLUMNS.format("own.oid")})
            || array(
                SELECT concat_ws('; ',
                    format('ALTER INDEX %s.%I RENAME TO %I', t.relnamespace::regnamespace, {_TWIN},
                        i.relname),
                    format('COMMENT ON INDEX %s IS %L', indexrelid::regclass,
                        obj_description(indexrelid, 'pg_class')),
                    CASE WHEN indisclustered THEN {alter} || format('CLUSTER ON %I', i.relname) END,
                    CASE WHEN indisreplident THEN {alter}
                        || format('REPLICA IDENTITY USING INDEX %I', i.relname) END)
                FROM {_INDEXES} WHERE indrelid = own.oid)
            || array(
                SELECT format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, {name}, description)
                FROM pg_constraint k JOIN pg_description
                    ON (classoid, objoid) = ('pg_constraint'::regclass, k.oid)
                WHERE conrelid = own.oid)
        FROM pg_class own WHERE oid = {table}""")[0]
    return before, [statement for statement in after if statement]
