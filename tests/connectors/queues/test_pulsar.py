import time

import pytest

from seatunnel_dagster import build_definitions
from tests.connectors.queues.jobs import NO_RETRIES, NUMBERS, ON_BROKERS, block, messages, numbers_in
from tests.support.project import FAILING_ASSERT, fixed_rows, parquet_sink, wait_until

pytestmark = ON_BROKERS


def backlog(pulsar, topic):
    return pulsar.on_topic("GET", f"{topic}/stats")["subscriptions"]["ours"]["msgBacklog"]


def test_a_subscription_is_read_from_where_it_stands_and_moves_only_with_a_commit(pulsar, project):
    topic = pulsar.place(keeps=False)
    pulsar.on_topic("PUT", f"{topic}/subscription/ours")
    pulsar.send(topic, messages(5), batch=1)
    pulsar.on_topic("POST", f"{topic}/subscription/ours/skip/2")
    pulsar.send(topic, messages(5, 12))
    source = block(pulsar.source(topic), NUMBERS, {"cursor.startup.mode": "SUBSCRIPTION"})
    before = backlog(pulsar, topic)
    project.error(source, f"{parquet_sink()}, {FAILING_ASSERT}")
    assert backlog(pulsar, topic) == before > 0
    for _ in range(2):
        project.run(source, parquet_sink())
        assert numbers_in(project) == list(range(2, 12))
    wait_until(lambda: backlog(pulsar, topic) == 0)


def test_latest_passes_over_what_is_there(pulsar, project):
    pulsar.send(topic := pulsar.place(), messages(5))
    source = block(pulsar.source(topic), NUMBERS, {"cursor.startup.mode": "LATEST", "incremental": True})
    project.run(source, parquet_sink())
    pulsar.send(topic, messages(5, 8))
    project.run(source, parquet_sink())
    assert numbers_in(project) == [5, 6, 7]


def test_publish_times_bound_a_read(pulsar, project):
    topic, times = pulsar.place(), []
    for start in (0, 3, 6, None):
        time.sleep(0.01)
        times.append(time.time_ns() // 10**6)
        pulsar.send(topic, [] if start is None else messages(start, start + 3))
    for number, (first, last) in enumerate([(1, 2), (0, 3), (3, 3), (0, 0)]):
        bounds = {"cursor.startup.mode": "TIMESTAMP", "cursor.startup.timestamp": times[first]}
        bounds |= {"cursor.stop.mode": "TIMESTAMP", "cursor.stop.timestamp": times[last]}
        project.run(block(pulsar.source(topic), NUMBERS, bounds), parquet_sink(f"out{number}"))
        assert numbers_in(project, f"out{number}") == list(range(3 * first, 3 * last))


def test_a_stream_finds_new_topics_of_its_pattern(pulsar, project):
    pulsar.send(pulsar.place(2, "found-a"), messages(20), batch=1)
    pulsar.send(pulsar.place(0, "not-found-b"), messages(100, 101))
    finding = {"topic-pattern": "found-.*", "topic-discovery.interval": 100}
    env = "checkpoint.interval = 100, parallelism = 2"
    with project.streaming(block(pulsar.source(None), NUMBERS, finding), parquet_sink(), env=env) as running:
        wait_until(lambda: running.done() or len(numbers_in(project)) == 20)
        pulsar.send(pulsar.place(0, "found-b"), [None, *messages(20, 25)], batch=1)
        wait_until(lambda: running.done() or len(numbers_in(project)) == 25)
    running.result()
    assert numbers_in(project) == list(range(25))


def test_a_topic_that_was_made_anew_is_refused(pulsar, project):
    pulsar.send(topic := pulsar.place(), messages(3))
    source = block(pulsar.source(topic), NUMBERS, {"incremental": True})
    project.run(source, parquet_sink())
    pulsar.on_topic("DELETE", f"{topic}?force=true")
    pulsar.place(0, topic)
    assert "has expired" in project.error(source, parquet_sink())


def test_a_key_keeps_to_its_partition_over_tls(pulsar, project):
    topic = pulsar.place(3)
    project.write("token", f"{pulsar.password}\n")
    secure = {"client.service-url": f"pulsar+ssl://127.0.0.1:{pulsar.tls_port}", "auth.params": "file:token"}
    secure |= {"admin.service-url": f"https://127.0.0.1:{pulsar.web_tls_port}", "partition_key_fields": ["k"]}
    rows = fixed_rows("k = int, n = int", *(f"{n % 5}, {n}" for n in range(30)))
    assert "not trusted" in project.error(rows, block(pulsar.sink(topic), secure), env=NO_RETRIES)
    project.run(rows, block(pulsar.sink(topic), secure, {"tls_ca_path": str(pulsar.authority)}))
    found = [(message.partition_key(), message.topic_name()) for message in pulsar.messages(topic)]
    assert (len(found), sorted(key for key, _ in set(found))) == (30, [f'{{"k":{k}}}' for k in range(5)])


@pytest.mark.exhaustive
def test_the_commit_op_of_a_fan_out_moves_the_subscription(pulsar, project):
    pulsar.send(topic := pulsar.place(), messages(10))
    job = project.job(block(pulsar.source(topic), NUMBERS), parquet_sink(), env="dagster.fan_out = true")
    assert build_definitions(job).resolve_job_def("job").execute_in_process().success
    wait_until(lambda: backlog(pulsar, topic) == 0)


@pytest.mark.exhaustive
def test_the_broker_may_delete_all_but_the_ledger_of_the_position(pulsar, project):
    topic = pulsar.place(keeps=False)
    source = block(pulsar.source(topic), NUMBERS, {"incremental": True})
    project.run(source, parquet_sink())
    for start in (0, 10, 20):
        pulsar.send(topic, messages(start, start + 10))
        project.run(source, parquet_sink())
        wait_until(lambda: backlog(pulsar, topic) == 0)
        for _ in range(2):
            pulsar.on_topic("PUT", f"{topic}/unload")
            pulsar.on_topic("GET", f"{topic}/internalStats")
            pulsar.on_topic("POST", f"{topic}/trim")
            project.run(source, parquet_sink())
    assert pulsar.read(topic) == messages(20, 30)
    assert numbers_in(project) == list(range(30))
