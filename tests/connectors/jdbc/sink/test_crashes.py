"""Real processes and real servers, killed or paused at each step, with numbered rows."""

import signal

import probes
import psutil
import pytest

from seatunnel_core import run_job
from tests.connectors.jdbc.databases import SERVERS, values
from tests.support.project import wait_until

pytestmark = pytest.mark.server

SOURCE = "Numbers { splits = 4, incremental = true }"
RUN = ("run", "-c", "job.conf")
ALL_ROWS = [(n,) for n in range(400)]
QUICK_RETRY = "job.retry.interval.seconds = 0.1, job.retry.times = 5"
UNDECIDED = ["after:write:15", "after:prepare", "before:decide"]
DECIDED = ["after:decide", "before:database_commit:2", "after:database_commit:3", "after:complete"]


def two_sinks(db):
    """One creates its table and one overwrites, since the two commit in different ways."""
    db.sql("CREATE TABLE old (n BIGINT); INSERT INTO old VALUES (-1)")
    return f"{db.jdbc('table = new')}, {db.jdbc('table = old, data_save_mode = DROP_DATA')}"


def assert_exactly_once(db):
    assert (db.rows("new"), db.rows("old"), db.tables()) == (ALL_ROWS, ALL_ROWS, {"new", "old"})


def inject(project, point, action="kill"):
    (project / "fired").unlink(missing_ok=True)
    done = project.cli(*RUN, fault=(point, action))
    assert (project / "fired").read_text() == point
    assert done.returncode == (-signal.SIGKILL if action == "kill" else 1), done.stderr


@pytest.mark.server(*SERVERS)
@pytest.mark.parametrize("point", UNDECIDED + DECIDED)
def test_a_kill_loses_and_repeats_nothing(project, new_database, point):
    databases = [new_database(kind) for kind in SERVERS]
    job = project.job(
        SOURCE, ", ".join(map(two_sinks, databases)), env="parallelism = 2, lease.wait.seconds = 0"
    )
    inject(project, point)
    for db in databases:
        if point in UNDECIDED:
            assert db.rows("old") == [(-1,)] and "new" not in db.tables()
        for file in (project / ".seatunnel").rglob("*"):
            assert file.is_dir() or db.server.password.encode() not in file.read_bytes()
    assert run_job(job).read == {"numbers": 400 if point in UNDECIDED else 0}
    for db in databases:
        assert_exactly_once(db)


def test_a_lost_reply_repeats_nothing(project, served):
    job = project.job(SOURCE, two_sinks(served), env="job.retry.times = 0")
    inject(project, "after:database_commit", "lose_reply")
    inject(project, "after:database_commit:2")
    run_job(job)
    assert_exactly_once(served)


def test_a_kill_between_the_rename_and_the_marker(project, my):
    job = project.job(SOURCE, my.jdbc("table = t, schema_save_mode = RECREATE_SCHEMA"))
    my.sql("CREATE TABLE t (n BIGINT)")
    inject(project, "after:database_commit")
    my.sql("DELETE FROM _seatunnel_commits")
    run_job(job)
    assert (my.rows(), my.tables()) == (ALL_ROWS, {"t"})


def test_a_new_table_whose_name_is_taken_after_the_decision_gets_every_stage_once(project, my):
    source = "Numbers { splits = 4, incremental = true, pause = 0.005 }"
    job = project.job(source, my.jdbc("table = t"), env="parallelism = 2")
    inject(project, "after:decide")
    my.sql("CREATE TABLE t (theirs TEXT, n BIGINT); INSERT INTO t VALUES ('x', -1)")
    run_job(job)
    assert (my.rows(columns="n"), my.tables()) == ([(-1,), *ALL_ROWS], {"t"})


def test_a_decided_load_survives_a_crash_of_the_server(project, served):
    job = project.job(SOURCE, two_sinks(served))
    inject(project, "after:decide")
    served.server.restart()
    assert run_job(job).read == {"numbers": 0}
    assert_exactly_once(served)


def test_a_restart_in_mid_load_is_retried(project, served, monkeypatch, caplog):
    served.sql(f"CREATE TABLE t (n BIGINT PRIMARY KEY); INSERT INTO t VALUES {values(ALL_ROWS)}")
    batches = []

    def restart(batch):
        batches.append(batch)
        if len(batches) == 2:
            served.server.restart()

    monkeypatch.setattr(probes.Calling, "on_batch", restart)
    project.run(
        served.jdbc("table_path = t, partition_num = 20"),
        f"{two_sinks(served)}, Calling {{}}",
        env=QUICK_RETRY,
    )
    assert "try 2 of" in caplog.text
    served.sql("DROP TABLE t")
    assert_exactly_once(served)


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
@pytest.mark.parametrize("point", ["after:write:15", "before:database_commit"])
def test_a_run_paused_past_its_lease_changes_nothing(project, new_database, kind, point):
    db = new_database(kind)
    sink = db.jdbc("table = t, data_save_mode = DROP_DATA")
    project.job("Numbers { rows = 900 }", sink, env="lease.timeout.seconds = 0.4")
    stale = project.start(*RUN, fault=(point, "pause"))
    wait_until(lambda: psutil.Process(stale.pid).status() == psutil.STATUS_STOPPED)
    project.run("Numbers { rows = 400 }", sink)
    stale.send_signal(signal.SIGCONT)
    assert stale.wait(60) == 1
    assert (db.rows(), db.tables()) == (ALL_ROWS, {"t"})


def test_a_commit_is_finished_where_it_was_decided(project, pg, new_database):
    other = new_database("postgres")
    job = project.job("Numbers { rows = 1 }", pg.jdbc("table = t"))
    inject(project, "after:decide")
    project.job("Numbers { rows = 2 }", other.jdbc("table = t"))
    run_job(job)
    assert (pg.rows(), other.rows()) == ([(0,)], [(0,), (1,)])
