"""Ten times the rows."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.contenders.ours import Ours
from benchmarks.support.ground import Ground, Servers
from benchmarks.support.measure import Verdict
from benchmarks.support.routes import ROUTES

ROWS = int(os.environ.get("BENCHMARK_ROWS", 2_000_000))
# Between them: a file's reader and writer, SQL, and a database's reader and writer.
PATHS = ("csv-sql-parquet", "pg-pg")


def run(folder: Path) -> Iterator[Verdict]:
    with Servers() as servers:
        grounds = [Ground(folder, servers, rows) for rows in (ROWS, 10 * ROWS)]
        for route in map(ROUTES.get, PATHS):
            small, large = (Ours().checked(route, ground) for ground in grounds)
            print(f"  {route.title}, {ROWS:,} rows: {small} | ten times: {large}", flush=True)
            what = f"{route.title}, ten times the rows"
            yield Verdict(f"{what}, times the time", large.seconds / small.seconds, 11)
            # A peak varies by about a tenth from run to run.
            yield Verdict(f"{what}, times the peak", large.peak_mb / small.peak_mb, 1.15)
            yield Verdict(f"{what}, peak MB", large.peak_mb, 500)
