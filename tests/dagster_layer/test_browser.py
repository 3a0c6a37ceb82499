"""The examples, as a new user sees them in the Dagster UI."""

import re

import pytest

from tests.servers.chromium import need_chromium, open_page
from tests.support.dagster_dev import copy_examples, running_ui

pytestmark = [pytest.mark.server, pytest.mark.timeout(900)]
PATIENCE_MS = 60_000


@pytest.fixture
def page(project):
    need_chromium()
    copy_examples(project)
    with running_ui(project.folder) as url, open_page(url, viewport={"width": 1600, "height": 1400}) as page:
        page.set_default_timeout(PATIENCE_MS)
        yield page


def row_of(page, *texts):
    rows = page.get_by_role("row")
    for text in texts:
        rows = rows.filter(has_text=text)
    return rows.first


def test_from_the_graph_to_a_materialized_asset_a_schedule_and_a_sensors_run(project, page):
    from playwright.sync_api import expect

    page.goto("/asset-groups")
    edges = page.locator("path[marker-end]")
    expect(edges).to_have_count(2, timeout=PATIENCE_MS)
    page.keyboard.press("Alt+KeyE")  # opens the three groups
    expect(edges).to_have_count(7, timeout=PATIENCE_MS)
    page.locator("foreignObject").get_by_text("late_deliveries").first.wait_for()

    page.goto("/assets/data/lake/deliveries")
    page.get_by_role("button", name="Materialize", exact=True).click()
    page.get_by_text(re.compile("Launched run")).wait_for()
    page.get_by_role("link", name="View", exact=True).click()
    page.get_by_text("Success", exact=True).wait_for()

    page.goto("/assets/data/lake/deliveries")
    [(rows,)] = project.parquet("examples/data/lake/deliveries", "count(*)")
    page.get_by_text("Row count", exact=True).locator("..").get_by_text(f"{rows:,}").wait_for()
    row_of(page, "promised_on", "date", "From data/drops/deliveries.promised_on").wait_for()
    page.get_by_text("Open land_deliveries.conf").first.wait_for()
    page.get_by_text(re.compile("At 06:30 AM")).wait_for()

    page.get_by_role("tab", name="Checks").click()
    page.get_by_text("assert_min_row").first.click()
    page.get_by_text("MIN_ROW 1.").wait_for()
    page.get_by_text("Passed", exact=True).wait_for()

    page.goto("/automation")
    page.get_by_role("link", name="land_deliveries_schedule").wait_for()
    page.get_by_role("link", name="watch_returns_sensor").wait_for()

    page.goto("/runs")
    row_of(page, "watch_returns_sensor", "Success").wait_for()
    assert project.parquet("examples/data/lake/returns", "count(*)") == [(25,)]
