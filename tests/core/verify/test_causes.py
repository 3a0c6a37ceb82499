"""Lag is told from damage."""

import pytest

from seatunnel_core.service import Cause
from seatunnel_core.verify.tally import Tally
from tests.connectors.cdc.mirror import ALL, Mirror
from tests.core.verify.verifying import ROWS, SPOIL, TABLE, found, outcome, outcomes, spoiled
from tests.support.project import sqlite_sink, wait_until, watched


@pytest.mark.parametrize("env", ["", pytest.param("job.mode = STREAMING", marks=pytest.mark.exhaustive)])
def test_what_is_past_the_cursor_is_lag(project, origin, copy, env):
    parts = origin.jdbc("table_path = t, cursor_column = n"), copy.jdbc("table = t")
    project.run(*parts)
    project.job(*parts, env=env)
    copy.sql(SPOIL)
    origin.sql("INSERT INTO t VALUES (5, 'tie', 4); UPDATE t SET v = 'new', n = 6 WHERE id = 3")
    assert found(project) == spoiled("damage") | {"missing lag": ["id = 5"], "differing lag": ["id = 3"]}


def test_a_table_with_no_cursor_is_in_doubt_beside_one_that_has(project, origin, copy):
    origin.sql("CREATE TABLE u (id INTEGER PRIMARY KEY); INSERT INTO u VALUES (1), (2)")
    tables = 'table_path = ".*", use_regex = true, per_table = [{ table = t, cursor_column = n }]'
    project.run(origin.jdbc(tables), copy.jdbc("generate_sink_sql = true"))
    copy.sql("DELETE FROM t WHERE id = 1; DELETE FROM u WHERE id = 1")
    by_cursor, whole = (one.describe() for one in outcomes(project))
    assert "1 missing (damage)" in by_cursor
    assert "1 missing (lag or damage)" in whole and "The source is read whole" in whole


def test_an_unread_file_is_lag(project):
    project.write("in/a.csv", "1\n2\n")
    project.run(
        watched("incremental = true, settle_seconds = 0"), sqlite_sink("table = t, primary_keys = [n]")
    )
    project.write("in/b.csv", "3\n")
    project.sql("DELETE FROM t WHERE n = 1")
    assert found(project) == {"missing damage": ["n = 1"], "missing lag": ["n = 3"]}


def test_what_moves_between_the_two_looks_is_lag(project, origin, copy, monkeypatch):
    def move_and_find(*arguments):
        origin.sql("UPDATE t SET v = 'again' WHERE id = 1")
        copy.sql("UPDATE t SET v = 'new' WHERE id = 2")
        return find_suspects(*arguments)

    project.run(origin.jdbc("table_path = t"), copy.jdbc("table = t"))
    origin.sql("UPDATE t SET v = 'new' WHERE id <= 3")
    find_suspects = Tally.find_suspects
    monkeypatch.setattr(Tally, "find_suspects", move_and_find)
    assert found(project) == {"differing lag": ["id = 1"], "differing unknown": ["id = 3"]}


@pytest.fixture(
    params=["postgres", *(pytest.param(k, marks=pytest.mark.exhaustive) for k in ("mariadb", "mysql"))]
)
def mirror(request, project, new_database):
    mirror = Mirror(project, new_database(request.param), new_database(request.param))
    mirror.sql(f"{TABLE}; {ROWS}")
    return mirror


@pytest.mark.server
def test_a_change_stream_that_has_stopped(project, mirror):
    mirror.sync()
    mirror.sql("UPDATE t SET n = 0 WHERE id = 2")
    mirror.sync()
    mirror.target.sql(SPOIL)
    mirror.sql("INSERT INTO t VALUES (5, 'e', 5); DELETE FROM t WHERE id = 3")
    lag = {"missing lag": ["id = 5"], "extra lag": ["id = 3"]}
    assert found(project) == spoiled("damage") | lag
    assert found(project, repair=True) == lag
    assert mirror.sync() == 2  # the changes are still in the log
    mirror.assert_equal()


@pytest.mark.server
@pytest.mark.exhaustive
def test_a_log_that_cannot_be_followed_leaves_doubt(project, mirror):
    mirror.sync()
    mirror.sql("TRUNCATE TABLE t")
    assert "4 extra (lag or damage)" in outcome(project).describe()


@pytest.mark.server
@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", ["mirror", "soft_delete", "history"])
def test_changes_to_one_of_two_tables_go_through_the_transforms(project, mirror, mode):
    mirror.sql("CREATE TABLE u (id INTEGER PRIMARY KEY, v VARCHAR(9))")
    job = {
        "tables": ALL,
        "sink": mirror.target.jdbc(f"table_mode = {mode}"),
        "transform": "Mask { hash = [v], salt = a-long-enough-salt }",
        "env": "parallelism = 2",
    }
    mirror.sync(**job)
    mirror.target.sql("UPDATE t SET n = 0 WHERE id = 1")
    mirror.sql("UPDATE t SET v = 'new' WHERE id = 2; INSERT INTO u VALUES (1, 'a')")
    [only] = outcomes(project, "t")
    assert list(only.keys.values()) == [["id = 1"], ["id = 2"]] and only.count(Cause.lag) == 1
    assert [one.mended for one in outcomes(project, repair=True)] == [1, 0]
    mirror.sync(**job)
    assert [one.is_equal for one in outcomes(project)] == [True, True]


@pytest.mark.server
@pytest.mark.exhaustive
def test_a_running_change_stream_is_waited_for(project, mirror):
    with mirror.streaming(env="checkpoint.interval = 300"):
        wait_until(mirror.is_equal)
        mirror.target.sql(SPOIL)
        mirror.sql("INSERT INTO t VALUES (5, 'e', 5)")
        assert found(project) == spoiled("damage")
