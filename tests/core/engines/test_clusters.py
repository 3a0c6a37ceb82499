"""The same jobs on real clusters. One module, so that each cluster starts once."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.servers import clusters
from tests.servers.postgres import serve_postgres
from tests.servers.redis import Redis
from tests.support.project import numbered, parquet_sink, wait_until, watched
from tests.support.spread_jobs import SpreadJobs

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("clusters"), pytest.mark.timeout(420)]

SMALL = "spark.executor.memory = 500m, spark.ui.enabled = false, spark.driver.host = 127.0.0.1"
SPECULATING = """spark.speculation = true, spark.speculation.multiplier = 1.5, spark.speculation.quantile = 0.7,
    spark.speculation.efficiency.enabled = false"""
ON_CELERY = """
import json, sys
from pathlib import Path
import dagster as dg
from dagster_celery import celery_executor
from seatunnel_dagster import build_definitions

def job():
    definitions = dg.Definitions.merge(build_definitions(Path(__file__).with_name("job.conf")), dg.Definitions(executor=celery_executor))
    return definitions.resolve_job_def("job")

if __name__ == "__main__":
    with dg.DagsterInstance.get() as instance:
        again = dg.ReexecutionOptions.from_failure(instance.get_runs(limit=1)[0].run_id, instance) if sys.argv[2:] else None
        found = dg.build_reconstructable_job(Path(__file__).stem, "job", reconstructor_working_directory=sys.path[0])
        result = dg.execute_job(found, instance, run_config={"execution": {"config": json.loads(sys.argv[1])}}, reexecution_options=again)
        sys.exit(not result.success)
"""


@pytest.fixture(scope="module")
def postgres():
    with clusters.loopback_only(), pytest.MonkeyPatch.context() as patch:
        for name, value in clusters.QUICK_JVM.items():
            patch.setenv(name, value)
        yield from serve_postgres()


@pytest.fixture(scope="module", params=[clusters.Spark, clusters.Flink])
def cluster(request, postgres):
    with request.param().running() as running:
        yield running


@pytest.fixture
def jobs(project, postgres):
    return SpreadJobs(project, postgres)


def ended(process):
    _, errors = process.communicate(timeout=300)
    assert "Traceback" not in errors
    return process.returncode, errors


def test_local_threads(project, jobs):
    jobs.batch()
    assert ended(project.start("run", "-c", "job.conf"))[0] == 0
    jobs.check_batch()


def test_a_retried_task_a_duplicate_and_a_driver_killed_in_mid_commit(project, jobs, cluster):
    jobs.batch(f"{SMALL}, {SPECULATING}")
    jobs.arm("crash", 200)
    if speculates := isinstance(cluster, clusters.Spark):
        jobs.arm("stall", 300)
    code, errors = ended(
        project.start("run", "-c", "job.conf", *cluster.arguments, fault=("after:database_commit", "kill"))
    )
    assert code == -signal.SIGKILL, errors
    assert jobs.struck("crash") and not project.parquet("out/totals")
    if speculates:
        wait_until(lambda: not psutil.pid_exists(jobs.struck("stall")))
    assert project.cli("state", "recover", "-c", "job.conf").returncode == 0
    jobs.check_batch()


@pytest.mark.exhaustive
def test_cancelling_the_run_cancels_the_clusters_job(project, jobs, cluster):
    jobs.batch(SMALL)
    jobs.arm("stall", 200)
    run = project.start("run", "-c", "job.conf", *cluster.arguments)
    stalled = jobs.struck("stall")
    assert cluster.count_jobs() == 1
    run.terminate()
    assert ended(run)[0] == 1
    wait_until(lambda: cluster.count_jobs() == 0 and not psutil.pid_exists(stalled), 60)
    assert not (project / "out").exists() and jobs.leftovers() == []


@pytest.mark.exhaustive
def test_a_killed_worker(project, jobs, cluster):
    jobs.batch(SMALL)
    jobs.arm("stall", 200)
    run = project.start("run", "-c", "job.conf", *cluster.arguments)
    stalled = jobs.struck("stall")
    cluster.replace_dead_workers()  # an earlier test's cancel may have ended a TaskManager: see docs/engines.md
    cluster.kill_worker_of(stalled)
    code, errors = ended(run)
    assert code == 0, errors
    jobs.check_batch()


@pytest.mark.exhaustive
def test_flink_restarts_the_task_that_collects_the_replies(project, jobs):
    """A lone subtask shares its task with the collector, so one crash takes both."""
    strike = 'Python { function = "faults_of_a_task.py:strike" }'
    project.job(watched(), parquet_sink(), strike, env="parallelism = 1")
    jobs.arm("crash", 200)
    code, errors = ended(project.start("run", "-c", "job.conf", "--engine", "flink"))
    assert code == 0, errors
    assert jobs.struck("crash") and (project.parquet(), jobs.leftovers()) == (numbered(600), [])


@pytest.fixture(scope="module")
def celery(postgres, tmp_path_factory):
    home = tmp_path_factory.mktemp("dagster")
    (home / "dagster.yaml").write_text("telemetry: { enabled: false }")
    environment = {"DAGSTER_HOME": str(home), "SEATUNNEL_STATE_URL": postgres.url(postgres.create_database())}
    with Redis().running() as redis, clusters.Celery(redis, environment).running() as running:
        yield running


@pytest.fixture
def on_celery(project, celery, monkeypatch):
    for name, value in celery.environment.items():
        monkeypatch.setenv(name, value)
    script = project.write(f"{project.folder.name}.py", ON_CELERY)  # a worker remembers a module by its name

    def start(*more):
        command = [sys.executable, script, json.dumps(celery.config), *more]
        project.processes.append(
            subprocess.Popen(command, cwd=project.folder, text=True, stderr=subprocess.PIPE)
        )
        return project.processes[-1]

    return start


@pytest.mark.exhaustive
def test_a_position_goes_from_engine_to_engine(project, jobs, on_celery):
    jobs.stream("checkpoint.interval = 200, dagster.fan_out = true")
    code, errors = ended(on_celery())
    assert code == 0, errors
    count = 600
    assert jobs.numbers() == list(range(count))
    for engine in ("spark", "flink", "local"):
        stream = project.start("run", "-c", "job.conf", "--engine", engine)
        for _ in range(2):
            project.drop(f"{count}.csv", range(count, count := count + 10))
            wait_until(lambda: stream.poll() is not None or len(project.parquet("out/files")) >= count, 120)  # noqa: B023
        stream.terminate()
        code, errors = ended(stream)
        assert code == 0, errors
        assert jobs.numbers() == list(range(count)) and jobs.leftovers() == []
    assert project.cli("state", "reset", "-c", "job.conf").returncode == 0


@pytest.mark.exhaustive
def test_celery(jobs, on_celery, celery):
    jobs.batch("dagster.fan_out = true")
    code, errors = ended(on_celery())
    assert code == 0, errors
    jobs.check_batch()


@pytest.mark.exhaustive
def test_a_killed_celery_worker_and_a_re_execution(project, jobs, on_celery):
    jobs.batch("dagster.fan_out = true")
    jobs.arm("crash", 200)
    assert on_celery().communicate(timeout=300) and jobs.struck("crash")
    assert not (project / "out").exists()
    code, errors = ended(on_celery("again"))
    assert code == 0, errors
    jobs.check_batch()


def test_sources_and_sinks_as_data_frames(project, jobs):
    script = """
