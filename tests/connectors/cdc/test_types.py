"""The snapshot and the log give the same value for every type."""

import json
import random
from functools import partial

import pyarrow as pa
import pytest

from tests.connectors.cdc.mirror import TABLE
from tests.connectors.jdbc.dialects.test_types import MYSQL, POSTGRES, fill

pytestmark = pytest.mark.server

# With no value that needs `text_columns`, so that the typed path is taken.
POSTGRES_PLAIN = {
    "boolean": ["t", "f"],
    "smallint": ["-32768"],
    "numeric(38,10)": ["-0.0000000001", "1234567890123456789012345678.5"],
    "numeric(60,2)": ["1"],
    "date": ["0001-01-01", "9999-12-31"],
    "time": ["23:59:59.999999", "00:00"],
    "timestamp": ["2024-03-10 02:30:00.000001"],
    "timestamptz": ["1969-12-31 23:59:59.5+05:45"],
    "int[]": ["{1,NULL}", "{}"],
    "boolean[]": ["{t,f}"],
    "numeric(5,2)[]": ["{1.5}"],
    "date[]": ["{2024-01-01}"],
    "timestamptz[]": ['{"2024-01-01 00:00+02"}'],
    "varchar(5)[]": ['{"é ","{","a\nb"}'],
    "char(3)[]": ["{a}"],
    "money": ["-1234567.89", "0"],
    "positive": ["1.50"],
}
MYSQL_PLAIN = {
    "tinyint": ["-128"],
    "year": ["1901"],
    "smallint unsigned": ["65535"],
    "mediumint": ["-8388608"],
    "int(5) unsigned zerofill": ["42"],
    "decimal(10,0)": ["-9999999999", "0"],
    "decimal(18,9)": ["-0.000000001", "999999999.999999999"],
    "decimal(4,4)": ["-0.5"],
    "float(7,2)": ["1.25"],
    "date": ["'1000-01-01'", "'9999-12-31'"],
    "time": ["'23:59:59'"],
    "time(5)": ["'00:00:00.00001'"],
    "datetime": ["'2024-03-10 02:30:00'"],
    "datetime(1)": ["'9999-12-31 23:59:59.9'"],
    "timestamp(6)": ["'1970-01-01 00:00:01.000001'", "'2038-01-19 03:14:07'"],
    "bit(64)": ["18446744073709551615"],
    "linestring": ["ST_GeomFromText('LINESTRING(0 0, 1 1)')"],
    "char(255) CHARACTER SET utf8mb4": ["'😀 '", "repeat('é', 255)"],
    "varchar(300) CHARACTER SET latin1": ["_latin1 x'8081e9'"],
    "varchar(5) CHARACTER SET gbk": ["'名前'"],
    "char(5) CHARACTER SET utf16": ["'a😀'"],
    "enum('é','a\\\\b') CHARACTER SET latin1": ["'é'", "2"],
    "binary(3)": ["x'010000'"],
    "varbinary(3)": ["x'0000'"],
    "longblob": ["repeat('x', 70000)"],
    "tinytext": ["''"],
}
MYSQL_ODD = {
    "time(1)": ["'-00:00:00.1'", "'-01:02:03.4'"],
    "time(6)": ["'-00:00:01.000001'"],
    "timestamp(2)": ["0"],
}
MARIADB = {
    "uuid": ["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a00'", "'6ccd780c-baba-1026-9564-5b8c656024db'"],
    "inet6": ["'::ffff:10.0.0.0'", "'2001:db8::'"],
    "inet4": ["'10.0.0.0'"],
    "varchar(3) COLLATE utf8mb4_uca1400_ai_ci": ["'x'"],
    "text UNIQUE": ["'hashed'"],
    "text COMPRESSED": ["repeat('é', 500)", "'short'", "''"],
    "varchar(255) COMPRESSED CHARACTER SET latin1": ["repeat('a', 255)", "'é'", "''"],
    "varchar(63) COMPRESSED CHARACTER SET utf8mb4": ["repeat('😀', 63)"],
    "varbinary(254) COMPRESSED": ["repeat(x'00', 254)"],
    "longblob COMPRESSED": ["repeat('x', 70000)"],
}


