"""A real stream, killed in the middle of its files at each step of the protocol, with numbered rows."""

import signal
from collections import Counter

import psutil
import pytest

from tests.support.project import parquet_sink, sqlite_sink, wait_until, watched

pytestmark = pytest.mark.slow

ROWS = 1200
SINKS = parquet_sink(options="batch_size = 20") + "," + sqlite_sink()
PACED = "job.mode = STREAMING, checkpoint.interval = 60, read_limit.rows_per_second = 200, parallelism = 2"
POINTS = [
    "after:begin",
    "after:write:5",
    "after:prepare:3",
    "after:gate:4",
    "before:decide:2",
    "after:decide:2",
    "after:rename:2",
    "before:database_commit:2",
    "after:database_commit:2",
    "after:complete:2",
]


def gaps_and_repeats(rows):
    counts = Counter(n for (n,) in rows)
    return [n for n in range(ROWS) if not counts[n]], [n for n, count in counts.items() if count > 1]


@pytest.fixture(autouse=True)
def files(project):
    for start in range(0, ROWS, 400):
        project.drop(f"{start}.csv", range(start, start + 400))


def kill_at(project, point):
    (project / "fired").unlink(missing_ok=True)
    assert project.cli("run", "-c", "job.conf", fault=(point, "kill")).returncode == -signal.SIGKILL
    assert (project / "fired").read_text() == point


def finish(project, sinks=SINKS):
    with project.streaming(watched(), sinks, env="checkpoint.interval = 50, parallelism = 3"):
        wait_until(lambda: "3 files read\n" in project.cli("state", "show", "-c", "job.conf").stdout)


def assert_exactly_once(project):
    assert gaps_and_repeats(project.parquet()) == ([], [])
    assert gaps_and_repeats(project.sql("SELECT n FROM t")) == ([], [])
    assert project.staging() == []


def test_kills_at_every_step_and_in_the_recovery_from_each(project):
    project.job(watched(), SINKS, env=PACED)
    for point in [*POINTS, "after:decide", "after:rename", "after:database_commit", "before:complete"]:
        kill_at(project, point)
    assert 0 < len(project.parquet()) < ROWS
    finish(project)
    assert_exactly_once(project)


def test_a_stream_goes_on_by_itself_after_a_lost_reply(project):
    project.job(watched(), SINKS, env=PACED + ", job.retry.interval.seconds = 0")
    process = project.start("run", "-c", "job.conf", fault=("after:database_commit:2", "lose_reply"))
    wait_until(lambda: len(project.parquet()) >= ROWS)
    process.terminate()
    assert "the reply was lost" in process.communicate()[1] and process.returncode == 0
    assert_exactly_once(project)


@pytest.mark.parametrize("point", ["before:decide:2", "after:rename:2"])
def test_a_stream_paused_past_its_lease_changes_nothing(project, point):
    project.job(watched(), SINKS, env=PACED + ", lease.timeout.seconds = 0.5")
    stale = project.start("run", "-c", "job.conf", fault=(point, "pause"))
    wait_until(lambda: psutil.Process(stale.pid).status() == psutil.STATUS_STOPPED)
    finish(project)
    stale.send_signal(signal.SIGCONT)
    assert stale.wait(60) == 1
    assert_exactly_once(project)


def test_the_suite_catches_a_sink_whose_commit_is_not_idempotent(project):
    project.job(watched(), "Careless {}", env=PACED)
    kill_at(project, "before:complete:2")
    finish(project, "Careless {}")
    gaps, repeats = gaps_and_repeats((int(line),) for line in (project / "careless.txt").read_text().split())
    assert repeats and not gaps
