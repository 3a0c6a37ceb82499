"""A large load that is a job's only commit is not made durable twice, and is read again if it is lost."""

import signal

import pytest

from seatunnel_core import SeaTunnelError, run_job
from tests.support.project import wait_until

pytestmark = pytest.mark.server

ROWS = 6000
RUN = ("run", "-c", "job.conf")
FILES = "LocalFile { path = in, file_format_type = csv, incremental = true, schema.fields { id = int, note = string } }"


@pytest.fixture
def target(pg):
    pg.sql(
        "CREATE TABLE t (note text CHECK (note <> 'x'), id serial PRIMARY KEY); INSERT INTO t VALUES ('old', -1)"
    )
    return pg


def job_with(project, db, *files, env="", options=""):
    (project / "in").mkdir()
    for number, lines in enumerate(files):
        (project / f"in/{number}.csv").write_text("".join(f"{key},{note}\n" for key, note in lines))
    return project.job(
        FILES,
        db.jdbc(f"table = t, primary_keys = [id], {options}"),
        env=f"job.retry.interval.seconds = 0.01, {env}",
    )


def rows(note, start=0):
    return [(key, note) for key in range(start, start + ROWS)]


def notes(db):
    return dict(db.sql("SELECT note, count(*) FROM t GROUP BY 1"))


@pytest.mark.parametrize("env", ["", "bad_rows.path = rejected"], ids=["direct", "staged"])
def test_a_known_key_sends_the_rest_through_a_stage_and_the_last_row_wins(project, target, env):
    run_job(job_with(project, target, rows("a"), [*rows("b", 3000), (-1, "b")], rows("c", 8000), env=env))
    assert notes(target) == {"a": 3000, "b": 5001, "c": ROWS}
    assert target.sql("SELECT nextval('t_id_seq')") == [(14000,)] and target.tables() == {"t"}


def test_with_no_fast_load_the_rows_are_staged_and_outlive_their_run(project, target):
    job = job_with(project, target, rows("a"), options="fast_load = false")
    project.cli(*RUN, fault=("after:decide", "kill"))
    assert sum(run_job(job).read.values()) == 0 and notes(target) == {"old": 1, "a": ROWS}


def test_a_refused_row_is_counted_from_the_first_direct_one(project, target):
    with pytest.raises(SeaTunnelError, match="row 6002: "):
        run_job(job_with(project, target, rows("a"), [(7000, "b"), (7001, "x")]))
    assert notes(target) == {"old": 1}


@pytest.mark.parametrize(("point", "is_lost"), [("after:decide", True), ("before:complete", False)])
def test_a_commit_in_doubt_is_settled_by_its_marker(project, target, point, is_lost):
    job = job_with(project, target, rows("a"))
    assert project.cli(*RUN, fault=(point, "kill")).returncode == -signal.SIGKILL
    assert notes(target) == ({"old": 1} if is_lost else {"old": 1, "a": ROWS})
    assert sum(run_job(job).read.values()) == (ROWS if is_lost else 0)
    assert notes(target) == {"old": 1, "a": ROWS}


@pytest.mark.parametrize("point", ["after:prepare", "after:decide"])
@pytest.mark.parametrize("first", [[], [(-1, "a")]], ids=["direct", "unlogged"])
def test_rows_that_the_server_loses_are_read_again_by_the_same_run(project, target, point, first):
    job_with(project, target, [*first, *rows("a")])
    with project.start(*RUN, fault=(point, "pause")) as run:
        wait_until((project / "fired").exists)
        target.sql(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{target.name}' AND application_name = 'seatunnel'"
        )
        for (stage,) in target.sql(
            "SELECT relname FROM pg_class WHERE (relkind, relpersistence) = ('r', 'u')"
        ):
            target.sql(f"TRUNCATE {stage}")  # as a crash would, which the other tests' server must be spared
        run.send_signal(signal.SIGCONT)
        assert run.wait() == 0
    assert notes(target) == ({"a": ROWS + 1} if first else {"old": 1, "a": ROWS}) and target.tables() == {"t"}


def test_the_keys_of_a_stalled_run_do_not_hold_up_the_next(project, target):
    job = job_with(project, target, rows("a"), env="lease.timeout.seconds = 1")
    with project.start(*RUN, fault=("after:prepare", "pause")) as stalled:
        wait_until((project / "fired").exists)
        run_job(job)
        stalled.send_signal(signal.SIGCONT)
        assert stalled.wait() == 1
    assert notes(target) == {"old": 1, "a": ROWS}


def test_a_mirror_logs_little_more_than_what_has_changed(project, pg):
    pg.sql(
        "CREATE TABLE s AS SELECT n AS id, repeat(md5(n::text), 20) AS note FROM generate_series(1, 20000) n"
    )
    pg.sql("ALTER TABLE s ADD PRIMARY KEY (id)")
    job = project.job(pg.jdbc("table_path = s"), pg.jdbc("table = t, table_mode = mirror"))
    run_job(job)
    pg.sql("UPDATE s SET note = 'changed' WHERE id % 100 = 0; DELETE FROM s WHERE id = 1")
    [(start, loaded)] = pg.sql("SELECT pg_current_wal_insert_lsn()::text, (SELECT xmin::text FROM t LIMIT 1)")
    run_job(job)
    assert pg.rows("t") == pg.rows("s")
    assert pg.sql(f"SELECT count(*) FROM t WHERE xmin::text <> '{loaded}'") == [(200,)]
    [(share,)] = pg.sql(f"SELECT (pg_current_wal_insert_lsn() - '{start}') / pg_relation_size('s')")
    assert share < 0.2
