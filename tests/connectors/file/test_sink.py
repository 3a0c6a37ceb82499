import json
import re

import probes
import pytest

from seatunnel_connectors.file.sink import writer
from seatunnel_connectors.formats.files.base import FormatWriter
from tests.support.project import fixed_rows, parquet_sink, paths_under, wait_until

ONE = "Numbers { rows = 1 }"


def file_names(project):
    return sorted(
        str(path.relative_to(project / "out")) for path in paths_under(project / "out") if path.is_file()
    )


def test_files_are_named_and_cut_as_asked(project):
    options = 'batch_size = 40, file_name_expression = "${transactionId}_${now}", filename_time_format = yyyy'
    project.run("Numbers {}", parquet_sink(options=options))
    assert [re.sub(r"^T_\w+_0_1_20\d\d", "", name) for name in file_names(project)] == [
        f"_{n}.parquet" for n in range(3)
    ]


def test_appending_with_a_fixed_name_replaces_nothing(project):
    for _ in range(2):
        project.run(
            "Numbers { rows = 1, splits = 2 }",
            parquet_sink(options="file_name_expression = part"),
            env="parallelism = 2",
        )
    assert project.parquet() == [(0,), (0,), (1,), (1,)]


@pytest.mark.parametrize("mode", ["data_save_mode = DROP_DATA", "schema_save_mode = RECREATE_SCHEMA"])
def test_an_overwrite_removes_old_files_and_their_empty_folders(project, mode):
    project.write("out/k=old/a.parquet", "old")
    project.write("out/.keep", "")
    project.run(ONE, parquet_sink(options=f"{mode}, file_name_expression = p"))
    assert sorted(path.name for path in (project / "out").iterdir()) == [".keep", "p_0.parquet"]


def test_a_job_can_rewrite_the_folder_that_it_reads(project):
    project.run("Numbers { rows = 3 }", parquet_sink())
    source = "LocalFile { path = out, file_format_type = parquet }"
    project.run(
        source,
        parquet_sink(options="data_save_mode = DROP_DATA"),
        'Sql { query = "select n * 2 as n from t" }',
    )
    assert project.parquet() == [(0,), (2,), (4,)]


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("full", "data_save_mode = CUSTOM_PROCESSING", "has no save mode"),
        (".", "data_save_mode = DROP_DATA", "would delete the job file"),
        ("full/a.txt", "", "is not a writable folder"),
        ("out", 'file_name_expression = "../x"', "cannot start with a dot"),
        ("out", "partition_by = [m]", "has no column 'm'"),
        ("out", "partition_by = [n]", "no column is left"),
        (
            "out",
            'partition_by = [n], partition_dir_expression = "${k0}"',
            "neither the folders nor the files",
        ),
        (
            "full",
            "partition_by = [n], is_partition_field_write_in_file = true",
            "n=0 is not a writable folder",
        ),
    ],
)
def test_refusals_change_nothing(project, path, options, message):
    project.write("full/a.txt", "a")
    project.write("full/n=0", "in the way")
    before = project.tree()
    assert message in project.error(ONE, parquet_sink(path, options))
    assert project.tree() == before


def test_partition_values_cannot_steer_a_path_and_read_back_whole(project, rows):
    values = ["../../up", "a/b=c", ".", "", None, "100%", "é \n", "__HIVE_DEFAULT_PARTITION__"]
    data = fixed_rows(
        "n = int, k = string", *(f"{n}, {json.dumps(value)}" for n, value in enumerate(values * 2))
    )
    project.run(data, parquet_sink(options="partition_by = [k]"))
    assert [name.count("/") for name in file_names(project)] == [1] * len(values)
    found = rows("LocalFile { path = out, file_format_type = parquet }")
    assert [row["k"] for row in sorted(found, key=lambda row: row["n"])] == values * 2


