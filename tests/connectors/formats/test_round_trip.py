import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatunnel_connectors.formats.files.base import Extent
from seatunnel_connectors.formats.files.registry import reader_class
from seatunnel_connectors.formats.options import ReadOptions
from seatunnel_core.api import Column, Table, TableId
from tests.support.project import file_input
from tests.support.values import FLAT, NESTED, tables


def round_trip(project, received, drawn, file_format, options="", read_options=""):
    table, schema = drawn
    pq.write_table(table, project / "in.parquet")
    files = f"path = out, file_format_type = {file_format}\n{options}\n"
    project.run(
        "LocalFile { path = in.parquet, file_format_type = parquet }",
        f"LocalFile {{ {files} data_save_mode = DROP_DATA }}",
    )
    received.clear()
    project.run(f"LocalFile {{ {files} {schema}, {read_options} }}", "Calling {}")
    assert pa.Table.from_batches([batch.data for batch in received]).equals(table)


@given(drawn=tables(FLAT))
def test_csv(project, received, drawn):
    round_trip(project, received, drawn, "csv")


@pytest.mark.parametrize("file_format", ["json", "parquet"])
@given(drawn=tables(FLAT | NESTED))
def test_nested_formats(project, received, file_format, drawn):
    round_trip(project, received, drawn, file_format)


FEW = settings(max_examples=15)
PRINTABLE = st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]))
# Text has no quoting, and blank is NULL there.
WORDS = PRINTABLE.filter(lambda text: text.strip() and not text.startswith("\ufeff"))
IN_JSON = {name: kind for name, kind in NESTED.items() if name != "bytes"}
NANOSECOND_RANGE = st.datetimes(dt.datetime(1680, 1, 1), dt.datetime(2260, 1, 1))


@FEW
@given(
    drawn=tables(FLAT | {"string": WORDS, "array<int>": st.lists(st.integers(0, 9), min_size=1, max_size=3)}),
    options=st.sampled_from(["", "encoding = utf-16", "compress_codec = lzo", r'row_delimiter = "\u001e"']),
)
def test_text(project, received, drawn, options):
    round_trip(project, received, drawn, "text", options)


@FEW
@given(
    drawn=tables(FLAT | IN_JSON | {"string": PRINTABLE | st.just(" <a>\r\n\t]]>&")}), attributes=st.booleans()
)
def test_xml(project, received, drawn, attributes):
    round_trip(project, received, drawn, "xml", f"xml_use_attr_format = {attributes}")


@FEW
@given(drawn=tables(FLAT | IN_JSON | {"string": FLAT["string"] | st.just("_x000D_\x01")}))
def test_excel(project, received, drawn):
    round_trip(project, received, drawn, "excel", read_options="skip_header_row_number = 1")


@FEW
@given(drawn=tables(FLAT | NESTED | dict.fromkeys(["timestamp", "timestamp_tz"], NANOSECOND_RANGE)))
def test_orc(project, received, drawn):
    round_trip(project, received, drawn, "orc")


@pytest.mark.parametrize(
    ("file_format", "encoding"),
    [
        ("csv", "utf-8"),
        ("csv", "utf-16"),
        ("json", "gbk"),
        pytest.param("json", "ascii", id="json array"),
        *((kind, "utf-8") for kind in ("parquet", "text", "xml", "excel")),
    ],
)
def test_reading_resumes_from_every_position(project, file_format, encoding):
    source = "FakeSource { row.num = 2200, string.length = 4000, schema { fields { n = int, s = string } } }"
    project.run(
        source, f"LocalFile {{ path = out, file_format_type = {file_format}, encoding = {encoding} }}"
    )
    [file] = (project / "out").iterdir()
    if encoding == "ascii":
        file.write_text(f"[{','.join(file.read_text().splitlines())}]")
    reader = reader_class(file_format)(
        ReadOptions(encoding=encoding, skip_header_row_number=int(file_format == "excel")), declared=True
    )
    table = Table(TableId("t"), (Column("n", pa.int32()), Column("s", pa.string())))

    def numbers_from(position):
        return [
            ([n for batch in rows for n in batch.data["n"].to_pylist()], after)
            for rows, after in reader.read(file_input(file), table, Extent(position), frozenset())
        ]

    steps = numbers_from(None)
    assert len(steps) > 1
    for done, (_, position) in enumerate(steps, 1):
        assert [n for part, _ in numbers_from(position) for n in part] == [
            n for part, _ in steps[done:] for n in part
        ]
