"""The views that stand on a column. PostgreSQL gives such a column no other type while they are there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_core.api import TableId

_USERS = """
    pg_depend d JOIN pg_rewrite r
    ON (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid) AND d.refclassid = 'pg_class'::regclass"""
GRANTEE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
GRANT_OPTION = "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END"


@dataclass(frozen=True)
class View:
    """A view, and how to make it again as it is."""

    name: str
    statements: Sequence[str]
    """They restore its query, options, owner, privileges and comments."""
    is_restorable: bool
    """Whether the user may drop it, and it has nothing else: no stored rows, triggers, rules or defaults."""


def built_on(sql: Sql, connection: Connection, table: TableId, column: str) -> list[View]:
    """The views that use a column, and those that use them. Each comes after those that it uses."""
    own = f"{sql.literal(sql.quote_table(table))}::regclass"
    # Default privileges may give a new view more than the old one had, so those are revoked first.
    rows = connection.rows(f"""
        WITH RECURSIVE users(id, depth) AS (
            SELECT ev_class, 1 FROM {_USERS} JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
            WHERE refobjid = {own} AND attname = {sql.literal(column)}
            UNION SELECT ev_class, depth + 1 FROM {_USERS} JOIN users ON refobjid = id AND ev_class <> id
            WHERE depth < 100)
        SELECT name,
            ARRAY[
                format('CREATE VIEW %s %s AS %s', name,
                    'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(id)),
                format('COMMENT ON VIEW %s IS %L', name, obj_description(id, 'pg_class')),
                format('ALTER VIEW %s OWNER TO %s', name, relowner::regrole)]
            || array(
                SELECT format('REVOKE ALL ON %s FROM %s', name, {GRANTEE})
                FROM pg_default_acl, aclexplode(defaclacl) WHERE defaclobjtype = 'r')
            || array(
                SELECT format('GRANT %s ON %s TO %s%s', privilege_type, name, {GRANTEE}, {GRANT_OPTION})
                FROM aclexplode(coalesce(relacl, acldefault('r', relowner))))
            || array(
                SELECT format('GRANT %s (%I) ON %s TO %s%s', privilege_type, attname, name, {GRANTEE},
                    {GRANT_OPTION})
                FROM pg_attribute, aclexplode(attacl) WHERE attrelid = id)
            || array(
                SELECT format('COMMENT ON COLUMN %s.%I IS %L', name, attname, col_description(id, attnum))
                FROM pg_attribute WHERE attrelid = id AND col_description(id, attnum) IS NOT NULL),
            relkind = 'v' AND pg_has_role(relowner, 'USAGE') AND NOT relhastriggers
                AND (SELECT count(*) FROM pg_rewrite WHERE ev_class = id) = 1
                AND NOT EXISTS (SELECT FROM pg_attrdef WHERE adrelid = id)
        FROM (SELECT id, id::regclass::text AS name, max(depth) AS depth FROM users GROUP BY id) found
        JOIN pg_class c ON c.oid = id ORDER BY depth, id""")
    return [View(*row) for row in rows]
