"""A full refresh: a new snapshot under the job's old state."""

import pytest

from seatunnel_core import SeaTunnelError, run_job
from tests.connectors.cdc.mirror import TABLE
from tests.connectors.cdc.test_operation import LOST, binlog_end, left_behind
from tests.support.project import FAILING_ASSERT, wait_until

pytestmark = pytest.mark.server


def refresh(mirror, options="", **named):
    return run_job(mirror.job(f"stop.mode = latest, {options}", **named), full_refresh=True)


def fail_to_refresh(mirror, **named):
    with pytest.raises(SeaTunnelError, match="MAX_ROW"):
        refresh(mirror, sink=f"{mirror.target.jdbc('generate_sink_sql = true')}, {FAILING_ASSERT}", **named)


@pytest.mark.parametrize(
    ("kind", "readers"), [("postgres", 1), ("postgres", 2), ("mariadb", 1), ("mysql", 2)]
)
def test_a_failed_refresh_loses_no_change_and_a_good_one_repeats_none(new_mirror, kind, readers):
    mirror, env = new_mirror(kind), f"parallelism = {readers}"
    mirror.sql("CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (1), (2)")  # no key, so a repeat shows
    mirror.log_whole_rows()
    mirror.sync()
    mirror.sql("UPDATE t SET n = 3 WHERE n = 1")
    fail_to_refresh(mirror, env=env)
    assert (mirror.sync(), mirror.target.rows()) == (2, [(2,), (3,)])
    mirror.sql("INSERT INTO t VALUES (4)")
    mirror.target.sql("INSERT INTO t VALUES (99)")
    refresh(mirror, env=env)
    mirror.sql("INSERT INTO t VALUES (5)")
    assert (mirror.sync(), mirror.target.rows()) == (1, [(2,), (3,), (4,), (5,)])


def test_a_refresh_takes_a_snapshot_whatever_the_startup_mode(pg):
    pg.sql(TABLE)
    pg.sync("startup.mode = latest")
    pg.sql("INSERT INTO t VALUES (1, 'a')")
    pg.sync("startup.mode = latest")
    refresh(pg, "startup.mode = latest")
    assert pg.target.rows() == [(1, "a")]


def overrun(pg):
    def is_lost():
        pg.sql("SELECT pg_logical_emit_message(true, '', '')")
        pg.sql("SELECT pg_switch_wal()")
        pg.sql("CHECKPOINT")
        return pg.sql(f"SELECT wal_status FROM pg_replication_slots WHERE slot_name = '{pg.slot}'") == [
            ("lost",)
        ]

    pg.sql("ALTER SYSTEM SET max_slot_wal_keep_size = 0")
    try:
        pg.sql("SELECT pg_reload_conf()")
        wait_until(is_lost)
    finally:
        pg.sql("ALTER SYSTEM RESET max_slot_wal_keep_size")
        pg.sql("SELECT pg_reload_conf()")


LOSSES = {
    "slot": lambda pg: pg.sql(f"SELECT pg_drop_replication_slot('{pg.slot}')"),
    "publication": lambda pg: pg.sql(f"DROP PUBLICATION {pg.slot}"),
    "log": overrun,
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_refresh_is_the_way_out_of_a_loss(pg, loss):
    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    pg.sync()
    LOSSES[loss](pg)
    pg.sql("UPDATE t SET id = 2")
    assert "--full-refresh" in pg.error()
    fail_to_refresh(pg)
    assert LOST in pg.error()  # though the failed refresh has made again what was gone
    refresh(pg)
    pg.sql("INSERT INTO t VALUES (3, 'b')")
    assert (pg.sync(), pg.target.rows()) == (1, [(2, "a"), (3, "b")])
    assert pg.cli("state", "reset").returncode == 0 and left_behind(pg) == []


def test_a_refresh_is_the_way_out_of_a_purged_binlog(my):
    my.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    my.sync()
    my.sql("UPDATE t SET id = 2; FLUSH BINARY LOGS")
    purge = f"PURGE BINARY LOGS TO '{binlog_end(my)[0]}'; SHOW BINARY LOGS"
    wait_until(lambda: len(my.sql(purge)) == 1)
    assert LOST in my.error()
    refresh(my)
    my.sql("INSERT INTO t VALUES (3, 'b')")
    assert (my.sync(), my.target.rows()) == (1, [(2, "a"), (3, "b")])
