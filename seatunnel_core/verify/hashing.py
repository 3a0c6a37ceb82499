"""Turns rows into 64-bit hashes: of each key, of each row, and if they are wanted, of each value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from seatunnel_core.kit.scratch_database import scratch_database
from seatunnel_core.verify.values import Pair, comparable


@contextmanager
def hashing_database(spill: Path) -> Iterator[Any]:
    """A database for `hash_rows`. It keeps rows in order, and works on the thread of whoever calls it."""
    with scratch_database(spill) as database:
        database.execute("SET preserve_insertion_order = true; SET threads = 1")
        yield database


def hash_rows(
    database: Any,
    arrays: Sequence[pa.Array],
    pairs: Sequence[Pair],
    key: Sequence[int],
    *,
    with_cells: bool = False,
) -> pa.Table:
    """The columns `key_hash` and `row_hash`, and `cells` if that is asked for, in the order of the rows.

    There is one array for each pair. `key` has the numbers of the key's columns. With none, it is the row.
    """
    inputs, cells = {}, []
    for number, (array, pair) in enumerate(zip(arrays, pairs, strict=True)):
        values, misfits = comparable(array, pair)
        inputs[f"value{number}"] = values
        cell = _hash_of(f"value{number}", values.type, is_json=pair.is_json)
        if misfits is not None:
            inputs[f"misfit{number}"] = misfits
            apart = _hash_of(f"('?' || misfit{number})", pa.string(), is_json=False)
            cell = f"CASE WHEN misfit{number} IS NULL THEN {cell} ELSE {apart} END"
        cells.append(cell)
    names = [f"cell{number}" for number in range(len(cells))]
    selected = [
        f"{_combined([names[n] for n in key] or names)} AS key_hash",
        f"{_combined(names)} AS row_hash",
    ]
    if with_cells:
        selected.append(f"[{', '.join(names)}] AS cells")
    hashed = ", ".join(f"{cell} AS {name}" for cell, name in zip(cells, names, strict=True))
    query = f"SELECT {', '.join(selected)} FROM (SELECT {hashed} FROM batch)"
    with closing(database.cursor()) as connection:
        connection.register("batch", pa.table(inputs).__arrow_c_stream__())
        return connection.sql(query).to_arrow_table()


def _hash_of(value: str, kind: pa.DataType, *, is_json: bool) -> str:
    if not (pa.types.is_string(kind) or pa.types.is_binary(kind)):
        return f"hash({value})"
    if is_json:
        value = f"coalesce(try(json_normalize({value}))::VARCHAR, {value})"
    # DuckDB barely mixes every eighth byte of a text, so it is hashed a second time, four bytes along.
    padding = "'....'" if pa.types.is_string(kind) else "'....'::BLOB"
    return f"hash({value}, {padding} || {value})"


def _combined(hashes: Sequence[str]) -> str:
    return f"hash({', '.join(hashes)})"
