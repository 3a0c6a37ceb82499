"""`startup.mode = timestamp` starts at the first transaction from that time on."""

import time

import pytest

from tests.connectors.cdc.mirror import TABLE
from tests.support.project import wait_until

pytestmark = pytest.mark.server


def since(seconds):
    return f"startup.mode = timestamp, startup.timestamp = {int(seconds * 1000)}"


@pytest.mark.differs_on_mysql
@pytest.mark.parametrize("between", [pytest.param("DO 0", marks=pytest.mark.exhaustive), "FLUSH BINARY LOGS"])
def test_only_later_changes_are_read(my, between):
    my.sql(f"FLUSH BINARY LOGS; {TABLE}; INSERT INTO t VALUES (1, 'a')")
    time.sleep(1.01 - time.time() % 1 if my.kind == "mariadb" else 0.01)  # MariaDB logs whole seconds
    start = since(time.time())
    my.sql(f"{between}; INSERT INTO t VALUES (2, 'b'); FLUSH BINARY LOGS; INSERT INTO t VALUES (3, 'c')")
    assert my.sync(start) == 2
    my.sql("INSERT INTO t VALUES (4, 'd')")
    assert my.sync(start) == 1
    assert my.target.rows(columns="id") == [(2,), (3,), (4,)]


@pytest.mark.server("mysql")
def test_a_time_after_the_last_change_reads_nothing(new_mirror):
    my = new_mirror("mysql")
    my.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    time.sleep(0.01)
    assert my.sync(since(time.time())) == 0


def test_a_time_that_the_binlog_lacks_is_refused(my):
    my.sql(TABLE)
    assert "needs startup.timestamp" in my.error("startup.mode = timestamp")
    assert "yet to come" in my.error(since(time.time() + 3600))
    my.sql("FLUSH BINARY LOGS")

    def purge():  # MariaDB keeps a file until its transactions are flushed
        my.sql(f"PURGE BINARY LOGS TO '{my.sql('SHOW BINARY LOGS')[-1][0]}'")
        return not my.sql("SHOW BINARY LOGS")[0][0].endswith(".000001")

    wait_until(purge)
    assert "has been purged" in my.error(since(1))
