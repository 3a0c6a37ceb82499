import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from seatunnel_core.service import open_ledger
from seatunnel_core.state.ledger import LeaseLostError, Ledger
from seatunnel_core.state.postgres import PostgresStore
from seatunnel_core.state.records import Checkpoint, Decision, Holder, Report
from seatunnel_core.state.sqlite import SqliteStore
from seatunnel_core.state.store import StateError
from tests.support.project import numbered, parquet_sink, wait_until


def holder(name):
    return Holder(id=name, label=name, host="h", pid=1, started=0)


def acquire(ledger, name, timeout=60, dead=False):
    return ledger.acquire(holder(name), timeout, lambda other: dead)


def decision(lease, epoch=1):
    report = Report(run_id=lease.holder.id, epoch=epoch, read={}, outputs=[])
    return Decision(token=lease.token, commits={}, checkpoint=Checkpoint(epoch=epoch), report=report)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.server)])
def ledger(request, tmp_path):
    if request.param == "sqlite":
        return Ledger(SqliteStore(tmp_path / "state" / "state.db"), "job")
    return Ledger(PostgresStore(request.getfixturevalue("state_url")), "job")


@pytest.fixture
def state_url(postgres):
    postgres.sql("DROP TABLE IF EXISTS seatunnel_state")
    return postgres.url()


def test_reading_creates_nothing(ledger, tmp_path, request):
    assert ledger.read().lease is None
    assert list(tmp_path.iterdir()) == []
    if isinstance(ledger.store, PostgresStore):
        assert request.getfixturevalue("postgres").sql("SELECT to_regclass('seatunnel_state')") == [(None,)]


def test_of_many_runs_that_start_together_one_gets_the_lease(ledger):
    with ThreadPoolExecutor(8) as pool:
        leases = list(pool.map(lambda name: acquire(ledger, name), "abcdefgh"))
    assert {(lease.token, lease.holder.id) for lease in leases} == {(1, ledger.read().lease.holder.id)}


def test_a_failed_transaction_changes_nothing(ledger):
    with pytest.raises(KeyError), ledger.store.transaction("job", "", write=True) as texts:
        texts.put("lease", "half done")
        raise KeyError
    assert ledger.read().lease is None


def test_a_lease_passes_on_only_when_it_may(ledger):
    assert acquire(ledger, "a").token == 1
    assert acquire(ledger, "b").holder.id == "a"
    assert acquire(ledger, "a").token == 2
    assert acquire(ledger, "b", timeout=-1, dead=True).token == 3
    assert acquire(ledger, "c").holder.id == "c"


def test_jobs_and_partitions_have_their_own_leases(ledger):
    acquire(ledger, "a")
    for other in (Ledger(ledger.store, "other"), Ledger(ledger.store, "job", "2025-01-01")):
        assert acquire(other, "b").holder.id == "b"


def test_a_stale_token_can_change_nothing(ledger):
    stale = acquire(ledger, "a", timeout=-1)
    acquire(ledger, "b")
    before = ledger.read()
    for change in (ledger.decide, ledger.complete, ledger.save):
        with pytest.raises(LeaseLostError):
            change(stale, decision(stale))
    for change in (ledger.abandon, ledger.reset, ledger.release):
        with pytest.raises(LeaseLostError):
            change(stale)
    assert ledger.read() == before


def test_the_position_moves_only_when_the_commit_is_complete(ledger):
    lease = acquire(ledger, "a")
    ledger.decide(lease, decision(lease))
    assert ledger.read().checkpoint.epoch == 0
    ledger.complete(lease, decision(lease))
    assert (ledger.read().checkpoint.epoch, ledger.read().decision) == (1, None)


@pytest.mark.parametrize(
    ("text", "message"), [(json.dumps({"format": 99}), "from a later release"), ("{", "is damaged")]
)
def test_state_that_cannot_be_understood_is_refused(ledger, text, message):
    acquire(ledger, "a")
    with ledger.store.transaction("job", "", write=True) as texts:
        texts.put("lease", text)
    with pytest.raises(StateError, match=message):
        ledger.read()


def test_the_state_folder_can_be_moved(project, monkeypatch):
    assert open_ledger(project.plan("Numbers {}", "Console {}")).store.path == project / ".seatunnel/state.db"
    monkeypatch.setenv("SEATUNNEL_STATE_DIR", str(project / "elsewhere"))
    assert open_ledger(project.plan("Numbers {}", "Console {}")).store.path == project / "elsewhere/state.db"


@pytest.mark.server
def test_a_killed_commit_is_finished_from_the_postgres_store(project, state_url, monkeypatch):
    monkeypatch.setenv("SEATUNNEL_STATE_URL", state_url)
    project.job("Numbers { incremental = true }", parquet_sink(options="batch_size = 30"))
    assert (
        project.cli("run", "-c", "job.conf", fault=("after:rename:2", "kill")).returncode == -signal.SIGKILL
    )
    assert project.cli("run", "-c", "job.conf").returncode == 0
    assert project.parquet() == numbered(100)
    assert not (project / ".seatunnel").exists()


@pytest.mark.server
@pytest.mark.parametrize(
    ("password", "message"),
    [("wr0ng-marker", "authentication failed"), ("wr0ng%marker", "the URL is malformed")],
)
def test_a_bad_state_url_shows_no_secret(project, postgres, monkeypatch, password, message):
    monkeypatch.setenv("SEATUNNEL_STATE_URL", postgres.url().replace(postgres.password, password))
    error = project.error("Numbers {}", parquet_sink())
    assert message in error and "marker" not in error and "\n" not in error


@pytest.mark.server
def test_a_stream_outlasts_a_restart_of_the_postgres_store(project, postgres, state_url, monkeypatch):
    monkeypatch.setenv("SEATUNNEL_STATE_URL", state_url)
    env = "checkpoint.interval = 20, job.retry.times = 20, job.retry.interval.seconds = 0.1"
    with project.streaming("Numbers { endless = true, rows = 1000, pause = 0.02 }", parquet_sink(), env=env):
        wait_until(project.parquet)
        postgres.restart()
        wait_until(lambda: len(project.parquet()) >= 1000)
    assert project.parquet() == numbered(1000)
