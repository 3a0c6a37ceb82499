"""What capture keeps in PostgreSQL: a replication slot, and a publication that lists the tables."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from seatunnel_connectors.cdc import postgres_catalog
from seatunnel_connectors.cdc.database import lost_history
from seatunnel_connectors.cdc.position import Position
from seatunnel_connectors.jdbc.connection import Connection
from seatunnel_connectors.jdbc.postgres import PostgresDialect
from seatunnel_core.api import ConfigError, Json, SeaTunnelError, TableId

log = logging.getLogger("seatunnel")

NOTE_FORMAT = 1


@dataclass(frozen=True)
class Slot:
    """A publication is ours if its comment says so. Any other is only read."""

    dialect: PostgresDialect
    connection: Connection
    name: str
    publication: str
    state_id: str | None

    @property
    def client_name(self) -> str:
        return f"seatunnel {self.state_id}"

    @property
    def publication_names(self) -> str:
        """As pgoutput takes it."""
        return self.dialect.literal(self.dialect.quote(self.publication))

    @property
    def _row(self) -> str:
        return f"FROM pg_replication_slots WHERE slot_name = {self.dialect.literal(self.name)}"

    @property
    def _publication_row(self) -> str:
        return f"FROM pg_publication p WHERE pubname = {self.dialect.literal(self.publication)}"

    def confirmed(self) -> int | None:
        """None if there is no such slot."""
        found = self.connection.rows(f"""
            SELECT (confirmed_flush_lsn - '0/0')::bigint,
                plugin = 'pgoutput' AND database = current_database(), wal_status = 'lost' {self._row}""")
        if found and not found[0][1]:
            raise ConfigError(
                f"the slot {self.name!r} is for another database or decoder. Choose another name.",
                option="slot.name",
            )
        if found and found[0][2]:
            raise lost_history(f"the slot {self.name!r} fell behind max_slot_wal_keep_size")
        return int(found[0][0] or 0) if found else None

    def is_active(self) -> bool:
        return bool(self.connection.value(f"SELECT active {self._row}"))

    def publication_id(self) -> int | None:
        oid: int | None = self.connection.value(f"SELECT oid {self._publication_row}")
        return oid

    def check_position(self, position: Position) -> None:
        if (confirmed := self.confirmed()) is None:
            raise lost_history(f"the slot {self.name!r} is gone")
        if confirmed > (position.at or 0):
            raise lost_history(f"the slot {self.name!r} was made anew, or another program has read from it")
        if (publication := self.publication_id()) is None:
            raise lost_history(f"the publication {self.publication!r} is gone")
        if position.origin.setdefault("publication", publication) != publication:
            raise lost_history(f"the publication {self.publication!r} was made anew")

    def _note(self) -> Json:
        """What we wrote on the publication. Empty if it is another's, and None if there is none."""
        found = self.connection.rows(f"SELECT obj_description(oid, 'pg_publication') {self._publication_row}")
        if not found or not (found[0][0] or "").startswith('{"seatunnel"'):
            return {} if found else None
        note = json.loads(found[0][0])["seatunnel"]
        if note["format"] > NOTE_FORMAT:
            raise SeaTunnelError(f"the publication {self.publication!r} is from a later release. Upgrade.")
        return note

    def problems(self, tables: Mapping[TableId, int]) -> Iterator[str]:
        """Each with the statement that fixes it."""
        connection, quote = self.connection, self.dialect.quote
        user, database, level, may_replicate, may_create, slots, senders = connection.rows("""
            SELECT quote_ident(current_user), quote_ident(current_database()), current_setting('wal_level'),
                EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)
                    OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
                has_database_privilege(current_database(), 'CREATE'),
                current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int""")[0]
        if level != "logical":
            yield f"wal_level is {level}: ALTER SYSTEM SET wal_level = logical; and restart the server"
        if not may_replicate:
            yield f"the user may not replicate: ALTER ROLE {user} REPLICATION;"
        # A snapshot borrows one more of each.
        others = (
            f"SELECT count(*) FROM pg_replication_slots WHERE slot_name <> '{self.name}' AND NOT temporary"
        )
        needed = connection.value(others) + 2
        for setting, value, least in (
            ("max_replication_slots", slots, needed),
            ("max_wal_senders", senders, 2),
        ):
            if value < least:
                yield f"{setting} is {value}: ALTER SYSTEM SET {setting} = {least + 4}; and restart"
        note, published = self._note(), self._published()
        if note is None and not may_create:
            yield f"the user may not create a publication: GRANT CREATE ON DATABASE {database} TO {user};"
        if note and self.state_id not in (None, note["state"]):
            yield (
                f"the slot {self.name!r} belongs to another job, or to a state that was deleted. "
                f"Set slot.name, or remove it: SELECT pg_drop_replication_slot('{self.name}'); "
                f"DROP PUBLICATION {quote(self.publication)};"
            )
        is_whole = f"SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate {self._publication_row}"
        if note is not None and not connection.value(is_whole):
            yield (
                f"the publication leaves out some changes: ALTER PUBLICATION {quote(self.publication)} "
                "SET (publish = 'insert, update, delete, truncate');"
            )
        for table, oid in tables.items():
            yield from self._table_problems(table, oid, user, oid in published, is_ours=note != {})

    def _table_problems(
        self, table: TableId, oid: int, user: str, is_published: bool, is_ours: bool
    ) -> Iterator[str]:
        name = self.dialect.quote_table(table)
        may_read, owns, owner, is_logged = self.connection.rows(f"""
            SELECT has_table_privilege(oid, 'SELECT'), pg_has_role(relowner, 'USAGE'),
                relowner::regrole::text, relpersistence = 'p' FROM pg_class WHERE oid = {oid}""")[0]
        if not may_read:
            yield f"the user may not read {table}: GRANT SELECT ON {name} TO {user};"
        if not is_logged:
            yield f"{table} is not logged: ALTER TABLE {name} SET LOGGED;"
        if not is_published and is_ours and not owns:
            yield f"only its owner may publish {table}: GRANT {owner} TO {user};"
        if not is_published and not is_ours:
            yield (
                f"the publication lacks {table}, or has only a part of it, or its partitions in its place: "
                f"ALTER PUBLICATION {self.dialect.quote(self.publication)} ADD TABLE {name};"
            )
        for (part,) in self.connection.rows(f"""
                SELECT oid::regclass::text FROM pg_class WHERE oid IN ({postgres_catalog.family(oid)})
                    AND relreplident <> 'f' AND NOT EXISTS (
                        SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indimmediate AND indisvalid
                            AND (relreplident = 'd' AND indisprimary OR indisreplident))"""):
            yield (
                f"{part} has no usable key, and to publish it would make its own updates fail: "
                f"ALTER TABLE {part} REPLICA IDENTITY FULL;"
            )

    def _published(self) -> set[int]:
        """The tables that it has whole. Older servers have neither `rowfilter` nor `prattrs`."""
        rows = self.connection.rows(f"""
            SELECT c.oid FROM pg_publication_tables t JOIN pg_namespace n ON nspname = schemaname
            JOIN pg_class c ON relnamespace = n.oid AND relname = tablename
            WHERE pubname = {self.dialect.literal(self.publication)} AND to_jsonb(t) ->> 'rowfilter' IS NULL
                AND NOT EXISTS (SELECT FROM pg_publication_rel r WHERE prrelid = c.oid
                    AND prpubid = (SELECT oid {self._publication_row})
                    AND to_jsonb(r) ->> 'prattrs' IS NOT NULL)""")
        return {oid for (oid,) in rows}

    def entry(self, connection: Connection, oid: int) -> int | None:
        """It changes if the table is taken out of the publication and put back."""
        entry: int | None = connection.value(
            f"SELECT oid FROM pg_publication_rel WHERE prrelid = {oid} "
            f"AND prpubid = (SELECT oid {self._publication_row})"
        )
        return entry

    def set_up(self, tables: Mapping[TableId, int]) -> None:
        """The publication comes first: the log is decoded by the catalog as it was at each change."""
        connection, publication = self.connection, self.dialect.quote(self.publication)
        has_slot = self.confirmed() is not None
        if self._note() is None:
            note = {"seatunnel": {"format": NOTE_FORMAT, "state": self.state_id, "made_slot": not has_slot}}
            connection.execute(
                f"CREATE PUBLICATION {publication} WITH (publish_via_partition_root = true);"
                f"COMMENT ON PUBLICATION {publication} IS {self.dialect.literal(json.dumps(note))}"
            )
        if self._note():
            listed = connection.rows(f"""
                SELECT prrelid, prrelid::regclass::text FROM pg_publication_rel
                WHERE prpubid = (SELECT oid {self._publication_row})""")
            present = {row[0]: row[1] for row in listed}
            for oid in present.keys() - tables.values():
                connection.execute(f"ALTER PUBLICATION {publication} DROP TABLE ONLY {present[oid]}")
            for table in (table for table, oid in tables.items() if oid not in present):
                connection.execute(
                    f"ALTER PUBLICATION {publication} ADD TABLE ONLY {self.dialect.quote_table(table)}"
                )
        if not has_slot:
            connection.execute(f"SELECT pg_create_logical_replication_slot('{self.name}', 'pgoutput')")

    def drop_if_lost(self) -> None:
        """The server has removed its log, so it is of no use to anyone."""
        self.connection.execute(
            f"SELECT pg_drop_replication_slot(slot_name) {self._row} "
            "AND database = current_database() AND wal_status = 'lost'"
        )

    def free(self) -> None:
        """Ends the connection of an earlier run of this job, which has lost the lease but may be frozen."""
        ours = f"SELECT pid FROM pg_stat_activity WHERE application_name = '{self.client_name}'"
        end = f"SELECT pg_terminate_backend(active_pid) {self._row} AND active_pid IN ({ours})"
        deadline = time.monotonic() + self.dialect.options.timeout
        while self.connection.rows(end) and time.monotonic() < deadline:
            time.sleep(0.05)

    def remove(self, *, is_named_by_us: bool) -> None:
        note = self._note()
        if note and note["state"] != self.state_id:
            return
        with suppress(SeaTunnelError):
            self.free()
        here = f"{self._row} AND database = current_database()"
        if is_named_by_us or (note and note["made_slot"]):
            self.connection.execute(f"SELECT pg_drop_replication_slot(slot_name) {here}")
        elif self.connection.rows(f"SELECT 1 {here}"):
            log.warning(
                "the slot %r may not be ours, and stays. It holds the log until it is dropped", self.name
            )
        if note:
            self.connection.execute(f"DROP PUBLICATION {self.dialect.quote(self.publication)}")
