import dagster as dg
import pytest

from tests.dagster_layer.driving import Driver
from tests.dagster_layer.reading import checks, failed_checks, values
from tests.support.project import parquet_sink

FILES = "LocalFile { path = in, file_format_type = csv }"
RULES = """Assert { rules { row_rules = [{ rule_type = MIN_ROW, rule_value = 1 }],
  field_rules = [{ field_name = id, field_value = [{ rule_type = NOT_NULL }] }] } }"""
BROKEN = {("out", "assert_column_id"), ("out", "sync_is_healthy")}


@pytest.fixture
def broken(project, history):
    """A job that has loaded once, and then met three rows with no id."""
    project.job(FILES, f"{RULES}, {parquet_sink(options='data_save_mode = DROP_DATA')}")
    project.write("in/a.csv", "id,name\n1,a\n2,b\n")
    driver = Driver(project, history)
    assert driver.run().success
    project.write("in/b.csv", "id,name\n,c\n3,d\n,e\n,f\n")
    result = driver.run()
    assert (len(checks(result)), failed_checks(result)) == (5, BROKEN)
    return driver


def execute_checks(driver):
    selection = dg.AssetSelection.all_asset_checks()
    assets = driver.definitions().assets
    return dg.materialize(assets, selection=selection, instance=driver.instance, raise_on_error=False)


def test_a_broken_rule_tells_how_many_rows_where_and_what_to_do(project, broken):
    check = broken.check("assert_column_id")
    found = values(check.metadata)
    assert found["failing_rows"] == 3
    assert all(f"b.csv line {line}" in found["first_failing_rows"] for line in (2, 4, 5))
    assert "The asset is as it was" in check.description and "Correct the rows" in check.description
    assert project.parquet() == [(1, "a"), (2, "b")]


def test_a_rule_stays_broken_until_a_load_meets_it(project, broken):
    for _ in range(2):
        assert failed_checks(execute_checks(broken)) == BROKEN
    assert broken.check("assert_column_id").description.count("Only a load judges it anew") == 1

    (project / "in").rename(project / "away")
    assert failed_checks(broken.run()) == BROKEN
    (project / "away").rename(project / "in")

    (project / "in/b.csv").unlink()
    without_checks = dg.AssetSelection.assets("out").without_checks()
    assert dg.materialize(broken.definitions().assets, selection=without_checks, instance=broken.instance)
    assert failed_checks(execute_checks(broken)) == set()
