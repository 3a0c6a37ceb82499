"""What a release stored, beyond the positions and commits that each connector's suite takes over."""

import uuid

import dagster as dg
import pytest

from seatunnel_connectors.socket.spool import Spool
from seatunnel_core import run_job
from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.runs.shared_epoch import run_subtask
from seatunnel_core.runtime.coordinator.lease import RunIdentity
from seatunnel_core.service import open_ledger, run_batch
from seatunnel_dagster import SeaTunnelJobComponent
from tests.releases.stored import assert_no_field_is_gone, stored_fields
from tests.support.line_server import LineServer
from tests.support.project import fixed_rows, numbered, parquet_sink, sqlite_sink, wait_until, watched
from tests.support.web_server import WebServer

NEW_FILES = watched("incremental = true, settle_seconds = 0")
SLOW_STREAM = "job.mode = STREAMING, checkpoint.interval = 50, read_limit.rows_per_second = 100"


def commit_some_rows(project, release, job):
    while not project.parquet():
        release.kill_job(job, "after:complete")


def test_an_open_fan_out_epoch(project, release):
    project.drop("a.csv", range(50))
    project.drop("b.csv", range(50, 80))
    job = project.job(
        NEW_FILES, f"{parquet_sink()}, {sqlite_sink()}", env="dagster.fan_out = true, parallelism = 2"
    )
    run_id = str(uuid.uuid4())
    release.run("fan_out", run_id, folder=project.folder, code=-9)
    ledger = open_ledger(plan_job(job))
    assert list(ledger.read_handover(run_id)[1].results) == [0]

    run_subtask(plan_job(job), run_id, 1)
    (project / "in/b.csv").rename(project / "b.csv")  # the commit has only what the subtasks staged
    run_batch(plan_job(job), RunIdentity(run_id, takes_over=True), lambda progress: None)
    assert project.parquet() == project.sql("SELECT n FROM t ORDER BY n") == numbered(80)
    assert project.staging() == [] and not any(run_job(job).read.values())


def test_a_spool_that_is_partly_read(project, release):
    spool = Spool(project / ".seatunnel/job/source_Socket")
    with LineServer() as server:
        job = project.job(server.block, parquet_sink(), env=SLOW_STREAM)
        project.processes.append(receiver := release.start("receive", "-c", job, folder=project.folder))
        server.send(b"".join(b"%04d\n" % n for n in range(1000)))
        wait_until(lambda: spool.extent().stop == 1000)
        receiver.kill()
        receiver.wait()
        commit_some_rows(project, release, job)
        with project.streaming(server.block, parquet_sink()):
            wait_until(lambda: len(project.parquet()) >= 1000)
    assert project.parquet() == [(f"{n:04}",) for n in range(1000)]


def test_the_position_of_a_fake_source(project, release):
    source = fixed_rows("n = bigint", *map(str, range(200)))
    commit_some_rows(project, release, project.job(source, parquet_sink(), env=SLOW_STREAM))
    with project.streaming(source, parquet_sink()):
        wait_until(lambda: len(project.parquet()) >= 200)
    assert project.parquet() == numbered(200)


def test_the_position_of_a_polled_url_opens(project, release):
    """Each poll reads all that the server has, so there is no gap or repeat to look for."""
    with WebServer() as web:
        web.answer = lambda request: b"old"
        source = f'Http {{ url = "{web.url}", poll_interval_millis = 50 }}'
        commit_some_rows(project, release, project.job(source, parquet_sink(), env=SLOW_STREAM))
        web.answer, old = lambda request: b"new", project.parquet()
        with project.streaming(source, parquet_sink()):
            wait_until(lambda: ("new",) in project.parquet())
    assert [row for row in project.parquet() if row != ("new",)] == old


def test_discovered_tables(project, release, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.sql("CREATE TABLE a (id INTEGER PRIMARY KEY, v TEXT); CREATE TABLE b (n REAL)")
    source = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = ".*", use_regex = true }'
    project.job(source, parquet_sink("lake/${table_name}"))
    release.run("discover", folder=project.folder)
    (project / "shop.db").unlink()

    component = SeaTunnelJobComponent(path="job.conf", strict=True)
    definitions = component.build_defs_from_state(None, project / "found")
    [assets] = [found for found in definitions.assets if isinstance(found, dg.AssetsDefinition)]
    schemas = {spec.key.to_user_string(): spec.metadata["dagster/column_schema"] for spec in assets.specs}
    assert {key: [(c.name, c.type) for c in schema.columns] for key, schema in schemas.items()} == {
        "lake/a": [("id", "bigint"), ("v", "string")],
        "lake/b": [("n", "double")],
    }


def test_the_pending_commit_of_a_partition(project, release):
    project.drop("a.csv", range(5))
    env = "dagster.partitions { every = day, start = 2026-03-01 }"
    job = project.job(watched(), parquet_sink("out/${partition_key}"), env=env)
    partition = ("-c", job, "--partition", "2026-03-02")
    release.run(
        "seatunnel_core.testing.faults",
        "after:decide",
        "kill",
        "run",
        *partition,
        folder=project.folder,
        code=-9,
    )
    assert project.cli("state", "recover", *partition).returncode == 0
    assert project.parquet("out/2026-03-02") == numbered(5) and project.staging() == []


@pytest.mark.parametrize("record", ["lease", "checkpoint", "history"])
def test_the_fields_of_a_record(project, release, record):
    project.drop("a.csv", [0])
    release.run_job(job := project.job(NEW_FILES, parquet_sink()))
    released = stored_fields(job, record)
    project.drop("b.csv", [1])
    run_job(job)
    assert_no_field_is_gone(released, stored_fields(job, record))


@pytest.mark.server
def test_a_state_in_postgres(project, release, postgres, monkeypatch):
    monkeypatch.setenv("SEATUNNEL_STATE_URL", postgres.url(postgres.create_database()))
    job = project.job(NEW_FILES, parquet_sink())
    project.drop("a.csv", range(5))
    release.run_job(job)
    project.drop("b.csv", range(5, 10))
    release.kill_job(job, "after:decide")
    project.drop("c.csv", range(10, 15))
    assert sum(run_job(job).read.values()) == 5
    assert project.parquet() == numbered(15) and not (project / ".seatunnel/state.db").exists()


def test_each_table_of_a_released_position_goes_its_own_way(project, release):
    def job(tables):
        listed = ", ".join(f"{{ table_path = {table} }}" for table in tables)
        source = f'Jdbc {{ url = "jdbc:sqlite:shop.db", cursor_column = n, table_list = [{listed}] }}'
        return project.job(source, sqlite_sink("generate_sink_sql = true", "copy.db"))

    for table in "abc":
        project.sql(f"CREATE TABLE {table} (n INTEGER PRIMARY KEY); INSERT INTO {table} VALUES (1), (2)")
    release.run_job(job("ab"))
    project.sql("INSERT INTO a VALUES (3); DELETE FROM b WHERE n = 1")
    grown = job("abc")
    assert run_job(grown).read == {"a": 1, "b": 0, "c": 2}
    assert run_job(grown, tables=["b"], full_refresh=True).read == {"b": 1}
    for table in "abc":
        assert project.sql(f"SELECT n FROM {table}", "copy.db") == project.sql(f"SELECT n FROM {table}")
