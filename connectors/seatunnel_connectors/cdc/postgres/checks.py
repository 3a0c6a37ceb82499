"""What capture needs of a PostgreSQL server. A problem ends with the statements that fix it, if any can."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from seatunnel_connectors.cdc.postgres import catalog
from seatunnel_connectors.cdc.postgres.catalog import Member
from seatunnel_connectors.cdc.postgres.slot import Publication, Slot
from seatunnel_core.api import TableId


@dataclass(frozen=True)
class Captured:
    """What the checks need to know of one captured table."""

    members: Sequence[Member]
    """The table, and then its partitions."""
    key: Sequence[str]
    """What tells its rows apart at the sinks. With none, all their values do."""
    needs_snapshot: bool

    @property
    def root(self) -> Member:
        """The table itself."""
        return self.members[0]


def server_problems(slot: Slot) -> Iterator[str]:
    """Each setting or privilege that replication lacks, and a slot that is another job's."""
    connection = slot.connection
    user, level, may_replicate, slots, senders = connection.rows("""
        SELECT quote_ident(current_user), current_setting('wal_level'),
            EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)
                OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
            current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int""")[0]
    # A snapshot borrows one more of each.
    others = f"SELECT count(*) FROM pg_replication_slots WHERE slot_name <> '{slot.name}' AND NOT temporary"
    needed = connection.value(others) + 2
    for setting, value, is_enough, better in (
        ("wal_level", level, level == "logical", "logical"),
        ("max_replication_slots", slots, slots >= needed, needed + 4),
        ("max_wal_senders", senders, senders >= 2, 6),
    ):
        if not is_enough:
            fix = f"ALTER SYSTEM SET {setting} = {better};"
            yield f"{setting} is {value}. Restart the server after this: {fix}"
    if not may_replicate:
        yield f"the user may not replicate: ALTER ROLE {user} REPLICATION;"
    if (note := slot.note()) and slot.state_id not in (None, note["state"]):
        yield (
            f"the slot {slot.name!r} belongs to another job, or to a state that was deleted. Set slot.name, "
            f"or remove it: SELECT pg_drop_replication_slot(slot_name) {slot.row}; "
            f"DROP PUBLICATION {slot.dialect.sql.quote(slot.publication)};"
        )


def table_problems(slot: Slot, tables: Mapping[TableId, Captured]) -> Iterator[str]:
    """What keeps these tables from being captured, in an order in which no fix makes the application's own
    writes fail.
    """
    publication = slot.describe_publication()
    oids = {one.root.oid for one in tables.values()}
    alter = f"ALTER PUBLICATION {slot.dialect.sql.quote(slot.publication)}"
    fit = {}
    if publication and catalog.publishes_generated(slot.connection) and not publication.has_generated:
        for table, one in tables.items():
            if any(m.identity_is_stored or (m.stored and not m.carries(one.key)) for m in one.members):
                yield (
                    f"the rows of {table} cannot be told without its generated columns: "
                    f"{alter} SET (publish_generated_columns = stored);"
                )
                break
    for table, one in tables.items():
        yield from _access_problems(slot, table, one)
        if obstacles := [*_obstacles(table, one, oids, publication)]:
            yield from obstacles
        else:
            fit[table] = one
            yield from _logging_problems(one)
    if publication and not publication.has_all_changes:
        yield (
            "the publication leaves out some changes. See that each of its tables has a key, and then run: "
            f"{alter} SET (publish = 'insert, update, delete, truncate');"
        )
    if publication:
        yield from _listing_problems(slot, publication, fit)
    elif len(fit) == len(tables):
        yield from _creation_problems(slot, tables)


def _access_problems(slot: Slot, table: TableId, one: Captured) -> Iterator[str]:
    for user, schema, may_enter, may_read, is_filtered in slot.connection.rows(f"""
            SELECT quote_ident(current_user), relnamespace::regnamespace::text,
                has_schema_privilege(relnamespace, 'USAGE'), has_table_privilege(oid, 'SELECT'),
                row_security_active(oid)
            FROM pg_class WHERE oid = {one.root.oid}"""):
        if not may_enter:
            yield f"the user may not use the schema of {table}: GRANT USAGE ON SCHEMA {schema} TO {user};"
        if not may_read:
            yield f"the user may not read {table}: GRANT SELECT ON {one.root.name} TO {user};"
        if is_filtered and one.needs_snapshot:
            yield (
                f"row-level security would hide rows of {table} from the snapshot, though the log has "
                f"them all: ALTER ROLE {user} BYPASSRLS;"
            )


