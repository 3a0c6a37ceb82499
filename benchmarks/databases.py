"""Databases, exactly once, beside their own clients' bulk paths."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measure import SEATUNNEL, Usage, Verdict, compare, measure
from benchmarks.workload import COLUMNS, JOB_SCHEMA, fingerprint, rows_query, write_csv
from tests.servers.mysql import MariaDb
from tests.servers.postgres import Postgres, find_programs

ROWS = int(os.environ.get("BENCHMARK_ROWS", 2_000_000))
ROUNDS = int(os.environ.get("BENCHMARK_ROUNDS", 3))
TO_PARQUET = "LocalFile { path = ours, "
TO_PARQUET += "file_format_type = parquet, compress_codec = snappy, data_save_mode = DROP_DATA }"
FROM_CSV = (
    f'LocalFile {{ path = "lines.csv", file_format_type = csv, csv_use_header_line = true, {JOB_SCHEMA} }}'
)


def run(folder: Path) -> Iterator[Verdict]:
    if not (find_programs() and MariaDb.program and all(map(find_spec, ("psycopg", "pymysql", "MySQLdb")))):
        print("  skipped: run `make setup servers` first")
        return
    write_csv(folder / "lines.csv", ROWS)
    expected = fingerprint(f"({rows_query(ROWS)})")
    with Postgres(fsync=True).running() as server:
        yield from _postgres(folder, server, expected)
    with MariaDb(fsync=True).running() as server:
        yield from _mariadb(folder, server, expected)


def _postgres(folder: Path, server: Postgres, expected: str) -> Iterator[Verdict]:
    psql = [server.programs / "psql", "--no-psqlrc", "--quiet", server.url(), "--command"]
    access = f'url = "jdbc:postgresql://{server.host}:{server.port}/postgres", {_account(server)}'
    server.sql(f"CREATE TABLE lines ({_columns({})})")
    measure([*psql, rf"\copy lines FROM '{folder}/lines.csv' (FORMAT csv, HEADER)"])
    server.sql("VACUUM ANALYZE lines")
    server.sql("CHECKPOINT")

    print("PostgreSQL -> Parquet")
    contenders = {
        "seatunnel": lambda: _job(folder, f"Jdbc {{ {access}, table_path = lines }}", TO_PARQUET),
        "binary COPY out": lambda: measure([*psql, rf"\copy lines TO '{folder}/lines.bin' (FORMAT binary)"]),
    }
    yield from _judge("PostgreSQL -> Parquet", contenders, 1.8)
    _check(fingerprint(f"'{folder}/ours/*.parquet'") == expected)

    def load() -> Usage:
        server.sql("DROP TABLE IF EXISTS ours; CHECKPOINT")
        return _job(folder, FROM_CSV, f"Jdbc {{ {access}, table = ours }}")

    def copy_in() -> Usage:
        server.sql("DROP TABLE IF EXISTS theirs; CREATE TABLE theirs (LIKE lines); CHECKPOINT")
        return measure([*psql, rf"\copy theirs FROM '{folder}/lines.bin' (FORMAT binary)"])

    print("CSV -> PostgreSQL, into a new table")
    yield from _judge("CSV -> PostgreSQL", {"seatunnel": load, "binary COPY in": copy_in}, 1.4)
    checksum = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {} t"
    _check(server.sql(checksum.format("ours")) == server.sql(checksum.format("lines")))


def _mariadb(folder: Path, server: MariaDb, expected: str) -> Iterator[Verdict]:
    database = server.create_database()
    client = ["mariadb", "--no-defaults", f"--host={server.host}", f"--port={server.port}"]
    client += [f"--user={server.user}", f"--password={server.password}", "--local-infile", database]
    types = {"TIMESTAMP": "DATETIME(6)", "VARCHAR": "VARCHAR(100)", "BOOLEAN": "BIT(1)"}
    server.sql(f"CREATE TABLE `lines` ({_columns(types)})", database)
    names = ", ".join(f"@{name}" if name in ("returned", "mode") else name for name in COLUMNS)
    fill = f"""LOAD DATA LOCAL INFILE '{folder}/lines.csv' INTO TABLE `lines`
        FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' IGNORE 1 LINES ({names})
        SET returned = @returned = 'true', mode = NULLIF(@mode, '')"""
    subprocess.run([*client, "--execute", fill], check=True)

    print("MariaDB -> Parquet")
    source = f'Jdbc {{ url = "jdbc:mariadb://{server.host}:{server.port}/{database}", {_account(server)}'
    dump = shlex.join([*client, "--quick", "--batch", "--execute", "SELECT * FROM `lines`"])
    contenders = {
        "seatunnel": lambda: _job(folder, f"{source}, table_path = lines }}", TO_PARQUET),
        "mariadb --quick": lambda: measure(
            ["sh", "-c", f"exec {dump} > {shlex.quote(str(folder))}/lines.tsv"]
        ),
    }
    yield from _judge("MariaDB -> Parquet", contenders, 1.3)
    _check(fingerprint(f"'{folder}/ours/*.parquet'") == expected)


def _columns(respelled: dict[str, str]) -> str:
    return ", ".join(f"{name} {respelled.get(kind, kind)}" for name, (_, kind, _) in COLUMNS.items())


def _account(server: Postgres | MariaDb) -> str:
    return f'user = {server.user}, password = "{server.password}"'


def _job(folder: Path, source: str, sink: str) -> Usage:
    (folder / "job.conf").write_text(f"source {{ {source} }}\nsink {{ {sink} }}\n")
    return measure([SEATUNNEL, "run", "-c", folder / "job.conf"])


def _judge(name: str, contenders: dict, limit: float) -> Iterator[Verdict]:
    ours, theirs = compare(contenders, ROUNDS).values()
    yield Verdict(f"{name}, time over that of {list(contenders)[1]}", ours.seconds / theirs.seconds, limit)
    yield Verdict(f"{name}, peak MB", ours.peak_mb, 500)


def _check(same: bool) -> None:
    if not same:
        sys.exit("the output differs from the input")