def both_ways(mirror, received, options=""):
    """Reads the table by snapshot, and then the same rows from the log."""
    mirror.log_whole_rows()
    mirror.sync(options, sink="Calling {}")
    mirror.sql("UPDATE t SET id = id + 1000")
    mirror.sync(options, sink="Calling {}")
    snapshot, logged = (
        pa.Table.from_batches(b.data for b in received if (b.kinds is None) == is_copy)
        for is_copy in (True, False)
    )
    after = logged.take(list(range(1, len(logged), 2)))
    assert len(snapshot) == len(after) > 0
    for name in snapshot.column_names[1:]:
        assert repr(after[name].to_pylist()) == repr(snapshot[name].to_pylist()), name


@pytest.mark.parametrize(
    ("cases", "options"), [(POSTGRES, 'text_columns = ["*"]'), (POSTGRES_PLAIN, "")], ids=["odd", "plain"]
)
def test_postgres(pg, received, cases, options):
    pg.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'it''s'); CREATE DOMAIN positive AS numeric(5,2) CHECK (VALUE > 0)"
    )
    fill(pg.origin, cases, lambda text: "'" + text.replace("'", "''") + "'")
    both_ways(pg, received, options)


@pytest.mark.parametrize(
    ("cases", "options"),
    [(MYSQL | MYSQL_ODD, 'text_columns = ["*"]'), (MYSQL_PLAIN, "")],
    ids=["odd", "plain"],
)
@pytest.mark.differs_on_mysql
def test_mysql(my, received, cases, options):
    fill(my.origin, cases)
    both_ways(my, received, options)


def _drawn(chance, low, high):
    """SQL for a number from `low` to `high` that varies with `seq`, and is sometimes NULL."""
    number = f"CAST(CONV(LEFT(MD5(seq + {chance.randrange(10**9)}), 15), 16, 10) AS SIGNED)"
    return f"IF(seq % {chance.randrange(7, 40)} = 0, NULL, {low} + {number} % {high - low + 1})"


@pytest.mark.server("mariadb")
@pytest.mark.parametrize("rows", [300, 34_000])  # numpy reuses a large array, where it copies a small one
def test_drawn_values_from_a_binlog(new_mirror, received, rows):
    mirror, drawn = new_mirror("mariadb"), partial(_drawn, random.Random(rows))

    def moment(first, seconds, digits):
        return f"TIMESTAMP '{first}' + INTERVAL {drawn(1, seconds * 10**digits)} * {10 ** (6 - digits)} MICROSECOND"

    cases = {"decimal(12,2)": f"{drawn(1 - 10**12, 10**12 - 1)} / 100"}
    cases["timestamp(6) NULL"] = moment("1970-01-01 00:00:01", 2**31 - 2, 6)
    if rows < 1000:
        for digits in range(7):
            cases[f"datetime({digits})"] = moment("0001-01-01 00:00:00", 9990 * 365 * 86400, digits)
            ticks = 3_000_000 * 10**digits
            cases[f"time({digits})"] = f"SEC_TO_TIME({drawn(-ticks, ticks)} * {10**-digits:.{digits}f})"
        for precision, scale in [(1, 0), (9, 9), (10, 1), (20, 10), (38, 0), (65, 30)]:
            sign, digits = f"ELT({drawn(1, 2)}, '', '-')", f"LPAD({drawn(0, 10**17)}, 65, '0987')"
            whole = f"RIGHT({digits}, {drawn(0, precision - scale)})"
            cases[f"decimal({precision},{scale})"] = (
                f"CONCAT({sign}, 0, {whole}, '.', RIGHT({digits}, {scale}))"
            )
        cases["mediumint"] = drawn(-(2**23), 2**23 - 1)
        cases["int unsigned"] = drawn(0, 2**32 - 1)
        cases["date"] = f"FROM_DAYS({drawn(366, 3_652_424)})"
        for native in ("varbinary(255)", "varbinary(256)", "mediumblob"):
            cases[native] = f"REPEAT(x'ff', {drawn(0, 255)})"
    columns = ", ".join(f"v{number} {native}" for number, native in enumerate(cases))
    mirror.sql(
        f"CREATE TABLE t (id INT PRIMARY KEY, {columns}); "
        f"INSERT INTO t SELECT seq * 2000, {', '.join(cases.values())} FROM seq_1_to_{rows}"
    )
    both_ways(mirror, received, 'text_columns = ["*"]')