def _obstacles(
    table: TableId, one: Captured, captured: set[int], publication: Publication | None
) -> Iterator[str]:
    """What no statement of ours can mend."""
    if publication and publication.is_by_root and not publication.is_ours:
        captured = captured | publication.covered
    if captured & set(one.root.ancestors):
        yield f"{table} is a partition, whose changes are published as its parent's. Capture only the parent"
    for member in one.members:
        if member.kind == "f":
            yield f"{member.name} is a foreign table, whose changes are not logged. Leave {table} out"
        elif member.virtual and _better_identity(member, one) == "FULL":
            yield (
                f"{member.name} has the virtual column {member.virtual[0]}, so to publish it with REPLICA "
                "IDENTITY FULL would make its own updates fail. Capture it by a primary key, or leave it out"
            )


def _better_identity(member: Member, one: Captured) -> str | None:
    """None if the one that it has will do. Those of the levels between root and leaves do not count."""
    if (member.carries(one.key) and not member.is_unpublishable) or (
        member.kind == "p" and member != one.root
    ):
        return None
    return "DEFAULT" if one.key and set(one.key) <= set(member.primary_key) else "FULL"


def _logging_problems(one: Captured) -> Iterator[str]:
    for member in one.members:
        if not member.is_logged:
            yield f"{member.name} is not logged: ALTER TABLE {member.name} SET LOGGED;"
        if better := _better_identity(member, one):
            fault = (
                "has no usable key, and to publish it would make its own updates fail"
                if member.is_unpublishable
                else "does not log enough of a removed row to find it at the sinks"
            )
            yield f"{member.name} {fault}: ALTER TABLE {member.name} REPLICA IDENTITY {better};"


def _reason_not_to_publish(table: TableId, one: Captured) -> str | None:
    """Why it is for the user to put the table into a publication, and not for us."""
    if one.root.kind == "p" and not one.root.primary_key:
        return (
            f"{table} has no primary key, so once it is published, each new partition's updates fail until "
            "it is given REPLICA IDENTITY FULL. Add a key, or accept that"
        )
    return None if one.root.is_owned else f"the user does not own {table}, and so may not publish it"


def _creation_problems(slot: Slot, tables: Mapping[TableId, Captured]) -> Iterator[str]:
    reasons = [reason for table, one in tables.items() if (reason := _reason_not_to_publish(table, one))]
    if not slot.connection.value("SELECT has_database_privilege(current_database(), 'CREATE')"):
        reasons.append("the user may not create a publication")
    if reasons:
        creation = slot.creation([one.root.name for one in tables.values()])
        yield f"{reasons[0]}. Have the tables' owner or a superuser run: {creation};"


def _listing_problems(
    slot: Slot, publication: Publication, tables: Mapping[TableId, Captured]
) -> Iterator[str]:
    alter = f"ALTER PUBLICATION {slot.dialect.sql.quote(slot.publication)}"
    if not publication.is_by_root and any(one.root.kind == "p" for one in tables.values()):
        yield (
            "the publication sends a partition's changes under the partition's name. Name another in "
            "debezium.publication.name, or if no other reader depends on that, run: "
            f"{alter} SET (publish_via_partition_root = true);"
        )
    for table, one in tables.items():
        root = one.root
        add = f"{alter} ADD TABLE ONLY {one.root.name};"
        if root.oid in publication.in_part:
            yield (
                f"the publication has only some rows or columns of {table}. Name another in "
                "debezium.publication.name, or if no other reader depends on that, run: "
                f"{alter} DROP TABLE ONLY {root.name}; {add}"
            )
        elif root.oid in publication.covered:
            continue
        elif not publication.is_ours:
            yield f"the publication lacks {table}: {add}"
        elif reason := _reason_not_to_publish(table, one):
            yield f"{reason}. Have a superuser run: {add}"
