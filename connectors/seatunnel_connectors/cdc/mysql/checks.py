"""What capture needs of a MySQL or MariaDB server. Each problem comes with the statement that fixes it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from seatunnel_connectors.cdc.mysql import versioning
from seatunnel_connectors.jdbc.client import Connection, suppress_refusal
from seatunnel_connectors.jdbc.dialects.mysql.dialect import MySqlDialect
from seatunnel_core.api import ConfigError, TableId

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
_CASCADE = re.compile(r"(?m)^ *CONSTRAINT .* FOREIGN KEY .* ON (DELETE|UPDATE) (CASCADE|SET)")
_OLD_CASCADES = "innodb_native_foreign_keys"
"""MySQL 9.6 and later log what a foreign key cascades, unless this is set."""


def is_mariadb(connection: Connection) -> bool:
    """Whether the server is MariaDB rather than MySQL."""
    return "MariaDB" in connection.raw.get_server_info()


def parse_version(text: str) -> tuple[int, ...]:
    """The first three numbers of a version."""
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def version(connection: Connection) -> tuple[int, ...]:
    """The server's version. It is asked for, since a gateway may greet with a version of its own."""
    return parse_version(connection.value("SELECT VERSION()"))


def check_version(connection: Connection) -> None:
    """Raise ConfigError for a server whose binlog is too old to name a table's columns."""
    if (found := version(connection)) < ((10, 5) if is_mariadb(connection) else (8, 0, 1)):
        raise ConfigError(
            f"capture needs MySQL 8 or MariaDB 10.5, or later, and this server is "
            f"{'.'.join(map(str, found))}. Upgrade it, or read it with the Jdbc source.",
            option="url",
        )


def status(connection: Connection) -> Sequence[Any]:
    """The binlog's last file and its size, and the databases that it is kept to and that it leaves out."""
    is_renamed = not is_mariadb(connection) and version(connection) >= (8, 2)
    return connection.rows(f"SHOW {'BINARY LOG' if is_renamed else 'MASTER'} STATUS")[0]


def account(dialect: MySqlDialect, connection: Connection) -> str:
    """The connection's account, quoted for a GRANT."""
    return "@".join(map(dialect.sql.quote, connection.value("SELECT CURRENT_USER()").rsplit("@", 1)))


def _variables(connection: Connection, *names: str) -> dict[str, str]:
    """Those of them that the server has."""
    listed = ", ".join(f"'{name}'" for name in names)
    return {
        row[0]: row[1] for row in connection.rows(f"SHOW GLOBAL VARIABLES WHERE variable_name IN ({listed})")
    }


def problems(dialect: MySqlDialect, connection: Connection, tables: Iterable[TableId]) -> Iterator[str]:
    """Each setting, privilege or table that stands in the way of capture."""
    if not (has_log := connection.value("SELECT @@log_bin")):
        yield "the binlog is off: put log_bin = binlog and server_id = 1 in its configuration, and restart it"
    for name, value in _variables(connection, *_SETTINGS).items():
        if value != _SETTINGS[name]:
            how = (
                ". Set it in the configuration, and: SET GLOBAL"
                if is_mariadb(connection)
                else ": SET PERSIST"
            )
            yield f"{name} is {value}{how} {name} = '{_SETTINGS[name]}';"
    user = account(dialect, connection)
    rows = connection.rows("SHOW GRANTS")
    grants = " ".join(row[0].rpartition(" ON *.* ")[0] for row in rows)
    missing = [
        name
        for name, spelled in _PRIVILEGES.items()
        if not re.search(rf"ALL PRIVILEGES|({spelled})\b(?! ADMIN)", grants)
    ]
    if "RELOAD" in missing and any(re.match(r"GRANT [A-Z, ]*(LOCK TABLES|ALL PRIV)", row[0]) for row in rows):
        missing.remove("RELOAD")  # a snapshot can do with locks on its tables
    for privilege in missing:
        yield f"the user lacks {privilege}: GRANT {privilege} ON *.* TO {user};"
    only, ignored = status(connection)[2:4] if has_log and not missing else ("", "")
    if has_log and not missing:
        yield from replica_problems(dialect, connection)
    for table in tables:
        kind = connection.value(f"SELECT table_type FROM information_schema.tables {_of(dialect, table)}")
        name = dialect.sql.quote_table(table)
        if kind not in (None, "BASE TABLE", versioning.KIND):
            yield f"{table} is of the kind {kind}, which cannot be captured: leave it out"
        elif kind and not _may_read(connection, name):
            yield f"the user may not read all of {table}: GRANT SELECT ON {name} TO {user};"
        elif (stored := dialect.catalog.find_table(connection, table)) and stored.unwritable:
            yield f"{table} has no transactions, and so no snapshot: ALTER TABLE {name} ENGINE = InnoDB;"
        if table.database in ignored.split(",") or (only and table.database not in only.split(",")):
            yield f"the binlog leaves out {table}: change binlog_do_db or binlog_ignore_db, and restart"


