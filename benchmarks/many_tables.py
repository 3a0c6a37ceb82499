"""A mirror of 300 PostgreSQL tables with cursors: runs that find nothing new, or one changed row."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.support.databases import TARGET, PostgresDatabase
from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, compare, measure

TABLES = 300
TABLE = """
    CREATE TABLE t{0} (id int PRIMARY KEY, name text UNIQUE, price numeric(9, 2), changed timestamptz);
    CREATE INDEX ON t{0} (changed);
    INSERT INTO t{0} SELECT n, n, n, timestamptz '2026-01-01' + n * interval '1 s'
    FROM generate_series(1, 200) n;
"""


def run(folder: Path) -> Iterator[Verdict]:
    database = PostgresDatabase()
    with database.server.running():
        database.server.sql("CREATE DATABASE shop")
        database.server.sql("".join(map(TABLE.format, range(TABLES))) + "ANALYZE", "shop")
        database.new_target()
        (job := folder / "job.conf").write_text(f"""
            source {{ Jdbc {{
                {database.jdbc_options("shop")}
                table_path = "public[.].*", use_regex = true, cursor_column = changed
            }} }}
            sink {{ Jdbc {{ {database.jdbc_options(TARGET)}, table_mode = mirror }} }}""")
        idle = partial(measure, [SEATUNNEL, "run", "-c", job])

        def one_change() -> Usage:
            database.server.sql("UPDATE t7 SET changed = clock_timestamp() WHERE id = 1", "shop")
            return idle()

        print(f"the first load took {idle().seconds:.1f} s")
        usages = compare({"idle": idle, "one changed row": one_change}, rounds=5)
    yield Verdict(f"seconds for an idle run over {TABLES} tables", usages["idle"].seconds, 3)
