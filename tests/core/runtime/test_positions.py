"""A position, and the filter that it was reached with."""

import pytest

from seatunnel_core import run_job
from seatunnel_core.cli.state import show_state
from seatunnel_core.plan.building.planner import plan_job
from tests.support.project import numbered, parquet_sink, watched

ORDERS = "CREATE TABLE o (n INTEGER PRIMARY KEY, region TEXT)"


def add_orders(project, numbers):
    rows = ", ".join(f"({n}, '{'us' if n % 2 else 'eu'}')" for n in numbers)
    project.sql(f"INSERT INTO o VALUES {rows}")


def orders(reading):
    return f'Jdbc {{ url = "jdbc:sqlite:shop.db", cursor_column = n, {reading} }}'


@pytest.mark.parametrize(
    "reading",
    [
        "table_path = o, where_condition = \"where region = '${region}'\"",
        "query = \"select * from o where n >= 0 and region = '${region}'\"",
    ],
)
def test_each_value_of_a_filter_has_its_own_position(project, reading, caplog):
    project.sql(ORDERS)
    sink = parquet_sink(options="data_save_mode = DROP_DATA")  # which still applies only once
    for start in (0, 10):
        add_orders(project, range(start, start + 10))
        for region in ("eu", "us", "eu"):
            project.run(orders(reading), sink, variables={"region": region})
        assert project.parquet(columns="n") == numbered(start + 10)
    assert "filter" not in caplog.text
    assert b"'us'" not in (project / ".seatunnel/state.db").read_bytes()


@pytest.fixture
def by_region(project):
    """A job that has loaded the regions `eu` and `us`, each to a position of its own."""
    project.sql(ORDERS)
    add_orders(project, range(70, 80))
    source = orders("table_path = o, where_condition = \"where region = '${region}'\"")
    for region in ("eu", "us"):
        project.run(source, parquet_sink(), variables={"region": region})
    return project / "job.conf"


def test_state_show_gives_the_position_for_the_value_that_it_is_asked_about(by_region, capsys):
    show_state(plan_job(by_region, {"region": "eu"}))
    own, other = [line for line in capsys.readouterr().out.splitlines() if "position of" in line]
    assert "78" in own and "another value" not in own
    assert "79" in other and "another value" in other


def test_a_full_refresh_of_one_value_has_the_others_loaded_again(project, by_region, caplog):
    run_job(by_region, variables={"region": "eu"}, full_refresh=True)
    assert "other values" in caplog.text and project.parquet(columns="DISTINCT region") == [("eu",)]
    run_job(by_region, variables={"region": "us"})
    assert project.parquet(columns="n") == [(n,) for n in range(70, 80)]


@pytest.mark.parametrize(("env", "warns"), [("", True), ("job.shared_position = true", False)])
def test_filters_that_may_overlap_share_a_position(project, caplog, env, warns):
    project.sql(ORDERS)
    add_orders(project, range(10))
    source = orders('table_path = o, where_condition = "where n < ${until}"')
    for until in (5, 10):
        project.run(source, parquet_sink(), env=env, variables={"until": until})
    assert project.parquet(columns="n") == numbered(10)
    assert ("reached with another filter" in caplog.text) == warns


def test_a_variable_that_filters_nothing_leaves_the_position_alone(project, caplog):
    project.sql(ORDERS)
    source = orders("query = \"select n, '${day}' as day from o where n >= 0\"")
    for day in (0, 1):
        add_orders(project, [day])
        project.run(source, parquet_sink(), variables={"day": day})
    assert project.parquet() == [(0, "0"), (1, "1")] and "filter" not in caplog.text


def test_a_file_that_a_pattern_hides_for_a_while_is_not_read_again(project):
    project.drop("eu.csv", [0])
    project.drop("us.csv", [1])
    source = watched('incremental = true, settle_seconds = 0, file_filter_pattern = "${region}.*"')
    for region in ("eu", "us", "eu"):
        project.run(source, parquet_sink(), variables={"region": region})
    assert project.parquet() == numbered(2)


def test_a_table_that_has_started_its_numbers_again_is_warned_of(project, caplog):
    project.sql(ORDERS)
    add_orders(project, range(10))
    for _ in range(2):
        project.run(orders("table_path = o"), parquet_sink())
    assert not caplog.text
    project.sql("DELETE FROM o")
    add_orders(project, range(3))
    project.run(orders("table_path = o"), parquet_sink())
    assert "every row of table o is before its position, 9" in caplog.text


def test_a_position_that_has_served_all_values_stays_shared(project, caplog):
    project.sql(ORDERS)
    add_orders(project, range(10))
    for condition in ("1 = 1", "region = 'eu'", "region = 'us'"):
        caplog.clear()
        project.run(orders(f'table_path = o, where_condition = "where {condition}"'), parquet_sink())
    assert project.parquet(columns="n") == numbered(10) and "reached with another filter" in caplog.text
