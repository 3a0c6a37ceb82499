"""Reading, writing and committing, alike on every server."""

import datetime as dt
import gzip
import io
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seatunnel_connectors.file.filesystems import blocks
from seatunnel_connectors.file.filesystems.uploads import UploadStaging
from seatunnel_connectors.file.source import plugin as source
from seatunnel_connectors.file.source.table import FileTable
from seatunnel_core import SeaTunnelError, run_job
from tests.connectors.file.remote.folders import (
    NOISE,
    NUMBERS,
    ONCE,
    PARQUET,
    Folder,
    as_bytes,
    fail_once,
    on,
    recover,
)
from tests.support.project import FAILING_ASSERT, fixed_rows, numbered, parquet_sink

pytestmark = pytest.mark.server


def lines(numbers):
    return "".join(f"{n}\n" for n in numbers).encode()


NEW_NUMBERS = f"LocalFile {{ path = in, {NUMBERS}, incremental = true, settle_seconds = 0 }}"


@pytest.mark.parametrize(
    "kind", ["csv, compress_codec = gzip", "text", "json", "orc", "excel, csv_use_header_line = true", "xml"]
)
@on("ftp")
def test_each_format_goes_there_and_back(project, folder, kind):
    project.run("Numbers { rows = 20 }", folder.block(f"file_format_type = {kind}"))
    project.run(folder.block(f"file_format_type = {kind}, schema.fields {{ n = int }}"), parquet_sink())
    assert project.parquet() == numbered(20)


@on("minio", "hdfs", "openssh", "ftp_tls", "ftp_old")
def test_a_tree_is_read_with_its_partitions_archives_and_odd_names(project, folder):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "2\n")
    folder.put("k=a/ -é [1]*;x=y+%41.csv", b"0\n")
    folder.put("k=b/deep [1]/b.csv.gz", gzip.compress(b"1\n"))
    folder.put("k=b/c.zip", packed.getvalue())
    for skipped in (".hidden/a.csv", "_temporary/a.csv", "_SUCCESS"):
        folder.put(skipped, b"9\n")
    project.run(folder.block(NUMBERS), parquet_sink())
    assert project.parquet() == [(0, "a"), (1, "b"), (2, "b")]
    project.run(folder.block(NUMBERS, path=f"{folder.path}/k=b/c.zip"), parquet_sink("one"))
    assert project.parquet("one") == [(2, "b")]


@on("minio", "hdfs", "openssh", "ftp_tls", "ftp_old")
def test_a_large_file_is_written_whole_and_shared_among_readers(project, folder, monkeypatch):
    monkeypatch.setattr(source, "PIECE_BYTES", 1 << 20)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 200_000)
    extents, read = [], FileTable.read
    monkeypatch.setattr(FileTable, "read", lambda *given: extents.append(given[2]) or read(*given))
    content = project.write("in/a.parquet", as_bytes(pq.write_table, NOISE, row_group_size=500)).read_bytes()
    project.run(
        "LocalFile { path = in, file_format_type = binary }", folder.block("file_format_type = binary")
    )
    assert folder.files() == {"a.parquet": content}
    project.run(folder.block(), parquet_sink(), env=f"parallelism = 2, {ONCE}")
    assert pq.read_table(project / "out").sort_by("n").equals(NOISE) and any(part.start for part in extents)


def test_a_line_is_found_after_the_reader_has_closed_the_file(project, folder):
    folder.put("a.csv", b"n\n1\n9\n")
    rule = "Assert { rules { field_rules = [{ field_name = n, field_value = [{ rule_type = MAX, rule_value = 5 }] }] } }"
    assert "/a.csv line 3." in project.error(folder.block(f"{NUMBERS}, csv_use_header_line = true"), rule)


