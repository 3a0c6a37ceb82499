"""Small files that expand hugely, and disks that fill up."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from seatunnel_connectors.formats.files import json as json_format
from seatunnel_connectors.formats.files.base import Extent
from seatunnel_connectors.formats.files.columnar import base as columnar
from seatunnel_connectors.formats.files.columnar import orc as orc_format
from seatunnel_connectors.formats.files.columnar import orc_footer, parquet, parquet_sizes
from seatunnel_connectors.formats.files.registry import reader_class
from seatunnel_connectors.formats.options import ReadOptions
from seatunnel_core.api import DataError, Table, TableId
from tests.support.forks import run_module
from tests.support.project import file_input

LONG = "x" * 5000
LATE = ["a", "b"] * 5000 + [LONG] * 2000
ZEROS = pa.ListArray.from_arrays(range(0, 500_001, 1000), pa.repeat(0, 500_000))
MOST = 1 << 20


@pytest.fixture
def decoded(monkeypatch):
    """Reads a file under limits that are far lower. Gives its rows, and the most decoded at once."""
    for module in (columnar, parquet, parquet_sizes, orc_format):
        monkeypatch.setattr(module, "BATCH_BYTES", MOST // 8)
    for module in (columnar, parquet_sizes, orc_format):
        monkeypatch.setattr(module, "MOST_BATCH_BYTES", MOST)
        monkeypatch.setattr(module, "MOST_UNDIVIDED_BYTES", 2 * MOST)
    sizes, evened = [], columnar._evened

    def watched(batches):
        for row, data in batches:
            sizes.append(data.nbytes)
            yield row, data

    monkeypatch.setattr(columnar, "_evened", lambda batches: evened(watched(batches)))

    def read(path):
        reader, file = reader_class(path.suffix[1:])(ReadOptions(), declared=False), file_input(path)
        table = Table(TableId("t"), tuple(reader.discover([file])))
        steps = [(list(rows), after) for rows, after in reader.read(file, table, Extent(), frozenset())]
        whole = pa.Table.from_batches([batch.data for rows, _ in steps for batch in rows])
        assert steps[-1][1] == len(whole)
        return whole, max(sizes)

    return read


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (LATE, {}),
        ([None] * 100 + LATE, {"data_page_version": "1.0"}),
        (pa.array(LATE).dictionary_encode(), {}),
        ([None, *([value] for value in LATE)], {}),
        (pa.array([[(value, 1)] for value in LATE], pa.map_(pa.string(), pa.int8())), {}),
        (pa.array([LONG.encode()] * 2000, pa.binary(5000)), {}),
        (ZEROS, {}),
        (
            LATE,
            {
                "use_dictionary": False,
                "compression": "zstd",
                "write_batch_size": 16,
                "data_page_size": 1 << 16,
            },
        ),
        ([LONG] * 2000, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
    ids=["late", "null first", "typed", "in lists", "in maps", "fixed", "runs", "compressed", "prefixes"],
)
@pytest.mark.parametrize("is_stated", [True, False], ids=["new writer", "old writer"])
def test_parquet_is_decoded_a_little_at_a_time(project, decoded, monkeypatch, values, options, is_stated):
    if not is_stated:
        monkeypatch.setattr(parquet_sizes.RowSizes, "_footer", {})
    table = pa.table({"v": values})
    pq.write_table(table, project / "in.parquet", **options)
    read, most = decoded(project / "in.parquet")
    assert read.equals(table.cast(read.schema)) and most < 1.1 * MOST


@pytest.mark.parametrize("values", [[LONG] * 2000, LATE, ZEROS], ids=["alike", "late", "runs"])
def test_orc_is_decoded_a_little_at_a_time(project, decoded, values):
    table = pa.table({"m": pa.array([[]] * len(values), pa.map_(pa.string(), pa.int8())), "v": values})
    orc.write_table(table, project / "in.orc", compression="zstd", dictionary_key_size_threshold=1)
    read, most = decoded(project / "in.orc")
    assert most < MOST
    assert read.combine_chunks().equals(table)
    assert orc_footer.decoded_bytes(orc.ORCFile(project / "in.orc"), {1}) >= table["v"].nbytes


@pytest.mark.parametrize(
    ("name", "values"),
    [("in.parquet", ["a", "x" * 3 * MOST, "b"]), ("in.parquet", [[0] * MOST]), ("in.orc", ["x" * 3 * MOST])],
    ids=["page", "list", "orc"],
)
def test_what_cannot_be_divided_has_a_limit(project, decoded, name, values):
    (orc if name == "in.orc" else pq).write_table(pa.table({"v": values}), project / name, compression="zstd")
    with pytest.raises(DataError, match="expands to over 2 MB, which is the limit"):
        decoded(project / name)


def test_json_objects_that_are_keyed_by_ids(project, rows):
    source = "LocalFile { path = in.json, file_format_type = json }"
    project.write("in.json", "".join(f'{{"m":{{"k{n}":1}}}}\n' for n in range(1500)))
    assert rows(source) == [{"m": f'{{"k{n}":1}}'} for n in range(1500)]
    project.write("in.json", "".join(f'{{"k{n}":1}}\n' for n in range(1500)))
    assert "1,500 different fields" in project.error(source, "Calling {}")
    wide = {"m": {f"k{n}": n for n in range(1500)}}
    project.write("in.json", json.dumps(wide))
    assert rows(source) == [wide]


def test_short_rows_of_a_wide_json_table_come_in_small_batches(project, received, monkeypatch):
    monkeypatch.setattr(json_format, "_BATCH_CELLS", 3000)
    lines = json.dumps({f"k{n}": n for n in range(30)}) + "\n" + "{}\r\n" * 999
    source = "LocalFile { path = in.json, file_format_type = json }"
    project.write("in.json", lines)
    project.run(source, "Calling {}")
    assert [len(batch) for batch in received] == [100] * 10
    project.write("in.json", lines + "oops\n")
    assert "line 1001" in project.error(source, "Calling {}")


@pytest.mark.parametrize("file_format", ["orc", "parquet", "excel", "csv"])
def test_a_full_disk_is_one_error_and_leaves_nothing(project, file_format):
    project.write("in.csv", "v\n" + "".join(f"x{os.urandom(400).hex()}\n" for _ in range(2000)))
    project.job(
        "LocalFile { path = in.csv, file_format_type = csv }",
        f"LocalFile {{ path = out, file_format_type = {file_format} }}",
    )
    done = run_module("small_files", ["run", "-c", "job.conf"], project.folder)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert f"cannot write a file in {project.folder}: File too large" in done.stderr
    assert project.staging() == []