def test_drawn_changes_from_pgoutput(pg):
    """Runs of changes that mix every kind of tuple, with large values that some updates leave out."""
    chance = random.Random(5)
    for table in ("t", "whole"):
        pg.sql(f"CREATE TABLE {table} (large TEXT, id INT PRIMARY KEY, small BYTEA)")
        pg.sql(f"ALTER TABLE {table} ALTER large SET STORAGE EXTERNAL")
    pg.log_whole_rows("whole")
    both = "table-names = [t, whole]"
    pg.sync(tables=both)
    statements = []
    for number in range(600):
        table, some = chance.choices(["t", "whole"], [4, 1])[0], f"id % 11 = {chance.randrange(11)}"
        large = chance.choice(["NULL", "''", "'u'", f"repeat('{number % 10}', 3000)"])
        small = chance.choice(["NULL", "''", "'tnu'", r"'\x00ff'"])
        statements += chance.choices(
            [
                f"INSERT INTO {table} VALUES ({large}, {number}, {small})",
                f"UPDATE {table} SET small = {small} WHERE {some}",
                f"UPDATE {table} SET large = {large} WHERE {some}",
                f"UPDATE {table} SET id = id + 1000 WHERE {some}",
                f"DELETE FROM {table} WHERE {some}",
            ],
            [10, 2, 1, 1, 1],
        )
    pg.sql("; ".join(statements))
    pg.sync(tables=both)
    pg.assert_equal("t", "whole")


@pytest.mark.server("mariadb")
def test_mariadbs_own(new_mirror, received):
    mirror = new_mirror("mariadb")
    fill(mirror.origin, MARIADB)
    mirror.sql("ALTER TABLE t ADD unseen INT INVISIBLE DEFAULT 3, ADD twice INT AS (unseen * 2) VIRTUAL")
    both_ways(mirror, received)
    assert received[-1].data["unseen"][0].as_py() == 3


@pytest.mark.server("mysql")
def test_mysqls_binary_json(new_mirror, received):
    mirror, chance = new_mirror("mysql"), random.Random(3)
    doubles = [
        chance.choice([1, -1.5, chance.random()]) * 10.0**power for power in [*range(-20, 25), 300, -300]
    ]
    documents = [
        json.dumps(document)
        for document in (
            [*doubles, 0.0, -0.0],
            [None, True, False, -1, 65535, -(2**31), 2**32, 2**64 - 1, {}, []],
            {"b": {"": 'é😀"\\\n\x01\x7f/'}, "aa": ["x" * 70_000, 70_000]},
            "text",
            None,
        )
    ]
    mirror.sql("CREATE TABLE t (id INT PRIMARY KEY, j JSON)")
    with mirror.origin.server.connect(mirror.origin.name) as connection:
        connection.cursor().executemany("INSERT INTO t VALUES (%s, %s)", list(enumerate(documents)))
    mirror.sql(
        """INSERT INTO t VALUES (9, JSON_ARRAY(1.50, -0.001, DATE '2024-01-02', TIME '-25:00:01.5',
        TIMESTAMP '2024-01-02 03:04:05', CAST(repeat('x', 99) AS BINARY)))"""
    )
    both_ways(mirror, received)


@pytest.mark.differs_on_mysql
def test_a_value_beyond_arrow_is_named_and_can_be_kept(mirror):
    mirror.sql(f"{TABLE}; ALTER TABLE t ADD day DATE; INSERT INTO t VALUES (1, 'a', '2024-01-01')")
    mirror.sync()
    mirror.sql(f"INSERT INTO t VALUES (2, 'b', '{'infinity' if mirror.is_postgres else '0000-00-00'}')")
    message = mirror.error(transform='Sql { query = "select * from dual" }')
    assert "column 'day', a change near" in message and "(id = 2)" in message and "`text_columns`" in message
    mirror.sync("text_columns = [day]")
    as_text = "id, day::text" if mirror.is_postgres else "id, CAST(day AS CHAR)"
    assert mirror.target.rows(columns=as_text) == mirror.origin.rows(columns=as_text)


