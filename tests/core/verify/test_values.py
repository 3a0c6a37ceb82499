"""Equal values are equal between kinds of database, and no real difference is hidden."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from seatunnel_core.api import Column
from seatunnel_core.verify.hashing import hash_rows, hashing_database
from seatunnel_core.verify.values import Pair
from tests.core.verify.verifying import found, outcome
from tests.support.project import parquet_sink

NOON = dt.datetime(2024, 1, 2, 12)
WIDE = pa.decimal128(30, 0)


def one(value, kind=None):
    return pa.array([value], kind)


@pytest.fixture(scope="module")
def are_equal(tmp_path_factory):
    def compare(given, held, native=None):
        pairs = [Pair(Column("v", given.type), Column("v", held.type, native_type=native and ("db", native)))]
        return hash_rows(database, [given], pairs, ()) == hash_rows(database, [held], pairs, ())

    with hashing_database(tmp_path_factory.mktemp("spill")) as database:
        yield compare


@pytest.mark.parametrize(
    "case",
    [
        (one(True), one(1)),
        (one(0.1, pa.float32()), one(0.1)),
        (one(float("nan")), one(-float("nan"))),
        (one(Decimal("1.5")), one(Decimal("1.500"))),
        (one(Decimal("1.50")), one("1.5")),
        (one(NOON, pa.timestamp("us", "UTC")), one(NOON, pa.timestamp("ms"))),
        (one(NOON, pa.timestamp("us", "UTC")), one("2024-01-02T14:00:00+02:00")),
        (one(dt.time(12)), one(dt.datetime(1970, 1, 1, 12), pa.timestamp("ns"))),
        (one([1, None]), one("[1,null]")),
        (one('{"b":1,"a":2}'), one('{"a": 2, "b": 1}'), "json"),
        (one("a"), one("a  "), "character(3)"),
    ],
)
def test_equal(are_equal, case):
    assert are_equal(*case)


@pytest.mark.parametrize(
    "case",
    [
        (one(""), one(None, pa.string())),
        (one("a"), one("A")),
        (one("a"), one("a ")),
        (one(0), one(None, pa.int64())),
        (one(7), one("007")),
        (one(True), one(2)),
        (one(None, pa.date32()), one("")),
        (one(None, pa.date32()), one("no date")),
        (one(2**40), one(None, pa.int32())),
        (one(float("nan")), one(None, pa.float64())),
        (one(2**53 + 1), one(float(2**53))),
        (one(Decimal("1.55")), one(Decimal("1.5"))),
        (one(0, WIDE), one(-1, WIDE)),
        (one(1, pa.timestamp("ns", "UTC")), one(2, pa.timestamp("ns", "UTC"))),
        (one([], pa.list_(pa.int8())), one(None, pa.list_(pa.int8()))),
        (one(["a,b"]), one(["a", "b"])),
        (one(b"\0"), one(b"\0\0")),
        (one('{"a":1}'), one('{"a": "1"}'), "json"),
        (one('{"a":1}'), one('{"a": 1}')),
    ],
)
def test_different(are_equal, case):
    assert not are_equal(*case)


def test_texts_that_differ_only_in_every_eighth_byte(tmp_path):
    texts = pa.array([f"1234567{chr(a)}1234567{chr(b)}" for a in range(32, 127) for b in range(32, 127)])
    column = Column("v", pa.string())
    with hashing_database(tmp_path) as database:
        hashes = hash_rows(database, [texts], [Pair(column, column)], ())
    assert len(hashes["row_hash"].unique()) == len(texts)


def test_the_hashes_of_a_large_batch_are_in_its_order(tmp_path):
    numbers, column = pa.array(range(1_000_000)), Column("v", pa.int64())
    with hashing_database(tmp_path) as database:
        whole, last = (
            hash_rows(database, [part], [Pair(column, column)], ()) for part in (numbers, numbers[-9:])
        )
    assert whole[-9:] == last


# Each column's type, a value, and one that is nearly the same.
COLUMNS = [
    ("text", "''", "NULL"),
    ("varchar(5)", "'a'", "'a '"),
    ("text", "'é'", "'É'"),
    ("char(3)", "'a'", "'b'"),
    ("boolean", "false", "NULL"),
    ("numeric(30, 10)", "1.5", "1.5000000001"),
    ("numeric(8, 2)", "1.5", "1.51"),
    ("numeric", "1.50", "1.51"),
    ("real", "0.1", "0.10000001"),
    ("double precision", "0.3", "0.30000000000000004"),
    ("date", "'2024-01-02'", "'2024-01-03'"),
    ("time", "'12:00:00'", "'12:00:00.000001'"),
    ("timestamp", "'2024-01-02 12:00'", "'2024-01-02 12:00:00.000001'"),
    ("timestamptz", "'2024-01-02 12:00+02'", "'2024-01-02 12:00+03'"),
    ("bytea", r"'\x00ff'", r"'\x00ff00'"),
    ("integer[]", "'{1,NULL}'", "'{1}'"),
    ("text[]", """'{"a,b"}'""", "'{a,b}'"),
    ("jsonb", """'{"bb": 1, "a": [1.5]}'""", """'{"bb": "1", "a": [1.5]}'"""),
    ("json", """'{"b":1,  "a":2}'""", """'{"b":2,  "a":1}'"""),
    ("uuid", "'9b2e6c1a-7f43-4c8e-9d21-0a5b3c7e8f10'", "'9b2e6c1a-7f43-4c8e-9d21-0a5b3c7e8f11'"),
    ("numeric(8, 2)", "1.5", "-1.5"),
    ("bigint", "-1", "4294967295"),
    ("smallint", "0", "NULL"),
    ("money", "1.5", "1.51"),
    ("interval", "'1 day'", "'24 hours'"),
]
SLOW = pytest.mark.exhaustive


@pytest.mark.parametrize(
    "kind",
    [
        "postgres",
        pytest.param("sqlite", marks=SLOW),
        "parquet",
        pytest.param("mariadb", marks=SLOW),
        pytest.param("mysql", marks=SLOW),
    ],
)
def test_every_type_between_kinds(project, pg, new_database, kind):
    names = [f"c{number}" for number in range(len(COLUMNS))]
    declared = ", ".join(f"{name} {column[0]}" for name, column in zip(names, COLUMNS, strict=True))
    row = ", ".join(f"{value}::{native}" for native, value, _ in COLUMNS)
    pg.sql(f"CREATE TABLE t (id INTEGER PRIMARY KEY, {declared})")
    pg.sql(f"INSERT INTO t SELECT i, {row} FROM generate_series(0, 30) i; INSERT INTO t (id) VALUES (31)")
    sink = parquet_sink() if kind == "parquet" else new_database(kind).jdbc("table = t")
    project.run(pg.jdbc("table_path = t"), sink)
    assert found(project) == {}

    pg.sql(";".join(f"UPDATE t SET c{n} = {column[2]} WHERE id = {n}" for n, column in enumerate(COLUMNS)))
    only = outcome(project)
    assert (only.columns, only.counts.total(), only.rows) == (names, len(names), 32)
