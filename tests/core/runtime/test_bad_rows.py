import json
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatunnel_connectors.formats.files.base import Extent, ReadOptions
from seatunnel_connectors.formats.files.csv import blocks as csv_blocks
from seatunnel_connectors.formats.files.registry import reader_class
from seatunnel_core import run_job
from seatunnel_core.api import BadRow, BadValueError, Column, Table, TableId, sift
from tests.support.project import file_input, fixed_rows, numbered, parquet_sink, sqlite_sink, watched

ASIDE = "bad_rows { path = rejected }"


def rejected(project, *fields):
    rows = [
        json.loads(line)
        for file in project.folder.glob("rejected/*")
        for line in file.read_text().splitlines()
    ]
    return sorted(
        tuple(str(row[field]).replace(f"{project.folder}/", "") for field in fields) for row in rows
    )


@given(st.lists(st.sampled_from([None, "a", "b"])))
def test_sift_keeps_the_order_and_tries_each_good_row_into_effect_once(faults):
    def attempt(start, stop):
        for column in "ab":
            if column in faults[start:stop]:
                raise BadValueError("bad", faults[start:stop].index(column), column)
        return [(row, None) for row in range(start, stop)]

    parts = sift(len(faults), attempt, lambda row, error: [(row, error.column)])
    assert [row for part in parts for row in part] == list(enumerate(faults))


@pytest.mark.parametrize("block_bytes", [6, 1000])
def test_csv_rows_are_set_aside_with_their_origin_and_reason(project, monkeypatch, block_bytes):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", block_bytes)
    project.write("in/a.csv", '0\n1,"too\nmany"\nx\n1\n2.5\n2\n')
    result = project.run(watched("plugin_output = t"), parquet_sink(), env=ASIDE)
    assert project.parquet() == numbered(3)
    assert (result.read, result.written, result.rejected) == ({"t": 3}, {"t": 3}, {"t": 3})
    assert rejected(project, "origin", "column", "raw") == [
        ("in/a.csv line 2", "None", '1,"too\nmany"'),
        ("in/a.csv line 4", "n", "x"),
        ("in/a.csv line 6", "n", "2.5"),
    ]
    assert "not a valid bigint" in rejected(project, "reason")[1][0]


def test_json_and_parquet_rows_are_set_aside(project):
    project.write("a.json", '{"n":0}\n{"n":\n{"n":"x"}\n')
    pq.write_table(pa.table({"n": [1, 300]}), project / "b.parquet")
    sources = "".join(
        f"LocalFile {{ path = {name}.{kind}, file_format_type = {kind}, plugin_output = {name}, schema {{ fields {{ n = tinyint }} }} }}\n"
        for name, kind in (("a", "json"), ("b", "parquet"))
    )
    project.run(sources, parquet_sink(options="plugin_input = [a, b]"), env=ASIDE)
    assert project.parquet() == numbered(2)
    assert rejected(project, "origin", "raw") == [
        ("a.json line 2", '{"n":'),
        ("a.json line 3", '{"n":"x"}'),
        ("b.parquet row 2", '{"n": 300}'),
    ]


def test_a_transform_or_a_sink_sets_aside_only_the_row_that_it_refuses(project):
    project.sql("CREATE TABLE t (n INTEGER, k TEXT NOT NULL)")
    data = fixed_rows("n = string, k = string", "0, a", "x, b", "1, null", f"2, {'c' * 300}", "3, d")
    sinks = f"{sqlite_sink()}, {parquet_sink(options='partition_by = [k]')}"
    project.run(data, sinks, 'Sql { query = "select n::int as n, k from t" }', env=ASIDE)
    assert project.sql("SELECT n FROM t") == [(0,), (2,), (3,)]
    assert project.parquet(columns="n") == [(0,), (1,), (3,)]
    assert rejected(project, "step", "column") == [
        ("sink Jdbc", "k"),
        ("sink LocalFile", "k"),
        ("transform Sql", "n"),
    ]


@pytest.mark.parametrize(
    ("enough", "too_few"),
    [
        ("max_count = 4", "max_count = 3"),
        ("max_count = 4", "max_count = 0"),
        ("max_ratio = 0.5", "max_ratio = 0.49"),
    ],
)
def test_past_the_limit_nothing_is_published(project, enough, too_few):
    for name in "abcd":
        project.drop(f"{name}.csv", [1, "x"])
    before = project.tree()
    env = "parallelism = 4, bad_rows { path = rejected, %s }"
    assert too_few.split()[0] in project.error(watched(), parquet_sink(), env=env % too_few)
    assert project.tree() == before
    project.run(watched(), parquet_sink(), env=env % enough)
    assert len(project.parquet()) == len(rejected(project, "raw")) == 4


def test_a_broken_assert_rule_is_never_set_aside(project):
    rule = "Assert { rules { field_rules = [{ field_name = n, field_value = [{ rule_type = MAX, rule_value = 50 }] }] } }"
    message = project.error("Numbers { splits = 1 }", rule, env=ASIDE)
    assert "49 rows break the rule MAX 50: row 52 of those that reached sink Assert; " in message


@pytest.mark.parametrize("point", ["before:decide", "after:rename"])
def test_rows_set_aside_commit_once_with_their_epoch(project, point):
    project.drop("a.csv", [0, "x"])
    job = project.job(watched("incremental = true, settle_seconds = 0"), parquet_sink(), env=ASIDE)
    assert project.cli("run", "-c", "job.conf", fault=(point, "kill")).returncode == -signal.SIGKILL
    assert rejected(project, "raw") == []
    run_job(job)
    assert (project.parquet(), rejected(project, "raw"), project.staging()) == ([(0,)], [("x",)], [])


def test_a_clean_run_makes_no_folder(project):
    project.run("Numbers {}", parquet_sink(), env=ASIDE)
    assert not (project / "rejected").exists()


def test_a_table_with_only_bad_rows_does_not_empty_its_target(project):
    sink = parquet_sink(options="data_save_mode = DROP_DATA")
    project.run("Numbers { rows = 2 }", sink)
    project.drop("a.csv", ["x"])
    assert "no good one" in project.error(watched(), sink, env=ASIDE)
    assert project.parquet() == numbered(2)


def test_rejected_rows_may_not_come_back_as_input(project):
    assert "may come back as input" in project.error(
        watched(), "Console {}", env="bad_rows { path = in/rejected }"
    )


@pytest.mark.parametrize(
    ("kind", "text"), [("csv", "0\n1,1\nx\n3\n"), ("json", '{"n":0}\n{\n{"n":"x"}\n{"n":3}\n')]
)
def test_good_and_bad_rows_come_in_the_files_order_so_that_any_cut_resumes(project, kind, text):
    table = Table(TableId("t"), (Column("n", pa.int64()),))
    steps = reader_class(kind)(ReadOptions(), declared=True).read(
        file_input(project.write("a", text)), table, Extent(), frozenset()
    )
    found = [
        row.origin[-1] if isinstance(row, BadRow) else row.data["n"].to_pylist()
        for rows, _ in steps
        for row in rows
    ]
    assert found == [[0], "2", "3", [3]]
