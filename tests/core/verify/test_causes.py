"""Lag is told from damage."""

import pytest

from seatunnel_core.verify.tally import Tally
from tests.connectors.cdc.mirror import Mirror
from tests.core.verify.verifying import ROWS, SPOIL, TABLE, found, outcome, outcomes, spoiled
from tests.support.project import sqlite_sink, wait_until, watched


@pytest.mark.parametrize("env", ["", "job.mode = STREAMING"])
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


@pytest.fixture(params=["postgres", pytest.param("mariadb", marks=pytest.mark.exhaustive)])
def mirror(request, project, new_database):
    mirror = Mirror(project, new_database(request.param), new_database(request.param))
    mirror.sql(f"{TABLE}; {ROWS}")
    return mirror


@pytest.mark.server
def test_a_change_stream_that_has_stopped(project, mirror):
    mirror.sync()
    mirror.target.sql(SPOIL)
    mirror.sync()
    assert found(project) == spoiled("damage")

    mirror.sql("INSERT INTO t VALUES (5, 'e', 5)")
    assert "entries that the job has not read yet" in outcome(project).describe()
    assert found(project, repair=True) == {}
    assert mirror.sync() == 1  # the change is still in the log
    mirror.assert_equal()


@pytest.mark.server
def test_a_running_change_stream_is_waited_for(project, mirror):
    with mirror.streaming(env="checkpoint.interval = 300"):
        wait_until(mirror.is_equal)
        mirror.target.sql(SPOIL)
        mirror.sql("INSERT INTO t VALUES (5, 'e', 5)")
        assert found(project) == spoiled("damage")
