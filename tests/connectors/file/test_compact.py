"""The option `compact`: a Parquet folder whose sink merges its own small files."""

import datetime as dt
import math
import shutil
import signal
import uuid
from decimal import Decimal
from pathlib import PurePath

import duckdb
import probes
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seatunnel_connectors.file import paths
from seatunnel_connectors.file.filesystems import local
from seatunnel_connectors.file.filesystems.base import File
from seatunnel_connectors.file.sink.compaction import merger, tiers
from seatunnel_connectors.file.sink.compaction.parquet import ParquetFiles
from seatunnel_core import run_job
from seatunnel_core.service import read_back
from tests.connectors.file.remote.folders import Folder
from tests.core.verify.verifying import outcome
from tests.support.project import FAILING_ASSERT, fixed_rows, numbered, parquet_sink, wait_until

pytestmark = pytest.mark.slow

COMPACT = "compact = true"
SINK = parquet_sink(options=COMPACT)
READER = "LocalFile { path = out, file_format_type = parquet }"


def tens(count):
    """Each run with a greater count brings ten more rows for each."""
    return f"Numbers {{ incremental = true, rows = 10, splits = {count} }}"


def load(project, last, sink=SINK, first=1, **named):
    for count in range(first, last + 1):
        project.run(tens(count), sink, **named)


def load_at_once(project, count):
    """The same files as `load` leaves before a merge, from one run."""
    project.run(tens(count), parquet_sink(options=f"{COMPACT}, batch_size = 10"))


def files(project, folder="out"):
    return sorted((project / folder).glob("*.parquet"))


