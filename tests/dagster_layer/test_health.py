"""After each kind of failure, the check `sync_is_healthy` says what is wrong, since when, and what to do."""

import asyncio
import shutil
import signal
import socket
import sqlite3
import time
from contextlib import closing

import dagster as dg
import probes
import pytest
from dagster._core.loader import LoadingContextForTest

from seatunnel_core.runtime.coordinator.epoch import Epoch
from seatunnel_core.service import RunIdentity, open_session, read_state
from seatunnel_dagster import health_sensor
from seatunnel_dagster.execution.health import Lag, report_health
from seatunnel_dagster.sensors import monitor
from tests.dagster_layer.driving import Driver
from tests.dagster_layer.reading import failed_checks, keys, values
from tests.support.project import numbered, parquet_sink, sqlite_sink, wait_until, watched

STREAM = "job.mode = STREAMING, job.retry.interval.seconds = 0"
NEW_FILES = watched("incremental = true, settle_seconds = 0")
KEYED = sqlite_sink("table = t, primary_keys = [n], connection_check_timeout_sec = 0.1")


@pytest.fixture
def quick(project, history):
    (project / "in").mkdir()
    return Driver(project, history)


def assert_failing(check, *words):
    assert not check.passed and check.severity is dg.AssetCheckSeverity.ERROR
    assert check.description.startswith("**Failing since 2")
    for word in words:
        assert word in check.description


def back_up(project, name):
    copy = project.write(f"old/{name}", "")
    with closing(sqlite3.connect(project / name)) as one, closing(sqlite3.connect(copy)) as other:
        one.backup(other)


def restore(name):
    return lambda project: shutil.copy(project / "old" / name, project / name)


@pytest.mark.parametrize(
    ("damage", "advice"),
    [
        (restore(".seatunnel/state.db"), "--full-refresh"),
        (lambda project: shutil.rmtree(project / ".seatunnel"), "--full-refresh"),
        (restore("shop.db"), "--full-refresh"),
        (lambda project: project.sql("DROP TABLE t"), "--full-refresh"),
    ],
    ids=["restored state", "lost state", "restored target", "dropped target"],
)
def test_a_break_in_continuity(project, quick, damage, advice):
    options = "table = t, data_save_mode = DROP_DATA"
    project.job(NEW_FILES, sqlite_sink(options))
    for number in range(2):
        project.drop(f"{number}.csv", [number])
        assert quick.run().success
        if number == 0:
            back_up(project, ".seatunnel/state.db")
            back_up(project, "shop.db")
    damage(project)
    project.drop("2.csv", [2])
    assert not quick.run().success
    assert_failing(quick.check(key="shop/t"), advice, "in the Launchpad", "The asset is as it was")
    assert quick.run(run_config={"ops": {"job__sync": {"config": {"full_refresh": True}}}}).success
    assert quick.check(key="shop/t").passed


def test_a_held_file_fails_since_the_first_failure_until_a_run_succeeds(project, quick):
    project.job("Numbers {}", KEYED, env="job.retry.times = 0")
    assert quick.run().success
    with closing(sqlite3.connect(project / "shop.db", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert failed_checks(quick.run()) == {("shop/t", "sync_is_healthy")}
        first = quick.check(key="shop/t")
        quick.run()
    second = quick.check(key="shop/t")
    assert_failing(second, "is locked by another program", "materialize the asset")
    assert second.metadata["since"] == first.metadata["since"]
    assert quick.run().success and quick.check(key="shop/t").passed


def test_a_server_that_is_down(project, quick):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}/rows"
        project.job(f'Http {{ url = "{url}" }}', parquet_sink(), env="job.retry.times = 0")
        assert not quick.run().success
    assert_failing(quick.check(), "job.conf:2: source Http", "The asset is as it was")


def test_a_rival_run(project, quick):
    plan = project.plan("Numbers {}", parquet_sink(), env="lease.wait.seconds = 0")
    with open_session(plan, RunIdentity(label="a rival")):
        assert not quick.run().success
    assert_failing(quick.check(), "already running: a rival", "Let it end")


def test_a_cut_connection_that_a_retry_mends_is_a_warning_on_the_load(project, quick, monkeypatch):
    faults = [ConnectionResetError("the connection was cut")]

    def cut(first):
        if faults:
            raise faults.pop()

    monkeypatch.setattr(probes.Numbers, "before_batch", cut)
    project.job("Numbers {}", parquet_sink(), env="job.retry.interval.seconds = 0.05")
    assert quick.run().success and quick.check().passed
    assert "the connection was cut" in quick.latest()["warnings"] and quick.latest()["seconds_retrying"] > 0


def test_a_failed_table_marks_its_own_asset_alone(project, quick):
    project.sql("CREATE TABLE a (n INTEGER); CREATE TABLE b (n INTEGER); INSERT INTO b VALUES ('x')")
    source = 'Jdbc { url = "jdbc:sqlite:shop.db", table_list = [{ table_path = a }, { table_path = b }] }'
    project.job(source, parquet_sink("lake/${table_name}"), env="on_table_error = continue")
    assert failed_checks(quick.run()) == {("lake/b", "sync_is_healthy")}
    assert_failing(quick.check(key="lake/b"), "table b, column 'n'", "The asset is as it was")


def test_a_sink_that_writes_at_once_is_not_said_to_be_untouched(project, quick):
    project.write("in/a.csv", "x\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.job(NEW_FILES, f'Socket {{ host = "127.0.0.1", port = {server.getsockname()[1]} }}')
        [(key, _)] = failed_checks(quick.run())
    assert_failing(quick.check(key=key), "some of this run's rows may be there")


@pytest.mark.packaging
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (("after:write", "interrupt"), ["The run was terminated", "The asset is as it was"]),
        (("after:decide", "interrupt"), ["The run was terminated", "The next run finishes it"]),
    ],
)
def test_a_terminated_run(project, driver, fault, words):
    project.job("Numbers {}", parquet_sink(), env=STREAM)
    assert driver.launch(*fault) == 1
    assert_failing(driver.check(), *words)


