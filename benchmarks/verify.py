"""`seatunnel verify` of 2 million rows, beside the copy that it checks. Needs `make servers`."""

import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.support.databases import TARGET
from benchmarks.support.ground import Ground, Servers
from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, compare, measure

ROWS = 2_000_000
ROUNDS = {"postgres": 3, "parquet": 3, "mariadb": 1, "sqlite": 1}
PEAK_MB = 500
SPOILED = ROWS // 3
TITLES = {"postgres": "PostgreSQL", "mariadb": "MariaDB", "sqlite": "SQLite", "parquet": "Parquet"}
# `measure` takes any exit code but 0 for a failure.
FINDS = """
"$0" verify -c "$1" > "$2"
test $? = 1
"""


def run(folder: Path) -> Iterator[Verdict]:
    with Servers() as servers:
        ground = Ground(folder, servers, ROWS)
        postgres, database = servers["postgres"], ground.database("postgres")
        postgres.server.sql("ALTER TABLE items ADD PRIMARY KEY (id)", database)
        source = f"Jdbc {{ {postgres.jdbc_options(database)}, table_path = items }}"
        for kind in ROUNDS:
            yield from _route(ground, database, source, kind)


def _route(ground: Ground, database: str, source: str, kind: str) -> Iterator[Verdict]:
    servers, work = ground.servers, ground.work
    title, job = f"PostgreSQL → {TITLES[kind]}", work / "job.conf"
    if kind == "parquet":
        sink = "LocalFile { path = output, file_format_type = parquet }"
    else:
        access = 'url = "jdbc:sqlite:copy.db"' if kind == "sqlite" else servers[kind].jdbc_options(TARGET)
        sink = f"Jdbc {{ {access}, table = items }}"

    def copy() -> Usage:
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        job.write_text(f"source {{ {source} }}\nsink {{ {sink} }}")
        if kind in ("postgres", "mariadb"):
            servers[kind].new_target()
        return measure([SEATUNNEL, "run", "-c", job])

    def change(statement: str) -> None:
        if kind == "sqlite":
            with closing(sqlite3.connect(work / "copy.db")) as connection, connection:
                connection.execute(statement)
        elif kind == "parquet":  # a file cannot be changed in place, so the source is
            servers["postgres"].server.sql(statement, database)
        else:
            servers[kind].server.sql(statement, TARGET)

    def verify_spoiled() -> Usage:
        change(f"UPDATE items SET tax = tax + 0.01 WHERE id = {SPOILED}")
        usage = measure(["sh", "-c", FINDS, SEATUNNEL, job, work / "found.txt"])
        change(f"UPDATE items SET tax = tax - 0.01 WHERE id = {SPOILED}")
        found = (work / "found.txt").read_text()
        if "0 missing, 0 extra, 1 differing" not in found or f"id = {SPOILED}\n" not in found:
            sys.exit(f"verify has not found the spoiled cell:\n{found}")
        return usage

    print(title)
    contenders = {
        "copy": copy,
        "verify": lambda: measure([SEATUNNEL, "verify", "-c", job]),
        "verify, one spoiled cell": verify_spoiled,
    }
    copied, equal, spoiled = compare(contenders, ROUNDS[kind]).values()
    yield Verdict(f"{title}, verify's time over the copy's", equal.seconds / copied.seconds, 1)
    yield Verdict(f"{title}, the same with one spoiled cell", spoiled.seconds / copied.seconds, 1)
    yield Verdict(f"{title}, verify's peak MB", max(equal.peak_mb, spoiled.peak_mb), PEAK_MB)
