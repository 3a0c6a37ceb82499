import threading

import probes
import pyarrow as pa
import pytest

from seatunnel_core import SeaTunnelError, api
from tests.support.project import FAILING_ASSERT, parquet_sink, sqlite_sink, wait_until

DROP = "data_save_mode = DROP_DATA"
NO_PAUSE = "job.retry.interval.seconds = 0"


def names(calls):
    return [name for name, _ in calls]


@pytest.fixture
def scripted(monkeypatch):
    return lambda *elements: monkeypatch.setattr(probes.Scripted, "elements", elements)


def test_every_role_is_called_in_order(project, calls, scripted):
    scripted(probes.numbers([1]))
    project.run("Scripted {}", "Recorder {}")
    assert names(calls) == [
        *("Enumerator.register_reader", "Enumerator.run", "Enumerator.handle_split_request"),
        *("Reader.add_splits", "Reader.handle_no_more_splits", "Reader.poll_next"),
        *("Sink.create_writer", "Writer.write", "Reader.snapshot_state"),
        *("Writer.prepare_commit", "Writer.snapshot_state", "Writer.close"),
        *("Enumerator.snapshot_state", "Aggregator.combine", "Committer.commit", "Aggregator.commit"),
        *("Reader.notify_checkpoint_complete", "Enumerator.notify_checkpoint_complete"),
        *("Reader.close", "Enumerator.close"),
    ]
    assert dict(calls)["Aggregator.commit"] == ({"all": [{"staged": 1}]},)


def test_the_next_run_gets_the_committed_states(project, calls, scripted):
    scripted(probes.numbers([1]))
    project.run("Scripted {}", "Recorder {}")
    [first] = dict(calls)["Sink.create_writer"]
    project.run("Scripted {}", "Recorder {}")
    [second] = dict(calls)["Sink.create_writer"]
    assert dict(calls)["Source.restore_enumerator"] == ({"next": 7},)
    assert (first.restored_states, second.restored_states) == ({}, {0: "kept"})
    assert (first.transaction.first_load, second.transaction.first_load) == (True, False)
    assert second.transaction.covers(first.name) and not first.transaction.covers(second.name)


def test_a_failed_gate_aborts_what_was_prepared(project, calls, scripted):
    scripted(probes.numbers([1]))
    project.error("Scripted {}", f"Recorder {{}}, {FAILING_ASSERT}")
    assert {"Committer.abort", "Aggregator.abort", "Reader.notify_checkpoint_aborted"} <= set(names(calls))
    assert not [name for name in names(calls) if name.endswith((".commit", "_complete"))]


def test_a_failed_subtask_aborts_its_writers(project, calls, scripted):
    scripted(probes.numbers([1]))
    project.error(
        "Scripted {}",
        "Recorder {}, Assert { rules { field_rules = [{ field_name = n, field_type = int }] } }",
    )
    assert "Writer.abort_prepare" in names(calls)
    assert "Writer.prepare_commit" not in names(calls)


def test_events_keep_their_place_among_batches_through_a_transform(project, calls, scripted):
    wider = api.Table(probes.NUMBERS.id, (*probes.NUMBERS.columns, api.Column("m", pa.int64())))
    later = api.Batch(wider, pa.record_batch({"n": [2], "m": [3]}))
    scripted(probes.numbers([1]), api.Truncate(probes.NUMBERS), api.SchemaChange(wider), later)
    project.run("Scripted {}", "Recorder {}", 'Sql { query = "select *, n + 1 as next from t" }')
    seen = [arguments[0] for name, arguments in calls if name in ("Writer.write", "Writer.apply_event")]
    assert [(type(element).__name__, element.table.names) for element in seen] == [
        ("Batch", ["n", "next"]),
        ("Truncate", ["n", "next"]),
        ("SchemaChange", ["n", "m", "next"]),
        ("Batch", ["n", "m", "next"]),
    ]


def test_a_sink_that_cannot_apply_an_event_stops_the_job(project, scripted):
    scripted(probes.numbers([1]), api.Truncate(probes.NUMBERS))
    assert "had a Truncate, which this sink cannot apply" in project.error("Scripted {}", parquet_sink())


def test_an_unchanged_cell_never_becomes_null(project, calls, scripted):
    plain = probes.numbers([1, None])
    scripted(api.Batch(plain.table, plain.data, unchanged={"n": pa.array([False, True])}))
    assert (
        "column 'n', row 2 of those that reached sink LocalFile: the change does not carry"
        in project.error("Scripted {}", parquet_sink())
    )
    computing = 'Sql { query = "select n from t where n > 0" }'
    assert "does not carry this value" in project.error(
        "Scripted {}", "Recorder { unchanged_cells = true }", computing
    )
    project.run(
        "Scripted {}", "Recorder { unchanged_cells = true }", 'Sql { query = "select n + 1 as m from t" }'
    )
    assert dict(calls)["Writer.write"][0].unchanged["m"].to_pylist() == [False, True]


