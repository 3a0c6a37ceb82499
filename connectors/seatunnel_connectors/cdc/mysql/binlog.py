"""Reads the binlog of MySQL or MariaDB, over a connection that PyMySQL has made.

The events are decoded here, since the library that does so turns zero dates into NULL.
"""

from __future__ import annotations

import zlib
from contextlib import ExitStack
from dataclasses import replace

from seatunnel_connectors.cdc.capture import Capture, Log
from seatunnel_connectors.cdc.database import lost_history
from seatunnel_connectors.cdc.mysql import binlog_tables, dump, versioning
from seatunnel_connectors.cdc.mysql.binlog_rows import ImageLayout, Images
from seatunnel_connectors.cdc.mysql.binlog_statements import Effect, effect_of
from seatunnel_connectors.cdc.mysql.checks import parse_version
from seatunnel_connectors.cdc.mysql.database import FILE_SHIFT, MySqlDatabase
from seatunnel_connectors.cdc.position import Tracked, native_of, primary_key
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_core.api import ConfigError, DataError, RowKind, TableId

_MOST_OFFSET = (1 << 32) - 1
"""That a dump can be asked to start at. A large transaction takes a file past it."""
_QUERY = 2
_XID = 16
_TABLE_MAP = 19
_INCIDENT = 26
_XA_PREPARE = 38
_UPDATE = bytes([RowKind.UPDATE_BEFORE, RowKind.UPDATE_AFTER])
_ROWS = {23: bytes([RowKind.INSERT]), 24: _UPDATE, 25: bytes([RowKind.DELETE])}
_ROWS |= {code + 7: kinds for code, kinds in _ROWS.items()}
_PARTIAL_ROWS = (39, *range(166, 172))  # a JSON diff, or compressed
_UNREADABLE = {18: "binlog_format", 40: "binlog_transaction_compression", 165: "log_bin_compress"}
_STRICT_MODES = 1 << 21 | 1 << 22  # STRICT_TRANS_TABLES and STRICT_ALL_TABLES


def _is_strict(status: bytes) -> bool:
    """From a statement's status variables, which begin with its flags (code 0) and `sql_mode` (code 1)."""
    mode = status[5:] if status[:1] == b"\0" else status
    return mode[:1] == b"\1" and bool(int.from_bytes(mode[1:9], "little") & _STRICT_MODES)


def open_log(database: MySqlDatabase, capture: Capture) -> Log:
    """Connect as a replica, and ask for the binlog from the capture's position on."""
    database.check_position(capture.position)
    database.learn_spellings(capture.tables)
    with ExitStack() as on_failure:
        connection = on_failure.enter_context(database.dialect.client.connect("follow"))
        binlog = Binlog(database, connection, capture)
        on_failure.pop_all()
        return binlog


