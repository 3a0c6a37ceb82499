import json
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from seatunnel_connectors.socket.spool import Spool
from seatunnel_core import SeaTunnelError
from tests.servers.base import free_port
from tests.support.line_server import LineServer
from tests.support.project import fixed_rows, parquet_sink, wait_until

STREAM = "job.mode = STREAMING, checkpoint.interval = 50"


@pytest.fixture
def server():
    with LineServer() as server:
        yield server


@pytest.fixture
def spool(project):
    return Spool(project / ".seatunnel/job/source_Socket")


def test_lines_arrive_whole_and_in_order_across_packets_and_reconnections(project, server, received, spool):
    with project.streaming(server.block, "Calling {}", env="checkpoint.interval = 50, parallelism = 2"):
        server.send(b"a\r\n\nh\xc3")
        wait_until(lambda: received)
        server.send(b"\xa9\nno line break")
        server.hang_up()
        server.send(b"back\n")
        wait_until(lambda: sum(map(len, received)) == 5)
    assert [v for batch in received for v in batch.data["value"].to_pylist()] == [
        "a",
        "",
        "hé",
        "no line break",
        "back",
    ]
    assert spool.read(0, 10) == [], "committed lines are trimmed"


def test_spooled_lines_outlive_a_kill(project, server, spool):
    project.job(server.block, parquet_sink(), env="job.mode = STREAMING, checkpoint.interval = 600000")
    process = project.start("run", "-c", "job.conf")
    server.send(b"".join(b"%04d\n" % n for n in range(1000)))
    wait_until(lambda: spool.extent().stop == 1000)
    process.kill()
    process.wait()
    with project.streaming(
        server.block, parquet_sink(), env="checkpoint.interval = 50, read_limit.rows_per_second = 3000"
    ):
        wait_until(lambda: len(project.parquet()) >= 1000)
    assert project.parquet() == [(f"{n:04}",) for n in range(1000)]


def test_a_run_reads_what_a_separate_receiver_spools(project, server, spool):
    project.job(server.block, parquet_sink(), env=STREAM)
    receiver = project.start("receive", "-c", "job.conf")
    server.send(b"before\n")
    with project.streaming(server.block, parquet_sink()):
        server.send(b"during\n")
        wait_until(lambda: len(project.parquet()) == 2)
    assert spool.has_writer()
    receiver.send_signal(signal.SIGINT)
    assert (receiver.wait(60), spool.has_writer()) == (0, False)


def test_a_line_that_is_not_utf_8_is_named(project, server):
    with project.streaming(server.block, parquet_sink()) as result:
        server.send(b"ok\n\xff\n")
        with pytest.raises(SeaTunnelError, match="line 2: the line is not UTF-8"):
            result.result(60)


def test_a_spool_from_a_later_release_is_refused(spool):
    with spool.as_sole_writer(), closing(sqlite3.connect(spool.folder / "spool.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(SeaTunnelError, match="later release"):
        spool.extent()


def test_a_batch_job_is_refused(project, server):
    assert "cannot be in a BATCH job" in project.error(server.block, "Console {}")


def test_no_server_is_a_clear_error(project):
    nowhere = f"Socket {{ host = 127.0.0.1, port = {free_port()} }}"
    for source, sink in ((nowhere, "Console {}"), ("Numbers {}", nowhere)):
        message = project.error(
            source, sink, env=f"{STREAM}, job.retry.interval.seconds = 0", name=source[:5]
        )
        assert "cannot connect to 127.0.0.1" in message and "Start the server" in message


def test_the_sink_sends_a_line_of_json_for_each_row(project, server):
    with ThreadPoolExecutor(1) as pool:
        lines = pool.submit(lambda: server.connection().makefile().readlines())
        project.run(fixed_rows("n = int, s = string", r'1, "a\nb"', "2, null"), server.block)
    assert list(map(json.loads, lines.result())) == [{"n": 1, "s": "a\nb"}, {"n": 2, "s": None}]
