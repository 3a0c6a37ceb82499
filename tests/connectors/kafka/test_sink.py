import json
import re
import signal

import pytest

from seatunnel_core import SeaTunnelError
from tests.connectors.kafka.jobs import NO_RETRY, numbers_in, sink, source
from tests.support.project import FAILING_ASSERT, ROOT, fixed_rows, parquet_sink

pytestmark = pytest.mark.server
each_semantics = pytest.mark.parametrize("semantics", ["AT_LEAST_ONCE", "EXACTLY_ONCE"])


@each_semantics
def test_every_row_arrives_though_the_topic_takes_only_small_batches(kafka, project, semantics):
    topic = kafka.topic(2, config={"max.message.bytes": "500"})
    options = f"semantics = {semantics}, kafka.config {{ buffer.memory = 2048, acks = all }}"
    project.run(
        "Numbers { splits = 3, rows = 500 }", sink(kafka.servers, topic, options), env="parallelism = 2"
    )
    assert numbers_in(kafka.read(topic)) == list(range(1500))
    assert list(project.folder.rglob("*.arrows")) == []


@each_semantics
def test_rows_around_a_bad_one_are_sent_once(kafka, project, semantics):
    topic = kafka.topic(config={"max.message.bytes": "500"})
    names = [topic, "no topic", topic, topic, topic]
    texts = ["a", "b", "c", "d" * 500, "e"]
    values = (f'{n}, "{name}", {text}' for n, (name, text) in enumerate(zip(names, texts, strict=True)))
    result = project.run(
        fixed_rows("n = int, t = string, s = string", *values),
        sink(kafka.servers, "${t}", f"semantics = {semantics}"),
        env="bad_rows.path = bad",
    )
    assert (numbers_in(kafka.read(topic)), sum(result.rejected.values())) == ([0, 2, 4], 2)


def test_a_key_goes_to_the_partition_that_java_would_choose(kafka, project):
    topic = kafka.topic(7)
    # Kafka's own test of murmur2 gives these keys the hashes -973932308, -790332482 and 479470107.
    rows = fixed_rows("k = string, n = int", '"21", 1', "foobar, 2", "abc, 3")
    project.run(rows, sink(kafka.servers, topic, "format = text, partition_key_fields = [k]"))
    assert {m.key(): (m.partition(), m.value()) for m in kafka.read(topic)} == {
        b"21": ((-973932308 & 0x7FFFFFFF) % 7, b"21,1"),
        b"foobar": ((-790332482 & 0x7FFFFFFF) % 7, b"foobar,2"),
        b"abc": (479470107 % 7, b"abc,3"),
    }


def test_changes_to_one_row_have_one_key(kafka, topic, project):
    rows = fixed_rows("id = int", "1", ("DELETE", "1"))
    project.run(rows, sink(kafka.servers, topic, "format = debezium_json, partition_key_fields = [id]"))
    assert [(m.key(), json.loads(m.value())["op"]) for m in kafka.read(topic)] == [
        (b'{"id":1}', op) for op in "cd"
    ]


def test_chosen_partitions(kafka, project):
    fixed, assigned = kafka.topic(3), kafka.topic(4)
    rows = fixed_rows("s = string", "red shoe", "blue hat", "hat shoe", *"abcdefgh")
    sinks = [
        sink(kafka.servers, fixed, "partition = 2"),
        sink(kafka.servers, assigned, "assign_partitions = [shoe, hat]"),
    ]
    project.run(rows, ",".join(sinks))
    assert [m.partition() for m in kafka.read(fixed)] == [2] * 11
    places = {json.loads(m.value())["s"]: m.partition() for m in kafka.read(assigned)}
    assert [places.pop(text) for text in ("red shoe", "blue hat", "hat shoe")] == [0, 1, 0]
    assert set(places.values()) == {2, 3}


@each_semantics
def test_a_column_names_the_topic_and_the_broker_creates_it(kafka, topic, project, semantics):
    rows = fixed_rows("t = string, n = int", f"{topic}, 1", f"{topic}b, 2", f"{topic}, 3")
    project.run(rows, sink(kafka.servers, "${t}", f"semantics = {semantics}"))
    assert (numbers_in(kafka.read(topic)), numbers_in(kafka.read(f"{topic}b"))) == ([1, 3], [2])


def test_debezium_records_pass_as_they_are(kafka, topic, project):
    rows = fixed_rows("topic = string, key = string, value = string", f"{topic}, k, v", f"{topic}, k, null")
    project.run(rows, f'Kafka {{ bootstrap.servers = "{kafka.servers}", format = compatible_debezium_json }}')
    assert [(m.key(), m.value()) for m in kafka.read(topic)] == [(b"k", b"v"), (b"k", None)]