@on("minio", "hdfs", "openssh", "ftp_old")
def test_save_modes(project, folder, uploads):
    def load(numbers, options, also=""):
        rows = fixed_rows("n = int, k = string", *(f'{n}, "{n}:"' for n in numbers))
        project.run(
            rows, folder.block(f"{PARQUET}, partition_by = [k], file_name_expression = p, {options}") + also
        )

    with pytest.raises(SeaTunnelError, match="there is no folder"):
        load([0], "schema_save_mode = ERROR_WHEN_SCHEMA_NOT_EXIST")
    load([0, 1], "data_save_mode = ERROR_WHEN_DATA_EXISTS")
    load([1], "")
    before = folder.files()
    assert list(before) == ["k=0%3A/p_0.parquet", "k=1%3A/p_0.parquet", "k=1%3A/p_1.parquet"]
    with pytest.raises(SeaTunnelError, match="already holds data"):
        load([2], "data_save_mode = ERROR_WHEN_DATA_EXISTS")
    with pytest.raises(SeaTunnelError, match="MAX_ROW"):
        load([2], "data_save_mode = DROP_DATA", f", {FAILING_ASSERT}")
    assert folder.files() == before
    load([1, 1, 2], "data_save_mode = DROP_DATA")
    assert (list(folder.files()), folder.column()) == (
        ["k=1%3A/p_0.parquet", "k=2%3A/p_0.parquet"],
        [1, 1, 2],
    )
    project.run("Numbers { rows = 0 }", folder.block(f"{PARQUET}, data_save_mode = DROP_DATA"))
    project.run(folder.block(NUMBERS), parquet_sink())
    assert (folder.files(), project.parquet(), list(uploads.iterdir())) == ({}, [], [])


@on("minio", "openssh")
def test_an_incremental_source_reads_new_and_changed_files_only(project, folder):
    def run():
        project.run(folder.block(f"{NUMBERS}, incremental = true, settle_seconds = 0"), parquet_sink())
        return [n for (n,) in project.parquet()]

    folder.put("a.csv", b"0\n")
    folder.put("b.csv.part", b"9\n")
    assert run() == run() == [0]
    folder.put("a.csv", b"1\n2\n")
    folder.put("c.csv", b"3\n")
    assert run() == [0, 1, 2, 3]


@on("minio", "ftp")
def test_files_are_filtered_by_their_time_of_change(project, folder, rows):
    folder.put("a.csv", b"1\n")
    now, day = dt.datetime.now(dt.UTC), dt.timedelta(days=1)
    period = f'file_filter_modified_start = "{now - day}", file_filter_modified_end = "{now + day}"'
    assert rows(folder.block(f"{NUMBERS}, {period}")) == [{"n": 1}]


@on("hdfs", "openssh", "ftp")
def test_a_fresh_file_is_left_to_settle(project, folder):
    folder.put("a.csv", b"0\n")
    for seconds, lag in ((3600, 0), (0, 1)):
        block = folder.block(f"{NUMBERS}, settle_seconds = {seconds}")
        plan = project.plan(block, parquet_sink(), env="job.mode = STREAMING")
        assert plan.sources[0].plugin.get_lag(None, []) == lag


@pytest.mark.parametrize(
    ("folder", "method"),
    [("minio", "remove"), ("hdfs", "publish"), ("openssh", "publish"), ("ftp", "remove")],
    indirect=["folder"],
)
def test_half_an_overwrite_is_completed(project, folder, monkeypatch, method):
    """On S3, the second `remove` is between a file's copy and the removal of what was staged."""
    for number in range(5):
        folder.put(f"p_{number}.parquet", as_bytes(pq.write_table, pa.table({"n": [-1]})))
    project.drop("a.csv", range(3))
    fail_once(monkeypatch, project, folder, method, on_call=2)
    sink = folder.block(f"{PARQUET}, batch_size = 1, file_name_expression = p, data_save_mode = DROP_DATA")
    assert "cut short" in project.error(NEW_NUMBERS, sink)
    recover(project)
    assert (len(folder.files()), folder.column()) == (3, [0, 1, 2])


@on("minio", "ftp")
def test_a_name_taken_after_the_decision_is_left_to_its_owner(project, folder, monkeypatch):
    project.drop("a.csv", [0])
    fail_once(monkeypatch, project, folder, "publish")
    assert "cut short" in project.error(NEW_NUMBERS, folder.block(f"{PARQUET}, file_name_expression = p"))
    folder.put("p_0.parquet", *folder.files().values())  # the very same bytes
    recover(project)
    assert (list(folder.files()), folder.column()) == (["p_0.parquet", "p_1.parquet"], [0, 0])


@on("minio", "openssh")
def test_vanished_staging_is_an_error_and_publishes_nothing(project, folder, monkeypatch):
    project.drop("a.csv", range(2))
    fail_once(monkeypatch, project, folder, "publish")
    assert "cut short" in project.error(NEW_NUMBERS, folder.block(f"{PARQUET}, batch_size = 1"))
    folder.server.delete(f"{folder.parent}/{max(folder.server.read(folder.parent).keys() - {'keep'})}")
    with pytest.raises(SeaTunnelError, match="have vanished"):
        recover(project)
    assert folder.column() == []


