"""Our publication must not make the application's own updates and deletes fail."""

import pytest

from seatunnel_core import SeaTunnelError
from tests.connectors.cdc.mirror import TABLE, advice_in
from tests.support.project import wait_until

pytestmark = pytest.mark.server

STORED = "b int GENERATED ALWAYS AS (a * 2) STORED"
VIRTUAL = "c int GENERATED ALWAYS AS (a * 3) VIRTUAL"
FULL = "ALTER TABLE t REPLICA IDENTITY FULL"
ROWS = "INSERT INTO t (a) VALUES (1), (2)"
WRITES = "UPDATE t SET a = 5 WHERE a = 1; DELETE FROM t WHERE a = 2"


@pytest.mark.parametrize("table", [f"({STORED}, a int); {FULL}", f"(a int, {STORED} PRIMARY KEY)"])
def test_stored_columns_are_published_and_read(pg18, table):
    pg18.sql(f"CREATE TABLE t {table}; {ROWS}")
    pg18.sync()
    pg18.sql(WRITES)
    assert pg18.sync() == 3
    pg18.assert_equal()


def test_a_stored_column_may_come_and_change_later(pg18):
    pg18.sql(f"CREATE TABLE t (a int); {FULL}; {ROWS}")
    pg18.sync()
    for script in (
        f"ALTER TABLE t ADD {STORED}; {WRITES}",
        "ALTER TABLE t ALTER b SET EXPRESSION AS (a * 7)",
    ):
        pg18.sql(script)
        pg18.sync()
        pg18.assert_equal()


def test_a_publication_of_a_release_is_given_the_stored_columns(pg18, release):
    pg18.sql(f"CREATE TABLE t (a int PRIMARY KEY, {STORED}); {FULL}; {ROWS}")
    release.run_job(pg18.job("stop.mode = latest"))
    pg18.sync()
    pg18.assert_equal()
    pg18.sql(WRITES)
    assert pg18.sync() == 3
    pg18.assert_equal()


def test_a_given_publication_gets_the_stored_columns_before_they_are_needed(pg18):
    pg18.sql(f"CREATE TABLE t (a int, {STORED}); {ROWS}; CREATE PUBLICATION {pg18.slot}")
    for fix in advice_in(pg18.error()):
        pg18.sql(f"{fix} UPDATE t SET a = a")
    pg18.sync()
    pg18.sql(WRITES)
    assert pg18.sync() == 3
    pg18.assert_equal()


def test_a_virtual_column_is_never_published_with_the_whole_row(pg18):
    pg18.sql(f"CREATE TABLE t (a int, {VIRTUAL}); {FULL}; {ROWS}")
    assert "virtual column c" in (message := pg18.error()) and not advice_in(message)
    pg18.sql("UPDATE t SET a = a; ALTER TABLE t ADD PRIMARY KEY (a)")
    assert pg18.follow_advice() == ["ALTER TABLE public.t REPLICA IDENTITY DEFAULT;"]
    pg18.sync()
    pg18.sql(WRITES)
    assert (pg18.sync(), pg18.target.rows()) == (3, [(5,)])


def test_a_table_that_gains_a_virtual_column_leaves_the_publication(pg18):
    pg18.sql(f"CREATE TABLE t (a int PRIMARY KEY); {FULL}; {ROWS}")
    pg18.sync()
    pg18.sql(f"ALTER TABLE t ADD {VIRTUAL}")
    message = pg18.error()
    pg18.sql(WRITES)
    pg18.sql(*advice_in(message))
    pg18.sync()
    assert pg18.target.rows() == [(5,)]


def test_a_stream_takes_out_a_table_that_loses_its_identity(pg):
    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    with pg.streaming() as stream:
        wait_until(pg.is_equal)
        pg.sql("ALTER TABLE t REPLICA IDENTITY NOTHING")
        error = stream.exception(60)
    assert isinstance(error, SeaTunnelError)
    pg.sql("UPDATE t SET v = 'b'")
    pg.sql(*advice_in(str(error)))
    pg.sync()
    pg.assert_equal()


def test_a_generated_key_that_the_log_lacks_is_no_key(pg):
    pg.sql(f"CREATE TABLE t (a int, {STORED} PRIMARY KEY); {ROWS}")
    if pg.origin.server.sql("SHOW server_version_num")[0][0] >= "18":
        pytest.skip("this server logs it")
    assert pg.follow_advice() == ["ALTER TABLE public.t REPLICA IDENTITY FULL;"]
    pg.sync()
    pg.sql(WRITES)
    assert (pg.sync(), pg.target.rows()) == (3, [(5,)])


def test_only_the_user_publishes_a_table_whose_new_partitions_have_no_key(any_pg):
    pg = any_pg
    pg.sql("CREATE TABLE t (a int, v text) PARTITION BY RANGE (a); CREATE TABLE rest PARTITION OF t DEFAULT")
    pg.sql(f"ALTER TABLE rest ADD PRIMARY KEY (a); {FULL}; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    assert "each new partition's updates fail" in pg.error()
    assert "rest REPLICA IDENTITY FULL" in pg.follow_advice()[0]  # its key alone would find no row
    pg.sync()
    pg.sql(WRITES)
    pg.sync()
    pg.assert_equal()
