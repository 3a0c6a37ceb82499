"""Postgres-CDC."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from seatunnel_connectors.cdc import postgres_catalog as catalog
from seatunnel_connectors.cdc import postgres_log
from seatunnel_connectors.cdc.capture import Capture
from seatunnel_connectors.cdc.database import Database, Log, lost_history, raise_for
from seatunnel_connectors.cdc.options import PostgresCdcOptions
from seatunnel_connectors.cdc.position import Position, Tracked, primary_key
from seatunnel_connectors.cdc.postgres_slot import Slot
from seatunnel_connectors.cdc.source import CdcSource
from seatunnel_connectors.jdbc.connection import Connection
from seatunnel_connectors.jdbc.postgres import PostgresDialect
from seatunnel_core.api import Column, ConfigError, JobContext, SeaTunnelError, TableId, TransientError
from seatunnel_core.api.job_warnings import warn_about_job

log = logging.getLogger("seatunnel")

_IDLE_BYTES = 16 << 20
"""Other tables' log that the slot may hold back before a run is due, to move it on."""


class PostgresCdcSource(CdcSource[PostgresCdcOptions]):
    """Copies PostgreSQL tables, and then follows their changes through a replication slot."""

    def create_database(self) -> Database:
        return PostgresDatabase(self.options, self.job)


