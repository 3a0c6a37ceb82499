"""A value arrives unchanged, or the job names its table, column and row."""

import datetime as dt
import json
from decimal import Decimal

import pytest

from seatunnel_connectors.jdbc.source import reads
from tests.support.project import fixed_rows, parquet_sink

pytestmark = pytest.mark.differs_on_mysql

POSTGRES = {
    "numeric": ["123456789012345678901234567890123456789012345.000000000000000000001", "NaN", "-Infinity"],
    "numeric(10,2)": ["1.50", "NaN"],
    "numeric(100,50)": ["0.1"],
    "real": ["NaN", "Infinity", "3.4028235e38", "1e-45"],
    "float8": ["-Infinity", "0.1", "5e-324", "-0"],
    "date": ["infinity", "0044-03-15 BC", "12000-01-01"],
    "timestamp(3)": ["2024-03-10 02:30:00.123", "-infinity"],
    "timestamptz": ["2024-03-10 02:30:00.551234+02", "0001-01-01 00:00+00"],
    "time": ["24:00", "00:00:00.000001"],
    "timetz": ["10:00+05:45"],
    "interval": ["1 year -2 days 00:00:00.000001", "-1 mon"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "json": ['{"b": 1.000000000000000000001,  "a": 2, "a": 3}', "null"],
    "jsonb": ['{"a": [1e400]}'],
    "int[]": ["{{1,2},{3,4}}", "[0:1]={1,2}"],
    "text[]": [r'{"a,b","\"\\",NULL,"NULL",""}', "{}"],
    "float8[]": ["{NaN,0.1}"],
    "timestamptz[]": ['{"2024-01-01 00:00+02"}'],
    "bytea[]": [r'{"\\x00"}'],
    "mood": ["it's"],
    "mood[]": ["{sad}"],
    "bytea": [r"\x00ff", ""],
    "text": ["\ufeffx", "", "\\.", 'a,"b"\r\nc'],
    "char(3)": ["a"],
    "varchar(3)": ["😀😀😀"],
    "money": ["-1234.56"],
    "inet": ["10.0.0.1/8"],
    "bit varying(5)": ["0101"],
    "int4range": ["[1,5)"],
}
MYSQL = {
    "bigint unsigned": ["18446744073709551615"],
    "tinyint(1)": ["5", "-1"],
    "mediumint unsigned": ["16777215"],
    "decimal(65,30)": ["12345678901234567890123456789012345.123456789012345678901234567891"],
    "float": ["16777216", "0.1", "1.17549435e-38"],
    "double": ["0.1", "1.7976931348623157e308"],
    "bit(1)": ["1", "0"],
    "bit(12)": ["b'101000000001'"],
    "year": ["0", "2155"],
    "date": ["'0000-00-00'", "'2024-02-00'"],
    "datetime(6)": ["'0000-00-00 00:00:00'", "'2024-03-10 02:30:00.000001'"],
    "timestamp(3)": ["'2024-03-10 02:30:00.123'"],
    "time(2)": ["'-838:59:59'", "'24:00:00.01'"],
    "enum('a','it''s','2')": ["'it''s'", "'2'"],
    "set('a','b')": ["'a,b'", "''"],
    "json": ['\'{"a": [1, "é"]}\''],
    "varchar(9) CHARACTER SET latin1": ["'é'", "''", "'NULL'"],
    "text CHARACTER SET utf8mb4": ["'\\\\N'", "'a,''b\"\\r\\n\\0\\\\'", "'😀 '"],
    "binary(2)": ["x'00ff'"],
    "blob": ["x''", "x'5c27ff'"],
    "point": ["POINT(1, 2)"],
}


def fill(db, cases, spell=str):
    columns = ", ".join(f"v{n} {declared} NULL" for n, declared in enumerate(cases))
    rows = (
        f"({row}, {', '.join(spell(v[row]) if row < len(v) else 'NULL' for v in cases.values())})"
        for row in range(5)
    )
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t VALUES {', '.join(rows)}")


def test_a_copy_within_postgres_keeps_native_types(project, pg, new_database):
    pg.sql("CREATE TYPE mood AS ENUM ('sad', 'it''s')")
    fill(pg, POSTGRES, lambda text: f"$${text}$$")
    target = new_database("postgres")
    for _ in ("create", "upsert"):
        project.run(pg.jdbc("table_path = t"), target.jdbc("table = t"))
        assert target.columns("t") == pg.columns("t")
        assert target.rows(columns="t::text") == pg.rows(columns="t::text")


def test_a_copy_within_mysql_keeps_native_types(project, my, new_database):
    fill(my, MYSQL)
    target = new_database(my.kind)
    for _ in ("create", "upsert"):
        project.run(my.jdbc("table_path = t"), target.jdbc("table = t"))
        assert target.columns("t") == my.columns("t")
        assert target.rows(columns="t.*, v4 + 0e0") == my.rows(columns="t.*, v4 + 0e0")


@pytest.mark.server
@pytest.mark.parametrize(("origin", "target"), [("mariadb", "mysql"), ("mysql", "mariadb")])
def test_a_copy_between_mysql_and_mariadb(project, new_database, origin, target):
    origin, target = new_database(origin), new_database(target)
    fill(origin, MYSQL)
    for _ in ("create", "upsert"):
        project.run(origin.jdbc("table_path = t"), target.jdbc("table = t"))
        assert target.rows() == origin.rows()
    # With no key, the stage itself becomes the table.
    project.run(origin.jdbc('query = "select * from t"'), target.jdbc("table = keyless"))
    project.run(origin.jdbc('query = "select * from t"'), target.jdbc("table = keyed, primary_keys = [id]"))
    assert target.columns("keyless")[1:] == target.columns("keyed")[1:]
    assert target.rows("keyless") == target.rows("keyed") == origin.rows()


def test_a_mysql_query_has_the_types_of_its_table(my, rows):
    fill(my, MYSQL)
    by_table = rows(my.jdbc("table_path = t"))
    assert by_table == rows(my.jdbc('query = "select * from t"'))
    assert [by_table[0][f"v{n}"] for n in (0, 1, 4, 6, 9)] == [2**64 - 1, 5, 16777216, True, "0000-00-00"]


def test_keys_indexes_nullability_and_comments_are_created(project, served):
    served.sql(
        "CREATE TABLE s (a int, b varchar(9), c int NOT NULL, d int, PRIMARY KEY (b, a)); CREATE INDEX by_d ON s (d)"
    )
    served.sql("CREATE UNIQUE INDEX by_c ON s (c)")
    if served.kind == "postgres":
        served.sql("COMMENT ON TABLE s IS 'it''s'; COMMENT ON COLUMN s.d IS 'd''s \\ %'")
    else:
        served.sql("ALTER TABLE s COMMENT 'it''s', MODIFY d int COMMENT 'd''s \\\\ %'")
    for name in ("empty", "full"):
        project.run(served.jdbc("table_path = s"), served.jdbc(f"table = {name}"))
        assert served.columns(name) == served.columns("s")
        if served.kind == "postgres":
            indexes = "SELECT indkey_names, indisprimary, indisunique, obj_description(indrelid) FROM pg_index, substring(pg_get_indexdef(indexrelid), '\\(.*') indkey_names WHERE indrelid = '\"{}\"'::regclass ORDER BY 1"
        else:
            indexes = f"SELECT column_name, seq_in_index, non_unique, table_comment FROM information_schema.statistics JOIN information_schema.tables USING (table_schema, table_name) WHERE table_schema = '{served.name}' AND table_name = '{{}}' ORDER BY 1"
        # A source may drop its unique key, so the copy gets a plain index.
        is_plain = {"(c)": False, "c": 1}
        expected = [(a, b, is_plain.get(a, c), d) for a, b, c, d in served.sql(indexes.format("s"))]
        assert served.sql(indexes.format(name)) == expected
        served.sql("DELETE FROM s; INSERT INTO s VALUES (1, 'b', 2, 3)")


def test_no_zone_leaks_in(project, served, monkeypatch):
    zoned, plain = ("timestamptz", "timestamp") if served.kind == "postgres" else ("timestamp", "datetime")
    served.sql(
        f"CREATE TABLE t (zoned {zoned}, plain {plain}); INSERT INTO t VALUES ('2024-03-10 02:30', '2024-03-10 02:30')"
    )
    for variable in ("TZ", "PGTZ"):
        monkeypatch.setenv(variable, "America/New_York")
    project.job(served.jdbc("table_path = t"), f"{parquet_sink()}, {served.jdbc('table = t')}")
    assert project.cli("run", "-c", "job.conf").returncode == 0
    moment = dt.datetime(2024, 3, 10, 2, 30)
    assert project.parquet(columns="epoch(zoned), plain") == [
        (moment.replace(tzinfo=dt.UTC).timestamp(), moment)
    ]
    assert len(served.rows()) == 2 and len(set(served.rows())) == 1


def test_a_special_value_beyond_the_sample_is_named_and_can_be_kept(project, served, rows, monkeypatch):
    monkeypatch.setattr(reads, "SAMPLE_ROWS", 1)
    special = "infinity" if served.kind == "postgres" else "0000-00-00"
    served.sql(
        f"CREATE TABLE t (id int PRIMARY KEY, d date); INSERT INTO t VALUES (7, '2024-01-01'), (8, '{special}')"
    )
    message = project.error(served.jdbc("table_path = t"), "Calling {}")
    assert "table t, column 'd', row 2 (id = 8): " in message and "`text_columns`" in message
    assert [row["d"] for row in rows(served.jdbc("table_path = t, text_columns = [d]"))] == [
        "2024-01-01",
        special,
    ]


def test_an_odd_array_beyond_the_sample_is_named(project, pg):
    pg.sql("CREATE TABLE t (a int[]); INSERT INTO t VALUES ('{1}'), (NULL), ('[0:0]={1}')")
    assert "column 'a', row 3: " in project.error(pg.jdbc("table_path = t, text_columns = []"), "Calling {}")


def test_a_lone_column_keeps_null_empty_and_a_byte_order_mark(pg, rows):
    pg.sql(
        "CREATE TABLE t (c text); INSERT INTO t VALUES ('\ufeffx'), (NULL), (''), ('\\.'), ('NA'), ('007')"
    )
    assert [row["c"] for row in rows(pg.jdbc("table_path = t"))] == ["\ufeffx", None, "", "\\.", "NA", "007"]


def test_values_are_cast_to_the_target_and_never_reinterpreted(project, served):
    served.sql("CREATE TABLE t (a double precision, b bigint, c decimal(9, 2), d text, e date)")
    source = fixed_rows("a = bigint, b = double, c = int, d = int, e = string", '1, 2.0, 3, 4, "2024-01-02"')
    project.run(source, served.jdbc("table = t"))
    assert served.rows() == [(1.0, 2, Decimal(3), "4", dt.date(2024, 1, 2))]


WHOLE_SECOND, FRACTION = "2024-01-01 00:00:00", "2024-01-01 00:00:00.5"
CHANGED = [
    ("smallint", "int", 1, 99999),
    ("bigint", "double", 1, 1.5),
    ("decimal(5, 1)", "double", 1, 0.25),
    ("integer", "string", "1", "00501"),
    ("integer", "string", "1", ""),
    ("varchar(7)", "string", "a", "private!"),
    ("varchar(3)", "string", "a", "abc "),
    ("time(0)", "time", "00:00:00", "00:00:00.5"),
    ("json", "string", "{}", "private"),
]


def assert_refused(project, db, declared, kind, good, bad):
    db.sql(f"CREATE TABLE t (n int, c {declared})")
    source = fixed_rows(
        f"n = int, c = {kind}", *(f"1, {json.dumps(value)}" for value in (good, good, bad, good))
    )
    message = project.error(source, db.jdbc("table = t"))
    # MariaDB's JSON is text with a constraint, which refuses rows and not columns.
    assert ("row 3: " if (db.kind, declared) == ("mariadb", "json") else "column 'c', row 3: ") in message
    assert "private" not in message and "\n" not in message
    assert (db.rows(), db.tables()) == ([], {"t"})


@pytest.mark.parametrize("case", CHANGED, ids=str)
def test_a_value_that_the_column_would_change_is_named(project, served, case):
    assert_refused(project, served, *case)


@pytest.mark.parametrize(
    "case",
    [
        ("text", "string", "a", "private\0"),
        ("uuid", "string", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "private"),
        ("timestamp(0)", "timestamp", WHOLE_SECOND, FRACTION),
        ("numeric(90, 1)", "string", "1.50", "1.55"),
        ("smallint[]", '"array<int>"', [1, 2, 3], [1, 99999]),
    ],
    ids=str,
)
def test_what_postgres_would_change(project, pg, case):
    assert_refused(project, pg, *case)


@pytest.mark.parametrize(
    "case",
    [
        ("double", "double", 1, "NaN"),
        ("double(5, 1)", "double", 1, 0.25),
        ("datetime", "timestamp", WHOLE_SECOND, FRACTION),
        ("timestamp NULL", "timestamp_tz", f"{WHOLE_SECOND}Z", "1960-01-01 00:00:00Z"),
        ("tinytext", "string", "a", "private" * 50),
        ("text CHARACTER SET latin1", "string", "é", "private😀"),
        ("mediumint", "int", 1, 2**24),
        ("char(3)", "string", "a", "a "),
        ("enum('a', 'b')", "string", "a", "2"),
        ("year", "int", 2000, 24),
    ],
    ids=lambda case: case[0],
)
def test_what_mysql_would_change(project, my, case):
    assert_refused(project, my, *case)


def test_bad_rows_of_both_sides_are_set_aside(project, served):
    special = "infinity" if served.kind == "postgres" else "0000-00-00"
    good = "'2024-01-01', '{}'"
    served.sql(
        f"CREATE TABLE s (id int, d date, c text); INSERT INTO s VALUES (1, {good}), (2, '{special}', '{{}}'), (3, NULL, '{'x' * 300}'), (4, {good})"
    )
    served.sql(f"CREATE TABLE t (id int, d date, c {'json' if served.kind == 'postgres' else 'tinytext'})")
    env = "bad_rows { path = rejected, max_count = 2 }"
    computed = 'Sql { query = "select * from dual" }'  # without it, the special date would cross
    project.run(served.jdbc("table_path = s, text_columns = []"), served.jdbc("table = t"), computed, env)
    assert served.rows(columns="id") == [(1,), (4,)]
    rejected = "".join(path.read_text() for path in (project / "rejected").rglob("*") if path.is_file())
    assert special in rejected and "x" * 300 in rejected


SAMPLES = [
    pytest.param(1, id="beyond the sample"),
    pytest.param(9, id="in the sample", marks=pytest.mark.exhaustive),
]


@pytest.mark.exhaustive
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_special_value_of_a_later_run_reaches_a_wider_column(project, served, monkeypatch, sample):
    monkeypatch.setattr(reads, "SAMPLE_ROWS", sample)
    kind, special = ("timestamp", "infinity") if served.kind == "postgres" else ("datetime", "2024-00-00")
    served.sql(f"CREATE TABLE s (id int PRIMARY KEY, a {kind}(0), b date)")
    served.sql(f"CREATE TABLE t (id int PRIMARY KEY, a {kind}(6), b {kind}(0))")
    columns = served.columns("t")
    for script in (
        f"INSERT INTO s VALUES (1, '2024-01-01', '2024-01-01'), (2, '{special}', '{special}')",
        "UPDATE s SET a = '2025-01-01', b = '2025-01-01'",
    ):
        served.sql(script)
        project.run(served.jdbc("table_path = s"), served.jdbc("table = t"))
        assert served.sql("SELECT count(*) FROM s JOIN t USING (id, a, b)") == [(2,)]
    assert served.columns("t") == columns


def test_a_time_that_travels_as_text_is_not_rounded(project, served):
    kind = "timestamp" if served.kind == "postgres" else "datetime"
    served.sql(f"CREATE TABLE s (c {kind}(3)); INSERT INTO s VALUES ('{WHOLE_SECOND}'), ('{FRACTION}')")
    served.sql(f"CREATE TABLE t (c {kind}(0))")
    message = project.error(served.jdbc("table_path = s, text_columns = [c]"), served.jdbc("table = t"))
    assert "column 'c', row 2 of those that reached sink Jdbc: the column keeps 0 digits" in message


def test_an_enums_empty_value_is_kept_and_hides_no_other_fault(project, my):
    my.sql("CREATE TABLE s (e enum('a'), n int); INSERT IGNORE INTO s VALUES ('wrong', 1), ('a', 2)")
    my.sql("CREATE TABLE t (e enum('b', 'a'), n mediumint)")
    job = my.jdbc("table_path = s"), my.jdbc("table = t, schema_save_mode = IGNORE")
    project.run(*job)
    assert my.rows(columns="n, e") == [(1, ""), (2, "a")]
    my.sql(f"INSERT IGNORE INTO s VALUES ('wrong', {2**24})")
    assert "column 'n', row 3 of those that reached sink Jdbc: " in project.error(*job)


@pytest.mark.parametrize(("asked", "day"), [("convertToNull", None), ("ROUND", dt.date(1, 1, 1))])
def test_the_url_says_what_a_zero_date_is_read_as(project, my, asked, day):
    my.sql("CREATE TABLE s (id int, d date NOT NULL); INSERT INTO s VALUES (1, 0), (2, '2024-01-02')")
    project.run(my.jdbc("table_path = s", url=f"{my.url}?zeroDateTimeBehavior={asked}"), my.jdbc("table = t"))
    assert my.rows() == [(1, day), (2, dt.date(2024, 1, 2))]
    wrong = my.jdbc("table_path = s", url=f"{my.url}?zeroDateTimeBehavior=null")
    assert "Make it CONVERT_TO_NULL" in project.error(wrong, "Calling {}")


def test_text_that_is_not_utf8_is_named(project, pg, new_database):
    pg.server.sql(f"DROP DATABASE {pg.name}")
    pg.server.sql(f"CREATE DATABASE {pg.name} ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    pg.sql(
        r"CREATE TABLE t (id int PRIMARY KEY, c text); INSERT INTO t VALUES (7, E'\303\251'), (8, E'\351')"
    )
    target = new_database("postgres")
    job = pg.jdbc("table_path = t"), target.jdbc("table = t")
    assert "column 'c', row 2 (id = 8): the text is not UTF-8" in project.error(*job)
    project.run(*job, env="bad_rows { path = rejected }")
    assert target.rows() == [(7, "é")]


def odd_dates(database):
    """A script's start that lets the database take them, and dates that Arrow cannot hold."""
    if database.kind == "postgres":
        return "", ["infinity", "-infinity", "12000-01-01", "0044-03-15 BC"]
    return "SET sql_mode = 'ALLOW_INVALID_DATES';", ["0000-00-00", "2024-02-31", "2024-00-05"]


@pytest.mark.parametrize("sample", SAMPLES)
def test_odd_dates_come_and_go_behind_a_cursor(project, served, monkeypatch, sample):
    monkeypatch.setattr(reads, "SAMPLE_ROWS", sample)
    lax, dates = odd_dates(served)
    moment, instant = ("timestamp", "timestamptz") if served.kind == "postgres" else ("datetime", "timestamp")
    served.sql(f"CREATE TABLE s (id int, d date, z {instant}(3), m {moment}, PRIMARY KEY (id, d, z))")
    when = "'2024-01-01 01:02:03.5'"
    odd = ", ".join(f"({n}, '{day}', {when}, '{day}')" for n, day in enumerate(dates, 3))
    source = served.jdbc("table_path = s, cursor_column = id, detect_deletes = true")
    for script in (
        f"INSERT INTO s VALUES (1, '2024-01-01', {when}, {when}), (2, '2024-01-01', {when}, NULL)",
        f"{lax} INSERT INTO s VALUES {odd}",
        "DELETE FROM s WHERE id = 2",
        "DELETE FROM s WHERE id IN (3, 4)",
    ):
        served.sql(script)
        project.run(source, served.jdbc("table = t"))
        shown = "id, CONCAT_WS('|', d, z, m)"
        assert served.rows("t", shown) == served.rows("s", shown)


def test_text_for_an_impossible_day_is_still_refused(project, my):
    my.sql("CREATE TABLE s (d text); INSERT INTO s VALUES ('2024-02-31'); CREATE TABLE t (d date)")
    for sink in ("table = t, schema_save_mode = IGNORE", 'query = "INSERT INTO t VALUES (?)"'):
        assert "row 1" in project.error(my.jdbc("table_path = s"), my.jdbc(sink))
    assert my.rows() == []


@pytest.mark.parametrize("computed", ["to_date(c, 'YYYY')", "now() AT TIME ZONE c"])
def test_an_error_of_a_postgres_query_quotes_no_value(project, pg, computed):
    pg.sql("CREATE TABLE s (c text); INSERT INTO s VALUES ('qzqz')")
    message = project.error(pg.jdbc(f'query = "SELECT {computed} AS d FROM s"'), "Console {}")
    assert "job.conf:2" in message and "qzqz" not in message
