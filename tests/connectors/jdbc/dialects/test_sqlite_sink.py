import sqlite3
from contextlib import closing

import pytest

from tests.support.project import fixed_rows, sqlite_sink

AB = "a = int, b = string"


def test_a_created_table_keeps_every_value(project):
    fields = 'ok = boolean, f = float, small = "decimal(10, 2)", big = "decimal(38, 18)", at = timestamp, raw = bytes'
    fields += ', list = "array<int>", "x\\"; --" = string, empty = string'
    values = 'true, 3.1, 19.99, "12345678901234567890.123456789012345678", "2024-01-02T03:04:05.5", "AP8=", [1], "007", ""'
    project.run(
        fixed_rows(fields, values), sqlite_sink("table = t, database = ignored, user = u, password = p")
    )
    assert project.sql("SELECT * FROM t") == [
        (
            1,
            3.1,
            19.99,
            "12345678901234567890.123456789012345678",
            "2024-01-02 03:04:05.5",
            b"\0\xff",
            "[1]",
            "007",
            "",
        )
    ]


@pytest.mark.parametrize(
    ("declared", "kind", "value"),
    [
        ("REAL", "double", "NaN"),
        ("REAL", "bigint", 2**53 + 1),
        ("INTEGER", "string", "abc"),
        ("NUMERIC", "string", '"007"'),
        ("NUMERIC", '"decimal(30, 20)"', '"0.12345678901234567891"'),
        ("DECIMAL(30, 20)", '"decimal(30, 20)"', '"0.12345678901234567891"'),
        ("TEXT NOT NULL", "string", "null"),
    ],
)
def test_a_value_that_the_column_would_change_is_named(project, declared, kind, value):
    project.sql(f"CREATE TABLE t (c {declared})")
    assert "column 'c', row 2: " in project.error(fixed_rows(f"c = {kind}", "1", f"{value}"), sqlite_sink())
    assert project.sql("SELECT * FROM t") == []


def test_a_null_key_is_refused(project):
    assert "column 'a', row 1" in project.error(
        fixed_rows(AB, "null, x"), sqlite_sink("table = t, primary_keys = [a]")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("table = t, data_save_mode = ERROR_WHEN_DATA_EXISTS", "already holds data"),
        ("table = u, schema_save_mode = ERROR_WHEN_SCHEMA_NOT_EXIST", "there is no table 'u'"),
        ("table = narrow, schema_save_mode = IGNORE", "the table 'narrow' has no column 'b'"),
        ("table = t, primary_keys = [a]", "no unique index on the key"),
        ("table = t, primary_keys = [c]", "has no column 'c'"),
        ('query = "insert into t (a) values (?)"', "one ? for each of the 2 columns"),
        (
            'table = t, data_save_mode = CUSTOM_PROCESSING, custom_sql = "delete from t; commit"',
            "Remove BEGIN and COMMIT",
        ),
        ("", "is required"),
    ],
)
def test_refusals_change_nothing(project, options, message):
    project.sql("CREATE TABLE narrow (a); CREATE TABLE t (a, b); INSERT INTO t VALUES (0, 'old')")
    before = project.tree()
    assert message in project.error(fixed_rows(AB, "1, x"), sqlite_sink(options))
    assert project.tree() == before


def test_many_writers_and_tables_overwrite_one_target_once(project):
    tables = ", ".join(
        f"{{ row.num = 3, schema {{ table = {name}, fields {{ a = int }} }} }}" for name in "xy"
    )
    for _ in range(2):
        project.run(
            f"FakeSource {{ tables_configs = [{tables}] }}",
            sqlite_sink("table = t, data_save_mode = DROP_DATA"),
            env="parallelism = 12",
        )
        assert project.sql("SELECT count(*) FROM t") == [(72,)]


def test_empty_input_creates_or_empties_the_table(project):
    for rows, count in ((0, 0), (2, 2), (0, 0)):
        project.run(
            f"Numbers {{ rows = {rows} }}",
            sqlite_sink("generate_sink_sql = true, data_save_mode = DROP_DATA"),
        )
        assert project.sql("SELECT count(*) FROM numbers") == [(count,)]


def test_a_locked_database_says_so(project):
    with closing(sqlite3.connect(project / "shop.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        message = project.error(
            "Numbers {}",
            sqlite_sink("table = t, connection_check_timeout_sec = 0.1"),
            env="job.retry.times = 0",
        )
    assert "is locked by another program" in message
