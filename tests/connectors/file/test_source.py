import datetime as dt
import subprocess
import sys

import probes
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seatunnel_core import SeaTunnelError
from tests.support.project import parquet_sink

JSON = "file_format_type = json, schema { fields { n = int } }"
PARQUET = "LocalFile { path = in, file_format_type = parquet }"


def write_parquet(project, name, table, **options):
    pq.write_table(table, project.write(f"in/{name}", ""), **options)


def test_a_folder_is_read_at_every_depth_without_hidden_or_empty_files(project, rows):
    for name, n in (
        ("a.json", 1),
        ("deep/er/b.json", 2),
        (".c.json", 3),
        (".hidden/d.json", 4),
        ("_SUCCESS", 5),
    ):
        project.write(f"in/{name}", f'{{"n":{n}}}')
    project.write("in/empty.json", "")
    (project / "in/deep/loop").symlink_to(project / "in")
    assert rows(f"LocalFile {{ path = in, {JSON} }}") == [{"n": 1}, {"n": 2}]
    assert rows(f'LocalFile {{ path = in, {JSON}, file_filter_pattern = "b.*" }}') == [{"n": 2}]


def test_partition_folders_become_columns(project, rows):
    project.write("in/y=2024/c=a%2Fb/f.json", '{"n":1}')
    project.write("in/y=2025/c=__HIVE_DEFAULT_PARTITION__/f.json", '{"n":2}')
    assert rows(f"LocalFile {{ path = in, {JSON} }}") == [
        {"n": 1, "y": "2024", "c": "a/b"},
        {"n": 2, "y": "2025", "c": None},
    ]
    typed = "file_format_type = json, schema { fields { y = int, n = int } }, read_columns = [y]"
    assert rows(f'LocalFile {{ path = in, {typed}, read_partitions = ["y=2024"] }}') == [
        {"y": 2024, "c": "a/b"}
    ]


def test_an_empty_folder_empties_a_full_replace(project):
    sink = parquet_sink(options="data_save_mode = DROP_DATA")
    project.run("Numbers {}", sink)
    (project / "in").mkdir()
    assert sum(project.run(PARQUET, sink, 'Sql { query = "select n from t" }').read.values()) == 0
    assert list((project / "out").iterdir()) == []


@pytest.mark.parametrize(
    ("path", "message"), [("nowhere", "there is no file or folder"), ("${day}", "Pass `-i day=")]
)
def test_a_missing_path_names_its_line(project, path, message):
    error = project.error(f'LocalFile {{ {JSON}\n path = "{path}" }}', parquet_sink())
    assert "job.conf:3: source LocalFile: " in error and message in error


def test_many_tables_go_to_their_own_folders(project):
    project.write("a.json", '{"n":1}')
    project.write("b.csv", "s\nx\n")
    configs = "{ path = a.json, file_format_type = json, schema.table = db.a }, { path = b.csv, file_format_type = csv, schema.table = db.b }"
    result = project.run(f"LocalFile {{ tables_configs = [{configs}] }}", parquet_sink("out/${table_name}"))
    assert (project.parquet("out/a"), project.parquet("out/b")) == ([(1,)], [("x",)])
    assert result.written == {"db.a": 1, "db.b": 1}


def test_parquet_types_that_seatunnel_lacks_pass_through(project):
    table = pa.table(
        {"U": pa.array([2**64 - 1], pa.uint64()), "ns": pa.array([1], pa.timestamp("ns", "Asia/Tokyo"))}
    )
    write_parquet(project, "a.parquet", table)
    project.run(PARQUET, parquet_sink())
    assert pq.read_table(project / "out").equals(table)


def test_far_int96_timestamps_do_not_wrap(project, rows):
    write_parquet(
        project,
        "a.parquet",
        pa.table({"t": [dt.datetime(9999, 12, 31)]}),
        use_deprecated_int96_timestamps=True,
    )
    assert rows(PARQUET) == [{"t": dt.datetime(9999, 12, 31)}]


