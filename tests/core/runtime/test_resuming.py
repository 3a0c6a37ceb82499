"""`env.job.resume`: a load goes on from its last savepoint, and publishes once."""

import json
import shutil
import signal
import threading
import time

import probes
import psutil
import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.runtime.coordinator import publish
from seatunnel_core.runtime.pause import Pause
from seatunnel_core.service import read_state
from tests.support.project import (
    FAILING_ASSERT,
    numbered,
    parquet_sink,
    paths_under,
    sqlite_sink,
    wait_until,
    watched,
)

RESUME = "job.resume = true, checkpoint.interval = 10, job.retry.times = 0"
NUMBERS = "Numbers { rows = 100, splits = 2, pause = 0.004 }"
SLOWLY = f"{RESUME}, read_limit.rows_per_second = 1000"
AGAIN = "the unfinished load is discarded, and starts again"
exhaustive = pytest.mark.exhaustive


def savepoint(project):
    return read_state(plan_job(project / "job.conf")).savepoint


def kill(project, point="before:savepoint:3"):
    """By default, when a third round is staged and not yet saved."""
    assert project.cli("run", "-c", "job.conf", fault=(point, "kill")).returncode == -signal.SIGKILL


@pytest.fixture
def read(monkeypatch):
    """The first number of each batch that `Numbers` has read in this process."""
    firsts = []
    monkeypatch.setattr(probes.Numbers, "before_batch", firsts.append)
    return firsts


@pytest.fixture
def fail(project, monkeypatch):
    """Runs a job until its source fails, at row 150."""

    def run(*parts, **named):
        def refuse(first):
            if first == 150:
                raise SeaTunnelError("the source has gone")

        with monkeypatch.context() as patch:
            patch.setattr(probes.Numbers, "before_batch", refuse)
            assert "the source has gone" in project.error(*parts, **named)
        assert savepoint(project).rows

    return run


@pytest.mark.parametrize("parallelism", [pytest.param(1, marks=exhaustive), 2])
def test_a_killed_load_reads_only_what_it_had_not_saved(project, read, parallelism):
    job = project.job(NUMBERS, parquet_sink(), env=f"{RESUME}, parallelism = {parallelism}")
    kill(project)
    first = savepoint(project).rows
    kill(project)
    saved = savepoint(project).rows
    assert 0 < first < saved < 200 and project.parquet() == []
    assert f"unfinished load: {saved} rows" in project.cli("state", "show", "-c", "job.conf").stdout

    assert sum(run_job(job).read.values()) == 200
    assert 10 * len(read) == 200 - saved
    assert project.parquet() == numbered(200)
    assert not project.staging() and not savepoint(project)


@pytest.mark.parametrize(
    "point", ["before:decide", *(pytest.param(p, marks=exhaustive) for p in ("before:gate", "after:decide"))]
)
def test_a_load_that_is_killed_once_all_is_staged_reads_nothing_again(project, read, point):
    job = project.job("Numbers { pause = 0.004, incremental = true }", sqlite_sink(), env=RESUME)
    kill(project, point)
    run_job(job)
    assert read == [] and project.sql("SELECT n FROM t ORDER BY n") == numbered(100)


def test_a_job_that_does_not_ask_keeps_nothing(project):
    project.job(NUMBERS, parquet_sink(), env="checkpoint.interval = 10")
    kill(project, "before:gate")
    assert savepoint(project) is None


def test_a_transient_fault_costs_its_subtask_only_the_round(project, monkeypatch):
    firsts = []

    def fail_once(first):
        firsts.append(first)
        if first == 150 and firsts.count(150) == 1:
            raise ConnectionError("lost")

    monkeypatch.setattr(probes.Numbers, "before_batch", fail_once)
    project.run(NUMBERS, sqlite_sink(), env=f"{RESUME}, job.retry.times = 1, job.retry.interval.seconds = 0")
    assert project.sql("SELECT n FROM t ORDER BY n") == numbered(200)
    assert firsts.count(150) == 2 and firsts.count(100) == 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"transform": 'Sql { query = "select n from numbers where n >= 0" }'}, "the job has changed"),
        ({"env": f"{RESUME}, parallelism = 2"}, "the job has changed"),
        ({"env": ""}, "the job no longer resumes"),
    ],
)
def test_a_changed_job_starts_again(project, fail, read, caplog, change, reason):
    fail(NUMBERS, parquet_sink(), env=RESUME)
    project.run(NUMBERS, parquet_sink(), **{"env": RESUME} | change)
    assert f"{AGAIN}: {reason}" in caplog.text
    assert len(read) == 20 and project.parquet() == numbered(200) and not project.staging()


