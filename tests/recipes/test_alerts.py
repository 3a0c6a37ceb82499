import json
import os
import time

import dagster as dg
import pytest
from dagster._core.definitions.freshness import FreshnessState, FreshnessStateChange

from seatunnel_dagster.execution.history import check_history
from tests.recipes.following import definitions_of, save_files
from tests.support.project import wait_until
from tests.support.web_server import WebServer

CLICKS = dg.AssetKey(["lake", "clicks"])


@pytest.fixture
def history():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.mark.slow
def test_the_recipe(project, history, monkeypatch):
    save_files(project, "recipes/alerts.md")
    definitions, cursors = definitions_of(project), [None]
    job = definitions.resolve_job_def("clicks")

    def tick(name):
        context = dg.build_sensor_context(
            history, cursors[-1] if name == "alerts" else None, definitions=definitions
        )
        return definitions.resolve_sensor_def(name).evaluate_tick(context)

    def alerts():
        webhook.requests.clear()
        cursors.append(tick("alerts").cursor)
        return [json.loads(request.body)["text"] for request in webhook.requests]

    def recover():
        assert job.execute_in_process(instance=history).success
        assert alerts() == ["lake/clicks is healthy again."]

    with WebServer() as webhook:
        monkeypatch.setenv("ALERT_URL", webhook.url)
        project.write("clicks/bad.json", '{"id": "seven"}')
        wait_until(lambda: not job.execute_in_process(instance=history, raise_on_error=False).success)
        [failure] = alerts()
        assert failure.startswith("lake/clicks: **Failing since") and alerts() == []
        (project / "clicks/bad.json").unlink()
        recover()

        for number in range(101):
            os.utime(project.write(f"clicks/{number}.json", '{"id": 1}'), (0, 0))
        wait_until(
            lambda: (
                tick("clicks_sensor") and not check_history(history, CLICKS, "sync_is_healthy").result.passed
            )
        )
        assert "The lag is 101 files" in alerts()[0]
        recover()

        history.report_run_failed(history.create_run_for_job(job))
        tick("clicks_sensor")
        assert "was killed" in alerts()[0]
        recover()

        # As Dagster's daemon reports it.
        history.report_runless_asset_event(
            FreshnessStateChange(
                key=CLICKS,
                new_state=FreshnessState.FAIL,
                previous_state=FreshnessState.PASS,
                state_change_timestamp=time.time(),
            )
        )
        assert alerts() == ["lake/clicks: It has not been loaded for too long."]
