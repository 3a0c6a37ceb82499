import os
import time

import pytest

from seatunnel_connectors.file.filesystems import arrival
from seatunnel_core import SeaTunnelError
from tests.support.project import numbered, parquet_sink, wait_until, watched

INCREMENTAL = watched("incremental = true, settle_seconds = 0")


def load(project, source=INCREMENTAL):
    return sum(project.run(source, parquet_sink()).read.values())


def test_each_file_is_read_once_whatever_its_date(project):
    project.drop("b.csv", [0])
    assert (load(project), load(project)) == (1, 0)
    project.drop("a.csv", [1, 2])
    os.utime(project / "in/a.csv", (0, 0))
    assert load(project) == 2
    assert project.parquet() == numbered(3)


def test_a_batch_run_waits_for_a_file_that_has_just_arrived(project):
    project.drop("a.csv", [0])
    assert load(project, watched("incremental = true, settle_seconds = 0.5")) == 1


def test_a_changed_file_is_a_new_file(project):
    project.drop("daily.csv", [0])
    load(project)
    project.drop("daily.csv", [1, 2])
    load(project)
    assert project.parquet() == numbered(3)


def test_the_state_forgets_files_that_are_gone(project):
    for n in range(3):
        project.drop(f"{n}.csv", [n])
    load(project)
    (project / "in/0.csv").unlink()
    assert load(project) == 0
    assert "2 files read" in project.cli("state", "show", "-c", "job.conf").stdout


def test_a_file_is_not_read_while_it_is_open_for_writing_or_has_a_temporary_name(project):
    project.write("in/b.csv.part", "9\n")
    with (project / "in/a.csv").open("w") as file:
        file.write("0\n1")
        file.flush()
        assert load(project) == 0
        file.write("0\n")
    load(project)
    assert project.parquet() == [(0,), (10,)]


class StoppedClock:
    def __init__(self):
        self.now, self.looks = time.time(), 0

    def time(self):
        self.looks += 1
        return self.now

    def wait_for_a_look(self):
        before = self.looks
        wait_until(lambda: self.looks > before)


def test_a_file_that_keeps_growing_waits_until_it_settles(project, monkeypatch):
    monkeypatch.setattr(arrival, "time", clock := StoppedClock())
    (project / "in").mkdir()
    with project.streaming(watched("settle_seconds = 2"), parquet_sink()):
        for n in range(10):
            with (project / "in/a.csv").open("a") as file:
                file.write(f"{n}\n")
            clock.now = (project / "in/a.csv").stat().st_ctime + 1
            clock.wait_for_a_look()
        assert project.parquet() == []
        clock.now += 2
        wait_until(project.parquet)
    assert project.parquet() == numbered(10)


def test_columns_come_from_the_first_file_to_arrive(project, wait_for_epochs):
    (project / "in").mkdir()
    source = "LocalFile { path = in, file_format_type = csv, settle_seconds = 0 }"
    with project.streaming(source, parquet_sink(), 'Sql { query = "select id * 2, day from t" }') as result:
        wait_for_epochs(1)
        project.write("in/day=mon/a.csv", "id\n4\n")
        assert wait_until(project.parquet) == [(8, "mon")]
        project.write("in/day=tue/hour=1/a.csv", "id\n5\n")
        with pytest.raises(SeaTunnelError, match="new partition column, 'hour'"):
            result.result(60)


@pytest.mark.parametrize("spread", [False, True], ids=["threads", "workers"])
def test_a_partly_read_file_that_is_gone_stops_the_job_until_it_is_given_up(project, on_workers, spread):
    env = on_workers if spread else "engine = local"
    project.drop("a.csv", range(10_000))
    with project.streaming(
        watched(), parquet_sink(), env="checkpoint.interval = 50, read_limit.rows_per_second = 100"
    ):
        wait_until(project.parquet)
    (project / "in/a.csv").unlink()
    assert "a.csv is partly read, and gone" in project.error(INCREMENTAL, parquet_sink(), env=env)
    project.write("in/a.csv", "")
    assert not any(project.run(INCREMENTAL, parquet_sink(), env=env).read.values())
    (project / "in/a.csv").unlink()
    assert load(project) == 0


def test_a_union_of_folders_runs_while_one_is_empty(project):
    project.drop("a.csv", [0])
    (project / "other").mkdir()
    other = watched("settle_seconds = 0, plugin_output = b").replace("= in", "= other")
    with project.streaming(
        watched("settle_seconds = 0, plugin_output = a") + "," + other,
        parquet_sink(options="plugin_input = [b, a]"),
    ):
        wait_until(project.parquet)
        project.write("other/_temporary/0/b.csv", "9\n")
        project.write("other/b.csv", "1\n")
        wait_until(lambda: len(project.parquet()) > 1)
    assert project.parquet() == numbered(2)


def test_a_stream_may_not_write_into_the_folder_that_it_watches(project):
    assert "may come back as input" in project.error(
        watched(), parquet_sink("in/out"), env="job.mode = STREAMING"
    )


def test_a_marker_from_a_later_release_is_refused_unless_it_is_another_jobs(project):
    job = watched("incremental = true, settle_seconds = 0"), parquet_sink()
    project.drop("a.csv", [0])
    project.write("out/.seatunnel_commit_2_abc_other_1_1/.keep", "")
    project.run(*job)
    [marker] = (project / "out").glob(".seatunnel_commit_1_*")
    marker.rename(marker.with_name(marker.name.replace("_commit_1_", "_commit_2_")))
    project.drop("b.csv", [1])
    assert "is from a later release" in project.error(*job)
