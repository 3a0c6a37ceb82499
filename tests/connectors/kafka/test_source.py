import shutil
import time
from contextlib import closing

import confluent_kafka as ck
import pytest
from confluent_kafka.admin import NewPartitions

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.api import RowKind
from seatunnel_core.plan.building.planner import plan_job
from tests.connectors.kafka.jobs import (
    NO_RETRY,
    STREAM,
    numbered,
    numbers_in,
    position,
    sink,
    source,
    streaming,
)
from tests.servers.base import free_port
from tests.support.project import FAILING_ASSERT, parquet_sink, sqlite_sink, wait_until

pytestmark = pytest.mark.server


@pytest.fixture
def read(kafka, rows):
    return lambda *parts, **named: sorted(row["n"] for row in rows(source(kafka.servers, *parts), **named))


def arrived(received):
    return sorted(n for batch in list(received) for n in batch.data["n"].to_pylist())


def test_a_batch_reads_every_partition_in_order(kafka, rows):
    topic = kafka.topic(3)
    kafka.send(topic, numbered(0, 60_000, 2), 0)
    kafka.send(topic, numbered(1, 100, 2), 2)
    found = [row["n"] for row in rows(source(kafka.servers, topic), env="parallelism = 4")]
    assert [n for n in found if n % 2 == 0] == list(range(0, 60_000, 2))
    assert [n for n in found if n % 2] == list(range(1, 100, 2))


@pytest.mark.parametrize(
    ("form", "good", "bad"),
    [
        ("json", b'{"n":1}', b'{"n":9}'),
        (
            "canal_json",
            b'{"type":"INSERT","data":[{"n":1},{"n":2}]}',
            b'{"type":"INSERT","data":[{"n":3},{"n":9}]}',
        ),
    ],
)
def test_a_row_that_a_sink_refuses_is_named_by_its_offset(kafka, project, form, good, bad):
    topic = kafka.topic(2)
    kafka.send(topic, [good, None, b"{", good, bad], 1)
    options = f"start_mode = earliest, format = {form}, format_error_handle_way = skip"
    rule = "field_rules = [{ field_name = n, field_value = [{ rule_type = MAX, rule_value = 5 }] }]"
    message = project.error(source(kafka.servers, topic, options), f"Assert {{ rules {{ {rule} }} }}")
    assert f"1 row breaks the rule MAX 5: topic {topic} partition 1 offset 4." in message


def test_each_table_has_a_line_of_the_position(kafka, project):
    first, second = kafka.topic(), kafka.topic()
    kafka.send(second, numbered(2))
    tables = ", ".join(f'{{ topic = "{topic}", start_mode = earliest }}' for topic in (first, second))
    block = f'Kafka {{ bootstrap.servers = "{kafka.servers}", incremental = true, table_list = [{tables}] }}'
    run_job(job := project.job(block, "Calling {}"))
    assert plan_job(job).sources[0].plugin.describe_position(*position(job)).splitlines() == [
        f"{first}: topic {first} (partition 0 at offset 0)",
        f"{second}: topic {second} (partition 0 at offset 2)",
    ]


def test_start_modes(kafka, read):
    topic, now = kafka.topic(2), int(time.time() * 1000)
    kafka.send(topic, numbered(3), timestamp=now - 9000)
    kafka.send(topic, numbered(3, 6), timestamp=now - 3000)
    kafka.send(topic, numbered(6, 8), 1, timestamp=now - 9000)
    assert read(topic, "start_mode = latest") == []
    assert read(topic, f"start_mode = timestamp, start_mode.timestamp = {now - 5000}") == [3, 4, 5]
    assert read(topic, f"start_mode = specific_offsets, start_mode.offsets {{ {topic}-0 = 5 }}") == [5, 6, 7]
    assert read(topic, f"consumer.group = a{topic}, kafka.config {{ auto.offset.reset = latest }}") == []
    assert read(topic, f"consumer.group = {topic}") == list(range(8))
    kafka.send(topic, numbered(8, 9))
    assert read(topic, f"consumer.group = {topic}") == [8]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("start_mode = timestamp, start_mode.timestamp = 99999999999999", "in the future"),
        (
            "start_mode = specific_offsets, start_mode.offsets { TOPIC-0 = 5 }",
            "offset 5 .* is past the end, 0",
        ),
        ("start_mode = specific_offsets, start_mode.offsets { TOPIC-1 = 0 }", "reads no partition"),
        ("kafka.config { auto.offset.reset = none }", "there is no offset for"),
    ],
)
def test_an_impossible_start_is_refused(kafka, topic, read, options, said):
    with pytest.raises(SeaTunnelError, match=said):
        read(topic, options.replace("TOPIC", topic))


