"""The asset check that compares a target with its source."""

import dagster as dg
import pytest

from seatunnel_core import SeaTunnelError
from seatunnel_dagster import build_definitions
from tests.dagster_layer.reading import checks, execute
from tests.support.project import sqlite_sink

SOURCE = 'Jdbc { url = "jdbc:sqlite:shop.db", cursor_column = id, %s }'
LISTED = SOURCE % "table_list = [{ table_path = t }, { table_path = u }]"
SINK = sqlite_sink("generate_sink_sql = true", "copy.db")
NIGHTLY = 'dagster.verify.schedule = "0 3 * * *"'


@pytest.fixture(autouse=True)
def shop(project):
    for table in "tu":
        project.sql(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY); INSERT INTO {table} VALUES (1), (2)")


def test_it_has_a_schedule_of_its_own_and_does_not_run_with_a_load(project):
    project.job(LISTED, SINK, env=NIGHTLY)
    definitions = build_definitions(project.folder)
    schedule = definitions.resolve_schedule_def("job_verify_schedule")
    assert (schedule.cron_schedule, schedule.job_name) == ("0 3 * * *", "job_verify")
    assert schedule.default_status is dg.DefaultScheduleStatus.RUNNING
    for job in (definitions.resolve_job_def("job"), definitions.resolve_implicit_global_asset_job_def()):
        result = job.execute_in_process()
        assert checks(result) and "matches_source" not in {name for _, name in checks(result)}


def test_damage_fails_and_lag_passes(project):
    project.run(LISTED, SINK, env=NIGHTLY)
    project.sql("DELETE FROM t WHERE id = 1", "copy.db")
    project.sql("INSERT INTO u VALUES (3)")
    damaged, lagging = execute(project, "job_verify").get_asset_check_evaluations()
    assert (damaged.passed, damaged.severity) == (False, dg.AssetCheckSeverity.ERROR)
    assert "1 missing (damage): id = 1" in damaged.description
    assert (lagging.passed, lagging.metadata["rows_lag"].value) == (True, 1)

    job = build_definitions(project.folder).resolve_job_def("job_verify")
    one = job.get_subset(asset_check_selection={dg.AssetCheckKey(lagging.asset_key, "matches_source")})
    assert list(checks(one.execute_in_process()).values()) == [True]


@pytest.mark.exhaustive
def test_an_asset_for_a_pattern_covers_its_tables(project):
    project.run(SOURCE % 'table_path = ".*", use_regex = true', SINK, env="dagster.verify {}")
    project.sql("DELETE FROM u WHERE id = 1", "copy.db")
    [result] = execute(project, "job_verify").get_asset_check_evaluations()
    assert (result.passed, result.metadata["rows_compared"].value) == (False, 4)


def test_it_is_there_only_if_asked_for(project):
    project.job(LISTED, SINK)
    assert [job.name for job in build_definitions(project.folder).jobs] == ["job"]
    with pytest.raises(SeaTunnelError, match="cron expression"):
        project.plan(LISTED, SINK, env="dagster.verify.schedule = nightly")
