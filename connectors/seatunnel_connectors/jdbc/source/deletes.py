"""`detect_deletes`: finds the rows that have left a table, by comparing its keys with those of the last run.

The keys are in a file among the job's state, which the table's position names. A checksum by the server
spares the comparison when they are the same.
"""

from __future__ import annotations

import hashlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.source.decoding import NativeText, decode_rows, typed_as
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_connectors.jdbc.values import is_bytes
from seatunnel_core.api import (
    BadValueError,
    Batch,
    Column,
    DataError,
    Json,
    RowKind,
    Table,
    convert,
    sift,
    type_name,
)
from seatunnel_core.kit.local_files import make_folders, sync
from seatunnel_core.kit.scratch_database import scratch_database

_BATCH_ROWS = 65_536


class KeyFiles:
    """The files of one source's keys. `variant` keeps apart the positions for the values of its filter."""

    def __init__(self, dialect: Dialect, variant: str) -> None:
        self._dialect = dialect
        self._folder = dialect.job.storage / "keys"
        self._variant = variant

    def find_obstacle(self, read: Read, last: Json) -> str | None:
        """Why the keys of a position cannot be compared with the table's, if they cannot."""
        if not (kept := last.get("keys")):
            return "its keys were not kept before"
        if kept["types"] != _key_types(self._dialect, read.table):
            return "its key has changed"
        if not (self._folder / kept["file"]).exists():
            return f"the file with its keys is gone from {self._folder}"
        return None

    def has_changed(self, connection: Connection, read: Read, last: Json) -> bool:
        """Whether the table has other keys than the position. It writes nothing."""
        kept = (last or {}).get("keys") or {}
        return bool(kept.get("checksum") != self._checksum(connection, read))

    def compare(self, connection: Connection, read: Read, last: Json) -> tuple[Json, str | None]:
        """The keys to keep in the next position, and the file of those that have gone since `last`."""
        kept = (last or {}).get("keys")
        if kept and (obstacle := self.find_obstacle(read, last)):
            raise DataError(
                f"the removed rows of table {read.table.id} cannot be found, since {obstacle}. "
                f"Run with `--full-refresh --table {read.table.id}`."
            )
        checksum = self._checksum(connection, read)
        if kept and kept["checksum"] == checksum:
            return kept, None
        make_folders(self._folder)
        stem = f"{self._prefix(read)}{time.time_ns()}"
        now, gone = self._folder / f"{stem}.parquet", self._folder / f"{stem}_gone.parquet"
        _write(now, _stored_schema(read.table), self._fetch(connection, read))
        has_gone = kept is not None and self._subtract(self._folder / kept["file"], now, gone)
        keys = {"file": now.name, "checksum": checksum, "types": _key_types(self._dialect, read.table)}
        return keys, gone.name if has_gone else None

    def read_removals(self, read: Read, name: str, text: NativeText | None) -> Iterator[Batch]:
        """A delete for each key in a file from `compare`. Like a change stream's, it has only the key."""
        import pyarrow.parquet as pq

        with pq.ParquetFile(self._folder / name) as file:
            for keys in file.iter_batches(_BATCH_ROWS):
                # A row whose key fits neither its type nor the sinks has never reached them.
                outcomes = sift(len(keys), partial(_removals, read.table, keys, text), lambda *_: None)
                yield from (batch for batch in outcomes if batch is not None)

    def remove_older(self, read: Read, committed: Json) -> None:
        """Remove a table's files from before those of a committed position."""
        for path in self._folder.glob(f"{self._prefix(read)}*"):
            if path.name < committed["keys"]["file"].removesuffix(".parquet"):
                path.unlink(missing_ok=True)

    def remove_all(self) -> None:
        """Remove the files of every table."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _prefix(self, read: Read) -> str:
        return hashlib.sha256(f"{read.table.id}\n{self._variant}".encode()).hexdigest()[:16] + "_"

    def _checksum(self, connection: Connection, read: Read) -> str:
        select = partial(read.select, self._dialect)
        return self._dialect.reader.checksum(connection, select, _key_part(read.table).columns)

    def _fetch(self, connection: Connection, read: Read) -> Iterator[pa.RecordBatch]:
        dialect, keys, schema = self._dialect, _key_part(read.table), _stored_schema(read.table)
        columns = (replace(c, type=pa.string()) if _is_spelled(dialect, c) else c for c in keys.columns)
        keys = replace(keys, columns=tuple(columns))
        with closing(dialect.reader.fetch(connection, read.query, keys.columns)) as fetched:
            for arrays in fetched:
                # A row whose key does not fit its type has never reached a sink.
                for batch in decode_rows(dialect, keys, dict(zip(keys.names, arrays, strict=True)), str):
                    if isinstance(batch, Batch):
                        pairs = zip(batch.data.columns, schema, strict=True)
                        yield pa.record_batch([convert(a, Column("", f.type)) for a, f in pairs], schema)

    def _subtract(self, old: Path, new: Path, gone: Path) -> bool:
        """Write the keys that are only in `old`. Returns whether there are any."""
        with (
            tempfile.TemporaryDirectory(dir=self._folder) as spill,
            scratch_database(Path(spill)) as database,
        ):
            for name, path in (("old_keys", old), ("new_keys", new)):
                database.register(name, _open(path))
            query = "SELECT * FROM old_keys EXCEPT SELECT * FROM new_keys"
            rows = database.sql(query).to_arrow_reader(_BATCH_ROWS)
            count = _write(gone, rows.schema, rows)
        if not count:
            gone.unlink()
        return bool(count)


def _key_part(table: Table) -> Table:
    return table.select(list(table.key()))


def _stored_schema(table: Table) -> pa.Schema:
    """Integers and bytes as they are, and all else as text, which compares exactly whatever its type."""
    types = (column.type for column in _key_part(table).columns)
    stored = (kind if pa.types.is_integer(kind) or is_bytes(kind) else pa.string() for kind in types)
    return pa.schema([(f"key{number}", kind) for number, kind in enumerate(stored)])


def _is_spelled(dialect: Dialect, column: Column) -> bool:
    """Whether a key's column is kept as the server spells it, since it may hold a value like `infinity`."""
    if not column.native_type:
        return False
    typed = replace(column, type=dialect.types.arrow_type(column.native_type[1]))
    is_scalar = pa.types.is_temporal(typed.type) or pa.types.is_decimal(typed.type)
    is_money = column.native_type[1] == "money"
    return is_scalar and not is_money and dialect.sql.special_values(typed) is not None