class Binlog(Log):
    """An open binlog. It decodes each event, and passes the captured tables' changes on."""

    def __init__(self, database: MySqlDatabase, connection: Connection, capture: Capture) -> None:
        self._database = database
        self._connection = connection
        self._capture = capture
        self._redefined: dict[TableId, set[str]] = {}
        """The columns that were redefined since their table's last row."""
        self._position = capture.position
        self._here = self._position.at or 0
        if self._here % (1 << FILE_SHIFT) > _MOST_OFFSET:
            self._here = self._here >> FILE_SHIFT << FILE_SHIFT | 4
        self._version: tuple[int, ...] = ()
        self._has_begun = self._is_xa = False
        self._maps: dict[bytes, ImageLayout | None] = {}
        """By a table's number in this transaction."""
        self._aligned: dict[TableId, tuple[bytes, Tracked, ImageLayout]] = {}
        self._touched: set[TableId] = set()
        self._has_checksums = connection.value("SELECT @@global.binlog_checksum") != "NONE"
        self._is_checked = False
        file, _, offset = database.format_offset(self._here).rpartition(":")
        dump.request(connection, database.options, file, int(offset))
        while not self._is_checked:  # now, since a run with nothing to read would not get that far
            self.advance()

    def advance(self) -> bool:
        packet = dump.receive(self._connection, self._database.dialect.client.address)
        created, code, size, offset = dump.HEADER.unpack_from(packet)
        if code == dump.FORMAT:
            self._has_checksums = bool(packet[-5])
            self._version = parse_version(packet[dump.HEADER.size + 2 :][:50].decode(errors="replace"))
            self._check_file(created)
            return True
        if code in dump.HEARTBEATS:
            return False
        body = packet[dump.HEADER.size : -4 if self._has_checksums else None]
        if self._has_checksums and zlib.crc32(packet[1:-4]) != int.from_bytes(packet[-4:], "little"):
            raise DataError(f"the binlog is damaged after {self._database.format_offset(self._here)}.")
        start = self._position.at or 0
        was_read = self._here < start
        if code == dump.ROTATE:
            number = int(body[8:].rpartition(b".")[2])
            self._here = number << FILE_SHIFT | int.from_bytes(body[:8], "little")
            self.in_transaction = False
        else:
            if not was_read:
                self._take(code, body, created)
            if offset:
                self._here = dump.offset_after(self._here, offset)
            elif self.in_transaction:  # where later versions of MariaDB give none
                self._here += size
        if was_read:
            # No epoch may end on the way to the start, or a series of short runs would never get there.
            self.in_transaction = self._here < start
        if not self.in_transaction:
            self._position.at = self._here
        return True

    def _check_file(self, created: int) -> None:
        """After a reset of the binlog, new files take the names of the old."""
        origin = self._position.origin
        number = self._here >> FILE_SHIFT
        if origin.get("file") == number and origin["created"] != created:
            raise lost_history("the binlog was reset")
        origin.update(file=number, created=created)
        self._is_checked = True

    def _take(self, code: int, body: bytes, seconds: int) -> None:
        if code in _ROWS:
            self._rows(code, body, seconds)
        elif code == _TABLE_MAP:
            self._maps[body[:6]] = self._map(body[8:])
        elif code in (_XID, _XA_PREPARE):
            self.in_transaction = False
        elif code in dump.GTIDS or code == dump.MARIADB_GTID:
            # MariaDB logs no BEGIN, but says if it means one.
            flags = body[12] if code == dump.MARIADB_GTID else 1
            self.in_transaction = True
            self._has_begun = not flags & 1
            self._is_xa = bool(flags & 64)
            self._maps = {}
            self._touched = set()
        elif code == _QUERY:
            start = 13 + int.from_bytes(body[11:13], "little")
            database = body[start : start + body[8]].decode()
            sql = body[start + body[8] + 1 :]
            self._statement(sql.decode(errors="replace"), database, _is_strict(body[13:start]))
        elif code in _PARTIAL_ROWS and (mapped := self._maps.get(body[:6])):
            self._capture.copy_again(mapped.table)
        elif code == _INCIDENT or code in _UNREADABLE:
            cause = f"a session's {_UNREADABLE[code]}" if code in _UNREADABLE else "a fault of the server"
            raise lost_history(
                f"{cause} has left a gap in the binlog at {self._database.format_offset(self._here)}"
            )

    def _statement(self, sql: str, database: str, is_strict: bool) -> None:
        if sql == "BEGIN" or sql.startswith("XA START"):
            self.in_transaction = True
            self._has_begun = True
            self._is_xa = sql != "BEGIN"
            return
        if sql.startswith("ROLLBACK"):  # logged only if some other table could not be rolled back
            self._apply(Effect(doubtful=self._touched))
        elif sql != "COMMIT":
            effect = effect_of(sql, database, is_strict=is_strict)
            if "\ufffd" in sql:  # its client's character set is not UTF-8, so we cannot read such names
                effect.doubtful |= {table for table in self._capture.tables if not str(table).isascii()}
            self._apply(effect)
        self.in_transaction = self._has_begun = self._has_begun and sql not in ("COMMIT", "ROLLBACK")

    def _followed(self, table: TableId | None) -> TableId | None:
        table = table and self._database.folded(table)
        return table if self._capture.follows(table, self._position.at or 0) else None

    def _apply(self, effect: Effect) -> None:
        capture = self._capture
        if table := self._followed(effect.truncated):
            capture.truncate(table)
        if (self._position.at or 0) < self._position.described_at:
            return  # the tables' description already has this statement's effect
        if (table := self._followed(effect.altered)) and (effect.dropped or effect.renamed):
            old = capture.tables[table]
            kept = [column for column in old.table.columns if column.name.lower() not in effect.dropped]
            names = {column.name: effect.renamed.get(column.name.lower(), column.name) for column in kept}
            columns = tuple(replace(column, name=names[column.name]) for column in kept)
            key = primary_key(*(names[name] for name in old.table.key() if name in names))
            now = replace(old, table=replace(old.table, columns=columns, keys=key))
            capture.reshape(now, {new: name for name, new in names.items()})
        doubtful = set(map(self._database.folded, effect.doubtful))
        if table:
            # No table map shows the type in between, which may have rounded the values.
            if effect.redefined & self._redefined.setdefault(table, set()):
                doubtful.add(table)
            self._redefined[table] |= effect.redefined
        for table in filter(self._followed, capture.tables):
            if doubtful & {table, replace(table, name="")}:
                capture.copy_again(table)

    def _map(self, body: bytes) -> ImageLayout | None:
        named, rest = binlog_tables.name_of(body)
        if not (table := self._followed(named)):
            return None
        self._redefined.pop(table, None)
        capture = self._capture
        compared, tracked, layout = self._aligned.get(table, (b"", None, None))
        if compared != rest or tracked is not capture.tables[table]:
            layout = self._align(table, rest)
            self._aligned[table] = rest, capture.tables[table], layout
        return layout

    def _align(self, table: TableId, table_map: bytes) -> ImageLayout:
        database = self._database
        old = self._capture.tables[table]
        fields = database.fields_of(table, table_map, self._version)
        names = [field.name for field in fields or ()]
        row_end = old.marks["row_end"] if old.marks else None
        if fields is None or (row_end and row_end not in names):
            self._capture.reshape(old, None)
            return ImageLayout(table)
        hidden = {name for name in names if name.startswith("DB_ROW_HASH_")}  # MariaDB's, for a long key
        if row_end and row_end not in old.table.names:
            hidden.update(versioning.HIDDEN)
        same = {(c.name, binlog_tables.as_logged(native_of(c))): c for c in old.table.columns}
        columns = tuple(
            same.get((field.name, field.native))
            or database.as_asked(database.column(field.name, field.native))
            for field in fields
            if field.name not in hidden
        )
        if columns != old.table.columns:
            now = replace(old, table=replace(old.table, columns=columns))
            self._capture.reshape(now, database.origins(old, now))
        indexes = [names.index(name) for name in hidden]
        readers = [field.read for field in fields]
        return ImageLayout(table, readers, indexes, names.index(row_end) if row_end else None)

    def _rows(self, code: int, body: bytes, seconds: int) -> None:
        if not self.in_transaction:
            raise ConfigError(
                "this is inside a transaction. Give the offset of its first event.",
                option="startup.specific-offset.pos",
            )
        if not (layout := self._maps[body[:6]]) or not self._followed(layout.table):
            return
        table = layout.table
        capture = self._capture
        kinds = _ROWS[code]
        if self._is_xa:
            raise lost_history(f"an XA transaction, which may yet be rolled back, has changed table {table}")
        count, at = binlog_tables.length_at(
            body, 8 + (int.from_bytes(body[8:10], "little") if code >= 30 else 0)
        )
        size = (count + 7) // 8
        every = (1 << count) - 1
        for _ in kinds:
            if int.from_bytes(body[at : at + size], "little") & every != every:
                # A session's binlog_row_image has left some columns out.
                capture.copy_again(table)
                return
            at += size
        self._touched.add(table)
        starts = layout.find_images(body, at)
        changes = len(starts) // len(kinds)
        capture.add(table, layout, Images(body, starts, kinds * changes), len(starts), 1000 * seconds)
        capture.count += changes
        capture.size += len(body)

    def close(self) -> None:
        self._connection.close()
