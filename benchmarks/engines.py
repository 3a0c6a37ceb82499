"""What each engine costs on the same cores: five rows, 2 million rows, and 10,000 splits."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.contenders.ours import TO_PARQUET
from benchmarks.dagster_run import dagster_command
from benchmarks.scale import ROWS
from benchmarks.support.isolation import isolated
from benchmarks.support.measure import SEATUNNEL, FailedError, Usage, Verdict, compare, duckdb, measure
from benchmarks.support.workload import (
    DUCKDB_QUERY,
    JOB_SCHEMA,
    QUERY,
    duckdb_reader,
    fingerprint,
    rows_query,
)

SPLITS = 10_000
ENGINES = {
    "local threads": "",
    "processes": "engine = processes",
    "Dagster, one op": "dagster.fan_out = false",
    "Dagster fan-out": "dagster.fan_out = true",
    "Spark": "engine = spark, spark.ui.enabled = false",
    "Flink": "engine = flink",
}


def run(folder: Path) -> Iterator[Verdict]:
    if not Path(sys.prefix, "flink").exists():
        sys.exit("Run `make setup servers` first: it installs Spark and Flink.")
    for rows, rounds in ((5, 3), (ROWS, 1)):
        print(f" {rows:,} rows, CSV → SQL → Parquet")
        duckdb(f"COPY ({rows_query(rows)}) TO '{folder}/items.csv'")
        expected = fingerprint(f"(WITH items AS (FROM {duckdb_reader(folder / 'items.csv')}) {DUCKDB_QUERY})")
        compare({name: partial(_query, folder, env, expected) for name, env in ENGINES.items()}, rounds)
    print(f" {SPLITS:,} files, each a split, a staged file and a line of the position")
    (folder / "parts").mkdir()
    for number in range(SPLITS):
        (folder / f"parts/{number}.txt").write_text(str(number))
    for name, env in ENGINES.items():
        yield Verdict(f"{SPLITS:,} splits, {name}, peak MB", _copy(folder, name, env).peak_mb, 1000)


def _query(folder: Path, env: str, expected: str) -> Usage:
    options = f"file_format_type = csv, csv_use_header_line = true, {JOB_SCHEMA}"
    steps = f"""
        source {{ LocalFile {{ path = "items.csv", {options} }} }}
        transform {{ Sql {{ query = "{QUERY}" }} }}
        sink {{ {TO_PARQUET} }}"""
    usage = _job(folder, env, steps)
    if fingerprint(f"'{folder}/output/*.parquet'") != expected:
        raise FailedError("wrong output")
    return usage


def _copy(folder: Path, name: str, env: str) -> Usage:
    steps = """
        source { LocalFile { path = parts, file_format_type = binary, incremental = true } }
        sink { LocalFile { path = output, file_format_type = binary } }"""
    usage = _job(folder, env, steps)
    copies = list((folder / "output").glob("*.txt"))
    if len(copies) != SPLITS or any(copy.read_text() != copy.stem for copy in copies):
        raise FailedError("wrong output")
    published = [copy.stat().st_ctime for copy in copies]
    # SQLite's file never shrinks, so it has the size of the decided commit.
    state = sum(file.stat().st_size for file in (folder / ".seatunnel").rglob("*") if file.is_file())
    print(f"  {name}: {usage}; publishing {max(published) - min(published):.2f} s, state {state >> 10} KB")
    return usage


def _job(folder: Path, env: str, steps: str) -> Usage:
    for made in ("output", ".seatunnel", "dagster"):
        shutil.rmtree(folder / made, ignore_errors=True)
    (job := folder / "job.conf").write_text(f"env {{ job.name = items, parallelism = 2\n{env} }}{steps}")
    under_dagster = env.startswith("dagster")
    command = dagster_command(job, folder / "dagster") if under_dagster else [SEATUNNEL, "run", "-c", job]
    return measure(isolated(list(map(str, command))), env={"SPARK_LOCAL_IP": "127.0.0.1"}, cwd=folder)
