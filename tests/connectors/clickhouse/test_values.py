"""Types and values, read and written."""

import datetime as dt
import json
from decimal import Decimal

import pytest

from tests.connectors.clickhouse.databases import TREE
from tests.support.project import fixed_rows

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("clickhouse")]


def test_the_servers_own_types_are_read_and_copied(db, project, rows):
    values = {
        "UInt64": ("18446744073709551615", Decimal(2**64 - 1)),
        "UInt8": ("255", 255),
        "Int128": ("-1234567890123456", "-1234567890123456"),
        "Nullable(UInt256)": ("1234567890123456", "1234567890123456"),
        "Date": ("'2149-06-06'", dt.date(2149, 6, 6)),
        "DateTime": ("'2024-03-10 02:30:00'", dt.datetime(2024, 3, 10, 2, 30)),
        "DateTime64(2, 'Asia/Tokyo')": (
            "'2024-01-01 09:00:00.25'",
            dt.datetime(2024, 1, 1, 0, 0, 0, 250000, dt.UTC),
        ),
        "LowCardinality(Nullable(String))": ("NULL", None),
        "FixedString(3)": ("'ab'", "ab\0"),
        "Enum8('a' = 1, 'it\\'s, (b)' = 2)": ("2", "it's, (b)"),
        "UUID": ("'00000000-0000-0000-0000-00000000000a'", "00000000-0000-0000-0000-00000000000a"),
        "IPv4": ("'127.0.0.1'", "127.0.0.1"),
        "IPv6": ("'2001:db8::12:345'", "2001:db8::12:345"),
        "Array(Nullable(Date))": ("['2020-01-02', NULL]", [dt.date(2020, 1, 2), None]),
        "Map(String, Array(UInt16))": ("map('k', [65535])", [("k", [65535])]),
        "Tuple(`a b` Int8, c Tuple(String, Bool))": (
            "(1, ('x', true))",
            {"a b": 1, "c": {"1": "x", "2": True}},
        ),
    }
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(values))
    row = ", ".join(sql for sql, _ in values.values())
    db.sql(f"CREATE TABLE $.a ({columns}) ENGINE = Memory", f"INSERT INTO $.a VALUES ({row})")
    assert [list(r.values()) for r in rows(db.block("table_path = a"))] == [[v for _, v in values.values()]]
    project.run(db.block("table_path = a"), db.block('table = "${table_name}_copy"'))
    assert db.sql("SELECT * FROM $.a_copy") == db.sql("SELECT * FROM $.a")


def test_nested_values_and_odd_names_get_a_new_table(db, project):
    fields = 'id = int, "a`b\\\\ \'c" = "array<string>", m = "map<string, int>", r = { a = int, b = string }'
    source = fixed_rows(fields, '1, ["a", null], { k = null }, [1, null]')
    project.run(source, db.block('table = t, table_engine = "ReplacingMergeTree ORDER BY id"'))
    assert db.sql("SELECT * FROM $.t") == [(1, ["a", None], {"k": None}, {"a": 1, "b": None})]
    assert db.sql("SELECT name FROM system.columns WHERE database = '$' AND position = 2") == [("a`b\\ 'c",)]


@pytest.mark.parametrize(
    ("column", "kind", "good", "bad"),
    [
        ("Int8", "int", "1", "300"),
        ("UInt32", "int", "1", "-1"),
        ("Int32", "int", "1", "null"),
        ("Nullable(Int32)", "string", '"1"', '""'),
        ("Decimal(5, 1)", '"decimal(5, 2)"', "1.5", "1.55"),
        ("Date", "date", '"2020-01-01"', '"1969-12-31"'),
        ("DateTime", "timestamp", '"2020-01-01 00:00:00"', '"2020-01-01 00:00:00.5"'),
        ("DateTime64(1)", "timestamp", '"2020-01-01 00:00:00.5"', '"2020-01-01 00:00:00.55"'),
        ("DateTime('America/New_York')", "timestamp", '"2024-03-10 01:30:00"', '"2024-03-10 02:30:00"'),
        ("DateTime('America/New_York')", "timestamp", '"2040-03-11 01:30:00"', '"2040-03-11 02:30:00"'),
        ("Nullable(UUID)", "string", "null", "nonsense"),
        ("Nullable(Enum8('a' = 1))", "string", "a", "b"),
        ("Array(Int8)", '"array<int>"', "[1]", "null"),
        ("Array(Int8)", '"array<int>"', "[1]", "[1, 200]"),
    ],
)
def test_a_value_that_the_server_would_change_is_refused(db, project, column, kind, good, bad):
    db.sql(f"CREATE TABLE $.t (id Int32, v {column}) {TREE}")
    error = project.error(fixed_rows(f"id = int, v = {kind}", f"1, {good}", f"2, {bad}"), db.block())
    assert "column 'v', row 2" in error
    assert (db.ids(), db.tables()) == ([], ["t"])


def test_wall_times_are_in_the_servers_zone(db, project, rows):
    zone = 'server_time_zone = "America/New_York"'
    times = [
        "2024-07-01 12:00:00.000000",
        "2040-07-01 12:07:00.500000",
        None,
        "2299-01-01 12:00:00.000000",
    ]
    project.run(fixed_rows("at = timestamp", *map(json.dumps, times)), db.block(f"table = t, {zone}"))
    assert db.sql("SELECT toString(at, 'America/New_York') FROM $.t") == [(at,) for at in times]
    read = rows(db.block(f"table_path = t, {zone}"))
    assert read == [{"at": at and dt.datetime.fromisoformat(at)} for at in times]


@pytest.mark.parametrize("form", ["at", "map('k', [at])"])
def test_a_time_with_too_many_nanoseconds_is_a_bad_row(db, project, form):
    times = "SELECT toDateTime64(arrayJoin(['2024-01-01', '2299-01-01']), 7) AS at"
    error = project.error(db.block(f'sql = "SELECT {form} AS v FROM ({times})"'), "Console {}")
    assert "column 'v', row 2: the time is out of range" in error


def test_bytes_in_a_text_column_are_a_bad_row(db, project):
    error = project.error(db.block("sql = \"SELECT arrayJoin(['a', unhex('ff')]) AS s\""), "Console {}")
    assert "column 's', row 2" in error and "binary_columns" in error
