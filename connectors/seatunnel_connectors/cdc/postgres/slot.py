"""What capture keeps in PostgreSQL: a replication slot, and a publication that lists the tables."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from seatunnel_connectors.cdc.database import lost_history
from seatunnel_connectors.cdc.position import Position
from seatunnel_connectors.cdc.postgres import catalog as postgres_catalog
from seatunnel_connectors.cdc.postgres.catalog import Member
from seatunnel_connectors.jdbc.client import Connection, LockTimeoutError
from seatunnel_connectors.jdbc.dialects.postgres.dialect import PostgresDialect
from seatunnel_core.api import ConfigError, Json, SeaTunnelError, TableId

log = logging.getLogger("seatunnel")

NOTE_FORMAT = 1
_STORED = "publish_generated_columns = stored"


@dataclass(frozen=True)
class Publication:
    """A publication's settings and tables."""

    is_ours: bool
    has_all_changes: bool
    is_by_root: bool
    """Whether a partition's changes go by the name of the topmost table that is published."""
    has_generated: bool
    covered: set[int]
    """The ids of its tables."""
    in_part: set[int]
    """Those with a row filter or a column list."""


@dataclass(frozen=True)
class Slot:
    """A replication slot and its publication.

    A publication is ours if its comment says so, and any other is only read.
    """

    dialect: PostgresDialect
    connection: Connection
    name: str
    publication: str
    state_id: str | None

    @property
    def client_name(self) -> str:
        """The application name by which this job's replication connections are known."""
        return f"seatunnel {self.state_id}"

    @property
    def publication_names(self) -> str:
        """The publication's name, as the value of pgoutput's option."""
        return self.dialect.sql.literal(self.dialect.sql.quote(self.publication))

    @property
    def row(self) -> str:
        """The FROM and WHERE clauses that find the slot."""
        return f"FROM pg_replication_slots WHERE slot_name = {self.dialect.sql.literal(self.name)}"

    @property
    def _publication_row(self) -> str:
        return f"FROM pg_publication p WHERE pubname = {self.dialect.sql.literal(self.publication)}"

    def confirmed(self) -> int | None:
        """The log offset up to which the slot is confirmed. None if there is no such slot."""
        found = self.connection.rows(f"""
            SELECT (confirmed_flush_lsn - '0/0')::bigint,
                plugin = 'pgoutput' AND database = current_database(), wal_status = 'lost' {self.row}""")
        if found and not found[0][1]:
            raise ConfigError(
                f"the slot {self.name!r} is for another database or decoder. Choose another name.",
                option="slot.name",
            )
        if found and found[0][2]:
            raise lost_history(f"the slot {self.name!r} fell behind max_slot_wal_keep_size")
        return int(found[0][0] or 0) if found else None

    def is_active(self) -> bool:
        """Whether a connection is reading the slot."""
        return bool(self.connection.value(f"SELECT active {self.row}"))

    def publication_id(self) -> int | None:
        """The publication's id, or None if there is none."""
        oid: int | None = self.connection.value(f"SELECT oid {self._publication_row}")
        return oid

    def check_position(self, position: Position, *, holds_lease: bool = True) -> None:
        """Raise unless the slot and the publication still have every change after the position.

        Without the lease, a run may have moved the slot since the position was read.
        """
        if (confirmed := self.confirmed()) is None:
            raise lost_history(f"the slot {self.name!r} is gone")
        if holds_lease and confirmed > (position.at or 0):
            raise lost_history(f"the slot {self.name!r} was made anew, or another program has read from it")
        if (publication := self.publication_id()) is None:
            raise lost_history(f"the publication {self.publication!r} is gone")
        if position.origin.setdefault("publication", publication) != publication:
            raise lost_history(f"the publication {self.publication!r} was made anew")

    def note(self) -> Json:
        """What we wrote on the publication. Empty if it is another's, and None if there is none."""
        found = self.connection.rows(f"SELECT obj_description(oid, 'pg_publication') {self._publication_row}")
        if not found or not (found[0][0] or "").startswith('{"seatunnel"'):
            return {} if found else None
        note = json.loads(found[0][0])["seatunnel"]
        if note["format"] > NOTE_FORMAT:
            raise SeaTunnelError(f"the publication {self.publication!r} is from a later release. Upgrade.")
        return note

    def describe_publication(self) -> Publication | None:
        """The publication, or None if there is none.

        It is read as JSON, since older servers lack some columns.
        """
        if not (row := self.connection.value(f"SELECT to_jsonb(p) {self._publication_row}")):
            return None
        listed = self.connection.rows(f"""
            SELECT prrelid, coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL
            FROM pg_publication_rel r WHERE prpubid = {row["oid"]}""")
        covered = self.connection.rows(f"""
            SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p') AND (
                {row["puballtables"]}
                OR n.oid IN (SELECT pnnspid FROM {self._schemas} WHERE pnpubid = {row["oid"]})
                OR (nspname, relname) IN (SELECT schemaname, tablename FROM pg_publication_tables
                    WHERE pubname = {self.dialect.sql.literal(self.publication)}))""")
        return Publication(
            is_ours=bool(self.note()),
            has_all_changes=all(row[f"pub{kind}"] for kind in ("insert", "update", "delete", "truncate")),
            is_by_root=row["pubviaroot"],
            has_generated=row.get("pubgencols") == "s",
            covered={oid for oid, *_ in [*listed, *covered]},
            in_part={oid for oid, is_partial in listed if is_partial},
        )

    @property
    def _schemas(self) -> str:
        """The table of the schemas that publications have whole. Before version 15 there are none."""
        if self.connection.raw.info.server_version >= 150000:
            return "pg_publication_namespace"
        return "(SELECT 0::oid, 0::oid, 0::oid) none(oid, pnpubid, pnnspid)"

    def sends_stored(self) -> bool:
        """Whether the log has stored generated columns, or will have once we have made the publication."""
        return postgres_catalog.publishes_generated(self.connection) and not self.connection.rows(
            f"SELECT {self._publication_row} AND pubgencols <> 's'"
        )

    def marks(self, connection: Connection, oid: int) -> Json:
        """The marks that change if a table leaves the publication and comes back, or if its options are set.

        A table leaves a publication of a schema by moving, which rewrites its row in `pg_depend`.
        """
        found = connection.rows(f"""
            SELECT (SELECT oid FROM pg_publication_rel WHERE prrelid = {oid} AND prpubid = p.oid),
                p.xmin::text,
                (SELECT oid || ' ' || d.xmin FROM {self._schemas} JOIN pg_depend d ON refobjid = pnnspid
                    WHERE pnpubid = p.oid AND refclassid = 'pg_namespace'::regclass
                    AND classid = 'pg_class'::regclass AND objid = {oid})
            {self._publication_row}""")
        entry, *rules = found[0] if found else (None,)
        return {"entry": entry, "rules": rules}

    def creation(self, tables: Sequence[str] = ()) -> str:
        """The statement that makes the publication."""
        listed = f" FOR TABLE ONLY {', ONLY '.join(tables)}" if tables else ""
        stored = f", {_STORED}" if postgres_catalog.publishes_generated(self.connection) else ""
        name = self.dialect.sql.quote(self.publication)
        return f"CREATE PUBLICATION {name}{listed} WITH (publish_via_partition_root = true{stored})"

    def _listed(self) -> dict[int, str]:
        rows = self.connection.rows(f"""
            SELECT prrelid, prrelid::regclass::text FROM pg_publication_rel
            WHERE prpubid = (SELECT oid {self._publication_row})""")
        return {row[0]: row[1] for row in rows}

    def _alter(self, change: str) -> None:
        self.connection.execute(f"ALTER PUBLICATION {self.dialect.sql.quote(self.publication)} {change}")

    def spare_writes(self, families: Collection[Sequence[Member]]) -> None:
        """Changes our publication where DDL has had it make the application's updates and deletes fail."""
        if not (note := self.note()) or note["state"] != self.state_id:
            return
        if postgres_catalog.publishes_generated(self.connection) and not self.sends_stored():
            # An earlier release made it. Leave it while the only effect would be new columns at the sinks.
            generating = [member for family in families for member in family if member.stored]
            if not generating or any(member.identity_is_stored for member in generating):
                self._alter(f"SET ({_STORED})")
        for family in families:
            if any(member.is_unpublishable for member in family) and family[0].oid in self._listed():
                self._alter(f"DROP TABLE ONLY {family[0].name}")
                log.warning(
                    "table %s is no longer published, since that made its updates fail. "
                    "It will be copied again",
                    family[0].name,
                )

    def set_up(self, tables: Mapping[TableId, int]) -> None:
        """Create what is missing, and have our publication list exactly these tables.

        The publication comes first: the log is decoded by the catalog as it was at each change.
        """
        connection = self.connection
        publication = self.dialect.sql.quote(self.publication)
        has_slot = self.confirmed() is not None
        if self.note() is None:
            note = {"seatunnel": {"format": NOTE_FORMAT, "state": self.state_id, "made_slot": not has_slot}}
            connection.execute(
                f"{self.creation()};"
                f"COMMENT ON PUBLICATION {publication} IS {self.dialect.sql.literal(json.dumps(note))}"
            )
        if self.note():
            present = self._listed()
            for oid in present.keys() - tables.values():
                self._alter(f"DROP TABLE ONLY {present[oid]}")
            for table in (table for table, oid in tables.items() if oid not in present):
                self._alter(f"ADD TABLE ONLY {self.dialect.sql.quote_table(table)}")
        if not has_slot:
            with self.awaiting_transactions():
                connection.execute(f"SELECT pg_create_logical_replication_slot('{self.name}', 'pgoutput')")

    @contextmanager
    def awaiting_transactions(self) -> Iterator[None]:
        """Make a lock timeout name the oldest open transaction.

        A new slot waits for each one that has written, in any database.
        """
        try:
            yield
        except LockTimeoutError as error:
            oldest = self.connection.value("""
                SELECT concat_ws(', ', 'process ' || pid, 'prepared as ' || quote_literal(gid),
                    'user ' || usename, nullif(application_name, ''),
                    'open for ' || date_trunc('second', now() - xact_start))
                FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
                LEFT JOIN pg_prepared_xacts ON transaction = transactionid
                WHERE locktype = 'transactionid' AND granted ORDER BY age(transactionid) DESC LIMIT 1""")
            error.message = (
                f"{self.dialect.client.address}: capture starts only once the open transactions have ended, "
                f"and one has not ({oldest or 'until just now'}). "
                "End it, or raise connection_check_timeout_sec."
            )
            raise

    def drop_if_lost(self) -> None:
        """Drop the slot if the server has removed its log, since it is then of no use to anyone."""
        self.connection.execute(
            f"SELECT pg_drop_replication_slot(slot_name) {self.row} "
            "AND database = current_database() AND wal_status = 'lost'"
        )

    def free(self) -> None:
        """Ends the connection of an earlier run of this job, which has lost the lease but may be frozen."""
        ours = f"SELECT pid FROM pg_stat_activity WHERE application_name = '{self.client_name}'"
        end = f"SELECT pg_terminate_backend(active_pid) {self.row} AND active_pid IN ({ours})"
        deadline = time.monotonic() + self.dialect.options.timeout
        while self.connection.rows(end) and time.monotonic() < deadline:
            time.sleep(0.05)

    def remove(self, *, is_named_by_us: bool) -> None:
        """Drop the slot and the publication, as far as they are this job's own."""
        note = self.note()
        if note and note["state"] != self.state_id:
            return
        with suppress(SeaTunnelError):
            self.free()
        here = f"{self.row} AND database = current_database()"
        if is_named_by_us or (note and note["made_slot"]):
            self.connection.execute(f"SELECT pg_drop_replication_slot(slot_name) {here}")
        elif self.connection.rows(f"SELECT 1 {here}"):
            log.warning(
                "the slot %r may not be ours, and stays. It holds the log until it is dropped", self.name
            )
        if note:
            self.connection.execute(f"DROP PUBLICATION {self.dialect.sql.quote(self.publication)}")
