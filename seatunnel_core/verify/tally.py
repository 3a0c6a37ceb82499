"""The hashes of both sides' rows in a scratch database, and the set operations that find the differences.

A first look takes every row's hashes, and gives the suspects: the keys that do not match. A second look
takes only their rows, in detail. What still does not match then is a difference.
"""

from __future__ import annotations

import enum
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import Batch, Table
from seatunnel_core.kit.arrays import row_numbers, unchunked
from seatunnel_core.kit.json_text import render_json
from seatunnel_core.kit.scratch_database import scratch_database
from seatunnel_core.kit.staging import ArrowFile, read_arrow_file
from seatunnel_core.kit.text import concat
from seatunnel_core.verify.hashing import hash_rows, hashing_database
from seatunnel_core.verify.journal import Journal
from seatunnel_core.verify.outcome import Cause, Kind
from seatunnel_core.verify.targets import Target

_KEYS_SHOWN = 5
_LONGEST_KEY = 200
_MOST_NUMBERS = 1000
_SIEVE_SIZE = 1 << 20


class Side(enum.IntEnum):
    """Where rows come from."""

    GIVEN = 0
    """The job, reading everything."""
    HELD = 1
    """The target."""
    PENDING = 2
    """The job, going on from its position."""
    PARTIAL = 3
    """The same, for changes that lack some cells. They can update a row, but cannot bring a missing one."""


_TABLES = """
    CREATE TABLE first_look (target INT, side TINYINT, key_hash UBIGINT, row_hash UBIGINT, number BIGINT);
    CREATE TABLE suspects (
        target INT, key_hash UBIGINT, given_sum HUGEINT, held_sum HUGEINT, number BIGINT);
    CREATE TABLE second_look (
        target INT, side TINYINT, key_hash UBIGINT, row_hash UBIGINT, cells UBIGINT[], number BIGINT,
        label VARCHAR, piece INT, position BIGINT);
    CREATE TABLE differences (
        target INT, key_hash UBIGINT, kind VARCHAR, is_lag BOOLEAN, count BIGINT, is_gone BOOLEAN,
        number BIGINT);
"""
_SUMS = """
    count(*) FILTER (side = 0) AS given, coalesce(sum(row_hash) FILTER (side = 0), 0) AS given_sum,
    count(*) FILTER (side = 1) AS held, coalesce(sum(row_hash) FILTER (side = 1), 0) AS held_sum"""
_DIFFER = "given <> held OR given_sum <> held_sum"
# Ranges are summed first, so that a few differences need no table of all the keys.
_FIND_SUSPECTS = f"""
    INSERT INTO suspects SELECT $target, key_hash, given_sum, held_sum, number FROM (
        SELECT key_hash, {_SUMS}, any_value(number) AS number FROM first_look
        WHERE target = $target AND key_hash % 65536 IN (
            SELECT part FROM (
                SELECT key_hash % 65536 AS part, {_SUMS} FROM first_look WHERE target = $target GROUP BY part)
            WHERE {_DIFFER})
        GROUP BY key_hash)
    WHERE {_DIFFER}"""
# The first look drops rows that both sides have, so only the gap between the sums tells of a change.
_FIND_DIFFERENCES = f"""
    INSERT INTO differences
    WITH sums AS (
        SELECT key_hash, {_SUMS}, any_value(number) AS number FROM second_look WHERE target = $target
        GROUP BY key_hash),
    now AS (SELECT *, CASE WHEN $merges THEN least(given, 1) ELSE given END AS due FROM sums WHERE {_DIFFER})
    SELECT $target, key_hash,
        CASE WHEN due > held THEN 'missing' WHEN due < held THEN 'extra' ELSE 'differing' END,
        now.given_sum - now.held_sum <> was.given_sum - was.held_sum,
        greatest(abs(due - held), 1), given = 0, now.number
    FROM now JOIN (FROM suspects WHERE target = $target) was USING (key_hash)"""
# A source that gives other rows each time must not pass for equal to an empty target.
_ADD_VANISHED = """
    INSERT INTO differences SELECT $target, key_hash, 'missing', true, 1, false, number FROM suspects
    WHERE target = $target AND held_sum = 0
        AND key_hash NOT IN (SELECT key_hash FROM second_look WHERE target = $target)"""
_ACCEPT_VERSIONS = """
    DELETE FROM differences WHERE target = $target AND kind = 'differing' AND key_hash IN (
        SELECT key_hash FROM second_look WHERE target = $target GROUP BY key_hash, row_hash
        HAVING min(side) <> max(side))"""
_MARK_PENDING = """
    UPDATE differences SET is_lag = true WHERE target = $target AND (
        key_hash IN (SELECT key_hash FROM first_look WHERE target = $target AND side = 2)
        OR kind <> 'missing'
            AND key_hash IN (SELECT key_hash FROM first_look WHERE target = $target AND side = 3))"""
