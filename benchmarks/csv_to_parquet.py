"""CSV -> SQL -> Parquet, beside DuckDB doing the same by itself."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import SEATUNNEL, Verdict, compare, duckdb_command, measure
from benchmarks.workload import DUCKDB_COLUMNS, JOB_SCHEMA, fingerprint, write_csv

QUERY = "select *, price * (1 - discount) as net, lower(mode) as carrier from lines where quantity > 5"
# SeaTunnel's product of decimals has their scale.
IN_DUCKDB = QUERY.replace("price * (1 - discount)", "(price * (1 - discount))::DECIMAL(15, 2)")
JOB = f"""
source {{
  LocalFile {{ path = "lines.csv", file_format_type = csv, csv_use_header_line = true, {JOB_SCHEMA} }}
}}
transform {{ Sql {{ query = "{QUERY}" }} }}
sink {{
  LocalFile {{ path = ours, file_format_type = parquet, compress_codec = snappy, data_save_mode = DROP_DATA }}
}}
"""


def run(folder: Path) -> Iterator[Verdict]:
    (folder / "job.conf").write_text(JOB)
    alone = f"""
        SET preserve_insertion_order = false;
        CREATE VIEW lines AS
            FROM read_csv('{folder}/lines.csv', header=true, auto_detect=false, columns={DUCKDB_COLUMNS});
        COPY ({IN_DUCKDB}) TO '{folder}/duckdb.parquet'"""
    contenders = {
        "seatunnel": lambda: measure([SEATUNNEL, "run", "-c", folder / "job.conf"]),
        "DuckDB alone": lambda: measure(duckdb_command(alone)),
    }
    for millions, rounds in ((2, 5), (20, 1)):
        write_csv(folder / "lines.csv", millions * 1_000_000)
        print(f"{millions} million rows, {(folder / 'lines.csv').stat().st_size / 1e6:.0f} MB of CSV")
        ours, duckdb = compare(contenders, rounds).values()
        if fingerprint(f"'{folder}/ours/*.parquet'") != fingerprint(f"'{folder}/duckdb.parquet'"):
            sys.exit("the two outputs differ")
        if millions == 2:
            yield Verdict("CSV -> SQL -> Parquet, time over DuckDB's", ours.seconds / duckdb.seconds, 2)
        yield Verdict(f"peak MB at {millions} million rows", ours.peak_mb, 500)
