"""The examples, as a new user sees them in the Dagster UI, with that user's mistakes."""

import re
import subprocess
import sys

import pytest

from tests.servers.chromium import need_chromium, open_page
from tests.support.dagster_dev import copy_examples, environment_in, running_ui

pytestmark = [pytest.mark.server, pytest.mark.timeout(900)]
PATIENCE_MS = 240_000
RETURNS, DELIVERIES = "/assets/data/lake/returns", "/assets/data/lake/deliveries"
BAD_RETURN = "examples/data/drops/returns/bad.json"


def edit(project, job, old, new):
    file = project / f"examples/jobs/{job}.conf"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.fixture
def page(project):
    """After `make demo`, and some edits."""
    need_chromium()
    copy_examples(project)
    demo = [sys.executable, "examples/demo.py"]
    subprocess.run(demo, cwd=project.folder, env=environment_in(project.folder), check=True)
    project.write(BAD_RETURN, '{"order_id": "seven"}')
    project.write("examples/data/drops/returns/later.json", '{"order_id": 7}')
    edit(project, "watch_returns", "dagster {", "dagster { min_interval_seconds = 10,")
    edit(project, "land_shop", "schedule", "schedul")
    edit(project, "mirror_shop", "Iceberg {", "Icebreg {")
    edit(project, "refine", 'schedule = "15 * * * *"', "on_upstream_change = true")
    with running_ui(project.folder) as url, open_page(url, viewport={"width": 1600, "height": 1400}) as page:
        page.set_default_timeout(PATIENCE_MS)
        yield page


def sees(page, *texts):
    for text in texts:
        page.get_by_text(text).first.wait_for()


def comes_to_show(page, path, text):
    """Opens a page until it has the text, since not every part of the UI refreshes itself."""
    from playwright.sync_api import TimeoutError

    for _ in range(PATIENCE_MS // 8000):
        page.goto(path)
        try:
            return page.get_by_text(text).first.wait_for(timeout=8000)
        except TimeoutError:
            continue
    pytest.fail(f"{path} never showed {text}: {page.inner_text('body')}")


def check(asset, name):
    return f"{asset}?view=checks&checkDetail={name}"


def launch(page, button, outcome):
    # The toast that links to the run may be gone before a slow machine can click it.
    with page.expect_response(
        lambda reply: "launchPipelineExecution" in (reply.request.post_data or "")
    ) as sent:
        page.get_by_role("button", name=re.compile(f"{button}$")).click()
    page.goto(f"/runs/{sent.value.json()['data']['launchPipelineExecution']['run']['id']}")
    page.get_by_text(outcome, exact=True).wait_for()


def test_the_ui_tells_the_truth_about_each_example(project, page):
    """One test, since the UI is slow to start."""
    see_the_graph_and_the_demos_runs(page)
    see_a_warning_and_a_broken_job(page)
    see_a_stream_fail(page)
    (project / BAD_RETURN).unlink()
    materialize_and_see_the_next_job_follow(project, page)
    break_a_rule(project, page)
    see_the_stream_recover(project, page)
    materialize_after_a_typo(project, page)


def see_the_graph_and_the_demos_runs(page):
    from playwright.sync_api import expect

    page.goto("/asset-groups")
    edges = page.locator("path[marker-end]")
    expect(edges).to_have_count(3, timeout=PATIENCE_MS)
    page.keyboard.press("Alt+KeyE")  # opens the groups
    expect(edges).to_have_count(11, timeout=PATIENCE_MS)
    page.locator("foreignObject").get_by_text("late_deliveries").first.wait_for()
    page.goto("/locations/definitions.py/jobs/land_shop/runs")
    page.get_by_text("Success", exact=True).wait_for()


def see_a_warning_and_a_broken_job(page):
    page.goto("/assets/data/lake/orders")
    sees(page, "The job file has warnings", re.compile(r"land_shop\.conf:3.*Did you mean 'schedule'"))
    page.goto("/assets/data/warehouse/main/orders")
    sees(page, "This job cannot be loaded", re.compile(r"mirror_shop\.conf:15.*Did you mean 'Iceberg'"))
    comes_to_show(page, check("/assets/data/warehouse/main/orders", "sync_is_healthy"), "Failing since")


def see_a_stream_fail(page):
    comes_to_show(page, RETURNS, "Failed in")
    sees(page, "It is a stream")
    for path in ("/jobs/watch_returns", "/sensors/watch_returns_sensor"):
        page.locator(f'a[href*="{path}"]').first.wait_for()
    comes_to_show(page, check(RETURNS, "sync_is_healthy"), re.compile("Failing since .* The lag is 2 files"))
    sees(page, "bad.json line 1", "goes on by itself")


def materialize_and_see_the_next_job_follow(project, page):
    page.goto(DELIVERIES)
    launch(page, "Materialize", "Success")
    page.goto(DELIVERIES)
    [(rows,)] = project.parquet("examples/data/lake/deliveries", "count(*)")
    page.get_by_text("Row count", exact=True).locator("..").get_by_text(f"{rows:,}").wait_for()
    column = re.compile(r"promised_on\s*date\s*From data/drops/deliveries\.promised_on")
    page.get_by_role("row").filter(has_text=column).wait_for()
    page.get_by_role("row").filter(has_text=re.compile(r"bottleneck.* s of ")).wait_for()
    sees(page, "Open land_deliveries.conf", re.compile("At 06:30 AM"))
    comes_to_show(page, "/runs?q[]=tag:dagster/sensor_name=refine_sensor", "Success")


def break_a_rule(project, page):
    rows = "order_id,courier,postcode,promised_on,delivered_on\n" + ",van,1,2025-03-06,2025-03-05\n" * 3
    project.write("examples/data/drops/deliveries/late.csv", rows)
    page.goto(DELIVERIES)
    launch(page, "Materialize", "Failure")
    page.goto(check(DELIVERIES, "assert_column_order_id"))
    page.get_by_role("row").filter(has_text=re.compile(r"failing_rows\s*3$")).wait_for()
    sees(page, "The asset is as it was", "first_failing_rows")
    launch(page, "Execute", "Failure")
    page.goto(check(DELIVERIES, "assert_column_order_id"))
    sees(page, "Only a load judges it anew", "3 rows break the rule NOT_NULL", "late.csv line 2")
    page.goto(check(DELIVERIES, "assert_min_row"))
    page.get_by_text("Passed", exact=True).wait_for()


def see_the_stream_recover(project, page):
    comes_to_show(page, check(RETURNS, "sync_is_healthy"), "The lag is 0 files")
    page.get_by_text("Passed", exact=True).wait_for()
    assert project.parquet("examples/data/lake/returns", "count(*)") == [(26,)]
    page.goto("/locations/definitions.py/jobs/watch_returns")
    launch(page, "Materialize", "Success")


def materialize_after_a_typo(project, page):
    edit(project, "land_deliveries", "parallelism = 2", "parallelism = two")
    page.goto(DELIVERIES)
    launch(page, "Materialize", "Failure")
    page.goto(check(DELIVERIES, "sync_is_healthy"))
    sees(page, re.compile(r"land_deliveries\.conf:3: env: the option 'parallelism' is wrong"))
