"""Silent connections, slow queries and locks."""

import re
import socket
from importlib.util import find_spec

import pytest

from seatunnel_connectors.jdbc import watchdog
from seatunnel_connectors.jdbc.sink import commit
from seatunnel_connectors.jdbc.sink.writer import StagingWriter
from seatunnel_core.kit.timing import Phase
from seatunnel_core.runs.bottleneck import seconds_by_phase
from tests.connectors.jdbc.databases import values
from tests.servers.base import need
from tests.support.project import fixed_rows, numbered, parquet_sink
from tests.support.proxy import proxy_to

IMPATIENT = "connection_check_timeout_sec = 0.4"
AT_ONCE, ONCE = "job.retry.interval.seconds = 0", "job.retry.times = 0"


@pytest.fixture(autouse=True)
def no_least_wait(monkeypatch):
    monkeypatch.setattr(watchdog, "_LEAST_SECONDS", 0.5)


def test_a_source_that_goes_silent_is_read_again(project, served, through_proxy, caplog):
    served.sql(f"CREATE TABLE t (n int); INSERT INTO t VALUES {values(numbered(9000))}")
    proxy, url = through_proxy(served)
    proxy.silence_after = 30_000
    project.run(served.jdbc(f"table_path = t, {IMPATIENT}", url=url), parquet_sink(), env=AT_ONCE)
    assert project.parquet() == numbered(9000) and "has gone silent" in caplog.text


@pytest.mark.parametrize(
    ("owner", "step"), [(StagingWriter, "write"), (commit, "_apply")], ids=["staging", "gate"]
)
def test_a_sink_that_goes_silent_is_written_again(
    project, served, through_proxy, caplog, monkeypatch, owner, step
):
    served.sql("CREATE TABLE t (n bigint)")
    proxy, url = through_proxy(served)
    original = getattr(owner, step)

    def go_silent_once(*arguments):
        monkeypatch.setattr(owner, step, original)
        proxy.silence()
        return original(*arguments)

    monkeypatch.setattr(owner, step, go_silent_once)
    project.run("Numbers {}", served.jdbc(f"table = t, {IMPATIENT}", url=url), env=AT_ONCE)
    assert served.rows() == numbered(100) and "has gone silent" in caplog.text


def test_a_slow_query_is_not_taken_for_a_dead_one(project, served):
    sleep = "pg_sleep(1.5)::text" if served.kind == "postgres" else "sleep(1.5)"
    served.sql("CREATE TABLE t (n int); INSERT INTO t VALUES (0)")
    project.run(served.jdbc(f'query = "select n, {sleep} s from t", {IMPATIENT}'), parquet_sink(), env=ONCE)
    assert project.parquet(columns="n") == [(0,)]


def test_a_server_that_accepts_and_never_greets_is_given_up(project):
    need(find_spec("pymysql"), "PyMySQL", "make setup")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"jdbc:mysql://127.0.0.1:{mute.getsockname()[1]}/shop"
        message = project.error(
            f'Jdbc {{ url = "{url}", table_path = t, {IMPATIENT} }}', "Console {}", env=ONCE
        )
    assert "cannot connect" in message


def test_a_lock_timeout_names_the_table_and_the_blocker(project, served):
    served.sql("CREATE TABLE busy (n bigint PRIMARY KEY); INSERT INTO busy VALUES (1)")
    with served.server.connect(served.name) as other, other.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()" if served.kind == "postgres" else "SELECT CONNECTION_ID()")
        [(blocker,)] = cursor.fetchall()
        for statement in ("BEGIN", "UPDATE busy SET n = 2"):
            cursor.execute(statement)
        sink = served.jdbc("table = busy, data_save_mode = DROP_DATA, connection_check_timeout_sec = 2")
        message = project.error(fixed_rows("n = bigint", 3), sink, env=ONCE)
    assert re.search(rf"The lock on \S*busy is held by .* {blocker}\b", message)


def test_a_wait_for_a_lock_is_timed_apart_from_the_commit(project, served, monkeypatch):
    served.sql("CREATE TABLE busy (n bigint PRIMARY KEY); INSERT INTO busy VALUES (1)")
    monkeypatch.setattr(watchdog, "_SECONDS_TO_A_FIRST_LOOK", 0.2)
    look = watchdog.Watchdog._look
    with served.server.connect(served.name) as other, other.cursor() as cursor:

        def let_go_once_seen(self):
            is_busy = look(self)
            if self._locked_until:
                cursor.execute("ROLLBACK")
            return is_busy

        monkeypatch.setattr(watchdog.Watchdog, "_look", let_go_once_seen)
        for statement in ("BEGIN", "UPDATE busy SET n = 2"):
            cursor.execute(statement)
        sink = served.jdbc("table = busy, data_save_mode = DROP_DATA")
        times = project.run(fixed_rows("n = bigint", 3), sink, env=ONCE).times
    assert seconds_by_phase(times)[Phase.waiting] >= 0.2


@pytest.mark.server
def test_a_state_store_that_goes_silent_is_asked_again(project, postgres, monkeypatch):
    monkeypatch.setattr("seatunnel_core.state.postgres.SECONDS_FOR_A_TRANSACTION", 2)
    with proxy_to(postgres) as proxy:

        def go_silent(request):
            if b"advisory" in request:
                proxy.on_request = None
                proxy.silence()

        proxy.on_request = go_silent
        url = postgres.url(postgres.create_database()).replace(f":{postgres.port}/", f":{proxy.port}/")
        monkeypatch.setenv("SEATUNNEL_STATE_URL", url)
        project.run("Numbers {}", parquet_sink(), env=AT_ONCE)
    assert project.parquet() == numbered(100) and not proxy.on_request
