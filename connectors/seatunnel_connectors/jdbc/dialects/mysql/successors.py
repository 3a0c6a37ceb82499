"""When an overwrite of a MySQL or MariaDB table may swap in a successor by RENAME TABLE.

Grants and views go by a table's name, so they stay. Triggers and foreign keys would leave with the old table,
a reader of the binary log would see no rows change, and an older snapshot would find the new table empty.
"""

from __future__ import annotations

import re
import time

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_core.api import TableId

_SECONDS_FOR_SNAPSHOTS = 1.5
_COUNTER = re.compile(r"^(\) ENGINE=\w+) AUTO_INCREMENT=(\d+)", re.MULTILINE)


def can_replace(sql: Sql, connection: Connection, table: TableId) -> bool:
    """Whether a table is plain, and the user is sure to see all that stands on it. It takes PROCESS."""
    database, name = sql.literal(table.database or ""), sql.literal(table.name)
    if connection.value("SELECT @@log_bin") or not re.fullmatch(
        r"\w+", f"{table.database}{table.name}", re.ASCII
    ):
        return False  # InnoDB spells other names in a way of its own
    user, _, host = connection.value("SELECT CURRENT_USER()").rpartition("@")
    is_ours = "grantee = " + sql.literal(f"'{user}'@'{host}'")
    rights = connection.rows(f"""
        SELECT privilege_type FROM information_schema.user_privileges WHERE {is_ours} UNION
        SELECT privilege_type FROM information_schema.schema_privileges
        WHERE {is_ours} AND {database} LIKE table_schema""")
    if not {"PROCESS", "TRIGGER", "ALTER"} <= {right for (right,) in rights}:
        return False
    # Unlike the standard views, InnoDB's own shows the keys of tables that the user may not read.
    links = "innodb_sys_foreign" if "MariaDB" in connection.value("SELECT VERSION()") else "innodb_foreign"
    return bool(
        connection.rows(f"""
            SELECT 1 FROM information_schema.tables
            WHERE table_schema = {database} AND table_name = {name}
                AND table_type = 'BASE TABLE' AND engine = 'InnoDB'
                AND NOT EXISTS (SELECT 1 FROM information_schema.triggers
                    WHERE event_object_schema = {database} AND event_object_table = {name})
                AND NOT EXISTS (SELECT 1 FROM information_schema.{links}
                    WHERE LOWER(CONCAT({database}, '/', {name})) IN (LOWER(for_name), LOWER(ref_name)))""")
    )


def next_number(sql: Sql, connection: Connection, table: TableId) -> int:
    """The next value of a table's AUTO_INCREMENT, which CREATE TABLE ... LIKE would start again at 1."""
    found = _COUNTER.search(_statement(sql, connection, table))
    return int(found[2]) if found else 1


def catch_up_counter(sql: Sql, connection: Connection, table: TableId, successor: TableId) -> None:
    """Move a successor's AUTO_INCREMENT past the numbers that the table has given out during the load."""
    if (number := next_number(sql, connection, table)) > next_number(sql, connection, successor):
        connection.execute(f"ALTER TABLE {sql.quote_table(successor)} AUTO_INCREMENT = {number}")


def are_alike(sql: Sql, connection: Connection, table: TableId, successor: TableId) -> bool:
    """Whether two tables have one definition, apart from their names and counters."""
    old, new = (_COUNTER.sub(r"\1", _statement(sql, connection, one)) for one in (table, successor))
    return old.partition("\n")[2] == new.partition("\n")[2]


def _statement(sql: Sql, connection: Connection, table: TableId) -> str:
    return str(connection.rows(f"SHOW CREATE TABLE {sql.quote_table(table)}")[0][1])


def outwait_snapshots(connection: Connection) -> bool:
    """Wait a moment for the transactions that have a snapshot now. False if one stays, or if none can tell.

    The connection must be new. Its own transaction in the server's list then proves that the list is fresh.
    """
    ours = connection.value("SELECT CONNECTION_ID()")
    query = f"""
        SELECT trx_mysql_thread_id, trx_started FROM information_schema.innodb_trx
        WHERE trx_mysql_thread_id = {ours} OR trx_mysql_thread_id
            AND trx_isolation_level NOT LIKE 'READ%' AND NOT trx_autocommit_non_locking"""
    deadline = time.monotonic() + _SECONDS_FOR_SNAPSHOTS
    older = None
    connection.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
    try:
        while time.monotonic() < deadline:
            time.sleep(0.11)  # the server renews its list only if nobody has read it for a tenth of a second
            listed = connection.rows(query)
            others = {(thread, started) for thread, started in listed if thread != ours}
            if len(others) < len(listed):
                older = others if older is None else older & others
                if not older:
                    return True
        return False
    finally:
        connection.rollback()