def replica_problems(dialect: MySqlDialect, connection: Connection) -> Iterator[str]:
    """The problem, if the server is a replica that leaves what it is sent out of its own binlog."""
    known = _variables(connection, "log_replica_updates", "log_slave_updates", "gtid_slave_pos", "wsrep_on")
    setting = "log_replica_updates" if "log_replica_updates" in known else "log_slave_updates"
    if known[setting] == "ON":
        return
    if not is_mariadb(connection):
        is_replica = bool(
            connection.rows(f"SHOW {'REPLICA' if version(connection) >= (8, 0, 22) else 'SLAVE'} STATUS")
        )
    else:
        running = connection.rows("SHOW GLOBAL STATUS LIKE 'Slaves_running'")
        is_replica = known.get("wsrep_on") == "ON" or any(int(row[1]) for row in running)
        if not is_replica and known["gtid_slave_pos"]:  # it has been one, and may only have paused
            if (sources := _rows_if_allowed(connection, "SHOW ALL SLAVES STATUS")) is None:
                yield (
                    f"{setting} is OFF, and the user may not see if the server is still a replica: "
                    f"GRANT SLAVE MONITOR ON *.* TO {account(dialect, connection)};"
                )
            is_replica = bool(sources)
    if is_replica:
        yield (
            f"the server is a replica, and its binlog lacks the changes that it is sent: put {setting} = ON "
            "in its configuration, and restart it. A job that has run before then needs --full-refresh"
        )


def unseen_rows(dialect: MySqlDialect, connection: Connection, tables: Iterable[TableId]) -> Iterator[str]:
    """A warning for each filter or cascading foreign key that changes rows with no entry in the binlog."""
    if any(status(connection)[2:4]):
        yield (
            "with binlog_do_db or binlog_ignore_db, the binlog lacks a TRUNCATE or other DDL of a session "
            "whose current database is left out. Remove those settings"
        )
    if _variables(connection, _OLD_CASCADES).get(_OLD_CASCADES) == "OFF":
        return
    for table in tables:
        # MariaDB's information_schema hides foreign keys from a user who may only SELECT.
        shown = _rows_if_allowed(connection, f"SHOW CREATE TABLE {dialect.sql.quote_table(table)}")
        if shown and _CASCADE.search(shown[0][1]):
            yield (
                f"table {table} has a cascading foreign key, whose changes the binlog leaves out. "
                "The same key on its copy repeats only plain deletes. After any other cascade, run with "
                "--full-refresh"
            )


def _of(dialect: MySqlDialect, table: TableId) -> str:
    database = dialect.sql.literal(table.database or "")
    name = dialect.sql.literal(table.name)
    return f"WHERE table_schema = {database} AND table_name = {name}"


def _may_read(connection: Connection, table: str) -> bool:
    """`*` leaves out invisible columns, but a grant of only some columns does not show the definition."""
    queries = (f"SELECT * FROM {table} LIMIT 0", f"SHOW CREATE TABLE {table}")
    return all(_rows_if_allowed(connection, query) is not None for query in queries)


def _rows_if_allowed(connection: Connection, query: str) -> list[Sequence[Any]] | None:
    with suppress_refusal():
        return connection.rows(query)
    return None