def test_a_mistyped_topic_is_not_created(kafka, topic, project):
    assert f"Did you mean {topic!r}?" in project.error(source(kafka.servers, f"{topic}x"), "Console {}")
    assert f"{topic}x" not in kafka.admin.list_topics(timeout=30).topics


def test_the_group_hears_of_offsets_only_after_the_commit(kafka, topic, project):
    kafka.send(topic, numbered(5))
    options = f"consumer.group = {topic}, kafka.config {{ enable.auto.commit = true }}"
    project.error(source(kafka.servers, topic, options), FAILING_ASSERT)
    project.run(source(kafka.servers, topic, f"{options}, commit_on_checkpoint = false"), "Console {}")
    assert kafka.group_offsets(topic) == {}
    project.run(source(kafka.servers, topic, options), "Console {}")
    assert kafka.group_offsets(topic) == {(topic, 0): 5}


def test_subtasks_in_other_processes(kafka, project, on_workers):
    topic, copy = kafka.topic(2), kafka.topic()
    options = f"consumer.group = {topic}, incremental = true"
    for partition in (0, 1):
        kafka.send(topic, numbered(5 * partition, 5 * partition + 5), partition)
        project.run(
            source(kafka.servers, topic, options),
            sink(kafka.servers, copy),
            env=f"{on_workers}, parallelism = 2",
        )
    assert numbers_in(kafka.read(copy)) == list(range(10))
    assert kafka.group_offsets(topic) == {(topic, 0): 5, (topic, 1): 5}


def test_transactions_leave_gaps_and_only_committed_ones_are_read(kafka, topic, read):
    producer = ck.Producer(kafka.client | {"transactional.id": topic})
    producer.init_transactions(60)
    for values, end in (
        (numbered(100), producer.commit_transaction),
        (numbered(9), producer.abort_transaction),
    ):
        producer.begin_transaction()
        kafka.send(topic, values, producer=producer)
        end(60)
    producer.begin_transaction()
    kafka.send(topic, numbered(7), producer=producer)
    assert read(topic, f"consumer.group = {topic}") == list(range(100))
    assert kafka.group_offsets(topic) == {(topic, 0): 111}


def test_a_batch_stops_at_the_end_that_it_saw_first(kafka, topic, project, monkeypatch):
    from seatunnel_connectors.kafka.reader import KafkaReader

    kafka.send(topic, numbered(5))
    add = KafkaReader.add_splits
    monkeypatch.setattr(KafkaReader, "add_splits", lambda *a: (kafka.send(topic, numbered(5, 9)), add(*a)))
    assert project.run(source(kafka.servers, topic, f"consumer.group = {topic}"), "Console {}").read == {
        topic: 5
    }
    assert kafka.group_offsets(topic) == {(topic, 0): 5}


def test_lists_patterns_and_tables(kafka, topic, read, project):
    first, second = kafka.topic(name=f"{topic}.a-1"), kafka.topic(name=f"{topic}.a-1b")
    for name, values in ((topic, [b"x,1"]), (first, numbered(2)), (second, numbered(2, 3))):
        kafka.send(name, values)
    assert read(f"{first}, {second}") == [0, 1, 2]
    assert read(f"{topic}.a-[0-9]", "pattern = true, start_mode = earliest") == [0, 1]
    tables = f"""Kafka {{ bootstrap.servers = "{kafka.servers}", consumer.group = {topic}, table_list = [
        {{ topic = "{topic}.a.*", pattern = true, schema {{ table = a, fields {{ n = int }} }} }},
        {{ topic = {topic}, format = text, schema {{ table = b, fields {{ s = string, n = int }} }} }}] }}"""
    project.run(tables, sqlite_sink('table = "${table_name}"'))
    assert (project.sql("SELECT sum(n), count(*) FROM a"), project.sql("SELECT * FROM b")) == (
        [(3, 3)],
        [("x", 1)],
    )
    assert "is in two tables" in project.error(tables.replace(".a.*", ".*"), "Console {}")


def test_without_a_schema_a_message_is_its_text(kafka, topic, rows):
    kafka.send(topic, [b"a,b", None, b""])
    assert rows(source(kafka.servers, topic, schema="")) == [{"content": "a,b"}, {"content": ""}]


def test_a_bad_message_is_named_or_skipped_and_a_tombstone_is_neither(kafka, project):
    topic = kafka.topic(2)
    kafka.send(topic, [*numbered(2), None, b'{"n":"private"}', b"", *numbered(2, 4)], 1)
    said = project.error(source(kafka.servers, topic, f"consumer.group = {topic}"), parquet_sink())
    assert f"column 'n', topic {topic} partition 1 offset 3: " in said and "private" not in said
    assert (project.parquet(), kafka.group_offsets(topic)) == ([], {})
    result = project.run(source(kafka.servers, topic, "format_error_handle_way = skip"), parquet_sink())
    assert (result.rejected, project.parquet()) == ({topic: 2}, [(0,), (1,), (2,), (3,)])


