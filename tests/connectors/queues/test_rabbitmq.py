import shutil
import threading

import pytest

from seatunnel_core import SeaTunnelError, run_job
from tests.connectors.queues.jobs import NO_RETRIES, NUMBERS, ON_BROKERS, block, messages, numbers_in
from tests.support.project import FAILING_ASSERT, fixed_rows, parquet_sink
from tests.support.proxy import proxy_to

pytestmark = ON_BROKERS
TWO_ROWS = fixed_rows("n = int", "0", "1")


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_messages_that_a_failed_run_took_arrive_with_the_next(rabbitmq, project, kind):
    rabbitmq.send(queue := rabbitmq.place(arguments={"x-queue-type": kind}), messages(500))
    source = block(rabbitmq.source(queue), NUMBERS)
    assert "MAX_ROW" in project.error(source, f"{parquet_sink()}, {FAILING_ASSERT}")
    assert (rabbitmq.count(queue), numbers_in(project)) == (0, [])
    for _ in range(2):
        project.run(source, parquet_sink())
        assert numbers_in(project) == list(range(500))
    [spool] = (project / ".seatunnel").rglob("spool.db")
    assert b'{"n":499}' not in spool.read_bytes()


def test_nothing_is_acknowledged_that_the_spool_has_not_taken(rabbitmq, project, monkeypatch):
    from seatunnel_connectors.queues.rabbitmq.intake import MessageSpool

    def fail(*_):
        raise SeaTunnelError("the disk is full")

    rabbitmq.send(queue := rabbitmq.place(), messages(5))
    monkeypatch.setattr(MessageSpool, "add", fail)
    assert "the disk is full" in project.error(block(rabbitmq.source(queue), NUMBERS), parquet_sink())
    assert rabbitmq.read(queue) == messages(5)


def test_a_lost_spool_stops_the_job(rabbitmq, project):
    rabbitmq.send(queue := rabbitmq.place(), messages(1))
    job = project.job(block(rabbitmq.source(queue), NUMBERS), parquet_sink())
    run_job(job)
    next((project / ".seatunnel").rglob("spool.db")).unlink()
    with pytest.raises(SeaTunnelError, match="is gone, with any messages"):
        run_job(job)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"auto_delete": True}, "is auto-delete"), ({"arguments": {"x-queue-type": "stream"}}, "is a stream")],
)
def test_a_queue_that_would_lose_messages_is_refused(rabbitmq, project, settings, words):
    assert words in project.error(block(rabbitmq.source(rabbitmq.place(**settings))), "Console {}")


def test_several_queues_are_tables_and_a_stream_can_end(rabbitmq, project):
    one, other = rabbitmq.place(), rabbitmq.place()
    rabbitmq.send(one, messages(3))
    rabbitmq.send(other, [b"7|x"])
    text = {
        "format": "text",
        "field_delimiter": "\\|",
        "schema": {"table": "b", "fields": {"n": "int", "s": "string"}},
    }
    tables = [{"queue_name": one, **NUMBERS}, {"queue_name": other, **text}]
    source = block(rabbitmq.source(None), {"tables_configs": tables, "for_e2e_testing": True})
    job = project.job(source, parquet_sink("out/${table_name}"), env="job.mode = STREAMING, parallelism = 2")
    run_job(job, stop=threading.Event())
    assert (numbers_in(project, f"out/{one}"), project.parquet("out/b")) == ([0, 1, 2], [(7, "x")])


def test_the_sink_declares_its_queue_over_tls_by_a_url(rabbitmq, project):
    url = f"amqps://{rabbitmq.user}:{rabbitmq.password}@127.0.0.1:{rabbitmq.tls_port}/%2F"
    sink = {"plugin_name": "RabbitMQ", "url": url, "queue_name": "declared"}
    assert "not trusted" in project.error(TWO_ROWS, block(sink))
    assert "virtual host" in project.error(TWO_ROWS, block(rabbitmq.sink("q"), {"virtual_host": "none"}))
    project.run(TWO_ROWS, block(sink, {"tls_ca_path": str(rabbitmq.authority)}))
    assert rabbitmq.read("declared") == messages(2)


