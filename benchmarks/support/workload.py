"""The table that the benchmarks move: 17 columns like an order's lines, about 200 bytes a row as CSV."""

from pathlib import Path

from benchmarks.support.measure import duckdb

_WORDS = "['quick', 'final', 'pending', 'parcel', 'express', 'return', 'deposit', 'regular']"

# name: (SeaTunnel's type, DuckDB's type, the value for row i)
COLUMNS = {
    "id": ("bigint", "BIGINT", "i"),
    "order_id": ("bigint", "BIGINT", "i // 4"),
    "part_id": ("int", "INTEGER", "hash(i, 1) % 200000"),
    "supplier_id": ("int", "INTEGER", "hash(i, 2) % 10000"),
    "line": ("int", "INTEGER", "i % 4 + 1"),
    "quantity": ("decimal(15, 2)", "DECIMAL(15, 2)", "hash(i, 3) % 50 + 1"),
    "price": ("decimal(15, 2)", "DECIMAL(15, 2)", "hash(i, 4) % 10000000 / 100"),
    "discount": ("decimal(15, 2)", "DECIMAL(15, 2)", "hash(i, 5) % 11 / 100"),
    "tax": ("decimal(15, 2)", "DECIMAL(15, 2)", "hash(i, 6) % 9 / 100"),
    "flag": ("string", "VARCHAR", "['A', 'N', 'R'][(hash(i, 7) % 3 + 1)::INT]"),
    "returned": ("boolean", "BOOLEAN", "hash(i, 8) % 7 = 0"),
    "shipped_on": ("date", "DATE", "DATE '2020-01-01' + (hash(i, 9) % 2000)::INT"),
    "received_on": ("date", "DATE", "DATE '2020-01-08' + (hash(i, 9) % 2000)::INT"),
    "updated_at": ("timestamp", "TIMESTAMP", "make_timestamp((1.6e15 + hash(i, 10) % 1e14)::BIGINT)"),
    "mode": ("string", "VARCHAR", "['AIR', 'RAIL', 'SHIP', 'TRUCK', NULL][(hash(i, 11) % 5 + 1)::INT]"),
    "reference": ("string", "VARCHAR", "md5(i::VARCHAR)"),
    "comment": (
        "string",
        "VARCHAR",
        f"concat_ws(' ', {', '.join(f'{_WORDS}[(hash(i, {n}) % 8 + 1)::INT]' for n in range(12, 18))}, "
        "CASE WHEN i % 10 = 0 THEN 'late, again' END)",
    ),
}

TYPES = {name: kind for name, (_, kind, _) in COLUMNS.items()}
JOB_SCHEMA = "schema { fields { " + ", ".join(f'{name} = "{c[0]}"' for name, c in COLUMNS.items()) + " } }"
DUCKDB_COLUMNS = "{" + ", ".join(f"{name}: '{c[1]}'" for name, c in COLUMNS.items()) + "}"


QUERY = "select *, price * (1 - discount) as net, lower(mode) as carrier from items where quantity > 5"
# SeaTunnel's product of decimals has their scale.
DUCKDB_QUERY = QUERY.replace("price * (1 - discount)", "(price * (1 - discount))::DECIMAL(15, 2)")
COMPUTED_TYPES = {"net": "DECIMAL(15, 2)", "carrier": "VARCHAR"}


def rows_query(rows: int, start: int = 0) -> str:
    values = ", ".join(f"({value})::{kind} AS {name}" for name, (_, kind, value) in COLUMNS.items())
    return f"SELECT {values} FROM range({start}, {start + rows}) AS t(i)"


def select_with(**changed: str) -> str:
    """SELECT and every column, with these expressions in the place of some."""
    return "SELECT " + ", ".join(f"{changed.get(name, name)} AS {name}" for name in COLUMNS)


def changes_query(rows: int) -> str:
    """A tenth as many rows. Half change rows from all over the table, and the others are new."""
    key = f"CASE WHEN id % 2 = 0 THEN (id - {rows}) * 10 ELSE id END"
    return f"SELECT * REPLACE ({key} AS id) FROM ({rows_query(rows // 10, start=rows)})"


def duckdb_reader(path: Path) -> str:
    return {
        ".csv": f"read_csv('{path}', header=true, auto_detect=false, columns={DUCKDB_COLUMNS})",
        ".jsonl": f"read_json('{path}', format='newline_delimited', columns={DUCKDB_COLUMNS})",
        ".parquet": f"read_parquet('{path}')",
    }[path.suffix]


def fingerprint(relation: str) -> str:
    """The row count and a checksum of every value, whatever the order of the rows."""
    return duckdb(f"SELECT count(*), sum(hash(t::VARCHAR)) FROM {relation} AS t")