import sys
from pyspark.sql import SparkSession, functions
from seatunnel_core.spark import SeaTunnelDataSource

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
spark.dataSource.register(SeaTunnelDataSource)
source, sink = sys.argv[1:]
orders = spark.read.format("seatunnel").options(source=source, parallelism=2).load().cache()
orders.write.format("seatunnel").option("sink", sink).mode("append").save()
orders.where("id > 10").write.format("seatunnel").option("sink", sink).mode("overwrite").save()
try:
    failing = orders.where(functions.assert_true(orders.id != 2999).isNull())
    failing.write.format("seatunnel").option("sink", sink).mode("overwrite").save()
except Exception:
    print(orders.rdd.getNumPartitions())
"""
    jobs.postgres.sql(
        """ALTER TABLE orders ADD tags int[] DEFAULT '{1,NULL}', ADD due timestamptz DEFAULT '2026-03-01 10:00:00.123456+02',
           ADD seen timestamp DEFAULT '1500-01-02 03:04:05', ADD opens time DEFAULT '09:30:00.5'""",
        jobs.source,
    )
    blocks = [
        jobs.jdbc(jobs.source, "table_path = public.orders, split.size = 500"),
        jobs.jdbc(jobs.target, "table = orders"),
    ]
    done = subprocess.run(
        [sys.executable, "-c", script, *blocks],
        cwd=project.folder,
        capture_output=True,
        text=True,
        env=os.environ | {"PYSPARK_PYTHON": sys.executable},
    )
    assert done.stdout == "2\n", done.stderr
    query = "SELECT id, shop, total, tags, due, seen, opens::time FROM orders WHERE id > {} ORDER BY id"
    assert jobs.postgres.sql(query.format(0), jobs.target) == jobs.postgres.sql(query.format(10), jobs.source)
    assert jobs.leftovers() == []
