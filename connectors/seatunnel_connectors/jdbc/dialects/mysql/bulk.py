"""The bulk paths of MySQL and MariaDB."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc import values
from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, staged_name
from seatunnel_connectors.jdbc.dialects.mysql.types import labels_of
from seatunnel_core.kit.text import concat, holds_any, render_text

_STATEMENT_BYTES = 512 << 10
_SLICE_ROWS = 8192
_TRUNCATED = 1265
# What needs a backslash before it, starting with the backslash.
_IN_A_FILE, _IN_A_STATEMENT = "\\\t\n", "\\'"


def load(
    sql: Sql, connection: Connection, table: str, columns: Sequence[pa.Array], types: Sequence[str]
) -> None:
    """Append rows to a stage by LOAD DATA, or by long INSERTs where the server has that off."""
    names = [SEQUENCE, KIND, *map(staged_name, range(len(columns) - 2))]
    blanks = _blank_enums(columns[2:], types)
    from_file, packet = connection.rows("SELECT @@local_infile, @@max_allowed_packet")[0]
    if from_file:
        _load_data(sql, connection, table, dict(zip(names, columns, strict=True)), blanks)
        return
    # MySQL turns LOAD DATA LOCAL off by default.
    fields = [_sql_value(array) for array in columns]
    rows = concat("(", pc.binary_join_element_wise(*fields, ","), ")")
    longest = pc.max(pc.binary_length(rows)).as_py()
    if longest + 1024 > packet:
        raise RefusalError("the row is larger than the server's max_allowed_packet")
    step = max(1, _STATEMENT_BYTES // longest)
    for start in range(0, len(rows), step):
        listed = values.joined(rows.slice(start, step), ",").to_pybytes().decode()
        expected = _count(blanks, start, step)
        _run_strictly(
            connection,
            f"INSERT {'IGNORE ' if expected else ''}INTO {table} ({', '.join(names)}) VALUES {listed}",
            expected,
        )


def _blank_enums(columns: Sequence[pa.Array], types: Sequence[str]) -> list[pa.BooleanArray]:
    """For each enum, where it has the empty value that is no label. The server stores that with a warning."""
    return [
        pc.equal(array, "")
        for array, native in zip(columns, types, strict=True)
        if native.startswith("enum(") and "" not in labels_of(native)
    ]


def _count(masks: Sequence[pa.BooleanArray], start: int, length: int) -> int:
    return sum(mask.slice(start, length).true_count for mask in masks)


def _load_data(
    sql: Sql,
    connection: Connection,
    table: str,
    columns: dict[str, pa.Array],
    blanks: Sequence[pa.BooleanArray],
) -> None:
    decoded = {name: f"UNHEX(@{name})" for name, array in columns.items() if pa.types.is_binary(array.type)}
    decoded |= {name: f"@{name} = '1'" for name, array in columns.items() if pa.types.is_boolean(array.type)}
    names = ", ".join(f"@{name}" if name in decoded else name for name in columns)
    settings = ", ".join(f"{name} = {value}" for name, value in decoded.items())

    def write(start: int) -> Path:
        fields = (_escaped(array.slice(start, _SLICE_ROWS), _IN_A_FILE) for array in columns.values())
        lines = pc.binary_join_element_wise(*fields, "\t", null_handling="replace", null_replacement=r"\N")
        path = Path(folder, str(start))
        with path.open("wb") as file:
            file.writelines((values.joined(lines, "\n"), b"\n"))
        return path

    # The server loads one slice while the next is written.
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        starts = range(0, len(columns[SEQUENCE]), _SLICE_ROWS)
        for start, path in zip(starts, pool.map(write, starts), strict=True):
            _run_strictly(
                connection,
                f"LOAD DATA LOCAL INFILE {sql.literal(str(path))} INTO TABLE {table} "
                f"CHARACTER SET utf8mb4 ({names}){f' SET {settings}' if settings else ''}",
                _count(blanks, start, _SLICE_ROWS),
            )


def _escaped(array: pa.Array, special: str) -> pa.StringArray:
    if pa.types.is_binary(array.type):
        return values.to_hex(array)
    if not pa.types.is_string(array.type):
        return render_text(array.cast(pa.int8()) if pa.types.is_boolean(array.type) else array)
    if holds_any(array, special.encode()):
        for character in special:
            array = pc.replace_substring(array, character, f"\\{character}")
    return array


def _sql_value(array: pa.Array) -> pa.StringArray:
    quote = "" if pa.types.is_boolean(array.type) else "'"  # a BIT would take '1' for the character
    literal = concat(quote, _escaped(array, _IN_A_STATEMENT), quote).fill_null("NULL")
    return concat("UNHEX(", literal, ")") if pa.types.is_binary(array.type) else literal


def _run_strictly(connection: Connection, statement: str, expected: int) -> None:
    """Raise if there are more warnings than `expected`.

    LOAD DATA LOCAL turns every error into a warning, and rounding is only ever a note.
    """
    connection.execute(statement)
    if connection.value("SHOW COUNT(*) WARNINGS") > expected:
        warnings = connection.rows("SHOW WARNINGS")
        others = [row for row in warnings if row[1] != _TRUNCATED] if expected else []
        raise refusal((others or warnings)[0][2] if warnings else "the server would change a value")


def refusal(message: str) -> RefusalError:
    """The error for a server's message about a row, without the value and without the stage's names."""
    shown = re.sub(
        r"(?s)(?<=Duplicate entry) '.*'(?= for key)|(: ['\"].*| for column .*| at row \d+)", "", message
    )
    return RefusalError(shown.rstrip("."), message)
