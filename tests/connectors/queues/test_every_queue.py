"""What holds for each of the queues."""

import re
import socket

import dagster as dg
import pytest

from seatunnel_core import run_job
from seatunnel_dagster import build_definitions
from tests.connectors.queues.jobs import (
    NO_RETRIES,
    NUMBERS,
    ON_BROKERS,
    QUICK_RETRY,
    block,
    messages,
    numbers_in,
)
from tests.support.project import ROOT, fixed_rows, parquet_sink, wait_until

pytestmark = ON_BROKERS


def test_the_example_of_the_page_runs(broker, project):
    page = (ROOT / f"docs/connectors/{type(broker).__name__.lower()}.md").read_text()
    text = re.search(r"```hocon\n(.*?)```", page, re.DOTALL)[1]
    ports = iter([broker.port, getattr(broker, "web_port", None)])
    text, count = re.subn(r"\b(5672|6650|8080|9876)\b", lambda _: str(next(ports)), text)
    assert count == text.count("127.0.0.1"), "the job would reach a port that is not the broker's"
    origin, target = broker.place(), broker.place()
    broker.send(origin, ['{"id":1,"item":"é😀"}'.encode(), b'{"id":2}'])
    job = project.write("job.conf", text.replace("placed", origin).replace("copied", target))
    done = project.cli("run", "-c", job, "-i", f"SHOP_SECRET={broker.password}")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert broker.read(target) == ['{"id":1,"item":"é😀"}'.encode(), b'{"id":2,"item":null}']


def test_the_sensor_launches_runs_that_commit_until_there_is_no_lag(broker, project):
    name = broker.place()
    env = "job.mode = STREAMING, dagster { max_rows = 100 }"
    definitions = build_definitions(project.job(block(broker.source(name), NUMBERS), parquet_sink(), env=env))

    def runs_until_idle():
        with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
            for runs in range(10):
                context = dg.build_sensor_context(instance=instance, definitions=definitions)
                if not definitions.resolve_sensor_def("job_sensor").evaluate_tick(context).run_requests:
                    return runs
                assert definitions.resolve_job_def("job").execute_in_process(instance=instance).success
        return None

    assert runs_until_idle() == 0
    broker.send(name, messages(250))
    assert runs_until_idle() == 3
    assert numbers_in(project) == list(range(250))


def test_a_bad_message_is_named_and_nothing_is_lost(broker, project):
    broker.send(name := broker.place(), [*messages(2), b'{"n":"seven"}', *messages(2, 4)])
    error = project.error(block(broker.source(name), NUMBERS), parquet_sink())
    assert re.search(rf"column 'n', \S*( )?{name}\S* (message 3|message \d+:0:2|offset 2):", error), error
    project.run(block(broker.source(name), NUMBERS, {"format_error_handle_way": "skip"}), parquet_sink())
    assert numbers_in(project) == [0, 1, 2, 3]


def test_a_check_takes_nothing(broker, project):
    broker.send(name := broker.place(), messages(3))
    job = project.job(block(broker.source(name), NUMBERS), parquet_sink())
    assert project.cli("check", "--connect", "-c", job).returncode == 0
    assert broker.read(name) == messages(3)


def test_an_oversized_message_is_named_or_set_aside(broker, project):
    name, limit = broker.place(), broker.max_message_bytes
    project.write("in.json", "".join(f'{{"text":"{"x" * size}"}}\n' for size in (1, 2 * limit, 2)))
    rows = "LocalFile { path = in.json, file_format_type = json, schema { fields { text = string } } }"
    error = project.error(rows, block(broker.sink(name)), env=NO_RETRIES)
    assert "in.json line 2" in error and "which the broker refuses" in error
    name = broker.place()
    sink = block(broker.sink(name), {"max.message.size": limit})
    project.run(rows, sink, env="bad_rows { path = bad, max_count = 1 }")
    assert broker.read(name) == [b'{"text":"x"}', b'{"text":"xx"}']


def test_a_missing_place_is_named(broker, project):
    assert "nowhere" in project.error(block(broker.source("nowhere")), "Console {}", env=NO_RETRIES)
    sink = block(broker.sink("nowhere"), {"passive": True} if "host" in broker.sink("") else {})
    assert "nowhere" in project.error(fixed_rows("n = int", "1"), sink, env=NO_RETRIES)


@pytest.mark.parametrize("role", ["source", "sink"])
def test_wrong_credentials_are_one_error_that_does_not_show_them(broker, project, role):
    wrong = block(getattr(broker, role)(broker.place())).replace(broker.password, "not-the-secret")
    job = project.job(*((wrong, "Console {}") if role == "source" else (fixed_rows("n = int", "1"), wrong)))
    done = project.cli("run", "-c", job)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Correct `" in done.stderr
    assert not re.search("Traceback|not-the-secret|again in", done.stderr), done.stderr


@pytest.mark.parametrize("role", ["source", "sink"])
def test_an_unreachable_server_is_tried_again_and_then_named(broker, project, role, caplog):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        away = block(getattr(broker, role)("any", port))
        parts = (away, "Console {}") if role == "source" else (fixed_rows("n = int", "1"), away)
        assert f"127.0.0.1:{port}" in project.error(*parts, env=QUICK_RETRY)
    assert f"127.0.0.1:{port}" in caplog.text


def test_nested_rows_in_avro_may_be_null(broker, project):
    name, avro = broker.place(), {"format": "avro", "avro_row_nullable": True}
    project.run(fixed_rows("n = int, r = { a = int }", "1, null", "2, [5]"), block(broker.sink(name), avro))
    assert broker.read(name) == [b"\2\0", b"\4\2\n"]
    schema = {"schema": {"fields": {"n": "int", "r": {"a": "int"}}}}
    project.run(block(broker.source(name), avro, schema), parquet_sink(), name="back")
    assert project.parquet() == [(1, None), (2, {"a": 5})]


@pytest.mark.exhaustive
def test_a_fan_out_commits_once(broker, project):
    broker.send(name := broker.place(), messages(50))
    source = block(broker.source(name), NUMBERS, {} if "host" in broker.sink("") else {"incremental": True})
    job = project.job(source, parquet_sink(), env="dagster.fan_out = true, parallelism = 2")
    assert build_definitions(job).resolve_job_def("job").execute_in_process().success
    run_job(job)
    assert numbers_in(project) == list(range(50))


@pytest.mark.exhaustive
@pytest.mark.timeout(300)
def test_a_stream_outlives_a_crash_of_its_broker(broker, project):
    broker.send(name := broker.place(), messages(100))
    env = "checkpoint.interval = 100, job.retry.times = 100, job.retry.interval.seconds = 1"
    with project.streaming(block(broker.source(name), NUMBERS), parquet_sink(), env=env) as running:
        wait_until(lambda: len(numbers_in(project)) == 100)
        broker.restart()
        broker.send(name, messages(100, 200))
        wait_until(lambda: running.done() or len(set(numbers_in(project))) == 200, 120)
    running.result()
    assert sorted(set(numbers_in(project))) == list(range(200))
