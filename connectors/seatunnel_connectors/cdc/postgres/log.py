"""Reads a slot through libpq, and decodes pgoutput's messages."""

from __future__ import annotations

import selectors
import struct
import time
from contextlib import ExitStack, suppress

from seatunnel_connectors.cdc.capture import Capture, Log
from seatunnel_connectors.cdc.database import lost_history
from seatunnel_connectors.cdc.postgres import sender
from seatunnel_connectors.cdc.postgres.catalog import Relation
from seatunnel_connectors.cdc.postgres.database import PostgresDatabase
from seatunnel_connectors.cdc.postgres.sender import Sender
from seatunnel_connectors.cdc.postgres.tuples import BODY, TupleLayout
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.postgres.client import ANY_BYTES, lacks_encoding
from seatunnel_core.api import SeaTunnelError, TableId, TransientError

_PATIENCE = 0.05
_SECONDS_FOR_A_CHANGE = 5e-6
_SECONDS_BETWEEN_PINGS = 1
_YEAR_2000 = 946_684_800_000
_RUN_BYTES = 256 << 10
_int32, _int64 = struct.Struct(">I").unpack_from, struct.Struct(">Q").unpack_from


def open_log(database: PostgresDatabase, capture: Capture) -> Log:
    """Take the slot, and start to replicate from the capture's position on."""
    position = capture.position
    slot = database.slot
    at = position.at or 0
    database.set_up(position)
    slot.free()
    with ExitStack() as stack:
        connection = stack.enter_context(sender.connect(database.dialect))
        # A commit at the sinks may keep us from answering for a long time.
        connection.execute(f"SET wal_sender_timeout = 0; SET application_name = '{slot.client_name}'")
        system = connection.value("IDENTIFY_SYSTEM")
        if position.origin.setdefault("system", system) != system or at > database.end(written=False):
            raise lost_history("this is another server than before, or one restored from a backup")
        stream = PostgresLog(database, connection, capture)
        name = database.dialect.sql.quote(slot.name)
        if lacks_encoding(connection):
            connection.execute(ANY_BYTES)  # or else one row would block the log for good
        stream.start(
            f"START_REPLICATION SLOT {name} LOGICAL {database.format_offset(at)} "
            f"(proto_version '1', publication_names {slot.publication_names})"
        )
        slot.check_position(position)  # the server would start further on without a word
        stack.pop_all()
        return stream


