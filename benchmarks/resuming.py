"""A PostgreSQL table into Parquet: what savepoints cost, and what a kill just before one loses."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Verdict, compare, duckdb, measure
from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.service import open_ledger
from tests.servers.postgres import Postgres, find_programs

ROWS = int(os.environ.get("BENCHMARK_ROWS", 20_000_000))
_INTERVAL = 4


def run(folder: Path) -> Iterator[Verdict]:
    if not (find_programs() and find_spec("psycopg")):
        print("  skipped: run `make setup servers` first")
        return
    with Postgres().running() as server:
        database = server.create_database()
        server.sql(
            f"""CREATE TABLE items AS
            SELECT n::bigint AS id, md5(n::text) AS name, n / 100.0::float8 AS price,
                TIMESTAMP '2024-01-02' + n * INTERVAL '1 s' AS changed FROM generate_series(1, {ROWS}) n;
            ALTER TABLE items ADD PRIMARY KEY (id)""",
            database,
        )
        server.sql("VACUUM (FREEZE, ANALYZE) items", database)
        url = f"jdbc:postgresql://{server.host}:{server.port}/{database}"
        access = f'url = "{url}", user = {server.user}, password = "{server.password}"'
        jobs = {"without savepoints": _job(folder, "plain", access), "with": _job(folder, "saved", access)}
        print(f"{ROWS:,} rows, with a savepoint every {_INTERVAL} s")
        runs = {name: partial(measure, [SEATUNNEL, "run", "-c", job]) for name, job in jobs.items()}
        plain, saved = compare(runs, rounds=3).values()
        yield Verdict("time with savepoints / without", saved.seconds / plain.seconds, 1.3)

        job = jobs["with"]
        rows, unsaved_seconds = _kill_before_a_savepoint(job)
        server.sql("SELECT pg_stat_reset()", database)
        resumed = measure([SEATUNNEL, "run", "-c", job])
        print(f"  killed {unsaved_seconds:.2f} s after a savepoint of {rows:,} rows, then resumed: {resumed}")
        # The server counts, since the job's own report has the rows of both runs.
        time.sleep(1)
        [(fetched,)] = server.sql(
            "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'items'", database
        )
    if duckdb(f"SELECT count(*), count(DISTINCT id) FROM '{folder}/saved/*.parquet'") != str([(ROWS, ROWS)]):
        sys.exit("the resumed load has lost or repeated rows")
    print(f"  the resumed run fetched {fetched:,} rows, and {ROWS - rows:,} were left to read")
    yield Verdict("rows that a resumed run reads / rows not saved", fetched / (ROWS - rows), 1.01)
    yield Verdict("work redone after a kill, in intervals", unsaved_seconds / _INTERVAL, 1)


def _job(folder: Path, name: str, access: str) -> Path:
    job = folder / f"{name}.conf"
    job.write_text(
        f"env {{ job.resume = {str(name == 'saved').lower()}, checkpoint.interval = {1000 * _INTERVAL} }}\n"
        f"source {{ Jdbc {{ {access}, table_path = items }} }}\n"
        f"sink {{ LocalFile {{ path = {name}, file_format_type = parquet, data_save_mode = DROP_DATA }} }}\n"
    )
    return job


def _kill_before_a_savepoint(job: Path) -> tuple[int, float]:
    """Kill a run at the worst moment. Returns the rows that it has saved, and the seconds that are lost."""
    ledger = open_ledger(plan_job(job))
    command = [sys.executable, "-m", "seatunnel_core.testing.faults", "before:savepoint:2", "kill"]
    subprocess.run([*command, "run", "-c", job], cwd=job.parent, capture_output=True, check=False)
    killed = (job.parent / "fired").stat().st_mtime
    savepoint = ledger.read().savepoint
    if savepoint is None:
        sys.exit("the load ended before its second savepoint. Raise BENCHMARK_ROWS")
    return savepoint.rows, killed - savepoint.saved
