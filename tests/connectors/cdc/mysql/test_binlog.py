"""Binlogs that are very large, or of an older server."""

import pytest

from seatunnel_connectors.cdc.mysql import binlog
from seatunnel_connectors.cdc.mysql import checks as mysql_checks
from tests.connectors.cdc.mirror import TABLE, Mirror
from tests.connectors.jdbc.databases import Database
from tests.servers.mysql import MySql80

pytestmark = pytest.mark.server


@pytest.mark.differs_on_mysql
def test_a_place_that_a_dump_cannot_start_at_is_reached_from_its_files_start(my, monkeypatch):
    monkeypatch.setattr(binlog, "_MOST_OFFSET", 4)
    my.sql("FLUSH BINARY LOGS; CREATE TABLE t (n INT); INSERT INTO t VALUES (1)")
    my.sync()
    for script in ("INSERT INTO t VALUES (2)", "FLUSH BINARY LOGS; INSERT INTO t VALUES (3)"):
        my.sql(script)
        assert my.sync() == 1
    my.assert_equal()


@pytest.mark.exhaustive
@pytest.mark.timeout(900)
def test_a_run_may_end_just_after_a_transaction_that_passes_4_gib(project, mysql80):
    with MySql80(capture=True).running() as server:
        my = Mirror(project, Database("mysql", server), Database("mysql", mysql80))
        my.sql(f"{TABLE}; CREATE TABLE hole (b LONGBLOB) ENGINE = BLACKHOLE")
        my.sync()
        file, _ = my.sql("SHOW MASTER STATUS")[0][:2]
        my.sql(
            """BEGIN; INSERT INTO hole WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 435)
            SELECT REPEAT('x', 10000000) FROM n; INSERT INTO t VALUES (1, 'a'); COMMIT"""
        )
        stop = (
            f'stop.mode = specific, stop.specific-offset.file = "{file}", stop.specific-offset.pos = {2**32}'
        )
        assert my.sync(stop) == 1
        my.sql("INSERT INTO t VALUES (2, 'b')")
        assert my.sync() == 1
        my.assert_equal()


@pytest.mark.parametrize("server", ["mariadb", "mysql", "mysql80"])
def test_a_year_does_not_shift_the_signs_of_later_columns(new_mirror, server):
    my = new_mirror(server)
    my.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, y YEAR, u INT UNSIGNED, s INT); INSERT INTO t VALUES (1, 2001, 1, 1)"
    )
    my.sync()
    my.sql("INSERT INTO t VALUES (2, 2002, 4000000000, -1)")
    assert my.sync() == 1
    my.assert_equal()


def test_a_server_whose_binlog_names_no_columns_is_refused(my, monkeypatch):
    monkeypatch.setattr(mysql_checks, "version", lambda _: (5, 7, 44))
    my.sql(TABLE)
    assert "needs MySQL 8 or MariaDB 10.5" in my.error()