def test_changes_carry_their_kinds(kafka, topic, project, received):
    kafka.send(topic, [b'{"op":"u","before":{"n":1},"after":{"n":2}}', b'{"op":"d","before":{"n":2}}', None])
    project.run(source(kafka.servers, topic, "format = debezium_json"), "Calling {}")
    kinds = [kind for batch in received for kind in batch.kinds.to_pylist()]
    assert kinds == [RowKind.UPDATE_BEFORE, RowKind.UPDATE_AFTER, RowKind.DELETE]


def test_latest_is_pinned_by_an_idle_run_and_lag_follows(kafka, topic, project, received):
    kafka.send(topic, numbered(5))
    job = project.job(source(kafka.servers, topic, "start_mode = latest"), "Calling {}", env=STREAM)
    plugin = plan_job(job).sources[0].plugin
    assert plugin.get_lag(None, []) is None
    with streaming(job):
        wait_until(lambda: position(job))
    assert (plugin.get_lag(*position(job)), plugin.describe_position(*position(job))) == (
        0,
        f"topic {topic} (partition 0 at offset 5)",
    )

    producer = ck.Producer(kafka.client | {"transactional.id": topic})
    producer.init_transactions(60)
    producer.begin_transaction()
    kafka.send(topic, numbered(5, 6), producer=producer)
    assert plugin.get_lag(*position(job)) == 0
    producer.commit_transaction(60)
    wait_until(lambda: plugin.get_lag(*position(job)) == 2)  # with the transaction's marker
    with streaming(job):
        wait_until(lambda: plugin.get_lag(*position(job)) == 0)
    assert arrived(received) == [5]


def test_a_position_outranks_the_start_mode_at_any_parallelism(kafka, read):
    topic = kafka.topic(3)
    for run, (mode, parallelism) in enumerate([("earliest", 2), ("latest", 4), ("earliest", 1)]):
        for partition in range(3):
            kafka.send(topic, numbered(run * 30 + partition, run * 30 + 30, 3), partition)
        found = read(topic, f"start_mode = {mode}, incremental = true", env=f"parallelism = {parallelism}")
        assert found == list(range(run * 30, run * 30 + 30))


def test_new_partitions_and_topics_are_read_from_their_start(kafka, topic, project, received):
    options = "pattern = true, start_mode = latest, partition-discovery.interval-millis = 100"
    job = project.job(
        source(kafka.servers, f"{topic}.*", options), "Calling {}", env=f"{STREAM}, parallelism = 2"
    )
    with streaming(job):
        wait_until(lambda: position(job))
        kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result(60)
        kafka.wait_for_partitions(topic, 2)
        kafka.send(topic, numbered(2), 1)
        kafka.send(kafka.topic(name=f"{topic}b"), numbered(2, 4))
        wait_until(lambda: len(arrived(received)) >= 4)
    kafka.send(kafka.topic(name=f"{topic}c"), numbered(4, 5))
    assert plan_job(job).sources[0].plugin.get_lag(*position(job)) == 1
    with streaming(job):
        wait_until(lambda: len(arrived(received)) >= 5)
    assert arrived(received) == list(range(5))


@pytest.mark.parametrize("while_reading", [False, True])
def test_an_expired_offset_is_an_error(kafka, topic, project, monkeypatch, while_reading):
    from seatunnel_connectors.kafka.reader import KafkaReader

    def expire():
        [future] = kafka.admin.delete_records([ck.TopicPartition(topic, 0, 7)]).values()
        future.result(60)

    kafka.send(topic, numbered(5))
    job = project.job(source(kafka.servers, topic, "incremental = true"), parquet_sink())
    run_job(job)
    before, add = position(job), KafkaReader.add_splits
    kafka.send(topic, numbered(5, 9))
    if while_reading:
        monkeypatch.setattr(KafkaReader, "add_splits", lambda *arguments: (expire(), add(*arguments)))
    else:
        expire()
    with pytest.raises(
        SeaTunnelError, match=f"offset 5 of topic {topic} partition 0 has expired.*state reset"
    ):
        run_job(job)
    assert (position(job), len(project.parquet())) == (before, 5)


def make_anew(kafka, topic, values):
    kafka.admin.delete_topics([topic])[topic].result(60)
    wait_until(lambda: topic not in kafka.admin.list_topics(timeout=30).topics)
    kafka.send(kafka.topic(name=topic), values, producer=ck.Producer(kafka.client))


