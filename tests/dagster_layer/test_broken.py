import dagster as dg
import pytest

from seatunnel_dagster import build_definitions
from tests.dagster_layer.driving import Driver
from tests.dagster_layer.reading import files, graph
from tests.support.project import FAILING_ASSERT, parquet_sink, watched

OUT = dg.AssetKey("out")
ENVS = [
    'dagster { schedule = "0 * * * *", group = lake, verify {} }',
    "job.mode = STREAMING",
    "dagster.fan_out = true",
]


def mistype(file):
    file.write_text(file.read_text().replace("sink {", "sink {{"))


def shape(definitions):
    jobs = definitions.resolve_all_job_defs()
    steps = {
        job.name: sorted(map(str, job.graph.iterate_node_handles())) for job in jobs if job.name[0] != "_"
    }
    checks = definitions.resolve_asset_graph().asset_check_keys
    return steps, checks, {one.name for one in (*(definitions.schedules or ()), *(definitions.sensors or ()))}


@pytest.mark.parametrize("env", ENVS)
def test_a_broken_job_keeps_its_assets_and_steps_and_fails_with_the_file_and_line(project, history, env):
    job = project.job(watched(), f"{FAILING_ASSERT}, {parquet_sink()}", env=env)
    project.job(files("out"), parquet_sink("next"), name="reader")
    before, edges = shape(build_definitions(project.folder)), graph(project.folder)
    mistype(job)
    for _ in range(2):  # a load while it is broken forgets nothing
        definitions = build_definitions(project.folder)
    assert shape(definitions) == before
    assert graph(project.folder) == {**edges, "broken_jobs/job_conf": []}
    asset = definitions.resolve_asset_graph().get(OUT)
    assert asset.is_materializable and "broken" in asset.kinds and "job.conf:4" in asset.description

    driver = Driver(project, history)
    assert not driver.run().success
    assert "job.conf:4" in driver.check().description


def test_a_run_that_was_configured_before_the_typo_still_gets_the_reason(project, history):
    job = project.job('Numbers { rows = "${rows:1}" }', parquet_sink())
    build_definitions(project.folder)
    mistype(job)
    config = {"ops": {"job__sync": {"config": {"variables": {"rows": 2}, "full_refresh": True}}}}
    result = Driver(project, history).run(run_config=config)
    assert "job.conf:4" in result.failure_data_for_node("job__sync").user_failure_data.description


def test_a_broken_job_gives_way_to_one_that_has_taken_its_asset(project):
    job = project.job("Numbers {}", parquet_sink())
    build_definitions(project.folder)
    mistype(job)
    project.job("Numbers {}", parquet_sink(), name="successor")
    assert graph(project.folder) == {"numbers": [], "out": ["numbers"], "broken_jobs/job_conf": []}
    assert "broken" not in build_definitions(project.folder).resolve_asset_graph().get(OUT).kinds


def test_the_outline_has_no_secret_and_a_damaged_one_is_passed_over(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / ".cache"))
    job = project.job("Numbers { password = open-sesame }", parquet_sink())
    build_definitions(project.folder)
    [outline] = (project / ".cache").rglob("*.json")
    assert "out" in outline.read_text() and "sesame" not in outline.read_text()
    outline.write_text('{"format"')
    mistype(job)
    assert graph(project.folder) == {"broken_jobs/job_conf": []}


def test_a_warning_about_the_job_file_is_on_its_assets(project):
    project.job("Numbers {}", parquet_sink(), env='dagster.schedul = "0 * * * *"')
    asset = build_definitions(project.folder).resolve_asset_graph().get(OUT)
    assert "warnings" in asset.kinds
    assert "job.conf:1" in asset.description and "Did you mean 'schedule'?" in asset.description