def test_other_limits_do_not_cost_the_load(project, fail, read):
    fail(NUMBERS, parquet_sink(), env=RESUME)
    project.run(NUMBERS, parquet_sink(), env=f"{RESUME}, checkpoint.interval = 9000, job.retry.times = 5")
    assert 0 not in read and project.parquet() == numbered(200)


def test_a_full_refresh_does_not_take_over_a_plain_load(project, fail, caplog):
    fail(NUMBERS, parquet_sink(), env=RESUME)
    run_job(project / "job.conf", full_refresh=True)
    assert AGAIN in caplog.text and project.parquet() == numbered(200)


def test_a_stale_load_starts_again(project, fail, read, caplog, monkeypatch):
    now = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() - 25 * 3600)
        fail(NUMBERS, parquet_sink(), env=RESUME)
    run_job(project / "job.conf")
    assert f"{AGAIN}: it is over 24 hours old" in caplog.text
    assert len(read) == 20 and project.parquet() == numbered(200) and not project.staging()


@pytest.mark.parametrize("command", ["recover", "reset"])
def test_an_operator_can_discard_the_load(project, fail, command):
    fail(NUMBERS, parquet_sink(), env=RESUME)
    assert project.staging()
    assert project.cli("state", command, "-c", "job.conf").returncode == 0
    assert not project.staging() and not savepoint(project)


def test_lost_staging_has_the_load_start_again_by_itself(project, fail, caplog):
    fail(NUMBERS, parquet_sink(), env=RESUME)
    shutil.rmtree(min(project.staging()))
    run_job(project / "job.conf")
    assert AGAIN in caplog.text and project.parquet() == numbered(200) and not project.staging()


def test_a_rule_counts_every_round_and_its_breach_discards_them(project, fail, read):
    sinks = f"{parquet_sink()}, {FAILING_ASSERT}"
    fail(NUMBERS, sinks, env=RESUME)
    assert "has 200 rows" in project.error(NUMBERS, sinks, env=RESUME)
    assert 0 not in read and not savepoint(project) and not project.staging() and project.parquet() == []


def test_a_transient_fault_at_the_gate_keeps_the_load_once(project, monkeypatch):
    def refuse(sink, *_):
        with sink.blamed():
            raise ConnectionError("lost")

    monkeypatch.setattr(publish, "combine", refuse)
    project.error(NUMBERS, parquet_sink(), env=RESUME)
    assert savepoint(project).rows == 200
    project.error(NUMBERS, parquet_sink(), env=RESUME)
    assert not savepoint(project) and not project.staging()


def test_bad_rows_and_the_load_time_are_those_of_one_run(project):
    project.write("in/a.csv", "".join("x\n" if n % 40 == 7 else f"{n}\n" for n in range(400)))
    steps = """Sql { query = "select n, 1 / (n % 50) as q from t", plugin_output = divided }
        Metadata { metadata_fields { LoadTime = at, RunId = run }, plugin_input = divided }"""

    def load(name, env):
        env = f"{env}, bad_rows {{ path = {name}_bad }}"
        return project.job(watched(""), parquet_sink(name), steps.replace("\n", ", "), env)

    def rejects(name):
        lines = (
            line
            for path in paths_under(project / f"{name}_bad", "*.json")
            for line in path.read_text().splitlines()
        )
        return sorted(tuple(json.loads(line).values()) for line in lines)

    whole = run_job(load("whole", "job.resume = false"))
    job = load("resumed", SLOWLY)
    kill(project)
    assert 0 < savepoint(project).rows < 300
    resumed = run_job(job)
    assert (resumed.read, resumed.rejected) == (whole.read, whole.rejected)
    assert rejects("resumed") == rejects("whole") and len(rejects("whole")) == 18
    assert project.parquet("resumed", "n") == project.parquet("whole", "n")
    assert len(project.parquet("resumed", 'DISTINCT "at"::text, run')) == 1


