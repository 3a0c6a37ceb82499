"""The statements of a load into PostgreSQL."""

from __future__ import annotations

import logging
from collections.abc import Collection

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.loading import ROWS, Loader
from seatunnel_core.api import TableId

log = logging.getLogger("seatunnel")


class PostgresLoader(Loader):
    """Adds statistics, an advisory lock and the moving of sequences to the default statements."""

    idle_timeout_sql = "SET LOCAL idle_in_transaction_session_timeout = '5s'"
    check_deferred = "SET CONSTRAINTS ALL IMMEDIATE"
    insert_option = "OVERRIDING SYSTEM VALUE"

    def analyze(self, stage: str) -> list[str]:
        # Without statistics the planner takes the removals for a few, and compares each row with every other.
        return [f"ANALYZE {stage}"]

    def overwrite_lock(self, name: str) -> str | None:
        return (
            f"SELECT pg_advisory_xact_lock(hashtext('{INTERNAL_PREFIX}'), hashtext({self.sql.literal(name)}))"
        )

    def advance_sequences(
        self, connection: Connection, table: TableId, columns: Collection[str]
    ) -> dict[str, str]:
        """A sequence is never moved back. One that the user may not move gets a warning."""
        name = self.sql.literal(self.sql.quote_table(table))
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
                # A value at the very end is a placeholder. Moving there would leave the application none.
                limit = last - last // 100
                usable = f"SELECT max(loaded) AS top FROM ({ROWS}) staged WHERE loaded <= {limit}"
                statements[column] = (
                    f"SELECT setval({self.sql.literal(sequence)}, top) FROM ({usable}) usable, "
                    f"{sequence} dealt WHERE top >= dealt.last_value"
                )
            elif column in columns:
                log.warning(
                    "the sequence of %s.%s stays behind the loaded values, so an insert may get one "
                    "that is taken. To let the job move it, run: "
                    "GRANT SELECT, UPDATE ON SEQUENCE %s TO %s",
                    table,
                    column,
                    sequence,
                    user,
                )
        return statements