def test_a_failing_assert_leaves_earlier_output_exactly_as_it_was(project):
    sinks = parquet_sink(options=DROP) + "," + sqlite_sink(f"table = t, {DROP}")
    project.run("Numbers { rows = 5 }", sinks)
    before = project.tree()
    message = project.error("Numbers { splits = 4 }", f"{sinks}, {FAILING_ASSERT}", env="parallelism = 3")
    assert "table numbers has 400 rows, which breaks the rule MAX_ROW 0" in message
    assert project.tree() == before


def test_a_failed_first_run_leaves_no_trace(project):
    project.error("Numbers {}", f"{parquet_sink('a/b')}, {sqlite_sink(database='c/d.db')}, {FAILING_ASSERT}")
    assert project.tree() == {}


def test_subtasks_run_at_the_same_time(project, monkeypatch):
    barrier = threading.Barrier(3, timeout=30)
    monkeypatch.setattr(probes.Numbers, "before_batch", lambda first: barrier.wait())
    project.run("Numbers { splits = 3, rows = 10 }", parquet_sink(), env="parallelism = 3")
    assert project.parquet() == [(n,) for n in range(30)]


def test_a_slow_sink_holds_its_reader_back(project, monkeypatch):
    read, leads = [], []

    def write(batch):
        wait_until(lambda: len(read) > min(len(leads) + 2, 99))
        leads.append(len(read) - len(leads))

    monkeypatch.setattr(probes.Numbers, "before_batch", read.append)
    monkeypatch.setattr(probes.Calling, "on_batch", write)
    project.run("Numbers { rows = 1000 }", "Calling {}")
    assert len(leads) == 100 and max(leads) <= 6


def test_a_failed_subtasks_splits_are_read_again_exactly_once(project, monkeypatch):
    faults = [130, 470, 580]

    def flaky(first):
        if first in faults:
            faults.remove(first)
            raise ConnectionResetError("dropped")

    monkeypatch.setattr(probes.Numbers, "before_batch", flaky)
    sinks = parquet_sink(options="batch_size = 10") + "," + sqlite_sink()
    result = project.run("Numbers { splits = 6 }", sinks, env=f"parallelism = 2, {NO_PAUSE}")
    assert faults == []
    assert project.parquet() == project.sql("SELECT n FROM t ORDER BY n") == [(n,) for n in range(600)]
    assert (result.read, project.staging()) == ({"numbers": 600}, [])


@pytest.mark.parametrize(("error", "attempts"), [(api.TransientError, 3), (api.DataError, 1), (KeyError, 1)])
def test_only_transient_faults_are_retried_and_no_secret_shows(project, monkeypatch, caplog, error, attempts):
    made = []

    def broken(first):
        made.append(first)
        raise error("login with s3cret-marker failed")

    monkeypatch.setattr(probes.Numbers, "before_batch", broken)
    message = project.error(
        "Numbers { password = s3cret-marker }", "Console {}", env=f"job.retry.times = 2, {NO_PAUSE}"
    )
    assert "job.conf:2: source Numbers: " in message and "login with ****** failed" in message
    assert len(made) == attempts
    assert "s3cret" not in caplog.text


def test_one_failure_cancels_the_other_subtasks(project, monkeypatch):
    def fail_the_second_split(first):
        if first == 10**12:
            raise SeaTunnelError("broken")

    monkeypatch.setattr(probes.Numbers, "before_batch", fail_the_second_split)
    before = threading.active_count()
    assert "broken" in project.error(
        f"Numbers {{ splits = 2, rows = {10**12} }}", parquet_sink(), env="parallelism = 2"
    )
    assert (project.tree(), threading.active_count()) == ({}, before)


def test_an_incremental_load_overwrites_once_and_then_adds(project):
    sink = parquet_sink(options=DROP)
    project.run("Numbers { rows = 1 }", sink, name="other")
    project.run("Numbers { incremental = true, splits = 0 }", sink)
    assert project.parquet() == [(0,)]
    for splits in (1, 2, 2):
        project.run(f"Numbers {{ incremental = true, splits = {splits} }}", sink)
        assert project.parquet() == [(n,) for n in range(100 * splits)]


def test_a_position_is_not_used_for_other_datasets_unless_kept(project):
    project.run("Numbers { incremental = true }", parquet_sink())
    changed = ("Numbers { incremental = true, splits = 2, dataset = moved }", parquet_sink())
    message = project.error(*changed)
    assert "saved for out, test://numbers, but the job now names out, test://moved" in message
    assert "--keep-position" in message and "state reset" in message
    assert project.cli("state", "recover", "--keep-position", "-c", "job.conf").returncode == 0
    assert project.run(*changed).read == {"numbers": 100}


def test_after_a_reset_old_markers_skip_nothing(project):
    project.run("Numbers { incremental = true }", sqlite_sink())
    assert project.cli("state", "reset", "-c", "job.conf").returncode == 0
    project.run("Numbers { incremental = true }", sqlite_sink())
    assert project.sql("SELECT count(*) FROM t") == [(200,)]