@on("minio")
def test_a_waiting_commit_does_not_follow_the_options_to_another_place(project, folder, monkeypatch):
    fail_once(monkeypatch, project, folder, "publish")
    assert "cut short" in project.error("Numbers {}", folder.block())
    assert "Name the first again" in project.error("Numbers {}", folder.block(bucket="other"))


@on("ftp")
def test_copies_are_uploaded_when_too_many_bytes_wait(project, folder, monkeypatch, uploads):
    monkeypatch.setattr(UploadStaging, "room", 1500)
    waiting, seal = [], UploadStaging.seal
    monkeypatch.setattr(
        UploadStaging, "seal", lambda *given: waiting.append(len([*uploads.glob("*/.*")])) or seal(*given)
    )
    files = {f"d/{n}": bytes([n]) * 1000 for n in range(6)}
    for name, content in files.items():
        project.write(f"in/{name}", content)
    project.run(
        "LocalFile { path = in, file_format_type = binary }", folder.block("file_format_type = binary")
    )
    assert folder.files() == files and max(waiting) == 2


@on("minio")
def test_a_partition_replaces_its_own_folder_and_can_be_loaded_again(project, folder):
    sink = folder.block(path=folder.path + "/${partition_key}")
    job = project.job(
        "Numbers { rows = 2 }", sink, env='dagster.partitions { every = day, start = "2024-01-01" }'
    )
    for key in ("2024-01-01", "2024-01-02", "2024-01-01"):
        run_job(job, partition=key)
    assert [name.partition("/")[0] for name in folder.files()] == ["2024-01-01", "2024-01-02"]
    [step] = project.plan("Numbers {}", folder.block()).sinks
    again = step.plugin.create_source(step.input_tables[0])
    again.prepare()
    assert len(list(again.list_splits())) == 2


@on("ftp")
def test_tables_take_the_sources_connection_unless_they_have_their_own(project, folder, rows):
    folder.put("a.csv", b"1\n")
    table = f'path = "{folder.path}", file_format_type = csv, schema.fields {{ n = int }}'
    tables = f"tables_configs = [{{ {table}, schema.table = a }}, {{ {table}, schema.table = b, user = %s }}]"
    assert rows(folder.block(tables % "reader")) == [{"n": 1}] * 2
    assert "nobody@127.0.0.1" in project.error(folder.block(tables % "nobody"), "Console {}")


@on("minio", "ftp")
def test_no_row_comes_from_two_versions_of_a_file(project, folder, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4)
    folder.put("a", b"11111111")
    system = project.plan("Numbers {}", folder.block()).sinks[0].plugin._system
    [file] = system.files(system.resolve(folder.path), follow_links=True)
    with system.opener(file, lambda _: None)() as stream:
        assert stream.read(4) == b"1111"
        folder.put("a", b"2222222222")
        with pytest.raises(SeaTunnelError, match="changed while it was being read"):
            stream.read(4)


@on("minio", "hdfs", "openssh", "ftp")
def test_odd_names_are_written_and_read_by_subtasks_in_other_processes(project, folder, on_workers):
    """WebHDFS, the other client, cannot open a name with `+;`. The tree above has both characters."""
    names = ["a b ", " c", "q\"'x", "p%41%", "h#?&=", "é\x85\u2028z", "t\tb", "-rf", "*[a]{b}", "d /e"]
    for number, name in enumerate(names):
        folder.put(name, lines([number]))
    copy = Folder(folder.server)
    binary = "file_format_type = binary"
    project.run(folder.block(binary), copy.block(binary), env=f"{ONCE}, {on_workers}, parallelism = 2")
    assert copy.files() == {name: lines([number]) for number, name in enumerate(names)}


@on("ftp", "ftp_old")
def test_a_line_break_in_an_ftp_name_is_an_error(project, folder):
    folder.put("a\nDELE b", b"0\n")
    assert "holds a line break" in project.error(
        folder.block(f"{NUMBERS}, incremental = true, settle_seconds = 0"), "Console {}"
    )
    project.write("in/c\r\nMKD d", "0")
    copy = "LocalFile { path = in, file_format_type = binary }", folder.block("file_format_type = binary")
    assert "holds a line break" in project.error(*copy) and len(folder.files()) == 1


def test_a_stream_may_not_write_where_it_reads(project, folder):
    jobs = folder.block(), folder.block(path=f"{folder.path}/out")
    with pytest.raises(SeaTunnelError, match="may come back as input"):
        project.plan(*jobs, env="job.mode = STREAMING")
