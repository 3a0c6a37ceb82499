"""A value arrives unchanged, or is named before the decision."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.connectors.dlt.places import need_dlt
from tests.core.verify import verifying
from tests.support.project import fixed_rows

need_dlt()

INPUT = "LocalFile { path = in.parquet, file_format_type = parquet }"
NANOSECONDS = pa.array([1_000, 1_001], pa.timestamp("ns", "UTC"))
DIGITS_39 = pa.array([1, 10**38], pa.decimal256(39, 0))


def give(project, **columns):
    count = len(next(iter(columns.values())))
    pq.write_table(pa.table({"id": range(count), **columns}), project / "in.parquet")


def test_awkward_values_arrive_and_verify(project, place):
    texts = ["", None, "\\.", "\\N", ".a\r\n'\"%s", "NULL"]
    blobs = [b"", None, b"\x00\xff", b"\\x", b"a", b'"']
    floats = [float("inf"), None, -0.0, float("nan"), 5e-324, 0.1]
    days = [dt.date.min, None, dt.date.max] * 2
    large = pa.array([2**64 - 1] * 6, pa.uint64())
    give(project, text=texts, blob=blobs, real=floats, day=days, large=large, items=[[1, None], None, []] * 2)
    project.run(INPUT, place.block())
    expected = zip(
        texts, blobs, floats, days, [Decimal(2**64 - 1)] * 6, ["[1,null]", None, "[]"] * 2, strict=True
    )
    assert repr([row[1:] for row in place.rows()]) == repr(list(expected))
    assert verifying.found(project) == {}


def test_duckdb_keeps_the_nanoseconds_of_a_wall_time(project, duck):
    give(project, v=NANOSECONDS.cast(pa.timestamp("ns")))
    project.run(INPUT, duck.block())
    assert duck.rows(columns="epoch_ns(v)") == [(1_000,), (1_001,)]


@pytest.mark.server
def test_postgres_keeps_39_digits(project, pg):
    give(project, v=DIGITS_39)
    project.run(INPUT, pg.block())
    assert pg.rows(columns="v") == [(1,), (10**38,)]


def on_postgres(*case):
    return pytest.param("postgres", *case, marks=pytest.mark.server)


@pytest.mark.parametrize(
    ("place", "column", "values"),
    [
        ("duckdb", None, NANOSECONDS),
        ("duckdb", None, pa.array([1_000, 1_001], pa.time64("ns"))),
        ("duckdb", None, DIGITS_39),
        ("duckdb", None, pa.array([0, 3_000_000], pa.date32())),
        ("duckdb", "BIGINT", pa.array([1, 2**63], pa.uint64())),
        ("duckdb", "INTEGER", [1, 2**31]),
        ("duckdb", "BIGINT NOT NULL", [1, None]),
        ("duckdb", "DECIMAL(5, 1)", [Decimal("1.50"), Decimal("1.55")]),
        ("duckdb", "TIMESTAMP_MS", pa.array([1_000, 1_001], pa.timestamp("us"))),
        ("filesystem", None, NANOSECONDS),
        on_postgres(None, NANOSECONDS.cast(pa.timestamp("ns"))),
        on_postgres(None, ["a", "a\0b"]),
        on_postgres("varchar(2)", ["éé", "ab "]),
        on_postgres("timestamp(2)", pa.array([10_000, 11_000], pa.timestamp("us"))),
    ],
    indirect=["place"],
)
def test_a_value_that_would_change_is_named_and_nothing_is_decided(project, place, column, values):
    if column:
        place.create(f"id BIGINT, v {column}")
    give(project, v=values)
    error = project.error(INPUT, place.block())
    assert f"sink Dlt: column 'v', {project / 'in.parquet'} row 2: " in error
    assert place.rows() == [] and not list((project / ".seatunnel").rglob("_seatunnel_*"))


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("REAL", [0.1], "which this sink cannot write unchanged"),
        (
            "TIMESTAMP WITH TIME ZONE",
            [dt.datetime(2027, 1, 1)],
            "does not fit the destination's timestamp_tz",
        ),
    ],
)
def test_a_column_that_dlt_misreads_is_not_written(project, place, column, values, message):
    place.create(f"id BIGINT, v {column}")
    give(project, v=values)
    assert message in project.error(INPUT, place.block())


@pytest.mark.parametrize("good", [["2, 1"], []], ids=["some", "all"])
def test_bad_rows_can_be_set_aside(project, duck, good):
    duck.create("id BIGINT, v SMALLINT")
    rows = fixed_rows("id = bigint, v = int", "1, 70000", *good)
    project.run(rows, duck.block(), env="bad_rows { path = bad, max_count = 1 }")
    assert duck.ids() == [2] * len(good)


def test_a_removal_needs_only_its_key_to_fit(project, duck):
    duck.create("id BIGINT, v SMALLINT NOT NULL")
    duck.sql("INSERT INTO raw.t VALUES (1, 1), (2, 2)")
    changes = [("DELETE", "1, 70000"), ("DELETE", "2, null"), "3, 3"]
    project.run(fixed_rows("id = bigint, v = int", *changes), duck.block("table = t, primary_keys = [id]"))
    assert duck.rows() == [(3, 3)]


def types_of(destination, file_format="parquet"):
    """A destination's types need none of its drivers."""
    from dlt.common.destination import Destination

    from seatunnel_connectors.dlt.profiles import profile_of
    from seatunnel_connectors.dlt.types import DltTypes

    capabilities = Destination.from_reference(destination)._raw_capabilities()
    return DltTypes(
        capabilities,
        profile_of(destination, denies_transactions=False),
        file_format,
        {"name": "t", "x-insert-api": "copy_into"},
    )