@pytest.mark.parametrize(
    ("config", "value", "options", "said"),
    [
        ({"max.message.bytes": "500"}, "x" * 500, "", "row 2: its message has 508 bytes"),
        ({}, "x" * 2000, "kafka.config { max.request.size = 1000 }", "row 2: its message has 2008 bytes"),
        ({"cleanup.policy": "compact"}, "x", "", "is compacted, so it needs keys"),
        ({}, "x", "partition = 1", "has no partition 1"),
        ({}, "x", "assign_partitions = [a]", "row 2: topic .* has no partition 1"),
        ({}, "x y", 'topic = "${s}"', "column 's', row 2: the value names no topic"),
        ({}, "x", "kafka.config { transaction.timeout.ms = 9000000 }", "(?i)transaction timeout"),
    ],
    ids=range(7),
)
def test_what_the_broker_would_refuse_fails_before_the_decision(kafka, project, config, value, options, said):
    topic = kafka.topic(config=config)
    with pytest.raises(SeaTunnelError, match=said) as raised:
        project.run(
            fixed_rows("s = string", "a", value),
            sink(kafka.servers, topic, f"semantics = EXACTLY_ONCE, {options}"),
        )
    assert "is decided" not in str(raised.value)
    assert kafka.read(topic, "read_uncommitted") == []


def test_the_largest_message_that_is_let_through_is_taken(kafka, topic, project):
    project.write("in.json", json.dumps({"s": "x" * (1_048_576 - 100)}))
    rows = 'LocalFile { path = "in.json", file_format_type = json, schema { fields { s = string } } }'
    project.run(rows, sink(kafka.servers, topic, "semantics = EXACTLY_ONCE, format = text"))
    assert [len(m.value()) for m in kafka.read(topic)] == [1_048_476]


def test_a_failed_gate_sends_nothing(kafka, topic, project):
    project.error("Numbers {}", f"{sink(kafka.servers, topic)}, {FAILING_ASSERT}")
    assert (kafka.read(topic, "read_uncommitted"), list(project.folder.rglob("*.arrows"))) == ([], [])


def test_each_batch_run_and_each_life_of_the_state_is_sent(kafka, topic, project):
    for rows in (2, 0, 2):
        project.run(f"Numbers {{ rows = {rows} }}", sink(kafka.servers, topic))
    assert project.cli("state", "reset", "-c", "job.conf").returncode == 0
    project.run("Numbers { rows = 2 }", sink(kafka.servers, topic))
    assert numbers_in(kafka.read(topic)) == [0, 0, 0, 1, 1, 1]


def test_an_undelivered_message_fails_the_epoch(kafka, topic, project, monkeypatch):
    from seatunnel_connectors.kafka.sender import Sender

    send = Sender.send
    monkeypatch.setattr(Sender, "send", lambda *a: (kafka.process.send_signal(signal.SIGSTOP), send(*a)))
    try:
        said = project.error(
            "Numbers {}",
            sink(kafka.servers, topic, "kafka.config { delivery.timeout.ms = 500 }"),
            env=NO_RETRY,
        )
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    assert f"cannot write to the topic {topic!r}" in said


@pytest.mark.parametrize(
    "options",
    [
        "format = avro",
        "format = canal_json",
        "format = protobuf, protobuf_message_name = M, protobuf_schema = \"syntax = 'proto3'; message M { int64 n = 1; }\"",
    ],
)
def test_the_source_reads_what_the_sink_wrote(kafka, topic, project, rows, options):
    project.run("Numbers { rows = 3 }", sink(kafka.servers, topic, options))
    assert rows(source(kafka.servers, topic, options)) == [{"n": n} for n in range(3)]


def test_a_row_that_is_too_large_may_be_set_aside_but_a_wrong_partition_may_not(kafka, project):
    topic, env = (
        kafka.topic(config={"max.message.bytes": "500"}),
        'bad_rows { path = "rejected", max_count = 9 }',
    )
    rows = fixed_rows("n = int, s = string", "1, a", f"2, {'x' * 500}", "3, b")
    project.run(rows, sink(kafka.servers, topic), env=env)
    assert numbers_in(kafka.read(topic)) == [1, 3]
    assert "has no partition 1" in project.error(rows, sink(kafka.servers, topic, "partition = 1"), env=env)


@pytest.mark.parametrize("setting", ["retries = 0", "max.in.flight.requests.per.connection = 10"])
def test_settings_that_clash_with_idempotence(kafka, topic, project, setting):
    project.run("Numbers { rows = 2 }", sink(kafka.servers, topic, f"kafka.config {{ {setting} }}"))
    assert len(kafka.read(topic)) == 2


def test_a_format_of_another_package(kafka, topic, project, monkeypatch):
    page = (ROOT / "docs/writing-formats.md").read_text()
    project.write("site/mirrors.py", "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    project.write("site/mirrors-1.dist-info/METADATA", "Name: mirrors\nVersion: 1\n")
    points = "[seatunnel.message_formats]\nmirror = mirrors:MirrorMessages\n"
    project.write("site/mirrors-1.dist-info/entry_points.txt", points)
    monkeypatch.setenv("PYTHONPATH", str(project / "site"))
    schema = "schema { fields { word = string } }"
    for blocks in (
        (fixed_rows("word = string", '"ab"'), sink(kafka.servers, topic, "format = mirror")),
        (source(kafka.servers, topic, "format = mirror, start_mode = earliest", schema), parquet_sink()),
    ):
        done = project.cli("run", "-c", str(project.job(*blocks)))
        assert done.returncode == 0, done.stderr
    assert [message.value() for message in kafka.read(topic)] == [b"ba"]
    assert project.parquet() == [("ab",)]
