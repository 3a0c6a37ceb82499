"""The statements of a load into PostgreSQL."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.loading import ROWS, Loader
from seatunnel_connectors.jdbc.dialects.base.staging import StagedColumns
from seatunnel_core.api import TableId

log = logging.getLogger("seatunnel")
_MOST_JOINS = 4


class PostgresLoader(Loader):
    """Adds statistics, an advisory lock and the moving of sequences to the default statements."""

    idle_timeout_sql = "SET LOCAL idle_in_transaction_session_timeout = '5s'"
    check_deferred = "SET CONSTRAINTS ALL IMMEDIATE"
    insert_option = "OVERRIDING SYSTEM VALUE"
    keeps_versions = True

    def same_value(self, left: str, right: str, *, is_text: bool) -> str:
        # Some types that travel as text have no equality, as json, or a loose one, as citext.
        exact = '::text COLLATE "C"' if is_text else ""
        return f"{left}{exact} IS NOT DISTINCT FROM {right}{exact}"

    def to_instant(self, microseconds: str) -> str:
        return f"(timestamptz 'epoch' + ({microseconds})::bigint * interval '1 microsecond')"

    def to_microseconds(self, instant: str) -> str:
        return f"(extract(epoch FROM {instant}) * 1000000)::bigint"

    def scrambled(self, value: str, native: str, length: int) -> str | None:
        if native == "uuid":
            return "md5(random()::text)::uuid"
        if not native.startswith(("text", "character", "citext")):
            return None
        longer = f"left(md5(random()::text), 12) || {value}"
        return f"left({longer}, {length})" if length else longer

    def together(self, statements: Sequence[str]) -> list[str]:
        # Foreign keys are checked when a statement ends, even those that cannot be deferred.
        parts = ", ".join(f"part{number} AS ({sql})" for number, sql in enumerate(statements))
        return [f"WITH {parts} SELECT 1"] if parts else []

    def delete_absent(self, table: str, stages: Mapping[str, StagedColumns]) -> str | None:
        lacks = (
            f"NOT EXISTS (SELECT FROM {stage} staged WHERE {self.same_key('kept', layout)})"
            for stage, layout in stages.items()
        )
        return f"DELETE FROM {table} kept WHERE {' AND '.join(lacks)}" if len(stages) <= _MOST_JOINS else None

    def analyze(self, stage: str, columns: Sequence[str]) -> list[str]:
        # Without statistics the planner takes the removals for a few, and compares each row with every other.
        return [f"ANALYZE {stage} ({', '.join(columns)})"]

    def overwrite_lock(self, name: str) -> str | None:
        return (
            f"SELECT pg_advisory_xact_lock(hashtext('{INTERNAL_PREFIX}'), hashtext({self.sql.literal(name)}))"
        )

    def advance_sequences(
        self, connection: Connection, table: TableId, columns: Collection[str]
    ) -> dict[str, str]:
        """A column has the sequence that it owns, or that its default names.

        A sequence is never moved back. One that the user may not move gets a warning.
        """
        name = self.sql.literal(self.sql.quote_table(table))
        sequences = connection.rows(f"""
            WITH used AS (
                SELECT refobjsubid AS number, objid AS sequence FROM pg_depend
                WHERE (classid, refclassid) = ('pg_class'::regclass, 'pg_class'::regclass)
                    AND refobjid = {name}::regclass
                UNION
                SELECT adnum, refobjid FROM pg_attrdef d
                JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, d.oid)
                WHERE adrelid = {name}::regclass AND refclassid = 'pg_class'::regclass)
            SELECT attname, seqrelid::regclass::text, seqmax, quote_ident(current_user),
                has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE')
            FROM used JOIN pg_sequence ON seqrelid = sequence
            JOIN pg_attribute ON attrelid = {name}::regclass AND attnum = number
            WHERE seqincrement > 0 AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)""")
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
