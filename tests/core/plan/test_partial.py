import shutil

import pytest

from seatunnel_dagster import build_definitions
from tests.support.project import parquet_sink

CONTINUE = "on_table_error = continue"
OVERWRITE = parquet_sink("out/${table_name}", "data_save_mode = DROP_DATA")


def source(options=""):
    tables = (
        f"{{ path = {t}, file_format_type = csv, schema {{ table = {t}, fields {{ n = int }} }} }}"
        for t in "abc"
    )
    return f"LocalFile {{ tables_configs = [{', '.join(tables)}], {options} }}"


def fill(project, value, name="1.csv"):
    for table in "abc":
        project.write(f"{table}/{name}", f"{value}\n")


def outputs(project):
    return [[n for (n,) in project.parquet(f"out/{table}")] for table in "abc"]


@pytest.fixture(autouse=True)
def earlier_load(project):
    fill(project, 1)
    project.run(source(), OVERWRITE, name="_earlier")
    fill(project, 2)


def test_by_default_one_failed_table_publishes_nothing(project):
    project.write("b/1.csv", "x\n")
    project.error(source(), OVERWRITE)
    assert outputs(project) == [[1], [1], [1]]


def test_the_other_tables_commit_and_the_run_still_fails_naming_each_failure(project):
    project.write("b/1.csv", "3\nx\n")
    shutil.rmtree(project / "c")
    message = project.error(source(), OVERWRITE, env=CONTINUE)
    assert message.startswith("Failed: c, b. Committed: a (1 rows).")
    assert "there is no file or folder" in message and "1.csv line 2" in message
    assert (outputs(project), project.staging()) == ([[2], [1], [1]], [])


def test_a_table_that_fails_at_the_gate_is_left_out(project):
    rule = "Assert { rules { tables_configs = [{ table_path = b, row_rules = [{ rule_type = MIN_ROW, rule_value = 2 }] }] } }"
    assert "Failed: b." in project.error(source(), f"{OVERWRITE}, {rule}", env=CONTINUE)
    assert outputs(project) == [[2], [1], [2]]


def test_a_failed_table_keeps_its_position(project):
    parts = (source("incremental = true, settle_seconds = 0"), OVERWRITE)
    project.run(*parts)
    fill(project, 3, "2.csv")
    project.write("b/2.csv", "x\n")
    project.error(*parts, env=CONTINUE)
    project.write("b/2.csv", "3\n")
    assert project.run(*parts, env=CONTINUE).read == {"a": 0, "b": 1, "c": 0}
    assert outputs(project) == [[2, 3]] * 3


def test_the_first_overwrite_of_an_incremental_load_covers_every_table(project):
    parts = (source("incremental = true, settle_seconds = 0"), OVERWRITE)
    project.write("b/1.csv", "x\n")
    project.error(*parts, env=CONTINUE)
    project.write("b/1.csv", "2\n")
    project.run(*parts, env=CONTINUE)
    assert outputs(project) == [[2]] * 3


def test_tables_that_overwrite_one_target_fail_together(project):
    project.write("b/1.csv", "x\n")
    assert "Committed" not in project.error(
        source(), parquet_sink("out/a", "data_save_mode = DROP_DATA"), env=CONTINUE
    )
    assert outputs(project)[0] == [1]


def test_under_dagster_the_run_is_red_and_only_committed_tables_materialize(project):
    project.write("b/1.csv", "x\n")
    job = build_definitions(project.job(source(), OVERWRITE, env=CONTINUE)).resolve_job_def("job")
    result = job.execute_in_process(raise_on_error=False)
    assert not result.success
    assert [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()] == [
        "out/a",
        "out/c",
    ]
