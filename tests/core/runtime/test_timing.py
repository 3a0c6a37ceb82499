"""Each test holds one phase up, and asserts only that the phase got at least that time."""

import sqlite3
import threading
import time
from contextlib import closing

import probes
import pytest

from seatunnel_core.kit.timing import Phase
from seatunnel_core.runs.bottleneck import describe_bottleneck, describe_phases, seconds_by_phase
from seatunnel_core.transforms.columns import CopyTransform
from tests.support.project import parquet_sink, sqlite_sink

HELD = 0.3


def slowed(function):
    def slow(*arguments):
        time.sleep(HELD)
        return function(*arguments)

    return slow


@pytest.mark.parametrize(
    ("owner", "method", "phase"),
    [
        (probes.Numbers, "before_batch", Phase.reading),
        (CopyTransform, "apply", Phase.transforming),
        (probes.Calling, "on_batch", Phase.writing),
    ],
)
def test_time_goes_to_the_phase_and_the_table_that_took_it(project, monkeypatch, owner, method, phase):
    monkeypatch.setattr(owner, method, slowed(getattr(owner, method)))
    result = project.run("Numbers { rows = 10 }", "Calling {}", "Copy { fields { m = n } }")
    assert result.times[phase, "numbers"] >= HELD * 0.9
    assert sum(result.times.values()) <= result.seconds


def test_subtasks_side_by_side_do_not_count_twice(project):
    result = project.run(
        f"Numbers {{ splits = 2, rows = 10, pause = {HELD} }}", parquet_sink(), env="parallelism = 2"
    )
    assert 0 < seconds_by_phase(result.times)[Phase.reading] < sum(result.times.values()) <= result.seconds


def test_a_wait_for_a_locked_file_is_not_taken_for_a_slow_commit(project, monkeypatch):
    project.sql("CREATE TABLE t (n INTEGER)")
    with closing(
        sqlite3.connect(project / "shop.db", isolation_level=None, check_same_thread=False)
    ) as other:

        def lock(first):
            other.execute("BEGIN IMMEDIATE")
            threading.Timer(1, other.rollback).start()

        monkeypatch.setattr(probes.Numbers, "before_batch", lock)
        result = project.run("Numbers { rows = 10 }", sqlite_sink())
    assert seconds_by_phase(result.times)[Phase.waiting] >= 0.1


def test_the_words_for_a_runs_times():
    times = {("starting", ""): 1.0, ("writing", "a"): 1.0, ("writing", "b"): 7.0, ("reading", "b"): 0.01}
    assert describe_phases(times) == "starting 1.0 s, writing 8.0 s"
    assert describe_phases(times, ["a"]) == "writing 1.0 s"
    assert describe_bottleneck(times).startswith("writing, 8.00 s of 9.01 s, mostly for b. The sink")


def test_the_commands_summary_names_the_bottleneck(project):
    done = project.cli("run", "-c", project.job("Numbers { rows = 10 }", parquet_sink()))
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == [
        "  time",
        "  bottleneck",
        "job committed",
    ]
