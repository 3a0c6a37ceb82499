"""Dates and timestamps that Arrow alone would read as others: INT96, and those of Java's old calendar."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seatunnel_connectors.formats.files.columnar.calendars import from_julian
from seatunnel_core.api import BadValueError
from tests.connectors.lake.lakes import Delta
from tests.support.project import parquet_sink

SOURCE = "LocalFile { path = in.parquet, file_format_type = parquet }"
SPARK = {"org.apache.spark.sql.parquet.row.metadata": "{}", "org.apache.spark.version": "3.5.1"}
LEGACY = SPARK | {"org.apache.spark.legacyDateTime": "", "org.apache.spark.legacyINT96": ""}
JULIAN_FIRST_DAY = -719_164
NANOSECONDS = pa.timestamp("ns")


def write(path, marks=None, **columns):
    with pq.ParquetWriter(
        path, pa.table(columns).schema, use_deprecated_int96_timestamps=True, store_schema=False
    ) as writer:
        writer.write_table(pa.table(columns), row_group_size=2)
        writer.add_key_value_metadata(marks or {})


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (NANOSECONDS, [1000, None, -1000, -1]),
        (
            pa.list_(pa.struct([("s", pa.string()), ("t", NANOSECONDS)])),
            [[], None, [{"t": 0}] * 3, [{"t": 1}]],
        ),
    ],
)
def test_nanoseconds_of_an_int96_fail_their_row(project, kind, values):
    write(project / "in.parquet", at=pa.array(values, kind))
    said = project.error(SOURCE, parquet_sink())
    assert f"column 'at', {project / 'in.parquet'} row 4: the INT96 timestamp has nanoseconds" in said


def test_a_string_keeps_the_nanoseconds(project, rows):
    write(project / "in.parquet", at=pa.array([10, None, -1, 10**6], NANOSECONDS))
    assert [row["at"] for row in rows(SOURCE.replace("}", ", schema { fields { at = string } } }"))] == [
        "1970-01-01 00:00:00.00000001",
        None,
        "1969-12-31 23:59:59.999999999",
        "1970-01-01 00:00:00.001",
    ]


def test_a_lake_tables_file_is_read_by_the_same_rules(project, rows):
    lake = Delta(project.folder)
    write(project / "in.parquet", at=[dt.datetime(2000, 1, 1)] * 3)
    project.run(SOURCE, lake.sink())
    [file] = lake.folder().glob("*.parquet")
    write(file, LEGACY, at=pa.array([JULIAN_FIRST_DAY * 86_400] * 3, pa.timestamp("s")))
    assert rows(lake.source()) == [{"at": dt.datetime.min}] * 3
    write(file, at=pa.array([0, 0, 1], NANOSECONDS))
    said = project.error(lake.source(), "Console {}")
    assert f"column 'at', {file.name}" in said and "row 3: the INT96 timestamp has nanoseconds" in said


@pytest.mark.parametrize(
    ("marks", "day", "moment"),
    [
        ({}, 3, 3),
        (SPARK, 3, 3),
        (LEGACY, 5, 5),
        (SPARK | {"org.apache.spark.version": "2.4.8"}, 5, 5),
        (SPARK | {"org.apache.spark.version": "3.0.3"}, 3, 5),
        ({"writer.date.proleptic": "false"}, 5, 5),
        ({"writer.date.proleptic": "true"}, 3, 3),
    ],
)
def test_a_file_is_read_in_its_writers_calendar(project, rows, marks, day, moment):
    write(
        project / "in.parquet",
        marks,
        d=[dt.date(1, 1, 3), None],
        t=[dt.datetime(1, 1, 3, 7), dt.datetime.max],
    )
    assert rows(SOURCE) == [
        {"d": dt.date(1, 1, day), "t": dt.datetime(1, 1, moment, 7)},
        {"d": None, "t": dt.datetime.max},
    ]


def test_an_old_timestamp_of_another_zone_fails_its_row(project):
    marks = LEGACY | {"org.apache.spark.timeZone": "Asia/Shanghai"}
    write(project / "in.parquet", marks, t=[dt.datetime(2000, 1, 1), dt.datetime.min])
    assert "row 2: the timestamp is of the Julian calendar" in project.error(SOURCE, parquet_sink())


def test_every_julian_month_keeps_its_name():
    first, stored, meant = JULIAN_FIRST_DAY, [], []
    for year in range(1, 1582):
        for month, length in enumerate([31, 28 + (year % 4 == 0), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], 1):
            stored += [first, first + 27]
            meant += [dt.date(year, month, 1), dt.date(year, month, 28)]
            first += length
    stored += [-141_428, -141_427]
    meant += [dt.date(1582, 10, 4), dt.date(1582, 10, 15)]
    assert from_julian(pa.array(stored, pa.date32())).to_pylist() == meant
    with pytest.raises(BadValueError, match="29 February"):
        from_julian(pa.array([dt.date(1500, 3, 10)]))
