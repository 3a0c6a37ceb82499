"""One set of jobs for every engine, with faults that strike a subtask once, after it has staged rows."""

import json
from dataclasses import dataclass
from typing import Any

from tests.support.project import Project, parquet_sink, paths_under, wait_until, watched

_FAULTS = """
import os, signal, time
from pathlib import Path

def strike(batch):
    here = Path(__file__).parent
    for order in here.glob(f"*.at{batch['n'][0].as_py()}") if len(batch) else ():
        try:
            struck = order.rename(order.with_suffix(".struck"))
        except FileNotFoundError:
            continue
        struck.write_text(str(os.getpid()))
        if order.stem == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(100)
    return batch
"""


@dataclass
class SpreadJobs:
    project: Project
    postgres: Any

    def __post_init__(self):
        self.project.write("faults_of_a_task.py", _FAULTS)
        self.source, self.target = self.postgres.create_database(), self.postgres.create_database()
        self.postgres.sql(
            """CREATE TABLE orders AS SELECT n AS id, n % 7 AS shop, (n / 8.0)::numeric(9, 3) AS total
                 FROM generate_series(1, 3000) n;
               ALTER TABLE orders ADD PRIMARY KEY (id); ANALYZE orders;
               CREATE TABLE shops AS SELECT n AS shop, 'é' || n AS name FROM generate_series(0, 6) n""",
            self.source,
        )
        for number in range(6):
            self.project.drop(f"{number}.csv", range(100 * number, 100 * number + 100))

    def jdbc(self, database, options):
        server = self.postgres
        login = f'user = {server.user}, password = "{server.password}"'
        return f'Jdbc {{ url = "jdbc:postgresql://127.0.0.1:{server.port}/{database}", {login}, {options} }}'

    def batch(self, env=""):
        """Files, PostgreSQL, many tables and a join. Subtask 0 reads from 0, 200 and 400, and subtask 1 the rest."""
        tables = "table_list = [{ table_path = public.orders }, { table_path = public.shops }]"
        sources = [
            watched("plugin_output = files"),
            self.jdbc(self.source, f"{tables}, split.size = 500, plugin_output = shop"),
        ]
        query = "select name, count(*) as n, sum(total) as total from orders join shops using (shop) group by name"
        transforms = [
            'Python { plugin_input = files, plugin_output = struck, function = "faults_of_a_task.py:strike" }',
            f"Sql {{ plugin_input = shop, plugin_output = totals, query = {json.dumps(query)} }}",
        ]
        sinks = [
            parquet_sink("out/files", "plugin_input = struck"),
            self.jdbc(self.target, "plugin_input = struck, table = numbers"),
            self.jdbc(self.target, 'plugin_input = shop, table = "${table_name}"'),
            parquet_sink("out/totals", "plugin_input = totals"),
        ]
        self.project.job(*map(", ".join, [sources, sinks, transforms]), env=f"parallelism = 2, {env}")

    def stream(self, env=""):
        sinks = f"{parquet_sink('out/files')}, {self.jdbc(self.target, 'table = numbers')}"
        self.project.job(watched(), sinks, env=f"job.mode = STREAMING, parallelism = 2, {env}")

    def arm(self, fault, row):
        """`crash` kills the subtask's process when it comes to that row, and `stall` holds it there."""
        self.project.write(f"{fault}.at{row}", "")

    def struck(self, fault):
        """The process that the fault has struck."""
        path = self.project / f"{fault}.struck"
        return int(wait_until(lambda: path.exists() and path.read_text(), 170))

    def numbers(self):
        in_files = self.project.parquet("out/files")
        assert in_files == self.postgres.sql("SELECT n FROM numbers ORDER BY n", self.target)
        return [n for (n,) in in_files]

    def check_batch(self):
        assert self.numbers() == list(range(600))
        for query in ("SELECT * FROM orders ORDER BY 1", "SELECT * FROM shops ORDER BY 1"):
            assert self.postgres.sql(query, self.target) == self.postgres.sql(query, self.source)
        totals = "SELECT name, count(*), sum(total) FROM orders JOIN shops USING (shop) GROUP BY 1 ORDER BY 1"
        assert self.project.parquet("out/totals") == self.postgres.sql(totals, self.source)
        assert self.leftovers() == []

    def leftovers(self):
        staged = self.postgres.sql(
            r"SELECT relname FROM pg_class WHERE relname ~ '^_seatunnel_.*\d$'", self.target
        )
        folder = self.project.folder
        hidden = paths_under(folder, ".seatunnel[-_]*")
        not_markers = (path for path in hidden if not path.name.startswith(".seatunnel_commit_"))
        return [*staged, *not_markers, *paths_under(folder, "*.arrows")]