def _key_types(dialect: Dialect, table: Table) -> list[str]:
    """Text that stays the same for as long as old keys can be compared with new ones."""

    def kind(column: Column) -> str:
        if column.native_type and _is_spelled(dialect, column):
            return column.native_type[1]
        return "integer" if pa.types.is_integer(column.type) else type_name(column.type)

    return [f"{column.name} {kind(column)}" for column in _key_part(table).columns]


def _removals(table: Table, keys: pa.RecordBatch, text: NativeText | None, start: int, stop: int) -> Batch:
    """The deletes for some of the stored keys. Raises BadValueError for one that cannot be passed on."""
    count = stop - start
    known = dict(zip(table.key(), keys[start:stop].columns, strict=True))

    def restored(column: Column) -> pa.Array:
        if column.name not in known:
            return pa.nulls(count, column.type)
        try:
            return convert(known[column.name], column)
        except BadValueError:
            if text and text(table, column):
                return known[column.name]
            raise

    arrays = [restored(column) for column in table.columns]
    typed = typed_as(table, arrays)
    untold = {name: pa.repeat(True, count) for name in table.names if name not in known}
    kinds = pa.repeat(pa.scalar(RowKind.DELETE, pa.int8()), count)
    return Batch(typed, pa.record_batch(arrays, typed.arrow_schema), kinds, untold)


def _open(path: Path) -> pa.RecordBatchReader:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(_BATCH_ROWS))


def _write(path: Path, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> int:
    import pyarrow.parquet as pq

    count = 0
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False) as file:
        for batch in batches:
            file.write_batch(batch)
            count += len(batch)
    sync(path, path.parent)
    return count
