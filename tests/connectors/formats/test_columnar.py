import datetime as dt
import struct
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from tests.support.project import fixed_rows, parquet_sink

MOMENT = dt.datetime(2024, 3, 10, 2, 30)


def test_orc_is_cast_to_the_schema(project, rows):
    table = pa.table({"n": [1], "d": [Decimal("1.50")], "at": [MOMENT], "l": [[1]], "a.b": [b"x"]})
    orc.write_table(table, project.write("in.orc", ""))
    source = "LocalFile {{ path = in.orc, file_format_type = orc, {} }}".format
    assert rows(source("")) == table.to_pylist()
    assert rows(source("schema.fields { N = tinyint, d = string, at = time, l = string }")) == [
        {"N": 1, "d": "1.50", "at": MOMENT.time(), "l": "[1]"}
    ]
    project.write("in.orc", "ORC cut short")
    assert "in.orc is not a whole ORC file" in project.error(source(""), "Calling {}")


def test_orc_does_not_depend_on_the_hosts_zone(project, monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")
    data = fixed_rows('at = timestamp, z = "null"', f'"{MOMENT}", null')
    project.job(data, "LocalFile { path = out, file_format_type = orc, compress_codec = zlib }")
    assert project.cli("run", "-c", "job.conf").returncode == 0
    [file] = (project / "out").glob("*_0.zlib.orc")
    assert orc.ORCFile(file).compression == "ZLIB"
    assert orc.read_table(file).to_pylist() == [{"at": MOMENT, "z": None}]


@pytest.mark.parametrize(("codec", "name", "used"), [("gzip", "gz", "GZIP"), ("lzo", "snappy", "SNAPPY")])
def test_parquet_codecs(project, caplog, codec, name, used):
    project.run(fixed_rows("n = int", 1), parquet_sink(options=f"compress_codec = {codec}"))
    [file] = (project / "out").glob(f"*_0.{name}.parquet")
    assert pq.read_metadata(file).row_group(0).column(0).compression == used
    assert ("cannot be written with lzo" in caplog.text) == (codec == "lzo")


def test_int96(project):
    raw = struct.pack("<QI", 9000 * 10**9, MOMENT.toordinal() + 1_721_425)
    pq.write_table(pa.table({"at": [MOMENT], "raw": [raw]}), project / "in.parquet")
    options = "parquet_avro_write_timestamp_as_int96 = true, parquet_avro_write_fixed_as_int96 = [raw]"
    project.run("LocalFile { path = in.parquet, file_format_type = parquet }", parquet_sink(options=options))
    [file] = (project / "out").iterdir()
    assert [column.physical_type for column in pq.read_metadata(file).schema] == ["INT96", "INT96"]
    assert project.parquet() == [(MOMENT, MOMENT)]
