"""Each table has a position of its own."""

import pytest

from seatunnel_core import run_job
from tests.support.project import parquet_sink, sqlite_sink

COPY = sqlite_sink("generate_sink_sql = true", "copy.db")
MIRROR = sqlite_sink("table_mode = mirror", "copy.db")
LAKE = parquet_sink("lake/${table_name}")


def shop(options=""):
    return f'Jdbc {{ url = "jdbc:sqlite:shop.db", table_path = ".*", use_regex = true, cursor_column = n, {options} }}'


def create(project, *tables):
    for table in tables:
        project.sql(
            f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO {table} VALUES (1, 1), (2, 2)"
        )


def read(report):
    return {table.rpartition(".")[2]: rows for table, rows in report.read.items() if rows}


@pytest.fixture(autouse=True)
def two_tables(project):
    create(project, "a", "b")


@pytest.mark.parametrize("sink", [COPY, MIRROR, LAKE], ids=["copy", "mirror", "lake"])
def test_a_table_comes_and_goes_with_no_repair(project, sink):
    def listing(*tables):
        entries = ", ".join(f"{{ table_path = {table} }}" for table in tables)
        return f'Jdbc {{ url = "jdbc:sqlite:shop.db", cursor_column = n, table_list = [{entries}] }}'

    assert read(project.run(listing("a"), sink)) == {"a": 2}
    assert read(project.run(listing("a", "b"), sink)) == {"b": 2}
    project.sql("INSERT INTO a VALUES (3, 3); INSERT INTO b VALUES (3, 3)")
    assert read(project.run(listing("b"), sink)) == {"b": 1}
    assert read(project.run(listing("a", "b"), sink)) == {"a": 1}


def test_one_table_is_loaded_or_refreshed_alone(project):
    job = project.job(shop(), f"{COPY}, {LAKE}")
    run_job(job)
    project.sql(
        "INSERT INTO a VALUES (3, 3); INSERT INTO b VALUES (3, 3); DELETE FROM a WHERE id = 1; DELETE FROM b WHERE id = 1"
    )
    assert project.cli("run", "-c", "job.conf", "--table", "a").returncode == 0
    assert (project.parquet("lake/a", "id"), project.parquet("lake/b", "id")) == (
        [(1,), (2,), (3,)],
        [(1,), (2,)],
    )
    assert project.cli("run", "-c", "job.conf", "--table", "a", "--full-refresh").returncode == 0
    assert read(run_job(job)) == {"b": 1}
    for table, ids in {"a": [(2,), (3,)], "b": [(1,), (2,), (3,)]}.items():
        assert (
            project.parquet(f"lake/{table}", "id") == project.sql(f"SELECT id FROM {table}", "copy.db") == ids
        )


def test_a_name_that_no_table_has_is_refused(project):
    project.job(shop(), COPY)
    result = project.cli("run", "-c", "job.conf", "--table", "c")
    assert result.returncode and "'c'" in result.stderr and "Traceback" not in result.stderr


def test_one_cursor_is_rewound(project):
    job = project.job(shop(), MIRROR)
    run_job(job)
    command = "state", "set", "-c", "job.conf", "--table", "b", "--cursor"
    refused = project.cli(*command, "yesterday")
    assert refused.returncode and "job.conf:2" in refused.stderr and "like 2" in refused.stderr
    assert read(run_job(job)) == {}
    assert project.cli(*command, "2").returncode == 0
    assert [read(run_job(job)) for _ in range(2)] == [{"b": 1}, {}]


def test_each_table_has_its_own_cursor_filter_key_and_columns(project):
    create(project, "tmp_1")
    project.sql(
        "CREATE TABLE c (code TEXT, at INTEGER, secret TEXT); INSERT INTO c VALUES ('x', 1, 's'), ('y', 2, 's')"
    )
    source = shop("""exclude_tables = ["tmp_.*"], per_table = [{ table = b, cursor_column = null },
        { table = c, cursor_column = at, where_condition = "where at > 1", primary_keys = [code], exclude_columns = [secret] }]""")
    assert read(project.run(source, MIRROR)) == {"a": 2, "b": 2, "c": 1}
    project.sql("DELETE FROM b WHERE id = 1; UPDATE c SET at = 3 WHERE code = 'y'")
    assert read(project.run(source, MIRROR)) == {"b": 1, "c": 1}
    assert [project.sql(f"SELECT * FROM {table}", "copy.db") for table in "bc"] == [[(2, 2)], [("y", 3)]]


def test_a_per_table_block_that_matches_nothing_stops_the_job(project):
    message = project.error(shop("per_table = [{ table = aa, cursor_column = id }]"), MIRROR)
    assert "job.conf:2" in message and "'aa'" in message and not (project / "copy.db").exists()


def test_a_mirror_is_read_again_when_the_rows_behind_its_cursor_would_differ(project):
    project.run(shop(), MIRROR)
    project.sql("ALTER TABLE a ADD filled INTEGER DEFAULT 7; ALTER TABLE b ADD blank INTEGER")
    assert read(project.run(shop(), MIRROR)) == {"a": 2}
    assert project.sql("SELECT filled, blank FROM a JOIN b USING (id)", "copy.db") == [(7, None)] * 2
    project.sql("ALTER TABLE a DROP filled")
    project.run(shop('where_condition = "where id > 1"'), MIRROR)
    assert project.sql("SELECT * FROM a", "copy.db") == [(2, 2)]


def test_a_delete_that_a_failed_run_found_arrives_with_the_next(project):
    job = project.job(shop("detect_deletes = true"), MIRROR)
    run_job(job)
    project.sql("DELETE FROM a WHERE id = 1")
    assert project.cli("run", "-c", "job.conf", fault=("before:decide", "kill")).returncode
    project.sql("INSERT INTO a VALUES (3, 3); DELETE FROM b WHERE id = 2")
    run_job(job)
    assert [project.sql(f"SELECT id FROM {table}", "copy.db") for table in "ab"] == [[(2,), (3,)], [(1,)]]


def test_a_filter_after_a_cursor_gets_a_warning(project, caplog):
    project.run(shop(), MIRROR, 'Sql { query = "select * from dual where id > 1" }')
    assert "stays in the target as it was" in caplog.text
