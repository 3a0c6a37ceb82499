import json
import time

import pytest

from tests.connectors.queues.jobs import NO_RETRIES, NUMBERS, ON_BROKERS, block, messages, numbers_in
from tests.support.project import FAILING_ASSERT, fixed_rows, parquet_sink

pytestmark = ON_BROKERS


def test_a_group_moves_only_with_a_commit_and_another_job_goes_on_from_it(rocketmq, project):
    rocketmq.send(topic := rocketmq.place(), messages(70))
    source = block(rocketmq.source(topic), NUMBERS, {"start.mode": None, "consumer.group": "ours"})
    project.error(source, f"{parquet_sink()}, {FAILING_ASSERT}")
    assert rocketmq.ask("offset", topic, 0, "ours") == "-1"
    project.run(source, parquet_sink())
    assert rocketmq.ask("offset", topic, 0, "ours") == "70"
    rocketmq.send(topic, messages(70, 72))
    project.run(source, parquet_sink("other"), name="other")
    assert (numbers_in(project), numbers_in(project, "other")) == (list(range(70)), [70, 71])


def test_the_start_modes(rocketmq, project):
    rocketmq.send(topic := rocketmq.place(2), messages(3))
    time.sleep(0.01)
    between = time.time_ns() // 10**6
    rocketmq.send(topic, messages(3, 6))

    def source(mode, more):
        return block(rocketmq.source(topic), NUMBERS, {"start.mode": f"CONSUME_FROM_{mode}"}, more)

    for mode, more, numbers in [
        ("LAST_OFFSET", {}, []),
        ("TIMESTAMP", {"start.mode.timestamp": between}, [3, 4, 5]),
        ("SPECIFIC_OFFSETS", {"start.mode.offsets": {f"{topic}-0": 4}}, [4, 5]),
    ]:
        project.run(source(mode, more), parquet_sink(mode))
        assert numbers_in(project, mode) == numbers
    for offsets, words in [({f"{topic}-0": 9}, "past the end, 6"), ({f"{topic}-7": 0}, "reads no queue")]:
        assert words in project.error(
            source("SPECIFIC_OFFSETS", {"start.mode.offsets": offsets}), "Console {}"
        )


def test_tags_choose_among_messages_that_java_has_compressed(rocketmq, project):
    topic, padding = rocketmq.place(), b" " * 5000
    for number, compression in enumerate(["ZLIB", "LZ4", "ZSTD"]):
        rocketmq.send(topic, [b'{"n":%d%b}' % (number, padding)], tag="Aa", compression=compression)
    rocketmq.send(topic, messages(100, 140), tag="BB")  # which has the hash of Aa
    project.run(block(rocketmq.source(topic), NUMBERS, {"tags": "Aa, other"}), parquet_sink())
    assert numbers_in(project) == [0, 1, 2]


def test_a_key_goes_to_the_queue_that_javas_hash_chooses(rocketmq, project):
    def java_hash(text):
        number, units = 0, memoryview(text.encode("utf-16-le")).cast("H")
        for unit in units:
            number = (number * 31 + unit + 2**31) % 2**32 - 2**31
        return number

    topic, words = rocketmq.place(5), ["a", "é😀", "a longer key", "b", "c", "a"]
    rows = fixed_rows("k = string, n = int", *(f'"{word}", {n}' for n, word in enumerate(words)))
    more = {"partition.key.fields": ["k"], "tag": "new", "format": "text", "field.delimiter": ";"}
    project.run(rows, block(rocketmq.sink(topic), more))
    keys = [json.dumps({"k": word}, separators=(",", ":"), ensure_ascii=False) for word in words]
    expected = [
        (f"{words[n]};{n}".encode(), abs(java_hash(key)) % 5, "new", key) for n, key in enumerate(keys)
    ]
    assert sorted(rocketmq.messages(topic)) == sorted(expected)


@pytest.mark.exhaustive
def test_a_topic_that_was_made_anew_and_has_grown_past_the_position_is_refused(rocketmq, project):
    rocketmq.send(topic := rocketmq.place(), messages(3))
    source = block(rocketmq.source(topic), NUMBERS, {"incremental": True})
    project.run(source, parquet_sink())
    rocketmq.ask("delete", topic)
    rocketmq.send(rocketmq.place(1, topic), messages(3, 8))
    assert "made anew" in project.error(source, parquet_sink())


@pytest.mark.exhaustive
@pytest.mark.parametrize(("readable", "rights"), [(1, 6), (2, 2)])
def test_queues_that_are_written_and_cannot_be_read_stop_the_job(rocketmq, project, readable, rights):
    rocketmq.send(topic := rocketmq.place(2), messages(3), queue=1)
    rocketmq.ask("restrict", topic, readable, rights)
    assert "cannot be read" in project.error(block(rocketmq.source(topic)), "Console {}", env=NO_RETRIES)


@pytest.mark.exhaustive
def test_a_pull_that_passes_over_messages_stops_the_job(rocketmq, project, monkeypatch):
    from seatunnel_connectors.queues.rocketmq.client import Client, Request

    ask = Client.ask

    def as_if_deleted(self, queue, request, *more, **fields):
        """A broker skips what its log has lost, before the queue's first offset shows that."""
        if request == Request.PULL_MESSAGE:
            fields["queueOffset"] = max(fields["queueOffset"], 2)
        return ask(self, queue, request, *more, **fields)

    rocketmq.send(topic := rocketmq.place(), messages(5))
    monkeypatch.setattr(Client, "ask", as_if_deleted)
    assert "has expired" in project.error(block(rocketmq.source(topic)), "Console {}")
