"""The numbers on a materialization."""

import pytest

from tests.dagster_layer.reading import execute, metadata, values
from tests.support.project import fixed_rows, parquet_sink, sqlite_sink

SHOP = 'Jdbc {{ url = "jdbc:sqlite:shop.db", table_list = [{{ table_path = a }}, {{ table_path = b }}], {} }}'
OVERWRITE = "data_save_mode = DROP_DATA"


@pytest.fixture
def shop(project):
    for table in "ab":
        project.sql(
            f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO {table} VALUES (1, 1), (2, 2)"
        )


def load(project, key):
    return values(metadata(execute(project))[key])


@pytest.mark.parametrize(
    ("reading", "writing", "sizes"),
    [
        ("", OVERWRITE, [2, 3, 3]),
        ("", "table_mode = mirror", [2, 3, 3]),
        ("", "table_mode = history", [None, None, None]),
        ("", "", [None, None, None]),
        ("cursor_column = v", "", [None, None, None]),
        ("cursor_column = v", OVERWRITE, [2, None, None]),
        ("cursor_column = v", "table_mode = mirror", [2, None, None]),
    ],
)
def test_the_row_count_is_the_tables_size_or_is_left_out(project, shop, reading, writing, sizes):
    project.job(SHOP.format(reading), sqlite_sink(f"generate_sink_sql = true, {writing}", "copy.db"))
    found = []
    for change in ("SELECT 1", "INSERT INTO a VALUES (3, 3)", "SELECT 1"):
        project.sql(change)
        found.append(load(project, "copy/a").get("dagster/row_count"))
        assert found[-1] is None or [(found[-1],)] == project.sql("SELECT count(*) FROM a", "copy.db")
    assert found == sizes


def test_rows_that_may_replace_each_other_give_no_row_count(project):
    project.job(fixed_rows("id = int", 1, 1), sqlite_sink(f"table = t, primary_keys = [id], {OVERWRITE}"))
    assert "dagster/row_count" not in load(project, "shop/t")


def test_changes_are_counted_by_kind(project):
    changes = (
        "1, 1",
        "2, 2",
        "3, 3",
        ("UPDATE_BEFORE", "1, 1"),
        ("UPDATE_AFTER", "1, 5"),
        ("DELETE", "2, 2"),
    )
    project.job(fixed_rows("id = int, v = int", *changes), sqlite_sink("table = t, primary_keys = [id]"))
    found = load(project, "shop/t")
    assert [found[f"rows_{kind}"] for kind in ("inserted", "updated", "deleted")] == [3, 1, 1]


def test_a_cursors_rows_are_not_called_inserts_where_they_may_be_updates(project, shop):
    project.job(
        SHOP.format("cursor_column = v, detect_deletes = true"), sqlite_sink("table_mode = mirror", "copy.db")
    )
    load(project, "copy/a")
    project.sql("UPDATE a SET v = 9 WHERE id = 1; DELETE FROM a WHERE id = 2")
    found = load(project, "copy/a")
    assert (found["rows_upserted"], found["rows_deleted"], "rows_inserted" in found) == (1, 1, False)


def test_an_asset_has_its_own_position_and_the_runs_times(project, shop):
    project.job(SHOP.format("cursor_column = v"), parquet_sink("lake/${table_name}"))
    found = load(project, "lake/a")
    assert found["position"] == "Jdbc: a: v up to 2"
    assert found["seconds_starting"] > 0 and " s of " in found["bottleneck"]
    assert sorted(line.split()[1] for line in found["slowest_tables"].splitlines()[2:]) == ["a", "b"]