class PostgresDatabase(Database):
    dialect: PostgresDialect
    options: PostgresCdcOptions

    def __init__(self, options: PostgresCdcOptions, job: JobContext) -> None:
        self.dialect, self.options = PostgresDialect(options, job), options
        number = re.search(r"_\d+$", job.storage.name)  # of a job's second source
        self._slot_name = options.slot or f"seatunnel_{job.name.lower()[:48]}{number[0] if number else ''}"

    @property
    def _slot(self) -> Slot:
        publication = self.options.publication or self._slot_name
        return Slot(self.dialect, self.catalog, self._slot_name, publication, self.state_id)

    def full_id(self, name: str) -> TableId:
        table, database = TableId.parse(name, schema_first=True), self.dialect.address.database
        if not database or table.database not in (None, database):
            raise ConfigError(
                f"the url must name the database of {name!r}. A job captures one.", option="url"
            )
        return TableId(table.name, database, table.schema or "public")

    def list_tables(self) -> Iterable[TableId]:
        return self.dialect.list_tables(self.catalog, TableId(""))

    def wants(self, table: TableId) -> bool:
        schemas = self.options.table_pattern and self.options.schema_names
        return super().wants(table) and (not schemas or table.schema in schemas)

    def describe(self, connection: Connection, table: TableId) -> Tracked | None:
        if (oid := catalog.find(self.dialect, connection, table)) is None:
            return None
        every = catalog.attributes(connection, oid)
        if not (sent := [a for a in every if not (a.is_dropped or a.is_generated)]):
            return None
        described = self.dialect.describe_fields(connection, [(a.name, a.type[0], a.type[1]) for a in sent])
        columns = (replace(column, comment=a.comment) for column, a in zip(described, sent, strict=True))
        comment = connection.value(f"SELECT obj_description({oid}, 'pg_class')")
        marks = {
            "oid": oid,
            "entry": self._slot.entry(connection, oid),
            "numbers": [a.number for a in sent],
            "types": [a.type for a in sent],
            "last": every[-1].number,
            **catalog.storage(connection, oid),
        }
        return Tracked(self.shaped(table, columns, catalog.key(connection, oid), comment), marks)

    def origins(self, old: Tracked, now: Tracked) -> dict[str, str] | None:
        return catalog.origins(old, now)

    def source_of(self, tracked: Tracked) -> str:
        # A partitioned table has no rows of its own, and an heir's changes are not its parent's.
        only = "ONLY " if str(tracked.marks["oid"]) in tracked.marks["files"] else ""
        return only + super().source_of(tracked)

    def _present(self, position: Position) -> dict[TableId, int]:
        found = {table: catalog.find(self.dialect, self.catalog, table) for table in position.tables}
        return {table: oid for table, oid in found.items() if oid}

    def check(self, position: Position) -> None:
        if self.catalog.raw.info.server_version < 130000:
            raise ConfigError("capture needs PostgreSQL 13 or later.", option="url")
        if self.options.decoder != "pgoutput":
            message = f"it decodes with pgoutput, which every server has, not {self.options.decoder}."
            warn_about_job(ConfigError(message, option="decoding.plugin.name"))
        if position.at is not None:
            self._slot.check_position(position)
        present = self._present(position)
        raise_for([*self._slot.problems(present), *self._key_problems(present)])
        for table, oid in present.items():
            names = [
                a.name for a in catalog.attributes(self.catalog, oid) if a.is_generated and not a.is_dropped
            ]
            if names and not position.tables[table].loaded:
                log.warning(
                    "the log has no generated columns, so %s comes without %s", table, ", ".join(names)
                )

    def _key_problems(self, present: dict[TableId, int]) -> Iterable[str]:
        for table, oid in present.items():
            if chosen := self.chosen_key(table):
                is_full = self.catalog.value(f"SELECT relreplident = 'f' FROM pg_class WHERE oid = {oid}")
                if not is_full and not set(chosen) <= set(catalog.key(self.catalog, oid)):
                    fix = f"ALTER TABLE {self.dialect.quote_table(table)} REPLICA IDENTITY FULL;"
                    yield f"a delete does not carry the primaryKeys of {table}: {fix}"

    def set_up(self, position: Position) -> None:
        present = self._present(position)
        raise_for([*self._slot.problems(present)])  # a pattern may have matched another table
        if position.at is not None:
            self._slot.check_position(position)
        elif self.options.startup == "initial":
            self._slot.drop_if_lost()
        self._slot.set_up(present)
        position.origin["publication"] = self._slot.publication_id()

    def reset(self) -> None:
        self._slot.remove(is_named_by_us=not self.options.slot)

    def open_snapshot(
        self, tables: Sequence[TableId], count: int, stack: ExitStack
    ) -> tuple[int, list[Connection]]:
        """Only the making of a slot ties a snapshot to a place, so a second one is made and dropped."""
        name, connections = f"seatunnel_snapshot_{os.urandom(8).hex()}", []
        with self.dialect.connect("follow") as maker:
            try:
                made = maker.rows(
                    f"CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT"
                )[0]
            except TransientError as error:
                error.message += " A snapshot waits for the server's open transactions to end."
                raise
            for _ in range(count):
                connections.append(connection := stack.enter_context(self.dialect.connect("read")))
                connection.execute("SET row_security = off")  # an error, rather than some of the rows
                connection.begin()
                if not self.dialect.join_snapshot(connection, made[2]):
                    raise TransientError("the snapshot was lost as it began.")
                connection.execute(
                    f"LOCK {', '.join(map(self.dialect.quote_table, tables))} IN ACCESS SHARE MODE"
                )
            maker.execute(f"DROP_REPLICATION_SLOT {name}")
        # DDL ignores snapshots: a table that was rewritten before we locked it would look empty.
        if any(
            self.describe(connections[0], table) != self.describe(self.catalog, table) for table in tables
        ):
            raise TransientError("a table was altered as the snapshot began.")
        high, low = made[1].split("/")
        return int(high, 16) << 32 | int(low, 16), connections

    def start(self) -> int | None:
        return self._slot.confirmed() if self.options.startup == "earliest" else None

    def stop(self) -> int | None:
        return None

    def end(self, *, written: bool = True) -> int:
        return int(
            self.catalog.value(f"SELECT pg_current_wal_{'flush' if written else 'insert'}_lsn() - '0/0'")
        )

    def lag(self, position: Position) -> int:
        slot, behind = self._slot, self.end() - (position.at or 0)
        slot.check_position(position)
        if not 0 < behind < _IDLE_BYTES or slot.is_active():
            return max(0, behind)
        # Peeking consumes nothing. Before version 15 every transaction shows, if only as BEGIN and COMMIT.
        changes = self.catalog.rows(f"""
            SELECT 1 FROM pg_logical_slot_peek_binary_changes(
                '{slot.name}', NULL, NULL,
                'proto_version', '1', 'publication_names', {slot.publication_names})
            WHERE chr(get_byte(data, 0)) IN ('I', 'U', 'D', 'T') LIMIT 1""")
        return behind if changes else 0

    def spell(self, place: int) -> str:
        return f"{place >> 32:X}/{place & 0xFFFFFFFF:X}"

    def open_log(self, capture: Capture) -> Log:
        position, slot = capture.position, self._slot
        at = position.at or 0
        self.set_up(position)
        slot.free()
        with ExitStack() as stack:
            connection = stack.enter_context(self.dialect.connect("follow"))
            # A commit at the sinks may keep us from answering for a long time.
            connection.execute(f"SET wal_sender_timeout = 0; SET application_name = '{slot.client_name}'")
            system = connection.value("IDENTIFY_SYSTEM")
            if position.origin.setdefault("system", system) != system or at > self.end(written=False):
                raise lost_history("this is another server than before, or one restored from a backup")
            stream = postgres_log.PostgresLog(connection, capture, partial(self._align, capture))
            try:
                stream.start(
                    f"START_REPLICATION SLOT {self.dialect.quote(slot.name)} LOGICAL {self.spell(at)} "
                    f"(proto_version '1', publication_names {slot.publication_names})"
                )
            except SeaTunnelError as error:
                raise TransientError(error.message) if slot.is_active() else error from None
            slot.check_position(position)  # the server would start further on without a word
            stack.pop_all()
            return stream

    def _align(self, capture: Capture, table: TableId, relation: catalog.Relation, xid: int) -> None:
        old, connection = capture.tables[table], self.catalog
        oid, same = (
            old.marks["oid"],
            (relation.names, relation.types) == (old.table.names, old.marks["types"]),
        )
        # A column that is dropped and added again looks the same. A dropped table has no more to tell.
        today = catalog.attributes(connection, oid, xid)
        numbers = old.marks["numbers"] if same and not today else catalog.numbers_of(relation, old, today)
        key = catalog.renamed_key(old, numbers, relation.names) if numbers else []
        if not numbers or not (relation.identity is None or (key and relation.identity >= set(key))):
            capture.reshape(old, None)
        elif not same or numbers != old.marks["numbers"]:
            fields = [
                (name, kind[0], kind[1]) for name, kind in zip(relation.names, relation.types, strict=True)
            ]
            fresh = map(self.as_asked, self.dialect.describe_fields(connection, fields))
            shape = replace(old.table, columns=tuple(fresh), keys=primary_key(*key))
            last = max(old.marks["last"], *numbers)
            now = catalog.with_marks(
                replace(old, table=shape), numbers=numbers, types=relation.types, last=last
            )
            # The files stay as we knew them: a rewrite that we see today may still be ahead in the log.
            capture.reshape(
                now, catalog.origins(old, catalog.with_marks(now, **catalog.storage(connection, oid)))
            )

    def as_fetched(self, cells: Sequence[Any], column: Column) -> pa.Array:
        return postgres_log.as_fetched(cells, column)
