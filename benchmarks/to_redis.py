"""Parquet -> Redis, beside a redis-py loop that pipelines the same commands. Needs `make servers`."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, compare, duckdb, measure
from benchmarks.support.workload import rows_query
from tests.servers.redis import Redis

ROWS = 500_000
JOB = """
source {{ LocalFile {{ path = "lines.parquet", file_format_type = parquet }} }}
sink {{ Redis {{ host = 127.0.0.1, port = {port}, auth = "{password}", data_type = string, key = id }} }}
"""
# Its values are ready-made JSON, so it does no more than send them.
BARE = """
import itertools, redis
client = redis.Redis("127.0.0.1", {port}, password="{password}", protocol=2)
lines = enumerate(open("{folder}/lines.json", "rb"))
while page := list(itertools.islice(lines, 1000)):
    pipeline = client.pipeline(transaction=False)
    for key, value in page:
        pipeline.set(key, value)
    pipeline.execute()
"""


def run(folder: Path) -> Iterator[Verdict]:
    for name in ("lines.parquet", "lines.json"):
        duckdb(f"COPY ({rows_query(ROWS)}) TO '{folder}/{name}'")
    with Redis().running() as server:
        facts = {"port": server.port, "password": server.password, "folder": folder}
        (folder / "job.conf").write_text(JOB.format(**facts))

        def load(*command: object) -> Usage:
            server.cli("FLUSHALL")
            usage = measure(command)
            if server.cli("DBSIZE") != ROWS:
                sys.exit("Redis does not hold every row")
            return usage

        contenders = {
            "seatunnel": lambda: load(SEATUNNEL, "run", "-c", folder / "job.conf"),
            "bare pipeline loop": lambda: load(sys.executable, "-c", BARE.format(**facts)),
        }
        ours, bare = compare(contenders, 3).values()
    yield Verdict("Parquet -> Redis, time over a bare loop's", ours.seconds / bare.seconds, 1.5)