def in_order(project, folder="out", columns="n"):
    """The rows as DuckDB gives them, which is by the files' names."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        query = f"SELECT {columns} FROM read_parquet(?, union_by_name = true)"
        return connection.execute(query, [f"{project / folder}/*.parquet"]).fetchall()


@pytest.fixture
def due(project):
    """Eight small files are in `out`, and the job file is that of the run which adds one and merges them."""
    load_at_once(project, 8)
    assert len(files(project)) == 8
    return project.job(tens(9), SINK)


@pytest.fixture
def in_twos(monkeypatch):
    """A merge is due with two files, so that a test needs few epochs."""
    monkeypatch.setattr(tiers, "FEWEST_FILES", 2)


def test_a_stream_merges_its_files_and_keeps_its_rows_in_order(project):
    source = "Numbers { endless = true, rows = 100000, pause = 0.01 }"
    with project.streaming(source, SINK, env="checkpoint.interval = 10") as stream:
        wait_until(lambda: stream.done() or list((project / "out").glob("*_m2?.parquet")))
    stream.result()
    rows = in_order(project)
    assert len(rows) >= 200 and rows == numbered(len(rows))
    assert len(files(project)) <= 11 and not project.staging()


def test_tiers_keep_files_few_and_rewrite_a_row_few_times():
    folder, rewritten, epochs = [], 0, 5000
    for _ in range(epochs):
        for group in list(tiers.choose_merges(folder, most_rows=10**9)):
            size = sum(file.size for file in group)
            folder[-len(group) :] = [tiers.Candidate(File(PurePath(), [size]), None)]
            rewritten += size
        folder.append(tiers.Candidate(File(PurePath(), [1000]), None))
        assert len(folder) <= 8 + math.log2(epochs / 4)
    assert 0 < rewritten / (1000 * epochs) < 8


def test_a_merged_file_keeps_to_batch_size_and_is_then_left_alone(project, due, monkeypatch):
    sink = parquet_sink(options=f"{COMPACT}, batch_size = 40")
    project.run(tens(9), sink)
    full = files(project)[:2]
    assert [pq.read_metadata(file).num_rows for file in files(project)] == [40, 40, 10]
    opened, describe = [], ParquetFiles.describe
    monkeypatch.setattr(ParquetFiles, "describe", lambda *on: opened.append(on[1].path) or describe(*on))
    load_at_once(project, 16)
    project.run(tens(17), sink)
    assert files(project)[:2] == full and len(files(project)) == 5
    assert in_order(project) == numbered(170) and opened and full[0] not in opened


def test_a_merged_file_keeps_to_the_limit_in_bytes(project, due, monkeypatch):
    monkeypatch.setattr(tiers, "MOST_BYTES", 4 * max(file.stat().st_size for file in files(project)))
    run_job(due)
    assert [pq.read_metadata(file).num_rows for file in files(project)] == [40, 40, 10]


def test_files_of_many_subtasks_merge_in_the_order_in_which_they_were_written(project):
    project.run(tens(12), parquet_sink(options=f"{COMPACT}, batch_size = 5"), env="parallelism = 2")
    written = sorted(files(project), key=lambda file: [int(n) for n in file.stem.split("_")[-2:]])
    before = [(n,) for file in written for n in pq.read_table(file)["n"].to_pylist()]
    project.run(tens(13), SINK, env="parallelism = 2")
    assert in_order(project) == before + numbered(130)[120:] and len(files(project)) == 2


@pytest.mark.usefixtures("in_twos")
def test_each_partition_is_merged_by_itself_and_none_waits_for_ever(project, monkeypatch):
    monkeypatch.setattr(merger, "SECONDS_TO_MERGE", 0)
    sink = parquet_sink(options=f"{COMPACT}, partition_by = [odd]")
    transform = 'Sql { query = "SELECT n, MOD(n, 2) AS odd FROM t" }'
    merged = []
    for count in (1, 2, 3, 4):
        project.run(tens(count), sink, transform)
        merged.append(len({file.parent for file in (project / "out").rglob("*_m*.parquet")}))
    assert merged == [0, 0, 1, 2]
    assert [in_order(project, f"out/odd={odd}") for odd in (0, 1)] == [numbered(40)[odd::2] for odd in (0, 1)]


def test_every_value_and_type_stays_as_it_was_written(project, in_twos):
    columns = {
        "n": pa.array([1, None], pa.int8()),
        "unsigned": pa.array([2**64 - 1, 0], pa.uint64()),
        "zero": [-0.0, float("inf")],
        "a.b": ["", "\0é"],
        "wide": pa.array([Decimal("1E-30"), None], pa.decimal256(60, 30)),
        "cents": pa.array([Decimal("1.10"), None], pa.decimal128(10, 2)),
        "nanoseconds": pa.array([1, -1], pa.timestamp("ns")),
        "far": pa.array([dt.datetime(9999, 12, 31), None], pa.timestamp("us", "Europe/Paris")),
        "id": pa.array([uuid.uuid4().bytes, None], pa.uuid()),
        "map": pa.array([[(1, [dt.date.min])], []], pa.map_(pa.int32(), pa.list_(pa.date32()))),
        "row": [{"x": [b"\xff", None]}, None],
    }
    (project / "in").mkdir()
    pq.write_table(pa.table(columns), project / "in/all.parquet")
    sink = parquet_sink(options=f"{COMPACT}, compress_codec = zstd")
    job = project.job("LocalFile { path = in, file_format_type = parquet }", sink)
    run_job(job)
    [first] = [pq.ParquetFile(file) for file in files(project)]
    for _ in range(5):
        run_job(job)
    merged = pq.ParquetFile(files(project)[0])
    assert merged.metadata.num_rows >= 6  # so it has been merged again
    assert merged.schema.equals(first.schema) and merged.metadata.row_group(0).column(0).compression == "ZSTD"
    table = pa.concat_tables(pq.read_table(file) for file in files(project))
    assert table.equals(pa.concat_tables([first.read()] * 6))
    assert str(table["zero"][0]) == "-0.0"


@pytest.mark.usefixtures("in_twos")
def test_files_with_other_columns_are_not_merged_with_each_other_or_across(project):
    steps = [
        ("n = int", 0),
        ("n = bigint", 1),
        ("n = int", 2),
        ("n = int", 3),
        ("n = int, s = string", "4, x"),
    ]
    for fields, row in [*steps, ("n = int", 5)]:
        project.run(fixed_rows(fields, row), SINK)
    assert [
        (str(t["n"].type), t.num_columns, t["n"].to_pylist()) for t in map(pq.read_table, files(project))
    ] == [
        ("int32", 1, [0]),
        ("int64", 1, [1]),
        ("int32", 1, [2, 3]),
        ("int32", 2, [4]),
        ("int32", 1, [5]),
    ]


@pytest.mark.usefixtures("in_twos")
def test_only_its_own_files_are_touched(project):
    project.run(tens(1), parquet_sink())
    load(project, 2, name="other")
    theirs = set(files(project))
    load(project, 2, first=2)
    [own] = set(files(project)) - theirs
    (project / "out/kept").mkdir()
    theirs |= {
        shutil.copy(own, project / "out/kept" / own.name),
        shutil.copy(own, own.with_name(f"x{own.name}")),
    }
    before = {file: file.read_bytes() for file in theirs}
    load(project, 4, first=3)
    assert not own.exists() and {file: file.read_bytes() for file in theirs} == before
    assert len(project.parquet()) == 40 + 20 + 20


@pytest.mark.parametrize(
    ("point", "repeated"),
    [
        ("after:file_merge", 0),
        ("before:rename:2", 0),
        ("after:rename:2", 80),
        ("after:file_removal:3", 50),
    ],
)
def test_a_kill_loses_no_row_and_the_next_run_leaves_no_repeat(project, due, point, repeated, caplog):
    assert project.cli("run", "-c", "job.conf", fault=(point, "kill")).returncode == -signal.SIGKILL
    rows = project.parquet()
    assert set(rows) >= set(numbered(80)) and len(rows) - len(set(rows)) == repeated
    run_job(due)
    assert in_order(project) == numbered(90) and len(files(project)) == 2
    assert not project.staging() and "lost rows" not in caplog.text


@pytest.mark.exhaustive
@pytest.mark.timeout(900)
def test_a_kill_at_every_line_of_the_commit(project, due, tmp_path_factory):
    before = shutil.copytree(project.folder, tmp_path_factory.mktemp("before") / "project")
    project.cli("run", "-c", "job.conf", fault=("line:0", "kill"))
    for line in range(1, int((project / "lines").read_text()) + 1):
        shutil.rmtree(project.folder)
        shutil.copytree(before, project.folder)
        for _ in range(2):  # and again in the recovery, if that gets as far
            project.cli("run", "-c", "job.conf", fault=(f"line:{line}", "kill"))
            assert (project / "fired").exists() and set(project.parquet()) >= set(numbered(80))
        run_job(due)
        assert in_order(project) == numbered(90) and len(files(project)) == 2, line


@pytest.mark.exhaustive
def test_a_run_that_wakes_after_another_has_taken_over_changes_nothing(project, due):
    project.job(tens(9), SINK, env="lease.timeout.seconds = 0.5")
    stale = project.start("run", "-c", "job.conf", fault=("before:rename:2", "pause"))
    wait_until((project / "fired").exists)
    load(project, 18, first=9, env="lease.timeout.seconds = 0.5")
    before = project.tree()
    stale.send_signal(signal.SIGCONT)
    stale.wait(30)
    assert project.tree() == before and in_order(project) == numbered(180)


def test_a_failed_gate_merges_nothing(project, due):
    before = project.tree()
    assert "MAX_ROW" in project.error(tens(9), f"{SINK}, {FAILING_ASSERT}")
    assert project.tree() == before


@pytest.mark.parametrize("lost", ["old", "merged"])
def test_a_merge_is_given_up_if_a_file_goes_before_the_commit(project, due, lost):
    project.cli("run", "-c", "job.conf", fault=("after:decide", "kill"))
    [merged] = (project / "out").glob(".seatunnel-*_merge_*/.*")
    (files(project)[0] if lost == "old" else merged).unlink()
    run_job(due)
    assert in_order(project) == numbered(90)[10 if lost == "old" else 0 :] and not project.staging()


@pytest.mark.parametrize("damaged", [slice(-8, None), slice(30, 60)], ids=["footer", "page"])
def test_a_damaged_file_is_named_and_the_load_goes_on(project, due, damaged, caplog):
    content = bytearray((file := files(project)[3]).read_bytes())
    content[damaged] = b"\xaa" * len(content[damaged])
    file.write_bytes(content)
    run_job(due)
    assert f"were not merged: {file} is not a whole Parquet file" in caplog.text
    assert len(files(project)) == 9 and file.read_bytes() == content and not project.staging()


def test_continuity_and_verify_hold_over_merges(project, in_twos):
    sink = parquet_sink(options=f"{COMPACT}, data_save_mode = DROP_DATA")
    load(project, 5, sink)
    assert len(files(project)) < 5 and outcome(project).is_equal
    files(project)[-1].unlink()
    assert "has lost rows of the last commit" in project.error(tens(6), sink)


def test_an_overwrite_does_not_bring_old_rows_back_in_a_merge(project, due):
    project.job(tens(2), SINK)
    assert project.cli("run", "-c", "job.conf", "--full-refresh").returncode == 0
    assert in_order(project) == numbered(20) and len(files(project)) == 1


def test_a_resumed_load_merges_once(project, due):
    source = "Numbers { incremental = true, rows = 10, splits = 20, pause = 0.02 }"
    job = project.job(source, SINK, env="job.resume = true, checkpoint.interval = 50")
    assert project.cli("run", "-c", "job.conf", fault=("after:gate", "kill")).returncode == -signal.SIGKILL
    resumed = project.cli("run", "-c", job)
    assert resumed.returncode == 0 and "resum" in resumed.stderr.lower(), resumed.stderr
    assert project.parquet() == numbered(200) and not project.staging()
    assert pq.read_metadata(files(project)[0]).num_rows == 80


@pytest.mark.parametrize(("option", "env"), [("incremental = true", ""), ("", "job.mode = STREAMING")])
def test_reading_only_new_files_is_refused_before_the_first_merge(project, option, env):
    load(project, 1)
    source = f"LocalFile {{ path = out, file_format_type = parquet, {option} }}"
    error = project.error(source, parquet_sink("copy"), env=env, name="downstream")
    assert "is from a sink with compact = true" in error and "would repeat their rows" in error
    project.run(READER, parquet_sink("copy"), name="downstream")
    assert project.parquet("copy") == numbered(10)


def test_a_reader_whose_files_are_merged_away_fails_and_publishes_nothing(project, due, monkeypatch):
    rivals = [due]
    monkeypatch.setattr(
        probes.Calling, "on_batch", lambda _: rivals and project.cli("run", "-c", rivals.pop())
    )
    error = project.error(READER, f"{parquet_sink('copy')}, Calling {{}}", name="downstream")
    assert "merges it into another file. Run the job again" in error and not project.parquet("copy")


def test_a_reader_lists_again_if_a_merge_overtakes_its_listing(project, due, monkeypatch):
    listings = []

    def overtaken(root, **named):
        listings.append(found := list(paths.data_files(root, **named)))
        if len(listings) == 2:  # that of the splits
            project.cli("run", "-c", due)
        return found

    monkeypatch.setattr(local, "data_files", overtaken)
    project.run(READER, parquet_sink("copy"), env="job.retry.interval.seconds = 0", name="downstream")
    assert project.parquet("copy") == numbered(90)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("file_format_type = csv", "only Parquet files can be merged, and these are csv"),
        ("single_file_mode = true", "single_file_mode promises"),
        ("file_name_expression = orders", "knows its own files by their names"),
        ('file_name_expression = "${transactionId}_${uuid}"', "knows its own files by their names"),
        ("parquet_avro_write_timestamp_as_int96 = true", "INT96"),
    ],
)
def test_options_that_rule_a_merge_out_are_refused(project, options, reason):
    error = project.error(tens(1), parquet_sink(options=f"{COMPACT}, {options}"))
    assert reason in error and "or remove compact" in error


@pytest.mark.server
@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("server", "point"),
    [
        # The first removal is of the epoch's own staged file, and the second of the staged merge.
        ("minio", "after:s3_removal:5"),
        ("minio", "before:s3_removal:2"),
        *((server, "before:complete") for server in ("hdfs", "openssh", "ftp")),
    ],
)
def test_files_on_a_server_are_merged_through_a_kill(project, request, server, point):
    folder = Folder(request.getfixturevalue(server))
    project.run(tens(8), folder.block(f"file_format_type = parquet, {COMPACT}, batch_size = 10"))
    job = project.job(tens(9), folder.block(f"file_format_type = parquet, {COMPACT}"))
    assert project.cli("run", "-c", job, fault=(point, "kill")).returncode == -signal.SIGKILL
    assert set(folder.column()) == set(range(90))
    assert (len(folder.column()) > 90) == (server == "minio")
    run_job(job)
    assert folder.column() == list(range(90)) and len(folder.files()) == 2


def test_what_a_stream_has_written_is_loaded_for_a_downstream_asset(project, due):
    run_job(due)
    plan = project.plan("Numbers { endless = true }", SINK, env="job.mode = STREAMING")
    assert read_back(plan, plan.sinks[0], probes.NUMBERS)["n"].to_pylist() == list(range(90))


def test_a_file_with_a_damaged_page_holds_up_no_later_merge(project, caplog):
    load_at_once(project, 10)
    first, damaged = files(project)[:2]
    data = damaged.read_bytes()
    damaged.write_bytes(data[:4] + b"\xff" * 20 + data[24:])
    project.run(tens(11), SINK)
    assert files(project)[:2] == [first, damaged] and damaged.name in caplog.text
    assert [pq.read_metadata(file).num_rows for file in files(project)] == [10, 10, 80, 10]
    damaged.write_bytes(data)
    assert sorted(in_order(project)) == numbered(110) and not project.staging()