@pytest.mark.packaging
def test_a_streams_killed_run_is_reported_by_its_sensor(project, driver):
    project.job(watched(), parquet_sink(), env=STREAM)
    project.drop("a.csv", [0])
    assert driver.launch("after:prepare", "kill") == -signal.SIGKILL
    assert driver.tick() == "new data"
    assert_failing(driver.check(), "it was killed", "The lag is 1 file.", "No row is lost")
    assert driver.run().success and driver.check().passed


def test_a_bad_file_shows_with_the_lag_as_it_grows(project, quick):
    project.job(watched(), parquet_sink(), env=STREAM)
    project.drop("a.csv", ["seven"])
    assert not quick.run().success
    failed = quick.check()
    assert_failing(failed, "a.csv line 1", "The lag is 1 file.", "goes on by itself")
    for waiting in (2, 3):
        project.drop(f"{waiting}.csv", [waiting - 2])
        assert quick.tick() == "new data"
        assert values(quick.check().metadata) == values(failed.metadata) | {"lag": waiting}
    [observed] = quick.instance.fetch_observations(dg.AssetKey("out"), limit=1).records
    assert observed.asset_observation.metadata["lag"].value == 3

    (project / "in/a.csv").unlink()
    assert quick.run().success and project.parquet() == numbered(2)
    assert (quick.check().passed, quick.tick()) == (True, "No new data.")


def test_a_folder_that_is_gone_shows_once_and_a_run_clears_it(project, quick):
    project.job(watched(), parquet_sink(), env=STREAM)
    (project / "in").rmdir()
    for _ in range(2):
        with pytest.raises(dg.Failure):
            quick.tick()
    assert_failing(quick.check(), "job.conf:2: source LocalFile")
    key = dg.AssetCheckKey(dg.AssetKey("out"), "sync_is_healthy")
    assert len(quick.instance.event_log_storage.get_asset_check_execution_history(key, 9)) == 1
    (project / "in").mkdir()
    assert quick.tick() == "after a failure"
    assert quick.run().success and quick.check().passed


def test_a_result_that_comes_during_a_run_does_not_hide_its_load(project, quick, monkeypatch):
    def is_shown():
        key = dg.AssetCheckKey(dg.AssetKey("out"), "sync_is_healthy")
        [latest] = quick.instance.event_log_storage.get_asset_check_execution_history(key, limit=1)
        return asyncio.run(latest.targets_latest_materialization(LoadingContextForTest(quick.instance)))

    def reporting_meanwhile(epoch):
        report_health(quick.instance, dg.AssetKey("out"), None, Lag())
        return commit(epoch)

    commit = Epoch.commit
    monkeypatch.setattr(Epoch, "commit", reporting_meanwhile)
    project.job(watched(), parquet_sink(), env=STREAM)
    project.drop("a.csv", [0])
    assert quick.run().success and not is_shown()
    wait_until(lambda: quick.tick() == "No new data." and is_shown())
    assert quick.check().description == "The lag is 0 files."


def test_an_idle_stream_adds_no_event(project, quick):
    project.job(watched(), parquet_sink(), env=STREAM)
    assert quick.tick() == quick.tick() == "No new data."
    assert quick.check() is None and not quick.instance.all_asset_keys()


def test_a_lag_past_the_limit_warns_until_it_is_gone(project, quick):
    project.job(watched(), parquet_sink(), env=f"{STREAM}, dagster.max_lag = 1")
    project.drop("a.csv", [0])
    project.drop("b.csv", [1])
    quick.tick()
    assert quick.check().severity is dg.AssetCheckSeverity.WARN
    assert "Behind since" in quick.check().description and "The lag is 2 files" in quick.check().description
    assert quick.run().success and quick.check().passed


