"""Subtasks in processes of this host, and the parallelism that follows its cores."""

import os
import signal

import psutil
import pyarrow as pa
import pytest

from seatunnel_connectors.jdbc.source import plugin as jdbc_source
from seatunnel_core import run_job
from tests.dagster_layer.reading import counts, execute
from tests.support.project import parquet_sink, sqlite_sink, wait_until
from tests.support.spread_jobs import SpreadJobs

PROCESSES = "engine = processes, job.retry.interval.seconds = 0"
PID = "import os, pyarrow as pa\ndef f(batch):\n    return batch.append_column('pid', pa.array([os.getpid()] * len(batch), pa.int64()))"


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(pa, "cpu_count", lambda: 3)


def test_one_setting_gives_each_core_a_process(project, monkeypatch):
    monkeypatch.setattr(pa, "cpu_count", lambda: 2)
    project.write("pid.py", PID)
    project.run("Numbers { splits = 4 }", parquet_sink(), 'Python { function = "pid.py:f" }', env=PROCESSES)
    rows = project.parquet()
    workers = {pid for _, pid in rows}
    assert [n for n, _ in rows] == list(range(400)) and len(workers - {os.getpid()}) == 2
    assert not any(map(psutil.pid_exists, workers))


@pytest.mark.slow
def test_they_are_children_of_a_dagster_jobs_one_op(project):
    project.write("pid.py", PID)
    env = f"{PROCESSES}, parallelism = 2"
    project.job("Numbers { splits = 4 }", parquet_sink(), 'Python { function = "pid.py:f" }', env=env)
    result = execute(project)
    assert list(counts(result).values()) == [400] and len(result.get_step_success_events()) == 1
    assert len({pid for _, pid in project.parquet()} - {os.getpid()}) == 2


def test_a_killed_worker_costs_only_another_try(project, postgres):
    jobs = SpreadJobs(project, postgres)
    jobs.batch(PROCESSES)
    (project / "job.conf").write_text(
        (project / "job.conf").read_text().replace("split.size = 500,", "split.size = 500, parallelism = 1,")
    )
    jobs.arm("crash", 200)
    run_job(project / "job.conf")
    assert jobs.struck("crash") != os.getpid()
    jobs.check_batch()


TELLER = """
import os, pathlib
def f(batch):
    if len(batch):
        pathlib.Path(__file__).with_name(f"at-work-{os.getpid()}").touch()
    return batch
"""


@pytest.mark.slow
def test_workers_end_with_their_coordinator(project):
    project.write("tell.py", TELLER)
    source, telling = "Numbers { splits = 2, rows = 1000, pause = 0.2 }", 'Python { function = "tell.py:f" }'
    project.job(source, parquet_sink(), telling, env=f"{PROCESSES}, parallelism = 2")
    run = psutil.Process(project.start("run", "-c", "job.conf").pid)
    wait_until(lambda: len(list(project.folder.glob("at-work-*"))) == 2)
    workers = run.children()
    run.send_signal(signal.SIGKILL)
    wait_until(
        lambda: all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in workers), 4
    )
    assert len(workers) == 2 and project.parquet() == []


MOVER = """
import os, psycopg
def f(batch):
    if not len(batch):  # the plan asks for its columns, before there is a snapshot
        return batch
    with psycopg.connect("{url}", autocommit=True) as connection:
        connection.execute("UPDATE t SET note = 'moved' WHERE note <> 'moved'")
    return batch
"""


@pytest.mark.parametrize("engine", ["local", "processes"])
def test_a_table_with_no_key_is_read_by_pages_in_one_snapshot(project, pg, engine):
    pg.sql("CREATE TABLE t AS SELECT n, 'kept' AS note FROM generate_series(1, 3000) n; ANALYZE t")
    project.write("mover.py", MOVER.format(url=pg.server.url(pg.name)))
    source = pg.jdbc("table_path = t, split.size = 100")
    project.run(
        source,
        parquet_sink(),
        'Python { function = "mover.py:f" }',
        env=f"engine = {engine}, parallelism = 2",
    )
    assert project.parquet() == [(n, "kept") for n in range(1, 3001)]
    assert len(list((project / "out").glob("*.parquet"))) == 2


def test_readers_that_cannot_share_a_snapshot_between_processes_stay_on_threads(project, caplog):
    project.sql("CREATE TABLE t (n INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2); SELECT 1")
    project.run(sqlite_sink("table_path = t"), parquet_sink(), env=PROCESSES)
    assert project.parquet() == [(1,), (2,)] and "runs on local threads" in caplog.text


@pytest.mark.parametrize(
    ("rows", "env", "sink", "files"),
    [
        (3000, "", "", 3),
        (2500, "", "", 2),
        (900, "", "", 1),
        (3000, "parallelism = 1", "", 1),
        (3000, "read_limit.rows_per_second = 1000000", "", 1),
        (3000, "", "single_file_mode = true", 1),
    ],
)
def test_the_default_parallelism_follows_the_table_and_the_cores(
    project, pg, monkeypatch, three_cores, rows, env, sink, files
):
    monkeypatch.setattr(jdbc_source, "_ROWS_FOR_A_READER", 900)
    pg.sql(f"CREATE TABLE t AS SELECT n FROM generate_series(1, {rows}) n; ANALYZE t")
    project.run(pg.jdbc("table_path = t, split.size = 100"), parquet_sink(options=sink), env=env)
    assert project.parquet() == [(n,) for n in range(1, rows + 1)]
    assert len(list((project / "out").glob("*.parquet"))) == files
