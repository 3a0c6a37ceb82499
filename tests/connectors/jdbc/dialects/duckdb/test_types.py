"""DuckDB's types, in and out. A value arrives whole, or is named."""

import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.project import parquet_sink

ONCE = "job.retry.times = 0"
OWN = {
    "HUGEINT": "-170141183460469231731687303715884105728",
    "UHUGEINT": "340282366920938463463374607431768211455",
    "UBIGINT": "18446744073709551615",
    "UTINYINT": "255",
    "BIGNUM": "1" + "0" * 90,
    "DECIMAL(38,10)": "-9999999999999999999999999999.0000000001",
    "FLOAT": "nan",
    "DOUBLE": "-inf",
    "TIMESTAMP_S": "0001-01-01 00:00:01",
    "TIMESTAMP_MS": "9999-12-31 23:59:59.999",
    "TIMESTAMP_NS": "1969-12-31 23:59:59.999999999",
    "TIMESTAMPTZ": "2026-03-29 01:30:00.000001+00",
    "TIMESTAMPTZ_NS": "2026-03-29 01:30:00.000000001+00",
    "TIME": "23:59:59.999999",
    "TIME_NS": "23:59:59.999999999",
    "TIMETZ": "01:02:03.000004+05:45",
    "INTERVAL": "1 year 1 month -40 days 2562047:00:00.000001",
    "UUID": "ffffffff-ffff-4fff-8fff-fffffffffff0",
    "ENUM('a,)', 'it''s')": "it's",
    "JSON": '{"b": 1.10,  "a": [1e400]}',
    "BLOB": "\\x00\\xFF",
    "BIT": "0101",
    "INTEGER[2]": "[1, NULL]",
    "HUGEINT[][]": "[[170141183460469231731687303715884105727], NULL, []]",
    "JSON[]": "[1, {}]",
    "MAP(UUID, INTERVAL[])": "{ffffffff-ffff-4fff-8fff-fffffffffff0=[1 month, NULL]}",
    'STRUCT("a ""b" TIMESTAMP_NS, "order" STRUCT(e ENUM(\'x\'), s TIMESTAMP_S))': "{'a \"b': '2026-01-01 00:00:00.000000001', 'order': {'e': x, 's': NULL}}",
}


def texts(db, table="t"):
    return db.sql(f"SET TimeZone = 'UTC'; SELECT COLUMNS(*)::VARCHAR FROM {table} ORDER BY ALL")


def test_a_copy_keeps_every_type_and_value(project, duck, copy):
    columns = ", ".join(f"v{number} {native}" for number, native in enumerate(OWN))
    cells = ", ".join("'" + text.replace("'", "''") + "'" for text in OWN.values())
    duck.sql(
        f"CREATE TABLE t (id INTEGER PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {cells}); INSERT INTO t (id) VALUES (2)"
    )
    project.run(duck.jdbc("table_path = t"), f"{copy.jdbc('table_mode = mirror')}, {parquet_sink()}")
    assert copy.columns("t") == duck.columns("t") and texts(copy) == texts(duck)
    out = pq.read_table(project / "out").sort_by("id")
    spelled = dict(zip(OWN, out.columns[1:], strict=True))
    for native in ("HUGEINT", "UHUGEINT", "BIGNUM", "UBIGINT", "TIMETZ", "INTERVAL", "UUID", "JSON", "BIT"):
        assert str(spelled[native][0].as_py()) == OWN[native]
    assert spelled["TIMESTAMPTZ_NS"][0].value % 1000 == 1
    assert project.cli("verify", "-c", "job.conf").returncode == 0


