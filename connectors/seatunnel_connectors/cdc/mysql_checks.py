"""What capture needs of a MySQL or MariaDB server. Each problem comes with the statement that fixes it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from seatunnel_connectors.jdbc.connection import Connection
from seatunnel_connectors.jdbc.mysql import MySqlDialect
from seatunnel_core.api import SeaTunnelError, TableId, TransientError

_SETTINGS = {
    "binlog_format": "ROW",
    "binlog_row_image": "FULL",
    "binlog_row_metadata": "FULL",
    "binlog_row_value_options": "",
    "binlog_transaction_compression": "OFF",
    "log_bin_compress": "OFF",
}
_PRIVILEGES = {
    "REPLICATION SLAVE": "REPLICATION (SLAVE|REPLICA)",
    "REPLICATION CLIENT": "REPLICATION CLIENT|BINLOG MONITOR",
    "RELOAD": "RELOAD",
}


def is_mariadb(connection: Connection) -> bool:
    return "MariaDB" in connection.raw.get_server_info()


def status(connection: Connection) -> Sequence[Any]:
    """The binlog's last file and its size, and the databases that it is kept to and that it leaves out."""
    version = tuple(map(int, re.findall(r"\d+", connection.raw.get_server_info())[:2]))
    is_renamed = not is_mariadb(connection) and version >= (8, 2)
    return connection.rows(f"SHOW {'BINARY LOG' if is_renamed else 'MASTER'} STATUS")[0]


def problems(dialect: MySqlDialect, connection: Connection, tables: Iterable[TableId]) -> Iterator[str]:
    if not (has_log := connection.value("SELECT @@log_bin")):
        yield "the binlog is off: put log_bin = binlog and server_id = 1 in its configuration, and restart it"
    names = ", ".join(map(dialect.literal, _SETTINGS))
    for name, value in connection.rows(f"SHOW GLOBAL VARIABLES WHERE variable_name IN ({names})"):
        if value != _SETTINGS[name]:
            scope, rest = (
                ("GLOBAL", " and in its configuration") if is_mariadb(connection) else ("PERSIST", "")
            )
            yield f"{name} is {value}: SET {scope} {name} = '{_SETTINGS[name]}';{rest}"
    user = "@".join(map(dialect.quote, connection.value("SELECT CURRENT_USER()").rsplit("@", 1)))
    grants = " ".join(row[0].rpartition(" ON *.* ")[0] for row in connection.rows("SHOW GRANTS"))
    missing = [
        name
        for name, spelled in _PRIVILEGES.items()
        if not re.search(rf"ALL PRIVILEGES|({spelled})\b(?! ADMIN)", grants)
    ]
    for privilege in missing:
        yield f"the user lacks {privilege}: GRANT {privilege} ON *.* TO {user};"
    only, ignored = status(connection)[2:4] if has_log and not missing else ("", "")
    for table in tables:
        kind = connection.value(f"SELECT table_type FROM information_schema.tables {_of(dialect, table)}")
        name = dialect.quote_table(table)
        if kind not in (None, "BASE TABLE"):
            yield f"{table} is of the kind {kind}, which cannot be captured: leave it out"
        elif kind and not _may_read(connection, name):
            yield f"the user may not read {table}: GRANT SELECT ON {name} TO {user};"
        elif (stored := dialect.find_table(connection, table)) and stored.unwritable:
            yield f"{table} has no transactions, and so no snapshot: ALTER TABLE {name} ENGINE = InnoDB;"
        if table.database in ignored.split(",") or (only and table.database not in only.split(",")):
            yield f"the binlog leaves out {table}: change binlog_do_db or binlog_ignore_db, and restart"


def has_cascades(dialect: MySqlDialect, connection: Connection, table: TableId) -> bool:
    keys = f"information_schema.referential_constraints {_of(dialect, table, 'constraint_schema')}"
    return bool(
        connection.rows(f"SELECT 1 FROM {keys} AND CONCAT(update_rule, delete_rule) REGEXP 'CASCADE|SET'")
    )


def _of(dialect: MySqlDialect, table: TableId, schema: str = "table_schema") -> str:
    database, name = dialect.literal(table.database or ""), dialect.literal(table.name)
    return f"WHERE {schema} = {database} AND table_name = {name}"


def _may_read(connection: Connection, table: str) -> bool:
    try:
        connection.rows(f"SELECT * FROM {table} LIMIT 0")
    except TransientError:
        raise
    except SeaTunnelError:
        return False
    return True