def test_a_value_too_long_for_a_folder_is_named(project):
    data = fixed_rows("n = int, k = string", "1, a", f"2, {'x' * 300}")
    assert "column 'k', row 2" in project.error(data, parquet_sink(options="partition_by = [k]"))


def test_many_partitions_pass_through_small_buffers_and_few_open_files(project, monkeypatch):
    monkeypatch.setattr(writer, "_BUFFER_BYTES", 10_000)
    monkeypatch.setattr(FormatWriter, "max_open_files", 3)
    keys = 'Sql { query = "select n, n % 7 as a, n % 3 as b from t" }'
    project.run("Numbers { rows = 300 }", parquet_sink(options="partition_by = [a, b]"), keys)
    assert project.parquet(columns="n, a, b") == [(n, str(n % 7), str(n % 3)) for n in range(300)]


def test_staged_files_are_invisible_to_a_recursive_glob(project, monkeypatch):
    monkeypatch.setattr(writer, "_CHUNK_BYTES", 1)
    (project / "out").mkdir()
    seen = []

    def look(first):
        if first == 90:
            wait_until(lambda: len(file_names(project)) > 1)
            seen.append(project.parquet())

    monkeypatch.setattr(probes.Numbers, "before_batch", look)
    project.run("Numbers {}", parquet_sink(options="batch_size = 10"))
    assert seen == [[]] and len(project.parquet()) == 100


def test_two_sinks_with_one_folder_and_one_file_name_both_publish(project):
    project.run(ONE, ",".join([parquet_sink(options="file_name_expression = part")] * 2))
    assert (file_names(project), project.parquet()) == (["part_0.parquet", "part_1.parquet"], [(0,), (0,)])


def test_single_file_mode_has_no_number_and_no_batch_size(project):
    sink = parquet_sink(options="single_file_mode = true, batch_size = 1, file_name_expression = all")
    for _ in range(2):
        project.run(fixed_rows("n = int", 0, 1), sink)
    assert sorted(path.name for path in (project / "out").iterdir()) == ["all.parquet", "all_1.parquet"]
    assert project.parquet() == [(0,), (0,), (1,), (1,)]


@pytest.mark.parametrize("kind", ["csv", "text", "json", "parquet", "orc", "excel", "xml"])
def test_an_empty_file_can_be_asked_for(project, rows, kind):
    files = f"path = out, file_format_type = {kind}"
    project.run(
        "FakeSource { row.num = 0, schema.fields { n = int, d = date } }",
        f"LocalFile {{ {files}, create_empty_file_when_no_data = true, enable_header_write = true }}",
    )
    [file] = (project / "out").iterdir()
    assert not project.staging()
    if kind in ("csv", "text", "json"):
        assert file.read_text() == {"csv": "n,d\n", "text": "n\1d\n", "json": ""}[kind]
    else:
        assert file.stat().st_size and rows(f"LocalFile {{ {files} }}") == []


def test_a_partition_value_cannot_name_a_folder_that_readers_skip(project, rows):
    options = (
        'partition_by = [k], partition_dir_expression = "${v0}", is_partition_field_write_in_file = true'
    )
    project.run(fixed_rows("k = string", "_temporary"), parquet_sink(options=options))
    assert rows(parquet_sink()) == [{"k": "_temporary"}]


def test_a_nested_column_is_no_partition(project):
    source = fixed_rows('k = "array<int>", n = int', "[1], 2")
    assert "'k' is nested" in project.error(source, parquet_sink(options="partition_by = [k]"))


@pytest.mark.parametrize(
    ("name", "text", "data"), [("windows-31j", "①", b"\x87@"), ("x-windows-874", "ก", b"\xa1")]
)
def test_javas_names_for_encodings(project, name, text, data):
    project.run(fixed_rows("s = string", f'"{text}"'), f"LocalFile {{ path = out, encoding = {name} }}")
    assert [file.read_bytes() for file in (project / "out").iterdir()] == [data + b"\n"]
