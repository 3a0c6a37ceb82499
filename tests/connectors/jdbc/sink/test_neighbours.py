"""The sink beside others who use the database: rivals, a pooler's clients, subscribers, the application."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import probes
import pytest

from seatunnel_connectors.jdbc.sink import commit
from seatunnel_connectors.jdbc.sink.writer import StagingWriter
from seatunnel_core import run_job
from tests.support.project import FAILING_ASSERT, fixed_rows, numbered, wait_until, watched

AT_ONCE = "job.retry.interval.seconds = 0"


@pytest.mark.parametrize(
    "mode",
    [
        "data_save_mode = DROP_DATA",
        "schema_save_mode = RECREATE_SCHEMA",
        'data_save_mode = CUSTOM_PROCESSING, custom_sql = "delete from t"',
    ],
)
def test_two_overwrites_at_once_leave_one_load(project, served, monkeypatch, mode):
    if "RECREATE" not in mode:  # its race is for a table that is not there yet
        served.sql("CREATE TABLE t (n bigint)")
    both_at_the_gate, both_through_it, rehearse = threading.Barrier(2), threading.Barrier(2), commit.rehearse

    def together(*arguments):
        both_at_the_gate.wait(30)
        held = rehearse(*arguments)
        with suppress(threading.BrokenBarrierError):  # the other gets its chance, and should be locked out
            both_through_it.wait(0.5)
        return held

    monkeypatch.setattr(commit, "rehearse", together)
    jobs = [project.job("Numbers {}", served.jdbc(f"table = t, {mode}"), name=name) for name in "ab"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run_job, jobs))
    assert served.rows() == numbered(100)


@pytest.mark.parametrize("change", ["INSERT INTO t VALUES (1)", "UPDATE t SET n = 1"])
def test_a_table_that_is_read_and_overwritten_keeps_what_another_writer_commits(
    project, db, monkeypatch, change
):
    if db.kind == "sqlite":
        db.sql("PRAGMA journal_mode = WAL")
    db.sql("CREATE TABLE t (n bigint); INSERT INTO t VALUES (0)")
    changes = [change]
    monkeypatch.setattr(probes.Calling, "on_batch", lambda _: changes and db.sql(changes.pop()))
    sinks = db.jdbc("table = t, data_save_mode = DROP_DATA") + ", Calling {}"
    project.run(db.jdbc('query = "select n + 10 as n, 1 as added from t"'), sinks, env=AT_ONCE)
    assert db.rows(columns="n") == ([(10,), (11,)] if "INSERT" in change else [(11,)])


def test_a_stage_that_has_lost_rows_is_not_published(project, served, monkeypatch):
    prepare = StagingWriter.prepare_commit

    def lose_a_row(writer):
        info = prepare(writer)
        [stage] = served.tables()
        served.sql(f"DELETE FROM {stage} WHERE seq = 7")
        return info

    monkeypatch.setattr(StagingWriter, "prepare_commit", lose_a_row)
    assert "does not hold the 100 rows" in project.error("Numbers {}", served.jdbc("table = t"))
    assert served.tables() == set()


def test_behind_a_pooler_the_right_table_is_written_and_no_setting_leaks(project, pg, pgbouncer):
    pg.sql("CREATE SCHEMA etl; CREATE TABLE etl.t (at timestamptz); CREATE TABLE t AS SELECT now() AS at")
    pg.sql("CREATE TABLE etl.s AS SELECT '2026-01-02 03:04:05Z'::timestamptz AS at")
    # PgBouncer itself passes the application's name on to a client that has none.
    settings = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'"
    with pgbouncer.connect(pg.name) as one, pgbouncer.connect(pg.name) as two, one.transaction():
        one.execute("SELECT 1")  # so that the pool has several sessions
        before = two.execute(settings).fetchall()
    url = pg.url.replace(f":{pg.server.port}/", f":{pgbouncer.port}/") + "?currentSchema=etl"
    for _ in range(2):
        project.run(
            pg.jdbc('query = "table s"', url=url), pg.jdbc("table = t, data_save_mode = DROP_DATA", url=url)
        )
    assert pg.sql("TABLE etl.t") == pg.sql("TABLE etl.s") != pg.sql("TABLE public.t")
    for _ in range(6):
        assert set(pgbouncer.sql(settings, pg.name)) - set(before) == set()


def test_behind_a_pooler_a_slow_query_runs_to_its_end(project, pg, pgbouncer, rows, monkeypatch):
    monkeypatch.setattr("seatunnel_connectors.jdbc.watchdog._LEAST_SECONDS", 0.5)
    url = pg.url.replace(f":{pg.server.port}/", f":{pgbouncer.port}/")
    source = pg.jdbc('query = "select 1 n from pg_sleep(1.5)", connection_check_timeout_sec = 0.4', url=url)
    assert rows(source, env="job.retry.times = 0") == [{"n": 1}]


@pytest.mark.parametrize("published", ["ALL TABLES", "TABLES IN SCHEMA public"])
def test_the_targets_own_subscriber_keeps_up(project, pg, new_database, published):
    subscriber, name = new_database("postgres"), f"copy_{pg.name}"
    for db in (pg, subscriber):
        db.sql("CREATE TABLE t (n bigint PRIMARY KEY)")
    pg.sql(f"CREATE PUBLICATION everything FOR {published}")
    pg.sql(f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')")
    subscriber.sql(
        f"CREATE SUBSCRIPTION {name} CONNECTION '{pg.server.url(pg.name)}' PUBLICATION everything "
        "WITH (create_slot = false, copy_data = false)"
    )
    try:
        source, options = watched("incremental = true, settle_seconds = 0"), "table = t"
        project.drop("0.csv", [0])
        message = project.error(source, pg.jdbc(options))
        if "staging_schema" in message:
            options += ", staging_schema = loading"
        else:
            for db in (subscriber, pg):
                db.sql(re.search("CREATE TABLE .*", message)[0])
        for n in range(2):
            project.drop(f"{n}.csv", [n])
            project.run(source, pg.jdbc(options))
        wait_until(lambda: subscriber.rows() == numbered(2))
    finally:
        subscriber.sql(f"DROP SUBSCRIPTION {name}")


def test_with_a_staging_schema_nothing_of_ours_is_beside_the_target(project, served):
    sink = served.jdbc(f"table = t, staging_schema = own_{served.name}")
    for n in range(2):
        project.drop(f"{n}.csv", [n])
        project.run(watched("incremental = true, settle_seconds = 0"), sink)
    assert served.rows() == numbered(2) and served.all_tables() == {"t"}


def test_a_staging_schema_keeps_a_job_clear_of_another_users_markers(project, pg):
    project.run(fixed_rows("n = int", 0), pg.jdbc("table = t, generate_sink_sql = true"), name="other")
    assert "_seatunnel_commits" in pg.all_tables()
    user = f"loader_{pg.name}"
    pg.sql(f"""CREATE ROLE {user} LOGIN PASSWORD 'pw'; GRANT SELECT, INSERT ON t TO {user};
        CREATE SCHEMA own AUTHORIZATION {user}""")
    sink = pg.jdbc("table = t, staging_schema = own", user=user, password="pw")
    for n in (1, 2):
        project.drop(f"{n}.csv", [n])
        project.run(watched("incremental = true, settle_seconds = 0"), sink)
    assert pg.rows() == numbered(3)


@pytest.mark.parametrize("kind", ["serial", "int GENERATED BY DEFAULT AS IDENTITY (START 3)"])
def test_a_sequence_moves_past_the_loaded_values_and_never_back(project, pg, kind):
    pg.sql(f"CREATE TABLE t (n {kind})")
    for loaded, dealt in ((3, 4), (1, 5)):
        project.run(fixed_rows("n = int", loaded), pg.jdbc("table = t"))
        assert pg.sql("INSERT INTO t DEFAULT VALUES RETURNING n") == [(dealt,)]


def test_a_failed_load_or_a_placeholder_leaves_a_sequence_alone(project, pg):
    pg.sql("CREATE TABLE t (n serial)")
    project.error(fixed_rows("n = int", 500), f"{pg.jdbc('table = t')}, {FAILING_ASSERT}")
    project.run(fixed_rows("n = int", 7, 2**31 - 1), pg.jdbc("table = t"))
    assert pg.sql("INSERT INTO t DEFAULT VALUES RETURNING n") == [(8,)]


def test_the_grant_that_is_advised_for_a_sequence_works(project, pg, caplog):
    user = f"writer_{pg.name}"
    pg.sql(f"""CREATE TABLE t (n serial); CREATE ROLE {user} LOGIN PASSWORD 'pw';
        GRANT INSERT ON t TO {user}; GRANT CREATE ON SCHEMA public TO {user}""")
    sink = pg.jdbc("table = t", user=user, password="pw")
    project.run(fixed_rows("n = int", 3), sink)
    pg.sql(re.search("GRANT .*", caplog.text)[0])
    project.run(fixed_rows("n = int", 4), sink)
    assert pg.sql("INSERT INTO t DEFAULT VALUES RETURNING n") == [(5,)]


@pytest.mark.parametrize(("written", "referred"), [("t", "part"), ("part", "t")])
def test_an_overwrite_never_cascades_through_partitions(project, pg, written, referred):
    pg.sql(
        f"""CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT;
        CREATE TABLE notes (id int REFERENCES {referred} ON DELETE CASCADE);
        INSERT INTO t VALUES (1); INSERT INTO notes VALUES (1)"""
    )
    sink = pg.jdbc(f"table = {written}, data_save_mode = DROP_DATA")
    assert "notes, which has a foreign key" in project.error(fixed_rows("id = int", "1"), sink)
    assert pg.rows("notes") == [(1,)]


def test_an_overwrite_empties_only_the_heirs_that_its_rows_may_reach(project, pg):
    pg.sql("CREATE TABLE t (id int); CREATE TABLE heir () INHERITS (t)")
    pg.sql("INSERT INTO t VALUES (1); INSERT INTO heir VALUES (2)")
    sink = pg.jdbc("table = t, data_save_mode = DROP_DATA")
    project.run(fixed_rows("id = int", "3"), sink)
    assert sorted(pg.rows()) == [(2,), (3,)]
    pg.sql("CREATE RULE route AS ON INSERT TO t DO INSTEAD INSERT INTO heir VALUES (NEW.id)")
    project.run(fixed_rows("id = int", "4"), sink)
    assert pg.rows() == pg.rows("heir") == [(4,)]
    pg.sql("DROP RULE route ON t")
    project.run(pg.jdbc("table_path = t"), sink)
    assert pg.rows() == [(4,)]
