"""A dot in an input's own name does not part a schema from a table."""

import pytest

from tests.support.project import sqlite_sink

SOURCE = sqlite_sink('table_path = ".*", use_regex = true')
DOTTED = 'CREATE TABLE "a.b" (n INTEGER); INSERT INTO "a.b" VALUES (1)'


def test_the_name_stays_whole(project):
    project.sql(f"{DOTTED}; CREATE TABLE b (n INTEGER); INSERT INTO b VALUES (2)")
    for _ in range(2):  # the second time, a table `b` is there
        project.run(SOURCE, sqlite_sink('table = "main.${table_name}"', "copy.db"))
    assert [project.sql(f'SELECT n FROM "{name}"', "copy.db") for name in ("a.b", "b")] == [
        [(1,)] * 2,
        [(2,)] * 2,
    ]


@pytest.mark.parametrize(
    ("made", "written"), [("SELECT 1", '"a.b"'), ("CREATE SCHEMA a; CREATE TABLE a.b (n bigint)", "a.b")]
)
def test_a_table_that_an_earlier_release_made_is_kept(project, pg, made, written):
    project.sql(DOTTED)
    pg.sql(made)
    project.run(SOURCE, pg.jdbc('table = "${table_name}"'))
    assert pg.sql(f"SELECT n FROM {written}") == [(1,)]


@pytest.mark.parametrize("named", ["${table_name}", "main.${table_name}"])
def test_so_is_one_in_a_database_with_no_schemas(project, named):
    project.sql(DOTTED)
    project.sql("CREATE TABLE b (n INTEGER); INSERT INTO b VALUES (0)", "copy.db")
    project.run(SOURCE, sqlite_sink(f'table = "{named}"', "copy.db"))
    assert project.sql("SELECT n FROM b", "copy.db") == [(0,), (1,)]


@pytest.mark.exhaustive
def test_the_table_of_an_input_that_is_left_out_is_not_taken(project):
    project.sql(f"{DOTTED}; CREATE TABLE b (n INTEGER); INSERT INTO b VALUES (2)")
    project.job(SOURCE, sqlite_sink('table = "${table_name}"', "copy.db"))
    project.sql("CREATE TABLE b (n INTEGER)", "copy.db")
    done = project.cli("run", "-c", "job.conf", "--table", "a.b")
    assert done.returncode == 0, done.stderr
    assert [project.sql(f'SELECT n FROM "{name}"', "copy.db") for name in ("a.b", "b")] == [[(1,)], []]