def test_a_frozen_run_that_keeps_the_lease_warns_of_data_that_waits(project, quick, monkeypatch):
    plan = project.plan(watched(), parquet_sink(), env=f"{STREAM}, lease.timeout.seconds = 9000")
    project.drop("a.csv", [0])
    with open_session(plan, RunIdentity()):
        assert quick.tick().startswith("Already running") and quick.check().passed
        later = time.time() + 1000
        monkeypatch.setattr(monitor, "time", type("Clock", (), {"time": lambda: later}))
        quick.tick()
    assert not quick.check().passed and "terminate it if it is stuck" in quick.check().description


def watch(driver):
    """A tick of the sensor for batch jobs."""
    context = dg.build_sensor_context(instance=driver.instance, definitions=driver.definitions())
    health_sensor.evaluate_tick(context)


def test_a_killed_batch_run_is_not_hidden_by_executing_the_checks(project, quick):
    project.job("Numbers {}", parquet_sink())
    assert quick.run().success
    definitions = quick.definitions()
    quick.instance.report_run_failed(quick.instance.create_run_for_job(definitions.resolve_job_def("job")))
    dg.materialize(
        definitions.assets, selection=dg.AssetSelection.all_asset_checks(), instance=quick.instance
    )
    assert_failing(quick.check(), "it was killed", "Materialize the asset")


@pytest.mark.packaging
def test_the_health_sensor_reports_a_frozen_run_until_it_wakes_and_a_killed_one(project, driver):
    plan = project.plan("Numbers { held_at = [10] }", parquet_sink(), env="lease.timeout.seconds = 2")
    run = driver.start()
    wait_until(lambda: read_state(plan).lease, 90)
    watch(driver)
    assert driver.check() is None
    with closing(sqlite3.connect(project / ".seatunnel/state.db", timeout=30)) as state:
        state.execute("BEGIN IMMEDIATE")  # so that it is not frozen in the middle of a write
        run.send_signal(signal.SIGSTOP)
    wait_until(lambda: watch(driver) or driver.check())
    assert_failing(driver.check(), "it is frozen", "Terminate that run")
    project.write("go-10", "")
    run.send_signal(signal.SIGCONT)
    assert run.wait(60) == 0
    watch(driver)
    assert driver.check().passed

    assert driver.launch("after:prepare", "kill") == -signal.SIGKILL
    watch(driver)
    assert_failing(driver.check(), "or is gone", "No row is lost")


def test_the_health_sensor_reports_a_broken_file_until_it_is_mended(project, quick):
    project.job("Numbers {}", parquet_sink())
    assert quick.run().success
    project.job("Nombers {}", parquet_sink())
    watch(quick)
    assert_failing(quick.check(), "job.conf:2")
    project.job("Numbers {}", parquet_sink())
    watch(quick)
    assert quick.check().passed


@pytest.mark.slow
def test_a_failed_partition_stands_until_it_is_loaded(project, driver):
    source = watched().replace("path = in", 'path = "in/${partition_key}"')
    env = "dagster.partitions { every = day, start = 2026-01-01 }"
    project.job(source, parquet_sink("out/${partition_key}"), env=env)
    project.write("in/2026-01-01/a.csv", "x\n")
    project.write("in/2026-01-02/a.csv", "2\n")
    assert [driver.run(partition_key=day).success for day in ("2026-01-01", "2026-01-02")] == [False, True]
    assert_failing(driver.check(), "Partition 2026-01-01: ", "load these again: 2026-01-01")
    project.write("in/2026-01-01/a.csv", "1\n")
    assert driver.run(partition_key="2026-01-01").success and driver.check().passed


def test_a_patterns_failed_table_stands_while_only_another_is_loaded(project, quick):
    project.sql("CREATE TABLE x (n INTEGER); CREATE TABLE y (n INTEGER); INSERT INTO x VALUES ('x')")
    source = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = ".*", use_regex = true }'
    project.job(source, parquet_sink("lake/${table_name}"), env="on_table_error = continue")
    assert not quick.run().success
    assert_failing(quick.check(key="lake/all_tables"), "table x", "Its other tables were committed")
    assert quick.run(run_config={"ops": {"job__sync": {"config": {"tables": ["y"]}}}}).success
    assert_failing(quick.check(key="lake/all_tables"), "table x", "Materialize them all")


def test_one_asset_of_a_stream_does_not_speak_for_another(project, quick):
    sources = [watched(f"settle_seconds = 0, plugin_output = {n}").replace("= in", f"= in/{n}") for n in "ab"]
    project.job(
        ", ".join(sources), ", ".join(parquet_sink(n, f"plugin_input = {n}") for n in "ab"), env=STREAM
    )
    project.write("in/a/1.csv", "1\n")
    project.write("in/b/1.csv", "x\n")
    assert not quick.run().success and quick.run(asset_selection=keys("a")).success
    quick.tick()
    assert quick.check(key="a").passed
    assert_failing(quick.check(key="b"), "0 files in LocalFile and 1 file in LocalFile#2")
