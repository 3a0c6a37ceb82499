"""MySQL and MariaDB as a database to capture: their tables, snapshots and binlog files."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import pyarrow as pa

from seatunnel_connectors.cdc.database import Database, lost_history, raise_for
from seatunnel_connectors.cdc.mysql import binlog_tables, time_search, versioning
from seatunnel_connectors.cdc.mysql import checks as mysql_checks
from seatunnel_connectors.cdc.mysql.binlog_tables import Collation, Field
from seatunnel_connectors.cdc.mysql.checks import is_mariadb
from seatunnel_connectors.cdc.options import MySqlCdcOptions
from seatunnel_connectors.cdc.position import Position, Tracked, native_of
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.mysql.dialect import MySqlDialect
from seatunnel_connectors.jdbc.dialects.mysql.locks import ReadLocks, read_locks
from seatunnel_connectors.jdbc.dialects.mysql.spelling import COLLATE
from seatunnel_core.api import Column, ConfigError, JobContext, TableId, TransientError
from seatunnel_core.kit.text import concat, text_bytes

FILE_SHIFT = 40
"""A log offset is a file's number, and this many bits for an offset in it."""

_SYSTEM_DATABASES = "('mysql', 'sys', 'information_schema', 'performance_schema')"
_SHOWS_KEYS = "show_gipk_in_create_table_and_information_schema"
_VALUES_IN_A_QUERY = 200
_LOCK_SECONDS = 2  # the application's writes wait while we wait


