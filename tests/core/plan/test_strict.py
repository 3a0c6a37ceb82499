"""`env.strict`: every warning about the job file is an error."""

import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.plan.settings import Settings
from tests.support.project import fixed_rows, numbered, parquet_sink, sqlite_sink

STRICT = "strict = true"
ONE_ROW = fixed_rows("id = int, name = string", "1, a")
INSERTING = sqlite_sink('query = "insert into t values (?, ?)", data_save_mode = DROP_DATA')


@pytest.mark.parametrize(
    ("source", "sink", "transform", "env", "warning"),
    [
        (ONE_ROW, parquet_sink(), "", "paralelism = 2", ":1: env: unknown option 'paralelism'"),
        (ONE_ROW, parquet_sink(options="partiton_by = [id]"), "", "", ":4: sink LocalFile: unknown option"),
        (ONE_ROW, parquet_sink(options="plugin_input = typo"), "", "", "no step has the output 'typo'"),
        (ONE_ROW, parquet_sink(), "", "shade.identifier = aes", "only the shade.identifier base64"),
        (ONE_ROW, parquet_sink(options="compress_codec = lzo"), "", "", "cannot be written with lzo"),
        (ONE_ROW, INSERTING, "", "", ":4: sink Jdbc: with `query` the save modes do nothing"),
        (fixed_rows("id = int", "1, 2"), parquet_sink(), "", "", "more fields than columns"),
        (
            ONE_ROW,
            parquet_sink(),
            "Sql { query = \"select '${day}' as day from t\" }",
            "",
            "${day} has no value",
        ),
        (
            ONE_ROW,
            parquet_sink(),
            'Sql { query = "select id from t where id = true" }',
            "",
            "are never equal",
        ),
        (ONE_ROW, parquet_sink(), "TableFilter { table_pattern = other }", "", "matches no table"),
    ],
)
def test_a_warning_becomes_an_error_before_anything_is_written(
    project, caplog, source, sink, transform, env, warning
):
    project.sql("CREATE TABLE t (id int, name text)")
    before = project.tree()
    message = project.error(source, sink, transform, env=f"{STRICT}, {env}")
    assert warning in message and "set strict = false" in message and project.tree() == before

    project.run(source, sink, transform, env=env)
    assert caplog.text.count(warning) == 1


def test_one_error_has_all_the_warnings(project):
    message = project.error("Numbers { rwos = 1 }", "Console { limt = 1 }", env=STRICT)
    assert "job.conf:2: source Numbers: unknown option 'rwos'" in message
    assert "job.conf:4: sink Console: unknown option 'limt'" in message


def test_a_warning_about_the_data_stays_a_warning(project, caplog):
    project.write("in/a.csv", "name\ncafé\n".encode("cp1252"))
    project.run("LocalFile { path = in, file_format_type = csv }", parquet_sink(), env=STRICT)
    assert "is not UTF-8" in caplog.text and project.parquet() == [("café",)]


def test_a_warning_about_the_run_stays_a_warning(project, caplog):
    sink = sqlite_sink('query = "insert into t values (?)"')
    project.sql("CREATE TABLE t (n int)")
    run_job(project.job("Numbers { rows = 2 }", sink, env=STRICT), full_refresh=True)
    assert "a full refresh cannot empty its target" in caplog.text
    assert project.sql("SELECT n FROM t") == numbered(2)


def test_a_job_that_is_only_described_may_get_its_variables_later(project):
    job = project.job(ONE_ROW, "Console {}", "Sql { query = \"select '${day}' as day from t\" }", env=STRICT)
    assert plan_job(job, settings=Settings(only_described=True)).warnings == []


def test_a_new_project_is_strict(project):
    assert project.cli("init", "p").returncode == 0
    job = project / "p/jobs/orders.conf"
    job.write_text(job.read_text().replace("data_save_mode", "data_save_mod"))
    with pytest.raises(SeaTunnelError, match="unknown option 'data_save_mod'"):
        run_job(job)
