"""Copies tables as they are at one offset in the log, by the Jdbc source's bulk path."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.position import Position, Tracked
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.options import ReadOptions
from seatunnel_connectors.jdbc.source import ranges
from seatunnel_connectors.jdbc.source.decoding import decode_rows
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_core.api import BadRow, Batch, Column, Json, TableId, TransientError


@dataclass(frozen=True)
class _Part:
    """Some rows of a table, for one reader."""

    read: Read
    where: Sequence[str] = ()
    key: Column | None = None
    """If set, the rows are those from `low` to just before `high`, and the copy can pause among them."""
    low: Json = None
    high: Json = None


class Snapshot:
    """Some tables as of one log offset. It lives in its connections, and all of it goes into one epoch."""

    def __init__(
        self, database: Database, log_offset: int, tables: list[Tracked], connections: list[Connection]
    ) -> None:
        self.database = database
        self.log_offset = log_offset
        self.tables = tables
        self.connections = connections
        self._lock = threading.Lock()
        self._parts = deque[_Part]()
        self._in_hand: dict[int, _Part] = {}
        """By reader, what is left of its part."""
        self._midway: set[int] = set()
        """The readers that are inside a query."""
        self._begun: set[TableId] = set()

    @classmethod
    def take(cls, database: Database, position: Position, tables: Sequence[TableId], readers: int) -> Self:
        """Have the server log the tables' changes, and open a snapshot with a connection for each reader."""
        database.set_up(position)
        with ExitStack() as stack:
            log_offset, connections = database.open_snapshot(tables, readers, stack)
            described = []
            for table in tables:
                if not (tracked := database.describe(connections[0], table)):
                    raise TransientError(f"table {table} was dropped as its snapshot began.")
                described.append(replace(tracked, since=log_offset, loaded=True))
            snapshot = cls(database, log_offset, described, connections)
            stack.pop_all()
            return snapshot

    def begin(self, position: Position) -> None:
        """Has a new capture start at this snapshot, or at the earlier offset that `startup.mode` asks for."""
        position.described_at = self.log_offset
        position.at = self.database.start() or self.log_offset
        self.tables = [replace(tracked, since=position.at) for tracked in self.tables]

    def divide(self, *, pauses: bool = False, left: Json = None) -> None:
        """Cut the tables into parts for the readers: all their rows, or those that `left` has told of."""
        database, dialect = self.database, self.database.dialect
        for tracked in self.tables:
            table = tracked.table
            query = f"SELECT {dialect.sql.quote_all(table.names)} FROM {database.source_of(tracked)}"
            read = Read(table, ReadOptions.model_construct(), query)
            key = database.comparable_key(table) if pauses else None
            unread = None if left is None else left.get(str(table.id), [])
            if unread is None:
                self._parts += self._parts_of(read, key)
            else:
                self._begun.add(table.id)
                self._parts += (_Part(read, (), key, low, high) for low, high in unread)

    def _parts_of(self, read: Read, key: Column | None) -> list[_Part]:
        if len(self.connections) == 1:
            return [_Part(read, key=key)]
        dialect, connection, size = (
            self.database.dialect,
            self.connections[0],
            self.database.options.split_size,
        )
        if key is None:
            return [_Part(read, where) for where in ranges.key_ranges(dialect, connection, read, [], size)]
        bounds = [None, *ranges.key_bounds(dialect, connection, read, [], size), None]
        return [_Part(read, (), key, low, high) for low, high in pairwise(bounds)]

    def can_pause(self, reader: int) -> bool:
        """Whether rows are left, and `left` could tell which, if the other readers stopped too."""
        with self._lock:
            following = self._parts[0] if self._parts else None
            if following and following.key is None and following.read.table.id in self._begun:
                return False
            return reader not in self._midway and bool(following or self._in_hand)

    def left(self) -> Json:
        """By table, the ranges of its key that are not yet copied, or None if it is not begun."""
        unread: dict[str, Json] = {}
        for part in [*self._in_hand.values(), *self._parts]:
            table = part.read.table.id
            if table in self._begun:
                unread.setdefault(str(table), []).append([part.low, part.high])
            else:
                unread[str(table)] = None
        return unread

    def read(self, reader: int) -> Generator[Batch | BadRow | None, None, None]:
        """One reader's rows, with None between two queries. It takes parts while the others leave any."""
        dialect = self.database.dialect
        with self.connections[reader] as connection:
            while part := self._take_part(reader):
                table = part.read.table
                done = 0
                for where, rest in self._steps(connection, part):
                    self._midway.add(reader)
                    query = part.read.select(dialect, "*", *where)
                    with closing(dialect.reader.fetch(connection, query, table.columns)) as fetched:
                        for arrays in fetched:
                            by_name = dict(zip(table.names, arrays, strict=True))
                            origin, text = partial(_origin, done), self.database.native_text
                            yield from decode_rows(dialect, table, by_name, origin, text=text)
                            done += len(arrays[0])
                    self._note_step(reader, rest)
                    if done:  # or many empty tables would look like an idle source
                        yield None

    def _take_part(self, reader: int) -> _Part | None:
        with self._lock:
            if not self._parts:
                return None
            part = self._in_hand[reader] = self._parts.popleft()
            self._begun.add(part.read.table.id)
            return part

    def _steps(self, connection: Connection, part: _Part) -> Iterator[tuple[Sequence[str], _Part | None]]:
        """The conditions of each query for a part, with what is left of the part after it."""
        if part.key is None:
            yield part.where, None
            return
        dialect = self.database.dialect
        where = []
        if part.high is not None:
            where.append(
                f"{dialect.sql.quote(part.key.name)} < {dialect.sql.bound_literal(part.high, part.key)}"
            )
        for conditions, low in ranges.steps(dialect, connection, part.read, where, part.low):
            yield conditions, None if low is None else replace(part, low=low)

    def _note_step(self, reader: int, rest: _Part | None) -> None:
        with self._lock:
            self._midway.discard(reader)
            if rest:
                self._in_hand[reader] = rest
            else:
                del self._in_hand[reader]

    def close(self) -> None:
        """Close its connections."""
        for connection in self.connections:
            connection.close()


def _origin(done: int, row: int) -> str:
    return f"row {done + row + 1} of a split of the snapshot"