@pytest.mark.parametrize(
    "options", ["", pytest.param("incremental = true, settle_seconds = 0", marks=exhaustive)]
)
def test_a_file_that_has_changed_since_it_was_read_has_the_load_start_again(project, caplog, options):
    project.drop("a.csv", range(300))
    job = project.job(watched(options), parquet_sink(), env=SLOWLY)
    kill(project)
    project.drop("a.csv", range(1000, 1050))
    run_job(job)
    assert AGAIN in caplog.text and "a.csv" in caplog.text
    assert project.parquet() == [(n,) for n in range(1000, 1050)]


@exhaustive
def test_a_file_that_has_come_since_joins_the_load(project, caplog):
    project.drop("b.csv", range(300))
    job = project.job(watched(""), parquet_sink(), env=SLOWLY)
    kill(project)
    project.drop("a.csv", range(300, 320))
    run_job(job)
    assert AGAIN not in caplog.text and project.parquet() == numbered(320)


@pytest.mark.parametrize("successor", ["after:savepoint:3", pytest.param("after:decide", marks=exhaustive)])
def test_a_run_that_has_lost_the_lease_cannot_spoil_the_load(project, read, successor):
    env = f"{RESUME}, lease.timeout.seconds = 0.3"
    job = project.job("Numbers { rows = 200, pause = 0.004, incremental = true }", parquet_sink(), env=env)
    zombie = project.start("run", "-c", "job.conf", fault=("after:savepoint:2", "pause"))
    wait_until(lambda: psutil.Process(zombie.pid).status() == psutil.STATUS_STOPPED)
    kill(project, successor)
    zombie.send_signal(signal.SIGCONT)
    assert "another run took over" in zombie.communicate(timeout=30)[1]
    run_job(job)
    assert 0 not in read and project.parquet() == numbered(200) and not project.staging()


def test_the_interval_doubles_as_stages_add_up(project, monkeypatch):
    seconds = []

    def due_at_once(after, readers):
        seconds.append(after)
        return Pause(0, readers)

    monkeypatch.setattr("seatunnel_core.runtime.coordinator.rounds.Pause", due_at_once)
    monkeypatch.setattr("seatunnel_core.runtime.coordinator.rounds._RESULTS_TO_DOUBLE_THE_INTERVAL", 4)
    project.run("Numbers {}", parquet_sink(), env=RESUME)
    assert sorted({round(one / seconds[0]) for one in seconds}) == [1, 2, 4]
    assert project.parquet() == numbered(100)


def test_a_reader_that_cannot_stop_does_not_hold_up_the_others(monkeypatch):
    monkeypatch.setattr("seatunnel_core.runtime.pause._LEAST_PATIENCE", 0.05)
    pause = Pause(0, [0, 1])
    assert not pause.join(0, lambda: None)
    monkeypatch.setattr(pause, "_patience", 30)
    late = threading.Thread(target=pause.join, args=(1, lambda: None))
    assert not pause.join(0, lambda: pytest.fail("it has waited again"))
    late.start()
    wait_until(lambda: pause.join(0, lambda: None))
    late.join()


REFUSED = {
    "engine": (NUMBERS, parquet_sink(), "", "engine = spark", "run on spark"),
    "fan-out": (NUMBERS, parquet_sink(), "", "dagster.fan_out = true", "dagster.fan_out"),
    "stream": (NUMBERS, parquet_sink(), "", "job.mode = STREAMING", "a stream commits"),
    "source": ("Scripted {}", "Console {}", "", "", "source Scripted cannot go on"),
    "sink": (NUMBERS, parquet_sink(options="single_file_mode = true"), "", "", "single_file_mode"),
    "blocking": (
        NUMBERS,
        parquet_sink(),
        'Sql { query = "select count(*) as c from numbers" }',
        "",
        "whole input",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_job_that_cannot_resume_is_refused_with_the_reason(project, case):
    *parts, env, reason = REFUSED[case]
    with pytest.raises(SeaTunnelError, match=rf"job.conf:1: .*{reason}.* Remove job.resume"):
        plan_job(project.job(*parts, f"{RESUME}, {env}"))
