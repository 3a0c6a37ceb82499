"""The ways in which Pulsar's broker or its driver pass over messages without a word."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.connectors.queues.jobs import NO_RETRIES, NUMBERS, ON_BROKERS, block, messages, numbers_in
from tests.servers.queues.pulsar import Pulsar
from tests.support.project import parquet_sink, wait_until

pytestmark = [*ON_BROKERS, pytest.mark.exhaustive]


@pytest.fixture(scope="module")
def pulsar():
    """A broker whose ledgers close after five entries."""
    with Pulsar(
        managedLedgerMaxEntriesPerLedger=5, managedLedgerMinLedgerRolloverTimeMinutes=0
    ).running() as server:
        yield server


def incremental(pulsar, topic, **more):
    return block(pulsar.source(topic), NUMBERS, {"incremental": True}, more)


def expire(pulsar, topic):
    """What a time to live does, to every subscription."""

    def subscriptions():
        return pulsar.on_topic("GET", f"{topic}/stats")["subscriptions"]

    time.sleep(1.1)
    for name, subscription in subscriptions().items():
        if subscription["msgBacklog"]:
            pulsar.on_topic("POST", f"{topic}/subscription/{name}/expireMessages/1")
            wait_until(lambda name=name: subscriptions()[name]["totalMsgExpired"])


def delete_ledgers(pulsar, topic, *, are_full=False):
    """Closes the open ledger unless it is full, and waits until the broker has deleted it."""
    if not are_full:
        pulsar.on_topic("PUT", f"{topic}/unload")

    def is_empty():
        pulsar.on_topic("GET", f"{topic}/internalStats")
        pulsar.on_topic("POST", f"{topic}/trim")
        return not pulsar.on_topic("GET", f"{topic}/internalStats")["numberOfEntries"]

    wait_until(is_empty)


@pytest.mark.parametrize("later", [[], [6]])
def test_unread_messages_that_expired_stop_the_job(pulsar, project, later):
    pulsar.send(topic := pulsar.place(keeps=False), messages(3))
    project.run(incremental(pulsar, topic), parquet_sink())
    pulsar.send(topic, messages(3, 6))
    expire(pulsar, topic)
    delete_ledgers(pulsar, topic)
    pulsar.on_topic("PUT", f"{topic}/unload")
    pulsar.send(topic, messages(6, 6 + len(later)))
    assert "has expired" in project.error(incremental(pulsar, topic), parquet_sink())
    project.run(incremental(pulsar, topic, skip_expired=True), parquet_sink())
    project.run(incremental(pulsar, topic), parquet_sink())
    assert numbers_in(project) == [0, 1, 2, *later]


def test_a_time_to_live_in_an_idle_topic_does_not_stop_the_job(pulsar, project):
    pulsar.send(topic := pulsar.place(keeps=False), messages(5), batch=1)
    project.run(incremental(pulsar, topic), parquet_sink())
    expire(pulsar, topic)
    delete_ledgers(pulsar, topic, are_full=True)
    project.run(incremental(pulsar, topic), parquet_sink())
    pulsar.send(topic, messages(5, 7))
    project.run(incremental(pulsar, topic), parquet_sink())
    assert numbers_in(project) == list(range(7))


def test_messages_that_expired_in_a_topic_that_was_empty_stop_the_job(pulsar, project):
    project.run(incremental(pulsar, topic := pulsar.place(keeps=False)), parquet_sink())
    pulsar.send(topic, messages(5), batch=1)
    expire(pulsar, topic)
    delete_ledgers(pulsar, topic, are_full=True)
    assert "has expired" in project.error(incremental(pulsar, topic), parquet_sink())


def test_no_entry_is_left_waiting_under_a_quota_of_age(pulsar, project):
    pulsar.admin("PUT", "namespaces/public/aging")
    pulsar.admin("POST", "namespaces/public/aging/permissions/job", ["consume"])
    quota = {"limitTime": 3600, "limitSize": -1, "policy": "producer_exception"}
    pulsar.admin("POST", "namespaces/public/aging/backlogQuota?backlogQuotaType=message_age", quota)
    pulsar.admin("PUT", "persistent/public/aging/t")
    pulsar.send(topic := "persistent://public/aging/t", messages(3))
    project.run(incremental(pulsar, topic), parquet_sink())
    assert numbers_in(project) == [0, 1, 2]
    wait_until(lambda: not pulsar.admin("GET", "persistent/public/aging/t/stats")["backlogSize"])


def test_a_topic_that_was_made_anew_with_its_subscription_is_refused(pulsar, project):
    pulsar.send(topic := pulsar.place(), messages(3))
    project.run(incremental(pulsar, topic), parquet_sink())
    pulsar.on_topic("DELETE", f"{topic}?force=true")
    pulsar.on_topic("PUT", f"{pulsar.place(0, topic)}/subscription/ours")
    assert "has expired" in project.error(incremental(pulsar, topic), parquet_sink())


def test_an_empty_topic_may_move_between_brokers(pulsar, project):
    topic = pulsar.place(keeps=False)
    for _ in range(2):
        project.run(incremental(pulsar, topic), parquet_sink())
        pulsar.on_topic("PUT", f"{topic}/unload")
    pulsar.send(topic, messages(2))
    project.run(incremental(pulsar, topic), parquet_sink())
    assert numbers_in(project) == [0, 1]


def test_messages_that_expire_under_a_slow_reader_are_read_while_they_are_kept(pulsar, project, monkeypatch):
    from seatunnel_connectors.queues.pulsar.partition import PulsarPartition

    pulsar.send(topic := pulsar.place(), messages(300), batch=1)
    fetch, calls = PulsarPartition.fetch, []

    def slowly(self, position, end, limit):
        calls.append(position)
        if len(calls) == 3:
            time.sleep(1.1)
            for name in pulsar.on_topic("GET", f"{topic}/stats")["subscriptions"]:
                if "reader" in name:
                    pulsar.on_topic("POST", f"{topic}/subscription/{name}/skip/100")
        return fetch(self, position, end, 10)

    monkeypatch.setattr(PulsarPartition, "fetch", slowly)
    project.run(incremental(pulsar, topic), parquet_sink(), env="job.retry.interval.seconds = 0")
    assert numbers_in(project) == list(range(300))


def test_chunks_of_several_producers_are_put_together_across_runs(pulsar, project):
    from seatunnel_dagster import build_definitions

    topic, padding = pulsar.place(), b" " * 5 * pulsar.max_message_bytes

    def send(start):
        with pulsar.client() as client:
            producer = client.create_producer(topic, chunking_enabled=True)
            for value in messages(start, start + 3):
                producer.send(value + padding)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(send, (0, 3, 6)))
    env = "job.mode = STREAMING, dagster.max_rows = 1"
    job = project.job(block(pulsar.source(topic), NUMBERS), parquet_sink(), env=env)
    for _ in range(9):
        assert build_definitions(job).resolve_job_def("job").execute_in_process().success
    assert numbers_in(project) == list(range(9))


@pytest.mark.parametrize("later", [0, 1])
def test_an_encrypted_message_is_named(pulsar, project, later):
    from pulsar import CryptoKeyReader

    key = rsa.generate_private_key(65537, 2048).public_key()
    pem = key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    path = str(project.write("key.pem", pem))
    pulsar.send(topic := pulsar.place(), messages(1))
    with pulsar.client() as client:
        keys = CryptoKeyReader(path, path)
        client.create_producer(topic, encryption_key="k", crypto_key_reader=keys).send(b'{"n":1}')
    pulsar.send(topic, messages(2, 2 + later))
    assert ":1 is encrypted" in project.error(incremental(pulsar, topic), parquet_sink(), env=NO_RETRIES)


def test_a_compacted_topic_gives_each_message_that_it_still_has(pulsar, project):
    topic = pulsar.place()
    with pulsar.client() as client:
        producer = client.create_producer(topic)
        for value in messages(6):
            producer.send(value, partition_key="k")
    pulsar.on_topic("PUT", f"{topic}/compaction")
    wait_until(lambda: pulsar.on_topic("GET", f"{topic}/compaction")["status"] == "SUCCESS")
    project.run(incremental(pulsar, topic), parquet_sink())
    assert numbers_in(project) == list(range(6))


def test_a_compacted_topic_whose_ledgers_are_gone_is_not_taken_for_empty(pulsar, project):
    topic = pulsar.place(keeps=False)
    with pulsar.client() as client:
        producer = client.create_producer(topic)
        for number, value in enumerate(messages(6)):
            producer.send(value, partition_key=str(number % 2))
    pulsar.on_topic("PUT", f"{topic}/compaction")
    wait_until(lambda: pulsar.on_topic("GET", f"{topic}/compaction")["status"] == "SUCCESS")
    delete_ledgers(pulsar, topic)
    assert "only in compacted form" in project.error(
        incremental(pulsar, topic), parquet_sink(), env=NO_RETRIES
    )


def test_a_read_may_stop_at_the_start_of_a_ledger(pulsar, project):
    pulsar.send(topic := pulsar.place(), messages(10), batch=1)
    time.sleep(0.01)
    stop = {"cursor.stop.mode": "TIMESTAMP", "cursor.stop.timestamp": time.time_ns() // 10**6}
    pulsar.send(topic, messages(10, 20), batch=1)
    project.run(incremental(pulsar, topic, **stop), parquet_sink())
    assert numbers_in(project) == list(range(10))
    project.run(incremental(pulsar, topic), parquet_sink())
    assert numbers_in(project) == list(range(20))


def test_partitions_that_are_added_are_read_from_their_start(pulsar, project):
    pulsar.send(topic := pulsar.place(1, keeps=False), messages(3))
    project.run(incremental(pulsar, topic), parquet_sink())
    pulsar.on_topic("POST", f"{topic}/partitions", 3)
    pulsar.send(topic, messages(3, 12), batch=1)
    project.run(incremental(pulsar, topic), parquet_sink())
    assert numbers_in(project) == list(range(12))
