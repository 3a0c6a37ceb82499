"""Moves a target's sequences past the values that a load brings, as MySQL and SQLite do by themselves."""

from __future__ import annotations

import logging
from collections.abc import Collection

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import ROWS, Dialect
from seatunnel_core.api import TableId

log = logging.getLogger("seatunnel")


def advancing(
    dialect: Dialect, connection: Connection, table: TableId, columns: Collection[str]
) -> dict[str, str]:
    """See `Dialect.advance_sequences`. A sequence is never moved back."""
    name = dialect.literal(dialect.quote_table(table))
    sequences = connection.rows(f"""
        SELECT attname, pg_get_serial_sequence({name}, attname), seqmax, quote_ident(current_user),
            has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE')
        FROM pg_attribute
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE attrelid = {name}::regclass AND seqincrement > 0
            AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)""")
    statements = {}
    for column, sequence, last, user, may_move in sequences:
        if column in columns and may_move:
            # A value at the very end is a placeholder, and moving there would leave the application none.
            usable = f"SELECT max(loaded) AS top FROM ({ROWS}) staged WHERE loaded <= {last - last // 100}"
            statements[column] = (
                f"SELECT setval({dialect.literal(sequence)}, top) FROM ({usable}) usable, {sequence} dealt "
                "WHERE top >= dealt.last_value"
            )
        elif column in columns:
            log.warning(
                "the sequence of %s.%s stays behind the loaded values, so an insert may be dealt one that "
                "is taken. To let the job move it, run: GRANT SELECT, UPDATE ON SEQUENCE %s TO %s",
                *(table, column, sequence, user),
            )
    return statements