ARROW = {
    "UBIGINT": (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
    "DECIMAL(38,2)": (pa.array([Decimal("1" * 36 + ".25")], pa.decimal256(60, 2)), "1" * 36 + ".25"),
    "TIMESTAMP": (pa.array([1], pa.timestamp("s")), "1970-01-01 00:00:01"),
    "TIMESTAMP_NS": (pa.array([-1], pa.timestamp("ns")), "1969-12-31 23:59:59.999999999"),
    "TIMESTAMPTZ_NS": (pa.array([1], pa.timestamp("ns", "Asia/Tokyo")), "1970-01-01 00:00:00.000000001+00"),
    "TIME_NS": (pa.array([1], pa.time64("ns")), "00:00:00.000000001"),
    "INTERVAL": (pa.array([-1500], pa.duration("ms")), "-00:00:01.5"),
    "INTERVAL[]": (pa.array([[(1, 2, 3000)]], pa.list_(pa.month_day_nano_interval())), "['1 month 2 days 00:00:00.000003']"),
    "UUID": (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
    "VARCHAR": (pa.array(["a\0'é"]).dictionary_encode(), "a\0'é"),
    "BLOB": (pa.array([b"\xff"], pa.binary(1)), "\\xFF"),
    "FLOAT[]": (pa.array([[0.5, 1]], pa.list_(pa.float32(), 2)), "[0.5, 1.0]"),
    "MAP(VARCHAR, STRUCT(a BIGINT))": (pa.array([[("k", {"a": 1})]], pa.map_(pa.string(), pa.struct({"a": pa.int64()}))), "{k={'a': 1}}"),
    "JSON": (pa.array([{"a": 1, "A": 2}]), '{"a":1,"A":2}'),
}  # fmt: skip


def test_arrows_types_arrive_whole(project, duck, arrow_source):
    source = arrow_source(**{f"v{number}": array for number, (array, _) in enumerate(ARROW.values())})
    project.run(source, duck.jdbc("table = t"))
    assert [column[1] for column in duck.columns("t")] == list(ARROW)
    assert texts(duck) == [tuple(text for _, text in ARROW.values())]


@pytest.mark.exhaustive
def test_a_files_types_are_verified_and_changes_to_them_are_mirrored(project, duck):
    arrays = {
        native: array for native, (array, _) in ARROW.items() if native != "INTERVAL[]"
    }  # as Parquet has
    table = pa.table({"id": [1], **{f"v{number}": array for number, array in enumerate(arrays.values())}})
    job = (
        'LocalFile { path = "a.parquet", file_format_type = parquet }',
        duck.jdbc("table = t, table_mode = mirror, primary_keys = [id]"),
    )
    zoned = f"v{list(arrays).index('TIMESTAMPTZ_NS')}"
    for tick in (1, 2):
        table = table.drop_columns(zoned).append_column(zoned, pa.array([tick], pa.timestamp("ns", "UTC")))
        pq.write_table(table, project / "a.parquet")
        if tick == 2:
            assert project.cli("verify", "-c", "job.conf").returncode == 1
        project.run(*job)
        verified = project.cli("verify", "-c", "job.conf")
        assert verified.returncode == 0, verified.stdout + verified.stderr


def refusal(array, native=None, parameters="", quick=False):
    return pytest.param(
        array, native, parameters, id=f"{array.type}-{native}", marks=() if quick else pytest.mark.exhaustive
    )


@pytest.mark.parametrize(
    ("array", "native", "parameters"),
    [
        refusal(pa.array([1, None, 10**38], pa.decimal256(39, 0)), quick=True),
        refusal(
            pa.array([1000, None, 1], pa.timestamp("ns", "UTC")),
            parameters="?storage_version=v1.2.0",
            quick=True,
        ),
        refusal(pa.array([1000, None, 1], pa.time64("ns")), parameters="?storage_version=v1.2.0"),
        refusal(pa.array([1000, None, 1], pa.duration("ns"))),
        refusal(pa.array([[1000, 2000], None, [3000, 1]], pa.list_(pa.duration("ns"))), quick=True),
        refusal(pa.array([[("a", 1)], None, [("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8()))),
        refusal(pa.array([1000, None, 1], pa.timestamp("ns")), "TIMESTAMP"),
        refusal(pa.array([1, None, 2**127], pa.decimal256(39, 0)), "HUGEINT"),
        refusal(pa.array([1, None, 1.5]), "BIGINT"),
        refusal(pa.array([1, None, 1.005]), "DECIMAL(5,2)"),
        refusal(pa.array([1, None, -1]), "UBIGINT"),
        refusal(pa.array(["1", None, "1.5"]), "BIGNUM"),
        refusal(pa.array(["a", None, "A"]), "ENUM('a')", quick=True),
        refusal(pa.array(["{}", None, "{"]), "JSON"),
        refusal(pa.array([str(uuid.UUID(int=1)), None, "x"]), "UUID"),
        refusal(pa.array(["1 day", None, "00:00:00.0000001"]), "INTERVAL"),
        refusal(pa.array([[1, 2], None, [1]]), "BIGINT[2]"),
        refusal(pa.array([{"a": 1}, None, {"a": 1, "b": 2}]), "STRUCT(a BIGINT)"),
        refusal(pa.array([None, None, "1"]), "VARIANT"),
    ],
)
def test_a_value_that_would_change_is_named_before_the_decision(
    project, duck, arrow_source, array, native, parameters
):
    if native:
        duck.sql(f"CREATE TABLE t (v {native})")
    message = project.error(arrow_source(v=array), duck.jdbc("table = t", parameters), env=ONCE)
    assert (
        "table t, column 'v', row 3 of those that reached sink Jdbc:" in message and "decided" not in message
    )
    assert duck.rows() == [] if native else not duck.path.exists()


@pytest.mark.exhaustive
def test_infinity_crosses_to_duckdb_and_is_text_elsewhere(project, duck, copy):
    duck.sql("""CREATE TABLE t (id INTEGER PRIMARY KEY, d DATE, z TIMESTAMPTZ, n TIMESTAMP_NS, t TIME);
        INSERT INTO t VALUES (1, 'infinity', '-infinity', 'infinity', '24:00'), (3, '0044-03-15 (BC)', '12000-01-01', NULL, NULL),
        (2, '2026-01-02', '2026-01-02 03:04:05.6+00', '2026-01-02 03:04:05.000000006', '01:02:03.4')""")
    project.run(duck.jdbc("table_path = t"), f"{copy.jdbc('table = t')}, {parquet_sink()}")
    assert project.parquet(columns="id, d") == [(1, "infinity"), (2, "2026-01-02"), (3, "0044-03-15 (BC)")]
    unsampled = duck.jdbc("table_path = t, text_columns = []")
    project.run(unsampled, copy.jdbc("table = u"), name="unsampled")
    assert texts(copy) == texts(copy, "u") == texts(duck) and copy.columns("t") == duck.columns("t")
    message = project.error(unsampled, parquet_sink(), name="refused")
    assert "column 'd'" in message and "(id = 1)" in message and "text_columns" in message


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("[{'d': 'infinity'::DATE}]", "column 'v', row 1"),
        ("union_value(a := 1)", "CAST it"),
        ("1::VARIANT", "CAST it"),
    ],
)
def test_what_arrow_cannot_take_is_refused(project, duck, value, expected):
    duck.sql(f"CREATE TABLE t AS SELECT {value} AS v")
    assert expected in project.error(duck.jdbc("table_path = t"), parquet_sink(), env=ONCE)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("native", "value"),
    [
        ("FLOAT", "i / 10"),
        ("HUGEINT", "170141183460469231731687303715884105000 + i"),
        ("DECIMAL(38,37)", "('0.' || repeat('0', 35) || (i + 10))"),
        ("TIMESTAMP_NS", "make_timestamp_ns(i)"),
        ("TIMESTAMPTZ_NS", "'2026-01-01 00:00:00.0000000' || (i + 10) || '+00'"),
        ("UUID", "'ffffffff-ffff-4fff-8fff-ffffffffff' || (i + 10)"),
        ("VARCHAR", "'it''s' || chr(0) || (i + 10)"),
    ],
)
def test_a_key_of_any_ordered_type_is_a_cursor_and_a_bound(project, duck, copy, native, value):
    duck.sql(f"CREATE TABLE t (k {native} PRIMARY KEY); INSERT INTO t SELECT {value} FROM range(20) r(i)")
    job = (
        duck.jdbc("table_path = t, cursor_column = k, partition_num = 3, detect_deletes = true"),
        copy.jdbc("table_mode = mirror"),
    )
    assert sum(project.run(*job).read.values()) == 20
    duck.sql(
        f"INSERT INTO t SELECT {value} FROM range(20, 23) r(i); DELETE FROM t WHERE k = (SELECT min(k) FROM t)"
    )
    assert sum(project.run(*job).read.values()) == 4
    assert texts(copy) == texts(duck)


@pytest.mark.exhaustive
def test_postgresqls_uuid_and_json_keep_their_types(project, pg, duck):
    pg.sql("""CREATE TABLE t (id uuid PRIMARY KEY, j jsonb, n numeric(50, 2), any_n numeric, a int[]);
        INSERT INTO t VALUES (gen_random_uuid(), '{"a": [1]}', 1.5, 1e50, '{1,NULL}')""")
    job = pg.jdbc("table_path = t"), duck.jdbc("table_mode = mirror")
    project.run(*job)
    assert [column[1] for column in duck.columns("t")] == [
        "UUID",
        "JSON",
        "DECIMAL(38,2)",
        "VARCHAR",
        "INTEGER[]",
    ]
    assert duck.rows() == pg.rows(columns="id, j::text, n, any_n::text, a")
    pg.sql("UPDATE t SET n = 1e40")
    assert "column 'n', row 1: the value does not fit DECIMAL(38,2)" in project.error(*job)