def test_values_beyond_arrow_cross_between_equal_databases(mirror):
    if mirror.is_postgres:
        columns, plain = "a date, b timestamptz, c numeric(5,2), d date[]", "'2024-01-01', now(), 1, '{}'"
        odd = "'0044-03-15 BC', 'infinity', 'NaN', '{-infinity}'"
    else:
        columns, plain = (
            "a date, b timestamp(3) NULL, c time, d enum('x')",
            "'2024-01-01', now(), '1:00', 'x'",
        )
        odd = "'2024-02-00', 0, '-838:59:59', 'wrong'"
    insert = "INSERT INTO t" if mirror.is_postgres else "INSERT IGNORE INTO t"
    shown = "id, t::text" if mirror.is_postgres else "id, CONCAT_WS('|', a, b, c, d + 0)"
    for script in (
        f"CREATE TABLE t (id int PRIMARY KEY, {columns}); {insert} VALUES (1, {odd}), (2, {plain})",
        f"DELETE FROM t WHERE id = 2; {insert} VALUES (2, {odd}), (3, {odd}), (4, {plain})",
        f"DELETE FROM t WHERE id < 4; {insert} VALUES (5, {plain})",
    ):
        mirror.sql(script)
        mirror.sync()
        assert mirror.target.rows(columns=shown) == mirror.origin.rows(columns=shown)
    assert mirror.target.columns("t") == mirror.origin.columns("t")


def test_the_log_gives_null_for_a_zero_date_if_the_url_asks(new_mirror):
    my = new_mirror("mariadb", "postgres")
    url = f"{my.origin.url}?zeroDateTimeBehavior=CONVERT_TO_NULL"
    my.sql("CREATE TABLE t (id int PRIMARY KEY, a timestamp(2) NOT NULL, b date)")
    for number in (1, 2):
        my.sql(f"INSERT INTO t VALUES ({number}, 0, 0)")
        my.sync(url=url)
    assert my.target.rows() == [(1, None, None), (2, None, None)]


def test_bytes_that_are_not_utf8_do_not_block_the_log(pg):
    pg.origin.server.sql(f"DROP DATABASE {pg.origin.name}")
    pg.origin.server.sql(f"CREATE DATABASE {pg.origin.name} ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text, a text[])")
    pg.sync()
    pg.sql(
        r"INSERT INTO t VALUES (1, E'\351', NULL), (2, NULL, ARRAY[E'\351']), (3, E'\303\251', ARRAY[E'\303\251'])"
    )
    assert "column 'v', a change near" in pg.error()
    pg.sync(env="bad_rows { path = rejected }")
    assert pg.target.rows() == [(3, "é", ["é"])]


def test_a_value_beyond_arrow_passes_steps_that_only_copy_it(mirror):
    odd = "infinity" if mirror.is_postgres else "0000-00-00"
    steps = """Mask { redact = [v, "*_born"] }, FieldRename { prefix = x },
        Metadata { metadata_fields { RunId = run } }"""
    mirror.sql(f"{TABLE}; ALTER TABLE t ADD a_born date; INSERT INTO t VALUES (1, 'a', NULL)")
    mirror.sync(transform=steps)
    mirror.sql(f"ALTER TABLE t ADD day date; INSERT INTO t VALUES (2, 'b', NULL, '{odd}')")
    mirror.sync(transform=steps)
    assert mirror.target.rows(columns="xid, xv, CONCAT_WS('', xday)") == [(1, "***", ""), (2, "***", odd)]
    mirror.sql(f"INSERT INTO t VALUES (3, 'c', '{odd}', NULL)")
    assert "column 'a_born'" in mirror.error(transform=steps)
