"""Open transactions, locks that are denied, and connections that are not what they seem."""

import pytest

from seatunnel_connectors.cdc.mysql import dump
from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.runtime.coordinator.positions import measure_lag
from seatunnel_core.service import open_ledger
from tests.connectors.cdc.mirror import ALL, TABLE, advice_in
from tests.connectors.cdc.test_unseen import reader_of
from tests.support.project import wait_until
from tests.support.proxy import proxy_to

pytestmark = pytest.mark.server

ONCE = "job.retry.times = 0"
QUICK = "connection_check_timeout_sec = 1"


def test_a_first_run_names_the_transaction_that_it_waits_for(pg):
    pg.sql(TABLE)
    with pg.origin.server.connect() as other:
        other.execute("BEGIN; SELECT txid_current()")
        message = pg.error("connection_check_timeout_sec = 0.5", env=ONCE)
        assert "open transaction" in message and f"process {other.info.backend_pid}" in message


def test_a_slot_that_a_run_has_just_moved_is_not_lost(pg):
    pg.sql(TABLE)
    pg.sync()
    plan = plan_job(pg.job("stop.mode = latest"))
    earlier = open_ledger(plan).read().checkpoint
    pg.sql("INSERT INTO t VALUES (1, 'a')")
    pg.sync()
    assert all(measure_lag(plan, earlier).values())


@pytest.mark.parametrize(
    "server", ["mariadb", "mysql", pytest.param("mysql80", marks=pytest.mark.exhaustive)]
)
def test_tables_are_locked_where_the_global_lock_is_denied(new_mirror, server):
    my = new_mirror(server)
    my.sql(f"{TABLE}; CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u VALUES (1)")
    access = reader_of(my, "SELECT, REPLICATION SLAVE, REPLICATION CLIENT") | {"tables": ALL}
    my.sql(f"GRANT LOCK TABLES ON {my.target.name}.* TO {access['user']}")
    my.sql(*advice_in(my.error(**access)))
    with my.origin.server.connect(my.origin.name) as other:
        other.begin()
        other.cursor().execute("INSERT INTO t VALUES (1, 'a')")
        assert "running writes" in my.error(env=ONCE, **access)
        other.commit()
    assert my.sync(env="parallelism = 2", **access) == 2
    my.sql("INSERT INTO t VALUES (2, 'b')")
    assert my.sync(**access) == 1
    my.assert_equal("t", "u")


def test_a_proxy_that_does_not_know_the_binlog_is_named(my, monkeypatch):
    monkeypatch.setattr(dump, "_DUMP", 0x00)  # a command that the server refuses in the same way
    my.sql(TABLE)
    assert "a pooler or a proxy" in my.error()


def test_a_pooler_is_refused_before_anything_is_made(pg, pgbouncer):
    pg.sql(TABLE)
    assert "is a pooler" in pg.error(url=through(pgbouncer, pg))
    assert pg.sql("SELECT FROM pg_publication") == []


def through(proxy, mirror):
    return mirror.origin.url.replace(f":{mirror.origin.server.port}", f":{proxy.port}")


def test_a_stream_whose_log_goes_silent_connects_again(mirror):
    mirror.sql(TABLE)
    with (
        proxy_to(mirror.origin.server) as proxy,
        mirror.streaming(QUICK, url=through(proxy, mirror)) as stream,
    ):
        for number in range(2):
            mirror.sql(f"INSERT INTO t VALUES ({number}, 'a')")
            wait_until(mirror.is_equal)
        proxy.silence()
        mirror.sql("DELETE FROM t WHERE id = 0")
        wait_until(lambda: stream.done() or mirror.is_equal(), 60)
    stream.result()


@pytest.mark.exhaustive
@pytest.mark.parametrize("command", [b"START_REPLICATION", b"CREATE_REPLICATION_SLOT"])
def test_a_replication_command_that_gets_no_answer_is_tried_again(pg, command):
    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    with proxy_to(pg.origin.server) as proxy:

        def swallow(request):
            if command in request:
                proxy.on_request, proxy.links[-1].is_silent = None, True

        proxy.on_request = swallow
        assert pg.sync(QUICK, url=through(proxy, pg), env="job.retry.interval.seconds = 0") == 1
        assert proxy.on_request is None
