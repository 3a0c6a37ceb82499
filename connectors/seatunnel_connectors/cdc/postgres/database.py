"""PostgreSQL as a database to capture: its tables, snapshots and replication slot."""

from __future__ import annotations

import logging
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

import pyarrow as pa

from seatunnel_connectors.cdc.capture import Capture
from seatunnel_connectors.cdc.database import Database, raise_for
from seatunnel_connectors.cdc.options import PostgresCdcOptions
from seatunnel_connectors.cdc.position import Position, Tracked, primary_key
from seatunnel_connectors.cdc.postgres import catalog
from seatunnel_connectors.cdc.postgres import checks as postgres_checks
from seatunnel_connectors.cdc.postgres import sender as postgres_sender
from seatunnel_connectors.cdc.postgres import values as postgres_values
from seatunnel_connectors.cdc.postgres.slot import Slot
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.postgres.dialect import PostgresDialect
from seatunnel_core.api import Column, ConfigError, JobContext, SeaTunnelError, TableId, TransientError
from seatunnel_core.kit.messages import warn_about_job

log = logging.getLogger("seatunnel")
_IDLE_BYTES = 16 << 20
"""Other tables' log that the slot may hold back before a run is due, to move it on."""


class PostgresDatabase(Database):
    """One database of a PostgreSQL server. A log offset is an LSN."""

    dialect: PostgresDialect
    options: PostgresCdcOptions
    schemes = ("postgresql",)
    default_size = math.inf
    orders_uuids_as_text = True

    def __init__(self, options: PostgresCdcOptions, job: JobContext) -> None:
        self.dialect = PostgresDialect(options, job)
        self.options = options
        number = re.search(r"_\d+$", job.storage.name)  # of a job's second source
        self._slot_name = options.slot or f"seatunnel_{job.name.lower()[:48]}{number[0] if number else ''}"

    @property
    def slot(self) -> Slot:
        """The job's slot and publication, which may not exist yet."""
        publication = self.options.publication or self._slot_name
        return Slot(self.dialect, self.catalog, self._slot_name, publication, self.state_id)

    @property
    def default_database(self) -> str:
        return self.dialect.client.address.database

    def full_id(self, name: str) -> TableId:
        table = TableId.parse(name, schema_first=True)
        database = self.dialect.client.address.database
        if not database or table.database not in (None, database):
            raise ConfigError(
                f"the url must name the database of {name!r}. A job captures one.", option="url"
            )
        return TableId(table.name, database, table.schema or "public")

    def list_tables(self) -> Iterable[TableId]:
        return self.dialect.catalog.list_tables(self.catalog, TableId(""))

    def wants(self, table: TableId) -> bool:
        schemas = self.options.table_pattern and self.options.schema_names
        return super().wants(table) and (not schemas or table.schema in schemas)

    def _find(self, connection: Connection, table: TableId) -> int | None:
        """To a pattern, a table that is attached to one that it matches has become a part of that."""
        oid = catalog.find(self.dialect, connection, table)
        is_part = (
            oid and self.options.table_pattern and any(map(self.wants, catalog.ancestors(connection, oid)))
        )
        return None if is_part else oid

    def describe(self, connection: Connection, table: TableId) -> Tracked | None:
        if (oid := self._find(connection, table)) is None:
            return None
        every = catalog.attributes(connection, oid)
        with_stored = self.slot.sends_stored()
        if not (sent := [a for a in every if not a.is_dropped and a.is_sent(with_stored)]):
            return None
        described = self.dialect.catalog.describe_fields(
            connection, [(a.name, a.type[0], a.type[1]) for a in sent]
        )
        columns = (replace(column, comment=a.comment) for column, a in zip(described, sent, strict=True))
        comment = connection.value(f"SELECT obj_description({oid}, 'pg_class')")
        marks = {
            "oid": oid,
            **self.slot.marks(connection, oid),
            "numbers": [a.number for a in sent],
            "types": [a.type for a in sent],
            "last": every[-1].number,
            **catalog.storage(connection, oid),
        }
        return Tracked(self.shaped(table, columns, catalog.key(connection, oid, with_stored), comment), marks)

    def origins(self, old: Tracked, now: Tracked) -> dict[str, str] | None:
        return catalog.origins(self.catalog, old, now)

    def source_of(self, tracked: Tracked) -> str:
        # A partitioned table has no rows of its own, and an child's changes are not its parent's.
        only = "ONLY " if str(tracked.marks["oid"]) in tracked.marks["files"] else ""
        return only + super().source_of(tracked)

    def _present(self, position: Position) -> dict[TableId, int]:
        found = {table: self._find(self.catalog, table) for table in position.tables}
        return {table: oid for table, oid in found.items() if oid}

    def check(self, position: Position) -> None:
        if self.catalog.raw.info.server_version < 130000:
            raise ConfigError("capture needs PostgreSQL 13 or later.", option="url")
        if self.options.decoder != "pgoutput":
            message = f"it decodes with pgoutput, which every server has, not {self.options.decoder}."
            warn_about_job(ConfigError(message, option="decoding.plugin.name"))
        postgres_sender.check_for_pooler(self.dialect, self.catalog)
        problems = self._table_problems(position)
        if position.at is not None:
            self.slot.check_position(position)
        raise_for([*postgres_checks.server_problems(self.slot), *problems])
        self.warn_of_unseen_rows(position)
        with_stored = self.slot.sends_stored()
        for table, oid in self._present(position).items():
            every = () if position.tables[table].loaded else catalog.attributes(self.catalog, oid)
            if names := ", ".join(a.name for a in every if not (a.is_dropped or a.is_sent(with_stored))):
                log.warning("the log lacks generated columns, so %s comes without %s", table, names)

    def _table_problems(self, position: Position) -> list[str]:
        """First of all, it ends any harm that our publication does."""
        slot = self.slot
        present = self._present(position).items()
        families = {table: found for table, oid in present if (found := catalog.members(self.catalog, oid))}
        slot.spare_writes(families.values())
        can_store = catalog.publishes_generated(self.catalog)
        takes_snapshots = position.at is not None or self.options.startup == "initial"
        tables = {
            table: postgres_checks.Captured(
                family,
                self.chosen_key(table) or catalog.key(self.catalog, family[0].oid, can_store),
                needs_snapshot=takes_snapshots and position.tables[table].since is None,
            )
            for table, family in families.items()
        }
        return [*postgres_checks.table_problems(slot, tables)]

    def review(self, position: Position) -> None:
        if self._table_problems(position):  # twice, since a table may be replaced between two queries
            raise_for(self._table_problems(position))
        self.warn_of_unseen_rows(position)

    def unseen_rows(self, position: Position) -> Iterator[str]:
        for table, oid in self._present(position).items():
            if children := [
                str(child) for child in catalog.children(self.catalog, oid) if not self.wants(child)
            ]:
                yield (
                    f"table {table} comes without the rows of {', '.join(children)}, which it shows by "
                    "inheritance. Capture each child as a table of its own"
                )

    def set_up(self, position: Position) -> None:
        # A pattern may have matched another table.
        raise_for([*postgres_checks.server_problems(self.slot), *self._table_problems(position)])
        if position.at is not None:
            self.slot.check_position(position)
        elif self.options.startup == "initial":
            self.slot.drop_if_lost()
        self.slot.set_up(self._present(position))
        position.origin["publication"] = self.slot.publication_id()

    def reset(self) -> None:
        self.slot.remove(is_named_by_us=not self.options.slot)

    def open_snapshot(
        self, tables: Sequence[TableId], count: int, stack: ExitStack
    ) -> tuple[int, list[Connection]]:
        """Only the making of a slot ties a snapshot to a log offset, so a second one is made and dropped."""
        name = f"seatunnel_snapshot_{os.urandom(8).hex()}"
        connections = []
        with postgres_sender.connect(self.dialect) as maker:
            with self.slot.awaiting_transactions():
                made = maker.rows(
                    f"CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT"
                )[0]
            for number in range(count):
                connection = stack.enter_context(self.dialect.client.connect("read"))
                connections.append(connection)
                connection.execute("SET row_security = off")  # an error, rather than some of the rows
                connection.begin()
                if not self.dialect.reader.join_snapshot(connection, made[2]):
                    raise TransientError("the snapshot was lost as it began.")
                # DDL that waits for the first connection would keep the others, and the application, waiting.
                names = ", ".join(map(self.dialect.sql.quote_table, tables))
                patience = " NOWAIT" if number > 0 else ""
                connection.execute(f"LOCK {names} IN ACCESS SHARE MODE{patience}")
            maker.execute(f"DROP_REPLICATION_SLOT {name}")
        # DDL ignores snapshots: a table that was rewritten before we locked it would look empty.
        if any(
            self.describe(connections[0], table) != self.describe(self.catalog, table) for table in tables
        ):
            raise TransientError("a table was altered as the snapshot began.")
        high, low = made[1].split("/")
        return int(high, 16) << 32 | int(low, 16), connections

    def start(self) -> int | None:
        return self.slot.confirmed() if self.options.startup == "earliest" else None

    def stop(self) -> int | None:
        return None

    def end(self, *, written: bool = True) -> int:
        return int(
            self.catalog.value(f"SELECT pg_current_wal_{'flush' if written else 'insert'}_lsn() - '0/0'")
        )

    def lag(self, position: Position) -> int:
        slot = self.slot
        behind = self.end() - (position.at or 0)
        slot.check_position(position, holds_lease=False)
        if (slot.confirmed() or 0) > (position.at or 0):
            return max(1, behind)  # a run will tell if it was one of ours that moved it
        if not 0 < behind < _IDLE_BYTES or slot.is_active():
            return max(0, behind)
        # Peeking consumes nothing. Before version 15 every transaction shows, if only as BEGIN and COMMIT.
        try:
            changes = self.catalog.rows(f"""
                SELECT 1 FROM pg_logical_slot_peek_binary_changes(
                    '{slot.name}', NULL, NULL,
                    'proto_version', '1', 'publication_names', {slot.publication_names})
                WHERE chr(get_byte(data, 0)) IN ('I', 'U', 'D', 'T') LIMIT 1""")
        except SeaTunnelError:  # a run has just taken the slot, or else will report the fault
            return behind
        return behind if changes else 0

    def format_offset(self, log_offset: int) -> str:
        return f"{log_offset >> 32:X}/{log_offset & 0xFFFFFFFF:X}"

    def meet_partition(self, capture: Capture, table: TableId, part: int) -> None:
        """Note that the log has rows of a partition, which may have come and gone since we last saw the
        catalog.

        If it may hide rows, the table is copied again.
        """
        old = capture.tables[table]
        if str(part) in old.marks["files"]:
            return
        if catalog.hides_rows(self.catalog, old.marks["oid"], part) or catalog.is_empty(self.catalog, part):
            capture.copy_again(table)
        else:
            capture.tables[table] = catalog.with_marks(old, files=old.marks["files"] | {str(part): part})

    def align(self, capture: Capture, table: TableId, relation: catalog.Relation, xid: int) -> None:
        """Gives a table the columns that it has in a transaction, or has it copied again."""
        old = capture.tables[table]
        connection = self.catalog
        oid = old.marks["oid"]
        same = (relation.names, relation.types) == (old.table.names, old.marks["types"])
        # A column that is dropped and added again looks the same. A dropped table has no more to tell.
        with_stored = self.slot.sends_stored()
        today = [a for a in catalog.attributes(connection, oid, xid) if a.is_sent(with_stored)]
        numbers = old.marks["numbers"] if same and not today else catalog.numbers_of(relation, old, today)
        key = catalog.renamed_key(old, numbers, relation.names) if numbers else []
        if not numbers or not (relation.identity is None or (key and relation.identity >= set(key))):
            capture.reshape(old, None)
        elif not same or numbers != old.marks["numbers"]:
            fields = [
                (name, kind[0], kind[1]) for name, kind in zip(relation.names, relation.types, strict=True)
            ]
            fresh = map(self.as_asked, self.dialect.catalog.describe_fields(connection, fields))
            shape = replace(old.table, columns=tuple(fresh), keys=primary_key(*key))
            last = max(old.marks["last"], *numbers)
            now = catalog.with_marks(
                replace(old, table=shape), numbers=numbers, types=relation.types, last=last
            )
            # The files stay as we knew them: a rewrite that we see today may still be ahead in the log.
            capture.reshape(
                now, self.origins(old, catalog.with_marks(now, **catalog.storage(connection, oid)))
            )

    def as_fetched(self, cells: pa.Array, column: Column) -> pa.Array:
        return postgres_values.as_fetched(cells, column)