@pytest.mark.parametrize(("later", "values"), [([1.0, 2.5], [1.0, 1.0, 2.5]), (["007"], ["1", "007"])])
def test_a_later_parquet_file_widens_the_first(project, rows, later, values):
    write_parquet(project, "a.parquet", pa.table({"n": [1]}))
    write_parquet(project, "b.parquet", pa.table({"n": later}))
    assert [row["n"] for row in rows(PARQUET)] == values


def test_a_damaged_parquet_file_is_named(project):
    project.write("in/a.parquet", "PAR1 half written")
    assert "a.parquet is not a whole Parquet file" in project.error(PARQUET, "Calling {}")


def test_a_file_that_changes_during_the_run_fails_it(project, monkeypatch):
    for n in range(20):
        project.write(f"in/{n:02}.json", '{"n":1}')
    monkeypatch.setattr(
        probes.Calling, "on_batch", lambda batch: project.write("in/19.json", '{"n":1}\n{"n":2}')
    )
    assert "19.json changed while it was being read" in project.error(
        f"LocalFile {{ path = in, {JSON} }}", "Calling {}"
    )


def test_files_that_give_no_rows_do_not_pass_in_silence(project, rows, caplog):
    project.write("in/a.json", '{"n":1}')
    assert rows(f'LocalFile {{ path = in, {JSON}, file_filter_pattern = ".json" }}') == []
    assert "empty or filtered out" in caplog.text
    (project / "in/b.json").symlink_to("unmounted/b.json")
    assert "b.json is a link to nothing" in project.error(f"LocalFile {{ path = in, {JSON} }}", "Calling {}")


@pytest.mark.parametrize("option", ['date_format = "yyyy-ww"', 'row_delimiter = "|"'])
def test_a_way_of_reading_that_is_not_honoured_is_refused(project, option):
    assert option.split()[0] in project.error(f"LocalFile {{ path = in, {JSON}, {option} }}", "Calling {}")


def test_a_declared_partition_column_need_not_be_in_a_csv_file(project, rows):
    project.write("in/y=2024/a.csv", "1,x\n")
    project.write("in/y=2024/a.md", "notes")
    options = "filename_extension = csv, schema.fields { n = int, y = int, s = string }"
    assert rows(f"LocalFile {{ path = in, file_format_type = csv, {options} }}") == [
        {"n": 1, "y": 2024, "s": "x"}
    ]


def test_a_job_imports_only_the_formats_that_it_uses(project):
    project.write("in/a.csv", "n\n1\n")
    project.job("LocalFile { path = in, file_format_type = csv }", "LocalFile { path = out }")
    script = "import sys, seatunnel_core; seatunnel_core.run_job('job.conf'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, text=True).split()
    assert "pyarrow.csv" in loaded
    assert not {
        "python_calamine",
        "charset_normalizer",
        "lzallright",
        "pyarrow.orc",
        "pyarrow.parquet",
        "pyarrow.json",
        "tarfile",
    } & set(loaded)


def test_a_percent_sign_in_a_folder_that_is_no_escape_stays(project, rows):
    project.write("in/rate=50%ea/a.csv", "n\n1\n")
    assert rows("LocalFile { path = in, file_format_type = csv }") == [{"n": 1, "rate": "50%ea"}]


@pytest.mark.parametrize(
    ("options", "env"), [("csv, incremental = true", ""), ("csv", "job.resume = true"), ("binary", "")]
)
def test_a_name_that_is_not_utf8_is_shown_where_it_must_be_text(project, options, env):
    (project / "in").mkdir()
    for name in ("a.csv", "caf\udce9.csv"):
        (project / "in" / name).write_text("1\n")
    with pytest.raises(SeaTunnelError, match=r"the name of .*caf\\xe9.csv is not UTF-8. Rename it"):
        project.run(f"LocalFile {{ path = in, file_format_type = {options} }}", parquet_sink(), env=env)
