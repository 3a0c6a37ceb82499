import pytest

from seatunnel_core.api.words import counted, describe_progress, readable
from seatunnel_core.service import describe_lag
from tests.support.project import fixed_rows, watched

ID = "default.default.default"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (f"sink X: table {ID}, column 'a', row 2: no.", "sink X: column 'a', row 2: no."),
        (f"it drops every column of table {ID}. Keep one.", "it drops every column of the table. Keep one."),
        (f"Failed: {ID}, b.", "Failed: the unnamed table, b."),
        (f"run with --table {ID}", "run with --table default"),
        (f"no table '{ID}', nor out/{ID}/a, nor {ID}.csv", f"no table '{ID}', nor out/{ID}/a, nor {ID}.csv"),
    ],
)
def test_the_id_of_an_unnamed_table_is_reworded_unless_it_is_quoted_or_a_path(text, wanted):
    assert readable(text) == wanted


@pytest.mark.slow
def test_an_error_does_not_show_that_id_and_a_result_keeps_it(project):
    source = fixed_rows("a = int", 1)
    assert "Filter: the table has no column 'b'" in project.error(
        source, "Calling {}", "Filter { include_fields = [b] }"
    )
    assert project.run(source, "Calling {}").read == {ID: 1}
    assert project.cli("run", "-c", "job.conf", "--table", "default").returncode == 0


def test_counts_have_the_right_plural_and_no_zero_part(project):
    units = ("entries", "bytes of log", "batches", "tables")
    assert [counted(1, unit) for unit in units] == ["1 entry", "1 byte of log", "1 batch", "1 table"]
    assert [describe_progress(*counts, "files") for counts in ((0, 0), (1, 0), (0, 1), (1200, 2))] == [
        "no files read yet",
        "1 file read",
        "1 file partly read",
        "1,200 files read, and 2 partly",
    ]
    [source] = project.plan(watched(), "Calling {}").sources
    assert [describe_lag(source, count) for count in (1, 3)] == ["1 file", "3 files"]


@pytest.mark.slow
def test_state_show_has_a_line_for_each_table(project):
    for name in ("a/1", "b/1", "b/2"):
        project.write(name, "1\n")
    block = "{ path = %s, file_format_type = csv, schema { table = %s, fields { n = int } } }"
    tables = ", ".join(block % (name, name) for name in "ab")
    project.run(
        f"LocalFile {{ incremental = true, settle_seconds = 0, tables_configs = [{tables}] }}", "Calling {}"
    )
    shown = project.cli("state", "show", "-c", "job.conf").stdout
    assert "  position of LocalFile:\n    a: 1 file read\n    b: 2 files read\n" in shown
