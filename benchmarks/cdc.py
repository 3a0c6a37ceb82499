"""Change capture into PostgreSQL, exactly once, beside a client that only drains the same log."""

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, measure
from tests.servers.mysql import MariaDb
from tests.servers.postgres import Postgres, find_programs

CHANGES = int(os.environ.get("BENCHMARK_ROWS", 1_000_000))
_TARGETS = {"Postgres-CDC": 80_000, "MySQL-CDC": 60_000}
_IN_A_TRANSACTION = 100
_TABLE = """CREATE TABLE orders (id BIGINT PRIMARY KEY, customer INTEGER, total DECIMAL(12, 2),
    status VARCHAR(9), note TEXT, day DATE, changed TIMESTAMP(6) NULL)"""
_SUMS = "SELECT count(*), sum(id * customer), sum(total), sum(length(status)), sum(length(note)) FROM orders"


def run(folder: Path) -> Iterator[Verdict]:
    if not (find_programs() and MariaDb.program and all(map(find_spec, ("psycopg", "pymysql")))):
        print("  skipped: run `make setup servers` first")
        return
    with Postgres(fsync=True, capture=True).running() as postgres:
        yield from _capture(folder, "Postgres-CDC", postgres, postgres)
        with MariaDb(fsync=True, capture=True).running() as mariadb:
            yield from _capture(folder, "MySQL-CDC", mariadb, postgres)


def _capture(folder: Path, plugin: str, server: Postgres | MariaDb, target: Postgres) -> Iterator[Verdict]:
    origin, mirror, job = server.create_database(), target.create_database(), folder / f"{plugin}.conf"
    job.write_text(
        f"source {{ {plugin} {{ {_access(server, origin)}, table-names = [orders], stop.mode = latest }} }}\n"
        f"sink {{ Jdbc {{ {_access(target, mirror)}, generate_sink_sql = true }} }}\n"
    )
    server.sql(_TABLE, origin)
    server.sql("INSERT INTO orders (id) VALUES (-1)", origin)
    measure([SEATUNNEL, "run", "-c", job])
    if server is target:
        server.sql("SELECT pg_create_logical_replication_slot('drain', 'pgoutput')", origin)
    with server.connect(origin) as connection:
        for statement in _changes(server is target):
            connection.cursor().execute(statement)
    target.sql("CHECKPOINT")

    print(f"{plugin}, {CHANGES:,} changes: half inserts, two fifths updates, a tenth deletes")
    if server is target:
        end = target.sql("SELECT pg_current_wal_flush_lsn()")[0][0]
        drain = [
            target.programs / "pg_recvlogical",
            f"--dbname={target.url(origin)}",
            "--slot=drain",
            "--start",
        ]
        drain += ["--option=proto_version=1", "--option=publication_names=seatunnel_postgres_cdc"]
        _show(
            "pg_recvlogical",
            measure([*drain, f"--endpos={end}", f"--file={folder}/drained", "--fsync-interval=0"]),
        )
    ours = _show("seatunnel", measure([SEATUNNEL, "run", "-c", job]))
    if target.sql(_SUMS, mirror) != server.sql(_SUMS, origin):
        sys.exit("the mirror differs from its source")
    rate = CHANGES / ours.seconds
    yield Verdict(f"{plugin} -> PostgreSQL, changes a second", rate, _TARGETS[plugin], at_least=True)
    yield Verdict(f"{plugin} -> PostgreSQL, peak MB", ours.peak_mb, 500)


def _changes(is_postgres: bool) -> Iterator[str]:
    """The inserts are one large transaction, and the rest are small ones."""
    rows = CHANGES // 2
    numbers = f"generate_series(1, {rows}) seq" if is_postgres else f"seq_1_to_{rows}"
    yield f"""INSERT INTO orders SELECT seq, seq % 9973, seq % 100000 / 100.0, 'new', md5(concat(seq, '')),
        DATE '2024-01-02', TIMESTAMP '2024-01-02 03:04:05.678' FROM {numbers}"""
    for first in range(1, rows + 1, _IN_A_TRANSACTION):
        where = f"WHERE id >= {first} AND id < {first + _IN_A_TRANSACTION}"
        is_delete = first // _IN_A_TRANSACTION % 5 == 0
        yield (
            f"DELETE FROM orders {where}"
            if is_delete
            else f"UPDATE orders SET status = 'shipped', total = total + 1 {where}"
        )


def _access(server: Postgres | MariaDb, database: str) -> str:
    url = f"jdbc:{'postgresql' if isinstance(server, Postgres) else 'mariadb'}://{server.host}:{server.port}"
    return f'url = "{url}/{database}", user = {server.user}, password = "{server.password}"'


def _show(name: str, usage: Usage) -> Usage:
    print(f"  {name}: {usage}, {CHANGES / usage.seconds:,.0f} changes a second")
    return usage
