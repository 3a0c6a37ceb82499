import json
import sqlite3
from contextlib import closing

import pytest

from seatunnel_core.state.ledger import LeaseLostError, Ledger
from seatunnel_core.state.opening import open_store
from seatunnel_core.state.records import Checkpoint, Decision, Holder, Report
from seatunnel_core.state.sqlite import SqliteStore
from seatunnel_core.state.store import StateError


def holder(name):
    return Holder(id=name, label=name, host="h", pid=1, started=0)


def acquire(ledger, name, timeout=60, dead=False):
    return ledger.acquire(holder(name), timeout, lambda other: dead)


def decision(lease, epoch=1):
    report = Report(run_id=lease.holder.id, epoch=epoch, read={}, outputs=[])
    return Decision(token=lease.token, commits={}, checkpoint=Checkpoint(epoch=epoch), report=report)


@pytest.fixture
def ledger(tmp_path):
    return Ledger(SqliteStore(tmp_path / "state" / "state.db"), "job")


def test_reading_creates_nothing(ledger, tmp_path):
    assert ledger.read().lease is None
    assert list(tmp_path.iterdir()) == []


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
    with closing(sqlite3.connect(ledger.store.path)) as connection, connection:
        connection.execute("UPDATE records SET value = ?", [text])
    with pytest.raises(StateError, match=message):
        ledger.read()


def test_the_state_folder_can_be_moved(tmp_path, monkeypatch):
    assert open_store(tmp_path / "job.conf").path == tmp_path / ".seatunnel" / "state.db"
    monkeypatch.setenv("SEATUNNEL_STATE_DIR", str(tmp_path / "elsewhere"))
    assert open_store(tmp_path / "job.conf").path == tmp_path / "elsewhere" / "state.db"