_FIND_RIVALS = """
    SELECT 1 FROM second_look WHERE target = $target AND side = 0
        AND key_hash IN (SELECT key_hash FROM differences WHERE target = $target AND NOT is_lag)
    GROUP BY key_hash HAVING min(row_hash) <> max(row_hash) LIMIT 1"""
_FIRST_KEYS = f"""
    SELECT min(label) FROM second_look JOIN (
        SELECT key_hash FROM differences WHERE target = $target AND kind = $kind AND is_lag = $is_lag
        ORDER BY number, key_hash LIMIT {_KEYS_SHOWN}) USING (key_hash)
    WHERE target = $target GROUP BY key_hash ORDER BY min(number), 1"""
_DIFFERING_CELLS = """
    SELECT cell FROM (
        SELECT side, unnest(cells) AS hash, generate_subscripts(cells, 1) - 1 AS cell FROM second_look
        WHERE target = $target
            AND key_hash IN (SELECT key_hash FROM differences WHERE target = $target AND kind = 'differing')
    ) GROUP BY cell HAVING sum(CASE side WHEN 0 THEN hash::HUGEINT ELSE -(hash::HUGEINT) END) <> 0"""


class Tally:
    """The hashes of one sink's targets. Rows may be added from several threads at once."""

    def __init__(self, folder: Path, *, keeps_rows: bool) -> None:
        """If it `keeps_rows`, those of the suspects stay in the folder, for a repair."""
        self._keeps_rows = keeps_rows
        self._journal = Journal(folder / "first_look.arrows")
        self._open = ExitStack()
        self._open.callback(self._journal.close)
        self._lock = threading.Lock()
        self._opened: dict[str, Any] = {}
        self._folder = folder
        self._sieves: dict[Target, pa.BooleanArray] = {}
        self._pieces: dict[int, Table] = {}
        self._numbers = itertools.count()

    @property
    def _database(self) -> Any:
        return self._connect("tally", scratch_database, _TABLES)

    @property
    def _hashing(self) -> Any:
        return self._connect("hashing", hashing_database, "")

    def _connect(self, name: str, connect: Callable[[Path], Any], statements: str) -> Any:
        """One of the databases, opened when it is first needed. Equal tables often need neither."""
        with self._lock:
            if name not in self._opened:
                self._opened[name] = self._open.enter_context(connect(self._folder / name))
                self._opened[name].execute(statements)
            return self._opened[name]

    # The first look

    def add(self, target: Target, side: Side, batch: Batch) -> None:
        """Take the hashes of some rows."""
        arrays = target.arrays_of(batch, is_held=side is Side.HELD)
        hashes = hash_rows(self._hashing, arrays, target.pairs, _key_numbers(target))
        self._journal.add(target.number, side, hashes.append_column("number", _numbers(target, arrays)))

    def totals(self, target: Target) -> tuple[int, bool]:
        """How many rows the job has given, and whether the target's differ from them."""
        given, held = (self._journal.totals(target.number, side) for side in (Side.GIVEN, Side.HELD))
        return given[0], given != held

    def load(self, targets: Sequence[Target]) -> None:
        """Bring what `add` has taken of these targets into the database. Equal ones never need that."""
        numbers = ", ".join(str(target.number) for target in targets)
        with self._journal.drained() as rows:
            self._database.register("journal", rows.__arrow_c_stream__())
            self._database.execute(f"INSERT INTO first_look FROM journal WHERE target IN ({numbers})")

    def find_suspects(self, target: Target) -> list[int] | None:
        """Note the keys that do not match. Returns their `Target.numbered_by`, if that is a short list."""
        self._rows(_FIND_SUSPECTS, target=target.number)
        of_target = f"FROM suspects WHERE target = {target.number}"
        # A sieve has a fixed size however many suspects there are, and lets a few other rows through.
        slots = self._database.sql(f"SELECT DISTINCT (key_hash % {_SIEVE_SIZE})::BIGINT {of_target}")
        self._sieves[target] = pc.is_in(row_numbers(_SIEVE_SIZE), unchunked(slots.to_arrow_table()[0]))
        numbers = [n for (n,) in self._rows(f"SELECT DISTINCT number {of_target} LIMIT {_MOST_NUMBERS + 1}")]
        return None if len(numbers) > _MOST_NUMBERS or None in numbers else numbers

    # The second look

    def add_suspects(self, target: Target, side: Side, batch: Batch) -> None:
        """Take the suspects among some rows, in detail."""
        is_held, key = side is Side.HELD, _key_numbers(target)
        arrays = target.arrays_of(batch, is_held=is_held)
        if key:
            hashes = hash_rows(self._hashing, [arrays[n] for n in key], target.key_pairs, ())
        else:
            hashes = hash_rows(self._hashing, arrays, target.pairs, ())
        slots = pc.bit_wise_and(unchunked(hashes["key_hash"]), pa.scalar(_SIEVE_SIZE - 1, pa.uint64()))
        batch = batch.filter(self._sieves[target].take(slots))
        if not len(batch):
            return
        arrays = target.arrays_of(batch, is_held=is_held)
        rows = hash_rows(self._hashing, arrays, target.pairs, key, with_cells=True)
        rows = rows.append_column("number", _numbers(target, arrays))
        rows = rows.append_column("label", _labels(target, arrays))
        rows = rows.append_column("piece", pa.repeat(self._keep(batch), len(batch)))
        rows = rows.append_column("position", row_numbers(len(batch)))
        with closing(self._database.cursor()) as connection:
            connection.register("hashes", rows.__arrow_c_stream__())
            connection.execute(f"INSERT INTO second_look SELECT {target.number}, {side.value}, * FROM hashes")

    def conclude(self, target: Target, settled: Cause) -> None:
        """Put the differences into the target's outcome. Those that are not seen to be lag are `settled`."""
        outcome, number = target.outcome, target.number
        self._rows(_FIND_DIFFERENCES, target=number, merges=target.merges)
        if target.merges and self._rows(_ACCEPT_VERSIONS, target=number)[0][0]:
            outcome.notes.append("The job gives some keys more than once. Any one of their rows is accepted.")
        self._rows(_ADD_VANISHED, target=number)
        self._rows(_MARK_PENDING, target=number)
        target.has_rivals = bool(self._rows(_FIND_RIVALS, target=number))
        counted = "SELECT kind, is_lag, sum(count) FROM differences WHERE target = $target GROUP BY ALL"
        counts = {(kind, is_lag): rows for kind, is_lag, rows in self._rows(counted, target=number)}
        for kind, is_lag in itertools.product(Kind, (False, True)):
            if rows := counts.get((kind, is_lag)):
                labels = (kind, Cause.lag if is_lag else settled)
                outcome.counts[labels] += rows
                if target.shows_keys:
                    keys = self._rows(_FIRST_KEYS, target=number, kind=kind.value, is_lag=is_lag)
                    outcome.keys[labels] = [key for (key,) in keys]
        cells = sorted(cell for (cell,) in self._rows(_DIFFERING_CELLS, target=number))
        outcome.columns = [target.pairs[cell].given.name for cell in cells]

    def rows_to_mend(self, target: Target, side: Side) -> Iterator[Batch]:
        """The job's rows that the target must get, or the target's that must go. Lag is left to the job."""
        self._database.execute(f"""
            CREATE OR REPLACE TABLE chosen AS SELECT piece, position FROM second_look
            WHERE target = {target.number} AND side = {side.value} AND key_hash IN (
                SELECT key_hash FROM differences
                WHERE target = {target.number} AND NOT is_lag AND is_gone = {side is Side.HELD})
            ORDER BY piece""")
        for (piece,) in self._rows("SELECT DISTINCT piece FROM chosen ORDER BY piece"):
            chosen = self._database.sql(
                f"SELECT position FROM chosen WHERE piece = {piece} ORDER BY position"
            )
            [data] = read_arrow_file(self._path(piece))
            yield Batch(self._pieces[piece], data).take(unchunked(chosen.to_arrow_table()[0]))

    def close(self) -> None:
        """Let go of its files and its databases."""
        self._open.close()

    def _keep(self, batch: Batch) -> int:
        piece = next(self._numbers)
        if self._keeps_rows:
            self._pieces[piece] = batch.table
            with closing(ArrowFile(self._path(piece), batch.data.schema)) as file:
                file.write(batch.data)
                file.finish()
        return piece

    def _path(self, piece: int) -> Path:
        return self._folder / f"{piece}.arrows"

    def _rows(self, query: str, **parameters: object) -> list[Any]:
        rows: list[Any] = self._database.execute(query, parameters).fetchall()
        return rows


def _key_numbers(target: Target) -> list[int]:
    names = [pair.given.name for pair in target.pairs]
    return [names.index(name) for name in target.key]


def _numbers(target: Target, arrays: Sequence[pa.Array]) -> pa.Array:
    if not target.numbered_by:
        return pa.nulls(len(arrays[0]), pa.int64())
    return arrays[_key_numbers(target)[0]].cast(pa.int64())


def _labels(target: Target, arrays: Sequence[pa.Array]) -> pa.Array:
    """Each row's key, as it is shown."""
    if not target.shows_keys:
        return pa.nulls(len(arrays[0]), pa.string())
    parts: list[pa.Array | str] = []
    for name, number in zip(target.key, _key_numbers(target), strict=True):
        parts += [f", {name} = " if parts else f"{name} = ", render_json(arrays[number])]
    return pc.utf8_slice_codeunits(concat(*parts), 0, _LONGEST_KEY)