@pytest.mark.parametrize(("count", "while_reading"), [(5, False), (9, False), (9, True)])
def test_a_topic_made_anew_is_an_error_however_full(kafka, topic, project, monkeypatch, count, while_reading):
    from seatunnel_connectors.kafka.reader import KafkaReader

    kafka.send(topic, numbered(5))
    job = project.job(source(kafka.servers, topic, "incremental = true"), parquet_sink())
    run_job(job)
    before, add = position(job), KafkaReader.add_splits
    if while_reading:
        kafka.send(topic, numbered(5, 7))
        monkeypatch.setattr(
            KafkaReader, "add_splits", lambda *a: (make_anew(kafka, topic, numbered(count)), add(*a))
        )
    else:
        make_anew(kafka, topic, numbered(count))
    with pytest.raises(SeaTunnelError, match=f"{topic} was deleted and made anew.*state reset"):
        run_job(job)
    assert (position(job), len(project.parquet())) == (before, 5)
    assert plan_job(job).sources[0].plugin.get_lag(*before) is None


def test_a_topic_deleted_under_a_stream_is_tried_again_and_then_explained(kafka, topic, project):
    env = f"{STREAM}, job.retry.times = 1, job.retry.interval.seconds = 0"
    job = project.job(
        source(kafka.servers, topic, "kafka.config { default.api.timeout.ms = 2000 }"), "Console {}", env=env
    )
    stream = project.start("run", "-c", "job.conf")
    wait_until(lambda: position(job))
    kafka.admin.delete_topics([topic])[topic].result(60)
    _, said = stream.communicate(timeout=60)
    assert stream.returncode == 1 and "try 2 of 2" in said and "topics still exist" in said


def test_a_group_that_others_are_in_gets_a_warning(kafka, topic, project, caplog):
    kafka.send(topic, numbered(2))
    with closing(ck.Consumer(kafka.client | {"group.id": topic, "enable.auto.commit": False})) as other:
        other.subscribe([topic])
        wait_until(lambda: (other.poll(0.1), other.assignment())[1])
        assert project.run(source(kafka.servers, topic, f"consumer.group = {topic}"), "Console {}").read == {
            topic: 2
        }
    assert "other consumers are in it" in caplog.text


def test_a_dead_broker_is_one_message(project):
    dead = source(f"127.0.0.1:{free_port()}", "t", "kafka.config { default.api.timeout.ms = 300 }")
    project.job(dead, "Console {}", env="job.retry.times = 1, job.retry.interval.seconds = 0")
    done = project.cli("run", "-c", "job.conf")
    assert done.returncode == 1 and "try 2 of 2" in done.stderr
    assert all("no answer within 0.3 s" in line for line in done.stderr.splitlines() if "127.0.0.1" in line)


def test_a_broker_that_stops_answering_is_not_taken_for_an_idle_one(kafka, topic, project):
    options = "kafka.config { default.api.timeout.ms = 1500 }"
    job = project.job(source(kafka.servers, topic, options), "Console {}", env=f"{STREAM}, {NO_RETRY}")
    stream = project.start("run", "-c", "job.conf")
    wait_until(lambda: position(job))
    with kafka.frozen():
        _, said = stream.communicate(timeout=60)
    assert stream.returncode == 1 and "no answer within 1.5 s" in said.splitlines()[-1]


def test_two_tables_in_one_topic_are_noticed_across_runs(kafka, topic, project, caplog):
    reading = source(kafka.servers, topic, "format = maxwell_json, incremental = true, start_mode = earliest")
    for table in (b"orders", b"users"):
        assert "several tables" not in caplog.text
        kafka.send(topic, [b'{"database":"shop","table":"%b","type":"delete","data":{"n":1}}' % table])
        project.run(reading, "Console {}")
    assert "several tables, such as shop.orders and shop.users" in caplog.text


def test_a_filter_that_spells_the_database_too_is_warned_of(kafka, topic, read, caplog):
    kafka.send(topic, [b'{"database":"shop","table":"orders","type":"insert","data":{"n":1}}'])
    assert read(topic, 'format = maxwell_json, start_mode = earliest, table.include = "shop.orders"') == []
    assert "Put the database's name in `database.include`" in caplog.text


def test_a_start_that_another_job_may_have_moved_is_warned_of(kafka, topic, project, caplog):
    kafka.send(topic, numbered(3))
    project.run(source(kafka.servers, topic, ""), "Console {}")
    assert "default group" not in caplog.text
    project.run(source(kafka.servers, topic, ""), "Console {}", name="other")
    assert "Give it a `consumer.group` of its own" in caplog.text


def test_advice_to_read_again_says_that_the_start_mode_must_change(kafka, topic, project):
    kafka.send(topic, numbered(3))
    reading = source(kafka.servers, topic, f"incremental = true, consumer.group = {topic}")
    project.run(reading, parquet_sink())
    assert "Set start_mode = earliest" in project.error(reading, parquet_sink("moved"))
    assert "Set start_mode = earliest" in project.cli("state", "reset", "-c", "job.conf").stdout
    shutil.rmtree(project / ".seatunnel")
    assert "Set start_mode = earliest" in project.error(reading, parquet_sink())
