"""Parquet -> an existing ClickHouse table, beside a clickhouse-connect loop. Needs `make servers`."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, compare, duckdb, measure
from benchmarks.support.workload import COLUMNS, rows_query
from tests.servers.stores.clickhouse import Clickhouse

ROWS = 3_000_000
TYPES = {"TIMESTAMP": "DateTime64(6)", "VARCHAR": "Nullable(String)"}
JOB = """
source {{ LocalFile {{ path = "lines.parquet", file_format_type = parquet }} }}
sink {{ Clickhouse {{ host = "127.0.0.1:{port}", database = shop, password = "{password}", table = lines }} }}
"""
# It checks no value, and a failure leaves a part of the rows in the table.
BARE = """
import clickhouse_connect, pyarrow as pa, pyarrow.parquet as pq
client = clickhouse_connect.get_client(
    host="127.0.0.1", port={port}, username="default", password="{password}",
    compress=False, autogenerate_session_id=False,
)
for batch in pq.ParquetFile("{folder}/lines.parquet").iter_batches(200_000):
    client.insert_arrow("shop.lines", pa.table(batch), settings={{"async_insert": 0}})
"""


def run(folder: Path) -> Iterator[Verdict]:
    duckdb(f"COPY ({rows_query(ROWS)}) TO '{folder}/lines.parquet'")
    columns = ", ".join(f"{name} {TYPES.get(kind, kind)}" for name, (_, kind, _) in COLUMNS.items())
    with Clickhouse().running() as server:
        facts = {"port": server.port, "password": server.password, "folder": folder}
        (folder / "job.conf").write_text(JOB.format(**facts))
        server.sql("CREATE DATABASE shop")
        checksums = set()

        def load(*command: object) -> Usage:
            server.sql(f"CREATE TABLE shop.lines ({columns}) ENGINE = MergeTree ORDER BY id")
            usage = measure(command)
            checksums.update(
                server.sql("SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM shop.lines")
            )
            server.sql("DROP TABLE shop.lines SYNC")
            if [int(count) for count, _ in checksums] != [ROWS]:
                sys.exit("ClickHouse does not hold the same rows each time")
            return usage

        contenders = {
            "seatunnel": lambda: load(SEATUNNEL, "run", "-c", folder / "job.conf"),
            "bare insert loop": lambda: load(sys.executable, "-c", BARE.format(**facts)),
        }
        ours, bare = compare(contenders, 3).values()
    yield Verdict("Parquet -> ClickHouse, time over a bare loop's", ours.seconds / bare.seconds, 1.5)
