import dagster as dg
import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_dagster import build_definitions
from tests.dagster_layer.driving import Driver
from tests.dagster_layer.reading import files
from tests.support.project import numbered, parquet_sink, watched

FOLLOWS = "dagster.on_upstream_change = true"
NOTHING, DUE = "No upstream asset has changed.", "upstream change"


@pytest.fixture
def follower(project, history):
    project.job(watched("incremental = true, settle_seconds = 0"), parquet_sink("landed"), name="land")
    project.job(files("landed"), parquet_sink(options="data_save_mode = DROP_DATA"), env=FOLLOWS)
    project.drop("a.csv", [0])
    return Driver(project, history)


def test_it_runs_once_for_a_change_and_not_for_an_idle_load(project, follower):
    assert follower.tick() == NOTHING
    follower.run("land")
    assert (follower.tick(), follower.tick()) == (DUE, NOTHING)
    follower.run()
    follower.run("land")
    assert follower.tick() == NOTHING
    project.drop("b.csv", [1])
    follower.run("land")
    follower.run("land")
    assert follower.tick() == DUE
    assert follower.run().success and project.parquet() == numbered(2)


def test_a_commit_that_dagster_has_not_heard_of_counts_at_the_next_load(project, follower):
    follower.run("land")
    follower.run()
    project.drop("b.csv", [1])
    run_job(project / "land.conf")
    follower.run("land")
    assert follower.tick() == DUE


def test_a_change_that_was_loaded_already_launches_nothing(project, follower):
    assert dg.materialize(follower.definitions().assets, instance=follower.instance).success
    assert follower.tick() == NOTHING
    project.drop("b.csv", [1])
    follower.run("land")
    follower.run()
    assert follower.tick() == NOTHING


def test_a_change_waits_for_the_jobs_own_run_and_is_not_forgotten(follower):
    follower.instance.report_runless_asset_event(dg.AssetMaterialization("landed"))
    run = follower.instance.create_run_for_job(follower.definitions().resolve_job_def("job"))
    assert follower.tick() == f"Run {run.run_id} is NOT_STARTED."
    follower.instance.report_run_failed(run)
    assert follower.tick() == DUE


@pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")
def test_it_follows_a_dependency_that_was_added_to_the_definitions(follower, monkeypatch):
    def add_model(spec):
        return spec.merge_attributes(deps=["model"]) if spec.key == dg.AssetKey("out") else spec

    linked = follower.definitions().map_asset_specs(func=add_model)
    monkeypatch.setattr(follower, "definitions", lambda: linked)
    follower.instance.report_runless_asset_event(dg.AssetMaterialization("model"))
    assert follower.tick() == DUE


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("job.mode = STREAMING", "a stream runs whenever"),
        ("dagster.partitions { every = day, start = 2026-01-01 }", "which partition"),
    ],
)
def test_it_is_refused_where_it_means_nothing(project, env, message):
    project.job("Numbers {}", parquet_sink(), env=f"{FOLLOWS}, {env}")
    with pytest.raises(SeaTunnelError, match=message):
        build_definitions(project.folder, strict=True)
