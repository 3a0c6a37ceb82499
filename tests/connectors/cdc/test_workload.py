"""A seeded random workload, while the job is killed at random: the mirror must end equal to its source."""

import itertools
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dagster as dg
import pytest

from seatunnel_dagster import build_definitions
from tests.connectors.cdc.mirror import ALL, STREAM
from tests.connectors.jdbc.databases import values
from tests.support.project import wait_until

pytestmark = pytest.mark.server

POINTS = [
    "after:write",
    "after:prepare",
    "before:decide",
    "after:decide",
    "after:database_commit",
    "after:complete",
]
DAGSTER_RUN = """
import sys, faults
from seatunnel_dagster import build_definitions
faults.inject(sys.argv[1], "kill")
build_definitions("job.conf").resolve_job_def("job_name").execute_in_process()
"""


class Workload:
    """`t` has a key and changing columns. `heap` has no key, so there a repeated change would show."""

    def __init__(self, mirror, seed):
        self.mirror, self.chance = mirror, random.Random(seed)
        self.keys, self.columns, self.numbers = set(range(60)), {"c": "INTEGER"}, itertools.count(100)
        self.steps = 0
        mirror.sql(
            f"""CREATE TABLE t (id INTEGER PRIMARY KEY, body TEXT, c INTEGER); CREATE TABLE heap (n INTEGER);
            INSERT INTO t VALUES {values((n, "x" * 3000, n) for n in self.keys)}; INSERT INTO heap VALUES (0), (0)"""
        )
        if mirror.is_postgres:  # which puts a long body out of line, and so out of an update's log
            mirror.sql(
                "ALTER TABLE heap REPLICA IDENTITY FULL; ALTER TABLE t ALTER body SET STORAGE EXTERNAL; UPDATE t SET body = body || 'y'"
            )

    def change(self):
        key, new, roll = self.chance.choice(sorted(self.keys)), next(self.numbers), self.chance.random()
        column = self.chance.choice(sorted(self.columns))
        if roll < 0.2:
            self.keys.add(new)
            return f"INSERT INTO t (id, body, {column}) VALUES ({new}, repeat('{new}', 1000), {new})"
        if roll < 0.5:
            return f"UPDATE t SET {column} = {new} WHERE id % 17 = {key % 17}"
        if roll < 0.7:
            self.keys ^= {key, new}
            return f"UPDATE t SET id = {new} WHERE id = {key}"
        if roll < 0.85 and len(self.keys) > 9:
            self.keys.remove(key)
            return f"DELETE FROM t WHERE id = {key}"
        return f"INSERT INTO heap VALUES ({new}), ({new}); UPDATE heap SET n = -n WHERE n % 13 = {key % 13}"

    def alteration(self):
        column, new, roll = (
            self.chance.choice(sorted(self.columns)),
            f"c{next(self.numbers)}",
            self.chance.random(),
        )
        if roll < 0.35:
            self.columns[new] = "INTEGER"
            return f"ADD {new} INTEGER{' DEFAULT 5' if roll < 0.05 else ''}"
        if roll < 0.6 and len(self.columns) > 1:
            del self.columns[column]
            return f"DROP COLUMN {column}"
        if roll < 0.8:
            self.columns[new] = self.columns.pop(column)
            return f"RENAME COLUMN {column} TO {new}"
        return f"ALTER {column} TYPE BIGINT" if self.mirror.is_postgres else f"MODIFY {column} BIGINT"

    def step(self):
        self.steps += 1
        if self.steps % 25 == 0:
            self.mirror.sql(f"ALTER TABLE t {self.alteration()}")
        else:
            self.mirror.sql(
                f"BEGIN; {'; '.join(self.change() for _ in range(self.chance.randint(1, 4)))}; COMMIT"
            )

    @contextmanager
    def running(self):
        def run():
            while not stop.wait(0.02):
                self.step()

        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            work = pool.submit(run)
            try:
                yield
            finally:
                stop.set()
        work.result()


def test_kills_from_the_command_and_under_dagster(mirror, project):
    workload, chance = Workload(mirror, mirror.kind), random.Random(mirror.kind)
    job = mirror.job(
        "snapshot.split.size = 10", tables=ALL, env=f"{STREAM}, parallelism = 2, dagster.max_seconds = 0.5"
    )
    with workload.running():
        # The first interrupts the snapshot.
        for point in [
            "after:write",
            *(f"{point}:{chance.randint(2, 3)}" for point in chance.sample(POINTS, 2)),
        ]:
            done = mirror.cli("run", fault=(point, "kill"))
            assert done.returncode == -signal.SIGKILL, done.stderr
        stream = project.start("run", "-c", "job.conf")
        wait_until(lambda: "committed" in (line := stream.stderr.readline()) or not line)
        time.sleep(chance.random() / 2)
        stream.kill()
        assert stream.wait() == -signal.SIGKILL
        script = DAGSTER_RUN.replace("job_name", mirror.name)
        done = subprocess.run(
            [sys.executable, "-c", script, chance.choice(POINTS)], cwd=project.folder, capture_output=True
        )
        assert done.returncode == -signal.SIGKILL, done.stderr
        wait_until(lambda: workload.steps > 50)
    definitions = build_definitions(job)
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        sensor, runs = definitions.resolve_sensor_def(f"{mirror.name}_sensor"), []
        while sensor.evaluate_tick(
            dg.build_sensor_context(instance=instance, definitions=definitions)
        ).run_requests:
            runs.append(definitions.resolve_job_def(mirror.name).execute_in_process(instance=instance))
            assert len(runs) < 30
    mirror.assert_equal("t", "heap")
    assert workload.steps > 50 and mirror.target.tables() == {"t", "heap"}
    metadata = runs[-1].get_asset_materialization_events()[0].materialization.metadata
    assert metadata["lag_unit"].value == "bytes of log" and metadata["lag"].value >= 0


def test_a_crash_of_the_server_in_a_running_stream(mirror):
    workload = Workload(mirror, 1)
    with mirror.streaming(tables=ALL) as stream:
        for crashes in (True, False):
            for _ in range(20):
                workload.step()
            wait_until(lambda: stream.done() or mirror.is_equal("heap"))
            if crashes:
                mirror.origin.server.restart()
    stream.result()
    mirror.sync(tables=ALL)
    mirror.assert_equal("t", "heap")