class MySqlDatabase(Database):
    """A MySQL or MariaDB server. A log offset is a binlog file's number and an offset in that file."""

    dialect: MySqlDialect
    options: MySqlCdcOptions
    schemes = ("mysql", "mariadb")
    default_size = 0

    def __init__(self, options: MySqlCdcOptions, job: JobContext) -> None:
        self.dialect = MySqlDialect(options, job)
        self.options = options
        self._stem = "binlog"
        self._spellings: dict[str, TableId] | None = None

    def connect_to_catalog(self) -> Connection:
        """The binlog has a generated invisible key, even where the catalog is set to hide it."""
        connection = super().connect_to_catalog()
        if connection.rows(f"SHOW VARIABLES WHERE variable_name = '{_SHOWS_KEYS}' AND value = 'OFF'"):
            connection.execute(f"SET {_SHOWS_KEYS} = ON")
        return connection

    @property
    def default_database(self) -> str:
        return self.dialect.client.address.database

    def full_id(self, name: str) -> TableId:
        table = TableId.parse(name)
        database = table.database or self.default_database
        if table.schema or not database:
            raise ConfigError(f"write {name!r} as database.table.", option="table-names")
        return TableId(table.name, database)

    def folded(self, table: TableId) -> TableId:
        """A name from the log as the job spells it, if the server ignores the case."""
        if self._spellings is None:
            return table
        lower = TableId(table.name.lower(), (table.database or "").lower())
        return self._spellings.get(str(lower), lower)

    def list_tables(self) -> Iterable[TableId]:
        rows = self.catalog.rows(f"""
            SELECT table_name, table_schema FROM information_schema.tables
            WHERE table_type NOT LIKE '%VIEW' AND table_schema NOT IN {_SYSTEM_DATABASES}""")
        return [TableId(*row) for row in rows]

    def column(self, name: str, native: str, comment: str | None = None) -> Column:
        """A column of this native type."""
        dialect = self.dialect
        return Column(
            name,
            dialect.types.arrow_type(native),
            length=dialect.types.length(native),
            comment=comment,
            native_type=(dialect.types.kind, native),
        )

    def describe(self, connection: Connection, table: TableId) -> Tracked | None:
        # The catalog is outside any snapshot. A snapshot's lock is what keeps it still.
        if not (stored := self.dialect.catalog.find_table(self.catalog, table)):
            return None
        columns = (self.column(column.name, column.native, column.comment) for column in stored.columns)
        key = next((key.columns for key in stored.keys if key.kind == "PRIMARY_KEY"), ())
        end = versioning.find_end_column(self.dialect.sql, self.catalog, table)
        # The server adds the period's end to the key, though all current rows have the same.
        key = tuple(name for name in key if name != end)
        return Tracked(self.shaped(table, columns, key, stored.comment), {"row_end": end} if end else None)

    def origins(self, old: Tracked, now: Tracked) -> dict[str, str] | None:
        """The log's own statements have already dropped and renamed columns."""
        return (
            {name: name for name in old.table.names} if set(old.table.names) <= set(now.table.names) else None
        )

    def check(self, position: Position) -> None:
        mysql_checks.check_version(self.catalog)
        raise_for([*mysql_checks.problems(self.dialect, self.catalog, position.tables)])
        if position.at is not None:
            self.check_position(position)
        self.warn_of_unseen_rows(position)

    def review(self, position: Position) -> None:
        raise_for([*mysql_checks.replica_problems(self.dialect, self.catalog)])
        self.warn_of_unseen_rows(position)

    def unseen_rows(self, position: Position) -> Iterable[str]:
        return mysql_checks.unseen_rows(self.dialect, self.catalog, position.tables)

    def set_up(self, position: Position) -> None:
        position.origin.setdefault("server", self._server())

    def _server(self) -> str:
        return str(self.catalog.value(f"SELECT @@server_{'id' if is_mariadb(self.catalog) else 'uuid'}"))

    def check_position(self, position: Position) -> None:
        """Raise if the position is of another server, or its binlog file has been purged."""
        server = self._server()
        at = position.at or 0
        files = self._files()
        if position.origin.setdefault("server", server) != server:
            raise lost_history("this is another server than before")
        if files.get(at >> FILE_SHIFT, -1) < at % (1 << FILE_SHIFT):
            raise lost_history(f"the binlog at {self.format_offset(at)} has been purged")

    def _files(self) -> dict[int, int]:
        """Their sizes, by number."""
        rows = self.catalog.rows("SHOW BINARY LOGS")
        self._stem = rows[-1][0].rpartition(".")[0]
        return {_log_offset(row[0], 0) >> FILE_SHIFT: int(row[1]) for row in rows}

    def open_snapshot(
        self, tables: Sequence[TableId], count: int, stack: ExitStack
    ) -> tuple[int, list[Connection]]:
        connections = [stack.enter_context(self.dialect.client.connect("read")) for _ in range(count)]
        with read_locks(self.dialect.client, self.dialect.sql, _LOCK_SECONDS) as locks:
            self._hold_commits(locks, tables)
            for connection in connections:
                connection.execute(f"SET lock_wait_timeout = {_LOCK_SECONDS}")
                connection.begin()
                for table in tables:
                    connection.rows(f"SELECT 1 FROM {self.dialect.sql.quote_table(table)} LIMIT 0")
            log_offset = self.end()
        return log_offset, connections

    def _hold_commits(self, locks: ReadLocks, tables: Sequence[TableId]) -> None:
        """Take the global read lock. Where that is denied, as on RDS and Aurora, lock the tables."""
        try:
            if locks.lock_server() or locks.lock_tables(tables):
                return
        except TransientError as error:
            error.message += " A snapshot waits for the server's running writes to end."
            raise
        user = mysql_checks.account(self.dialect, self.catalog)
        databases = sorted({self.dialect.sql.quote(table.database or "") for table in tables})
        grants = " ".join(f"GRANT LOCK TABLES ON {database}.* TO {user};" for database in databases)
        raise ConfigError(f"a snapshot needs the global read lock, or else to lock its tables: {grants}")

    def start(self) -> int | None:
        options = self.options
        if options.startup == "specific":
            return _log_offset(options.startup_file or "", options.startup_offset)
        if options.startup == "timestamp":
            return self._first_since(options.startup_time or 0)
        return min(self._files()) << FILE_SHIFT | 4 if options.startup == "earliest" else None

    def _first_since(self, milliseconds: int) -> int | None:
        """The offset of the first transaction from this time on. None if there has been none."""
        files = [row[0] for row in self.catalog.rows("SHOW BINARY LOGS")]
        if milliseconds > 1000 * self.catalog.value("SELECT UNIX_TIMESTAMP(NOW(3))"):
            raise ConfigError(
                "by the server's clock, this time is yet to come. Give milliseconds since 1970, or use "
                "startup.mode = latest.",
                option="startup.timestamp",
            )
        found = time_search.first_since(self.dialect.client, self.options, files, milliseconds)
        return _log_offset(*found) if found else None

    def stop(self) -> int | None:
        options = self.options
        return (
            _log_offset(options.stop_file or "", options.stop_offset) if options.stop == "specific" else None
        )

    def end(self, *, written: bool = True) -> int:
        file, size = mysql_checks.status(self.catalog)[:2]
        self._stem = file.rpartition(".")[0]
        return _log_offset(file, size)

    def lag(self, position: Position) -> int:
        self.check_position(position)
        raise_for([*mysql_checks.replica_problems(self.dialect, self.catalog)])
        number, offset = divmod(position.at or 0, 1 << FILE_SHIFT)
        return sum(size for other, size in self._files().items() if other >= number) - offset

    def format_offset(self, log_offset: int) -> str:
        return f"{self._stem}.{log_offset >> FILE_SHIFT:06}:{log_offset % (1 << FILE_SHIFT)}"

    def learn_spellings(self, tables: Iterable[TableId]) -> None:
        """Have `folded` give these spellings, if the server ignores the case of names."""
        if self.catalog.value("SELECT @@lower_case_table_names"):
            self._spellings = {str(table).lower(): table for table in tables}

    @cached_property
    def _collations(self) -> dict[int, Collation]:
        """Since 10.10, MariaDB lists some of its collations only in another table."""
        has_more = self.catalog.rows("""
            SELECT 1 FROM information_schema.columns WHERE table_schema = 'information_schema'
                AND table_name = 'COLLATION_CHARACTER_SET_APPLICABILITY'
                AND column_name = 'FULL_COLLATION_NAME'""")
        name, table = (
            ("full_collation_name", "collation_character_set_applicability")
            if has_more
            else ("collation_name", "collations")
        )
        rows = self.catalog.rows(f"""
            SELECT id, {name}, character_set_name, maxlen
            FROM information_schema.{table}
            JOIN information_schema.character_sets USING (character_set_name)""")
        return {number: Collation(*rest) for number, *rest in rows}

    def fields_of(self, table: TableId, table_map: bytes, version: tuple[int, ...]) -> list[Field] | None:
        """The columns in a table map. `version` is that of the server that wrote it."""
        return binlog_tables.fields_of(
            table,
            table_map,
            self._collations,
            self._as_utf8,
            is_mariadb=is_mariadb(self.catalog),
            signs_years=version >= (8, 0, 22),
        )

    def as_fetched(self, cells: pa.Array, column: Column) -> pa.Array:
        native = native_of(column)
        if COLLATE in native:
            charset = native.rpartition(COLLATE)[2].partition("_")[0]
            if _is_utf8(text_bytes(cells).to_pybytes(), charset):
                return cells
            return pa.array(self._as_utf8(cells.to_pylist(), charset), pa.binary())
        if native == "uuid":
            return pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in cells.to_pylist()], pa.string())
        if native in ("inet4", "inet6"):
            listed = cells.to_pylist()
            spelled = self._spelled_by_server(listed, f"CAST(x'{{}}' AS {native})", set(listed) - {None})
            return pa.array(spelled, pa.binary())
        if pa.types.is_integer(cells.type):
            return cells.cast(column.type)
        return concat(cells, "Z") if getattr(column.type, "tz", None) else cells

    def _as_utf8(self, cells: Sequence[bytes | None], charset: str) -> Sequence[bytes | None]:
        odd = {cell for cell in cells if cell and not _is_utf8(cell, charset)}
        return self._spelled_by_server(cells, f"_{charset} x'{{}}'", odd)

    def _spelled_by_server(self, cells: Sequence[Any], form: str, odd: set[Any]) -> list[Any]:
        """Python's codecs differ from the server's here and there, and a snapshot has the server's."""
        known = dict[bytes, bytes]()
        waiting = list(odd)
        while waiting:
            some = list[bytes]()
            size = 0
            while waiting and len(some) < _VALUES_IN_A_QUERY and size < 1 << 20:
                some.append(waiting.pop())
                size += len(some[-1])
            selected = ", ".join(f"CONVERT({form.format(cell.hex())} USING utf8mb4) AS c" for cell in some)
            known |= dict(
                zip(some, (text.encode() for text in self.catalog.rows(f"SELECT {selected}")[0]), strict=True)
            )
        return [known.get(cell, cell) for cell in cells]


def _is_utf8(text: bytes, charset: str) -> bool:
    """Whether text in this character set has the same bytes in UTF-8."""
    if charset.startswith("utf8"):
        return True
    return text.isascii() and not charset.startswith(("utf16", "utf32", "ucs2", "swe7", "sjis"))


def _log_offset(file: str, offset: int) -> int:
    return int(file.rpartition(".")[2]) << FILE_SHIFT | int(offset)