class PostgresLog(Log):
    """An open replication. It decodes each message, and passes the captured tables' changes on."""

    def __init__(self, database: PostgresDatabase, connection: Connection, capture: Capture) -> None:
        self._database = database
        self._connection = connection
        self._link = connection.raw.pgconn
        self._capture = capture
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._link.socket, selectors.EVENT_READ)
        self._relations: dict[int, Relation] = {}
        self._aligned: dict[int, tuple[TableId, object]] = {}
        """By relation, the table and its description as they were when last compared."""
        self._names: dict[int, list[TableId]] = {}
        """By relation, the latest copied first: one that was renamed is still known by its old name too."""
        self._copies = -1
        self._layouts: dict[int, TupleLayout] = {}
        self._open: dict[int, TableId | None] = {}
        """By relation, the table that this transaction's rows count for."""
        self._ahead: bytes | None = None
        """The message that ended a run of changes."""
        self._commit = self._time = self._xid = 0
        """Of the transaction in hand."""
        self._confirmed = 0
        self._described: int | None = None
        """The last relation that was described since a change. A partition's comes after its table's."""
        self._streak = 0
        """How many changes have come since the server was last quiet."""
        self._silence = 0.0
        """How long we have listened in vain. A pause of our own, as for a commit, does not count."""

    def start(self, command: str) -> None:
        """Send START_REPLICATION. Raises TransientError if the slot is in use."""
        from psycopg import errors, pq

        with self._connection.explained():
            if (result := self._link.exec_(command.encode())).status != pq.ExecStatus.COPY_BOTH:
                error = errors.error_from_result(result)
                if isinstance(error, errors.ObjectInUse):  # the sensor looks into the slot for a moment
                    raise TransientError(f"{error.diag.message_primary}.")
                raise error

    def advance(self) -> bool:
        message, self._ahead = self._ahead or self._receive(), None
        if not message:
            return False
        kind = message[BODY : BODY + 1] if message[0] == ord("w") else b"keepalive"
        if kind in b"IUD":
            self._changes(message)
        elif kind == b"B":
            self._commit, microseconds, self._xid = struct.unpack_from(">QqI", message, BODY + 1)
            self._time = microseconds // 1000 + _YEAR_2000
            self.in_transaction = True
            self._open = {}
        elif kind == b"C":
            self.in_transaction = False
            self._reach(_int64(message, BODY + 10)[0])
        elif kind == b"R":
            oid = _int32(message, BODY + 1)[0]
            self._relations[oid] = relation = _relation(message, BODY + 5)
            self._layouts[oid] = TupleLayout(tuple(n in (relation.identity or ()) for n in relation.names))
            self._aligned.pop(oid, None)
            self._open.pop(oid, None)
            self._described = oid
        elif kind == b"T":
            self._described = None
            for oid in struct.unpack_from(f">{_int32(message, BODY + 1)[0]}I", message, BODY + 6):
                if self._table_of(oid):
                    self._capture.truncate(self._aligned[oid][0])
        elif kind == b"keepalive":
            self._silence = 0
            # Every transaction that committed before this offset has been sent, so idle tables move on too.
            if not self.in_transaction:
                self._reach(_int64(message, 1)[0])
            self._report(_int64(message, 1)[0])
        return True

    def _receive(self) -> bytes | None:
        try:
            size, data = self._link.get_copy_data(1)
            if not size:
                self._link.consume_input()
                size, data = self._link.get_copy_data(1)
            if not size:
                self._wait()
                self._link.consume_input()
                size, data = self._link.get_copy_data(1)
            if size < 0:
                from psycopg import errors

                # Called too early, `get_result` would wait with no deadline, and hold up all other threads.
                while self._link.is_busy() and self._selector.select(_SECONDS_BETWEEN_PINGS):
                    self._link.consume_input()
                if not self._link.is_busy() and (result := self._link.get_result()) and result.error_message:
                    raise errors.error_from_result(result)
                raise TransientError("the server has ended the replication.")
        except Exception:
            with self._connection.explained():  # too slow to enter for each message
                raise
        return bytes(data)

    def _wait(self) -> None:
        """For a moment. A quiet server is asked to answer, so that a dead connection shows."""
        # The server sends each message by itself, and waking us for each would double its work. So the
        # longer changes have kept coming, the longer we let them gather.
        time.sleep(min(_PATIENCE, self._streak * _SECONDS_FOR_A_CHANGE))
        if self._selector.select(_PATIENCE):
            self._silence = 0
            return
        self._streak = 0
        before = self._silence
        self._silence = self._silence + _PATIENCE
        timeout = self._database.options.timeout
        if before <= min(_SECONDS_BETWEEN_PINGS, timeout / 3) < self._silence:
            self._report(self._confirmed, wants_reply=True)
        elif self._silence > timeout:
            is_busy = Sender(self._database.dialect, self._connection).look().is_busy
            if not is_busy and not self._selector.select(_SECONDS_BETWEEN_PINGS):
                address = self._database.dialect.client.address
                raise TransientError(f"{address}: the replication has been silent for {timeout:g} s.")
            self._silence = 0

    def _reach(self, log_offset: int) -> None:
        self._capture.position.at = max(self._capture.position.at or 0, log_offset)

    def _table_of(self, oid: int) -> TableId | None:
        capture = self._capture
        if self._copies != capture.copies:
            self._copies = capture.copies
            self._names = {}
            for table, tracked in sorted(capture.tables.items(), key=lambda pair: -(pair[1].since or 0)):
                self._names.setdefault(tracked.marks["oid"], []).append(table)
        for table in self._names.get(oid, ()):
            if capture.follows(table, self._commit):
                if self._aligned.get(oid, (None, None))[1] is not capture.tables[table]:
                    self._database.align(capture, table, self._relations[oid], self._xid)
                    self._aligned[oid] = table, capture.tables[table]
                return table if capture.follows(table, self._commit) else None
        return None

    def _changes(self, first: bytes) -> None:
        """Take a change, and those of the same relation that have come right after it."""
        oid = _int32(first, BODY + 1)[0]
        if oid not in self._open:
            part = self._described
            self._described = None
            if part and part != oid and self._table_of(oid):
                self._database.meet_partition(self._capture, self._aligned[oid][0], part)
            self._open[oid] = self._table_of(oid)
        if not (table := self._open[oid]):
            self._streak += 1
            return
        relation = first[BODY + 1 : BODY + 5]
        heads = {letter + relation: count for letter, count in ((b"I", 1), (b"U", 2), (b"D", 1))}
        message: bytes | None = first
        run = []
        rows = size = 0
        while message and size < _RUN_BYTES and (count := heads.get(message[BODY : BODY + 5])):
            run.append(message)
            rows += count
            size += len(message)
            message = self._receive()
        self._ahead = message
        self._streak += len(run)
        self._capture.add(table, self._layouts[oid], run, rows, self._time)
        self._capture.count += len(run)
        self._capture.size += size

    def confirm(self, log_offset: int) -> None:
        self._confirmed = log_offset
        self._report(log_offset)

    def _report(self, received: int, *, wants_reply: bool = False) -> None:
        with self._connection.explained():
            self._link.put_copy_data(
                struct.pack(">cQQQQ?", b"r", received, self._confirmed, 0, 0, wants_reply)
            )
            while self._link.flush():
                pass

    def close(self) -> None:
        # A connection that is closed with data unread may take our last confirmation with it.
        with suppress(Exception):
            self._link.put_copy_end()
            self._link.flush()
            deadline = time.monotonic() + (0 if self.in_transaction else 1)
            with suppress(SeaTunnelError):
                while time.monotonic() < deadline:
                    self._receive()
        self._selector.close()
        self._connection.close()


def _relation(message: bytes, at: int) -> Relation:
    at = message.index(0, message.index(0, at) + 1) + 1  # past the schema and the name
    identity, count = struct.unpack_from(">cH", message, at)
    at = at + 3
    names = []
    types = []
    keys = set()
    for _ in range(count):
        end = message.index(0, at + 1)
        names.append(message[at + 1 : end].decode())
        types.append(list(struct.unpack_from(">Ii", message, end + 1)))
        if message[at] & 1:
            keys.add(names[-1])
        at = end + 9
    return Relation(names, types, None if identity == b"f" else frozenset(keys))
