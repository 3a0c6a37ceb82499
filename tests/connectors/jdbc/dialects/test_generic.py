"""The SQLAlchemy dialect, on the servers that we have."""

import datetime as dt
from decimal import Decimal

import pytest

from tests.connectors.jdbc.databases import values
from tests.servers.base import free_port
from tests.support.project import FAILING_ASSERT, fixed_rows

pytestmark = pytest.mark.server
AB = "a = int, b = string"
DRIVERS = {"postgres": "postgresql+psycopg", "mariadb": "mariadb+pymysql"}


@pytest.fixture(params=DRIVERS)
def general(request, new_database):
    db = new_database(request.param)
    db.url = f"{DRIVERS[db.kind]}://{db.server.host}:{db.server.port}/{db.name}"
    return db


def test_values_go_in_and_come_back(project, general, rows):
    fields = 'i = bigint, f = double, d = "decimal(30, 10)", "s %:x" = string, b = bytes, day = date, t = time, at = timestamp'
    row = '9223372036854775807, 0.1, "12345678901234567890.0123456789", "a:b %s", "AP8=", "2024-01-02", "03:04:05", "2024-01-02T03:04:05.000001"'
    project.run(fixed_rows(fields, row, ", ".join(["null"] * 8)), general.jdbc("table = t"))
    expected = [2**63 - 1, 0.1, Decimal("12345678901234567890.0123456789"), "a:b %s", b"\0\xff"]
    expected += [dt.date(2024, 1, 2), dt.time(3, 4, 5), dt.datetime(2024, 1, 2, 3, 4, 5, 1)]
    assert [list(row.values()) for row in rows(general.jdbc("table_path = t"))] == [expected, [None] * 8]
    assert list(general.sql("SELECT * FROM t WHERE i > 0")[0][:6]) == expected[:6]
    query = "query = \"select i, d from t where '5%' like '5%' and i > 0\""
    assert rows(general.jdbc(query)) == [{"i": expected[0], "d": str(expected[2])}]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("primary_keys = [a]", [(1, "new"), (3, "x"), (4, "x")]),
        ("primary_keys = [a], data_save_mode = DROP_DATA", [(1, "new"), (4, "x")]),
        (
            "query = \"insert into t values (:a + 10, concat(cast(:b as varchar(3)), ':c%'))\"",
            [(1, "old"), (2, "x"), (3, "x"), (11, "new:c%"), (12, "x:c%"), (14, "x:c%")],
        ),
    ],
)
def test_changes_are_published_only_on_success(project, general, options, expected):
    old = [(1, "old"), (2, "x"), (3, "x")]
    general.sql(f"CREATE TABLE t (a INTEGER PRIMARY KEY, b TEXT); INSERT INTO t VALUES {values(old)}")
    source, sink = (
        fixed_rows(AB, "1, new", ("DELETE", "2, x"), "4, x"),
        general.jdbc(f"table = t, {options}"),
    )
    project.error(source, f"{sink}, {FAILING_ASSERT}")
    assert general.rows() == old
    project.run(source, sink)
    assert (general.rows(), general.tables()) == (expected, {"t"})


def test_a_value_that_comes_back_changed_is_named(project, general):
    general.sql("CREATE TABLE t (n INTEGER, c TIME(0))")
    source = fixed_rows("n = int, c = time", '1, "00:00:01"', '2, "00:00:01.5"')
    assert "column 'c', row 2: the database would not give" in project.error(
        source, general.jdbc("table = t")
    )


def test_a_kill_after_the_commit_repeats_nothing_and_splits_read_it_back(project, general, rows):
    project.job("Numbers { incremental = true }", general.jdbc("table = t"))
    project.cli("run", "-c", "job.conf", fault=("after:database_commit", "kill"))
    assert (project / "fired").exists() and project.cli("run", "-c", "job.conf").returncode == 0
    read = rows(general.jdbc("table_path = t, partition_column = n, partition_num = 3"), name="back")
    assert sorted(row["n"] for row in read) == list(range(100))


@pytest.mark.parametrize("general", ["mariadb"], indirect=True)
def test_a_marker_that_outlives_a_rollback_fails_the_run(project, general):
    columns = "scope VARCHAR(200), token BIGINT, epoch BIGINT, format INTEGER"
    general.sql(f"CREATE TABLE _seatunnel_commits ({columns}) ENGINE = MyISAM")
    assert "has kept a trial load" in project.error(fixed_rows(AB, "1, x"), general.jdbc("table = t"))


def test_refusals_show_no_secret(project, general):
    general.sql("CREATE TABLE t (n INTEGER)")
    for source, expected in (
        (general.jdbc("table_path = t", password="marker"), "cannot connect"),
        (
            general.jdbc("table_path = t", url=f"oracle+oracledb://u:marker@127.0.0.1:{free_port()}/x"),
            "pip install oracledb",
        ),
    ):
        message = project.error(source, "Calling {}")
        assert expected in message and "marker" not in message


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("general", "native", "given", "expected"),
    [
        ("postgres", "interval", "'1 year 2 mons'", "1 year 2 mons"),
        ("postgres", "json", "'1.10000000000000000001'", "1.10000000000000000001"),
        ("postgres", "jsonb", "'null'", "null"),
        ("postgres", "jsonb", "'[true]'", "[true]"),
        ("mariadb", "FLOAT", "16777216", 16777216.0),
        ("mariadb", "FLOAT", "0.1", 0.1),
    ],
    indirect=["general"],
)
def test_the_driver_changes_no_value(general, rows, native, given, expected):
    general.sql(f"CREATE TABLE t (v {native}); INSERT INTO t VALUES ({given})")
    assert rows(general.jdbc("table_path = t")) == [{"v": expected}]
    assert rows(general.jdbc('query = "SELECT v FROM t"'), name="query") == [{"v": expected}]


@pytest.mark.exhaustive
@pytest.mark.parametrize("general", ["mariadb"], indirect=True)
def test_keys_that_a_collation_takes_for_one_are_not_merged(project, general):
    message = project.error(fixed_rows(AB, "1, x", "2, X"), general.jdbc("table = t, primary_keys = [b]"))
    assert "row 2: a constraint refuses it" in message


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_a_key_is_found_in_a_table_with_its_own_character_set(project, new_database, kind):
    db = new_database(kind)
    db.url = f"mysql+pymysql://{db.server.host}:{db.server.port}/{db.name}"
    db.sql("CREATE TABLE t (a INT, b VARCHAR(9) PRIMARY KEY) CHARSET latin1; INSERT INTO t VALUES (1, 'é')")
    project.run(fixed_rows(AB, '2, "é"'), db.jdbc("table = t, primary_keys = [b]"))
    assert db.rows() == [(2, "é")]
