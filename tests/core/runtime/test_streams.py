import signal
import threading
import time

import probes
import pytest

from seatunnel_core import SeaTunnelError, api
from seatunnel_core.runtime.coordinator.epoch import Epoch
from seatunnel_core.service import open_ledger
from tests.support.project import numbered, parquet_sink, sqlite_sink, wait_until, watched

STREAM = "job.mode = STREAMING"
ENDLESS = "Numbers { endless = true, splits = 4, rows = 300, pause = 0.02 }"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_commits_what_was_read_and_the_next_start_resumes_with_other_parallelism(project, stop):
    source = ENDLESS.replace("300", "1000")
    project.job(
        source,
        parquet_sink() + ", Console {}",
        env=f"{STREAM}, parallelism = 3, checkpoint.interval = 600000",
    )
    process = project.start("run", "-c", "job.conf")
    process.stdout.readline()
    assert project.parquet() == []
    process.send_signal(stop)
    assert len(process.stdout.readlines()) and process.wait() == 0
    assert 0 < len(project.parquet()) < 4000
    with project.streaming(
        source.replace("0.02", "0"), parquet_sink(), env="checkpoint.interval = 50, parallelism = 2"
    ):
        wait_until(lambda: len(project.parquet()) >= 4000)
    assert project.parquet() == numbered(4000)


def test_readers_stay_open_and_an_overwrite_happens_once(project, monkeypatch):
    project.run("Numbers { rows = 5 }", parquet_sink(), name="earlier")
    started = []
    monkeypatch.setattr(probes.Numbers, "before_batch", started.append)
    with project.streaming(
        ENDLESS.replace("4", "1"), parquet_sink(options="data_save_mode = DROP_DATA")
    ) as result:
        wait_until(lambda: len(started) == 30 and list(project.folder.glob("out/*_0.parquet")))
    assert started == list(range(0, 300, 10))
    assert project.parquet() == numbered(result.result().written["numbers"])
    assert len(list((project / "out").iterdir())) > 2


def test_an_idle_stream_stores_nothing(project, wait_for_epochs):
    with project.streaming("Numbers { endless = true }", parquet_sink()):
        wait_until(lambda: len(project.parquet()) == 100)
        ledger = open_ledger(project.plan("Numbers {}", "Console {}", name="other", env="job.name = job"))
        wait_for_epochs(2)
        epoch = ledger.read().checkpoint.epoch
        wait_for_epochs(5)
        assert ledger.read().checkpoint.epoch == epoch


def test_a_bounded_source_ends_its_stream_and_is_never_cut_where_it_cannot_resume(project):
    project.sql(
        "CREATE TABLE s AS WITH RECURSIVE c(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM c LIMIT 400) SELECT n FROM c"
    )
    parts = ('Jdbc { url = "jdbc:sqlite:shop.db", table_path = s }', parquet_sink())
    env = f"{STREAM}, checkpoint.interval = 20, read_limit.rows_per_second = 2000"
    assert project.run(*parts, env=env).written == {"s": 400}
    assert project.run(*parts, env=env).written == {"s": 0}
    assert len(list((project / "out").glob("*.parquet"))) == 1


@pytest.mark.parametrize("limit", ["rows_per_second = 100", "bytes_per_second = 800"])
def test_a_read_limit_spreads_one_batch_over_many_epochs_and_restarts(project, limit):
    project.drop("a.csv", range(100_000))
    for _ in range(2):
        before, started = len(project.parquet()), time.monotonic()
        with project.streaming(
            watched(), parquet_sink(), env=f"checkpoint.interval = 50, read_limit.{limit}"
        ):
            wait_until(lambda before=before: len(project.parquet()) >= before + 30)
        assert len(project.parquet()) - before <= 100 * (time.monotonic() - started) + 20
    assert project.parquet() == numbered(len(project.parquet()))


def test_a_fault_that_stays_ends_the_stream_after_its_retries(project, monkeypatch):
    tries = []

    def down(first):
        tries.append(first)
        raise api.TransientError("the server is down")

    monkeypatch.setattr(probes.Numbers, "before_batch", down)
    env = f"{STREAM}, checkpoint.interval = 20, job.retry.times = 2, job.retry.interval.seconds = 0.05"
    assert "the server is down" in project.error("Numbers { endless = true }", parquet_sink(), env=env)
    assert len(tries) == 3


def test_an_epoch_that_does_not_close_in_time_is_discarded(project, monkeypatch):
    given_up, check = threading.Event(), Epoch._check_timeout

    def checking(run, since):
        try:
            check(run, since)
        except api.TransientError:
            given_up.set()
            raise

    monkeypatch.setattr(Epoch, "_check_timeout", checking)
    monkeypatch.setattr(probes.Calling, "on_batch", lambda batch: given_up.wait(60))
    env = f"{STREAM}, checkpoint.interval = 20, checkpoint.timeout = 100, job.retry.times = 0"
    message = project.error("Numbers { endless = true }", f"{parquet_sink()}, Calling {{}}", env=env)
    assert "job.conf:1: epoch 1 took over 100 ms to close" in message
    assert project.tree() == {}


def test_a_full_disk_is_a_clear_error_and_moves_no_position(project):
    import resource

    project.drop("a.csv", range(200_000))
    project.job(watched(), "LocalFile { path = out }", env=f"{STREAM}, checkpoint.interval = 50")
    process = project.start(
        "run", "-c", "job.conf", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))
    )
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "File too large" in errors and "Traceback" not in errors
    assert not (project / "out").exists() and project.staging() == []
    assert "positions: none" in project.cli("state", "show", "-c", "job.conf").stdout


def test_a_bad_row_fails_its_epoch_and_keeps_the_earlier_ones(project):
    project.drop("a.csv", [0, 1])
    with project.streaming(watched(), sqlite_sink()) as result:
        wait_until(lambda: (project / "shop.db").exists())
        project.drop("b.csv", [2, "x"])
        with pytest.raises(SeaTunnelError, match=r"b\.csv line 2"):
            result.result(60)
    assert project.sql("SELECT n FROM t") == numbered(2)