def test_a_message_that_no_queue_takes_fails_the_job(rabbitmq, project):
    queue, route = rabbitmq.place(), {"exchange": "amq.direct", "routing_key": "orders"}
    sink = block(rabbitmq.sink(None), route)
    assert "no exchange 'none'" in project.error(TWO_ROWS, sink.replace("amq.direct", "none"))
    assert "no queue takes the messages" in project.error(TWO_ROWS, sink)
    with rabbitmq.channel() as channel:
        channel.queue_bind(queue, **route)
    project.run(TWO_ROWS, sink)
    assert rabbitmq.read(queue) == messages(2)


def test_a_full_queue_fails_the_job(rabbitmq, project):
    queue = rabbitmq.place(arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    assert "refuses messages" in project.error(TWO_ROWS, block(rabbitmq.sink(queue)), env=NO_RETRIES)


@pytest.mark.exhaustive
def test_a_cut_connection_loses_nothing_either_way(rabbitmq, project):
    queue, env = rabbitmq.place(), "job.retry.interval.seconds = 0.2"
    project.write("in.json", b"\n".join(messages(5000)))
    rows = "LocalFile { path = in.json, file_format_type = json, schema { fields { n = bigint } } }"
    with proxy_to(rabbitmq) as proxy:
        proxy.cut_after = 100_000
        project.run(rows, block(rabbitmq.sink(queue, proxy.port)), env=env)
        assert proxy.cut_after is None
        proxy.cut_after = 100_000
        project.run(block(rabbitmq.source(queue, proxy.port), NUMBERS), parquet_sink(), env=env, name="back")
        assert proxy.cut_after is None
    assert set(numbers_in(project)) == set(range(5000))


@pytest.mark.exhaustive
def test_a_message_arrives_whatever_its_headers(rabbitmq, project, monkeypatch):
    import pika

    def encode(pieces, _):
        table = b""
        for _ in range(200):
            table = b"\1kF" + len(table).to_bytes(4) + table
        pieces.append(len(table).to_bytes(4) + table)

    rabbitmq.send(queue := rabbitmq.place(), messages(1))
    with rabbitmq.channel() as channel, monkeypatch.context() as patch:
        channel.confirm_delivery()
        patch.setattr(pika.data, "encode_table", encode)
        channel.basic_publish("", queue, b'{"n":1}', pika.BasicProperties(headers={"too": "deep"}))
    rabbitmq.send(queue, messages(2, 3))
    project.run(block(rabbitmq.source(queue), NUMBERS), parquet_sink())
    assert numbers_in(project) == [0, 1, 2]


@pytest.mark.exhaustive
def test_a_full_disk_does_not_use_up_the_deliveries_of_a_quorum_queue(rabbitmq, project, monkeypatch):
    from seatunnel_connectors.queues.rabbitmq.intake import MessageSpool

    def fail(*_):
        raise SeaTunnelError("the disk is full")

    queue = rabbitmq.place(arguments={"x-queue-type": "quorum", "x-delivery-limit": 2})
    rabbitmq.send(queue, messages(3))
    source, usage = block(rabbitmq.source(queue), NUMBERS), shutil.disk_usage(project.folder)
    with monkeypatch.context() as patch:
        patch.setattr(MessageSpool, "add", fail)
        patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
        for _ in range(3):
            assert "disk" in project.error(source, parquet_sink())
    project.run(source, parquet_sink())
    assert numbers_in(project) == [0, 1, 2]


@pytest.mark.exhaustive
def test_messages_that_were_taken_from_a_former_queue_are_pointed_out(rabbitmq, project, caplog):
    rabbitmq.send(queue := rabbitmq.place(), messages(5))
    project.error(block(rabbitmq.source(queue), NUMBERS), f"{parquet_sink()}, {FAILING_ASSERT}")
    project.run(block(rabbitmq.source(rabbitmq.place()), NUMBERS), parquet_sink())
    assert "holds 5 messages of a queue that the job no longer reads" in caplog.text
    job = project.job(block(rabbitmq.source(queue), NUMBERS), parquet_sink())
    assert project.cli("state", "reset", "-c", job).returncode == 0
    run_job(job)
    assert numbers_in(project) == list(range(5))