@pytest.mark.parametrize(
    ("destination", "row", "native"),
    [
        ("snowflake", {"data_type": "NUMBER", "numeric_precision": 19, "numeric_scale": 0}, "bigint"),
        ("snowflake", {"data_type": "NUMBER", "numeric_precision": 10, "numeric_scale": 2}, "decimal(10, 2)"),
        ("snowflake", {"data_type": "TEXT", "character_maximum_length": 16777216}, "text"),
        ("snowflake", {"data_type": "TIMESTAMP_NTZ", "datetime_precision": 9}, "timestamp(9)"),
        ("snowflake", {"data_type": "VARIANT"}, "VARIANT"),
        ("bigquery", {"data_type": "TIMESTAMP"}, "timestamp_tz(6)"),
        ("bigquery", {"data_type": "NUMERIC(10)"}, "decimal(10, 0)"),
        ("bigquery", {"data_type": "STRING(5)"}, "text(5)"),
        ("databricks", {"data_type": "LONG"}, "bigint"),
        ("databricks", {"data_type": "FLOAT"}, "FLOAT"),
        ("redshift", {"data_type": "character varying", "character_maximum_length": 65535}, "text"),
        ("mssql", {"data_type": "nvarchar", "character_maximum_length": -1}, "text"),
        ("mssql", {"data_type": "varchar", "character_maximum_length": 10}, "VARCHAR"),
        ("mssql", {"data_type": "datetime2", "datetime_precision": 3}, "timestamp(3)"),
    ],
)
def test_a_warehouses_catalog_is_read_by_dlts_own_types(destination, row, native):
    from seatunnel_connectors.dlt.catalog import native_of

    assert native_of(row, types_of(destination)) == native


def test_a_warehouses_capabilities_decide_its_types_and_limits():
    from seatunnel_core.api import BadValueError, Column

    assert types_of("snowflake").to_native(Column("v", NANOSECONDS.type)) == "timestamp_tz(9)"
    assert types_of("databricks").to_native(Column("v", pa.time64("us"))) == "text"
    assert types_of("bigquery").to_native(Column("v", pa.timestamp("us"))) == "timestamp_tz(6)"
    assert types_of("bigquery").to_native(Column("v", pa.decimal128(38, 2))) == "decimal(31, 2)"
    noon = dt.datetime(2027, 1, 1, 12)
    assert types_of("bigquery").fit(pa.array([noon]), "v", "timestamp_tz(6)")[0].as_py() == noon.replace(
        tzinfo=dt.UTC
    )
    for types, values, native in [
        (types_of("bigquery"), NANOSECONDS, "timestamp_tz(6)"),
        (types_of("redshift"), pa.array(["a", "é" * 40_000]), "text"),
        (types_of("mssql", "insert_values"), pa.array([1.0, float("nan")]), "double"),
    ]:
        with pytest.raises(BadValueError) as raised:
            types.fit(values, "v", native)
        assert raised.value.index == 1
