import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given

from seatunnel_connectors.formats.base import Extent, ReadOptions
from seatunnel_connectors.formats.registry import reader_class
from seatunnel_core.api import Column, Table, TableId
from tests.support.project import file_input
from tests.support.values import FLAT, NESTED, tables


def round_trip(project, received, drawn, file_format):
    table, schema = drawn
    pq.write_table(table, project / "in.parquet")
    files = f"path = out, file_format_type = {file_format}"
    project.run(
        "LocalFile { path = in.parquet, file_format_type = parquet }",
        f"LocalFile {{ {files}, data_save_mode = DROP_DATA }}",
    )
    received.clear()
    project.run(f"LocalFile {{ {files}, {schema} }}", "Calling {}")
    assert pa.Table.from_batches([batch.data for batch in received]).equals(table)


@given(drawn=tables(FLAT))
def test_csv(project, received, drawn):
    round_trip(project, received, drawn, "csv")


@pytest.mark.parametrize("file_format", ["json", "parquet"])
@given(drawn=tables(FLAT | NESTED))
def test_nested_formats(project, received, file_format, drawn):
    round_trip(project, received, drawn, file_format)


@pytest.mark.parametrize(
    ("file_format", "encoding"), [("csv", "utf-8"), ("csv", "utf-16"), ("json", "gbk"), ("parquet", "utf-8")]
)
def test_reading_resumes_from_every_position(project, file_format, encoding):
    source = "FakeSource { row.num = 2200, string.length = 4000, schema { fields { n = int, s = string } } }"
    project.run(
        source, f"LocalFile {{ path = out, file_format_type = {file_format}, encoding = {encoding} }}"
    )
    [file] = (project / "out").iterdir()
    reader = reader_class(file_format)(ReadOptions(encoding=encoding), declared=True)
    table = Table(TableId("t"), (Column("n", pa.int32()), Column("s", pa.string())))

    def numbers_from(position):
        return [
            ([n for data in rows for n in data["n"].to_pylist()], after)
            for rows, after in reader.read(file_input(file), table, Extent(position), frozenset())
        ]

    steps = numbers_from(None)
    assert len(steps) > 1
    for done, (_, position) in enumerate(steps, 1):
        assert [n for part, _ in numbers_from(position) for n in part] == [
            n for part, _ in steps[done:] for n in part
        ]
